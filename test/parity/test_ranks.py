"""Plans that are sharded over ranks on one machine, against transformers."""

import json
import re
import shlex
import subprocess

import numpy as np
import pytest
from checkpoints import MODELS, NAMES, random_tokens, read_reference
from comparison import assert_close
from driver import F32, GREEDY, LEVELS, TOOLS, Plan, call, mpirun, refusal
from families import FAMILIES, Case, read_case
from test_families import assert_matches

COUNTS = (2, 3, 4, 8)
EVERY_MODEL = [*NAMES, *FAMILIES]


def case_of(name):
    return read_case(name) if name in FAMILIES else Case(MODELS / name, *read_reference(name), ())


@pytest.mark.parametrize(
    ("name", "ranks"),
    sorted(
        {(name, 2) for name in EVERY_MODEL}
        | {(name, COUNTS[1 + index % 3]) for index, name in enumerate(EVERY_MODEL)}
        | {(name, ranks) for name in ("llama3.1", "deepseek-v3") for ranks in COUNTS}
    ),
)
def test_every_model_matches(compile_plan, name, ranks):
    case = case_of(name)
    run = assert_matches(compile_plan(case.folder, *F32, "--ranks", ranks), case)
    assert run.report["device"].endswith(f" x {ranks} ranks")


@pytest.mark.parametrize("name", EVERY_MODEL)
def test_a_layer_has_two_sums_at_most(name):
    text = call("attnc", case_of(name).folder, *F32, "--ranks", 2, "--emit", "plan")
    first, second = (
        re.findall(r"plan\.all_reduce .*model_layer = (\d+)", rank) for rank in text.split("-----")
    )
    assert first == second
    assert 1 <= max(map(first.count, first)) <= 2


def test_a_plan_of_format_2_still_runs():
    assert_matches(Plan(MODELS.parent / "plans/v2/ranks.bin", 2), case_of("mixtral"))


@pytest.mark.parametrize("level", LEVELS[:2])
def test_lower_levels_match(compile_plan, level):
    assert_matches(compile_plan("mixtral", level, *F32, "--ranks", 3), case_of("mixtral"))


@pytest.mark.parametrize("weights", ["f16", "bf16", "q8", "q6", "q5", "q4", "q3"])
def test_every_type_is_rounded_as_in_one_process(compile_plan, weights):
    prompt, _, logits = read_reference("llama3.1")
    flags = ("--weight-type", weights, "--kv-type", "f32")
    whole, sharded = (
        compile_plan("llama3.1", *flags, *more).run(prompt, 1, "--isa", "reference").logits
        for more in ((), ("--ranks", 3))
    )
    assert_close(sharded, whole)


@pytest.mark.parametrize("ranks", COUNTS)
def test_runs_chunks_and_threads_change_no_bit(compile_plan, ranks):
    plan = compile_plan("llama3.1", "--weight-type", "q4", "--ranks", ranks)
    expected = plan.run(random_tokens("llama3.1", 400), 10, "--chunk", 400)
    actual = plan.run(expected.tokens, 1, "--chunk", 37, "--threads", 2)
    np.testing.assert_array_equal(actual.logits, expected.logits)


@pytest.mark.parametrize(
    ("name", "ranks"), [("llama3.1", 8), ("mixtral-swa", 3), ("qwen3.5-moe", 2), ("deepseek-v4", 4)]
)
def test_batches_reuse_prefixes(compile_plan, tmp_path, name, ranks):
    case, batch = case_of(name), tmp_path / "batch.jsonl"
    known = len(case.continuation)
    prompts = [case.prompt + case.continuation[:count] for count in (0, 3, 5)]
    lines = [{"tokens": case.random_tokens(9), "max_tokens": 30}]
    lines += [{"tokens": p, "max_tokens": known + len(case.prompt) - len(p)} for p in prompts]
    batch.write_text("".join(json.dumps(line) + "\n" for line in lines))
    plan = compile_plan(case.folder, *F32, "--ranks", ranks)
    output = plan.call("--batch", batch, "--chunk", 50, "-t", 1, "--ignore-eos", *GREEDY)
    reports = [json.loads(line) for line in output.splitlines()][1:]
    for prompt, report in zip(prompts, reports, strict=True):
        assert prompt + report["tokens"] == case.prompt + case.continuation
    assert reports[-1]["timings"]["cached_tokens"] >= 64


