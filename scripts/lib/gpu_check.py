"""The stages of scripts/gpu-check, which runs this inside an unpacked bundle."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bench.shapes import SHAPES, Shape

Command = Sequence[str | int | Path]

ROOT = Path(__file__).resolve().parents[2]
ATTNC, RUNTIME = ROOT / "bin/attnc", ROOT / "bin/attn-rt"
CONFORMANCE = ROOT / "lib/attnc/gpu_kernel_tests"
WORKERS = min(len(os.sched_getaffinity(0)), 8)
LLAMA_8B = Shape("Llama-3.1-8B", 32, 4096, 14336, 32, 8, 128256, 500000.0)
# For compute-sanitizer: each kind of product and of attention, as fixtures and attnc's flags.
SANITIZED = [
    "../families/qwen3.5-moe",
    "../families/deepseek-v4",
    "../families/gemma4-moe",
    "../families/gpt-oss",
    "../families/bamboo --weight-type q4",
    "llama3 --moba block_size=16,top_k=3",
    "llama3.1 --sketch keys=66,dense_below=0,keep_first=1,keep_recent=1",
    "qwen3-moe-swa --weight-type q4 --kv-type q8",
    "mixtral -O1 --weight-type f32 --kv-type f32",
    "deepseek-v3.2",
]


class CheckError(Exception):
    """A stage's failure."""


@dataclass(frozen=True)
class Workload:
    large: Shape
    small: Shape
    prefill: int
    decode: int
    depth: int
    batch: int


