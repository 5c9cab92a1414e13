"""A synthetic ReLU model, in which nine neurons in ten sleep for any one token."""

import json
import math
from pathlib import Path

import numpy as np
from gguf import GGMLQuantizationType as Type

from bench.families.family import Family
from bench.random_models import bfloat16_bits, write_safetensors
from bench.shapes import Shape, Tensor

# Llama-2-7B, with its vocabulary cut as its layers are.
SHAPE = Shape("ReLU-7B-8-layers", 8, 4096, 11008, 32, 32, 8000, 10000.0, 4096)
# A gate is a matrix of this rank, and noise with this share of its variance.
GATE_RANK, GATE_NOISE = 256, 0.05
# Gates have a deviation of 1, so with such biases a tenth are above 0, and some far more often.
BIAS_MEAN, BIAS_DEVIATION = -1.565, 0.7

# The peers multiply by every neuron, whatever its function.
AS_GGUF = Family(
    SHAPE.name,
    SHAPE.config(),
    "llama",
    {
        "block_count": SHAPE.layers,
        "context_length": SHAPE.context,
        "embedding_length": SHAPE.hidden,
        "feed_forward_length": SHAPE.intermediate,
        "vocab_size": SHAPE.vocab,
        "attention.head_count": SHAPE.heads,
        "attention.head_count_kv": SHAPE.kv_heads,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.dimension_count": SHAPE.head_dim,
    },
    lambda kind: (
        (each.gguf_name, each.shape, kind if len(each.shape) > 1 else Type.F32)
        for each in SHAPE.tensors()
    ),
)


def _values(tensor: Tensor, rng: np.random.Generator) -> np.ndarray:
    def normal(rows: int, columns: int) -> np.ndarray:
        return rng.standard_normal((rows, columns), np.float32) / math.sqrt(columns)

    name = tensor.checkpoint_name
    if name.endswith("gate_proj.bias"):
        return rng.normal(BIAS_MEAN, BIAS_DEVIATION, tensor.shape)
    if name == "model.norm.weight":  # With ones, the tied head would repeat a token for ever.
        return np.asarray(rng.choice([-1, 1], tensor.shape))
    if len(tensor.shape) == 1:
        return np.full(tensor.shape, "norm" in name)
    rows, columns = tensor.shape
    noise = normal(rows, columns)
    if "gate_proj" in name:
        structure = normal(rows, GATE_RANK) @ normal(GATE_RANK, columns)
        return np.asarray(math.sqrt(1 - GATE_NOISE) * structure + math.sqrt(GATE_NOISE) * noise)
    if "embed" in name:
        return noise
    # Layers add little to an embedding, so that tokens stay distinct.
    return np.asarray(noise / (300 if "o_proj" in name or "down_proj" in name else 1))


def checkpoint(cache: Path) -> Path:
    folder = cache / SHAPE.name
    if not (folder / "model.safetensors").exists():
        tensors = list(SHAPE.tensors())
        tensors += [
            Tensor(each.checkpoint_name.replace(".weight", ".bias"), "", each.shape[:1])
            for each in tensors
            if ".mlp." in each.checkpoint_name
        ]
        folder.mkdir(parents=True, exist_ok=True)
        config = SHAPE.config() | {"hidden_act": "relu", "mlp_bias": True}
        (folder / "config.json").write_text(json.dumps(config))
        rng = np.random.default_rng(0)
        write_safetensors(
            folder / "model.safetensors",
            tensors,
            lambda tensor: bfloat16_bits(_values(tensor, rng).astype(np.float32)),
        )
    return folder
