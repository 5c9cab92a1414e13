"""attnc --calibrate, judged against f32 plans on tokens that it has not seen."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from checkpoints import MODELS, random_tokens, read_tensors, write_tensors
from driver import F32, TOOLS, Plan, call
from families import FAMILIES, read_case

Q4 = ("--weight-type", "q4", "-t", 1)
TEXT = (Path(__file__).parents[2] / "LICENSE").read_text()
WORDY = MODELS / "llama3.1"  # It has a tokenizer.


def divergence(plan, exact, *prompt):
    flags = ("--compare", exact.path, "--json", "-t", 1)
    return json.loads(plan.call(*prompt, *flags))["kl_divergence"]


def on_random_tokens(name):
    """Many, since the few that rounding sends to other experts make most of the divergence."""
    return "--tokens", ",".join(map(str, random_tokens(name, 4000)))


def attnc(*arguments, status=0):
    """Its standard error."""
    command = [str(word) for word in (TOOLS / "attnc", *arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("name", "level", "weights"),
    [
        *(("llama-odd", "-O2", weights) for weights in ("q3", "q4", "q5", "q6")),
        ("llama-odd", "-O0", "q4"),
        ("mixtral", "-O2", "q6"),
        ("deepseek-v2", "-O2", "q6"),
    ],
)
def test_it_diverges_less_within_its_budget(compile_plan, name, level, weights):
    flags = level, "--weight-type", weights, "-t", 1
    exact, plain = compile_plan(name, *F32), compile_plan(name, *flags)
    calibrated = compile_plan(name, *flags, "--calibrate")
    tokens = on_random_tokens(name)
    assert divergence(calibrated, exact, *tokens) < 0.8 * divergence(plain, exact, *tokens)

    def summary(plan, key):
        return sum(each[key] for each in json.loads(plan.call("--info", "--json"))["weights"])

    spare = (6 if weights == "q3" else 4) / 64 * summary(plain, "parameters")
    assert summary(calibrated, "bytes") <= summary(plain, "bytes") + spare


@pytest.mark.parametrize("name", [name for name in FAMILIES if "dsa" not in name])
def test_it_helps_every_family(compile_plan, name):
    """At 6 bits, since coarser errors send a random model's tokens to other experts.

    Its indexer picks other keys after any error at all, so DSA is left out.
    """
    case, flags = read_case(name), ("--weight-type", "q6", "-t", 1)
    exact, tokens = compile_plan(case.folder, *F32), ",".join(map(str, case.random_tokens(250)))
    plain, calibrated = (
        divergence(compile_plan(case.folder, *flags, *more), exact, "--tokens", tokens, "-c", 512)
        for more in ((), ("--calibrate",))
    )
    assert calibrated < plain


def test_bits_go_to_the_matrix_that_matters(tmp_path):
    """With its output at a thousandth, a network's errors cannot matter, whatever its place."""
    tensors = read_tensors("llama-odd")
    layers = sorted({key.split(".")[2] for key in tensors if "down_proj" in key})
    for loud in layers[0], layers[-1]:
        folder = tmp_path / loud
        folder.mkdir()
        (folder / "config.json").symlink_to(MODELS / "llama-odd/config.json")
        quiet = [f"model.layers.{layer}.mlp.down_proj.weight" for layer in layers if layer != loud]
        changed = {key: value / 1000 if key in quiet else value for key, value in tensors.items()}
        write_tensors(folder / "model.safetensors", changed)
        report = call("attnc", folder, *Q4, "--calibrate", "--explain", "-o", folder / "plan.bin")
        found = re.findall(r"calibrated mlp.down_proj as q(\d)", report)
        assert [int(bits) > 4 for bits in found] == [layer == loud for layer in layers]
        assert "stored mlp.down_proj" not in report


def test_threads_change_no_byte_and_nothing_is_left_behind(tmp_path):
    for threads in 1, 3:
        flags = "--calibrate", "-t", threads, "-o", tmp_path / f"{threads}.bin"
        call("attnc", MODELS / "mixtral", "--weight-type", "q4", *flags)
    assert (tmp_path / "1.bin").read_bytes() == (tmp_path / "3.bin").read_bytes()
    assert len(list(tmp_path.iterdir())) == 2


