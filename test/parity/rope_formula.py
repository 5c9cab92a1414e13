"""RoPE as its formulas, in float64."""

import numpy as np


def rope_table(config, head_dim, length, theta=None):
    """cos and sin, [length, head_dim / 2]."""
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    default_theta = 1e6 if config["model_type"] == "mixtral" else 10000
    theta = theta or rope.get("rope_theta", config.get("rope_theta", default_theta))
    kind = rope.get("rope_type", rope.get("type", "default"))
    index = np.arange(head_dim // 2)
    frequencies = float(theta) ** (-2 * index / head_dim)
    factor, trained = rope.get("factor"), rope.get("original_max_position_embeddings")
    amplitude, slowed = 1.0, 0.0  # `slowed` is how much of each frequency is divided by `factor`
    if kind == "linear":
        slowed = 1.0
    elif kind == "llama3":
        low, high = rope["low_freq_factor"], rope["high_freq_factor"]
        slowed = 1 - np.clip((trained * frequencies / (2 * np.pi) - low) / (high - low), 0, 1)
    elif kind == "yarn":
        turns = np.array([rope.get("beta_fast", 32), rope.get("beta_slow", 1)])
        low, high = head_dim * np.log(trained / (2 * np.pi * turns)) / (2 * np.log(theta))
        if rope.get("truncate", True):
            low, high = np.floor(low), np.ceil(high)
        low, high = max(low, 0), min(high, head_dim - 1)
        slowed = np.clip((index - low) / (high - low), 0, 1)
        gain = 0.1 * np.log(factor)
        amplitude = (1 + gain * rope.get("mscale", 1)) / (1 + gain * rope.get("mscale_all_dim", 0))
        amplitude = rope.get("attention_factor", amplitude)
    if factor:
        frequencies *= 1 - slowed + slowed / factor
    angles = np.outer(np.arange(length), frequencies)
    return amplitude * np.cos(angles), amplitude * np.sin(angles)


def rotate(x, cos, sin):
    first, second = np.split(x, 2, axis=-1)
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


def rotate_adjacent(x, cos, sin):
    turned = (x[..., 0::2] + 1j * x[..., 1::2]) * (cos + 1j * sin)
    return np.stack([turned.real, turned.imag], axis=-1).reshape(x.shape)
