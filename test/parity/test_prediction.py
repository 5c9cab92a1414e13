"""Compiling prediction layers. test/entries checks what they compute."""

import json
import re
import subprocess

import numpy as np
import pytest
from checkpoints import MODELS, read_config, read_tensors, write_tensors, write_variant
from driver import LEVELS, TOOLS, Plan, call
from test_experts import FP8_CONFIG, save, to_fp8

TRAINED = MODELS.parent / "predictors/deepseek-v3-trained"
RANDOM = MODELS.parent / "predictors/deepseek-v3.2"
# Its greedy answer has no token twice in this many, so lookup has nothing to guess.
FRESH_PROMPT, FRESH_TOKENS = [5, 7], 10
NONE = ("--set", "num_nextn_predict_layers=0")


def info_of(plan):
    return json.loads(plan.call("--info", "--json"))


def matrices_by_token(plan):
    """How many matrices with a row for each token the plan's file names."""
    names = rb"(?:embed_tokens|lm_head|shared_head\.head)\.weight"
    return len(re.findall(names, plan.path.read_bytes()))


@pytest.mark.parametrize("weights", ["bf16", "q4"])
def test_the_table_and_the_head_are_stored_once_if_they_are_the_same(compile_plan, weights):
    assert matrices_by_token(compile_plan(TRAINED, "--weight-type", weights)) == 2
    assert matrices_by_token(compile_plan(RANDOM, "--weight-type", weights)) == 4


@pytest.mark.parametrize("model", [TRAINED, RANDOM])
@pytest.mark.parametrize("flags", [(), ("-O0",), ("--weight-type", "q4")])
def test_the_model_gives_the_same_bits_as_without_them(compile_plan, model, flags):
    prompt = list(range(3, 50))
    expected = compile_plan(model, *flags, *NONE).run(prompt, 40, "--no-speculation").logits
    np.testing.assert_array_equal(compile_plan(model, *flags).run(prompt, 40).logits, expected)


def test_they_guess_by_default_and_not_without_speculation(compile_plan):
    plan = compile_plan(TRAINED)
    report, _ = plan.generate(FRESH_PROMPT, FRESH_TOKENS, "--temperature", 0)
    assert len({*FRESH_PROMPT, *report["tokens"]}) == len(FRESH_PROMPT) + FRESH_TOKENS
    assert report["timings"]["accepted_tokens"] > 0
    report, _ = plan.generate(FRESH_PROMPT, FRESH_TOKENS, "--temperature", 0, "--no-speculation")
    assert report["timings"]["drafted_tokens"] == 0


def test_a_kept_plan_of_format_2_still_guesses(compile_plan):
    run = (FRESH_PROMPT, FRESH_TOKENS, "--temperature", 0)
    report, _ = Plan(MODELS.parent / "plans/v2/predictor-q4.bin").generate(*run)
    assert report["tokens"] == compile_plan(TRAINED).generate(*run)[0]["tokens"]
    assert report["timings"]["accepted_tokens"] > 0


def test_a_config_may_name_layers_that_are_not_there(compile_plan, tmp_path):
    folder = write_variant(tmp_path / "none", "deepseek-v3", num_nextn_predict_layers=2)
    assert compile_plan(folder).path.read_bytes() == compile_plan("deepseek-v3").path.read_bytes()

    folder = write_variant(tmp_path / "part", RANDOM)
    tensors = read_tensors(RANDOM)
    del tensors["model.layers.3.hnorm.weight"]
    (folder / "model.safetensors").unlink()
    write_tensors(folder / "model.safetensors", tensors)
    done = subprocess.run([TOOLS / "attnc", folder, "--explain"], capture_output=True, text=True)
    assert "'model.layers.3.hnorm.weight' is missing, so that prediction layer" in done.stderr
    assert len(info_of(compile_plan(folder))["prediction_layers"]) == 1


def test_an_fp8_layer_compiles_as_its_dequantised_twin(compile_plan, tmp_path):
    """The halves of eh_proj part within a block."""
    config, block = read_config(TRAINED), (32, 32)
    stored, dtypes, twin = to_fp8(read_tensors(TRAINED), block, "F32")
    assert "model.layers.2.eh_proj.weight" in dtypes
    quantisation = {"quantization_config": FP8_CONFIG | {"weight_block_size": block}}
    found = compile_plan(save(tmp_path / "fp8", config | quantisation, stored, dtypes))
    expected = compile_plan(save(tmp_path / "twin", config, twin), "--weight-type", "q8")
    assert found.path.read_bytes() == expected.path.read_bytes()


def test_info_and_explain_tell_of_them(compile_plan):
    plan = compile_plan(RANDOM)
    assert re.search(r"predictors 0-1 +dsa \(24 keys\)", plan.call("--info"))
    assert (len(info_of(plan)["layers"]), len(info_of(plan)["prediction_layers"])) == (2, 2)
    text = call("attnc", RANDOM, "--explain")
    assert "layer 2\n  predicts" in text
    assert "in 2 layers; unused with --no-speculation" in text
    windowed = info_of(compile_plan(RANDOM, "--sliding-window", 9))["prediction_layers"]
    assert [layer["decode_attention"] for layer in windowed] == ["swa (window 9)"] * 2


@pytest.mark.parametrize("level", LEVELS)
def test_printed_ir_gives_the_same_plan(compile_plan, tmp_path, level):
    call("attnc", RANDOM, level, "--emit", "attn", "-o", tmp_path / "model.mlir")
    again = compile_plan(tmp_path / "model.mlir", level, "--checkpoint", RANDOM)
    assert again.path.read_bytes() == compile_plan(RANDOM, level).path.read_bytes()
    call("attnc", RANDOM, level, "--emit", "plan", "-o", tmp_path / "plan.mlir")
    printed = (tmp_path / "plan.mlir").read_text()
    assert call("attn-opt", tmp_path / "plan.mlir").strip() == printed.strip()
