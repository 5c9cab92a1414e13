"""attn-rt --batch takes what the server takes."""

import json
import subprocess

import attn_rt
import pytest
from driver import TOOLS

USER = {"role": "user", "content": "Hi"}


@pytest.fixture(scope="module")
def model(plan):
    return attn_rt.Model(plan, threads=1)


def run(plan, lines, *flags):
    command = [str(word) for word in (TOOLS / "attn-rt", plan, "--batch", "-", "-t", 1, *flags)]
    text = "".join(json.dumps(line) + "\n" for line in lines)
    done = subprocess.run(command, input=text.encode(), capture_output=True, timeout=600)
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_a_line_has_its_own_options_over_the_flags(plan, model):
    lines = [{"prompt": "a"}, {"prompt": "a", "seed": 2, "n_predict": 9, "repeat_penalty": 3}]
    first, second = run(plan, lines, "--temperature", 50, "--seed", 1, "-n", 5)
    assert first["tokens"] == model.generate("a", temperature=50, seed=1, max_tokens=5).tokens
    options = {"temperature": 50, "seed": 2, "max_tokens": 9, "repetition_penalty": 3}
    assert second["tokens"] == model.generate("a", **options).tokens


def test_a_line_gets_its_id_back_even_if_it_fails(plan):
    lines = [
        {"id": [2**70 + 1], "prompt": "a", "label": 3},
        {"id": "b", "custom_id": 7, "prompt": 5},
    ]
    good, bad = run(plan, lines, "-n", 1)
    assert (good["id"], bad["id"], bad["custom_id"], bad["error"]["line"]) == (
        [2**70 + 1],
        "b",
        7,
        2,
    )


@pytest.mark.parametrize(
    "key", ["typical_p", "sampling_params", "guided_choice", "enable_thinking", "options"]
)
def test_what_would_change_the_answer_is_refused(plan, key):
    [out] = run(plan, [{"prompt": "a", key: {"temperature": 1}}])
    assert f"'{key}'" in out["error"]["message"] and "not supported" in out["error"]["message"]


def test_other_spellings_of_a_message_reach_the_template(plan, model):
    spellings = [
        [{"role": "developer", "content": "s"}, {"role": "User", "content": "Hi"}],
        [{"from": "system", "value": "s"}, {"from": "human", "value": "Hi"}],
        [USER | {"content": [{"type": "text", "text": "Hi"}]}],
    ]
    lines = [{"messages": messages} for messages in spellings]
    lines[2]["system"] = "s"
    expected = model.encode("[system]s;[user]Hi;[assistant]")
    assert [out["prompt_tokens"] for out in run(plan, lines, "-n", 0)] == [expected] * 3


def test_the_flags_system_message_is_for_conversations_without_one(plan, model):
    lines = [{"messages": [USER]}, {"messages": [{"role": "system", "content": "own"}, USER]}]
    assert [out["prompt_tokens"] for out in run(plan, lines, "-n", 0, "--system", "flag")] == [
        model.encode(f"[system]{text};[user]Hi;[assistant]") for text in ("flag", "own")
    ]


def test_openais_batch_form_gets_its_own_answers(plan, model):
    options = {"temperature": 50, "seed": 3, "max_tokens": 6}
    bodies = [
        ("/v1/chat/completions", {"model": "m", "messages": [USER], **options}),
        ("/v1/completions", {"prompt": ["a", "b"], **options}),
        ("/v1/completions", {"prompt": "a", "label": 3}),
        ("/v1/embeddings", {"input": "a"}),
    ]
    lines = [
        {"custom_id": f"job-{i}", "method": "POST", "url": url, "body": body}
        for i, (url, body) in enumerate(bodies)
    ]
    outputs = chat, both, unknown, elsewhere = run(plan, lines)
    assert [out["custom_id"] for out in outputs] == ["job-0", "job-1", "job-2", "job-3"]
    assert (chat["error"], chat["response"]["status_code"]) == (None, 200)
    reply = chat["response"]["body"]
    assert (reply["object"], reply["model"]) == ("chat.completion", "m")
    assert reply["choices"][0]["message"]["content"] == model.chat("Hi", **options).text
    assert [choice["text"] for choice in both["response"]["body"]["choices"]] == [
        model.generate(prompt, **options).text for prompt in "ab"
    ]
    assert (unknown["response"], unknown["error"]["code"]) == (None, "unsupported_parameter")
    assert "/v1/embeddings" in elsewhere["error"]["message"]
