"""Files that are cut short, damaged, inconsistent or of another kind."""

import struct
from dataclasses import replace

import numpy as np
import pytest
from driver import TOOLS
from gguf import GGMLQuantizationType as Type
from gguf_files import (
    CONVERTED,
    complaint,
    floats,
    random_llama,
    random_matrix,
    read_converted,
    read_tokenizer,
    with_tokenizer,
)

LLAMA = (CONVERTED / "llama.gguf").read_bytes()
UP = "blk.0.ffn_up.weight"


@pytest.fixture
def refusal(tmp_path):
    """What attnc says of some bytes, a Model or a path. It names the file, and writes no plan."""

    def refuse(model, *flags):
        path = tmp_path / "model.gguf"
        if isinstance(model, bytes):
            path.write_bytes(model)
        else:
            path = model.write(path) if hasattr(model, "tensors") else model
        said = complaint(TOOLS, path, *flags, "-o", tmp_path / "plan.bin")
        assert str(tmp_path) in said
        assert not (tmp_path / "plan.bin").exists()
        return said

    return refuse


def patched(after, skip, layout, value):
    """The fixture, with a field changed that starts `skip` bytes after some text."""
    start = LLAMA.index(after.encode()) + len(after) + skip
    return LLAMA[:start] + struct.pack(layout, value) + LLAMA[start + struct.calcsize(layout) :]


def test_a_file_that_is_cut_anywhere_says_so(refusal):
    for length in [*range(4, 30, 5), *range(30, 3000, 97), len(LLAMA) // 2, len(LLAMA) - 40]:
        assert "cut short" in refusal(LLAMA[:length]), length


# A tensor's name is followed by 4 bytes of rank, 8 for each size, 4 of type and 8 of offset.
@pytest.mark.parametrize(
    ("data", "says"),
    [
        (b"", "not a GGUF file: it is empty"),
        (b"<!DOCTYPE html>", 'starts with "<!DOCTYP"'),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"tjgg" + LLAMA[4:], "from before GGUF"),
        (patched("GGUF", 0, "<I", 1), "version 1; expected 2 or 3"),
        (patched("GGUF", 0, ">I", 3), "big-endian"),
        (patched("GGUF", 4, "<Q", 2**63), "tensors, more than the limit"),
        (patched("GGUF", 12, "<Q", 2**40), "keys, more than the limit"),
        (patched("general.architecture", 0, "<I", 77), "unknown type 77"),
        (patched("general.architecture", 4, "<Q", 2**64 - 1), "bytes, more than the limit"),
        (LLAMA.replace(b"general.name", b"general.type"), '"general.type" is there twice'),
        (LLAMA.replace(b"blk.0.attn_k.bias", b"blk.0.attn_v.bias"), "is there twice"),
        (patched(UP, 0, "<I", 5), "has 5 dimensions"),
        (patched(UP, 4, "<q", 0), "which no tensor of BF16 can have"),
        (patched(UP, 4, "<q", 2**62), "which no tensor of BF16 can have"),
        (patched(UP, 20, "<I", Type.Q4_0), "which no tensor of Q4_0 can have"),
        (patched(UP, 20, "<I", Type.IQ2_XXS), f'"{UP}" has the type IQ2_XXS'),
        (patched(UP, 20, "<I", 999), "has the type 999"),
        (patched(UP, 24, "<q", 8), "not aligned to 32"),
        (patched(UP, 24, "<q", 2**63 - 32), "cut short"),
        (patched(UP, 24, "<q", 0), "overlap"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_header(refusal, data, says):
    assert says in refusal(data)


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"general.type": "adapter"}, "expected a language model"),
        ({"{}.block_count": None}, "'llama.block_count' is missing"),
        ({"{}.block_count": 1}, "'llama.block_count' is 1, so the file is inconsistent"),
        ({"{}.block_count": 3}, "layers.2.input_layernorm.weight' is missing"),
        ({"{}.embedding_length": "20"}, "'llama.embedding_length' is \"20\"; expected an integer"),
        ({"{}.attention.head_count": 6}, "expected 48 rows"),
        ({"{}.feed_forward_length": 19}, "has shape [18"),
        ({"{}.feed_forward_length": [18, 9]}, "expected one number"),
        ({"{}.attention.layer_norm_rms_epsilon": None}, "rms_epsilon' is missing"),
        ({"{}.rope.scaling.type": "cubic"}, "expected none, linear, yarn or longrope"),
        ({"{}.attention.causal": False}, "'llama.attention.causal' is false; that changes"),
        ({"{}.attn_logit_softcapping": 50.0}, "that changes the result"),
        ({"{}.pooling_type": 4}, "'llama.pooling_type' is 4"),
    ],
)
def test_keys_that_do_not_fit(refusal, keys, says):
    assert says in refusal(read_converted("llama").with_keys(keys))


