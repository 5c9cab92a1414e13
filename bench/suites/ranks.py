from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bench.context import Context
from bench.process import Command, measure
from bench.report import RATE, SHARE, Column, Table
from bench.shapes import Shape
from bench.workload import Rates, interleave

TWO_HOSTS = Path(__file__).resolve().parents[2] / "scripts/lib/two-hosts"
MPIRUN: Command = ["mpirun", "--allow-run-as-root", "-n", 2]
WHOLE, SHARED = "One process", "Two ranks, shared memory"
LINKS = {f"Two ranks, TCP at {gbits} Gbit/s": gbits for gbits in (10, 1)}
HOSTS = (1, 2, 4, 8, 16)
HOST_BYTES_PER_SECOND = 100e9
LATENCY = 30e-6  # of network cards and a switch, which namespaces lack
BYTES_PER_WEIGHT = 4.3 / 8


@dataclass(frozen=True)
class Giant:
    """The weights that a token meets, by how ranks share them."""

    name: str
    layers: int
    hidden: int
    divided: float
    repeated: float = 0

    def decode_rate(self, hosts: int, gbits: int, exchange_seconds: float) -> float:
        weights = self.divided / hosts + self.repeated
        # As in runtime/mpi/world.cpp: whole inputs to all others, or two exchanges of shares.
        sent, rounds = self.hidden * (hosts - 1), 1
        if hosts > 2 and sent > 2**13:
            sent, rounds = 2 * sent // hosts, 2
        each_sum = rounds * (LATENCY + (hosts - 1) * exchange_seconds) + 32 * sent / (gbits * 1e9)
        reading = weights * BYTES_PER_WEIGHT / HOST_BYTES_PER_SECOND
        return 1 / (reading + (hosts > 1) * (2 * self.layers + 1) * each_sum)


GIANTS = [
    Giant("Llama-3.1-70B", 80, 8192, divided=69.5e9),
    Giant("DeepSeek-R1", 61, 7168, divided=35.6e9, repeated=1.0e9),
]


def _scaling(shape: Shape, seconds: dict[str, float]) -> Table:
    """`seconds` are those of a decode step."""
    sums = 2 * shape.layers + 1
    bits = 32 * (sums * shape.hidden + shape.vocab / 2)
    overhead = max(
        0,
        *((seconds[name] - seconds[SHARED] - bits / (n * 1e9)) / sums for name, n in LINKS.items()),
    )
    table = Table(
        "A model of decode in q4, tokens/s",
        [
            Column("Shape"),
            Column("Link"),
            *(Column(f"{n} host{'s' * (n > 1)}", RATE) for n in HOSTS),
        ],
        f"Computed, for hosts that read {HOST_BYTES_PER_SECOND / 1e9:.0f} GB/s. An exchange costs "
        f"its bytes on the link, {LATENCY * 1e6:.0f} µs of latency, and for each other host the "
        f"{overhead * 1e6:.0f} µs that TCP added besides.",
    )
    for giant in GIANTS:
        for gbits in LINKS.values():
            rates = (giant.decode_rate(hosts, gbits, overhead) for hosts in HOSTS)
            table.add(giant.name, f"{gbits} Gbit/s", *rates)
    return table


def ranks(context: Context) -> Iterator[Table]:
    """Two ranks against one process, on one host and on two, and a model of more hosts."""
    engine, work = context.engine, context.work
    half = replace(engine, threads=max(engine.threads // 2, 1))
    engines = {WHOLE: engine, "One process, half the threads": half}
    engines[SHARED] = replace(half, launcher=MPIRUN)
    for name, gbits in LINKS.items():
        engines[name] = replace(half, launcher=["env", f"GBITS={gbits}", TWO_HOSTS, *MPIRUN])
    (shape,), (weights,) = context.shapes("1b"), context.types("q4")
    whole, sharded = (engine.random_plan(shape, weights, *more) for more in ([], ["--ranks", "2"]))
    contenders: dict[str, Callable[[], Rates]] = {
        name: partial(each.rates, sharded if each.launcher else whole, work)
        for name, each in engines.items()
    }
    results = interleave(contenders, context.rounds)
    # The peak is that of the largest process.
    peak = measure(engines[SHARED].runtime(sharded, "--tokens", 1, "-n", 8)).peak_bytes
    table = Table(
        f"{shape.name} in {weights}, tokens/s",
        [
            Column("Run"),
            Column(f"Prefill of {work.prefill}", RATE),
            Column("Share of one process", SHARE),
            Column("Decode", RATE),
            Column("Share of its decode", SHARE),
        ],
        f"A rank has half the threads, and held at most {peak / sharded.stat().st_size:.2f} of the "
        "plan's size in memory. TCP is between two network namespaces.",
    )
    for name, rates in results.items():
        prefill, decode = (rates[phase, 0] for phase in ("prefill", "decode"))
        shares = [rates[key].median / results[WHOLE][key].median for key in sorted(rates)]
        table.add(name, prefill, shares[1], decode, shares[0])
    yield table
    yield _scaling(shape, {name: 1 / rates["decode", 0].median for name, rates in results.items()})
