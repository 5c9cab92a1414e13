import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench.context import Context
from bench.evaluation import TEXT_CREDIT, compare, evaluation_tokens, prompt_logits
from bench.process import BenchError, measure
from bench.report import RATE, RATIO, Cell, Column, Table
from bench.rounded_gguf import write_checkpoint
from bench.suites.quantisation import Judge
from bench.workload import Rates, interleave

TOKENS = 512
PARTS: dict[str, list[str]] = {"quality": [], "speed": []}


def _divergence(context: Context, model: Path, file: Path, plan: Path) -> float:
    """From the file's weights as the `gguf` package reads them, under the checkpoint's config."""
    engine = context.engine
    tokens = evaluation_tokens(engine, plan, context.text_tokens or TOKENS)
    with tempfile.TemporaryDirectory(dir=engine.cache) as folder:
        write_checkpoint(file, model, Path(folder))
        judge = Judge(engine, Path(folder), len(tokens))
        with judge.exact_plan(Path(folder)) as exact:
            shutil.rmtree(folder)
            with (
                prompt_logits(engine, exact, tokens, *judge.exact_flags) as expected,
                prompt_logits(engine, plan, tokens) as actual,
            ):
                return compare(expected, actual, tokens).divergence


def _speeds(context: Context, file: Path, plan: Path) -> list[Cell]:
    """For each phase: our rate, each peer's, and the ratio to the faster peer."""
    contenders: dict[str, Callable[[], Rates]] = {
        "attnc": partial(context.engine.rates, plan, context.work)
    }
    contenders |= {peer.name: partial(peer.rates, file, context.work) for peer in context.peers}
    results = interleave(contenders, context.rounds)
    cells: list[Cell] = []
    for phase in ("prefill", "decode"):
        ours, *theirs = (rates[phase, 0] for rates in results.values())
        cells += [ours, *theirs, min((ours.median / t.median for t in theirs), default=None)]
    return cells


def imported(context: Context) -> Iterator[Table]:
    """GGUF files as input: how true and how large their plans are, and the speed of all engines."""
    if not context.imports:
        raise BenchError("this suite needs --import MODEL FILE...")
    parts = context.variants(PARTS)
    engine, work = context.engine, context.work
    quality = Table(
        "Plans of GGUF files",
        [
            Column("File"),
            Column("Its size, MB", "{:,.0f}"),
            Column("Plan's size", RATIO),
            Column("Compiling, s", "{:.1f}"),
            Column("KL divergence", "{:.4f}"),
        ],
        "The divergence is from the file's own weights, dequantised by the `gguf` package and "
        f"multiplied in f32. {TEXT_CREDIT}",
    )
    rates = [Column(peer.name, RATE) for peer in context.peers] + [Column("Ratio", RATIO)]
    speed = Table(
        f"Prefill of {work.prefill} tokens and decode of {work.decode}, tokens/s",
        [Column("File"), Column("Prefill: attnc", RATE), *rates],
        "All engines are given the same file. Ratios are to the faster peer.",
    )
    speed.columns += [Column("Decode: attnc", RATE)]
    speed.columns += [Column(f"{column.title} ", column.style) for column in rates]
    engine.cache.mkdir(parents=True, exist_ok=True)
    for model, file in context.imports:
        with tempfile.TemporaryDirectory(dir=engine.cache) as folder:
            plan = Path(folder) / "plan.bin"
            seconds = measure([engine.attnc, file, "-t", engine.threads, "-o", plan]).seconds
            if "quality" in parts:
                size = file.stat().st_size
                divergence = _divergence(context, model, file, plan)
                quality.add(file.stem, size / 1e6, plan.stat().st_size / size, seconds, divergence)
            if "speed" in parts:
                speed.add(file.stem, *_speeds(context, file, plan))
    yield from (table for table in (quality, speed) if table.rows)
