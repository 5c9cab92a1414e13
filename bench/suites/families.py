from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from gguf import GGMLQuantizationType as Type

from bench.context import Context
from bench.families import FAMILIES
from bench.families.family import Family
from bench.limits import present_read_rate
from bench.peers import Peer
from bench.report import RATE, RATIO, SHARE, Column, Table
from bench.workload import Rates, Workload, interleave

DEPTH = 8192
KINDS = (Type.Q4_0, Type.Q4_K)

Contenders = dict[tuple[str, str], Callable[[], Rates]]


def peer_runs(context: Context, family: Family, work: Workload) -> Contenders:
    runs: Contenders = {}
    for kind in KINDS if context.peers else ():
        model = context.engine.cache / "gguf" / f"{family.name}-{kind.name}.gguf"
        if not model.exists():
            family.write_gguf(model, kind)
        runs |= {(peer.name, kind.name): partial(peer.rates, model, work) for peer in context.peers}
    return runs


def _add_rows(table: Table, context: Context, family: Family) -> None:
    engine, work = context.engine, context.work
    deep = replace(work, prefill=0, depths=(DEPTH,))
    plan = engine.random_plan(family, "q4")
    step_bytes = {depth: engine.decode_bytes(plan, work, depth) for depth in (0, DEPTH)}

    def plain_reads() -> Rates:
        rate = present_read_rate(context.limits_program, engine.threads)
        return {("decode", depth): rate / size for depth, size in step_bytes.items()}

    ours: Contenders = {
        ("attnc", ""): lambda: engine.rates(plan, work) | engine.rates(plan, deep),
        ("reads", ""): plain_reads,
    }
    results = interleave(ours | peer_runs(context, family, work), context.rounds)

    def better_file(peer: Peer, key: tuple[str, int]) -> tuple[str, str]:
        names = [(peer.name, kind.name) for kind in KINDS if key in results[peer.name, kind.name]]
        return max(names, key=lambda name: results[name][key].median)

    # A peer gets to a depth only by a long prefill.
    deep_runs = peer_runs(context, family, deep)
    chosen = [better_file(peer, ("decode", 0)) for peer in context.peers]
    for name, rates in interleave({name: deep_runs[name] for name in chosen}, 1).items():
        results[name] |= rates

    for title, key in [
        (f"Prefill of {work.prefill} tokens", ("prefill", 0)),
        ("Decode", ("decode", 0)),
        (f"Decode at {DEPTH:,} tokens", ("decode", DEPTH)),
    ]:
        own, reads = results["attnc", ""][key], results["reads", ""].get(key)
        theirs = [results[better_file(peer, key)][key] for peer in context.peers]
        ratio = min((own.median / other.median for other in theirs), default=None)
        table.add(family.name, title, own, *theirs, ratio, reads and own.median / reads.median)


def families(context: Context) -> Iterator[Table]:
    """Some layers of newer families' shapes, with 4-bit weights, against the peers."""
    columns = [Column("Shape"), Column("Phase"), Column("attnc", RATE)]
    columns += [Column(peer.name, RATE) for peer in context.peers]
    columns += [Column("Against the faster", RATIO), Column("Share of plain reads", SHARE)]
    table = Table(
        "Newer families with 4-bit weights, tokens/s",
        columns,
        "A peer's figure is its better with matrices in Q4_0 and in Q4_K. At depth it runs once, "
        "on the file that decoded faster. Plain reads are a loop's rate, taken in turn with the "
        "engines, over a step's bytes.",
    )
    for name in context.variants({name: [] for name in FAMILIES}):
        _add_rows(table, context, FAMILIES[name])
    yield table
