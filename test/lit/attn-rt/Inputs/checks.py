"""checks.py FIXTURES NAME: the checks of attn-rt that need arithmetic, pipes or signals.

Each runs in a folder that holds plan.bin, the llama3.1 fixture in f32.
"""

import array
import ast
import json
import math
import os
import pty
import resource
import signal
import socket
import subprocess
import sys
from pathlib import Path

MODEL = Path(sys.argv[1]) / "models" / "llama3.1"
REFERENCE = json.loads((MODEL / "reference.json").read_text())
PROMPT = REFERENCE["prompt"]
IDS = ("--tokens", ",".join(map(str, PROMPT)))
VOCABULARY = 331
ENDLESS = ("-p", "Hello", "-c", "1000000", "-n", "100000", "--ignore-eos", "--temperature", "9")


def command(*flags, plan="plan.bin"):
    return ["attn-rt", plan, *map(str, flags)]


def run(*flags, plan="plan.bin", status=0, **options):
    done = subprocess.run(command(*flags, plan=plan), capture_output=True, check=False, **options)
    assert done.returncode == status, done
    return done


def result(*flags, **options):
    return json.loads(run(*flags, "--json", **options).stdout)


def load(path):
    """The shape, and the rows of the last dimension."""
    data = Path(path).read_bytes()
    start = 10 + int.from_bytes(data[8:10], "little")
    assert data[:8] == b"\x93NUMPY\x01\x00" and start % 64 == 0
    header = ast.literal_eval(data[10:start].decode())
    assert header["descr"] == "<f4" and not header["fortran_order"]
    shape, values = header["shape"], array.array("f", data[start:])
    assert len(values) == math.prod(shape)
    return shape, [values[i : i + shape[-1]] for i in range(0, len(values), shape[-1])]


def assert_rows_close(rows, expected):
    for row, other in zip(rows, expected, strict=True):
        assert math.dist(row, other) < 2e-4 * math.hypot(*other)


def log_softmax(row):
    total = math.log(sum(map(math.exp, row)))
    return [value - total for value in row]


def perplexity(rows):
    surprise = -sum(log_softmax(row)[token] for row, token in zip(rows, PROMPT[1:], strict=False))
    return math.exp(surprise / (len(PROMPT) - 1))


def json_and_logits():
    files = ("--logits", "a.npy", "--prompt-logits", "b.npy")
    out = result(*IDS, "-n", 12, "--ignore-eos", "--chunk", 50, *files)
    keys = ["text", "prompt_tokens", "tokens", "finish_reason", "device", "peak_kv_bytes"]
    assert list(out) == [*keys, "timings"]
    assert (out["prompt_tokens"], out["tokens"]) == (PROMPT, REFERENCE["continuation"])
    assert out["finish_reason"] == "length"
    assert out["peak_kv_bytes"] >= 133 * 3 * 2 * 2 * 16 * 4  # tokens, layers, K and V, heads, f32

    timings = out["timings"]
    assert list(timings) == [
        *("load_ms", "cached_tokens", "prefill_tokens", "prefill_ms", "decode_tokens", "decode_ms"),
        *("drafted_tokens", "accepted_tokens", "sample_ms", "total_ms", "tokens_per_second"),
    ]
    assert (timings["prefill_tokens"], timings["decode_tokens"]) == (122, 11)
    rate = 133_000 / (timings["prefill_ms"] + timings["decode_ms"])
    assert math.isclose(timings["tokens_per_second"], rate)

    _, expected = load(MODEL / "logits.npy")
    assert_rows_close(load("a.npy")[1], expected[121:])
    assert_rows_close(load("b.npy")[1], expected[:122])

    assert result(*IDS, "-n", 0, "--logits", "a.npy")["tokens"] == []
    assert load("a.npy")[0] == (0, VOCABULARY)
    out = result(*IDS, "-c", 125, "--isa", "reference", "--device", "cpu", "-t", 3)
    assert (out["tokens"], out["device"]) == (REFERENCE["continuation"][:3], "cpu/reference")


