"""The model as its formulas, in float64: full score matrices and masks, no cache, no tiles."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from checkpoints import read_config, read_tensors
from expert_formula import feed_forward
from latent_formula import latent_attention
from rope_formula import rope_table, rotate
from sketch_formula import Sketch, sketched_keys

# Two block scores this near, relative to the size of the query's scores, may swap in f32.
CLOSE_CALL = 1e-3
NORMS = ("input", "post_attention", "post_feedforward")


@dataclass(frozen=True)
class Moba:
    block_size: int = 128
    top_k: int = 16
    decode_top_k: int | None = None
    share: str = "group"
    keep_first: int = 1
    keep_recent: int = 2
    dense_below: int = 0
    decode_dense_below: int | None = None
    dense_layers: tuple = ()
    gate: dict | None = None  # by layer, [kv_heads, block_size, head_dim]


def exact(values):
    return values


@dataclass(frozen=True)
class Rounding:
    """What is lost where. Each function rounds along the last dimension."""

    weights: Callable = exact
    activations: Callable = exact
    cache: Callable = exact
    queries: Callable = exact
    attended: Callable = exact  # the values and their weights


@cache
def _load(name):
    return read_config(name), read_tensors(name)


@dataclass
class Formula:
    """A fixture's model. A choice of blocks is named by (position, layer, head or group)."""

    name: str
    windows: tuple | None = None  # by layer; None is no window
    moba: Moba | None = None
    rounding: Rounding = Rounding()
    swapped: set = field(default_factory=set)  # choices that take the runner-up for the last block
    close_calls: dict = field(default_factory=dict)  # the last run's choices that f32 may swap
    routes: dict = field(default_factory=dict)  # by layer, experts to take whatever the router says
    positions: dict = field(
        default_factory=dict
    )  # likewise, keys to take whatever the indexer says
    window_theta: float | None = None  # the RoPE base of a latent model's sliding layers
    sketch: Sketch | None = None

    def __post_init__(self):
        self.config, self.tensors = _load(self.name)
        self.layers = self.config["num_hidden_layers"]
        self.heads = self.config["num_attention_heads"]
        self.kv_heads = 1 if "kv_lora_rank" in self.config else self.config["num_key_value_heads"]
        self.head_dim = self.config.get("head_dim", self.config["hidden_size"] // self.heads)

    def logits(self, tokens, prompt_length=None):
        """[tokens, vocab]. The tokens from `prompt_length` on are decoded ones."""
        self.close_calls = {}
        decoding = np.arange(len(tokens)) >= (prompt_length or len(tokens))
        x = self.rounding.weights(self.tensors["model.embed_tokens.weight"])[tokens]
        x = x * self.config.get("embedding_multiplier", 1)
        attend = latent_attention if "kv_lora_rank" in self.config else Formula.attention
        share = self.config.get("residual_multiplier", 1)
        for layer in range(self.layers):
            first, second, third = (f"model.layers.{layer}.{name}_layernorm" for name in NORMS)
            if self.config["model_type"] == "olmo3":
                x = x + self.norm(second, attend(self, layer, x, decoding))
                x = x + self.norm(third, feed_forward(self, layer, x))
            else:
                x = x + share * attend(self, layer, self.norm(first, x), decoding)
                x = x + share * feed_forward(self, layer, self.norm(second, x))
        head = "model.embed_tokens" if self.config["tie_word_embeddings"] else "lm_head"
        return self.linear(head, self.norm("model.norm", x)) / self.config.get("logits_scaling", 1)

    def norm(self, name, x, epsilon=None):
        square = np.mean(x * x, axis=-1, keepdims=True) + (epsilon or self.config["rms_norm_eps"])
        return x / np.sqrt(square) * self.tensors[name + ".weight"]

    def linear(self, name, x):
        weight = self.rounding.weights(self.tensors[name + ".weight"])
        return self.rounding.activations(x) @ weight.T + self.tensors.get(name + ".bias", 0)

    def attention(self, layer, x, decoding):
        prefix, length = f"model.layers.{layer}.self_attn.", len(x)
        olmo = self.config["model_type"] == "olmo3"
        q, k, v = (self.linear(f"{prefix}{part}_proj", x) for part in "qkv")
        if olmo:
            q, k = self.norm(prefix + "q_norm", q), self.norm(prefix + "k_norm", k)
        # [heads, length, head_dim]
        q, k, v = (part.reshape(length, -1, self.head_dim).swapaxes(0, 1) for part in (q, k, v))
        if prefix + "q_norm.weight" in self.tensors and not olmo:
            q, k = self.norm(prefix + "q_norm", q), self.norm(prefix + "k_norm", k)
        if self.config.get("no_rope_layers", [1] * self.layers)[layer]:
            unscaled = {"rope_scaling": None} if olmo and layer % 4 != 3 else {}
            table = rope_table(self.config | unscaled, self.head_dim, length)
            q, k = rotate(q, *table), rotate(k, *table)

        visible = self.visible_keys(layer, q, k, decoding)
        group = self.heads // self.kv_heads
        k, v = (np.repeat(self.rounding.cache(part), group, axis=0) for part in (k, v))
        scale = self.config.get("attention_multiplier", self.head_dim**-0.5)
        scores = self.rounding.queries(q) @ k.swapaxes(1, 2) * scale
        return self.attend(prefix, scores, visible, v)

    def attend(self, prefix, scores, visible, v):
        weights = np.exp(scores, out=np.zeros_like(scores), where=visible)  # float64 has the range
        out = (
            self.rounding.attended(weights)
            @ self.rounding.attended(v)
            / weights.sum(axis=-1, keepdims=True)
        )
        return self.linear(prefix + "o_proj", out.swapaxes(0, 1).reshape(out.shape[1], -1))

    def window(self, layer):
        return self.windows[layer] if self.windows else None

    def visible_keys(self, layer, q, k, decoding):
        """[length, length], or that for each head."""
        t, j = np.ogrid[: len(decoding), : len(decoding)]
        if self.window(layer):
            return (j <= t) & (j > t - self.window(layer))
        if self.uses_moba(layer):
            kept = self.kept_blocks(layer, q, k, decoding)
            return (j <= t) & kept[:, :, j[0] // self.moba.block_size]
        if self.sketch and not {layer, layer - self.layers} & set(self.sketch.dense_layers):
            return sketched_keys(self, layer, q, self.rounding.cache(k), decoding)
        return j <= t

    def dropped(self, choice, scores, candidates, count, close=CLOSE_CALL):
        """The candidates that are not among the `count` best. A tie goes to the earlier."""
        ranked = candidates[np.argsort(-scores[candidates], kind="stable")]
        if count:
            margin = scores[ranked[count - 1]] - scores[ranked[count]]
            if 0 < margin < close * np.abs(scores[candidates]).max():
                self.close_calls[choice] = margin
            if choice in self.swapped:
                ranked[[count - 1, count]] = ranked[[count, count - 1]]
        return ranked[count:]

    def uses_moba(self, layer):
        if not self.moba or {layer, layer - self.layers} & set(self.moba.dense_layers):
            return False
        return self.moba.gate is None or layer in self.moba.gate

    def block_scores(self, layer, q, k):
        """[heads or groups, length, complete blocks]."""
        size, complete = self.moba.block_size, k.shape[1] // self.moba.block_size
        blocks = k[:, : complete * size].reshape(self.kv_heads, complete, size, k.shape[-1])
        gate = self.moba.gate[layer][:, None] if self.moba.gate else 1 / size
        summaries = (gate * blocks).sum(axis=2)
        grouped = q.reshape(self.kv_heads, -1, *q.shape[1:])
        scores = grouped @ summaries[:, None].swapaxes(2, 3)
        if self.moba.share == "group":
            return scores.sum(axis=1)
        return scores.reshape(self.heads, q.shape[1], complete)

    def budget(self, position, decoding):
        """How many blocks a query keeps; 0 is all."""
        top_k, dense_below = self.moba.top_k, self.moba.dense_below
        if decoding and self.moba.decode_top_k is not None:
            top_k = self.moba.decode_top_k
        if decoding and self.moba.decode_dense_below is not None:
            dense_below = self.moba.decode_dense_below
        return 0 if position < dense_below else top_k

    def kept_blocks(self, layer, q, k, decoding):
        """[heads, length, blocks], of booleans."""
        moba, scores = self.moba, self.block_scores(layer, q, k)
        kept = np.ones((*scores.shape[:2], scores.shape[2] + 1), bool)
        for position, phase in enumerate(decoding):
            current, top_k = position // moba.block_size, self.budget(position, phase)
            if top_k == 0 or current < top_k:
                continue
            others = np.arange(moba.keep_first, current - moba.keep_recent + 1)
            free = top_k - moba.keep_first - moba.keep_recent
            for chooser, row in enumerate(scores[:, position]):
                dropped = self.dropped((position, layer, chooser), row, others, free)
                kept[chooser, position, dropped] = False
        return np.repeat(kept, self.heads // len(kept), axis=0)
