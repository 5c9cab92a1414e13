"""Networks that skip neurons. test_families.py compares the exact ones with transformers."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from checkpoints import MODELS, read_tensors
from comparison import assert_close, assert_far, row_errors
from driver import F32, Plan, attempt, call, refusal
from families import read_case
from test_calibration import divergence
from test_experts import save
from test_families import assert_matches

RECTIFIED = ["llama-relu", "prosparse", "bamboo", "falcon-relu"]
LICENSE = Path(__file__).parents[2] / "LICENSE"


def study(folder, output, *flags):
    """The plan, and the numbers in attnc's note about it."""
    done = attempt("attnc", folder, "-t", 1, "-o", output, *flags)
    assert done.returncode == 0, done.stderr
    patterns = {
        "computed": r"computes ([\d.]+)%",
        "firing": r"([\d.]+)% fire",
        "recall": r"recall ([\d.]+)%",
        "divergence": r"KL divergence ([\d.]+)",
    }
    found = {key: re.search(pattern, done.stderr) for key, pattern in patterns.items()}
    return Plan(output), {key: float(match[1]) for key, match in found.items() if match}


@pytest.fixture(scope="module")
def drowsy(tmp_path_factory):
    """llama-relu, with gates that are nearly of rank 4 and mostly below 0."""
    folder, rng = read_case("llama-relu").folder, np.random.default_rng(0)
    tensors = read_tensors(folder)
    for name, tensor in tensors.items():
        if name.endswith("gate_proj.weight"):
            low = rng.standard_normal((len(tensor), 4)) @ tensor[:4] / 2
            tensors[name] = low + 0.2 * tensor
        elif name.endswith("gate_proj.bias"):
            tensors[name] = tensor - 1
    config = json.loads((folder / "config.json").read_text())
    return save(tmp_path_factory.mktemp("drowsy") / "model", config, tensors)


@pytest.mark.parametrize("name", RECTIFIED)
def test_relu_models_skip_neurons_unless_told_not_to(compile_plan, name):
    case = read_case(name)
    assert "plan.sparse_ffn " in call("attnc", case.folder, "--emit", "plan")
    assert "sparse_ffn" not in call("attnc", case.folder, "--emit", "plan", "--no-sparse-ffn")
    assert_matches(compile_plan(case.folder, "--no-sparse-ffn", *F32), case)


@pytest.mark.parametrize("weights", ["f16", "bf16", "q8", "q6", "q5", "q4", "q3"])
def test_skipping_loses_no_more_to_rounding_than_a_dense_plan(compile_plan, weights):
    case = read_case("llama-relu")
    sparse, dense = (
        row_errors(plan.run(case.prompt, 1).logits, case.logits[: len(case.prompt)]).mean()
        for flags in ((), ("--no-sparse-ffn",))
        for plan in [compile_plan(case.folder, "--weight-type", weights, *flags)]
    )
    assert sparse < 1.3 * dense


@pytest.mark.parametrize("name", RECTIFIED)
def test_ordering_the_neurons_changes_no_answer(compile_plan, name):
    case = read_case(name)
    assert_matches(compile_plan(case.folder, "--sparse-ffn", "rank=0", *F32), case)


def test_keeping_every_neuron_of_a_smooth_gate_changes_no_answer(compile_plan):
    case = read_case("gemma2")
    assert_matches(compile_plan(case.folder, "--sparse-ffn", "keep=1", *F32), case)


def test_the_predictor_has_the_recall_that_was_asked_for(compile_plan, drowsy, tmp_path):
    exact, divergences = compile_plan(drowsy, *F32), []
    for recall in (80, 95, 99.5):
        settings = f"rank=4,recall={recall / 100},tokens=32768"
        plan, note = study(drowsy, tmp_path / "plan.bin", "--sparse-ffn", settings, *F32)
        assert 0.5 < (100 - note["recall"]) / (100 - recall) < 2  # It was set on other text.
        assert note["firing"] * note["recall"] / 100 < note["computed"] < 2 * note["firing"] < 50
        tokens = ",".join(map(str, read_case("llama-relu").random_tokens(400)))
        divergences.append(divergence(plan, exact, "--tokens", tokens))
    assert divergences[0] > 2 * divergences[1] > 4 * divergences[2] > 0