def run(command: Command, deadline: float, notes: bool = False) -> str:
    """The command's standard output or, with `notes`, its standard error."""
    words = [str(word) for word in command]
    # Unlike subprocess, `timeout` also ends the command's children.
    limit = ["timeout", "--signal=KILL", f"{max(deadline - time.monotonic(), 0.1):.1f}"]
    done = subprocess.run(
        limit + words, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode != 0:
        late = time.monotonic() > deadline - 0.1
        ending = "ran out of time" if late else f"ended with status {done.returncode}"
        raise CheckError(
            f"{shlex.join(words)[:300]} {ending}\n{(done.stdout + done.stderr)[-3000:]}"
        )
    return done.stderr if notes else done.stdout


def run_all(commands: Sequence[Command], deadline: float) -> None:
    with ThreadPoolExecutor(WORKERS) as pool:
        runs = [pool.submit(run, command, deadline) for command in commands]
    if failures := [str(each.exception()) for each in runs if each.exception()]:
        raise CheckError("\n".join(failures))


def find_toolkit() -> None:
    """Lets the programs find cuBLAS and compute-sanitizer."""
    nvcc = shutil.which("nvcc")
    usual = Path(nvcc).resolve().parents[1] if nvcc else Path("/usr/local/cuda")
    toolkit = Path(os.environ.get("CUDA_HOME", usual))
    for variable, folder in [("PATH", "bin"), ("LD_LIBRARY_PATH", "lib64")]:
        os.environ[variable] = f"{os.environ.get(variable, '')}:{toolkit / folder}".lstrip(":")


class Check:
    def __init__(self, scratch: Path, rehearsal: bool) -> None:
        self.scratch = scratch
        self.rehearsal = rehearsal
        self.card: dict[str, Any] = {}

    def shards(self, make: Callable[[int, int], Command]) -> list[Command]:
        """make(index, count) for each worker. A rehearsal takes one small share."""
        return [make(19, 20)] if self.rehearsal else [make(i, WORKERS) for i in range(WORKERS)]

    def kernel_tests(self, *wrapper: str) -> list[Command]:
        libraries = f"LD_LIBRARY_PATH={CONFORMANCE.parent}:{os.environ['LD_LIBRARY_PATH']}"
        return self.shards(
            lambda index, count: [
                *("env", libraries, f"GTEST_SHARD_INDEX={index}", f"GTEST_TOTAL_SHARDS={count}"),
                *(*wrapper, str(CONFORMANCE), "--gtest_brief=1"),
            ]
        )

    def limits(self, deadline: float) -> None:
        size = [64] if self.rehearsal else []
        self.card = json.loads(run([ROOT / "bin/gpu-limits", *size], deadline))
        print(
            f"{self.card['name']}: {self.card['memory_bytes'] / 2**30:.0f} GiB, reads "
            f"{self.card['bytes_per_second'] / 1e9:,.1f} GB/s, multiplies bf16 at "
            f"{self.card['flops'] / 1e12:,.1f} TFLOP/s"
        )

    def conformance(self, deadline: float) -> None:
        run_all(self.kernel_tests(), deadline)

    def parity(self, deadline: float) -> None:
        os.environ |= {"ATTNC_TOOLS": str(ATTNC.parent), "ATTNC_CUDA_RUNTIME": str(RUNTIME)}
        os.environ |= {"OPENBLAS_NUM_THREADS": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        pytest, files = [sys.executable, "-m", "pytest", "-q"], "test/parity/cuda/test_cuda_"
        wanted = [f"{files}{name}.py" for name in ("models", "precision", "families")]
        listed = run([*pytest, "--co", *wanted, "-k", "not (families and O1)"], deadline)
        tests = [line for line in listed.splitlines() if "::" in line]
        # Finding a model's placements starts CUDA dozens of times, so two models have to do.
        others = [[*pytest, f"{files}budgets.py", "-k", name] for name in ("deepseek", "prosparse")]
        others.append([*pytest, f"{files}calls.py", "-k", "draws"])
        run_all([*others, *self.shards(lambda i, count: [*pytest, *tests[i::count]])], deadline)

    def sanitizer(self, deadline: float) -> None:
        def under(tool: str) -> list[str]:
            # cuBLAS's own kernels are left out.
            flags = ["--tool", tool, "--error-exitcode", "1", "--kernel-name", "kns=attnrt"]
            return [] if self.rehearsal else ["compute-sanitizer", *flags]

        commands = self.kernel_tests(*under("memcheck"))
        flags = ["--device", "cuda", "-c", "128", "-n", "5", "--ignore-eos", "--top-p", "0.9"]
        flags += ["--temperature", "1", "--top-k", "20"]
        flags += ["--tokens", ",".join(str(3 + i % 30) for i in range(70))]
        for number, (name, *options) in enumerate(map(str.split, SANITIZED)):
            plan = self.scratch / f"{number}.bin"
            run([ATTNC, f"test/fixtures/models/{name}", *options, "-o", plan], deadline)
            for tool in ("memcheck", "racecheck", "synccheck"):
                commands.append([*under(tool), RUNTIME, plan, *flags])
        run_all(commands, deadline)

    def workload(self) -> Workload:
        if self.rehearsal:
            tiny = replace(SHAPES["tiny"], layers=1, vocab=64)
            return Workload(tiny, tiny, prefill=32, decode=4, depth=2200, batch=3)
        # A layer takes a GB with its cache, and the rest about five.
        layers = min(max(self.card["memory_bytes"] // 10**9 - 6, 1), LLAMA_8B.layers)
        large = replace(LLAMA_8B, layers=layers)
        return Workload(large, SHAPES["1b"], prefill=4096, decode=128, depth=131072, batch=128)

    def compile(self, deadline: float) -> None:
        work = self.workload()
        # One plan serves all three targets: it is dense but for decoding at depth.
        moba = ["--moba", f"dense_below={2 * work.prefill},decode_dense_below=0"]
        for weights, shape, flags in [("bf16", work.large, moba), ("q4", work.small, [])]:
            config, plan = self.scratch / f"{weights}.json", self.scratch / f"{weights}.bin"
            config.write_text(json.dumps(shape.config()))
            flags += ["--random-weights", "--weight-type", weights]
            run([ATTNC, config, *flags, "-o", plan], deadline)

    def rates(self, weights: str, deadline: float, **sizes: int | str) -> dict[str, float]:
        """Tokens per second, by phase."""
        command: Command = [RUNTIME, self.scratch / f"{weights}.bin", "--device", "cuda", "--bench"]
        flags = [f"--bench-{key}={value}" for key, value in (sizes | {"repeat": 3}).items()]
        report = json.loads(run([*command, "--json", *flags], deadline))
        if "cpu" in report["device"]:
            raise CheckError("the plan does not fit; stop other programs that use the GPU")
        return {row["phase"]: row["tokens_per_second"] for row in report["results"]}

    def benchmarks(self, deadline: float) -> None:
        work = self.workload()
        shape = work.large
        short = self.rates("bf16", deadline, prefill=work.prefill, decode=work.decode)
        deep = self.rates("bf16", deadline, prefill=0, decode=work.decode, depth=work.depth)
        # A weight has two bytes, and takes two operations.
        step_bytes = shape.linear_operations() + 2 * shape.vocab * shape.hidden
        operations = shape.linear_operations() + shape.attention_operations(work.prefill / 2)
        decode_limit = self.card["bytes_per_second"] / step_bytes
        prefill_limit = self.card["flops"] / operations
        print(f"{shape.name}'s shape with {shape.layers} layers, bf16:")
        for what, rate, limit, of_what, target in [
            ("decode", short["decode"], decode_limit, "the bandwidth", 0.75),
            (f"prefill of {work.prefill}", short["prefill"], prefill_limit, "the GEMM rate", 0.6),
            (f"MoBA decode at {work.depth}", deep["decode"], short["decode"], "decode", 0.8),
        ]:
            print(
                f"  {what:22} {rate:9,.1f} tokens/s, {rate / limit:.0%} of {of_what} "
                f"(target {target:.0%}: {'met' if rate >= target * limit else 'MISSED'})"
            )
        print(f"{work.small.name}'s shape, q4:")
        for phase, rate in self.rates(
            "q4", deadline, prefill=work.prefill, decode=work.decode
        ).items():
            print(f"  {phase:22} {rate:9,.1f} tokens/s")
        self.time_split(work, deadline)
        self.time_batches(work, deadline)

    def time_split(self, work: Workload, deadline: float) -> None:
        """With the largest budget, by steps of a tenth, at which the CPU has half the layers."""
        command: Command = [RUNTIME, self.scratch / "q4.bin", "--device", "cuda"]
        command = [*command, "-c", work.prefill + work.decode, "--chunk", min(work.prefill, 256)]
        budget = (self.scratch / "q4.bin").stat().st_size / 2**30 + 0.2
        while True:
            budget *= 0.9
            split: Command = [*command, "--vram-budget", f"{budget:.5f}"]
            notes = run([*split, "--tokens", 3, "-n", 1], deadline, notes=True)
            layers = re.search(r"GPU: (\d+) of", notes)
            if not layers or 2 * int(layers[1]) <= work.small.layers:
                break
        sizes = [f"--bench-prefill={work.prefill}", f"--bench-decode={work.decode}"]
        print(f"The same with {layers[1] if layers else 0} layers on the GPU:")
        for row in json.loads(run([*split, "--bench", "--json", *sizes], deadline))["results"]:
            print(f"  {row['phase']:22} {row['tokens_per_second']:9,.1f} tokens/s")

    def time_batches(self, work: Workload, deadline: float) -> None:
        batch = self.scratch / "batch.jsonl"
        batch.write_text("".join(f'{{"tokens": [{i % 60}]}}\n' for i in range(work.batch)))
        command: Command = [RUNTIME, self.scratch / "q4.bin", "--device", "cuda", "--batch", batch]
        command = [*command, "-c", 512, "-n", work.decode, "--ignore-eos", "--no-speculation"]
        print(f"The same, whole, for {work.batch} sequences:")
        for name, flags in [("greedy", ["0"]), ("sampled", ["1", "--top-p", "0.9"])]:
            lines = run([*command, "--temperature", *flags], deadline).splitlines()
            timings = [json.loads(line)["timings"] for line in lines]
            seconds = max(each["decode_ms"] for each in timings) / 1000
            rate = sum(each["decode_tokens"] for each in timings) / seconds
            print(f"  {name:22} {rate:9,.1f} tokens/s")


def passes(name: str, stage: Callable[[float], None], seconds: float) -> bool:
    print(f"== {name}", flush=True)
    start = time.monotonic()
    try:
        stage(start + seconds)
    except CheckError as error:
        print(f"{error}\n{name} FAILED", flush=True)
        return False
    print(f"{name} passed in {time.monotonic() - start:.0f} s", flush=True)
    return True


def main() -> int:
    find_toolkit()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(1) as background:
        check = Check(Path(scratch), rehearsal=sys.argv[1:] == ["--rehearse"])
        if check.rehearsal:
            print("A rehearsal: no GPU and no compute-sanitizer run, and the rates mean nothing.")
        # Without a GPU the conformance tests would skip, and pass.
        if not passes("limits", check.limits, 20):
            return 1
        compiled = background.submit(check.compile, time.monotonic() + 340)
        stages: list[tuple[str, Callable[[float], None], float]] = [
            ("conformance", check.conformance, 60),
            ("parity", check.parity, 140),
            ("compute-sanitizer", check.sanitizer, 140),
            ("random-weight plans", lambda _: compiled.result(), 0),
            ("benchmarks", check.benchmarks, 120),
        ]
        failed = [stage[0] for stage in stages if not passes(*stage)]
    print(f"\nFAILED: {', '.join(failed)}" if failed else "\nEvery stage passed.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
