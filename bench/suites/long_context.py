from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench.context import Context
from bench.peers import FORMATS
from bench.plot import plot_decode_rates
from bench.report import RATE, RATIO, SHARE, Column, Table
from bench.shapes import Shape
from bench.workload import Rates, Samples, Workload, interleave

MOBA = ["--moba", "block_size=128,top_k=16"]
VARIANTS = {
    "dense": [],
    "dense-q8": ["--kv-type", "q8"],
    "dense-q4": ["--kv-type", "q4"],
    "sketch": ["--sketch"],
    "sketch-all": ["--sketch", "dense_layers=[]"],
    "moba": MOBA,
    "moba-q8": [*MOBA, "--kv-type", "q8"],
    "swa": ["--sliding-window", "1024"],
}
LEGEND = (
    "`sketch` has its defaults, and `sketch-all` no dense first layer. "
    "`moba` keeps 16 blocks of 128 keys and `swa` the last 1,024. A "
    "suffix is the cache type, which is otherwise f16. The peers are dense, and run once."
)
# A peer gets to a depth only by a prefill, whose time grows with the square.
DEEPEST_FOR_PEERS = 16384

Results = dict[str, dict[tuple[str, int], Samples]]


def _run_peers(context: Context, shape: Shape, weights: str, work: Workload) -> Results:
    work = replace(work, depths=tuple(d for d in work.depths if d <= DEEPEST_FOR_PEERS))
    kind = FORMATS[weights][0]
    return interleave(
        {peer.name: partial(peer.rates, peer.model(shape, kind), work) for peer in context.peers}, 1
    )


def _run_ours(context: Context, plans: dict[str, Path], work: Workload, rounds: int) -> Results:
    contenders: dict[str, Callable[[], Rates]] = {
        name: partial(context.engine.rates, plan, work) for name, plan in plans.items()
    }
    return interleave(contenders, rounds)


def _fastest(results: Results, key: tuple[str, int]) -> float | None:
    return max((rates[key].median for rates in results.values() if key in rates), default=None)


def _decode(
    context: Context, shape: Shape, weights: str, plans: dict[str, Path]
) -> Iterator[Table]:
    work = replace(context.work, prefill=0, depths=tuple(context.depths))
    ours = _run_ours(context, plans, work, context.rounds)
    theirs = _run_peers(context, shape, weights, work)
    keys = [("decode", depth) for depth in context.depths]
    subject = f"{shape.name} with {weights} weights"

    def table(title: str, style: str, note: str = "") -> Table:
        depths = [Column(f"{depth:,}", style) for depth in context.depths]
        return Table(f"Decode by cache depth, {subject}: {title}", [Column("Plan"), *depths], note)

    rates = table("tokens/s", RATE, LEGEND)
    kept = table("share of the rate at depth 0", SHARE)
    for name, result in (ours | theirs).items():
        rates.add(name, *(result.get(key) for key in keys))
        short = result["decode", 0].median
        kept.add(name, *(result[key].median / short if key in result else None for key in keys))
    if "dense" in ours:
        size = plans["dense"].stat().st_size
        reads = [size + shape.cache_bytes(depth) for depth in context.depths]
        rates.add("bandwidth limit of dense", *map(context.limits.decode_rate, reads))
    yield rates
    yield kept

    if "dense" in ours:
        gains = table("against dense", RATIO, "The last column is from one profiled run each.")
        gains.columns.append(Column(f"Attention alone at {context.depths[-1]:,}", RATIO))
        attention = {
            name: context.engine.decode_profile(plan, work, context.depths[-1])["Attention"]
            for name, plan in plans.items()
        }
        for name, result in ours.items():
            steps = (result[key].median / ours["dense"][key].median for key in keys)
            gains.add(name, *steps, attention["dense"] / attention[name])
        yield gains
    if theirs:
        ratios = table("against the faster peer", RATIO)
        best = {key: _fastest(theirs, key) for key in keys}
        for name, result in ours.items():
            ratios.add(name, *(rate and result[key].median / rate for key, rate in best.items()))
        yield ratios
    if context.plot:
        curves = {
            name: {depth: samples.median for (_, depth), samples in result.items()}
            for name, result in (ours | theirs).items()
        }
        title = f"{subject}, {context.engine.threads} threads"
        plot_decode_rates(context.plot, title, curves, peers=set(theirs))


def _prefill(context: Context, shape: Shape, weights: str, plans: dict[str, Path]) -> Table:
    work, key = Workload(prefill=context.long_prompt), ("prefill", 0)
    ours = _run_ours(context, plans, work, 1)
    theirs = _run_peers(context, shape, weights, work)
    table = Table(
        f"Prefill of {work.prefill:,} tokens, {shape.name} with {weights} weights",
        [
            Column("Plan"),
            Column("Tokens/s", RATE),
            Column("Against the faster peer", RATIO),
            Column("Against dense", RATIO),
        ],
        "Each runs once.",
    )
    bases = [_fastest(theirs, key), ours["dense"][key].median if "dense" in ours else None]
    for name, result in (ours | theirs).items():
        table.add(name, result[key], *(base and result[key].median / base for base in bases))
    return table


def long_context(context: Context) -> Iterator[Table]:
    """Each kind of attention and of cache at long contexts, and the peers."""
    for shape in context.shapes("135m"):
        for weights in context.types("bf16"):
            plans = {
                name: context.engine.random_plan(shape, weights, *flags)
                for name, flags in context.variants(VARIANTS).items()
            }
            if context.depths != [0]:
                yield from _decode(context, shape, weights, plans)
            if context.long_prompt:
                yield _prefill(context, shape, weights, plans)
