"""Tokenizers, against the cases that were recorded from the `tokenizers` library; and the rest of
what turns text into ids and back."""

import json
import re

import pytest
from driver import TOOLS
from gguf_files import FIXTURES, complaint, read_tokenizer, with_tokenizer

CASES = 40
# The fixture has every letter with case where DeepSeek V2 lists most.
UNLISTED_LETTERS = (
    "[\u0560-\u0588\u10c7-\u10ff\u1c80-\u1c8a\u2d00-\u2d2d\ua790-\uab6d\U00010570-\U0001efff]"
)


def tokenize(plan, text):
    return json.loads(plan.call("--threads", 1, "--tokenize", f"--prompt={text}"))


def describe(plan):
    return json.loads(plan.call("--info", "--json"))


def recorded_cases(name):
    lines = (FIXTURES / "tokenizers" / f"{name}.jsonl").read_text().split("\n")
    cases = [json.loads(line) for line in lines if line]
    cases = [case for case in cases if case.get("text") and "\0" not in case["text"]]
    return [c for c in cases if not re.search(UNLISTED_LETTERS, c["text"])][:CASES]


@pytest.mark.parametrize(
    ("name", "model", "keys"),
    [
        ("llama3", "gpt2", {"pre": "llama-bpe", "bos_token_id": 480}),
        ("tekken", "gpt2", {"pre": "tekken", "bos_token_id": 480}),
        ("qwen", "gpt2", {"pre": "qwen2"}),
        ("smollm2", "gpt2", {"pre": "smollm"}),
        (
            "deepseek-v2",
            "gpt2",
            {"pre": "deepseek-llm", "bos_token_id": 480, "add_bos_token": True},
        ),
        ("deepseek-v3", "gpt2", {"pre": "deepseek-v3", "bos_token_id": 480, "add_bos_token": True}),
        ("llama2", "llama", {"bos_token_id": 1}),
        ("llama2", "llama", {"bos_token_id": 1, "scores": [-1000.0] * 483}),
    ],
)
def test_texts_get_the_ids_of_the_original(compile_file, name, model, keys):
    plan = compile_file(with_tokenizer(read_tokenizer(name), model, **keys))
    cases = recorded_cases(name)
    assert len(cases) == CASES
    for case in cases:
        start = [keys["bos_token_id"]] if "bos_token_id" in keys and not case["add_special"] else []
        assert tokenize(plan, case["text"]) == start + case["ids"], case["text"]


def test_gemma_4_has_merges_of_marked_text(compile_file):
    """Without its leading space, Llama 2's pipeline is the same."""
    spec = read_tokenizer("llama2")
    plan = compile_file(with_tokenizer(spec, "gemma4", bos_token_id=1))
    cases = [c for c in recorded_cases("llama2") if c["add_special"] and "<" not in c["text"]]
    assert len(cases) >= 10
    for case in cases:
        assert tokenize(plan, " " + case["text"]) == case["ids"], case["text"]


def test_the_file_says_what_surrounds_a_text(compile_file):
    spec = read_tokenizer("llama3")
    keys = {"pre": "llama-bpe", "bos_token_id": 480, "eos_token_id": 481}
    plan = compile_file(
        with_tokenizer(spec, "gpt2", **keys, add_bos_token=False, add_eos_token=True)
    )
    assert tokenize(plan, "a") == [spec["model"]["vocab"]["a"], 481]


def test_user_defined_pieces_are_spelt_with_spaces(compile_file):
    spec = read_tokenizer("llama2")
    spec["added_tokens"].append({"id": 480, "content": "   ", "special": False})
    plan = compile_file(with_tokenizer(spec, "llama", add_space_prefix=False))
    a = spec["model"]["vocab"]["a"]
    assert tokenize(plan, "a   a") == [a, 480, a]


@pytest.mark.parametrize(
    ("more", "stops"),
    [
        (["<|eom_id|>", "<|end|>"], [481, 7, 482, 483, 484]),
        (["<|return|>", "<|end|>"], [481, 7, 482, 483]),
    ],
)
def test_stop_tokens_are_found_by_id_and_by_name(compile_file, more, stops):
    spec = read_tokenizer("llama3")
    for index, content in enumerate(more):
        spec["added_tokens"].append({"id": 483 + index, "content": content, "special": True})
    model = with_tokenizer(spec, "gpt2", pre="llama-bpe", eos_token_id=481, eot_token_id=7)
    assert describe(compile_file(model))["stop_ids"] == stops


def test_the_template_and_the_defaults_are_used(compile_file):
    spec = read_tokenizer("qwen")
    template = "{{ bos_token }}{% for m in messages %}{{ m.content }}{{ pad_token }}{% endfor %}"
    model = with_tokenizer(spec, "gpt2", pre="qwen2", bos_token_id=481, padding_token_id=480)
    sampling = {"general.sampling.temp": 0.6, "general.sampling.top_k": 20}
    plan = compile_file(model.with_keys({"tokenizer.chat_template": template} | sampling))
    report = json.loads(plan.call("--chat", "-p", "a", "-n", 1, "--json", "--threads", 1))
    assert report["prompt_tokens"] == [481, spec["model"]["vocab"]["a"], 480]
    defaults = describe(plan)["sampling"]
    assert (defaults["temperature"], defaults["top_k"]) == (pytest.approx(0.6), 20)


@pytest.mark.parametrize(
    ("model", "keys", "says"),
    [
        ("gpt2", {"pre": "abacus"}, "'tokenizer.ggml.pre' is \"abacus\""),
        ("gpt2", {}, "'tokenizer.ggml.pre' is missing"),
        ("t5", {}, "'tokenizer.ggml.model' is \"t5\""),
    ],
)
def test_an_unknown_tokenizer_is_not_guessed_at(tmp_path, model, keys, says):
    path = with_tokenizer(read_tokenizer("qwen"), model, **keys).write(tmp_path / "model.gguf")
    said = complaint(TOOLS, path, "-o", tmp_path / "plan.bin", status=0)
    assert says in said
    assert "takes only token ids" in said
