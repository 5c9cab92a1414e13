"""Each checkpoint of test/fixtures/families against transformers, and against itself."""

import json
import random

import numpy as np
import pytest
from checkpoints import read_tensors
from comparison import assert_close, assert_far, row_errors
from driver import F32, GREEDY, LEVELS, call
from families import FAMILIES, read_case
from test_determinism import dumped_logits
from test_experts import save, to_fp8


def assert_matches(plan, case, *flags):
    run = plan.run(case.prompt, len(case.continuation), *case.flags, *flags, sampling=GREEDY)
    assert_close(run.logits[: len(case.prompt)], case.logits[: len(case.prompt)])
    assert run.report["tokens"] == case.continuation
    assert_close(run.logits, case.logits)
    return run


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("name", FAMILIES)
def test_prefill_and_decode_match(compile_plan, isa_flags, name, level):
    case = read_case(name)
    assert_matches(compile_plan(case.folder, level, *F32), case, *isa_flags)


@pytest.mark.parametrize("name", FAMILIES)
def test_emitted_ir_compiles_to_the_same_model(compile_plan, tmp_path, name):
    case, ir = read_case(name), tmp_path / "model.mlir"
    call("attnc", case.folder, *F32, "--emit", "attn", "-o", ir)
    assert_matches(compile_plan(ir, "--checkpoint", case.folder), case)


@pytest.mark.parametrize("name", FAMILIES)
def test_every_layer_is_fused(name):
    plan = call("attnc", read_case(name).folder, "--emit", "plan")
    assert "ragged" in plan
    for unfused in ("softmax", "gemm", "cache_read", "silu", "relu", "mul"):
        assert f"plan.{unfused} " not in plan
    # A sparse network takes no bias for its result, which no published model has.
    assert ("plan.bias_add " in plan) == (name == "llama-relu")


@pytest.mark.parametrize("weights", ["bf16", "q4"])
@pytest.mark.parametrize("name", FAMILIES)
def test_threads_chunks_and_decoding_change_no_bit(compile_plan, name, weights):
    case, rng = read_case(name), random.Random(f"{name} {weights}")
    plan = compile_plan(case.folder, "--weight-type", weights)
    expected = plan.run(case.random_tokens(500), 30, *case.flags)
    for chunk in (rng.randint(1, 4), rng.randint(5, 70), 600):
        flags = ("--chunk", chunk, "--threads", rng.choice([1, 2, 3]), *case.flags)
        actual = plan.run(expected.tokens, 1, *flags)
        np.testing.assert_array_equal(actual.logits, expected.logits, err_msg=str(flags))


@pytest.mark.parametrize("name", FAMILIES)
def test_neighbours_and_a_reused_prefix_change_no_bit(compile_plan, tmp_path, name):
    """Short prompts decode while long ones are read, and the last starts from another's pages."""
    case = read_case(name)
    plan = compile_plan(case.folder, "--weight-type", "q4")
    prompts = [case.random_tokens(length, seed=length) for length in (1, 9, 150)]
    prompts.append(prompts[-1][:140] + prompts[1])
    batch, dump = tmp_path / "batch.jsonl", tmp_path / "dump"
    batch.write_text("".join(json.dumps({"tokens": prompt}) + "\n" for prompt in prompts))
    flags = ("-n", 3, "--chunk", 90, "--threads", 1, "--ignore-eos", *GREEDY, *case.flags)
    output = plan.call("--batch", batch, "--dump-tensors", dump, *flags)

    together = dumped_logits(dump)
    for prompt, line in zip(prompts, output.splitlines(), strict=True):
        report, alone = plan.generate(prompt, 3, *GREEDY, *case.flags)
        assert json.loads(line)["tokens"] == report["tokens"]
        assert all(row.tobytes() in together for row in alone)


@pytest.mark.parametrize("name", ["phi4-long", "llama-dynamic"])
def test_rope_that_depends_on_the_length_is_short_by_default(compile_plan, name):
    case = read_case(name)
    plan, prompt = compile_plan(case.folder, "-O2", *F32), case.prompt[:50]
    short = plan.run(prompt, 1).logits
    np.testing.assert_array_equal(short, plan.run(prompt, 1, "--context", 60).logits)
    assert_far(short, case.logits[:50])


@pytest.mark.parametrize("weights", [(), ("--weight-type", "q8")])
def test_default_types_hold_states_beyond_f16(compile_plan, tmp_path, weights):
    case = read_case("gemma3-large-states")
    run = compile_plan(case.folder, *weights).run(case.prompt, 1, "--dump-tensors", tmp_path)
    assert max(np.abs(np.load(path)).max() for path in tmp_path.iterdir()) > 5 * 65504
    assert row_errors(run.logits, case.logits[: len(case.prompt)]).mean() < 0.05


def test_fp8_with_one_scale_for_each_matrix(tmp_path):
    """As Mistral publishes its models."""
    folder = read_case("mistral4").folder
    config = json.loads((folder / "config.json").read_text())
    stored, dtypes, twin = to_fp8(read_tensors(folder), (64, 64), "BF16")
    for name in [name for name in stored if name.endswith("_scale_inv")]:
        stored[name] = stored[name].reshape(stored[name].shape[:-2])
        stored[name.replace("weight_scale_inv", "activation_scale")] = stored[name]
        dtypes[name.replace("weight_scale_inv", "activation_scale")] = "BF16"
    quantisation = {"quantization_config": {"quant_method": "fp8", "weight_block_size": None}}
    plans = []
    for model in (
        save(tmp_path / "fp8", config | quantisation, stored, dtypes),
        save(tmp_path / "twin", config, twin),
    ):
        call("attnc", model, *F32, "-o", model / "plan.bin")
        plans.append((model / "plan.bin").read_bytes())
    assert plans[0] == plans[1]