def test_the_note_gives_the_divergence_that_a_user_measures(compile_plan, tmp_path):
    folder, notes = MODELS / "llama3.1", []
    for keep in (30, 60):
        settings = f"keep={keep / 100},text={LICENSE}"
        plan, note = study(folder, tmp_path / "plan.bin", "--sparse-ffn", settings, *F32)
        assert note["computed"] == pytest.approx(keep, abs=2)
        measured = divergence(plan, compile_plan(folder, *F32), "-p", LICENSE.read_text()[:700])
        assert note["divergence"] == pytest.approx(measured, rel=0.4)
        notes.append(note)
    assert notes[0]["divergence"] > 3 * notes[1]["divergence"]


@pytest.mark.parametrize("weights", ["bf16", "q4"])
def test_chunks_and_threads_change_no_bit_of_a_prediction(compile_plan, drowsy, weights):
    plan = compile_plan(drowsy, "--weight-type", weights, "--sparse-ffn", "rank=4")
    expected = plan.run(read_case("llama-relu").random_tokens(200), 20)
    for chunk, threads in ((1, 2), (7, 3), (90, 1)):
        actual = plan.run(expected.tokens, 1, "--chunk", chunk, "--threads", threads)
        np.testing.assert_array_equal(actual.logits, expected.logits)


def test_threads_change_no_byte_of_the_plan(compile_plan, drowsy):
    one, three = (compile_plan(drowsy, "--sparse-ffn", "rank=4", "-t", n).path for n in (1, 3))
    assert one.read_bytes() == three.read_bytes()


def test_it_joins_calibration_and_ranks(compile_plan, drowsy):
    prompt, flags = read_case("llama-relu").prompt, ("--sparse-ffn", "rank=4,recall=0.8")
    whole = compile_plan(drowsy, *flags, *F32).run(prompt, 1).logits
    assert_far(whole, compile_plan(drowsy, *F32).run(prompt, 1).logits)
    assert_close(compile_plan(drowsy, *flags, *F32, "--ranks", 2).run(prompt, 1).logits, whole)
    rounded = compile_plan(drowsy, *flags, "--weight-type", "q6", "--calibrate", "--ranks", 2)
    assert row_errors(rounded.run(prompt, 1).logits, whole).mean() < 0.15


def test_ir_that_cannot_follow_the_flags_is_refused(tmp_path):
    folder, ir, plan = read_case("bamboo").folder, tmp_path / "model.mlir", tmp_path / "plan.bin"
    compiling = ("attnc", ir, "--checkpoint", folder, "-o", plan)
    call("attnc", folder, "--emit", "attn", "-o", ir)
    assert "skips neurons already" in refusal(*compiling, "--no-sparse-ffn")
    call("attnc", folder, "--emit", "attn", "--sparse-ffn", "-o", ir)
    assert "emit it with -O1" in refusal(*compiling)
    call("attnc", folder, "--emit", "attn", "-O1", "-o", ir)
    call(*compiling, "--sparse-ffn")


def test_a_checkpoint_with_predictors_in_its_layers_is_refused(tmp_path):
    folder = read_case("bamboo").folder
    tensors = read_tensors(folder) | {"model.layers.0.mlp.predictor.fc1.weight": np.ones((4, 24))}
    model = save(tmp_path / "model", json.loads((folder / "config.json").read_text()), tensors)
    assert "predictor.fc1" in refusal("attnc", model, "-o", tmp_path / "plan.bin")


@pytest.mark.parametrize(
    ("model", "flags", "message"),
    [
        ("llama-relu", ("--sparse-ffn", "keep=0.5"), "keep"),
        ("gemma2", ("--sparse-ffn", "rank=8"), "rank"),
        ("gpt-oss", ("--sparse-ffn",), "feed-forward"),
        ("falcon", ("--sparse-ffn",), "feed-forward"),
        ("llama-relu", ("--sparse-ffn", "recall=2"), "expected a number from 0.5 to 1"),
        ("llama-relu", ("--sparse-ffn", "recall=nan"), "expected a number from 0.5 to 1"),
        ("llama-relu", ("--sparse-ffn", "top=3"), "expected rank, recall, keep, text or tokens"),
        ("llama-relu", ("--sparse-ffn", "rank=0,recall=0.9"), "leave out recall"),
        ("llama-relu", ("--sparse-ffn", "text=absent.txt"), "absent.txt"),
        ("llama-relu", ("--sparse-ffn", "-O1"), "leave out -O1"),
        ("llama-relu", ("--sparse-ffn", "--no-sparse-ffn"), "excludes"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(tmp_path, model, flags, message):
    assert message in refusal("attnc", read_case(model).folder, "-o", tmp_path / "plan", *flags)
    assert not list(tmp_path.iterdir())
