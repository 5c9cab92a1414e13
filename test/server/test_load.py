"""Many clients, clients that leave, and stopping."""

import http.client
import json
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from serving import (
    COMPLETIONS,
    ENDLESS,
    PATIENCE,
    Server,
    attn_rt,
    eventually,
    parse_events,
    read_response,
    run,
)

ROOMY = ("--context", 4_000_000, "--cache-memory", 2)


def test_64_clients_in_a_cache_too_small_for_them(plan, tmp_path):
    draw = random.Random(1)
    shared = [draw.randrange(3, 331) for _ in range(200)]
    requests = []
    for i in range(64):
        own = [draw.randrange(3, 331) for _ in range(draw.choice([1, 20, 100, 400]))]
        length = 900 if i % 3 == 0 else draw.choice([1, 8, 40, 40, 600])
        requests.append({"tokens": shared[: draw.randrange(200)] + own, "max_tokens": length})
    staying = [request for i, request in enumerate(requests) if i % 3 != 0]
    (tmp_path / "all.jsonl").write_text("\n".join(map(json.dumps, staying)))
    flags = ("--ignore-eos", "--temperature", 2, "--seed", 1, "--no-prefix-reuse", "--threads", 1)
    lines = run("attn-rt", plan, "--batch", tmp_path / "all.jsonl", *flags).stdout.splitlines()
    # It holds the longest request alone, or a few of the others.
    limit = 24 * attn_rt(plan, "--tokens", 1, "-n", 1)["peak_kv_bytes"]

    with Server(plan, "--cache-memory", limit / 2**30, "--chunk", 64) as server:
        server.process.send_signal(signal.SIGSTOP)  # so that all arrive at once
        connections = []
        for index, request in enumerate(requests):
            body = {"prompt": request["tokens"], "max_tokens": request["max_tokens"]}
            body |= {"ignore_eos": True, "temperature": 2, "seed": 1, "stream": index % 2 == 0}
            connections.append(server.send(COMPLETIONS, body))
        server.process.send_signal(signal.SIGCONT)

        def client(index):
            stream = index % 2 == 0
            with connections[index] as connection:
                if index % 3 == 0:  # leaves while it waits, or once its answer has begun
                    received = b""
                    while stream and b"data:" not in received:
                        assert (more := connection.recv(4096))
                        received += more
                    return None
                status, data = read_response(connection)
            assert status == 200, data
            parts = data.split(b"data: ")[1:-1] if stream else [data]
            found = server.metrics()
            assert found["kv_cache_active_bytes"] + found["kv_cache_reusable_bytes"] <= limit
            return "".join(json.loads(part)["choices"][0]["text"] for part in parts)

        with ThreadPoolExecutor(64) as pool:
            texts = [text for text in pool.map(client, range(64)) if text is not None]
        assert texts == [json.loads(line)["text"] for line in lines]

        server.wait_for(request_duration_seconds_count=64)
        found = server.metrics()
        assert found["requests_running"] == found["requests_waiting"] == 0
        assert found["kv_cache_active_bytes"] == found["requests_total failed"] == 0
        assert found["requests_total cancelled"] > 0 and found["cached_tokens_total"] > 0
        assert found["preemptions_total"] > 0
        # A page that had leaked would leave no room for this.
        whole = {"prompt": [5] * (24 * 64), "max_tokens": 1}
        assert server.request("POST", COMPLETIONS, whole).status == 200
        assert server.metrics()["kv_cache_reusable_bytes"] == limit
        assert server.request("POST", COMPLETIONS, whole | {"max_tokens": 2}).status == 400


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("prompt", [1, 500_000])
def test_a_client_that_leaves_frees_its_pages(plan, stream, prompt):
    with Server(plan, *ROOMY) as server:
        with server.send(COMPLETIONS, ENDLESS | {"stream": stream, "prompt": [5] * prompt, "n": 2}):
            eventually(lambda: server.metrics()["kv_cache_active_bytes"] > 0)
            # Meanwhile others are served, however long its prompt.
            assert server.client.completions.create(model="tiny", prompt="Hi").choices
        server.wait_for(**{"requests_total cancelled": 2}, kv_cache_active_bytes=0)


