import os
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.context import Context
from bench.engine import Engine
from bench.process import Command, measure
from bench.random_models import write_safetensors
from bench.report import RATIO, Column, Table
from bench.shapes import Shape
from bench.workload import interleave

COPY = "cp and sync"


def _checkpoint(engine: Engine, shape: Shape) -> Path:
    weights = engine.cache / "checkpoints" / shape.name / "model.safetensors"
    if not weights.exists():
        write_safetensors(weights, list(shape.tensors()))
    shutil.copy(engine.config(shape), weights.parent)
    return weights


def _write(command: Command, output: Path) -> dict[str, float]:
    output.unlink(missing_ok=True)
    os.sync()  # so that no command waits for the one before
    usage = measure(command)
    return {"seconds": usage.seconds, "peak": usage.peak_bytes, "size": output.stat().st_size}


def compiling(context: Context) -> Iterator[Table]:
    """Time and peak memory of attnc, against copying and syncing the weights."""
    engine = context.engine
    table = Table(
        "Compiling a bf16 checkpoint that is in the page cache",
        [
            Column("Shape"),
            Column("Output"),
            Column("Seconds", "{:.2f}"),
            Column("Time against copying", RATIO),
            Column("Peak memory, MB", "{:,.0f}"),
            Column("File, MB", "{:,.0f}"),
        ],
    )
    for shape in context.shapes("135m", "1b"):
        weights = _checkpoint(engine, shape)
        with tempfile.TemporaryDirectory(dir=engine.cache) as folder:
            output = Path(folder) / "output"
            copy = 'cp --reflink=never "$0" "$1" && sync "$1"'
            commands: dict[str, Command] = {COPY: ["sh", "-c", copy, weights, output]}
            for kind in context.types("bf16", "f16", "q8", "q4"):
                commands[kind] = [engine.attnc, weights.parent, "--weight-type", kind, "-o", output]
            _write(commands[COPY], output)  # fills the page cache
            results = interleave(
                {name: partial(_write, command, output) for name, command in commands.items()},
                context.rounds,
            )
        for name, result in results.items():
            ratio = result["seconds"].median / results[COPY]["seconds"].median
            peak, size = max(result["peak"].values) / 1e6, result["size"].median / 1e6
            table.add(shape.name, name, result["seconds"], ratio, peak, size)
    yield table
