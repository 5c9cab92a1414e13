"""/tokenize and /detokenize, against what the tokenizers library gave."""

import json
import shutil

import pytest
from serving import CHAT, MODELS, Server

RECORDED = MODELS.parent / "tokenizers"


@pytest.fixture(scope="module")
def llama(compile_plan, tmp_path_factory):
    """A server with a SentencePiece tokenizer, and the cases that were recorded for that."""
    folder = tmp_path_factory.mktemp("llama")
    shutil.copy(RECORDED / "llama2.json", folder / "tokenizer.json")
    config = json.loads((MODELS / "llama3.1/config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"vocab_size": 1024}))
    lines = (RECORDED / "llama2.jsonl").read_text().split("\n")[:40]
    with Server(compile_plan(folder, "--random-weights"), "--context", 8) as server:
        yield server, [json.loads(line) for line in lines]


def test_vllms_form(llama):
    server, cases = llama
    for case in cases:
        body = {"model": "any", "prompt": case["text"]}
        if not case["add_special"]:
            body["add_special_tokens"] = False
        found = server.post("/tokenize", body)
        assert (found["tokens"], found["count"]) == (case["ids"], len(case["ids"]))
        assert found["max_model_len"] == 8
        assert server.post("/detokenize", {"tokens": case["ids"]})["prompt"] == case["decoded"]


def test_llama_cpps_form(llama):
    server, cases = llama
    for case in cases:
        body = {"content": case["text"]} | ({"add_special": True} if case["add_special"] else {})
        assert server.post("/tokenize", body)["tokens"] == case["ids"]
        assert server.post("/detokenize", {"tokens": case["ids"]})["content"] == case["decoded"]


def test_pieces_spell_the_text(server):
    tokens = server.post("/tokenize", {"content": "né</s>", "with_pieces": True})["tokens"]
    assert [token["piece"] for token in tokens] == ["n", [0xC3], [0xA9], "</s>"]
    assert tokens[-1]["id"] == 2
    found = server.post("/tokenize", {"prompt": "the end", "return_token_strs": True})
    assert "".join(found["token_strs"]) == "<s>the end"
    assert len(found["token_strs"]) == found["count"]


def test_messages_give_the_ids_of_the_chats_prompt(server):
    body = {"messages": [{"role": "user", "content": "x</s>y"}], "add_generation_prompt": False}
    ids = server.post("/tokenize", body | {"add_special_tokens": False})["tokens"]
    answer = server.post(CHAT, body | {"max_tokens": 0, "prompt_logprobs": 0})
    assert ids[1:] == [int(*place) for place in answer["choices"][0]["prompt_logprobs"][1:]]
    assert 2 not in ids
    assert server.post("/detokenize", {"tokens": ids})["prompt"] == "<s>user: x</s>y\n"
    body["messages"][0]["content"] = "word " * 2000
    assert server.post("/tokenize", body)["count"] > 2000  # beyond the context


@pytest.mark.parametrize(
    ("path", "body", "param"),
    [
        ("/tokenize", {}, "prompt"),
        ("/tokenize", {"prompt": [1]}, "prompt"),
        ("/tokenize", {"prompt": "a", "add_special": True}, "add_special"),
        ("/tokenize", {"content": "a", "parse_special": False}, "parse_special"),
        ("/tokenize", {"messages": [{"role": "user"}]}, "messages[0].content"),
        ("/tokenize", {"prompt": "~ " * (1 << 20)}, None),
        ("/detokenize", {"tokens": "1"}, "tokens"),
        ("/detokenize", {"tokens": [1, 331]}, "tokens[1]"),
    ],
    ids=range(8),
)
def test_refusals(server, path, body, param):
    assert server.post(path, body, 400)["error"]["param"] == param
