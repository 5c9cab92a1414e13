"""What a download brings, and when there is none."""

import json
import shutil

import pytest
from mock_hub import NAME, WEIGHTS, Stall, checkpoint, hash_of, refusal
from terminal import Terminal
from user import TOOLS, write_files

UNNEEDED = {"README.md", "logits.npy", "reference.json"}


def contents(snapshot):
    paths = [path for path in snapshot.rglob("*") if not path.is_dir()]
    return {str(path.relative_to(snapshot)): path.read_bytes() for path in paths}


def test_a_name_gives_the_plan_that_its_files_do(user, folder):
    user.run("attnc", NAME, "-o", "named.bin")
    assert "\r" not in user.said  # no bar without a terminal
    user.run("attnc", folder, "-o", "local.bin")
    assert (user.home / "named.bin").read_bytes() == (user.home / "local.bin").read_bytes()


def test_the_cache_has_the_hubs_layout(user, hub, files):
    commit = hub.references["main"]
    snapshot = user.download()
    assert snapshot == user.repository / "snapshots" / commit
    assert (user.repository / "refs/main").read_text() == commit
    assert contents(snapshot) == {name: files[name] for name in files.keys() - UNNEEDED}
    for link in snapshot.iterdir():
        assert str(link.readlink()) == f"../../blobs/{hash_of(link.name, files[link.name])}"
    assert sorted(hub.fetched()) == sorted(files.keys() - UNNEEDED)


def test_only_listed_shards_and_sentence_files_come(user, hub):
    modules = [{"path": ""}, {"path": "1_Pooling"}, {"path": "2_Normalize"}]
    wanted = {name: data for name, data in checkpoint("qwen3").items() if name not in UNNEEDED}
    wanted |= {
        "modules.json": json.dumps(modules).encode(),
        "1_Pooling/config.json": b'{"pooling_mode_lasttoken": true}',
        "config_sentence_transformers.json": b"{}",
        "sentence_bert_config.json": b"{}",
        "additional_chat_templates/tool_use.jinja": b"",
    }
    others = ["consolidated.safetensors", "pytorch_model.bin", "onnx/config.json", "modeling.py"]
    hub.publish(wanted | dict.fromkeys(others, b"no"))
    assert contents(user.download()) == wanted


def test_a_gate_that_the_config_names_comes(user, hub, files):
    hub.publish(files | {"gates/a b.safetensors": b"gate"})
    said = user.fails("attnc", NAME, "--moba", "gate=gates/a b.safetensors", "--explain")
    assert "gates/a b.safetensors" in hub.fetched()
    assert "snapshots" in said  # and is read, though this is none


@pytest.mark.parametrize("flags", [["--explain"], ["--random-weights", "-o", "x.bin"]])
def test_weights_come_only_when_they_are_read(user, hub, flags):
    user.run("attnc", NAME, *flags)
    assert WEIGHTS not in hub.fetched()
    hub.seen.clear()
    user.run("attnc", NAME, *flags)
    assert not hub.seen
    user.run("attnc", NAME, "-o", "x.bin")
    assert hub.fetched() == [WEIGHTS]


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"config.json": b'{"model_type": "abacus"}'}, "abacus"),
        ({"adapter_config.json": b"{}"}, "adapter"),
        ({"config.json": None, "q4.gguf": b"GGUF"}, "as in :Q4_K_M"),
        ({WEIGHTS: None, "pytorch_model.bin": b""}, "has neither model.safetensors"),
        (
            {WEIGHTS: None, f"{WEIGHTS}.index.json": b'{"weight_map": {"a": "gone.safetensors"}}'},
            'the shard "gone.safetensors"',
        ),
    ],
)
def test_what_cannot_be_compiled_is_refused_before_its_weights(user, hub, files, change, says):
    hub.publish({name: data for name, data in (files | change).items() if data is not None})
    for _ in range(2):
        assert says in user.fails("attnc", NAME, "-o", "x.bin")
    assert not hub.ranges()


def test_a_cached_model_needs_no_network(user, hub):
    snapshot = user.download()
    hub.seen.clear()
    assert user.download() == snapshot
    assert user.said == ""
    assert not hub.seen