def test_a_plan_is_best_on_text_like_its_own(compile_plan, tmp_path):
    rng = np.random.default_rng(0)
    texts = {"words": TEXT, "digits": " ".join(map(str, rng.integers(0, 999, 3000)))}
    for kind, text in texts.items():
        (tmp_path / kind).write_text(text[300:])
        call("attnc", WORDY, *Q4, "--calibrate", tmp_path / kind, "-o", tmp_path / f"{kind}.bin")
    exact = compile_plan(WORDY, *F32)
    for kind, text in texts.items():
        found = {k: divergence(Plan(tmp_path / f"{k}.bin"), exact, "-p", text[:300]) for k in texts}
        assert min(found, key=found.get) == kind


def test_a_prediction_layer_keeps_sharing_the_head(compile_plan):
    folder = sorted((MODELS.parent / "predictors").iterdir())[0]
    plans = compile_plan(folder, *Q4), compile_plan(folder, *Q4, "--calibrate")
    plain, calibrated = (json.loads(plan.call("--info", "--json")) for plan in plans)
    assert calibrated["prediction_layers"] == plain["prediction_layers"] != []
    counts = [sum(each["tensors"] for each in info["weights"]) for info in (plain, calibrated)]
    assert counts[0] == counts[1]
    plans[1].generate([5, 6, 7], 20)


def test_an_embedding_model_is_calibrated_on_a_file(compile_plan, tmp_path):
    folders = sorted((MODELS.parent / "embedders").iterdir())
    folder = next(each for each in folders if (each / "tokenizer.json").exists())
    said = attnc(folder, *Q4, "--calibrate", "-o", tmp_path / "plan.bin", status=1)
    assert "cannot write its own text" in said
    (tmp_path / "text").write_text(TEXT[2000:])

    def embeddings(*flags):
        plan = compile_plan(folder, *flags)
        texts = [TEXT[start : start + 100] for start in range(0, 2000, 400)]
        reports = (plan.call("--embed", "-p", text, "--json") for text in texts)
        return np.array([json.loads(report)["embeddings"] for report in reports])

    exact, plain = embeddings(*F32), embeddings(*Q4)
    calibrated = embeddings(*Q4, "--calibrate", tmp_path / "text")
    assert np.linalg.norm(calibrated - exact) < np.linalg.norm(plain - exact)


def test_a_short_text_gets_a_warning(tmp_path):
    (tmp_path / "text").write_text(TEXT[:900])
    said = attnc(*Q4, "--calibrate", tmp_path / "text", WORDY, "-o", tmp_path / "plan.bin")
    assert "would give a better plan" in said


def test_bad_input_is_refused(tmp_path):
    text, out = tmp_path / "text", ("-o", tmp_path / "plan.bin")
    assert "add --weight-type" in attnc("--calibrate", WORDY, *out, status=2)
    assert "add --weight-type" in attnc(WORDY, "--calibrate", *F32, *out, status=2)
    assert "only a plan holds" in attnc(WORDY, *Q4, "--calibrate", "--explain", status=2)
    assert str(text) in attnc(WORDY, *Q4, "--calibrate", text, *out, status=1)
    for content, message in (
        (b"", "has 0 tokens"),
        (b"Hi", "at least 256"),
        (b"\xff" * 999, "UTF-8"),
    ):
        text.write_bytes(content)
        said = attnc(WORDY, *Q4, "--calibrate", text, *out, status=1)
        assert message in said
        assert str(text) in said
    text.write_text(TEXT)
    assert "no tokenizer" in attnc(MODELS / "llama3", *Q4, "--calibrate", text, *out, status=1)
    assert "would replace" in attnc(WORDY, *Q4, "--calibrate", text, "-o", text, status=1)
    assert list(tmp_path.iterdir()) == [text]
