from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from bench.context import Context
from bench.report import RATE, RATIO, Column, Table
from bench.workload import interleave

SIZES = (1, 2, 4, 8, 16, 32)


def batch(context: Context) -> Iterator[Table]:
    """Sequences decoded together, against one alone."""
    engine, work = context.engine, replace(context.work, prefill=0)
    table = Table(
        "Batched decode, tokens/s of all sequences together",
        [
            Column("Shape"),
            Column("Weights"),
            Column("Sequences", "{}"),
            Column("Decode", RATE),
            Column("Against one", RATIO),
        ],
    )
    for shape in context.shapes("135m", "1b"):
        for weights in context.types("q4"):
            plan = engine.random_plan(shape, weights)
            contenders = {size: partial(engine.rates, plan, work, size) for size in SIZES}
            results = interleave(contenders, context.rounds)
            alone = results[1]["decode", 0].median
            for size in SIZES:
                rate = results[size]["decode", 0]
                table.add(shape.name, weights, size, rate, rate.median / alone)
    yield table