def test_a_full_queue_gets_429(plan):
    with Server(plan, *ROOMY, "--max-requests", 2) as server:
        with server.send(COMPLETIONS, ENDLESS), server.send(COMPLETIONS, ENDLESS):
            server.wait_for(requests_running=2)
            with pytest.raises(openai.RateLimitError) as refused:
                server.client.completions.create(model="tiny", prompt="Hi", stream=True)
            assert refused.value.response.headers["Retry-After"] == "1"
            assert server.request("GET", "/health").status == 200
        server.wait_for(**{"requests_total cancelled": 2, "http_responses_total 429": 1})
        # Nor does a request that is too large for the cache keep its places.
        too_large = ENDLESS | {"n": 2, "max_tokens": 3_999_999}
        assert server.request("POST", COMPLETIONS, too_large).status == 400
        assert server.metrics()["requests_total failed"] == 0
        assert len(server.client.completions.create(model="tiny", prompt="Hi", n=2).choices) == 2


def test_sigterm_lets_requests_finish_and_takes_no_more(plan):
    # With one token in a step, the others wait for the endless request.
    with Server(plan, *ROOMY, "--drain-seconds", PATIENCE, "--chunk", 1) as server:
        blocker = server.send(COMPLETIONS, ENDLESS)
        server.wait_for(requests_running=1)
        waiting = [server.send(COMPLETIONS, {"prompt": "Hi", "stream": s}) for s in (False, True)]
        idle = server.connect()
        server.wait_for(requests_waiting=2)
        server.process.terminate()
        assert idle.recv(1) == b""
        with pytest.raises(ConnectionRefusedError):
            server.connect()
        blocker.close()
        (status, whole), (_, streamed) = map(read_response, waiting)
        assert status == 200 and json.loads(whole)["usage"]["completion_tokens"] > 0
        assert streamed.endswith(b"data: [DONE]\n\n")
        assert server.process.wait(PATIENCE) == 0
    assert "without finishing" not in server.log


@pytest.mark.parametrize("seconds", [0, 86400])
def test_the_deadline_or_a_second_signal_ends_requests_with_an_error(plan, seconds):
    with Server(plan, *ROOMY, "--drain-seconds", seconds) as server:
        whole = server.send(COMPLETIONS, ENDLESS)
        stream = server.client.completions.create(
            model="tiny", prompt="Hi", stream=True, extra_body=ENDLESS
        )
        server.wait_for(requests_running=2)
        server.process.terminate()
        if seconds > 0:
            server.process.send_signal(signal.SIGINT)
        with pytest.raises(openai.APIError, match="the server stopped"):
            list(stream)
        assert read_response(whole)[0] == 503
        assert server.process.wait(PATIENCE) == 0
    assert "without finishing" in server.log


def test_agents_streams_are_never_silent_and_end_with_their_own_errors(plan, template):
    flags = ("--chat-template", template, "--drain-seconds", 0, "--chunk", 1)
    with Server(plan, *ROOMY, *flags) as server, server.send(COMPLETIONS, ENDLESS):
        server.wait_for(requests_running=1)  # with one token in a step, the others wait for it
        streams = []
        for path, key in [("/v1/messages", "messages"), ("/v1/responses", "input")]:
            body = {key: [{"role": "user", "content": "Hi"}], "stream": True}
            streams.append(http.client.HTTPResponse(server.send(path, body)))
            streams[-1].begin()
        beginnings = [
            b"".join(stream.readline() for _ in range(3 * events))
            for stream, events in zip(streams, (2, 3), strict=True)
        ]
        server.process.terminate()
        messages, responses = (
            parse_events(beginning + stream.read())
            for stream, beginning in zip(streams, beginnings, strict=True)
        )
    assert [event["type"] for event in messages[:2]] == ["message_start", "ping"]
    assert (messages[-1]["type"], messages[-1]["error"]["type"]) == ("error", "api_error")
    assert [event["type"] for event in responses[1:3]] == ["response.in_progress"] * 2
    assert [event["type"] for event in responses[-2:]] == ["error", "response.failed"]
    assert "the server stopped" in responses[-1]["response"]["error"]["message"]
