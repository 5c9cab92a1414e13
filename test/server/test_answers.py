"""What the official client gets."""

import json

import numpy as np
import pytest
from serving import COMPLETIONS, MODELS, Server, attn_rt

HELLO = [{"role": "user", "content": "Hello"}]
VARIED = {"temperature": 50, "seed": 1, "extra_body": {"ignore_eos": True}}


def complete(server, prompt, **parameters):
    return server.client.completions.create(model="tiny", prompt=prompt, **parameters)


def chat(server, messages, **parameters):
    return server.client.chat.completions.create(model="tiny", messages=messages, **parameters)


def reference(name):
    """transformers' prompt, its greedy continuation, and log-probabilities along both."""
    found = json.loads((MODELS / name / "reference.json").read_text())
    logits = np.load(MODELS / name / "logits.npy").astype(np.float64)
    logprobs = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return found["prompt"], found["continuation"], logprobs


def test_models_and_health(server):
    (model,) = server.client.models.list()
    assert (model.id, model.object, model.max_model_len) == ("tiny", "model", 1024)
    assert server.client.models.retrieve("tiny") == model
    assert json.loads(server.request("GET", "/health").data) == {"status": "ok"}


@pytest.mark.parametrize("reuse", [True, False])
@pytest.mark.parametrize("name", ["llama3.1", "llama2"])
def test_greedy_text_is_the_command_lines(compile_plan, template, name, reuse):
    plan = compile_plan(name)
    story = "Once upon a time, " * 12
    flags = () if reuse else ("--no-prefix-reuse",)
    with Server(plan, "--chat-template", template, *flags) as server:
        for ending in ("there was", "there lived", "there lived"):
            expected = attn_rt(plan, "-p", story + ending, "-n", 20)
            answer = complete(server, story + ending, max_tokens=20, temperature=0)
            assert answer.choices[0].text == expected["text"]
            assert answer.choices[0].finish_reason == expected["finish_reason"]
            assert answer.usage.prompt_tokens == len(expected["prompt_tokens"])
            assert answer.usage.completion_tokens == len(expected["tokens"])
        cached = answer.usage.prompt_tokens_details.cached_tokens
        assert cached == (answer.usage.prompt_tokens - 1 if reuse else 0)

        messages, prompt = [], ""
        for turn, question in enumerate([story, "And then?"]):
            messages.append({"role": "user", "content": question})
            prompt += f"user: {question}\nassistant:"
            answer = chat(server, messages, max_tokens=10, temperature=0)
            text = answer.choices[0].message.content
            # attn-rt adds the <s> that the template writes.
            assert text == attn_rt(plan, "-p", prompt, "-n", 10)["text"]
            cached = answer.usage.prompt_tokens_details.cached_tokens
            assert (cached > 50) == (reuse and turn == 1)
            messages.append(answer.choices[0].message)
            prompt += f" {text}\n"


@pytest.mark.parametrize("name", sorted(folder.name for folder in MODELS.iterdir()))
def test_every_architecture_continues_a_reused_prefix_as_transformers_does(compile_plan, name):
    prompt, continuation, logprobs = reference(name)
    with Server(compile_plan(name)) as server:
        greedy = {"temperature": 0, "extra_body": {"ignore_eos": True}}
        complete(server, prompt[:-9], max_tokens=3, **greedy)
        answer = complete(server, prompt, max_tokens=len(continuation), logprobs=0, **greedy)
    assert answer.usage.prompt_tokens_details.cached_tokens > 0
    expected = [logprobs[len(prompt) - 1 + i, token] for i, token in enumerate(continuation)]
    np.testing.assert_allclose(answer.choices[0].logprobs.token_logprobs, expected, atol=2e-3)


def test_a_plan_without_a_tokenizer_answers_in_ids(compile_plan):
    prompt, continuation, _ = reference("qwen3")
    with Server(compile_plan("qwen3")) as server:
        parameters = {"max_tokens": len(continuation), "temperature": 0, "echo": True}
        whole = complete(server, prompt, **parameters).choices[0].text
        chunks = complete(server, prompt, stream=True, **parameters)
        streamed = "".join(chunk.choices[0].text for chunk in chunks)
    assert whole == streamed == ",".join(map(str, prompt + continuation))


