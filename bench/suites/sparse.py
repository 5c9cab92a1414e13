import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench import sleepy_model
from bench.context import Context
from bench.evaluation import TEXT_CREDIT, compare, evaluation_tokens, prompt_logits
from bench.report import RATE, RATIO, Column, Table
from bench.suites.families import peer_runs
from bench.workload import Rates, interleave

RECTIFIED = {
    "dense": ["--no-sparse-ffn"],
    "exact": [],
    **{f"recall={share}": ["--sparse-ffn", f"recall={share}"] for share in (0.995, 0.98, 0.9)},
}
SMOOTH = {
    "dense": [],
    **{f"keep={share}": ["--sparse-ffn", f"keep={share}"] for share in (0.7, 0.5, 0.3)},
}
MEASURED = [Column("Neurons computed"), Column("Recall")]


def _measured(plan: Path) -> list[str | None]:
    """What attnc reported, for the columns MEASURED."""
    notes = plan.with_suffix(".log").read_text()
    found = (re.search(rf"{word} ([\d.]+%)", notes) for word in ("computes", "recall"))
    return [match and match[1] for match in found]


def sparse(context: Context) -> Iterator[Table]:
    """A synthetic 7B ReLU model in q4: dense, exactly sparse and predicted, against the peers."""
    engine, work = context.engine, context.work
    model = sleepy_model.checkpoint(engine.cache)
    variants = {
        "dense": RECTIFIED["dense"],
        "exact": [],
        "predicted": ["--sparse-ffn", "recall=0.96"],
    }
    plans = {
        name: engine.plan(model, "--weight-type", "q4", *flags)
        for name, flags in context.variants(variants).items()
    }
    ours: dict[tuple[str, str], Callable[[], Rates]] = {
        ("attnc", name): partial(engine.rates, plan, work) for name, plan in plans.items()
    }
    results = interleave(ours | peer_runs(context, sleepy_model.AS_GGUF, work), context.rounds)
    table = Table(
        f"{sleepy_model.SHAPE.name}, tokens/s",
        [
            Column("Engine"),
            *MEASURED,
            Column(f"Prefill of {work.prefill}", RATE),
            Column("Decode", RATE),
            Column("Decode, against the first", RATIO),
        ],
        "The weights are synthetic: a tenth of the neurons fire, and gates are nearly of low rank.",
    )
    first = next(iter(results.values()))["decode", 0].median
    for (program, name), rates in results.items():
        measured = _measured(plans[name]) if name in plans else [None, None]
        decode = rates["decode", 0]
        table.add(
            f"{program} {name}", *measured, rates["prefill", 0], decode, decode.median / first
        )
    yield table


def neurons(context: Context) -> Iterator[Table]:
    """What --sparse-ffn costs and gains on the real model, with or without ReLU."""
    engine, model = context.engine, context.model
    rectifies = "relu" in json.loads((model / "config.json").read_text()).get("hidden_act", "")
    (weights,) = context.types("q4")
    plans = {
        name: engine.plan(model, "--weight-type", weights, *flags)
        for name, flags in context.variants(RECTIFIED if rectifies else SMOOTH).items()
    }
    exact = engine.plan(model)
    tokens = evaluation_tokens(engine, exact, context.text_tokens or 1024)
    # Which neurons fire depends on the text, so decoding follows a real prompt.
    flags = ("-n", context.work.decode + 1, "--ignore-eos")

    def rates(plan: Path) -> dict[str, float]:
        timings = engine.generate(plan, tokens[:128], *flags)["timings"]
        return {
            phase: 1000 * timings[f"{phase}_tokens"] / timings[f"{phase}_ms"]
            for phase in ("prefill", "decode")
        }

    speeds = interleave(
        {name: partial(rates, plan) for name, plan in plans.items()}, context.rounds
    )
    table = Table(
        f"Skipping neurons of {model.name} in {weights}",
        [
            Column("Plan"),
            *MEASURED,
            Column("KL divergence", "{:.3f}"),
            Column("Perplexity", "{:.2f}"),
            Column("Prefill, tokens/s", RATE),
            Column("Decode, tokens/s", RATE),
            Column("Decode, against the first", RATIO),
        ],
        f"Divergence is from the unrounded model, over {len(tokens):,} tokens. {TEXT_CREDIT}",
    )
    first = next(iter(speeds.values()))["decode"].median
    with prompt_logits(engine, exact, tokens) as reference:
        for name, plan in plans.items():
            with prompt_logits(engine, plan, tokens) as logits:
                quality = compare(reference, logits, tokens)
            speed = speeds[name]["decode"]
            figures = (
                quality.divergence,
                quality.perplexity,
                speeds[name]["prefill"],
                speed,
                speed.median / first,
            )
            table.add(name, *_measured(plan), *figures)
    yield table
