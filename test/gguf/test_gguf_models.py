"""Files from llama.cpp's converter, against the logits that transformers gave for their sources."""

import json

import gguf
import numpy as np
import pytest
from comparison import assert_close, assert_far
from driver import F32, TOOLS, call
from gguf_files import CONVERTED, complaint, floats, read_converted, read_reference

NAMES = sorted(path.stem for path in CONVERTED.glob("*.gguf"))


def assert_matches(plan, name):
    tokens, logits = read_reference(name)
    assert_close(plan.run(tokens, 1).logits, logits)


@pytest.mark.parametrize("name", NAMES)
def test_each_architecture_matches(compile_file, tmp_path, name):
    assert_matches(compile_file(CONVERTED / f"{name}.gguf", *F32), name)
    # Every key and tensor is accounted for, in the file's own types too.
    said = complaint(TOOLS, CONVERTED / f"{name}.gguf", "-o", tmp_path / "plan.bin", status=0)
    warnings = [line for line in said.splitlines() if "warning" in line and "longrope" not in line]
    assert len(warnings) == 1
    assert "there is no tokenizer" in warnings[0]


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_a_split_model_is_named_by_any_part(compile_file, tmp_path, small_first_shard):
    options = {"split_max_tensors": 9, "small_first_shard": small_first_shard}
    read_converted("mixtral").write(tmp_path / "model.gguf", **options)
    parts = sorted(tmp_path.iterdir())
    assert len(parts) > 2
    for part in (parts[0], parts[-1]):
        assert_matches(compile_file(part, *F32), "mixtral")


def test_any_name_and_alignment_will_do(compile_file, tmp_path):
    path = read_converted("llama").with_keys({"general.alignment": 256}).write(tmp_path / "blob")
    (tmp_path / "modules.json").write_text("its neighbours are not read")
    assert_matches(compile_file(path, *F32), "llama")


def test_gate_and_up_may_be_one_stack(compile_file):
    model, fused = read_converted("qwen3-moe"), {}
    for layer in range(2):
        names = [f"blk.{layer}.ffn_{part}_exps.weight" for part in ("gate", "up")]
        halves = [gguf.dequantize(*model.tensors[name]) for name in names]
        fused |= dict.fromkeys(names)
        fused[f"blk.{layer}.ffn_gate_up_exps.weight"] = floats(np.concatenate(halves, axis=1))
    assert_matches(compile_file(model.with_tensors(fused), *F32), "qwen3-moe")


def test_older_files_have_the_expansion_whole(compile_file):
    model, whole = read_converted("deepseek-v3"), {}
    for layer in range(2):
        names = [f"blk.{layer}.attn_{part}_b.weight" for part in "kv"]
        keys, values = (gguf.dequantize(*model.tensors[name]) for name in names)
        joined = np.concatenate([keys.swapaxes(1, 2), values], axis=1)
        whole |= dict.fromkeys(names)
        whole[f"blk.{layer}.attn_kv_b.weight"] = floats(joined.reshape(-1, joined.shape[-1]))
    lengths = {}
    for key in ("{}.attention.key_length", "{}.attention.value_length"):
        lengths |= {key: model.keys[f"{key}_mla"], f"{key}_mla": None}
    assert_matches(compile_file(model.with_tensors(whole).with_keys(lengths), *F32), "deepseek-v3")


def test_requantising_drops_a_dimension_of_one(compile_file):
    model = read_converted("qwen2-moe")
    gates = {n: floats(t[0][0]) for n, t in model.tensors.items() if "gate_inp_shexp" in n}
    assert len(gates) == 2
    assert_matches(compile_file(model.with_tensors(gates), *F32), "qwen2-moe")


@pytest.mark.parametrize("name", ["deepseek-v3.2", "glm4-moe", "qwen3.5"])
def test_a_last_block_may_be_a_prediction_layer(compile_file, name):
    model = read_converted(name)
    width = model.keys["{}.embedding_length"]
    block = {key.replace("blk.1.", "blk.2."): value for key, value in model.tensors.items()}
    for kind in ("EH_PROJ", "ENORM", "HNORM", "SHARED_HEAD_NORM"):
        stored = gguf.TENSOR_NAMES[gguf.MODEL_TENSOR[f"NEXTN_{kind}"]].format(bid=2)
        values = np.eye(width, 2 * width) if kind == "EH_PROJ" else np.ones(width)
        block[f"{stored}.weight"] = floats(values)
    counts = {"{}.block_count": 3, "{}.nextn_predict_layers": 1}
    plan = compile_file(model.with_tensors(block).with_keys(counts), *F32)
    assert len(json.loads(plan.call("--info", "--json"))["prediction_layers"]) == 1
    assert_matches(plan, name)


def test_set_takes_the_keys_of_transformers(compile_file):
    unscaled = read_converted("llama").with_keys({"{}.rope.scaling.type": "none"})
    tokens, logits = read_reference("llama")
    assert_far(compile_file(unscaled, *F32).run(tokens, 1).logits, logits)
    scaling = 'rope_scaling={"rope_type": "linear", "factor": 2.5}'
    assert_matches(compile_file(unscaled, *F32, "--set", scaling), "llama")


def test_ir_and_configs_take_a_file_as_their_checkpoint(compile_file, tmp_path):
    source = CONVERTED / "qwen3.gguf"
    call("attnc", source, *F32, "--emit", "attn", "-o", tmp_path / "model.mlir")
    assert_matches(compile_file(tmp_path / "model.mlir", "--checkpoint", source), "qwen3")
    config = {"model_type": "qwen3", "num_hidden_layers": 2, "hidden_size": 20, "head_dim": 8}
    config |= {"num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 18}
    config |= {"vocab_size": 37, "rope_theta": 500, "rms_norm_eps": 1e-3}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert_matches(compile_file(tmp_path, *F32, "--checkpoint", source), "qwen3")


def test_a_pooling_type_makes_an_embedding_model(compile_file):
    model = read_converted("qwen3")
    tokens, logits = read_reference("qwen3")
    plan = compile_file(model.with_keys({"{}.pooling_type": 3}), *F32)
    embedding = json.loads(plan.call("--embed", "--tokens", ",".join(map(str, tokens))))
    projected = gguf.dequantize(*model.tensors["output.weight"]) @ embedding
    assert_close(*(row[None] / np.linalg.norm(row) for row in (projected, logits[-1])))
