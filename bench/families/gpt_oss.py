"""A sixth of gpt-oss-20b: two sliding layers and two full ones, with experts in MXFP4."""

from collections.abc import Iterator

from gguf import GGMLQuantizationType as Type

from bench.families.family import Family
from bench.random_gguf import GgufTensor

LAYERS, VOCAB, HIDDEN, CONTEXT, WINDOW = 4, 33536, 2880, 131072, 128
HEADS, KV_HEADS, HEAD_DIM = 64, 8, 64
EXPERTS, ACTIVE, WIDTH = 32, 4, 2880


def _layer(kind: Type) -> Iterator[GgufTensor]:
    yield "attn_norm.weight", (HIDDEN,), Type.F32
    yield "post_attention_norm.weight", (HIDDEN,), Type.F32
    yield "attn_sinks.weight", (HEADS,), Type.F32
    for name, sizes, stored in [
        ("attn_q", (HEADS * HEAD_DIM, HIDDEN), kind),
        ("attn_k", (KV_HEADS * HEAD_DIM, HIDDEN), kind),
        ("attn_v", (KV_HEADS * HEAD_DIM, HIDDEN), kind),
        ("attn_output", (HIDDEN, HEADS * HEAD_DIM), kind),
        ("ffn_gate_inp", (EXPERTS, HIDDEN), Type.F32),
        ("ffn_gate_exps", (EXPERTS, WIDTH, HIDDEN), Type.MXFP4),
        ("ffn_up_exps", (EXPERTS, WIDTH, HIDDEN), Type.MXFP4),
        ("ffn_down_exps", (EXPERTS, HIDDEN, WIDTH), Type.MXFP4),
    ]:
        yield f"{name}.weight", sizes, stored
        yield f"{name}.bias", sizes[:-1], Type.F32


def _tensors(kind: Type) -> Iterator[GgufTensor]:
    yield "token_embd.weight", (VOCAB, HIDDEN), kind
    yield "output_norm.weight", (HIDDEN,), Type.F32
    yield "output.weight", (VOCAB, HIDDEN), Type.Q5_0  # as many bits as attnc gives it
    for index in range(LAYERS):
        for name, sizes, stored in _layer(kind):
            yield f"blk.{index}.{name}", sizes, stored


GPT_OSS = Family(
    name="gpt-oss-20b-4-layers",
    keys={
        "model_type": "gpt_oss",
        "num_hidden_layers": LAYERS,
        "vocab_size": VOCAB,
        "num_local_experts": EXPERTS,
        "dtype": "bfloat16",
        "quantization_config": {"quant_method": "mxfp4"},
    },
    architecture="gpt-oss",
    metadata={
        "block_count": LAYERS,
        "vocab_size": VOCAB,
        "embedding_length": HIDDEN,
        "feed_forward_length": WIDTH,
        "context_length": CONTEXT,
        "attention.head_count": HEADS,
        "attention.head_count_kv": KV_HEADS,
        "attention.key_length": HEAD_DIM,
        "attention.value_length": HEAD_DIM,
        "attention.sliding_window": WINDOW,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.freq_base": 150000.0,
        "expert_count": EXPERTS,
        "expert_used_count": ACTIVE,
        "expert_feed_forward_length": WIDTH,
    },
    tensors=_tensors,
)
