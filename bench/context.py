"""What every suite is given."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bench.engine import Engine
from bench.limits import Limits, measure_limits
from bench.peers import Peer
from bench.process import BenchError
from bench.servers import Load
from bench.shapes import SHAPES, Shape
from bench.workload import Workload


@dataclass
class Context:
    """The fields are the command line's options; see `scripts/bench --help`."""

    engine: Engine
    peers: list[Peer]
    servers: list[Peer]
    load: Load
    limits_program: Path
    shape_names: list[str]
    weight_types: list[str]
    only: list[str]
    work: Workload
    rounds: int
    depths: list[int]
    long_prompt: int
    plot: Path | None
    model_folder: Path
    target: Path | None
    ggufs: list[Path]
    imports: list[tuple[Path, Path]]
    weights_of: list[tuple[Path, Path]]
    text_tokens: int | None
    pass_keys: int
    deepseek_layers: int
    latent_depth: int
    sparse_depth: int

    def shapes(self, *defaults: str) -> list[Shape]:
        return [SHAPES[name] for name in self.shape_names or defaults]

    def types(self, *defaults: str) -> list[str]:
        return self.weight_types or list(defaults)

    def variants(self, flags: dict[str, list[str]]) -> dict[str, list[str]]:
        """Those of a suite's named attnc flags that --only lets through."""
        if unknown := set(self.only) - set(flags):
            raise BenchError(f"--only {min(unknown)}: this suite has {', '.join(flags)}")
        return {name: flags[name] for name in self.only or flags}

    @property
    def model(self) -> Path:
        """The real checkpoint."""
        if not (self.model_folder / "config.json").exists():
            raise BenchError(
                f"{self.model_folder} has no checkpoint; run scripts/download-model or give --model"
            )
        return self.model_folder

    @cached_property
    def limits(self) -> Limits:
        return measure_limits(self.limits_program, self.engine.threads)
