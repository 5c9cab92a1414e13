"""Downloads that break, and hubs that misbehave."""

import json
import ssl
import subprocess

import pytest
from mock_hub import (
    NAME,
    WEIGHTS,
    MockHub,
    Stall,
    changed,
    cut,
    hash_of,
    misplaced,
    refusal,
    whole,
)
from user import PATIENCE, wait_until

DOWNLOAD = ("attnc", NAME, "--download")


@pytest.fixture
def partial(user, files):
    return user.repository / "blobs" / f"{hash_of(WEIGHTS, files[WEIGHTS])}.incomplete"


def assert_whole(user, files, **variables):
    assert (user.download(**variables) / WEIGHTS).read_bytes() == files[WEIGHTS]
    assert not list(user.repository.glob("blobs/*.incomplete"))


def assert_unusable(user, name=WEIGHTS):
    assert not list(user.repository.glob(f"snapshots/*/{name}"))
    user.fails(*DOWNLOAD, HF_HUB_OFFLINE=1)


@pytest.mark.parametrize(
    ("faults", "starts"),
    [
        ([cut(1000)] * 6, [0, 1000, 2000, 3000, 4000, 5000, 6000]),  # progress earns more tries
        ([cut(1000, sized=False)], [0, 1000]),
        ([cut(1000), whole], [0, 1000]),
        ([cut(1000), misplaced], [0, 1000, 0]),
        ([cut(1000), refusal(416)], [0, 1000, 0]),
        ([cut(1000), refusal(503)], [0, 1000, 1000]),
        ([refusal(429, Retry_After=0)], [0, 0]),
    ],
)
def test_a_passing_fault_is_overcome(user, hub, files, faults, starts):
    hub.faults[WEIGHTS] = faults
    assert_whole(user, files)
    assert hub.ranges() == [f"bytes={start}-" if start else None for start in starts]


def test_the_list_of_files_is_asked_again(user, hub, files):
    hub.faults["revision"] = [refusal(502)]
    hub.faults["tree"] = [cut(20)]
    assert_whole(user, files)


def test_a_stalled_transfer_is_made_again(user, hub, files):
    hub.faults[WEIGHTS] = [stall := Stall(0)]
    assert_whole(user, files, HF_HUB_DOWNLOAD_TIMEOUT=1)
    assert len(hub.ranges()) == 2
    stall.released.set()


def test_a_lasting_fault_ends_and_the_next_run_resumes(user, hub, files):
    hub.faults[WEIGHTS] = [cut(1000)] + [refusal(500)] * 3
    assert "HTTP 500" in user.fails(*DOWNLOAD)
    assert_unusable(user)
    assert_whole(user, files)
    assert hub.ranges() == [None] + ["bytes=1000-"] * 4


def test_a_long_wait_is_left_to_the_user(user, hub):
    hub.faults[WEIGHTS] = [refusal(429, Retry_After=3600)]
    assert "HTTP 429; try again later" in user.fails(*DOWNLOAD)


def test_a_killed_run_takes_its_compiler_along_and_is_resumed(user, hub, files, partial):
    hub.faults[WEIGHTS] = [stall := Stall(5000)]
    with user.start("attn-rt", NAME, "--info") as process:
        wait_until(lambda: partial.exists() and partial.stat().st_size == 5000)
        process.kill()
        process.communicate(timeout=20)  # attnc shares its standard error
    stall.released.set()
    assert_unusable(user)
    assert_whole(user, files)
    assert hub.ranges() == [None, "bytes=5000-"]


@pytest.mark.parametrize("share", [0.5, 1, 2])
def test_a_bad_remnant_is_replaced(user, files, partial, share):
    partial.parent.mkdir(parents=True)
    partial.write_bytes(bytes(int(len(files[WEIGHTS]) * share)))
    assert_whole(user, files)


@pytest.mark.parametrize("name", [WEIGHTS, "tokenizer.json"])
@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (lambda data: data + b"more", "more than the"),
    ],
)
def test_wrong_bytes_never_enter_the_cache(user, hub, files, name, change, says):
    hub.faults[name] = [changed(change)]
    said = user.fails(*DOWNLOAD)
    assert name in said
    assert says in said
    assert not list(user.repository.glob(f"blobs/{hash_of(name, files[name])}*"))
    assert_unusable(user, name)
    assert_whole(user, files)


def test_a_full_disk_is_named(user, hub, files):
    limited = ("/bin/sh", "-c", 'ulimit -f 64; exec "$@"', "sh", user.tools / "attnc")
    assert "cannot write the file: File too large" in user.fails(*limited, *DOWNLOAD[1:])
    hub.edit_entry = lambda e: e | {"lfs": e["lfs"] | {"size": 1 << 44}} if "lfs" in e else e
    hub.seen.clear()
    assert "no space left" in user.fails(*DOWNLOAD)
    assert not hub.ranges()


def test_two_at_once_download_and_compile_once(user, hub):
    hub.faults[WEIGHTS] = [stall := Stall(1000)]
    with user.start("attnc", NAME, "--cache") as first:
        assert stall.reached.wait(PATIENCE)
        with user.start("attnc", NAME, "--cache") as second:
            assert any("waiting for another process" in line for line in second.stderr)
            stall.released.set()
            outputs = [(run.stdout.read(), run.stderr.read()) for run in (first, second)]
    assert first.returncode == second.returncode == 0
    assert outputs[0][0] == outputs[1][0]
    assert sum("wrote" in said for _, said in outputs) == 1
    assert len(hub.ranges()) == 1


