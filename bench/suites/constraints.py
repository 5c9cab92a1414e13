import json
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.context import Context
from bench.engine import Engine
from bench.process import Command, run
from bench.report import RATIO, Column, Table
from bench.workload import interleave

VOCABULARY = 150_000
EMBEDDING = "model.embed_tokens.weight"
TOWNS = ("Paris", "Rome", "Cairo", "Tokyo")
MILLISECONDS = "{:.2f}"


def _record(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


TEXT = {"type": "string"}
CONSTRAINTS: dict[str, dict[str, Any]] = {
    "None": {},
    "Long strings": {"json_schema": _record(history=TEXT, sights=TEXT, food=TEXT)},
    "Any object": {"response_format": {"type": "json_object"}},
    "Long keys": {
        "json_schema": _record(
            official_name_of_the_city_in_english={"type": "string", "maxLength": 40},
            estimated_number_of_inhabitants_in_millions={"type": "integer"},
            is_the_capital_of_its_own_country={"type": "boolean"},
            best_season_for_a_first_visit={"enum": ["spring", "summer", "autumn", "winter"]},
        )
    },
}
SAMPLING: dict[str, dict[str, Any]] = {
    "Greedy": {"temperature": 0},
    "Top-k 20, top-p 0.8": {"temperature": 0.7, "top_k": 20, "top_p": 0.8, "seed": 1},
}


def _widened(model: Path, cache: Path) -> Path:
    """The checkpoint with more tokens. Each joins two of its own, and has the mean embedding."""
    folder = cache / f"{model.resolve().name}-{VOCABULARY}"
    if (folder / "config.json").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = json.loads((model / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    own, rng = list(vocabulary), np.random.default_rng(0)
    while len(vocabulary) < VOCABULARY:
        first, second = rng.integers(100, 8000, 2)
        vocabulary.setdefault(own[first] + own[second].lstrip("Ġ"), len(vocabulary))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))

    data = (model / "model.safetensors").read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    parts: list[bytes] = []
    header.pop("__metadata__", None)
    for name, entry in header.items():
        part = data[start + entry["data_offsets"][0] : start + entry["data_offsets"][1]]
        if name == EMBEDDING:  # in bf16
            rows = (np.frombuffer(part, "<u2").astype("<u4") << 16).view("<f4")
            mean = rows.reshape(entry["shape"]).mean(axis=0).view("<u4") >> 16
            part += mean.astype("<u2").tobytes() * (VOCABULARY - entry["shape"][0])
            entry["shape"][0] = VOCABULARY
        offset = sum(map(len, parts))
        entry["data_offsets"] = [offset, offset + len(part)]
        parts.append(part)
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(
        b"".join([len(text).to_bytes(8, "little"), text, *parts])
    )
    for name in ("tokenizer_config.json", "generation_config.json"):
        shutil.copyfile(model / name, folder / name)
    config = json.loads((model / "config.json").read_text()) | {"vocab_size": VOCABULARY}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def _time(
    engine: Engine, plan: Path, speculates: bool, options: dict[str, Any]
) -> dict[str, float]:
    """Each answer has a process of its own, so each pays for whatever masks it needs."""
    tokens, total, sampling = 0, 0.0, 0.0
    for town in TOWNS:
        line = json.dumps({"prompt": f"Describe {town} at length, as JSON."} | options)
        command: Command = [engine.tools / "attn-rt", plan, "--threads", engine.threads, "--chat"]
        flags = [] if speculates else ["--no-speculation"]
        timings = json.loads(run([*command, *flags, "--batch", "-"], line))["timings"]
        tokens += timings["decode_tokens"]
        total += timings["decode_ms"] + timings["sample_ms"]
        sampling += timings["sample_ms"]
    return {"token": total / tokens, "sampling": sampling / tokens}


def constraints(context: Context) -> Iterator[Table]:
    """Constrained against free decoding, on the real model with 150,000 tokens."""
    engine = context.engine
    plan = engine.plan(_widened(context.model, engine.cache), "--weight-type", "q4")
    table = Table(
        f"Constrained output with a vocabulary of {VOCABULARY:,}, ms a token",
        [
            Column("Sampling"),
            Column("Constraint"),
            Column("In all", MILLISECONDS),
            Column("Of that, drawing", MILLISECONDS),
            Column("Time against free", RATIO),
            Column("Added by drawing", "{:.1%}"),
        ],
        "Only the schema with long keys speculates, so the other rows have a pass for each token. "
        "All of a grammar's work is in drawing, whose time varies less than a pass's.",
    )
    for title, sampling in SAMPLING.items():
        shared = sampling | {"max_tokens": context.work.decode}
        contenders = {
            name: partial(_time, engine, plan, name == "Long keys", shared | options)
            for name, options in CONSTRAINTS.items()
        }
        results = interleave(contenders, context.rounds)
        for name, result in results.items():
            whole, drawing, free = result["token"], result["sampling"], results["None"]
            added = (drawing.median - free["sampling"].median) / free["token"].median
            table.add(title, name, whole, drawing, whole.median / free["token"].median, added)
    yield table
