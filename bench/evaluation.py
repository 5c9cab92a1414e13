"""The text that quality is measured on, and how far one plan's predictions are from another's."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from bench.engine import Engine
from bench.process import BenchError

TEXT_CREDIT = (
    "The text is from the Python Language Reference (Python Software Foundation, PSF licence), "
    "as Python's own `pydoc_data` has it."
)
# Chapters that are mostly prose, and that do not repeat one another.
CHAPTERS = ["objects", "execmodel", "types", "specialnames", "compound", "formatstrings"]
ROWS_AT_ONCE = 128


def prose(chapters: list[str]) -> str:
    paragraphs = (part for chapter in chapters for part in topics[chapter].split("\n\n"))
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)


def evaluation_tokens(engine: Engine, plan: Path, count: int) -> list[int]:
    """The first `count` tokens of the text, by the plan's tokenizer."""
    tokens = engine.tokenize(plan, prose(CHAPTERS))
    if len(tokens) < count:
        raise BenchError(f"the text has {len(tokens)} tokens; lower --text-tokens from {count}")
    return tokens[:count]


@contextmanager
def prompt_logits(
    engine: Engine, plan: Path, tokens: list[int], *flags: str
) -> Iterator[np.ndarray]:
    """The logits that predict tokens[1:], mapped from a file that lasts as long as the block."""
    with tempfile.TemporaryDirectory(dir=engine.cache) as folder:
        path = Path(folder) / "logits.npy"
        engine.generate(plan, tokens[:-1], "-n", 1, "--prompt-logits", path, *flags)
        yield np.load(path, mmap_mode="r")


@dataclass(frozen=True)
class Quality:
    divergence: float  # mean KL(reference || candidate), in nats
    perplexity: float
    top1_agreement: float


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    result: np.ndarray = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return result


def compare(reference: np.ndarray, candidate: np.ndarray, tokens: list[int]) -> Quality:
    """Of two results of `prompt_logits` for `tokens`."""
    divergence = surprise = agreement = 0.0
    for start in range(0, len(reference), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        p, q = log_softmax(reference[rows]), log_softmax(candidate[rows])
        divergence += float((np.exp(p) * (p - q)).sum())
        surprise -= float(q[np.arange(len(q)), tokens[1:][rows]].sum())
        agreement += float((p.argmax(axis=1) == q.argmax(axis=1)).sum())
    count = len(reference)
    return Quality(divergence / count, float(np.exp(surprise / count)), agreement / count)
