"""Whether sparse attention still finds what a long text says."""

import json
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.context import Context
from bench.engine import Engine
from bench.evaluation import TEXT_CREDIT, compare, evaluation_tokens, prompt_logits
from bench.process import log, run
from bench.report import Column, Table

ALWAYS = "dense_below=2048"  # in the prompt too
VARIANTS = {
    "dense": [],
    "sketch": ["--sketch"],
    "always": ["--sketch", ALWAYS],
    **{f"always-{keys}-keys": ["--sketch", f"{ALWAYS},keys={keys}"] for keys in (256, 1024)},
    **{f"always-{bits}-bit": ["--sketch", f"{ALWAYS},bits={bits}"] for bits in (1, 4)},
    "moba": ["--moba"],
}
KINDS = ["Facts", "Look-alike keys", "Passages"]
QUESTIONS_OF_A_KIND = 36
# Divergence is measured over the last tokens, where attention is sparsest.
COMPARED_TOKENS = 1024
QUOTED_TOKENS, COPIED_TOKENS = 12, 8
NAMES = (
    "falcon harbor maple copper violet glacier lantern meadow tiger piano "
    "comet saddle orchid barrel canyon velvet anchor walnut candle dolphin forest garnet helmet "
    "island jacket kettle lemon marble needle otter pepper quartz rabbit spider tunnel window"
)


@dataclass(frozen=True)
class Question:
    kind: str
    prompt: list[int]  # to follow the text
    answer: list[int]


def planted_facts(rng: random.Random) -> list[tuple[str, str, str]]:
    """Each one's kind, the start of its sentence, and its number."""
    lockers = [f"{a}{b}{c}" for a in "BPR" for b in "1479" for c in "KMX"]
    starts = [(KINDS[0], f"The secret code of the {name} is ") for name in NAMES.split()]
    starts += [(KINDS[1], f"Locker {locker} opens with ") for locker in lockers]
    return [(kind, start, str(rng.randrange(1000, 10000))) for kind, start in starts]


def write_text(engine: Engine, plan: Path, length: int) -> tuple[list[int], list[Question]]:
    """`length` tokens of prose with facts between its sentences, and questions about them."""
    rng = random.Random(0)
    facts = [
        Question(kind, engine.tokenize(plan, "\n\n" + start), engine.tokenize(plan, number))
        for kind, start, number in planted_facts(rng)
    ]
    stop, ending = engine.tokenize(plan, ".")[-1], engine.tokenize(plan, ".\n\n")
    planted = sum(len(fact.prompt + fact.answer + ending) for fact in facts)
    prose = evaluation_tokens(engine, plan, length - planted)
    sentences = [i + 1 for i, token in enumerate(prose[:-COMPARED_TOKENS]) if token == stop]
    places = sorted(rng.sample(sentences, len(facts)))
    rng.shuffle(facts)
    text = prose[: places[0]]
    pieces = [prose[a:b] for a, b in zip(places, [*places[1:], len(prose)], strict=True)]
    for fact, piece in zip(facts, pieces, strict=True):
        text += fact.prompt + fact.answer + ending + piece

    whole = QUOTED_TOKENS + COPIED_TOKENS
    passages = [piece[i : i + whole] for piece in pieces[:-1] for i in range(0, len(piece), whole)]
    quote = engine.tokenize(plan, "\n\nTo quote the text above:")
    return text, facts + [
        Question(KINDS[2], quote + passage[:QUOTED_TOKENS], passage[QUOTED_TOKENS:])
        for passage in rng.sample([p for p in passages if len(p) == whole], QUESTIONS_OF_A_KIND)
    ]


def answered(engine: Engine, plan: Path, text: list[int], questions: list[Question]) -> list[str]:
    """The kinds of the questions that greedy decoding answers exactly. Each is asked alone."""
    lines = [
        json.dumps({"tokens": text + q.prompt, "max_tokens": len(q.answer)}) for q in questions
    ]
    command = engine.runtime(plan, "--batch", "-", "--temperature", 0, "--ignore-eos")
    replies = map(json.loads, run(command, "\n".join(lines)).splitlines())
    return [q.kind for q, r in zip(questions, replies, strict=True) if r["tokens"] == q.answer]


def recall(context: Context) -> Iterator[Table]:
    """How many questions about a long text the real model answers, with each kind of attention."""
    engine, model = context.engine, context.model
    length = context.text_tokens or 8000
    types = ["--weight-type", context.types("bf16")[0]]
    dense = engine.plan(model, *types)
    tokens, questions = write_text(engine, dense, length)
    table = Table(
        f"Recall of {model.name} in {types[1]} at {length:,} tokens",
        [
            Column("Attention"),
            *(Column(f"{kind}, of {QUESTIONS_OF_A_KIND}", "{:d}") for kind in KINDS),
            Column("All", "{:.1%}"),
            Column("KL divergence", "{:.4f}"),
        ],
        f"Divergence is from dense attention, over the text's last {COMPARED_TOKENS:,} tokens as a "
        f"prompt. {TEXT_CREDIT}",
    )
    with prompt_logits(engine, dense, tokens) as whole:
        reference = whole[-COMPARED_TOKENS:]
        for name, flags in context.variants(VARIANTS).items():
            plan = engine.plan(model, *types, *flags)
            right = Counter(answered(engine, plan, tokens, questions))
            divergence = None
            if name not in ("dense", "sketch"):  # whose prompts are dense, or nearly
                with prompt_logits(engine, plan, tokens) as logits:
                    divergence = compare(
                        reference, logits[-COMPARED_TOKENS:], tokens[-COMPARED_TOKENS - 1 :]
                    ).divergence
            log(f"{name}: {dict(right)}, divergence {divergence}")
            share = right.total() / len(questions)
            table.add(name, *(right[kind] for kind in KINDS), share, divergence)
    yield table
