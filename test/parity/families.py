"""The checkpoints in test/fixtures/families, for which transformers is the only reference."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from checkpoints import MODELS

FOLDER = MODELS.parent / "families"
FAMILIES = sorted(folder.name for folder in FOLDER.iterdir())


@dataclass(frozen=True)
class Case:
    folder: Path
    prompt: list
    continuation: list
    logits: np.ndarray
    flags: tuple  # of attn-rt

    def random_tokens(self, count, seed=0):
        return np.random.default_rng(seed).integers(3, self.logits.shape[1], count).tolist()


def read_case(name):
    folder = FOLDER / name
    reference = json.loads((folder / "reference.json").read_text())
    flags = ("--context", reference["context"]) if "context" in reference else ()
    logits = np.load(folder / "logits.npy")
    return Case(folder, reference["prompt"], reference["continuation"], logits, flags)
