"""The dimensions of the published models that speed is measured on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Tensor:
    checkpoint_name: str
    gguf_name: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Shape:
    """A Llama with tied embeddings."""

    name: str
    layers: int
    hidden: int
    intermediate: int
    heads: int
    kv_heads: int
    vocab: int
    rope_theta: float
    context: int = 131072

    @property
    def head_dim(self) -> int:
        return self.hidden // self.heads

    def config(self) -> dict[str, Any]:
        return {
            "architectures": ["LlamaForCausalLM"],
            "model_type": "llama",
            "num_hidden_layers": self.layers,
            "hidden_size": self.hidden,
            "intermediate_size": self.intermediate,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.kv_heads,
            "vocab_size": self.vocab,
            "rope_theta": self.rope_theta,
            "max_position_embeddings": self.context,
            "rms_norm_eps": 1e-5,
            "hidden_act": "silu",
            "tie_word_embeddings": True,
            "torch_dtype": "bfloat16",
        }

    def tensors(self) -> Iterator[Tensor]:
        hidden, kv = self.hidden, self.kv_heads * self.head_dim
        yield Tensor("model.embed_tokens.weight", "token_embd.weight", (self.vocab, hidden))
        yield Tensor("model.norm.weight", "output_norm.weight", (hidden,))
        for layer in range(self.layers):
            for name, gguf_name, shape in [
                ("input_layernorm", "attn_norm", (hidden,)),
                ("self_attn.q_proj", "attn_q", (hidden, hidden)),
                ("self_attn.k_proj", "attn_k", (kv, hidden)),
                ("self_attn.v_proj", "attn_v", (kv, hidden)),
                ("self_attn.o_proj", "attn_output", (hidden, hidden)),
                ("post_attention_layernorm", "ffn_norm", (hidden,)),
                ("mlp.gate_proj", "ffn_gate", (self.intermediate, hidden)),
                ("mlp.up_proj", "ffn_up", (self.intermediate, hidden)),
                ("mlp.down_proj", "ffn_down", (hidden, self.intermediate)),
            ]:
                yield Tensor(
                    f"model.layers.{layer}.{name}.weight", f"blk.{layer}.{gguf_name}.weight", shape
                )

    def linear_operations(self) -> int:
        """Multiplications and additions in the layers' projections, for one token."""
        widths = 2 * self.hidden + 2 * self.kv_heads * self.head_dim + 3 * self.intermediate
        return 2 * self.layers * self.hidden * widths

    def attention_operations(self, keys: float) -> float:
        """Likewise in attention, for one token that sees `keys` keys."""
        return 4 * self.layers * self.hidden * keys

    def cache_bytes(self, tokens: int) -> int:
        """Of a 16-bit cache."""
        return tokens * self.layers * 2 * self.kv_heads * self.head_dim * 2


SHAPES = {
    "135m": Shape("SmolLM2-135M", 30, 576, 1536, 9, 3, 49152, 100000.0),
    "1b": Shape("Llama-3.2-1B", 16, 2048, 8192, 32, 8, 128256, 500000.0),
    "8b": Shape("Llama-3.1-8B, 4 layers", 4, 4096, 14336, 32, 8, 128256, 500000.0),
    "tiny": Shape("tiny", 2, 256, 512, 4, 2, 1024, 10000.0),  # for trying the suites out
}
