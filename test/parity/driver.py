"""Driving attnc and attn-rt as a user does."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import SkipTest

import numpy as np

TOOLS = Path(os.environ.get("ATTNC_TOOLS") or Path(__file__).resolve().parents[2] / "build/bin")
LEVELS = ["-O0", "-O1", "-O2"]
F32 = ("--weight-type", "f32", "--kv-type", "f32")
GREEDY = ("--temperature", 0)
# Nearly uniform, since a random model that is left to itself soon repeats one token.
VARIED = ("--temperature", 50, "--seed", 1)


def mpirun(ranks):
    """With Open MPI's shared memory alone, which starts fastest."""
    if not (TOOLS / "../lib/libattnrt-mpi.so").exists():
        raise SkipTest("the build has no MPI")  # real_model.py runs without pytest
    options = ("--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1")
    return ("mpirun", *options, "--mca", "btl", "self,vader", "-n", ranks)


def attempt(tool, *arguments, launcher=()):
    command = [str(word) for word in (*launcher, TOOLS / tool, *arguments)]
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600
    )


def call(tool, *arguments, launcher=()):
    """The tool's standard output."""
    done = attempt(tool, *arguments, launcher=launcher)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(tool, *arguments, launcher=()):
    """The tool's standard error."""
    done = attempt(tool, *arguments, launcher=launcher)
    assert done.returncode > 0, done.stdout
    return done.stderr


@dataclass(frozen=True)
class Run:
    report: dict  # what --json printed
    logits: np.ndarray  # a row for each of `tokens`: from prefill, then from decode

    @property
    def prompt_length(self):
        return len(self.report["prompt_tokens"])

    @property
    def tokens(self):
        """Those that went through the model."""
        return self.report["prompt_tokens"] + self.report["tokens"][:-1]


@dataclass(frozen=True)
class Plan:
    path: Path
    ranks: int = 1

    @property
    def launcher(self):
        return mpirun(self.ranks) if self.ranks > 1 else ()

    def call(self, *flags):
        """attn-rt's standard output."""
        return call("attn-rt", self.path, *flags, launcher=self.launcher)

    def generate(self, prompt, new_tokens, *flags):
        """The report, and the logits that each new token was sampled from."""
        if "--threads" not in flags:
            flags += ("--threads", 1)  # so that tests can share the cores
        with tempfile.TemporaryDirectory() as folder:
            logits = Path(folder) / "logits.npy"
            flags += ("--tokens", ",".join(map(str, prompt)), "-n", new_tokens, "--logits", logits)
            report = json.loads(self.call("--ignore-eos", "--json", *flags))
            assert report["prompt_tokens"] == prompt
            assert len(report["tokens"]) == new_tokens
            return report, np.load(logits)

    def run(self, prompt, new_tokens, *flags, sampling=VARIED):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "prompt.npy"
            flags += (*sampling, "--prompt-logits", path)
            report, generated = self.generate(prompt, new_tokens, *flags)
            prefill = np.load(path)
        np.testing.assert_array_equal(generated[0], prefill[-1])
        return Run(report, np.concatenate([prefill, generated[1:]]))

    def last_logits(self, tokens, lengths):
        """For each length, the logits of the last token of a prompt that ends there."""
        return np.concatenate([self.generate(tokens[:length], 1)[1] for length in lengths])


def around(*edges):
    return sorted({edge + step for edge in edges for step in (-1, 0, 1) if edge + step > 0})
