"""Driving attnc and attn-rt."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from bench.process import Command, log, run
from bench.workload import Rates, Workload

# Random weights repeat themselves, which would flatter speculation.
PLAIN = "--no-speculation"


class Configured(Protocol):
    """A shape of any family."""

    @property
    def name(self) -> str: ...

    def config(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Engine:
    tools: Path
    cache: Path
    threads: int
    launcher: Command = ()

    @property
    def attnc(self) -> Path:
        return self.tools / "attnc"

    def runtime(self, plan: Path, *flags: str | int | Path) -> list[str | int | Path]:
        """The command that runs `plan`."""
        return [
            *self.launcher,
            self.tools / "attn-rt",
            plan,
            "--threads",
            self.threads,
            PLAIN,
            *flags,
        ]

    def server(self, plan: Path, speculates: bool = False) -> list[str | int | Path]:
        flags = [] if speculates else [PLAIN]
        return [self.tools / "attn-serve", plan, "--threads", self.threads, *flags]

    def config(self, shape: Configured) -> Path:
        path = self.cache / shape.name / "config.json"
        text = json.dumps(shape.config(), indent=2)
        if not path.exists() or path.read_text() != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        return path

    def plan(self, model: Path, *flags: str) -> Path:
        """A checkpoint folder's plan, kept until attnc or a file in the folder changes. What attnc
        said is beside it, as .log."""
        name = re.sub(r"[^\w.]+", "-", " ".join([model.resolve().name, *flags]))
        path = self.cache / "plans" / f"{name}.bin"
        newest = max(source.stat().st_mtime for source in [self.attnc, *model.iterdir()])
        if not path.exists() or path.stat().st_mtime < newest:
            log(f"writing {path}")
            path.parent.mkdir(parents=True, exist_ok=True)
            notes = run([self.attnc, model, *flags, "-o", path], notes=True)
            path.with_suffix(".log").write_text(notes)
        return path

    def random_plan(self, shape: Configured, weights: str, *flags: str) -> Path:
        return self.plan(
            self.config(shape).parent, "--random-weights", "--weight-type", weights, *flags
        )

    def _bench(self, plan: Path, work: Workload, batch: int = 1) -> list[str | int | Path]:
        flags = {
            "--bench-prefill": work.prefill,
            "--bench-decode": work.decode,
            "--bench-depth": ",".join(map(str, work.depths)),
            "--bench-batch": batch,
            "--bench-repeat": work.repeat,
        }
        return self.runtime(plan, "--bench", *(f"{flag}={value}" for flag, value in flags.items()))

    def rates(self, plan: Path, work: Workload, batch: int = 1) -> Rates:
        results = json.loads(run([*self._bench(plan, work, batch), "--json"]))["results"]
        return {(row["phase"], row["depth"]): row["tokens_per_second"] for row in results}

    def decode_profile(self, plan: Path, work: Workload, depth: int) -> dict[str, float]:
        """By kernel, the milliseconds of one decode step."""
        command = self._bench(plan, replace(work, prefill=0, depths=(depth,)))
        table = run([*command, "--profile"], notes=True)
        times: dict[str, float] = defaultdict(float)
        for kernel, total in re.findall(r"^(\w+) +\d+ +([\d.]+) ", table, re.MULTILINE):
            times[kernel] += float(total) / (work.decode * work.repeat)
        return dict(times)

    def decode_bytes(self, plan: Path, work: Workload, depth: int) -> float:
        """What one decode step reads and writes, by the profile's count."""
        command = self._bench(plan, replace(work, prefill=0, depths=(depth,)))
        total = run([*command, "--profile"], notes=True).rpartition("decode kernel")[2]
        row = next(line.split() for line in total.splitlines() if line.endswith(" total"))
        return float(row[1]) * float(row[3]) * 1e6 / (work.decode * work.repeat)

    def tokenize(self, plan: Path, text: str) -> list[int]:
        ids: list[int] = json.loads(run(self.runtime(plan, "--tokenize", "--prompt"), text))
        return ids

    def generate(self, plan: Path, tokens: list[int], *flags: str | int | Path) -> dict[str, Any]:
        """The --json object of a greedy run."""
        ids = ",".join(map(str, tokens))
        command = self.runtime(plan, "--tokens", ids, "--temperature", 0, "--json", *flags)
        result: dict[str, Any] = json.loads(run(command))
        return result
