"""The embedding models in test/fixtures/embedders, and sentence-transformers' results."""

import json
import shutil

import numpy as np
from checkpoints import MODELS

EMBEDDERS = MODELS.parent / "embedders"
CASES = json.loads((EMBEDDERS / "cases.json").read_text())


def write_embedder(folder, name, files):
    """A fixture with those JSON files replaced, or removed if they are None."""
    shutil.copytree(EMBEDDERS / name, folder)
    for path, value in files.items():
        if value is None:
            (folder / path).unlink()
        else:
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_text(json.dumps(value))
    return folder


def embed(plan, tmp_path, request, *flags):
    batch = tmp_path / "requests.jsonl"
    batch.write_text(json.dumps(request))
    return np.array(json.loads(plan.call("--batch", batch, "--threads", 1, *flags))["embeddings"])
