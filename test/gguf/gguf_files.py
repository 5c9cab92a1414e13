"""GGUF files to order, written by the `gguf` package."""

import json
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from gguf import TokenType

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
CONVERTED = FIXTURES / "gguf"

# Where a block has its f16 factors.
FACTORS = {
    Type.Q4_0: [0],
    Type.Q4_1: [0, 2],
    Type.Q4_K: [0, 2],
    Type.IQ4_NL: [0],
    Type.IQ4_XS: [0],
    Type.MXFP4: [],
    Type.Q5_0: [0],
    Type.Q5_1: [0, 2],
    Type.Q5_K: [0, 2],
    Type.Q2_K: [80, 82],
    Type.Q3_K: [108],
    Type.Q6_K: [208],
    Type.Q8_0: [0],
}


@dataclass(frozen=True)
class Model:
    architecture: str
    keys: dict  # "{}" in a name stands for the architecture
    tensors: dict  # each is (data, type), as gguf.dequantize takes them

    def with_keys(self, keys):
        """None removes one."""
        merged = self.keys | keys
        return replace(self, keys={key: v for key, v in merged.items() if v is not None})

    def with_tensors(self, tensors):
        merged = self.tensors | tensors
        return replace(self, tensors={key: v for key, v in merged.items() if v is not None})

    def dequantised(self):
        return self.with_tensors(
            {name: floats(gguf.dequantize(*stored)) for name, stored in self.tensors.items()}
        )

    def write(self, path, **options):
        """The path of the file, or of its first part."""
        writer = gguf.GGUFWriter(path, self.architecture, **options)
        for key, value in self.keys.items():
            if key == "general.alignment":
                writer.add_custom_alignment(value)
            else:
                kind = gguf.GGUFValueType.get_type(value)
                writer.add_key_value(key.format(self.architecture), value, kind)
        for name, (data, kind) in self.tensors.items():
            writer.add_tensor(name, data, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return writer.format_shard_names(path)[0]


def floats(values):
    return np.asarray(values, np.float32), Type.F32


def read_converted(name):
    reader = gguf.GGUFReader(CONVERTED / f"{name}.gguf")
    architecture = reader.fields["general.architecture"].contents()
    keys = {
        "{}" + key.removeprefix(architecture): field.contents()
        for key, field in reader.fields.items()
        if key.startswith(f"{architecture}.")
    }
    tensors = {t.name: (np.array(t.data), t.tensor_type) for t in reader.tensors}
    return Model(architecture, keys, tensors)


def read_reference(name):
    """Tokens, and their logits from transformers."""
    with np.load(CONVERTED / f"{name}.npz") as reference:
        return reference["tokens"].tolist(), reference["logits"]


def random_matrix(shape, kind, rng):
    """Every bit of a block is random but for its factors, which keep an input's size."""
    wanted = 1 / np.sqrt(shape[-1])
    if kind not in FACTORS:
        return gguf.quantize(rng.normal(0, wanted, shape).astype(np.float32), kind), kind
    columns, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = rng.integers(0, 256, (np.prod(shape) // columns, size), np.uint8)
    factors = rng.uniform(0.5, 1, (len(blocks), 2)) * rng.choice([-1, 1], (len(blocks), 1))

    def scale(by):
        if kind == Type.MXFP4:
            blocks[:, 0] = 128 + np.round(np.log2(by * np.abs(factors[:, 0])))
        for index, offset in enumerate(FACTORS[kind]):
            halves = (by * factors[:, index, None]).astype(np.float16)
            blocks[:, offset : offset + 2] = halves.view(np.uint8)

    scale(1)
    scale(wanted / gguf.dequantize(blocks, kind).std())
    return blocks.reshape(*shape[:-1], -1), kind


def random_model(architecture, keys, shapes, kind_of):
    """One layer. `kind_of` gives each matrix's type by its name."""
    rng = np.random.default_rng(0)
    tensors = {}
    for name, shape in shapes.items():
        stored = name if name in ("token_embd", "output", "output_norm") else f"blk.0.{name}"
        tensors[f"{stored}.weight"] = (
            floats(rng.uniform(0.5, 1.5, shape))
            if len(shape) == 1
            else random_matrix(shape, Type.F32 if name == "ffn_gate_inp" else kind_of(name), rng)
        )
    common = {"block_count": 1, "context_length": 512, "attention.layer_norm_rms_epsilon": 1e-5}
    return Model(architecture, {f"{{}}.{k}": v for k, v in (common | keys).items()}, tensors)


def random_llama(kind_of=lambda name: Type.F16, width=256, vocabulary=50, experts=0):
    keys = {"embedding_length": width, "feed_forward_length": width}
    keys |= {"attention.head_count": 4, "attention.head_count_kv": 2}
    shapes = dict.fromkeys(["attn_norm", "ffn_norm", "output_norm"], (width,))
    shapes |= dict.fromkeys(["token_embd", "output"], (vocabulary, width))
    shapes |= dict.fromkeys(["attn_q", "attn_output"], (width, width))
    shapes |= dict.fromkeys(["attn_k", "attn_v"], (width // 2, width))
    if experts:
        # All are used, so that no rounding error changes which.
        keys |= {"expert_count": experts, "expert_used_count": experts}
        shapes |= {f"ffn_{part}_exps": (experts, width, width) for part in ("gate", "up", "down")}
        shapes["ffn_gate_inp"] = (experts, width)
    else:
        shapes |= dict.fromkeys(["ffn_gate", "ffn_up", "ffn_down"], (width, width))
    return random_model("llama", keys, shapes, kind_of)


def read_tokenizer(name):
    return json.loads((FIXTURES / "tokenizers" / f"{name}.json").read_text())


def with_tokenizer(spec, model, **more):
    """A small Llama with the vocabulary of a tokenizer.json, and three ids of padding."""
    ids = spec["model"]["vocab"] | {token["content"]: token["id"] for token in spec["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    kinds = [TokenType.BYTE if token.startswith("<0x") else TokenType.NORMAL for token in tokens]
    for token in spec["added_tokens"]:
        kinds[token["id"]] = TokenType.CONTROL if token["special"] else TokenType.USER_DEFINED
    tokens += [f"[PAD{index}]" for index in range(3)]
    kinds += [TokenType.UNUSED] * 3
    keys = {"model": model, "tokens": tokens, "token_type": [int(kind) for kind in kinds]} | more
    if model == "llama":
        keys.setdefault("scores", [-float(index) for index in range(len(tokens))])
    else:
        keys["merges"] = [m if isinstance(m, str) else " ".join(m) for m in spec["model"]["merges"]]
    small = random_llama(width=16, vocabulary=len(tokens))
    return small.with_keys({f"tokenizer.ggml.{key}": value for key, value in keys.items()})


def complaint(tools, *arguments, status=1):
    """What attnc says on standard error."""
    command = [str(word) for word in (tools / "attnc", *arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    return done.stderr
