"""HTTP itself: framing, encodings, the log, and memory under many large bodies."""

import gzip
import json
import re
import socket
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from serving import CHAT, COMPLETIONS, Server, eventually, read_response

BODY = b'{"prompt": "Hi", "max_tokens": 3, "temperature": 0}'


def brotli(data):
    """One uncompressed meta-block and an empty last one, as RFC 7932 lays them out."""
    return ((len(data) - 1) << 4 | 1 << 20).to_bytes(3, "little") + data + b"\x03"


def text_of(data):
    return json.loads(data)["choices"][0]["text"]


@pytest.mark.parametrize(
    ("encoding", "encode"),
    [
        ("gzip", gzip.compress),
        ("GZIP", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:])),
        ("deflate", zlib.compress),
        ("br", brotli),
    ],
)
def test_a_compressed_body(server, encoding, encode):
    expected = text_of(server.request("POST", COMPLETIONS, BODY).data)
    headers = {"Content-Encoding": encoding}
    data = encode(BODY.rjust(50_000))
    for body in (data, (data[i : i + 7] for i in range(0, len(data), 7))):  # whole, and in chunks
        assert text_of(server.request("POST", COMPLETIONS, body, headers).data) == expected
    for damaged in (data[:-1], data + b"more", BODY):
        response = server.request("POST", COMPLETIONS, damaged, headers)
        assert response.status == 400 and f"not valid {encoding.lower()}" in response.data.decode()


def test_an_unknown_encoding_is_named(server):
    response = server.request("POST", COMPLETIONS, BODY, {"Content-Encoding": "zstd"})
    assert response.status == 415 and b"zstd" in response.data


def test_a_client_is_told_to_continue_only_if_its_body_is_wanted(server):
    head = "POST {} HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n"
    with server.connect() as connection:
        for _ in range(2):
            connection.sendall(head.format(COMPLETIONS, len(BODY)).encode())
            assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
            connection.sendall(BODY)
            assert read_response(connection)[0] == 200
    for path, length, status in [("/nothing", 5, b"404"), (COMPLETIONS, 1 << 30, b"413")]:
        with server.connect() as connection:
            connection.sendall(head.format(path, length).encode())
            assert connection.recv(100).split()[1] == status


def test_head_and_pipelined_requests(server):
    with server.connect() as connection:
        connection.sendall(
            b"HEAD /health HTTP/1.1\r\n\r\nGET /h%65alth?%zz HTTP/1.1\r\nConnection: close\r\n\r\n"
        )
        first, second, body = connection.makefile("rb").read().split(b"\r\n\r\n")
    assert body == b'{"status":"ok"}'
    for head in (first, second):
        assert head.startswith(b"HTTP/1.1 200 OK") and b"Content-Length: 15" in head


def test_a_request_that_arrives_byte_by_byte(server):
    head = f"POST {COMPLETIONS} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n{len(BODY):x};a=b\r\n"
    with server.connect() as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in head.encode() + BODY + b"\r\n0\r\nTrailer: yes\r\n\r\n":
            connection.sendall(bytes([byte]))
        assert read_response(connection)[0] == 200


def test_http_1_0_gets_a_stream_without_chunks(server):
    body = '{"prompt": "Hi", "stream": true}'
    with server.connect() as connection:
        head = f"POST {COMPLETIONS} HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall((head + body).encode())
        events = connection.makefile("rb").read().split(b"\r\n\r\n")[1]
    assert events.startswith(b"data: {") and events.endswith(b"data: [DONE]\n\n")


def test_the_log_has_a_line_for_each_request_and_no_secret(plan, template):
    with Server(plan, "--chat-template", template, "--api-key", "hush", key="hush") as server:
        messages = [{"role": "user", "content": "hush"}]
        usage = server.client.chat.completions.create(
            model="hush", messages=messages, max_tokens=2, extra_body={"ignore_eos": True}
        ).usage
        server.request("POST", CHAT + "?key=hush", {"messages": messages, "top_p": "hush"})
        server.request("GET", "/metrics", headers={"Authorization": "Bearer hush2"})
        for path in (b"/%0a%1b[2J\x9b", b"/\x1b[2J"):
            with server.connect() as connection:
                connection.sendall(b"GET " + path + b" HTTP/1.1\r\n\r\n")
                read_response(connection)
    lines = re.findall(r"^attn-serve: (.*) \d+\.\d{3}s(.*)$", server.log, re.MULTILINE)
    assert sorted(lines) == [
        ("- - 400", ""),
        ("GET /%0a%1b[2J\\x9b 401", ""),
        ("GET /metrics 401", ""),
        (f"POST {CHAT} 200", f" prompt={usage.prompt_tokens} cached=0 generated=2"),
        (f"POST {CHAT} 400", ""),
    ]
    assert "hush" not in server.log and "\x1b" not in server.log


@pytest.mark.parametrize("read_at_last", [False, True])
def test_a_log_that_nobody_reads_stops_nothing(plan, read_at_last):
    with Server(plan, reads_log=False) as server, server.connect() as connection:
        for _ in range(2000):
            connection.sendall(b"GET /" + b"\xff" * 99 + b" HTTP/1.1\r\n\r\n")
            assert read_response(connection)[0] == 404
        if read_at_last:
            server.reader.start()
            eventually(lambda: "lines were dropped" in server.log)


def test_many_large_bodies_wait_for_room(plan):
    """Each is 8 MB of text, and several times that as a million values."""
    body = b'{"prompt": "Hi", "metadata": [' + b'"words",' * 1_000_000 + b"0]}"
    with Server(plan) as server, ThreadPoolExecutor(16) as pool:
        before = server.peak_bytes()
        responses = pool.map(lambda _: server.request("POST", COMPLETIONS, body), range(16))
        assert {response.status for response in responses} == {200}
        assert server.peak_bytes() - before < 250e6


def test_slow_large_bodies_do_not_hold_up_small_ones(server):
    head = f"POST {COMPLETIONS} HTTP/1.1\r\nContent-Length: {8 << 20}\r\n\r\n".encode()
    slow = [server.connect() for _ in range(12)]
    for connection in slow:
        connection.sendall(head + b" " * 70_000)
    assert server.request("POST", COMPLETIONS, BODY).status == 200
    for connection in slow:
        connection.close()
    assert server.request("POST", COMPLETIONS, BODY.ljust(8 << 20)).status == 200