def prompts():
    text = "Héllo,\r\n\r\n world\n"
    ids = json.loads(run("-p", text, "--tokenize").stdout)
    assert ids != json.loads(run("-p", text.replace("\r", ""), "--tokenize").stdout)
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        Path("a prompt.txt").write_bytes(text.encode(encoding))
        assert result("--prompt-file", "a prompt.txt", "-n", 1)["prompt_tokens"] == ids
    for flags in (["--prompt"], ["-p"], ["--prompt-file", "-"]):
        assert result(*flags, "--tokenize", input=text.encode()) == ids
    ours, theirs = socket.socketpair()  # what Node.js gives a child as standard input
    with ours:
        ours.sendall(text.encode())
    assert result("--prompt", "--tokenize", stdin=theirs) == ids
    assert result("--tokens", json.dumps(ids), "-n", 1)["prompt_tokens"] == ids
    # Arguments that an option parser might take for something else.
    for odd in ("", "{}", "[a,b]", "true", "- item", "-5", "%%"):
        given = result("--prompt", odd, "--tokenize", input=b"unread")
        assert given == result("--prompt", "--tokenize", input=odd.encode()), odd


def sampling():
    base = (*IDS, "-n", 40, "--ignore-eos")
    greedy = result(*base)["tokens"]
    hot = (*base, "--temperature", 9, "--seed", 1)
    free = result(*hot)
    assert greedy != free["tokens"] == result(*hot)["tokens"]
    assert result(*hot, "--seed", 2)["tokens"] != free["tokens"]
    for narrowest in (("--top-k", 1), ("--top-p", 0), ("--min-p", 1)):
        assert result(*hot, *narrowest)["tokens"] == greedy
    unrepeated = result(*base, "--repetition-penalty", 1000)["tokens"]
    assert len(set(unrepeated) - set(PROMPT)) == 40

    text = free["text"]
    assert run(*hot).stdout.decode() == text
    stop = next(text[i : i + 3] for i in range(10, len(text)) if "\0" not in text[i : i + 3])
    stops = ("--stop", "[a,b]", "--stop", stop, "--stop", "never")
    stopped = result(*hot, *stops)
    assert (stopped["text"], stopped["finish_reason"]) == (text[: text.index(stop)], "stop")
    assert run(*hot, *stops).stdout.decode() == stopped["text"]

    ended = result("-p", "Hello", "-n", 4000, "--temperature", 100, "--seed", 1)
    assert ended["finish_reason"] == "stop" and ended["tokens"].index(2) == len(ended["tokens"]) - 1


def batch():
    flags = ("-n", 4, "--temperature", 2, "--seed", 5, "--ignore-eos")
    alone = [
        result(*flags, *IDS, "-n", 30),
        result(*flags, "-p", 'say "é"\n'),
        result(*flags, "--tokens", 5, "-n", 1),
    ]
    lines = [
        json.dumps({"tokens": PROMPT, "max_tokens": 30}),
        " ",
        json.dumps({"label": 7, "prompt": 'say "é"\n', "max_tokens": None}, ensure_ascii=False),
        '{"tokens": [5], "max_tokens": 1.0}',
    ]
    one_at_a_time = ("--cache-memory", alone[0]["peak_kv_bytes"] / 2**30)
    for encoding, end, more in (
        ("utf-8", "\n", ()),
        ("utf-8-sig", "\r\n", ("--chunk", 2)),
        ("utf-16", "\r", one_at_a_time),
    ):
        data = end.join(lines).encode(encoding)
        printed = run("--batch", "-", *flags, *more, input=data).stdout.splitlines()
        for line, expected in zip(printed, alone, strict=True):
            assert {**json.loads(line), "timings": 0} == {**expected, "timings": 0}

    # More requests than are read ahead, with bad lines among them.
    lines = [f'{{"tokens": [{i % 400}], "max_tokens": 0}}' for i in range(2500)]
    printed = run("--batch", "-", input="\n".join(lines).encode(), status=1).stdout.splitlines()
    assert len(printed) == len(lines)
    for i, out in enumerate(map(json.loads, printed)):
        if i % 400 < VOCABULARY:
            assert out["prompt_tokens"] == [i % 400]
        else:
            assert out["error"]["line"] == i + 1


def scores():
    _, exact = load(MODEL / "logits.npy")
    out = result(*IDS, "--perplexity", "--chunk", 50)
    assert list(out) == ["tokens", "perplexity"] and out["tokens"] == 122
    assert math.isclose(out["perplexity"], perplexity(exact), rel_tol=1e-4)

    flags = ("--compare", "plan.bin", "--chunk", 50, "--prompt-logits", "other.npy")
    out = result(*IDS, *flags, plan="other.bin")
    _, other = load("other.npy")
    divergences, agreements = [], 0
    for p, q in zip(map(log_softmax, exact), map(log_softmax, other), strict=False):
        divergences.append(sum(math.exp(a) * (a - b) for a, b in zip(p, q, strict=True)))
        agreements += p.index(max(p)) == q.index(max(q))
    assert 0 < agreements < 122 and out["reference"] == "plan.bin"
    for key, expected in {
        "perplexity": perplexity(other),
        "reference_perplexity": perplexity(exact),
        "kl_divergence": sum(divergences) / 122,
        "max_kl_divergence": max(divergences),
        "top1_agreement": agreements / 122,
    }.items():
        assert math.isclose(out[key], expected, rel_tol=1e-4), key


