"""GGUF files whose quantised blocks are written directly, which saves quantising billions of
weights."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

from bench.process import creating

# A name, its sizes as in NumPy, and its type.
GgufTensor = tuple[str, tuple[int, ...], Type]

# Tensors repeat this many blocks. It is a prime, so that their rows differ.
POOL_BLOCKS = 20011
# For rows that are not whole blocks of 256.
FALLBACKS = {Type.Q4_K: Type.Q5_0, Type.Q6_K: Type.Q8_0}


def _blocks(kind: Type, deviation: float, rng: np.random.Generator) -> np.ndarray:
    """Random codes, under scales of random sign, so that the weights have a mean of 0."""
    blocks = rng.integers(0, 256, (POOL_BLOCKS, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
    if kind == Type.MXFP4:  # The first byte is the scale's exponent; the codes have the signs.
        blocks[:, 0] = 127
        blocks[:, 0] = 127 + round(math.log2(deviation / gguf.dequantize(blocks[:256], kind).std()))
        return blocks
    halves = blocks.view(np.float16)
    signs = rng.choice([-1.0, 1.0], POOL_BLOCKS)

    def set_scales(size: float) -> None:
        halves[:, -1 if kind == Type.Q6_K else 0] = size * signs
        if kind == Type.Q4_K:  # Every part of a block has one scale, and an offset of 7.5 codes.
            halves[:, 1] = 7.5 * size * signs
            blocks[:, 4:16] = 0xFF

    set_scales(1)
    set_scales(deviation / gguf.dequantize(blocks[:256], kind).std())
    return blocks


def _floats(name: str, sizes: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    if "norm" in name or "scale" in name or name.startswith("rope_freqs"):
        return np.ones(sizes)
    if name.endswith("ssm_a"):  # minus a rate of decay
        return -np.ones(sizes)
    return rng.normal(0, 1 / math.sqrt(sizes[-1]), sizes)


def write_random_gguf(
    path: Path,
    architecture: str,
    describe: Callable[[gguf.GGUFWriter], None],
    tensors: Iterable[GgufTensor],
) -> None:
    """As with attnc's random weights, embeddings have a deviation of 1 and a matrix keeps the size
    of its input. Tokens then stay distinct through the layers, and spread over the experts."""
    rng = np.random.default_rng(0)
    with creating(path) as partial:
        writer = gguf.GGUFWriter(partial, architecture)
        writer.add_tokenizer_model("no_vocab")
        describe(writer)
        for name, sizes, kind in tensors:
            if kind == Type.F32:
                writer.add_tensor(name, _floats(name, sizes, rng).astype(np.float32))
                continue
            deviation = 1 if name == "token_embd.weight" else 1 / math.sqrt(sizes[-1])
            stored = kind if sizes[-1] % 256 == 0 else FALLBACKS.get(kind, kind)
            byte_shape = gguf.quant_shape_to_byte_shape(sizes, stored)
            blocks = np.resize(_blocks(stored, deviation, rng), byte_shape)
            writer.add_tensor(name, blocks, raw_dtype=stored)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
