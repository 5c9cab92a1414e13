"""Driving attn-rt --device cuda: on the emulator, unless $ATTNC_CUDA_RUNTIME names another."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from driver import TOOLS, Plan

RUNTIME = Path(os.environ.get("ATTNC_CUDA_RUNTIME") or TOOLS / "attn-rt-emulated")
GIB = 2**30
# Launches are shaped by these. A real GPU stays what it is.
CARDS = [
    {"architecture": 90, "multiprocessors": 132},
    {"architecture": 86, "multiprocessors": 28},
    {"architecture": 80, "multiprocessors": 2},
]


@dataclass(frozen=True)
class Outcome:
    status: int
    output: str
    notes: str  # standard error
    counters: dict | None  # the emulator's


@dataclass(frozen=True)
class GpuPlan(Plan):
    settings: dict = field(default_factory=dict)  # the emulator's
    outcomes: list = field(default_factory=list)

    @property
    def last(self):
        return self.outcomes[-1]

    def attempt(self, *flags, runtime=RUNTIME, **settings):
        for flag, value in {"--device": "cuda", "--context": 512, "--threads": 1}.items():
            if flag not in flags:
                flags += (flag, value)
        with tempfile.NamedTemporaryFile("r") as counters:
            settings = self.settings | settings | {"counters": counters.name}
            variables = {f"ATTNC_EMULATOR_{key.upper()}": str(settings[key]) for key in settings}
            done = subprocess.run(
                [str(word) for word in (*self.launcher, runtime, self.path, *flags)],
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=600,
            )
            counts = json.loads(counters.read() or "null")
        self.outcomes.append(Outcome(done.returncode, done.stdout, done.stderr, counts))
        return self.last

    def call(self, *flags):
        outcome = self.attempt(*flags)
        assert outcome.status == 0, outcome.notes
        assert "CUDA emulator" not in outcome.notes
        assert "GPU: " in outcome.notes
        return outcome.output
