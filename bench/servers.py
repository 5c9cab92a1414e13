"""Running an OpenAI-compatible server on loopback, and loading it with streaming clients."""

import http.client
import json
import random
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from bench.process import BenchError, Command
from bench.random_models import FIRST_WORD

HOST = "127.0.0.1"
STARTUP_SECONDS = 300
SILENCE_SECONDS = 3600


@dataclass(frozen=True)
class Load:
    """Each client sends its next request as soon as its last is answered."""

    clients: int
    requests: int  # of each client
    prompt_tokens: int
    new_tokens: int


def _is_healthy(port: int) -> bool:
    try:
        with closing(http.client.HTTPConnection(HOST, port, timeout=5)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
    except OSError:
        return False


@contextmanager
def running(command: Command) -> Iterator[int]:
    """The server's port, once it is ready."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    words = [str(word) for word in (*command, "--host", HOST, "--port", port)]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as output,
        subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=output, stderr=output) as server,
    ):
        try:
            deadline = time.monotonic() + STARTUP_SECONDS
            while not _is_healthy(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    output.seek(0)
                    raise BenchError(f"{words[0]} did not start:\n{output.read()[-2000:]}")
                time.sleep(0.05)
            yield port
        finally:
            server.kill()


def _stream(port: int, route: str, body: dict[str, Any]) -> list[tuple[float, Any]]:
    """A greedy request's events, each with the seconds until it came. The last has the usage."""
    body = body | {"temperature": 0, "stream": True, "stream_options": {"include_usage": True}}
    with closing(http.client.HTTPConnection(HOST, port, timeout=SILENCE_SECONDS)) as connection:
        start = time.perf_counter()
        connection.request("POST", route, json.dumps(body), {"Content-Type": "application/json"})
        lines = [(time.perf_counter() - start, line) for line in connection.getresponse()]
    # Parsing waits until now, to leave the cores to the server.
    events = [(at, json.loads(line[5:])) for at, line in lines if line.startswith(b"data: {")]
    if not events or not events[-1][1].get("usage"):
        ending = b"".join(line for _, line in lines[-4:]).decode(errors="replace")
        raise BenchError(f"expected a stream that ends with its usage:\n{ending}")
    return events


def _complete(port: int, prompt: list[int], new_tokens: int) -> float:
    """Seconds to the first token. Checks that the server did all the work that was asked."""
    body = {"prompt": prompt, "max_tokens": new_tokens, "ignore_eos": True}
    events = _stream(port, "/v1/completions", body)
    usage = events[-1][1]["usage"]
    cached = usage.get("prompt_tokens_details", {}).get("cached_tokens", 0)
    if (usage["prompt_tokens"], usage["completion_tokens"], cached) != (len(prompt), new_tokens, 0):
        raise BenchError(f"expected {len(prompt)} + {new_tokens} tokens, none cached: {usage}")
    return next(at for at, event in events if event["choices"][0]["text"])


@dataclass(frozen=True)
class Answer:
    text: str
    tokens: int
    rate: float  # from the first token to the last


def chat(port: int, message: str, new_tokens: int) -> Answer:
    body = {"messages": [{"role": "user", "content": message}], "max_tokens": new_tokens}
    events = _stream(port, "/v1/chat/completions", body)
    deltas = [(at, event["choices"][0]["delta"]) for at, event in events if event["choices"]]
    pieces = [(at, delta["content"]) for at, delta in deltas if delta.get("content")]
    end, tokens = events[-1][0], events[-1][1]["usage"]["completion_tokens"]
    return Answer("".join(text for _, text in pieces), tokens, (tokens - 1) / (end - pieces[0][0]))


def measure_server(command: Command, vocabulary: int, load: Load) -> dict[str, float]:
    """Generated tokens a second, and the median and the longest wait for a first token."""
    draw = random.Random(0)
    # No two begin alike, so that no prefix can be reused.
    firsts = draw.sample(range(FIRST_WORD, vocabulary), load.clients * (load.requests + 1))
    rest = range(load.prompt_tokens - 1)
    prompts = [[first, *(draw.randrange(FIRST_WORD, vocabulary) for _ in rest)] for first in firsts]
    warm_up, timed = prompts[: load.clients], prompts[load.clients :]
    with running(command) as port, ThreadPoolExecutor(load.clients) as clients:
        list(clients.map(lambda prompt: _complete(port, prompt[:16], 4), warm_up))
        start = time.perf_counter()
        waits = list(clients.map(lambda prompt: _complete(port, prompt, load.new_tokens), timed))
        seconds = time.perf_counter() - start
    rate = len(timed) * load.new_tokens / seconds
    return {"rate": rate, "median wait": statistics.median(waits), "longest wait": max(waits)}
