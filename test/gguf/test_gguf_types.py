"""Quantised tensors, against the same file after the `gguf` package has dequantised it."""

import re

import numpy as np
import pytest
from comparison import row_errors
from driver import F32, call
from gguf import GGMLQuantizationType as Type
from gguf_files import FACTORS, floats, random_llama, random_model

TOKENS = list(range(3, 40))
# With int8 activations. Rounding these weights to 4 bits again would give 0.1 or more.
MOST_ERROR = 0.04
KEPT = {
    "int4": [Type.Q4_0],
    "uint4": [Type.Q4_1, Type.Q4_K],
    "nl4": [Type.IQ4_NL, Type.IQ4_XS],
    "fp4": [Type.MXFP4],
    "int5": [Type.Q5_0],
    "uint5": [Type.Q5_1, Type.Q5_K],
}


def check(compile_file, model):
    """The types that the plan has its matrices in."""
    expected = compile_file(model.dequantised(), *F32).run(TOKENS, 1).logits
    np.testing.assert_array_equal(compile_file(model, *F32).run(TOKENS, 1).logits, expected)
    plan = compile_file(model)
    assert np.mean(row_errors(plan.run(TOKENS, 1).logits, expected)) < MOST_ERROR
    ir = call("attnc", plan.path.with_name("model.gguf"), "--emit", "attn")
    return set(re.findall(r"attn\.pack .* -> <[\d x]+, (\w+)>", ir))


@pytest.mark.parametrize("kind", FACTORS, ids=lambda kind: kind.name)
def test_each_type(compile_file, kind):
    packing = next((name for name, kinds in KEPT.items() if kind in kinds), "q8")
    assert check(compile_file, random_llama(lambda name: kind)) == {packing}


def test_types_mix_within_a_layer(compile_file):
    kinds = {"attn_k": Type.Q5_K, "attn_v": Type.Q6_K, "ffn_up": Type.IQ4_XS, "output": Type.F16}
    model = random_llama(lambda name: kinds.get(name, Type.Q4_K))
    assert check(compile_file, model) == {"uint4", "uint5", "q8", "nl4", "f16"}


@pytest.mark.parametrize(("up", "packing"), [(Type.Q4_K, "uint4"), (Type.Q5_K, "q8")])
def test_experts(compile_file, up, packing):
    """Gate and up make one matrix, which keeps their codes only if they are of one type."""
    kinds = {"ffn_gate_exps": Type.Q4_K, "ffn_up_exps": up}
    model = random_llama(lambda name: kinds.get(name, Type.Q4_0), experts=3)
    assert check(compile_file, model) == {"int4", "f32", packing}


def test_the_halves_of_a_latent_expansion(compile_file):
    keys = {"embedding_length": 64, "feed_forward_length": 32, "attention.head_count": 2}
    keys |= {"attention.kv_lora_rank": 96, "rope.dimension_count": 8}
    keys |= {"attention.key_length_mla": 40, "attention.value_length_mla": 16}
    shapes = dict.fromkeys(["attn_norm", "ffn_norm", "output_norm"], (64,))
    shapes |= {"token_embd": (50, 64), "attn_q": (80, 64), "attn_kv_a_mqa": (104, 64)}
    shapes |= {"attn_kv_a_norm": (96,), "attn_k_b": (2, 96, 32), "attn_v_b": (2, 16, 96)}
    shapes |= {"attn_output": (64, 32), "ffn_down": (64, 32)}
    shapes |= dict.fromkeys(["ffn_gate", "ffn_up"], (32, 64))
    kinds = {"attn_k_b": Type.Q5_0}
    model = random_model("deepseek2", keys, shapes, lambda name: kinds.get(name, Type.Q4_0))
    assert check(compile_file, model) == {"int4", "q8"}


@pytest.mark.parametrize(("dim", "more"), [(64, set()), (16, {"q8"})])
def test_value_heads_are_put_in_order_by_whole_blocks(compile_file, dim, more):
    inner = 4 * dim
    keys = {"embedding_length": 64, "feed_forward_length": 32, "attention.head_count": 2}
    keys |= {"ssm.group_count": 2, "ssm.state_size": 16, "ssm.time_step_rank": 4}
    keys |= {"ssm.inner_size": inner, "ssm.conv_kernel": 4}
    shapes = dict.fromkeys(["attn_norm", "post_attention_norm", "output_norm"], (64,))
    shapes |= {"token_embd": (50, 64), "attn_qkv": (64 + inner, 64), "attn_gate": (inner, 64)}
    shapes |= {"ssm_alpha": (4, 64), "ssm_beta": (4, 64), "ssm_conv1d": (64 + inner, 4)}
    shapes |= {"ssm_norm": (dim,), "ssm_out": (64, inner), "ffn_down": (64, 32)}
    shapes |= dict.fromkeys(["ffn_gate", "ffn_up"], (32, 64))
    kinds = {"ssm_conv1d": Type.F32, "ssm_out": Type.Q4_K if inner == 256 else Type.Q4_1}
    model = random_model("qwen35", keys, shapes, lambda name: kinds.get(name, Type.Q4_1))
    decays = {"blk.0.ssm_a": floats([-0.1, -0.4, -1, -2]), "blk.0.ssm_dt.bias": floats([0] * 4)}
    assert check(compile_file, model.with_tensors(decays)) - {"f32"} == {"uint4"} | more
