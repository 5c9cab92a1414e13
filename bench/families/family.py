from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
from gguf import GGMLQuantizationType as Type

from bench.random_gguf import GgufTensor, write_random_gguf


@dataclass(frozen=True)
class Family:
    """Its vocabulary is cut as its layers are, so that the head keeps its share of a step."""

    name: str
    keys: dict[str, Any]
    architecture: str
    # GGUF's keys, without the architecture before them.
    metadata: Mapping[str, int | float | list[int]]
    # With this type for the matrices that have 4 bits.
    tensors: Callable[[Type], Iterator[GgufTensor]]

    def config(self) -> dict[str, Any]:
        return self.keys

    def write_gguf(self, path: Path, kind: Type) -> None:
        def describe(writer: gguf.GGUFWriter) -> None:
            writer.add_name(self.name)
            for key, value in self.metadata.items():
                name = f"{self.architecture}.{key}"
                if isinstance(value, list):
                    writer.add_array(name, value)
                elif isinstance(value, float):
                    writer.add_float32(name, value)
                else:
                    writer.add_uint32(name, value)

        write_random_gguf(path, self.architecture, describe, self.tensors(kind))
