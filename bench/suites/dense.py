from collections.abc import Callable, Iterator
from functools import partial

from bench.context import Context
from bench.limits import measure_limits, present_read_rate
from bench.peers import FORMATS
from bench.report import RATE, RATIO, SHARE, Column, Table
from bench.workload import Rates, interleave


def _plain_reads(context: Context, plan_bytes: int) -> Rates:
    """The decode rate of an engine that only read the plan."""
    rate = present_read_rate(context.limits_program, context.engine.threads)
    return {("decode", 0): rate / plan_bytes}


def dense(context: Context) -> Iterator[Table]:
    """Prefill and decode for each weight type, against the peers and the machine's limits."""
    engine, work, limits = context.engine, context.work, context.limits
    columns = [Column("Shape"), Column("Weights"), Column("attnc", RATE)]
    columns += [Column(peer.name, RATE) for peer in context.peers]
    columns += [Column("Against the faster", RATIO), Column("Share of the limit", SHARE)]
    tables = {
        "prefill": Table(
            f"Prefill of {work.prefill} tokens, tokens/s",
            columns,
            "The limit is the rate of multiply-adds: in int8 for quantised weights, and in the "
            "faster of bf16 and f32 for the others and for attention. "
            "For q4, a peer's figure is its better of Q4_0 and Q4_K_M.",
        ),
        "decode": Table(
            f"Decode of {work.decode} tokens, tokens/s",
            [*columns, Column("Share of plain reads", SHARE)],
            "The limit is the memory's best read rate over the plan's size. Plain reads are the "
            "same loop's median rate, taken in turn with the engines.",
        ),
    }
    measured = []
    for shape in context.shapes("135m", "1b"):
        for weights in context.types(*FORMATS):
            plan = engine.random_plan(shape, weights)
            contenders: dict[tuple[str, str], Callable[[], Rates]] = {
                ("attnc", weights): partial(engine.rates, plan, work),
                ("reads", weights): partial(_plain_reads, context, plan.stat().st_size),
            }
            for peer in context.peers:
                for kind in FORMATS[weights]:
                    contenders[peer.name, kind] = partial(peer.rates, peer.model(shape, kind), work)
            results = interleave(contenders, context.rounds)
            measured.append((shape, weights, plan.stat().st_size, results))
            # On a shared machine, one measurement may fall in a slow spell.
            limits = limits.best(measure_limits(context.limits_program, engine.threads))

    yield limits.table()
    for shape, weights, plan_bytes, results in measured:
        ceilings = {
            "prefill": limits.prefill_rate(shape, weights, work.prefill),
            "decode": limits.decode_rate(plan_bytes),
        }
        for phase, table in tables.items():
            ours = results["attnc", weights][phase, 0]
            theirs = [
                max(
                    (results[peer.name, kind][phase, 0] for kind in FORMATS[weights]),
                    key=lambda samples: samples.median,
                )
                for peer in context.peers
            ]
            ratio = min((ours.median / other.median for other in theirs), default=None)
            shares = [ours.median / ceilings[phase]]
            if reads := results["reads", weights].get((phase, 0)):
                shares.append(ours.median / reads.median)
            table.add(shape.name, weights, ours, *theirs, ratio, *shares)
    yield from tables.values()
