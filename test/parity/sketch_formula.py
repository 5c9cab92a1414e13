"""Sketch attention's choice of keys, as its formula in float64."""

from dataclasses import dataclass

import numpy as np

PAGE = 64
STEPS = {1: 1.596, 2: 0.996, 4: 0.335}
# A query's integers and a key's scale may round the other way in f32, which moves a rank this far,
# relative to the largest.
CLOSE_CALL = 1e-2


@dataclass(frozen=True)
class Sketch:
    keys: int
    prefill_keys: int | None = None
    one_in: int = 0
    dense_below: int = 0
    prefill_dense_below: int | None = None
    bits: int = 2
    keep_first: int = 4
    keep_recent: int = 32
    dense_layers: tuple = (0,)

    def budget(self, position, decoding):
        keys, dense_below = self.keys, self.dense_below
        if not decoding and self.prefill_keys is not None:
            keys = self.prefill_keys
        if not decoding and self.prefill_dense_below is not None:
            dense_below = self.prefill_dense_below
        if keys == 0 or position < dense_below:
            return position + 1
        return max(keys, (position + 1) // self.one_in if self.one_in else 0)


def spread(x, parts):
    """Each part times orthonormal Hadamard blocks, of the largest power of two that divides it."""
    rotated = []
    for part in np.split(x, np.cumsum(parts)[:-1], axis=-1):
        order, matrix = part.shape[-1] & -part.shape[-1], np.ones((1, 1))
        while len(matrix) < order:
            matrix = np.kron([[1, 1], [1, -1]], matrix) / np.sqrt(2)
        rotated.append(part @ np.kron(np.eye(part.shape[-1] // order), matrix))
    return np.concatenate(rotated, axis=-1)


def to_bf16(x):
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.round(fraction * 256) / 256, exponent)


def sketched_scores(q, k, bits):
    """[heads, length, keys of complete pages], from q[heads, length, d] and k[length, d]."""
    pages = k[: len(k) // PAGE * PAGE].reshape(-1, PAGE, k.shape[-1])
    mean = np.broadcast_to(to_bf16(pages.mean(axis=1, keepdims=True)), pages.shape)
    mean, r = (part.reshape(-1, k.shape[-1]) for part in (mean, pages - mean))
    middle = (2**bits - 1) / 2
    step = STEPS[bits] * np.sqrt(np.mean(r * r, axis=-1, keepdims=True))
    levels = np.clip(np.round(r / step + middle), 0, 2 * middle) - middle
    scales = to_bf16((r * r).sum(axis=-1) / (r * levels).sum(axis=-1))
    unit = np.abs(q).max(axis=-1, keepdims=True) / 127
    return q @ mean.T + scales * (np.round(q / unit) * unit @ levels.T)


def sketched_keys(formula, layer, q, k, decoding):
    """[heads, length, length], of booleans."""
    sketch, length = formula.sketch, len(decoding)
    rank = formula.config.get("kv_lora_rank")
    parts = [rank, k.shape[-1] - rank] if rank else [k.shape[-1]]
    kept = np.tile(np.tri(length, dtype=bool), (len(k), 1, 1))
    for head, queries in enumerate(np.split(q, len(k))):
        scores = sketched_scores(spread(queries, parts), spread(k[head], parts), sketch.bits)
        for position, phase in enumerate(decoding):
            if (budget := sketch.budget(position, phase)) > position:
                continue
            recent = (position + 1 - sketch.keep_recent) // PAGE * PAGE
            earlier = scores[:, position, :recent]
            tops = np.maximum(earlier[:, :PAGE], earlier[:, -PAGE:]).max(axis=1, keepdims=True)
            ranks = (earlier - tops).max(axis=0)
            free = budget - sketch.keep_first - (position + 1 - recent)
            others = np.arange(sketch.keep_first, recent)
            dropped = formula.dropped((position, layer, head), ranks, others, free, CLOSE_CALL)
            kept[head, position, dropped] = False
    return np.repeat(kept, len(q) // len(k), axis=0)
