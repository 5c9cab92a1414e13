"""Models of a given shape with random weights, as GGUF files and as checkpoints."""

import json
import math
import struct
from collections.abc import Callable
from functools import cache
from pathlib import Path

import gguf
import numpy as np

from bench.process import creating
from bench.shapes import Shape, Tensor

# Earlier ids are special tokens and single bytes.
FIRST_WORD = 259


@cache
def _pool(dtype: str) -> np.ndarray:
    """Tensors repeat these, which costs an engine the same as fresh values and is quick to make."""
    values = 0.02 * np.random.default_rng(0).standard_normal(1_000_003, dtype=np.float32)
    return values.astype(np.float16) if dtype == "F16" else bfloat16_bits(values)


def bfloat16_bits(values: np.ndarray) -> np.ndarray:
    return (values.view(np.uint32) >> 16).astype(np.uint16)


def _add_vocabulary(writer: gguf.GGUFWriter, size: int) -> None:
    kinds = gguf.TokenType
    tokens = {"<unk>": kinds.UNKNOWN, "<s>": kinds.CONTROL, "</s>": kinds.CONTROL}
    tokens |= {f"<0x{byte:02X}>": kinds.BYTE for byte in range(256)}
    tokens |= {f"▁{index}": kinds.NORMAL for index in range(FIRST_WORD, size)}
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(tokens.values()))


def write_gguf(path: Path, shape: Shape, dtype: str, with_vocabulary: bool) -> None:
    """`dtype` is F16 or BF16. Only a server needs a vocabulary, which takes time to load."""
    with creating(path) as partial:
        writer = gguf.GGUFWriter(partial, "llama")
        writer.add_name(shape.name)
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{dtype}"])
        writer.add_block_count(shape.layers)
        writer.add_context_length(shape.context)
        writer.add_embedding_length(shape.hidden)
        writer.add_feed_forward_length(shape.intermediate)
        writer.add_head_count(shape.heads)
        writer.add_head_count_kv(shape.kv_heads)
        writer.add_layer_norm_rms_eps(1e-5)
        writer.add_rope_dimension_count(shape.head_dim)
        writer.add_rope_freq_base(shape.rope_theta)
        writer.add_vocab_size(shape.vocab)
        if with_vocabulary:
            _add_vocabulary(writer, shape.vocab)
        else:
            writer.add_tokenizer_model("no_vocab")
        for tensor in shape.tensors():
            if len(tensor.shape) == 1:
                writer.add_tensor(tensor.gguf_name, np.ones(tensor.shape, np.float32))
            else:
                values = np.resize(_pool(dtype), tensor.shape)
                kind = gguf.GGMLQuantizationType[dtype]
                writer.add_tensor(tensor.gguf_name, values, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def plain_values(tensor: Tensor) -> np.ndarray:
    one = bfloat16_bits(np.ones(1, np.float32))
    return np.resize(one if len(tensor.shape) == 1 else _pool("BF16"), tensor.shape)


def write_safetensors(
    path: Path, tensors: list[Tensor], bits_of: Callable[[Tensor], np.ndarray] = plain_values
) -> None:
    """In bf16, which NumPy, and so the safetensors package without PyTorch, cannot write."""
    entries = {}
    offset = 0
    for tensor in tensors:
        end = offset + 2 * math.prod(tensor.shape)
        entry = {"dtype": "BF16", "shape": tensor.shape, "data_offsets": [offset, end]}
        entries[tensor.checkpoint_name] = entry
        offset = end
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    with creating(path) as partial, partial.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        for tensor in tensors:
            bits_of(tensor).tofile(file)
