"""The checkpoints in test/fixtures/models, and safetensors files."""

import json
import struct
from pathlib import Path

import numpy as np

MODELS = Path(__file__).resolve().parents[1] / "fixtures/models"
NAMES = sorted(folder.name for folder in MODELS.iterdir())
LATENT_NAMES = [name for name in NAMES if name.startswith(("deepseek", "kimi"))]
# Each layer's window, written out so that the reference does not depend on reading a config.
WINDOWS = {
    "mistral-swa": (20, 20),
    "qwen2-swa": (None, 33, 33),
    "qwen3-swa": (7, None, 7),
    "mixtral-swa": (25, 25),
    "qwen3-moe-swa": (11, 11, 11, 11),
    "smollm3": (None, None, 21, 21),
    "olmo3": (19, 19, 19, None),
}


def read_config(name):
    return json.loads((MODELS / name / "config.json").read_text())


def read_reference(name):
    """The prompt, its greedy continuation and the logits, all from transformers."""
    reference = json.loads((MODELS / name / "reference.json").read_text())
    return reference["prompt"], reference["continuation"], np.load(MODELS / name / "logits.npy")


def random_tokens(name, count, seed=0):
    return np.random.default_rng(seed).integers(3, read_config(name)["vocab_size"], count).tolist()


def read_tensors(name):
    tensors = {}
    for path in (MODELS / name).glob("*.safetensors"):
        data = path.read_bytes()
        start = 8 + struct.unpack_from("<Q", data)[0]
        header = json.loads(data[8:start])
        header.pop("__metadata__", None)
        for key, entry in header.items():
            begin, end = entry["data_offsets"]
            dtype = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}[entry["dtype"]]
            values = np.frombuffer(data[start + begin : start + end], dtype)
            if entry["dtype"] == "BF16":
                values = (values.astype(np.uint32) << 16).view(np.float32)
            tensors[key] = values.astype(np.float64).reshape(entry["shape"])
    return tensors


def write_tensors(path, tensors, dtypes=None):
    """In f32, but for those named in `dtypes`, whose arrays hold the bits to write."""
    header, data, dtypes = {}, b"", dtypes or {}
    for key, tensor in tensors.items():
        bits = (tensor if key in dtypes else tensor.astype("<f4")).tobytes()
        offsets, dtype = [len(data), len(data) + len(bits)], dtypes.get(key, "F32")
        header[key] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": offsets}
        data += bits
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_variant(folder, name, **keys):
    """A checkpoint that has a fixture's weights, and `keys` added to its config."""
    folder.mkdir(exist_ok=True)
    for path in (MODELS / name).iterdir():
        if path.name != "config.json":
            (folder / path.name).symlink_to(path)
    (folder / "config.json").write_text(json.dumps(read_config(name) | keys))
    return folder