def bench():
    sizes = ("--bench-prefill", "8,20", "--bench-decode", 3, "--bench-depth", "0,100")
    out = result("--bench", *sizes, "--bench-batch", "1,2", "--bench-repeat", 2, "-t", 1)
    assert list(out) == ["device", "threads", "results"] and out["threads"] == 1
    assert [tuple(row.values())[:4] for row in out["results"]] == [
        (phase, tokens, depth, size)
        for phase, tokens in (("prefill", 8), ("prefill", 20), ("decode", 3))
        for depth in (0, 100)
        for size in (1, 2)
    ]
    for row in out["results"]:
        assert list(row) == ["phase", "tokens", "depth", "batch", "tokens_per_second", "min", "max"]
        assert math.isclose(row["tokens_per_second"], (row["min"] + row["max"]) / 2)


def dump():
    run("--tokens", "1,2,3", "-n", 2, "--logits", "a.npy", "--dump-tensors", "new/folder")
    files = sorted(Path("new/folder").iterdir())
    assert load(files[0])[0] == (3, 64)
    for step, logits in enumerate(load("a.npy")[1]):
        last = [file for file in files if file.name.startswith(f"000{step}_")][-1]
        assert load(last)[1] == [logits]

    run("--tokens", "1,2,3", "-n", 1, "--dump-tensors", "inside", plan="renamed.bin")
    assert {path.parent for path in Path().glob("**/*escape*")} == {Path("inside")}


def interrupts():
    for number in (signal.SIGINT, signal.SIGTERM):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command(*ENDLESS, "--logits", "a.npy"), **pipes) as process:
            process.stdout.read(1)
            process.send_signal(number)
            report = process.communicate()[1].decode()
        assert process.returncode == 128 + number and "finish: interrupted" in report
        steps = next(line for line in report.splitlines() if line.startswith("decode")).split()[3]
        assert load("a.npy")[0] == (int(steps) + 1, VOCABULARY)

    before = {path: path.read_bytes() for path in Path().iterdir()}
    for number in (signal.SIGHUP, signal.SIGKILL):
        with subprocess.Popen(command(*ENDLESS, "--logits", "a.npy"), **pipes) as process:
            process.stdout.read(1)
            process.send_signal(number)
            process.stdout.close()
        assert {path: path.read_bytes() for path in Path().iterdir()} == before

    Path("two.jsonl").write_text('{"tokens": [1], "max_tokens": 1}\n{"tokens": [1]}\n')
    flags = ("--batch", "two.jsonl", *ENDLESS[2:])
    with subprocess.Popen(command(*flags), stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert json.loads(process.stdout.read())["finish_reason"] == "interrupted"
    assert process.returncode == 130


def write_errors():
    reader, closed = os.pipe()
    os.close(reader)
    with Path("/dev/full").open("wb") as full:
        for output, cause in ((closed, b"Broken pipe"), (full, b"No space left")):
            for flags in (ENDLESS, ["--info"], ["--help"], ["-p", "a", "-n", 1, "--json"]):
                done = subprocess.run(
                    command(*flags), stdout=output, stderr=subprocess.PIPE, check=False
                )
                assert done.returncode == 1 and b"standard output: " + cause in done.stderr, done

    Path("a.npy").write_text("earlier")
    before = set(Path().iterdir())

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

    done = run(*ENDLESS, "--logits", "a.npy", status=1, preexec_fn=limit_files)
    assert b"a.npy: cannot write the file: File too large" in done.stderr
    assert Path("a.npy").read_text() == "earlier" and set(Path().iterdir()) == before


def progress():
    flags = (*IDS, "-n", 1, "--chunk", 61)
    assert b"\r" not in run(*flags).stderr
    screen, terminal = pty.openpty()
    subprocess.run(command(*flags), stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    assert b"] 61/122" in os.read(screen, 4096)


globals()[sys.argv[2]]()