@pytest.mark.parametrize("source", ["HF_TOKEN", "saved", "HF_TOKEN_PATH"])
def test_the_token_goes_to_the_hub_alone(user, hub, files, source):
    hub.token = "hf_made_up"
    assert "set HF_TOKEN" in user.fails(*DOWNLOAD)
    saved = user.home / (".cache/huggingface/token" if source == "saved" else "secret")
    saved.parent.mkdir(parents=True, exist_ok=True)
    saved.write_text(hub.token + "\n")
    variables = {source: hub.token if source == "HF_TOKEN" else saved}
    user.fails(*DOWNLOAD, HF_HUB_DISABLE_IMPLICIT_TOKEN=1, **variables)
    hub.faults[WEIGHTS] = [cut(1000)]
    assert_whole(user, files, **variables)
    elsewhere = [seen for seen in hub.seen if seen.server == "storage"]
    assert len(elsewhere) == 2
    assert hub.token not in repr(elsewhere) + user.said


def test_a_link_to_the_next_page_cannot_lead_elsewhere(user, hub):
    link = f'<{hub.storage}/a/b?recursive=true&cursor=4>; rel="next"'
    hub.faults["tree"] = [lambda request, data: request.reply(200, data, Link=link)]
    user.run("attnc", NAME, "--explain", HF_TOKEN="hf_made_up")
    assert not hub.ranges()


def test_secrets_stay_out_of_messages(user, hub):
    assert "hunter" not in user.fails(*DOWNLOAD, HF_TOKEN="hunter\r\nX-Other: 2")
    assert not hub.seen
    endpoint = hub.endpoint.replace("//", "//me:hunter@")
    assert "hunter" not in user.fails("attnc", "org/Typo", "--download", HF_ENDPOINT=endpoint)


def test_a_gated_model_says_what_to_do(user, hub):
    hub.faults["chat_template.jinja"] = [refusal(403, X_Error_Code="GatedRepo")]
    assert "accept its terms" in user.fails(*DOWNLOAD)


def test_a_redirection_cannot_read_a_local_file(user, hub, folder):
    hub.faults["config.json"] = [refusal(302, Location=(folder / "config.json").as_uri())]
    user.fails(*DOWNLOAD)
    assert_unusable(user, "config.json")


def test_tls_is_verified_and_never_left(user, files, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=mock"
    flags = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(command.split() + flags, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    hub = MockHub(tls)
    hub.publish(files)
    user.variables["HF_ENDPOINT"] = hub.endpoint
    assert "certificate" in user.fails("attnc", NAME, "--explain")
    assert not hub.seen
    user.run("attnc", NAME, "--explain", SSL_CERT_FILE=certificate)
    assert "protocol" in user.fails(*DOWNLOAD, SSL_CERT_FILE=certificate)  # its storage has no TLS
    assert not hub.ranges()
    hub.close()


def assert_nothing_escaped(user):
    strays = [path for path in user.home.parent.rglob("*") if "escaped" in str(path)]
    assert not strays


@pytest.mark.parametrize("place", ["../../../../escaped", "a/../../escaped", "{home}/escaped"])
@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("source", ["index", "modules"])
def test_hostile_names_stay_inside(user, hub, files, place, listed, source):
    place = place.format(home=user.home)
    if source == "index":
        del files[WEIGHTS]
        files[f"{WEIGHTS}.index.json"] = json.dumps({"weight_map": {"a": place}}).encode()
    else:
        files["modules.json"] = json.dumps([{"path": place}]).encode()
    if listed:
        for spelling in (place, place.replace("a/../", "")):
            files[spelling if source == "index" else f"{spelling}/config.json"] = b"{}"
    with user.start(*DOWNLOAD) as process:
        _, said = process.communicate(timeout=PATIENCE)
    assert not listed or "could lead outside the cache" in said
    assert not [name for name in hub.fetched() if "escaped" in name]
    assert_nothing_escaped(user)


def test_hostile_hashes_stay_inside(user, hub):
    place = "../../escaped".ljust(40, "0")
    hub.faults["revision"] = [changed(lambda _: json.dumps({"sha": place}).encode())]
    assert "expected a commit" in user.fails(*DOWNLOAD)
    hub.edit_entry = lambda entry: entry | {"oid": place}
    assert "expected 40 or 64 digits" in user.fails(*DOWNLOAD)
    assert_nothing_escaped(user)


@pytest.mark.parametrize(
    ("route", "reply", "says"),
    [
        ("revision", b"<html>Sign in to the network</html>", "not valid JSON"),
        ("revision", b" " * (17 << 20), "longer than the limit"),
        ("tree", b"{}", "expected an array"),
        ("tree", b'[{"type": "file", "path": "config.json", "size": -1}]', "size"),
    ],
    ids=["portal", "endless", "object", "negative"],
)
def test_a_reply_that_makes_no_sense_is_named(user, hub, route, reply, says):
    hub.faults[route] = [changed(lambda _: reply)]
    assert says in user.fails(*DOWNLOAD)
