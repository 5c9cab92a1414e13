"""A tenth of Qwen3.5-35B-A3B: three gated delta nets and a layer of attention."""

from collections.abc import Iterator

from gguf import GGMLQuantizationType as Type

from bench.families.family import Family
from bench.random_gguf import GgufTensor

LAYERS, VOCAB, HIDDEN, CONTEXT = 4, 24832, 2048, 262144
HEADS, KV_HEADS, HEAD_DIM = 16, 2, 256
KEY_HEADS, VALUE_HEADS, STATE_DIM, TAPS = 16, 32, 128, 4
EXPERTS, ACTIVE, WIDTH = 256, 8, 512


def _attention(kind: Type) -> Iterator[GgufTensor]:
    yield "attn_q.weight", (2 * HEADS * HEAD_DIM, HIDDEN), kind
    yield "attn_k.weight", (KV_HEADS * HEAD_DIM, HIDDEN), kind
    yield "attn_v.weight", (KV_HEADS * HEAD_DIM, HIDDEN), kind
    yield "attn_q_norm.weight", (HEAD_DIM,), Type.F32
    yield "attn_k_norm.weight", (HEAD_DIM,), Type.F32
    yield "attn_output.weight", (HIDDEN, HEADS * HEAD_DIM), kind


def _delta_net(kind: Type) -> Iterator[GgufTensor]:
    channels = (2 * KEY_HEADS + VALUE_HEADS) * STATE_DIM
    yield "attn_qkv.weight", (channels, HIDDEN), kind
    yield "attn_gate.weight", (VALUE_HEADS * STATE_DIM, HIDDEN), kind
    yield "ssm_alpha.weight", (VALUE_HEADS, HIDDEN), kind
    yield "ssm_beta.weight", (VALUE_HEADS, HIDDEN), kind
    yield "ssm_conv1d.weight", (channels, TAPS), Type.F32
    yield "ssm_dt.bias", (VALUE_HEADS,), Type.F32
    yield "ssm_a", (VALUE_HEADS,), Type.F32
    yield "ssm_norm.weight", (STATE_DIM,), Type.F32
    yield "ssm_out.weight", (HIDDEN, VALUE_HEADS * STATE_DIM), kind


def _layer(index: int, kind: Type) -> Iterator[GgufTensor]:
    yield "attn_norm.weight", (HIDDEN,), Type.F32
    yield from _attention(kind) if index % 4 == 3 else _delta_net(kind)
    yield "post_attention_norm.weight", (HIDDEN,), Type.F32
    yield "ffn_gate_inp.weight", (EXPERTS, HIDDEN), Type.F32
    yield "ffn_gate_inp_shexp.weight", (HIDDEN,), Type.F32
    for suffix, count in [("exps", (EXPERTS,)), ("shexp", ())]:
        yield f"ffn_gate_{suffix}.weight", (*count, WIDTH, HIDDEN), kind
        yield f"ffn_up_{suffix}.weight", (*count, WIDTH, HIDDEN), kind
        yield f"ffn_down_{suffix}.weight", (*count, HIDDEN, WIDTH), kind


def _tensors(kind: Type) -> Iterator[GgufTensor]:
    yield "token_embd.weight", (VOCAB, HIDDEN), kind
    yield "output_norm.weight", (HIDDEN,), Type.F32
    yield "output.weight", (VOCAB, HIDDEN), Type.Q6_K
    for index in range(LAYERS):
        for name, sizes, stored in _layer(index, kind):
            yield f"blk.{index}.{name}", sizes, stored


QWEN35_MOE = Family(
    name="Qwen3.5-35B-A3B-4-layers",
    keys={
        "model_type": "qwen3_5_moe_text",
        "num_hidden_layers": LAYERS,
        "vocab_size": VOCAB,
        "hidden_size": HIDDEN,
        "max_position_embeddings": CONTEXT,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "head_dim": HEAD_DIM,
        "rope_parameters": {"rope_theta": 1e7, "partial_rotary_factor": 0.25},
        "linear_num_key_heads": KEY_HEADS,
        "linear_num_value_heads": VALUE_HEADS,
        "linear_key_head_dim": STATE_DIM,
        "linear_value_head_dim": STATE_DIM,
        "linear_conv_kernel_dim": TAPS,
        "num_experts": EXPERTS,
        "num_experts_per_tok": ACTIVE,
        "moe_intermediate_size": WIDTH,
        "shared_expert_intermediate_size": WIDTH,
        "dtype": "bfloat16",
    },
    architecture="qwen35moe",
    metadata={
        "block_count": LAYERS,
        "vocab_size": VOCAB,
        "embedding_length": HIDDEN,
        "context_length": CONTEXT,
        "attention.head_count": HEADS,
        "attention.head_count_kv": KV_HEADS,
        "attention.key_length": HEAD_DIM,
        "attention.value_length": HEAD_DIM,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.freq_base": 1e7,
        "rope.dimension_count": HEAD_DIM // 4,
        "rope.dimension_sections": [11, 11, 10, 0],
        "full_attention_interval": 4,
        "ssm.group_count": KEY_HEADS,
        "ssm.time_step_rank": VALUE_HEADS,
        "ssm.state_size": STATE_DIM,
        "ssm.inner_size": VALUE_HEADS * STATE_DIM,
        "ssm.conv_kernel": TAPS,
        "expert_count": EXPERTS,
        "expert_used_count": ACTIVE,
        "expert_feed_forward_length": WIDTH,
        "expert_shared_feed_forward_length": WIDTH,
    },
    tensors=_tensors,
)
