"""Checkpoints that are already quantised keep their codes."""

import re
from functools import cache, partial

import numpy as np
import packing
import pytest
from checkpoints import MODELS, random_tokens, read_config
from comparison import assert_close, row_errors
from driver import F32, call
from test_experts import compile_noisily, save

GPT_OSS = "../families/gpt-oss"
# Multiples of 32 that are none of 64, and in the dense model one that is neither.
SIZES = {
    GPT_OSS: {"hidden_size": 96, "intermediate_size": 32},
    "llama3": {"hidden_size": 96, "intermediate_size": 168, "head_dim": 16},
    "qwen3-moe": {"hidden_size": 96, "intermediate_size": 160, "moe_intermediate_size": 32},
    "deepseek-v3": {
        "hidden_size": 64,
        "intermediate_size": 96,
        "moe_intermediate_size": 32,
        "q_lora_rank": 32,
    },
}
PROJECTIONS = r"(proj|with_mqa)\.weight$"
EXPERTS = r"\.experts\..*weight$"


def gptq(**keys):
    return {"quant_method": "gptq", "bits": 4, "group_size": 64, "sym": True} | keys


def compressed(**keys):
    weights = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 32} | keys
    return {
        "quant_method": "compressed-tensors",
        "format": "pack-quantized",
        "config_groups": {"group_0": {"targets": ["Linear"], "weights": weights}},
    }


AWQ = {"quant_method": "awq", "bits": 4, "group_size": 64, "version": "gemm", "zero_point": True}
# name: model, quantization_config, packer, the type in a plan
CASES = {
    "awq": ("llama3", AWQ, partial(packing.awq, group=64), "uint4"),
    "awq-experts": ("qwen3-moe", AWQ | {"group_size": 32}, partial(packing.awq, group=32), "uint4"),
    "gptq": ("llama3", gptq(), partial(packing.gptq, group=64), "int4"),
    "gptq-zeros": (
        "llama3",
        gptq(sym=False),
        partial(packing.gptq, group=64, symmetric=False),
        "uint4",
    ),
    "gptq-v2-rows": (
        "llama3",
        gptq(sym=False, checkpoint_format="gptq_v2", group_size=-1, desc_act=True),
        partial(packing.gptq, group=-1, symmetric=False, less=0),
        "uint4",
    ),
    "gptq-act-order": (
        "llama3",
        gptq(desc_act=True),
        partial(packing.gptq, group=64, scattered=True),
        "q8",
    ),
    "gptq-8-bits": ("llama3", gptq(bits=8), partial(packing.gptq, group=64, bits=8), "q8"),
    "compressed": ("qwen3-moe", compressed(), partial(packing.compressed, group=32), "int4"),
    "compressed-zeros": (
        "llama3",
        compressed(symmetric=False),
        partial(packing.compressed, group=32, symmetric=False),
        "uint4",
    ),
    "compressed-act-order": (
        "llama3",
        compressed(actorder="group"),
        partial(packing.compressed, group=32, scattered=True),
        "q8",
    ),
    "compressed-16": (
        "llama3",
        compressed(group_size=16),
        partial(packing.compressed, group=16),
        "q8",
    ),
    "compressed-mxfp4": (
        "qwen3-moe",
        compressed() | {"format": "mxfp4-pack-quantized"},
        packing.mxfp4,
        "fp4",
    ),
    "mxfp4-stacks": (GPT_OSS, {"quant_method": "mxfp4"}, packing.mxfp4, "fp4"),
    "mxfp4-beside-fp8": (
        "qwen3-moe",
        {"quant_method": "fp8"},
        partial(packing.mxfp4, suffixes=("weight", "scale"), dtypes=("I8", "F8_E8M0")),
        "fp4",
    ),
}
LATENT = ("deepseek-v3", compressed(), partial(packing.compressed, group=32), "int4")


@cache
def shapes_of(model):
    changes = [word for key, size in SIZES[model].items() for word in ("--set", f"{key}={size}")]
    graph = call("attnc", MODELS / model, *changes, "--random-weights", "-O0", "--emit", "attn")
    shapes = {}
    for name, sizes in re.findall(r'attn.weight "(\S+)".* : <([\d x]+)>', graph):
        shape = tuple(map(int, sizes.split("x")))
        if "*" in name:
            each = shape[1:2] if name.endswith("bias") else shape[1:]
            shapes |= {name.replace("*", str(index)): each for index in range(shape[0])}
        else:
            shapes[name] = shape
    return shapes


def stack_experts(stored):
    """As gpt-oss has them: a layer's in six tensors, with the rows of gate and up alternating."""
    for prefix in {name.partition("experts.")[0] for name in stored if ".experts." in name}:
        experts = range(len(stored[prefix + "router.weight"][0]))
        parts = {"weight_packed": "blocks", "weight_scale": "scales", "bias": "bias"}
        for suffix, part in parts.items():
            gate, up, down = (
                np.stack([stored.pop(f"{prefix}experts.{e}.{m}_proj.{suffix}")[0] for e in experts])
                for m in ("gate", "up", "down")
            )
            both = np.stack([gate, up], 2).reshape(len(gate), -1, *gate.shape[2:])
            for matrix, stack in (("gate_up", both), ("down", down)):
                shape = (*stack.shape[:2], -1, 16) if part == "blocks" else stack.shape
                dtype = "F32" if part == "bias" else "U8"
                stored[f"{prefix}experts.{matrix}_proj_{part}"] = (stack.reshape(shape), dtype)