@pytest.mark.parametrize(("name", "ranks"), [("llama3.1", 4), ("qwen3.5", 3)])
def test_a_draft_on_rank_0_gives_the_same_answer(compile_plan, name, ranks):
    case = case_of(name)
    plan = compile_plan(case.folder, *F32, "--ranks", ranks)
    run = assert_matches(plan, case, "--draft", compile_plan(case.folder, *F32).path)
    assert run.report["timings"]["accepted_tokens"] > 0
    flags = (plan.path, "--tokens", 3, "--draft", plan.path)
    assert "without --ranks" in refusal("attn-rt", *flags, launcher=plan.launcher)


def test_requests_in_turn_start_from_an_empty_cache(compile_plan, tmp_path):
    """The cache has room for one, and its pages are of several sizes."""
    case, batch = case_of("qwen3.5"), tmp_path / "batch.jsonl"
    prompts = [case.random_tokens(3), case.prompt, case.random_tokens(70), case.prompt]
    batch.write_text("".join(json.dumps({"tokens": prompt}) + "\n" for prompt in prompts))
    plan = compile_plan(case.folder, *F32, "--ranks", 3)
    peak = plan.generate(case.prompt, 12)[0]["peak_kv_bytes"]
    flags = ("--batch", batch, "-n", 12, "--ignore-eos", "--no-prefix-reuse", "-t", 1, *GREEDY)
    lines = plan.call(*flags, "--cache-memory", 1.1 * peak / 2**30).splitlines()
    assert [json.loads(line)["tokens"] for line in lines[1::2]] == [case.continuation] * 2


def test_only_rank_0_reads_what_is_piped_in(compile_plan):
    plan = compile_plan("llama3.1", *F32, "--ranks", 2)
    words = (*plan.launcher, TOOLS / "attn-rt", plan.path, "-p", "a", "--grammar", "/dev/stdin")
    command = f"""echo 'root ::= "the end"' | {shlex.join(map(str, words))}"""
    assert subprocess.check_output(command, shell=True, text=True, timeout=600).strip() == "the end"


def test_explain_and_info_agree_on_what_each_rank_holds(tmp_path):
    plan = tmp_path / "plan.bin"
    text = call("attnc", MODELS / "llama3.1", *F32, "--ranks", 2, "--explain", "-o", plan)
    whole = int(re.search(r"total\n +weights +(\d+)", text)[1])
    parts = [int(size) for size in re.findall(r"\n +\d +(\d+) bytes .* of weights", text)]
    assert len(parts) == 2
    assert all(0.48 * whole < part < 0.52 * whole for part in parts)
    # The embedding and three layers' two blocks each give 64 floats.
    assert f"{7 * 64 * 4} bytes (1.8 kB) for a token, in 7 all-reduces" in text
    assert json.loads(call("attn-rt", plan, "--info", "--json"))["ranks"] == 2


def test_the_wrong_number_of_ranks_is_refused(compile_plan):
    two, one = (compile_plan("llama3.1", *F32, *flags).path for flags in (("--ranks", 2), ()))
    assert "with mpirun -n 2" in refusal("attn-rt", two, "--tokens", 3)
    assert "with mpirun -n 2" in refusal("attn-serve", two, "--port", 0)
    for plan, message in ((two, "use mpirun -n 2"), (one, "compile it again with --ranks 3")):
        assert refusal("attn-rt", plan, "--tokens", 3, launcher=mpirun(3)).count(message) == 1


def test_a_host_with_another_plan_or_none_is_refused(compile_plan, tmp_path):
    ours = compile_plan("llama3.1", *F32, "--ranks", 2).path
    theirs = compile_plan("llama3.1", "--ranks", 2).path
    for other, message in ((theirs, "copy that one to every host"), (tmp_path / "none", "none")):
        second = (":", "-n", 1, TOOLS / "attn-rt", other, "--tokens", 3)
        notes = refusal("attn-rt", ours, "--tokens", 3, *second, launcher=mpirun(1))
        assert re.search(f"rank 1: .*{message}", notes)


@pytest.mark.parametrize("count", [0, -1, 257, "two"])
def test_a_bad_count_is_refused(count):
    assert "--ranks" in refusal("attnc", MODELS / "llama3.1", "--ranks", count, "--emit", "plan")
