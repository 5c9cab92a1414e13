"""Random matrices as AWQ, GPTQ, compressed-tensors and MXFP4 store them.

Each packer takes a generator and a shape. It gives the tensors by their suffixes, each with its
dtype, and the matrix that they stand for.
"""

import numpy as np

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])
AWQ_ORDER = [0, 2, 4, 6, 1, 3, 5, 7]


def words(codes, bits, order=None):
    """Packs the last axis, the first of `order` lowest."""
    each = 32 // bits
    padded = np.pad(codes, [(0, 0), (0, -codes.shape[1] % each)]).astype(np.uint64)
    runs = padded.reshape(len(codes), -1, each)[..., order or list(range(each))]
    return (runs << np.arange(0, 32, bits, dtype=np.uint64)).sum(-1).astype("<u4")


def integers(rng, shape, bits, group, symmetric, scattered):
    rows, columns = shape
    groups = np.arange(columns) // (group if group > 0 else columns)
    codes = rng.integers(0, 2**bits, shape)
    middle, size = 2 ** (bits - 1), (rows, groups[-1] + 1)
    zeros = np.full(size, middle) if symmetric else rng.integers(0, 2 * middle, size)
    # Exact in f16 and bf16.
    scales = rng.integers(128, 256, size) * 2.0 ** (-9 - bits)
    groups = rng.permutation(groups) if scattered else groups
    return (
        codes,
        zeros,
        scales,
        groups.astype("<i4"),
        (codes - zeros[:, groups]) * scales[:, groups],
    )


def awq(rng, shape, group):
    codes, zeros, scales, _, matrix = integers(rng, shape, 4, group, False, False)
    return {
        "qweight": (words(codes.T, 4, AWQ_ORDER), "I32"),
        "qzeros": (words(zeros.T, 4, AWQ_ORDER), "I32"),
        "scales": (scales.T.astype("<f2"), "F16"),
    }, matrix


def gptq(rng, shape, group, bits=4, symmetric=True, scattered=False, less=1):
    codes, zeros, scales, groups, matrix = integers(rng, shape, bits, group, symmetric, scattered)
    return {
        "qweight": (words(codes, bits).T, "I32"),
        "qzeros": (words(zeros.T, bits) - words(np.full_like(zeros.T, less), bits), "I32"),
        "scales": (scales.T.astype("<f2"), "F16"),
        "g_idx": (groups, "I32"),
        "bias": (np.zeros(shape[0], "<f2"), "F16"),
    }, matrix


def compressed(rng, shape, group, bits=4, symmetric=True, scattered=False):
    codes, zeros, scales, groups, matrix = integers(rng, shape, bits, group, symmetric, scattered)
    tensors = {
        "weight_packed": (words(codes, bits), "I32"),
        "weight_scale": ((scales.astype("<f4").view("<u4") >> 16).astype("<u2"), "BF16"),
        "weight_shape": (np.array(shape, "<i8"), "I64"),
    }
    if not symmetric:
        tensors["weight_zero_point"] = (words(zeros.T, bits).T, "I32")
    if scattered:
        tensors["weight_g_idx"] = (groups, "I32")
    return tensors, matrix


def mxfp4(rng, shape, suffixes=("weight_packed", "weight_scale"), dtypes=("U8", "U8")):
    codes = rng.integers(0, 16, shape)
    exponents = rng.integers(119, 123, (shape[0], shape[1] // 32))
    exponents[0, 0] = 90  # far below f16's range
    stored = (codes[:, ::2] + 16 * codes[:, 1::2]).astype("u1"), exponents.astype("u1")
    matrix = E2M1[codes] * 2.0 ** (exponents.repeat(32, 1) - 127)
    return dict(zip(suffixes, zip(stored, dtypes, strict=True), strict=True)), matrix
