"""A DeepSeek V2 with random weights, as a GGUF in the types that llama-quantize chooses for
Q4_K_M."""

from collections.abc import Iterator
from pathlib import Path

import gguf
from gguf import GGMLQuantizationType as Type

from bench.deepseek_shapes import DeepseekShape
from bench.random_gguf import GgufTensor, write_random_gguf


def _down_type(layer: int, layers: int) -> Type:
    eighth = layers // 8
    more_bits = layer < eighth or layer >= 7 * layers // 8 or (layer - eighth) % 3 == 2
    return Type.Q6_K if more_bits else Type.Q4_K


def _tensors(shape: DeepseekShape) -> Iterator[GgufTensor]:
    hidden, heads, latent = shape.hidden, shape.heads, shape.latent
    yield "token_embd", (shape.vocab, hidden), Type.Q4_K
    yield "output_norm", (hidden,), Type.F32
    yield "output", (shape.vocab, hidden), Type.Q6_K
    for layer in range(shape.layers):
        block = f"blk.{layer}."
        yield block + "attn_norm", (hidden,), Type.F32
        yield block + "attn_q", (heads * (shape.plain_dim + shape.rope_dim), hidden), Type.Q4_K
        yield block + "attn_kv_a_mqa", (latent + shape.rope_dim, hidden), Type.Q4_K
        yield block + "attn_kv_a_norm", (latent,), Type.F32
        yield block + "attn_k_b", (heads, latent, shape.plain_dim), Type.Q4_K
        yield block + "attn_v_b", (heads, shape.value_dim, latent), Type.Q4_K
        yield block + "attn_output", (hidden, heads * shape.value_dim), Type.Q4_K
        yield block + "ffn_norm", (hidden,), Type.F32

        networks: list[tuple[str, tuple[int, ...], int]] = [("", (), shape.intermediate)]
        if layer >= shape.dense_layers:
            yield block + "ffn_gate_inp", (shape.experts, hidden), Type.F32
            width = shape.expert_width
            networks = [("_exps", (shape.experts,), width), ("_shexp", (), shape.shared * width)]
        down = _down_type(layer, shape.layers)
        for suffix, count, width in networks:
            yield f"{block}ffn_gate{suffix}", (*count, width, hidden), Type.Q4_K
            yield f"{block}ffn_up{suffix}", (*count, width, hidden), Type.Q4_K
            yield f"{block}ffn_down{suffix}", (*count, hidden, width), down


def _describe(writer: gguf.GGUFWriter, shape: DeepseekShape) -> None:
    writer.add_name(shape.name)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_K_M)
    writer.add_block_count(shape.layers)
    writer.add_leading_dense_block_count(shape.dense_layers)
    writer.add_context_length(shape.context)
    writer.add_embedding_length(shape.hidden)
    writer.add_feed_forward_length(shape.intermediate)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_vocab_size(shape.vocab)

    # llama.cpp runs the absorbed form: one KV head, whose key is the latent and the RoPE key.
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(1)
    writer.add_q_lora_rank(0)
    writer.add_kv_lora_rank(shape.latent)
    writer.add_key_length(shape.latent + shape.rope_dim)
    writer.add_value_length(shape.latent)
    writer.add_key_length_mla(shape.plain_dim + shape.rope_dim)
    writer.add_value_length_mla(shape.value_dim)
    writer.add_rope_dimension_count(shape.rope_dim)
    writer.add_rope_freq_base(10000.0)

    writer.add_expert_count(shape.experts)
    writer.add_expert_used_count(shape.active)
    writer.add_expert_shared_count(shape.shared)
    writer.add_expert_feed_forward_length(shape.expert_width)
    writer.add_expert_weights_scale(1.0)


def write_deepseek_gguf(path: Path, shape: DeepseekShape) -> None:
    tensors = ((f"{name}.weight", sizes, kind) for name, sizes, kind in _tensors(shape))
    write_random_gguf(path, "deepseek2", lambda writer: _describe(writer, shape), tensors)
