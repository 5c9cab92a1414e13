"""Embedding models, against sentence-transformers."""

import json
import subprocess

import numpy as np
import pytest
from checkpoints import MODELS, read_reference, read_tensors
from comparison import assert_close, row_errors
from driver import F32, LEVELS, TOOLS, Plan, call
from embedders import CASES, EMBEDDERS, embed, write_embedder

QWEN = EMBEDDERS / "qwen3-last"
TEXTS = CASES["plain"]["texts"]


def attempt(tool, *arguments):
    command = [str(word) for word in (TOOLS / tool, *arguments)]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def refusal(tool, *arguments, status=1):
    done = attempt(tool, *arguments)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("name", CASES)
def test_embeddings_are_those_of_sentence_transformers(compile_plan, tmp_path, name):
    case = CASES[name]
    folder = write_embedder(tmp_path / "model", case["model"], case["files"])
    request = {"input": case["texts"]} | case["options"]
    for level in LEVELS if name in ("plain", "all modes") else ["-O2"]:
        found = embed(compile_plan(folder, level, *F32), tmp_path, request, "--chunk", 29)
        assert_close(found, np.array(case["embeddings"]))


@pytest.mark.parametrize("weights", ["bf16", "f16", "q8"])
def test_rounded_weights_stay_near(compile_plan, tmp_path, weights):
    found = embed(compile_plan(QWEN, "--weight-type", weights), tmp_path, {"input": TEXTS})
    assert row_errors(found, np.array(CASES["plain"]["embeddings"])).max() < 0.05


def test_a_kept_plan_of_format_2_still_embeds(tmp_path):
    case, plan = CASES["all modes after a prompt"], Plan(MODELS.parent / "plans/v2/embedder.bin")
    found = embed(plan, tmp_path, {"input": TEXTS} | case["options"])
    assert_close(found, np.array(case["embeddings"]))


def test_the_command_line_embeds_one_prompt(compile_plan):
    plan, text = compile_plan(QWEN, *F32), TEXTS[3]
    ids = ",".join(map(str, json.loads(plan.call("--tokenize", "-p", text))))
    for case, flags in [
        ("plain", ("-p", text)),
        ("plain", ("--tokens", ids)),
        ("named prompt", ("-p", text, "--prompt-name", "query")),
        ("dimensions", ("-p", text, "--dimensions", 7)),
        ("truncated", ("-p", text, "--truncate", "--context", 20)),
    ]:
        found = json.loads(plan.call("--embed", *flags))
        assert_close(np.array([found]), np.array(CASES[case]["embeddings"][3:]))
    assert "needs --embed" in refusal("attn-rt", plan.path, "-p", "a", "--truncate", status=2)


def test_a_generator_can_be_compiled_to_embed(compile_plan, tmp_path):
    """Its head turns the last hidden state into the logits of transformers."""
    prompt, _, logits = read_reference("llama-odd")
    plan = compile_plan("llama-odd", *F32, "--set", "pooling=lasttoken")
    state = embed(plan, tmp_path, {"input": prompt, "normalize": False})
    assert_close(state @ read_tensors("llama-odd")["lm_head.weight"].T, logits[[len(prompt) - 1]])


def test_printed_ir_gives_the_same_plan(compile_plan, tmp_path):
    call("attnc", QWEN, "--emit", "attn", "-o", tmp_path / "model.mlir")
    again = compile_plan(tmp_path / "model.mlir", "--checkpoint", QWEN)
    assert again.path.read_bytes() == compile_plan(QWEN).path.read_bytes()


def test_the_plan_tells_what_it_is(compile_plan):
    assert "24 dimensions, pooled by lasttoken, normalised" in compile_plan(QWEN).call("--info")
    assert "pooled by lasttoken, normalised" in call("attnc", QWEN, "--explain")
    info = json.loads(compile_plan(EMBEDDERS / "llama-all").call("--info", "--json"))["embedding"]
    assert (info["dimensions"], info["include_prompt"], info["normalize"]) == (96, False, False)


