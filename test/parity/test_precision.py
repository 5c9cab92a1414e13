"""Weights and caches of fewer bits lose no more than their formats must.

Each bound comes from the formula, run with plain rounding to the format wherever the engine may
round. The engine rounds other values in another order, so only the sizes of the errors compare.
"""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from checkpoints import NAMES, WINDOWS, random_tokens, read_config
from comparison import row_errors
from driver import LEVELS
from expert_formula import read_choices, read_routes
from formula import Formula, Moba, Rounding

# Two draws of one noise differ by this much in the mean over the rows, and in the worst row.
MEAN_HEADROOM, WORST_HEADROOM = 1.5, 3


def f16(values):
    return values.astype(np.float16).astype(np.float64)


def bf16(values):
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa * 256) / 256, exponent)


def symmetric(bits):
    """Blocks of 64 in a Hadamard basis, each with a scale."""
    hadamard = np.ones((1, 1))
    while len(hadamard) < 64:
        hadamard = np.kron([[1, 1], [1, -1]], hadamard) / np.sqrt(2)

    def rounded(values):
        *outer, width = values.shape
        padded = np.concatenate([values, np.zeros((*outer, -width % 64))], axis=-1)
        blocks = padded.reshape(*outer, -1, 64) @ hadamard
        step = np.abs(blocks).max(axis=-1, keepdims=True) / (2 ** (bits - 1) - 1)
        return (np.round(blocks / step) * step @ hadamard).reshape(*outer, -1)[..., :width]

    return rounded


def affine(bits):
    """A scale and a zero point for each head's key or value."""

    def rounded(values):
        low = values.min(axis=-1, keepdims=True)
        step = (values.max(axis=-1, keepdims=True) - low) / (2**bits - 1)
        return low + np.round((values - low) / step) * step

    return rounded


WEIGHTS = {
    "f32": {},
    "f16": {"weights": f16},
    "bf16": {"weights": bf16, "activations": bf16},
} | {
    f"q{bits}": {"weights": symmetric(bits), "activations": symmetric(8)}
    for bits in (3, 4, 5, 6, 8)
}
CACHES = {
    "f32": {},
    "f16": {"cache": f16, "queries": f16},
    "bf16": {"cache": bf16, "queries": bf16},
    "q8": {"cache": affine(8), "queries": affine(8)},
    "q4": {"cache": affine(4), "queries": affine(8)},
}


def rounding_of(device, weights, cache):
    """With bf16 dot products, f16 weights and attention's second product are multiplied in bf16."""
    rounding = WEIGHTS[weights] | CACHES[cache]
    if device == "cpu/avx512bf16":
        rounding |= WEIGHTS["bf16"] if weights == "f16" else {}
        rounding |= {} if cache == "f32" else {"attended": bf16}
    return Rounding(**rounding)


def errors_of(plan, name, weights, cache, *flags, moba=None, windows=None):
    """The rows' errors: the engine's, and those of plain rounding.

    Any rounding sends a few tokens to other experts or keys, so the formula takes the engine's.
    """
    with tempfile.TemporaryDirectory() as dump:
        if "num_experts_per_tok" in read_config(name):
            flags += ("--dump-tensors", dump)
        run = plan.run(random_tokens(name, 150), 50, *flags)
        choices = {
            "routes": read_routes(Path(dump)),
            "positions": read_choices(Path(dump), "dsa_select"),
        }
    windows = windows or WINDOWS.get(name)
    exact, rounded = (
        Formula(name, windows, moba, rounding, **choices).logits(run.tokens, run.prompt_length)
        for rounding in (Rounding(), rounding_of(run.report["device"], weights, cache))
    )
    return row_errors(run.logits, exact), row_errors(rounded, exact)


def assert_within(actual, allowed):
    for phase in (slice(150), slice(150, None)):
        assert actual[phase].mean() < MEAN_HEADROOM * allowed[phase].mean()
    assert actual.max() < WORST_HEADROOM * allowed.max()


def assert_rounded(actual, allowed):
    """That the type was not ignored: f32 would be far more exact."""
    assert actual.mean() > allowed.mean() / 20


@pytest.mark.parametrize("name", NAMES)
def test_default_types(compile_plan, name):
    stored = {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}
    weights = stored[read_config(name)["torch_dtype"]]
    assert_within(*errors_of(compile_plan(name), name, weights, "f16"))


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("weights", ["f16", "bf16", "q8", "q4"])
@pytest.mark.parametrize(
    "name", ["llama-odd", "qwen2-yarn", "mixtral-swa", "deepseek-v2"]
)  # which are stored in f32
def test_weight_types(compile_plan, isa_flags, name, weights, level):
    plan = compile_plan(name, level, "--weight-type", weights, "--kv-type", "f32")
    errors = errors_of(plan, name, weights, "f32", *isa_flags)
    assert_within(*errors)
    assert_rounded(*errors)


@pytest.mark.parametrize("weights", ["q6", "q5", "q3"])
@pytest.mark.parametrize("name", ["llama-odd", "mixtral-swa"])
def test_further_widths(compile_plan, isa_flags, name, weights):
    plan = compile_plan(name, "--weight-type", weights, "--kv-type", "f32")
    errors = errors_of(plan, name, weights, "f32", *isa_flags)
    assert_within(*errors)
    assert_rounded(*errors)


@pytest.mark.parametrize("weights", ["q8", "q4"])
@pytest.mark.parametrize("name", NAMES)
def test_quantised_weights_of_every_family(compile_plan, name, weights):
    plan = compile_plan(name, "--weight-type", weights)
    assert_within(*errors_of(plan, name, weights, "f16"))


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("cache", ["f16", "bf16", "q8", "q4"])
@pytest.mark.parametrize(
    "name",
    ["llama3", "llama-odd", "mistral", "qwen3", "qwen3-yarn", "deepseek-v3", "deepseek-v3.2"],
)
def test_cache_types(compile_plan, isa_flags, name, cache, level):
    plan = compile_plan(name, level, "--weight-type", "f32", "--kv-type", cache)
    errors = errors_of(plan, name, "f32", cache, *isa_flags)
    assert_within(*errors)
    assert_rounded(*errors)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("cache", ["f16", "bf16", "q8", "q4"])
@pytest.mark.parametrize("kind", ["window", "group", "head"])
def test_cache_types_with_sparse_attention(compile_plan, kind, cache, level):
    name = "llama3"
    if kind == "window":
        flags, sparse = ("--sliding-window", 40), {"windows": (40, 40)}
    else:
        # Only the first layer chooses its blocks from values that no rounding has touched.
        flags = ("--moba", f"block_size=16,top_k=5,share={kind},dense_layers=1")
        sparse = {"moba": Moba(16, 5, share=kind, dense_layers=[1])}
    plan = compile_plan(name, level, "--weight-type", "f32", "--kv-type", cache, *flags)
    actual, allowed = errors_of(plan, name, "f32", cache, **sparse)
    assert_within(actual, allowed)
    assert_rounded(actual, allowed)
    against_dense, _ = errors_of(plan, name, "f32", cache)
    assert against_dense.mean() > MEAN_HEADROOM * allowed.mean()