def make(tmp_path, case, change=lambda stored, settings: None):
    """The checkpoint, and its twin in f32."""
    model, settings, pack, _ = case
    method, settings = settings["quant_method"], dict(settings)
    packed = EXPERTS if method in ("mxfp4", "fp8") else PROJECTIONS
    rng, stored, twin = np.random.default_rng(0), {}, {}
    for name, shape in shapes_of(model).items():
        if re.search(packed, name):
            tensors, twin[name] = pack(rng, shape)
            stored |= {name.removesuffix("weight") + key: value for key, value in tensors.items()}
        else:
            twin[name] = rng.normal("norm" in name, 0.2, shape).astype("<f4")
            stored[name] = (twin[name], "F32")
    if method == "mxfp4":
        stack_experts(stored)
    change(stored, settings)
    config = read_config(model) | SIZES[model]
    keys = {"quantization_config": settings} | ({"expert_dtype": "fp4"} if method == "fp8" else {})
    tensors, dtypes = ({name: entry[i] for name, entry in stored.items()} for i in (0, 1))
    return save(tmp_path / "packed", config | keys, tensors, dtypes), save(
        tmp_path / "twin", config, twin
    )


def types_in(folder, *flags):
    return set(
        re.findall(r"attn.pack .* -> <.*, (\w+)>", call("attnc", folder, *flags, "--emit", "attn"))
    )


@pytest.mark.parametrize("name", CASES)
def test_a_packed_checkpoint_runs_as_its_dequantised_twin(compile_plan, tmp_path, name):
    model, *_, kind = CASES[name]
    packed, twin = make(tmp_path, CASES[name])
    exact = compile_plan(twin, *F32)
    assert compile_plan(packed, *F32).path.read_bytes() == exact.path.read_bytes()
    assert types_in(packed) == {"f32", kind}

    # The reference kernels do not round activations, so a second rounding of weights would show.
    prompt = random_tokens(model, 12)
    logits = compile_plan(packed, "--kv-type", "f32").run(prompt, 1, "--isa", "reference").logits
    if kind == "q8":
        assert np.median(row_errors(logits, exact.run(prompt, 1).logits)) < 0.05
    else:
        assert_close(logits, exact.run(prompt, 1).logits)


def test_a_weight_type_of_as_many_bits_keeps_the_codes(tmp_path):
    packed, _ = make(tmp_path, CASES["mxfp4-stacks"])
    assert types_in(packed, "--weight-type", "q8") == {"f32", "q8", "fp4"}
    assert "fp4" in types_in(packed, "--weight-type", "q4")
    assert types_in(packed, "--weight-type", "bf16") == {"f32", "bf16"}


def test_a_matrix_that_is_cut_up_becomes_q8(compile_plan, tmp_path):
    packed, twin = make(tmp_path, LATENT)
    assert types_in(packed, "-O1") == {"f32", "int4"}
    assert types_in(packed) == {"f32", "int4", "q8"}
    prompt = random_tokens("deepseek-v3", 12)
    logits = compile_plan(packed, "--kv-type", "f32").run(prompt, 1, "--isa", "reference").logits
    assert np.median(row_errors(logits, compile_plan(twin, *F32).run(prompt, 1).logits)) < 0.05


@pytest.mark.parametrize("name", ["awq", "mxfp4-stacks"])
def test_random_weights_take_the_type_of_the_config(compile_plan, tmp_path, name):
    model, *_, kind = CASES[name]
    packed, _ = make(tmp_path, CASES[name])
    assert kind in types_in(packed, "--random-weights")
    logits = compile_plan(packed, "--random-weights").run(random_tokens(model, 5), 2).logits
    assert 0.1 < logits.std() < 10


DOWN = "model.layers.1.mlp.down_proj."


def alter(suffix, function):
    def change(stored, _):
        tensor, dtype = stored[DOWN + suffix]
        stored[DOWN + suffix] = (function(tensor), dtype)

    return change


def configure(**keys):
    return lambda _, settings: settings.update(keys)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("awq", lambda stored, _: stored.pop(DOWN + "qzeros"), f"'{DOWN}qzeros' is missing"),
        ("awq", alter("qweight", lambda t: t[:, 1:]), f"'{DOWN}qweight' has shape [168, 11]"),
        ("awq", alter("qweight", lambda t: t[8:]), "has shape [96, 160]; expected [96, 168]"),
        ("awq", alter("qweight", lambda t: t.astype("<u2")), "not the size of its dtype"),
        ("awq", alter("scales", lambda t: t * np.float16("inf")), "a scale that is not finite"),
        ("awq", configure(version="gemv"), "only AWQ's gemm layout"),
        ("awq", configure(quant_method="fp8"), "quantization_config does not say how"),
        ("awq", configure(quant_method="bitsandbytes"), "only the methods fp8, mxfp4, awq"),
        ("gptq", configure(bits=3), "only codes of 4 or 8 bits"),
        ("gptq", configure(checkpoint_format="marlin"), "only the layouts gptq and gptq_v2"),
        ("gptq", alter("bias", lambda t: t + 1), f"no place for tensor '{DOWN}bias'"),
        ("gptq-zeros", configure(sym=True), "but the config says that each is 8"),
        ("gptq-act-order", configure(desc_act=False), "has its columns in act-order"),
        ("gptq-act-order", alter("g_idx", lambda t: t + 1), "names a group outside 0 to 2"),
        ("compressed-zeros", alter("weight_shape", lambda t: -t), "gives -168 columns"),
        ("compressed-zeros", configure(format="nvfp4-pack-quantized"), "only the formats"),
        ("compressed-zeros", configure(transform_config={"a": 1}), "not transformed"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(tmp_path, name, change, message):
    packed, _ = make(tmp_path, CASES[name], change)
    status, errors = compile_noisily(packed)
    assert status == 1
    assert message in errors
    assert not (packed / "plan.bin").exists()