def test_an_echo_scores_the_prompt(server):
    prompt, _, logprobs = reference("llama3.1")
    found = complete(server, prompt, max_tokens=0, echo=True, logprobs=3).choices[0].logprobs
    assert (found.token_logprobs[0], found.top_logprobs[0]) == (None, None)
    expected = logprobs[np.arange(len(prompt) - 1), prompt[1:]]
    np.testing.assert_allclose(found.token_logprobs[1:], expected, atol=2e-3)
    for row, top, token in zip(logprobs, found.top_logprobs[1:], found.tokens[1:], strict=False):
        np.testing.assert_allclose(list(top.values())[:3], np.sort(row)[:-4:-1], atol=2e-3)
        assert token in top


def test_offsets_count_characters(server, plan):
    letter = attn_rt(plan, "-p", "x", "-n", 0)["prompt_tokens"][-1]
    bias = {"logit_bias": {str(letter): 100}, "temperature": 0}
    choice = complete(server, "né à Paris", max_tokens=3, echo=True, logprobs=0, **bias).choices[0]
    tokens, offsets = choice.logprobs.tokens, choice.logprobs.text_offset
    assert choice.text == "né à Parisxxx"
    assert (tokens[0], offsets[0]) == ("<s>", 0)
    assert "bytes:\\xc3" in tokens
    for token, offset in zip(tokens[1:], offsets[1:], strict=True):
        assert token.startswith("bytes:") or choice.text[offset:].startswith(token)


def test_a_streamed_chat_is_the_whole_one_in_pieces(server):
    parameters = VARIED | {"max_completion_tokens": 60, "logprobs": True, "top_logprobs": 2, "n": 2}
    whole = chat(server, HELLO, **parameters)
    usage = {"stream_options": {"include_usage": True}}
    *chunks, last = chat(server, HELLO, stream=True, **usage, **parameters)
    assert (last.choices, last.usage.total_tokens) == ([], whole.usage.prompt_tokens + 120)
    assert {(c.id, c.object, c.usage) for c in chunks} == {(last.id, "chat.completion.chunk", None)}
    assert whole.choices[0].message.content != whole.choices[1].message.content
    for choice in whole.choices:
        first, *rest = (c.choices[0] for c in chunks if c.choices[0].index == choice.index)
        assert first.delta.role == choice.message.role == "assistant"
        assert "".join(piece.delta.content or "" for piece in rest) == choice.message.content
        assert [piece.finish_reason for piece in rest] == [None] * (len(rest) - 1) + ["length"]
        entries = choice.logprobs.content
        assert [entry for piece in rest for entry in piece.logprobs.content] == entries
        assert len(entries) == 60
        assert all(e.logprob <= e.top_logprobs[0].logprob <= 0 for e in entries)
        shown = b"".join(bytes(e.bytes) for e in entries if e.token not in ("<s>", "<unk>"))
        assert shown.decode(errors="replace") == choice.message.content

    with server.client.chat.completions.stream(
        model="tiny", messages=HELLO, **parameters
    ) as events:
        snapshot = events.until_done().current_completion_snapshot
    assert snapshot.choices[1].message.content == whole.choices[1].message.content


def test_several_prompts_stream_under_their_indices(server):
    prompts = ["one", "two", [7, 8]]
    texts = [""] * 3
    for chunk in complete(server, prompts, stream=True, **VARIED):
        texts[chunk.choices[0].index] += chunk.choices[0].text
    assert texts == [complete(server, prompt, **VARIED).choices[0].text for prompt in prompts]
    raw = server.request("POST", COMPLETIONS, {"prompt": "one", "stream": True})
    assert raw.headers["Content-Type"] == "text/event-stream"
    assert raw.data.endswith(b"\n\ndata: [DONE]\n\n")


