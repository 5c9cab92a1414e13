"""A fifth of Gemma 4 26B-A4B: five sliding layers and a full one."""

from collections.abc import Iterator

from gguf import GGMLQuantizationType as Type

from bench.families.family import Family
from bench.random_gguf import GgufTensor

LAYERS, VOCAB, HIDDEN, CONTEXT, WINDOW = 6, 52480, 2816, 262144, 1024
HEADS, KV_HEADS, HEAD_DIM, FULL_KV_HEADS, FULL_HEAD_DIM = 16, 8, 256, 2, 512
DENSE_WIDTH, EXPERTS, ACTIVE, WIDTH = 2112, 128, 8, 704
SLIDES = [index + 1 < LAYERS for index in range(LAYERS)]
NORMS = (
    "attn_norm",
    "post_attention_norm",
    "ffn_norm",
    "post_ffw_norm",
    "post_ffw_norm_1",
    "pre_ffw_norm_2",
    "post_ffw_norm_2",
)


def _layer(slides: bool, kind: Type) -> Iterator[GgufTensor]:
    kv_heads, dim = (KV_HEADS, HEAD_DIM) if slides else (FULL_KV_HEADS, FULL_HEAD_DIM)
    for norm in NORMS:
        yield f"{norm}.weight", (HIDDEN,), Type.F32
    yield "attn_q.weight", (HEADS * dim, HIDDEN), kind
    for stream in "kv" if slides else "k":
        yield f"attn_{stream}.weight", (kv_heads * dim, HIDDEN), kind
    yield "attn_q_norm.weight", (dim,), Type.F32
    yield "attn_k_norm.weight", (dim,), Type.F32
    yield "attn_output.weight", (HIDDEN, HEADS * dim), kind
    yield "ffn_gate.weight", (DENSE_WIDTH, HIDDEN), kind
    yield "ffn_up.weight", (DENSE_WIDTH, HIDDEN), kind
    yield "ffn_down.weight", (HIDDEN, DENSE_WIDTH), kind
    yield "ffn_gate_inp.weight", (EXPERTS, HIDDEN), Type.F32
    yield "ffn_gate_inp.scale", (HIDDEN,), Type.F32
    yield "ffn_gate_up_exps.weight", (EXPERTS, 2 * WIDTH, HIDDEN), kind
    yield "ffn_down_exps.weight", (EXPERTS, HIDDEN, WIDTH), kind
    yield "ffn_down_exps.scale", (EXPERTS,), Type.F32
    yield "layer_output_scale.weight", (1,), Type.F32


def _tensors(kind: Type) -> Iterator[GgufTensor]:
    yield "token_embd.weight", (VOCAB, HIDDEN), Type.Q6_K  # also the head
    yield "output_norm.weight", (HIDDEN,), Type.F32
    yield "rope_freqs.weight", (FULL_HEAD_DIM // 2,), Type.F32
    for index, slides in enumerate(SLIDES):
        for name, sizes, stored in _layer(slides, kind):
            yield f"blk.{index}.{name}", sizes, stored


GEMMA4_MOE = Family(
    name="Gemma-4-26B-A4B-6-layers",
    keys={
        "model_type": "gemma4_text",
        "num_hidden_layers": LAYERS,
        "vocab_size": VOCAB,
        "hidden_size": HIDDEN,
        "intermediate_size": DENSE_WIDTH,
        "max_position_embeddings": CONTEXT,
        "sliding_window": WINDOW,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "head_dim": HEAD_DIM,
        "num_global_key_value_heads": FULL_KV_HEADS,
        "global_head_dim": FULL_HEAD_DIM,
        "attention_k_eq_v": True,
        "hidden_size_per_layer_input": 0,
        "enable_moe_block": True,
        "num_experts": EXPERTS,
        "top_k_experts": ACTIVE,
        "moe_intermediate_size": WIDTH,
        "final_logit_softcapping": 30.0,
        "dtype": "bfloat16",
    },
    architecture="gemma4",
    metadata={
        "block_count": LAYERS,
        "vocab_size": VOCAB,
        "embedding_length": HIDDEN,
        "embedding_length_per_layer_input": 0,
        "feed_forward_length": DENSE_WIDTH,
        "context_length": CONTEXT,
        "attention.head_count": HEADS,
        "attention.head_count_kv": [KV_HEADS if slides else FULL_KV_HEADS for slides in SLIDES],
        "attention.key_length": FULL_HEAD_DIM,
        "attention.value_length": FULL_HEAD_DIM,
        "attention.key_length_swa": HEAD_DIM,
        "attention.value_length_swa": HEAD_DIM,
        "attention.sliding_window": WINDOW,
        "attention.sliding_window_pattern": list(SLIDES),
        "attention.shared_kv_layers": 0,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.freq_base": 1e6,
        "rope.freq_base_swa": 1e4,
        "rope.dimension_count": FULL_HEAD_DIM,
        "rope.dimension_count_swa": HEAD_DIM,
        "expert_count": EXPERTS,
        "expert_used_count": ACTIVE,
        "expert_feed_forward_length": WIDTH,
        "final_logit_softcapping": 30.0,
    },
    tensors=_tensors,
)
