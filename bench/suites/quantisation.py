import hashlib
import inspect
import json
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path

import numpy as np

from bench.context import Context
from bench.engine import Engine
from bench.evaluation import TEXT_CREDIT, Quality, compare, prompt_logits, prose
from bench.plot import plot_divergences
from bench.process import BenchError, creating, run
from bench.report import Column, Table
from bench.rounded_gguf import write_checkpoint

PASSAGE_TOKENS = 512
PEER_FORMATS = ["IQ3_M", "IQ4_XS", "Q4_0", "Q4_K_M"]
CALIBRATED = "-calibrated"
VARIANTS = {f"q{bits}": ["--weight-type", f"q{bits}"] for bits in (3, 4, 5, 6, 8)} | {
    f"q{bits}{CALIBRATED}": ["--weight-type", f"q{bits}", "--calibrate"] for bits in (3, 4, 5)
}


def code(*modules: str) -> str:
    return "\n".join(inspect.getsource(import_module(module)) for module in modules)


def held_out_passages() -> list[str]:
    """No recipe was fitted on these. Keep it so: try ideas on other text."""
    chapters = ["comparisons", "debugger", "import", "assignment", "calls"]
    modules = ["shlex", "calendar", "netrc"]
    return [prose([chapter]) for chapter in chapters] + [code(module)[1000:] for module in modules]


def importance_text() -> str:
    """Other passages of the same kinds, which favours the peer."""
    parts = prose(["objects", "execmodel"]), code("bisect", "fnmatch", "sched")
    return "\n\n".join([*parts, prose(["formatstrings"])[:8000]])


@dataclass
class Judge:
    """Compares plans with one checkpoint. What takes long is kept in the cache."""

    engine: Engine
    model: Path
    passage_tokens: int

    @cached_property
    def exact_flags(self) -> list[str]:
        """The fastest kernels that multiply 16-bit weights in f32."""
        usage = run([self.engine.tools / "attn-rt", "--help"])
        names = re.findall(r"\w+", usage.partition("instruction set:")[2])
        return ["--isa", next(name for name in names if "bf16" not in name)]

    @cached_property
    def folder(self) -> Path:
        files = [(str(path.resolve()), path.stat().st_mtime) for path in self.model.iterdir()]
        key = repr([sorted(files), held_out_passages(), self.passage_tokens]).encode()
        return self.engine.cache / "quality" / hashlib.sha256(key).hexdigest()[:16]

    @cached_property
    def reference(self) -> list[tuple[list[int], np.ndarray]]:
        """Each passage's tokens, with the checkpoint's logits."""
        path = self.folder / "reference.npz"
        if not path.exists():
            with (
                creating(path) as file,
                self.exact_plan(self.model) as plan,
                file.open("wb") as out,
            ):
                arrays = []
                for text in held_out_passages():
                    tokens = self.engine.tokenize(plan, text)[: self.passage_tokens]
                    with prompt_logits(self.engine, plan, tokens, *self.exact_flags) as logits:
                        # The likely tokens are then near 0, where f16 is exact enough.
                        shifted = logits - logits.max(axis=1, keepdims=True)
                    arrays += [np.array(tokens), shifted.astype(np.float16)]
                np.savez(out, *arrays)
        arrays = list(np.load(path).values())
        return [(ids.tolist(), rows) for ids, rows in zip(arrays[::2], arrays[1::2], strict=True)]

    @contextmanager
    def exact_plan(self, checkpoint: Path) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.engine.cache) as folder:
            plan = Path(folder) / "exact.bin"
            run([self.engine.attnc, checkpoint, "--kv-type", "f32", "-o", plan])
            yield plan

    def of_plan(self, plan: Path, *flags: str) -> Quality:
        passages = []
        for tokens, reference in self.reference:
            with prompt_logits(self.engine, plan, tokens, *flags) as logits:
                passages.append(astuple(compare(reference, logits, tokens)))
        return Quality(*np.mean(passages, axis=0).tolist())

    def of_gguf(self, path: Path) -> Quality:
        with tempfile.TemporaryDirectory(dir=self.engine.cache) as folder:
            write_checkpoint(path, self.model, Path(folder))
            with self.exact_plan(Path(folder)) as plan:
                shutil.rmtree(folder)
                return self.of_plan(plan, *self.exact_flags)

    def kept(self, path: Path, measure: Callable[[Path], Quality]) -> Quality:
        result = self.folder / f"{path.name}-{path.stat().st_mtime_ns}.json"
        if not result.exists():
            quality = measure(path)
            result.write_text(json.dumps(astuple(quality)))
        return Quality(*json.loads(result.read_text()))


def measure_rows(context: Context, model: Path, f16: Path | None) -> dict[str, tuple[int, Quality]]:
    """Each file's size and quality."""
    passages = len(held_out_passages())
    tokens = context.text_tokens // passages if context.text_tokens else PASSAGE_TOKENS
    judge = Judge(context.engine, model, max(tokens, 2))
    rows = {}
    if f16:
        if not context.peers:
            raise BenchError("--weights-of needs a --peer, to quantise the GGUF file")
        for name in PEER_FORMATS:
            path = context.peers[0].quantised(f16, name, importance_text=importance_text())
            rows[f"GGUF {name}"] = path.stat().st_size, judge.kept(path, judge.of_gguf)
    for name, flags in context.variants(VARIANTS).items():
        if not context.weight_types or flags[1] in context.weight_types:
            path = context.engine.plan(model, *flags)
            rows[name] = path.stat().st_size, judge.kept(path, judge.of_plan)
    return rows


def series_of(row: str) -> str:
    if row not in VARIANTS:
        return "GGUF, with an importance matrix"
    return "attnc --calibrate" if row.endswith(CALIBRATED) else "attnc"


def quantisation(context: Context) -> Iterator[Table]:
    """What each weight type costs a real model, with and without calibration, beside GGUF's."""
    models: list[tuple[Path, Path | None]] = [*context.weights_of] or [(context.model, None)]
    panels: dict[str, dict[str, dict[str, tuple[float, float]]]] = {}
    for model, f16 in models:
        table = Table(
            f"Quantised weights of {model.name}",
            [
                Column("Weights"),
                Column("Size, MB", "{:,.1f}"),
                Column("KL divergence", "{:.3g}"),
                Column("Same top token", "{:.1%}"),
            ],
            "Sizes are of whole files. Divergence and top token are against the checkpoint in f32. "
            "The GGUF rows are the weights alone, run in f32; ours are run with int8 activations "
            f"and an f16 cache. {TEXT_CREDIT} The code is from Python's standard library.",
        )
        panel = panels[model.name] = {}
        for name, (size, quality) in measure_rows(context, model, f16).items():
            table.add(name, size / 1e6, quality.divergence, quality.top1_agreement)
            label = name.removeprefix("GGUF ").removesuffix(CALIBRATED)
            panel.setdefault(series_of(name), {})[label] = size / 1e6, quality.divergence
        yield table
    if context.plot:
        plot_divergences(context.plot, panels)