def test_sampling_is_the_command_lines(server, plan):
    flags = ("--temperature", 3, "--top-k", 20, "--top-p", 0.9, "--min-p", 0.1, "--seed", 7)
    expected = attn_rt(plan, "-p", "Hi", "-n", 16, "--repetition-penalty", 1.5, *flags)
    more = {"top_k": 20, "min_p": 0.1, "repetition_penalty": 1.5}
    parameters = {"temperature": 3, "top_p": 0.9, "extra_body": more}
    assert complete(server, "Hi", seed=7, **parameters).choices[0].text == expected["text"]
    assert complete(server, "Hi", seed=-7, **parameters).choices[0].text != expected["text"]


def test_penalties_count_the_tokens_drawn(server):
    def drawn(**parameters):
        answer = complete(server, "Hi", max_tokens=80, temperature=0, logprobs=0, **parameters)
        return len(set(answer.choices[0].logprobs.tokens))

    assert drawn() < drawn(presence_penalty=2) < drawn(frequency_penalty=2)


@pytest.mark.parametrize("stream", [False, True])
def test_stop_strings_and_stop_ids(server, stream):
    text = complete(server, "Hi", max_tokens=40, **VARIED).choices[0].text
    stop = text[20:25]
    answer = complete(server, "Hi", max_tokens=40, stop=["never", stop], stream=stream, **VARIED)
    choices = [part.choices[0] for part in (answer if stream else [answer])]
    assert "".join(choice.text for choice in choices) == text[: text.index(stop)]
    assert choices[-1].finish_reason == "stop"

    ended = chat(server, HELLO, logit_bias={"2": 100}, logprobs=True).choices[0]
    assert (ended.message.content, ended.logprobs.content, ended.finish_reason) == ("", [], "stop")


def test_a_chat_without_a_limit_ends_with_the_context(server):
    answer = chat(server, HELLO, **VARIED)
    assert (answer.usage.total_tokens, answer.choices[0].finish_reason) == (1024, "length")


CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"z":1,"a":2}'}}


@pytest.mark.parametrize(
    ("messages", "more", "prompt"),
    [
        (
            [{"role": "user", "content": "{{ 7 * 7 }}{% if %}"}],
            {"chat_template_kwargs": {"speaker": "{{ bos_token }}"}},
            "user: {{ 7 * 7 }}{% if %}\n{{ bos_token }}:",
        ),
        (
            [{"role": "developer", "content": [{"type": "text", "text": t} for t in "ab"]}],
            {"add_generation_prompt": False},
            "system: a\nb\n",
        ),
        (
            [{"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "content": "ok"}],
            {},
            'assistant: \n{"name": "f", "arguments": {"z": 1, "a": 2}}tool: ok\nassistant:',
        ),
        (
            [{"role": "assistant", "tool_calls": [{"name": "f", "arguments": {"z": 10**30}}]}],
            {"add_generation_prompt": False},
            f'assistant: \n{{"name": "f", "arguments": {{"z": {10**30}}}}}',
        ),
        (
            [{"role": "assistant", "content": "Well"}],
            {"continue_final_message": True},
            "assistant: Well",
        ),
    ],
)
def test_messages_reach_the_template_as_data(server, messages, more, prompt):
    answer = chat(server, messages, max_tokens=1, logprobs=True, extra_body=more, temperature=0)
    expected = complete(server, prompt, max_tokens=1, logprobs=0, temperature=0)
    assert answer.usage.prompt_tokens == expected.usage.prompt_tokens
    logprob = answer.choices[0].logprobs.content[0].logprob
    assert [logprob] == expected.choices[0].logprobs.token_logprobs


def test_a_draft_changes_no_answer_and_its_guesses_are_counted(compile_plan):
    plan, found = compile_plan("llama3.1"), []
    for flags in (("--no-speculation",), ("--draft", plan)):
        with Server(plan, *flags) as server:
            options = {
                "max_tokens": 30,
                "seed": 1,
                "logprobs": 2,
                "extra_body": {"ignore_eos": True},
            }
            found.append(complete(server, "Once upon a time", **options).choices)
            metrics = server.metrics()
        assert metrics["drafted_tokens_total"] >= metrics["accepted_tokens_total"]
        assert (metrics["accepted_tokens_total"] > 0) == ("--draft" in flags)
    assert found[0] == found[1]
