"""What the machine can do at most, as measured by the machine-limits program."""

import json
from dataclasses import astuple, dataclass
from pathlib import Path

from bench.process import run
from bench.report import Column, Table
from bench.shapes import Shape


@dataclass(frozen=True)
class Limits:
    """Per second. A multiply-add is two operations."""

    instruction_set: str
    read_bytes: float
    f32_operations: float
    bf16_operations: float  # 0 without bf16 dot products
    int8_operations: float

    def prefill_rate(self, shape: Shape, weights: str, tokens: int) -> float:
        """Tokens per second if the projections and attention ran at the peak rates."""
        floats = max(self.bf16_operations, self.f32_operations)
        peak = self.int8_operations if weights in ("q8", "q4") else floats
        attention = shape.attention_operations(tokens / 2) / floats
        return 1 / (shape.linear_operations() / peak + attention)

    def best(self, other: "Limits") -> "Limits":
        return Limits(*map(max, astuple(self), astuple(other)))

    def decode_rate(self, bytes_per_token: int) -> float:
        return self.read_bytes / bytes_per_token

    def table(self) -> Table:
        titles = ["Read GB/s", "f32 GFLOP/s", "bf16 GFLOP/s", "int8 GOP/s"]
        table = Table(
            "The machine's limits",
            [Column("Instruction set"), *(Column(title, "{:,.1f}") for title in titles)],
        )
        rates = [self.read_bytes, self.f32_operations, self.bf16_operations, self.int8_operations]
        table.add(self.instruction_set, *(rate / 1e9 or None for rate in rates))
        return table


def measure_limits(program: Path, threads: int) -> Limits:
    return Limits(**json.loads(run([program, threads])))


def present_read_rate(program: Path, threads: int) -> float:
    """Bytes per second. Where other tenants share the memory, this moves from minute to minute."""
    return float(run([program, threads, "now"]))