def test_neither_kind_of_model_passes_for_the_other(compile_plan, tmp_path):
    embedder, generator = compile_plan(QWEN).path, compile_plan("llama2").path
    for flags in [("-p", "a"), ("--perplexity", "-p", "a b c"), ("--bench",)]:
        assert "this is an embedding model" in refusal("attn-rt", embedder, *flags)
    assert "is an embedding model" in refusal("attn-rt", generator, "-p", "a", "--draft", embedder)
    assert "this model generates text" in refusal("attn-rt", generator, "--embed", "-p", "a")

    bare = write_embedder(tmp_path / "bare", "qwen3-last", {"modules.json": None})
    plan = tmp_path / "plan.bin"
    assert "saved without an output head" in attempt("attnc", bare, "-o", plan).stderr
    assert "warning" not in attempt("attnc", QWEN, "--set", "pooling=false", "-o", plan).stderr
    assert len(json.loads(call("attn-rt", plan, "-p", "a", "-n", 1, "--json"))["tokens"]) == 1


def modules(*types, path="1_Pooling"):
    entries = [{"type": f"sentence_transformers.models.{name}", "path": path} for name in types]
    return {"modules.json": [entries[0] | {"path": ""}, *entries[1:]]}


def config(**keys):
    return {"config.json": json.loads((QWEN / "config.json").read_text()) | keys}


def settings(**keys):
    return {"sentence_bert_config.json": keys}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (modules("Transformer", "Pooling", "Dense"), "models.Dense"),
        (modules("Transformer"), "there is no Pooling module"),
        (modules("Transformer", "Pooling", path="../elsewhere"), "within the checkpoint's"),
        ({"modules.json": {}}, "expected an array"),
        ({"1_Pooling/config.json": None}, "1_Pooling/config.json"),
        ({"1_Pooling/config.json": {"pooling_mode": "median"}}, "'pooling_mode' is \"median\""),
        ({"2_Normalize/config.json": {"module_input_name": "x"}}, "'module_input_name'"),
        ({"config_sentence_transformers.json": {"default_prompt_name": "q"}}, "key of 'prompts'"),
        (settings(do_lower_case=True), "'do_lower_case'"),
        (settings(max_seq_length=0), "'max_seq_length' is 0"),
        (settings(modality_config={"message": {}}), "chat template"),
        (settings(config_args={"is_causal": False}), "'config_args.is_causal'"),
        (config(is_causal=False), "'is_causal'"),
        (config(use_bidirectional_attention=True), "bidirectional attention is not supported"),
        (config(auto_map={"AutoModel": "modeling.Own"}), "--set auto_map=null"),
        (config(architectures=["Qwen3BidirectionalModel"]), "--set architectures=null"),
        (config(pooling="avg"), "'pooling' is \"avg\""),
    ],
)
def test_what_is_not_supported_is_refused_by_name(tmp_path, files, message):
    folder = write_embedder(tmp_path / "model", "qwen3-last", files)
    assert message in refusal("attnc", folder, "-o", tmp_path / "plan.bin")


def test_bad_requests_are_refused_by_name(compile_plan, tmp_path):
    requests = [
        ({}, "'input' is missing"),
        ({"input": []}, "empty"),
        ({"input": ["a", [1]]}, "'input[1]'"),
        ({"input": [[1], [2, 320]]}, "'input[1]': token 2"),
        ({"input": [1, "a"]}, "'input[1]'"),
        ({"input": ["a", "a b " * 50]}, "maximum context length is 64 tokens; 'truncate'"),
        ({"input": "a", "prompt": "a b " * 50, "truncate": True}, "maximum context length"),
        ({"input": "a", "dimensions": 25}, "'dimensions' is 25"),
        ({"input": "a", "prompt_name": "passage"}, "one of the model's: document, query"),
        ({"input": "a", "prompt_name": "query", "prompt": "b"}, "not both"),
        ({"input": [1], "prompt_name": "query"}, "taken as given"),
        ({"input": "a", "temperature": 1}, "'temperature'"),
    ]
    batch = tmp_path / "requests.jsonl"
    batch.write_text("".join(json.dumps(request) + "\n" for request, _ in requests))
    done = attempt("attn-rt", compile_plan(QWEN).path, "--batch", batch, "--context", 64)
    for line, (_, message) in zip(done.stdout.splitlines(), requests, strict=True):
        assert message in json.loads(line)["error"]["message"]


def test_other_models_gain_nothing(compile_plan):
    info = json.loads(compile_plan(MODELS / "deepseek-v3").call("--info", "--json"))
    assert (info["embedding"], info["prediction_layers"]) == (None, [])
