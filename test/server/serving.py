"""Running attn-serve on loopback, and being its client."""

import http.client
import json
import os
import re
import socket
import subprocess
import threading
import time
from pathlib import Path

import openai
from prometheus_client.parser import text_string_to_metric_families

TOOLS = Path(os.environ.get("ATTNC_TOOLS") or Path(__file__).resolve().parents[2] / "build/bin")
SERVER = os.environ.get("ATTNC_SERVER") or TOOLS / "attn-serve"  # such as a sanitizer's build
MODELS = Path(__file__).resolve().parents[1] / "fixtures/models"
CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
# Only against hanging: nothing is expected to take nearly so long.
PATIENCE = 120
# With a context to match, it goes on for hours.
ENDLESS = {"prompt": [5], "max_tokens": 1_000_000, "ignore_eos": True, "temperature": 50}


def run(tool, *arguments, **options):
    command = [str(word) for word in (SERVER if tool == "attn-serve" else TOOLS / tool, *arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)


def attn_rt(plan, *flags):
    """The --json object of a greedy run."""
    done = run("attn-rt", plan, "--json", "--temperature", 0, "--threads", 1, *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def read_response(connection):
    """The status and the body of the next response on a socket."""
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


def parse_events(stream):
    events = []
    for event in stream.decode().removesuffix("\n\n").split("\n\n"):
        name, data = event.split("\n")
        events.append(json.loads(data.removeprefix("data: ")))
        assert name == f"event: {events[-1]['type']}"
    return events


class Server:
    def __init__(
        self, plan, *flags, key=None, environment=None, reads_log=True, threads=1, launcher=()
    ):
        command = [*launcher, SERVER, plan, "--port", 0, "--threads", threads, *flags]
        self.process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | (environment or {}),
        )
        self.expected_status = 0
        self.log = ""
        while not (found := re.search(r" at http://127\.0\.0\.1:(\d+)\n", self.log)):
            line = self.process.stderr.readline()
            assert line, self.log
            self.log += line
        self.reader = threading.Thread(target=self.read_log)
        if reads_log:
            self.reader.start()
        self.port = int(found[1])
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.client = openai.OpenAI(
            base_url=f"http://127.0.0.1:{self.port}/v1",
            api_key=key or "none",
            max_retries=0,
            timeout=PATIENCE,
            http_client=openai.DefaultHttpxClient(trust_env=False),  # never through a proxy
        )

    def read_log(self):
        for line in self.process.stderr:
            self.log += line

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.process.terminate()
        try:
            self.process.wait(0 if failure else PATIENCE)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        if self.reader.is_alive():
            self.reader.join()
        self.process.stderr.close()
        self.client.close()
        assert failure or self.process.returncode == self.expected_status, self.log

    def peak_bytes(self):
        """The most memory that the process has held."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE)

    def send(self, path, body):
        """The socket on which a POST has been sent."""
        data = json.dumps(body).encode()
        connection = self.connect()
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n"
        connection.sendall(head.encode() + data)
        return connection

    def request(self, method, path, body=None, headers=None):
        """The response, with its body as `data`."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, data, self.headers if headers is None else headers)
        response = connection.getresponse()
        response.data = response.read()
        connection.close()
        return response

    def post(self, path, body, status=200):
        response = self.request("POST", path, body)
        assert response.status == status, response.data
        return json.loads(response.data)

    def events(self, path, body):
        """The data of a stream whose events are named after their types."""
        response = self.request("POST", path, body | {"stream": True})
        assert response.status == 200, response.data
        return parse_events(response.data)

    def metrics(self):
        """By name without attn_, followed by any label's value, as in "requests_total stop"."""
        families = text_string_to_metric_families(self.request("GET", "/metrics").data.decode())
        return {
            " ".join([sample.name.removeprefix("attn_"), *sample.labels.values()]): sample.value
            for family in families
            for sample in family.samples
        }

    def wait_for(self, **expected):
        eventually(lambda: expected.items() <= self.metrics().items())
