"""A rank on each of two hosts, over TCP. Run it under scripts/lib/two-hosts."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from serving import COMPLETIONS, ENDLESS, MODELS, PATIENCE, TOOLS, Server, attn_rt, run

MODEL = os.environ.get("ATTNC_HOSTS_MODEL") or MODELS / "llama3.1"
MPIRUN = ("mpirun", "-n", "2")
PROMPT = "The licence grants"


@pytest.fixture(scope="module")
def plans(tmp_path_factory):
    """By their number of ranks."""
    assert "SECOND_HOST" in os.environ, __doc__
    folder, exact = tmp_path_factory.mktemp("plans"), ("--weight-type", "f32", "--kv-type", "f32")
    for ranks in (1, 2):
        done = run("attnc", MODEL, *exact, "--ranks", ranks, "-o", folder / f"{ranks}.bin")
        assert done.returncode == 0, done.stderr
    return {ranks: folder / f"{ranks}.bin" for ranks in (1, 2)}


@pytest.fixture
def server(plans):
    with Server(plans[2], "--context", 100_100, launcher=MPIRUN) as running:
        yield running
        if 0 in ranks():
            os.kill(ranks()[0], signal.SIGTERM)
        running.process.wait(PATIENCE)


def ranks():
    """The processes' ids, by rank. These namespaces hold only what the test has started."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            variables = (process / "environ").read_bytes().split(b"\0")
        except OSError:  # It has ended.
            continue
        found |= {
            n: int(process.name) for n in (0, 1) if b"OMPI_COMM_WORLD_RANK=%d" % n in variables
        }
    return found


def received_bytes():
    line = next(line for line in Path("/proc/net/dev").read_text().splitlines() if "wire" in line)
    return int(line.split()[1])


def set_link(state):
    subprocess.run(["ip", "link", "set", "wire", state], check=True)


def test_it_runs_as_one_process_does(plans):
    flags, before = ("-p", PROMPT, "-n", "24", "--ignore-eos"), received_bytes()
    command = [
        *MPIRUN,
        TOOLS / "attn-rt",
        plans[2],
        *flags,
        "--json",
        "--temperature",
        "0",
        "-t",
        "1",
    ]
    report = json.loads(subprocess.check_output(command, timeout=PATIENCE))
    assert report["text"] == attn_rt(plans[1], *flags)["text"]
    assert received_bytes() - before > 24 * 1792


def test_it_serves_and_then_rests(plans, server):
    request = {"prompt": PROMPT, "max_tokens": 24, "temperature": 0, "ignore_eos": True}
    expected = attn_rt(plans[1], "-p", PROMPT, "-n", 24, "--ignore-eos")["text"]
    assert server.post(COMPLETIONS, request)["choices"][0]["text"] == expected

    def busy_seconds():
        fields = [Path(f"/proc/{each}/stat").read_text().split() for each in ranks().values()]
        return sum(int(each[13]) + int(each[14]) for each in fields) / os.sysconf("SC_CLK_TCK")

    time.sleep(1)
    before = busy_seconds()
    time.sleep(2)
    assert busy_seconds() - before < 0.4  # One rank that spun would take 2.


def test_a_job_that_was_suspended_goes_on(server):
    for rank in ranks().values():
        os.kill(rank, signal.SIGSTOP)
    for rank in ranks().values():
        time.sleep(1)
        os.kill(rank, signal.SIGCONT)
    assert server.post(COMPLETIONS, {"prompt": [5], "max_tokens": 2})["choices"]


@pytest.mark.parametrize("loss", ["rank", "link"])
def test_a_loss_ends_every_rank_and_tells_the_client(server, loss):
    stream = server.client.completions.create(
        model="any", prompt=[5], stream=True, extra_body=ENDLESS | {"max_tokens": 100_000}
    )
    next(stream)
    try:
        if loss == "rank":
            os.kill(ranks()[1], signal.SIGKILL)
        else:
            set_link("down")
        with pytest.raises(Exception, match="rank [01] has heard nothing"):
            list(stream)
        deadline = time.monotonic() + PATIENCE
        while ranks():
            assert time.monotonic() < deadline
            time.sleep(0.1)
    finally:
        set_link("up")
    server.expected_status = server.process.wait(PATIENCE)
    assert server.expected_status != 0
    server.reader.join()
    assert "start the job again" in server.log