def test_an_unknown_key_gets_a_warning(tmp_path):
    path = read_converted("llama").with_keys({"{}.novelty": 2}).write(tmp_path / "model.gguf")
    said = complaint(TOOLS, path, "--explain", status=0)
    assert "'llama.novelty' is 2, which is not applied" in said


def test_an_unknown_architecture(refusal):
    said = refusal(replace(read_converted("llama"), architecture="abacus"))
    assert "'general.architecture' is \"abacus\"; expected a supported one: deepseek2" in said


@pytest.mark.parametrize(
    ("name", "tensors", "says"),
    [
        ("llama", {"token_embd.weight": None}, "is not a whole model"),
        ("llama", {UP: None}, "up_proj.weight' is missing"),
        ("llama", {"blk.0.novelty.weight": floats([1])}, "has no place for tensor"),
        ("llama", {"blk.0.attn_q_norm.weight": floats([1] * 8)}, "would change the result"),
        ("llama", {UP: floats(np.full((18, 20), np.nan))}, "weights must be finite"),
        ("llama3.1", {"rope_freqs.weight": floats([1, 0, 1, 1])}, "positive numbers"),
        ("llama3.1", {"rope_freqs.weight": floats([1, 2])}, "_factor"),
        ("mixtral", {"blk.0.ffn_up_exps.weight": floats([[1]])}, "not one for each expert"),
        ("deepseek-v3", {"blk.0.attn_v_b.weight": None}, "only one of the tensors"),
        ("deepseek-v3", {"blk.0.attn_k_b.weight": floats([1])}, "expected [3, 14, keys]"),
    ],
)
def test_tensors_that_do_not_fit(refusal, name, tensors, says):
    assert says in refusal(read_converted(name).with_tensors(tensors))


@pytest.mark.parametrize("kind", [Type.Q4_0, Type.Q8_0], ids=lambda kind: kind.name)
def test_a_scale_that_is_not_finite(refusal, tmp_path, kind):
    data, _ = random_matrix((32, 32), kind, np.random.default_rng(0))
    data[5, :2] = np.array([np.inf], np.float16).view(np.uint8)
    path = random_llama(width=32).with_tensors({UP: (data, kind)}).write(tmp_path / "model.gguf")
    assert "finite" in complaint(TOOLS, path, "-o", tmp_path / "plan.bin")


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"tokens": ["a"] * 500}, "expected a list of 1 to 488 tokens"),
        ({"token_type": [1]}, "one entry for each of the 488 tokens"),
        ({"token_type": [9] * 488}, "'tokenizer.ggml.token_type[0]' is 9"),
        ({"merges": None}, "expected a list of merges"),
        ({"merges": ["no such"]}, "is not in the vocabulary"),
        ({"eos_token_id": 488}, "'tokenizer.ggml.eos_token_id' is 488"),
    ],
)
def test_a_vocabulary_that_does_not_fit(refusal, keys, says):
    model = with_tokenizer(read_tokenizer("qwen"), "gpt2", pre="qwen2")
    assert says in refusal(model.with_keys({f"tokenizer.ggml.{k}": v for k, v in keys.items()}))


def test_parts_that_do_not_fit(refusal, tmp_path):
    read_converted("llama").write(tmp_path / "a.gguf", split_max_tensors=12)
    read_converted("qwen3").write(tmp_path / "b.gguf", split_max_tensors=9)
    first, second, third = sorted(tmp_path.glob("a-*"))
    assert "must keep their names" in refusal(first.read_bytes())
    second.unlink()
    assert f"{second}: this part of the model is missing" in refusal(first)
    second.symlink_to(third)
    assert "'split.no' is 2; expected 1" in refusal(first)
    second.unlink()
    second.symlink_to(tmp_path / "b-00002-of-00003.gguf")
    assert "do not go with" in refusal(first)


def test_mistakes_on_the_command_line(refusal, tmp_path):
    assert "leave out --checkpoint" in refusal(LLAMA, "--checkpoint", tmp_path)
    path = tmp_path / "model.gguf"
    assert f"name one of its GGUF files, such as {path}" in refusal(tmp_path)
    assert "would replace the input" in complaint(TOOLS, path, "-o", path)
    assert path.read_bytes() == LLAMA