def put_in_cache(user, hub, files):
    """As another program leaves it: without marks for the files that do not exist."""
    (user.repository / "refs").mkdir(parents=True)
    (user.repository / "refs/main").write_text(hub.references["main"])
    (user.repository / "snapshots").mkdir()
    return write_files(user.repository / "snapshots" / hub.references["main"], files)


def test_a_whole_repository_from_another_program_needs_none_either(user, hub, files):
    assert put_in_cache(user, hub, files) == user.download()
    assert not hub.seen


def test_a_part_from_another_program_is_completed_at_its_own_commit(user, hub, files):
    snapshot = put_in_cache(user, hub, {name: files[name] for name in ("config.json", WEIGHTS)})
    hub.publish(checkpoint("llama2"))
    hub.faults["revision"] = [refusal(403)]
    assert user.download() == snapshot
    assert "warning" in user.said
    assert user.download() == snapshot
    assert (snapshot / "tokenizer.json").read_bytes() == files["tokenizer.json"]
    assert WEIGHTS not in hub.fetched()


def test_deleted_blobs_come_again(user, hub):
    before = contents(user.download())
    shutil.rmtree(user.repository / "blobs")
    assert contents(user.download()) == before


@pytest.mark.parametrize("variable", ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"])
def test_offline_asks_nothing(user, hub, variable):
    assert "HF_HUB_OFFLINE forbids" in user.fails("attnc", NAME, "--download", **{variable: "True"})
    assert not hub.seen
    user.download(**{variable: "0"})
    assert "--update needs" in user.fails("attnc", NAME, "--download", "--update", **{variable: 1})


def test_update_follows_the_branch_and_reuses_blobs(user, hub, files):
    first = user.download()
    commit = hub.publish(files | {"chat_template.jinja": b"new"})
    assert user.download() == first
    hub.faults["chat_template.jinja"] = [refusal(403)]
    user.fails("attnc", NAME, "--download", "--update")
    assert user.download() == first
    hub.seen.clear()
    assert user.download("--update").name == commit
    assert hub.fetched() == ["chat_template.jinja"]
    assert user.download().name == commit


def test_revisions(user, hub, files):
    commit = hub.publish(files | {"chat_template.jinja": b"new"}, "refs/pr/1")
    assert user.download("--revision", commit[:8]).name == commit
    assert not (user.repository / "refs").exists()
    assert user.download("--revision", "refs/pr/1").name == commit
    assert (user.repository / "refs/refs/pr/1").read_text() == commit
    assert "not that revision" in user.fails("attnc", NAME, "--download", "--revision", "v9")


@pytest.mark.parametrize(
    ("variable", "below"),
    [("HF_HUB_CACHE", ""), ("HF_HOME", "hub"), ("XDG_CACHE_HOME", "huggingface/hub")],
)
def test_the_cache_variables(user, variable, below):
    snapshot = user.download(**{variable: "else where/"})
    assert snapshot.parents[2] == user.home / "else where" / below
    assert (snapshot / WEIGHTS).exists()
    assert not user.hub_cache.exists()


def test_a_wrong_name_leaves_nothing(user, hub):
    said = user.fails("attnc", "org/Typo", "-o", "x.bin")
    assert "org/Typo: no such file or folder" in said
    assert "HF_TOKEN" in said
    assert not list(user.home.iterdir())


@pytest.mark.parametrize("path", ["plans/a.bin", "a/b.json", "./a/b", "a/b/c", "plan", "a/b c"])
def test_a_mistyped_path_is_not_told_to_the_hub(user, hub, path):
    assert "o such file" in user.fails("attn-rt", path, "-p", "a")
    assert "no such file" in user.fails("attnc", path, "-o", "x.bin")
    assert not hub.seen


def test_a_terminal_gets_a_bar(user, hub):
    hub.faults[WEIGHTS] = [stall := Stall(1000)]
    variables = [f"{name}={value}" for name, value in user.variables.items()]
    with Terminal("/usr/bin/env", *variables, TOOLS / "attn-rt", NAME, "--info") as terminal:
        terminal.shows(f"downloading {NAME}")
        terminal.shows("downloading [")
        terminal.shows("0% of")
        stall.released.set()
        terminal.prints("llama")
        assert terminal.exit_status() == 0
