"""The options of other servers' clients, the defaults that flags set, and what stays private."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from serving import CHAT, COMPLETIONS, Server, attn_rt

HELLO = [{"role": "user", "content": "Hello"}]
EOS, LETTER = 2, 100
VARIED = {"prompt": "Hi", "temperature": 50, "seed": 1, "ignore_eos": True, "max_tokens": 12}


def post(server, body, status=200):
    return server.post(CHAT if "messages" in body else COMPLETIONS, body, status)


def choice(server, body):
    return post(server, body)["choices"][0]


def forcing(token):
    return {"temperature": 0, "logit_bias": {str(token): 100}}


@pytest.mark.parametrize("stream", [False, True])
def test_an_echo_has_an_entry_for_a_stop_id_too(server, stream):
    prompt = [1, 50, 60, 70]
    scoring = {"model": "tiny", "echo": True, "logprobs": 1, **forcing(EOS)}
    answer = server.client.completions.create(prompt=prompt, max_tokens=1, stream=stream, **scoring)
    choices = [part.choices[0] for part in (answer if stream else [answer])]
    assert choices[-1].finish_reason == "stop"
    scored = server.client.completions.create(prompt=[*prompt, EOS], max_tokens=0, **scoring)
    expected = scored.choices[0].logprobs
    assert [token for each in choices for token in each.logprobs.tokens] == expected.tokens
    values = [value for each in choices for value in each.logprobs.token_logprobs]
    assert values == pytest.approx(expected.token_logprobs, abs=1e-5) and len(values) == 5


def test_prompt_logprobs_are_those_of_an_echo(server):
    prompt = [1, 50, 60, 70]
    echoed = choice(server, {"prompt": prompt, "max_tokens": 0, "echo": True, "logprobs": 2})
    found = choice(server, {"prompt": prompt, "max_tokens": 1, "prompt_logprobs": 2})
    assert found["prompt_logprobs"][0] is None and len(found["prompt_logprobs"]) == len(prompt)
    for i, place in list(enumerate(found["prompt_logprobs"]))[1:]:
        assert place[str(prompt[i])]["logprob"] == echoed["logprobs"]["token_logprobs"][i]
        ranked = sorted((e["rank"], e["decoded_token"]) for e in place.values() if e["rank"])
        assert ranked == list(enumerate(list(echoed["logprobs"]["top_logprobs"][i])[:2], 1))


def test_stop_token_ids_and_min_tokens(server):
    answer = post(server, {"prompt": "Hi", "stop_token_ids": [LETTER], **forcing(LETTER)})
    assert (answer["choices"][0]["text"], answer["choices"][0]["finish_reason"]) == ("", "stop")
    answer = post(server, {"messages": HELLO, "min_tokens": 5, **forcing(EOS)})
    assert answer["usage"]["completion_tokens"] == 6


def test_special_tokens_can_be_shown_or_end_the_text(server):
    body = {"prompt": "Hi", "max_tokens": 2, **forcing(1)}
    assert choice(server, body)["text"] == ""
    assert choice(server, body | {"skip_special_tokens": False})["text"] == "<s><s>"
    answer = post(server, body | {"stop": ["<s>"]})
    assert answer["choices"][0]["finish_reason"] == "stop"
    assert answer["usage"]["completion_tokens"] == 1


def test_llama_cpps_and_ollamas_names(server):
    body = {"prompt": "Hi", "temperature": 0}
    expected = choice(server, body | {"repetition_penalty": 5})["text"]
    theirs = {"repeat_penalty": 5, "cache_prompt": True, "keep_alive": "5m"}
    assert choice(server, body | theirs)["text"] == expected != choice(server, body)["text"]
    assert post(server, VARIED | {"max_tokens": -1})["usage"]["total_tokens"] == 1024


def test_a_template_gets_reasoning_effort_and_verbosity(plan, tmp_path):
    source = "{{ messages[0].content }}{{ raise_exception(reasoning_effort ~ '+' ~ verbosity) }}"
    (tmp_path / "t.jinja").write_text(source)
    with Server(plan, "--chat-template", tmp_path / "t.jinja") as server:
        body = {"messages": HELLO, "reasoning_effort": "high", "verbosity": "low"}
        assert "high+low" in post(server, body, 400)["error"]["message"]


def test_flags_set_the_defaults(plan, template, server):
    flags = ("--temperature", 50, "--seed", 1, "--ignore-eos", "-n", 12, "--system", "Be brief")
    with Server(plan, "--chat-template", template, *flags) as preset:
        assert choice(preset, {"prompt": "Hi"}) == choice(server, VARIED)
        changed = {"prompt": "Hi", "seed": 2, "max_tokens": 3}
        assert choice(preset, changed) == choice(server, VARIED | changed)
        for system in ("Be brief", "Be very thorough"):
            whole = {"messages": [{"role": "system", "content": system}, *HELLO], "max_tokens": 1}
            sent = {"messages": HELLO} if system == "Be brief" else whole
            counts = [post(*each)["usage"] for each in [(preset, sent), (server, whole)]]
            assert counts[0]["prompt_tokens"] == counts[1]["prompt_tokens"]


@pytest.mark.parametrize("role", ["user", "system", "tool"])
def test_a_special_token_in_a_message_stays_text(plan, template, server, role):
    def holds_eos(server, **more):
        body = {"messages": [{"role": role, "content": "x</s>y"}], "max_tokens": 1, **more}
        places = choice(server, body | {"prompt_logprobs": 0})["prompt_logprobs"]
        return any(str(EOS) in place for place in places[1:])

    body = {"messages": [{"role": role, "content": "x</s>y"}], "max_tokens": 1}
    raw = attn_rt(plan, "-p", f"{role}: x</s>y\nassistant:", "-n", 0)["prompt_tokens"]
    assert EOS in raw and post(server, body)["usage"]["prompt_tokens"] > len(raw)
    assert not holds_eos(server)
    # Whether to trust its clients is the operator's choice.
    post(server, body | {"trust_special_tokens": True}, 400)
    with Server(plan, "--chat-template", template, "--trust-special-tokens") as trusting:
        assert holds_eos(trusting)


@pytest.mark.parametrize("key", ["cache_salt", "prompt_cache_key"])
def test_a_salt_keeps_clients_apart(plan, key):
    def cached(salt):
        answer = post(server, {"prompt": [5] * 200, "max_tokens": 1, key: salt})
        return answer["usage"]["prompt_tokens_details"]["cached_tokens"]

    with Server(plan) as server:
        assert [cached(salt) > 0 for salt in ("a", "b", None, "a", None)] == [0, 0, 0, 1, 1]


def test_cached_tokens_do_not_tell_whether_a_guess_is_right(plan):
    with Server(plan) as server:
        post(server, {"prompt": [5] * 70 + [41, 42, 43, 9], "max_tokens": 1})
        guesses = [{"prompt": [5] * 70 + [guess, 8], "max_tokens": 1} for guess in (40, 41)]
        wrong, right = (post(server, guess)["usage"] for guess in guesses)
        assert wrong == right


def test_too_many_logprobs_are_refused_before_any_work(plan, template):
    body = {"messages": HELLO, "n": 128, "logprobs": True, "top_logprobs": 20, "ignore_eos": True}
    with Server(plan, "--chat-template", template, "--context", 4096) as server:
        error = post(server, body | {"max_tokens": 2000}, 400)["error"]
        assert "1048576" in error["message"] and server.metrics()["steps_total"] == 0

        post(server, body | {"max_tokens": 60, "logprobs": False, "top_logprobs": 0})  # the cache
        before = server.peak_bytes()
        response = server.request("POST", CHAT, body | {"max_tokens": 60})
        assert response.status == 200 and len(response.data) > 8e6
        assert server.peak_bytes() - before < 4 * len(response.data)


@pytest.mark.parametrize("path", [COMPLETIONS, CHAT])
def test_eight_prompts_that_cannot_fit_are_refused_in_little_memory(plan, template, path):
    text = "a b " * 2_000_000
    body = {"prompt": text} if path == COMPLETIONS else {"messages": [HELLO[0] | {"content": text}]}
    with (
        Server(plan, "--chat-template", template, "--context", 1024) as server,
        ThreadPoolExecutor(8) as pool,
    ):
        for answer in pool.map(lambda _: post(server, body, 400), range(8)):
            assert answer["error"]["code"] == "context_length_exceeded"
        assert server.peak_bytes() < 400e6


def test_health_fails_once_the_plan_is_overwritten(plan, compile_plan, tmp_path):
    served = shutil.copy(plan, tmp_path / "served.bin")
    with Server(served) as server:
        post(server, VARIED)
        shutil.copyfile(compile_plan("llama2"), served)
        health = server.request("GET", "/health")
        assert health.status == 503 and b"served.bin" not in health.data
        assert "served.bin" in post(server, VARIED, 500)["error"]["message"]
        assert server.request("GET", "/metrics").status == 200
    assert re.search(r"GET /health 503 .* failed: .*served\.bin", server.log)
