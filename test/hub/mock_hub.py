"""A hub on loopback, with faults to order. As on the real one, large files come from elsewhere."""

import hashlib
import json
import re
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit

MODELS = Path(__file__).resolve().parents[1] / "fixtures/models"
NAME = "org/Tiny-0.1B"
WEIGHTS = "model.safetensors"
PAGE = 4


def checkpoint(fixture="llama3.1"):
    """A repository's files: a fixture's, whose logits no download needs, and a template."""
    files = {path.name: path.read_bytes() for path in (MODELS / fixture).iterdir()}
    template = b"{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}[assistant]"
    return files | {"chat_template.jinja": template, "README.md": b"# Tiny"}


def is_large(name):
    return name.endswith((".safetensors", ".gguf"))


def hash_of(name, data):
    if is_large(name):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


@dataclass
class Seen:
    server: str  # "hub" or "storage"
    path: str
    headers: dict


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def begin(self, status, length, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content_Length": length}).items():
            if value is not None:
                self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def reply(self, status, body=b"", **headers):
        self.begin(status, len(body), **headers)
        if self.command == "GET":
            self.wfile.write(body)

    def begin_file(self, data, sized=True, **headers):
        """Honours a range, and gives the bytes that are to follow."""
        start = int(re.sub(r"\D", "", self.headers.get("Range", "0")))
        if start:
            headers["Content_Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        self.begin(206 if start else 200, len(data) - start if sized else None, **headers)
        return data[start:] if self.command == "GET" else b""

    def do_GET(self):  # noqa: N802
        self.server.hub.answer(self)

    do_HEAD = do_GET  # noqa: N815


class MockHub:
    def __init__(self, tls=None):
        self.commits = {}
        self.references = {}
        self.seen = []
        self.faults = defaultdict(list)  # by file, or "revision" or "tree"; each is used once
        self.token = None
        self.edit_entry = lambda entry: entry
        self.servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        if tls:
            self.servers[0].socket = tls.wrap_socket(self.servers[0].socket, server_side=True)
        self.endpoint = f"http{'s' if tls else ''}://127.0.0.1:{self.servers[0].server_port}"
        self.storage = f"http://127.0.0.1:{self.servers[1].server_port}"
        for server in self.servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()

    def close(self):
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def publish(self, files, revision="main"):
        commit = hashlib.sha1(b"%d" % len(self.commits)).hexdigest()
        self.commits[commit] = files
        self.references |= {revision: commit, commit: commit, commit[:8]: commit}
        return commit

    def fetched(self):
        """The files that were asked of the hub, in order."""
        paths = [seen.path for seen in self.seen if seen.server == "hub"]
        return [unquote(path.split("/", 5)[5]) for path in paths if "/resolve/" in path]

    def ranges(self):
        return [seen.headers.get("Range") for seen in self.seen if seen.server == "storage"]

    def answer(self, request):
        server = "hub" if request.server is self.servers[0] else "storage"
        self.seen.append(Seen(server, request.path, dict(request.headers)))
        url = urlsplit(request.path)
        if server == "storage":
            _, commit, name = unquote(url.path).split("/", 2)
            return self.send_file(request, commit, name)
        match = re.fullmatch(rf"(?:/api/models)?/{NAME}(?:/(\w+)/([^/]+)/?(.*))?", url.path)
        allowed = not self.token or request.headers["Authorization"] == f"Bearer {self.token}"
        if not match or not allowed:
            return request.reply(401, b'{"error": "no"}', X_Error_Code="RepoNotFound")
        route, name = match[1] or "revision", unquote(match[3] or "")
        commit = self.references.get(unquote(match[2] or "main"))
        if not commit:
            return request.reply(404, X_Error_Code="RevisionNotFound")
        files = self.commits[commit]
        if route == "revision":
            info = {"id": NAME, "sha": commit, "siblings": [{"rfilename": f} for f in files]}
            return self.send(request, route, json.dumps(info).encode())
        if route == "tree":
            return self.send_page(request, files, int(parse_qs(url.query).get("cursor", [0])[0]))
        if name not in files:
            return request.reply(404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
        if not is_large(name):
            return self.send_file(request, commit, name)
        return request.reply(302, b"Go", Location=f"{self.storage}/{commit}/{quote(name)}")

    def send_file(self, request, commit, name):
        data = self.commits[commit][name]
        self.send(request, name, data, ETag=f'"{hash_of(name, data)}"', X_Repo_Commit=commit)

    def send_page(self, request, files, first):
        entries = [{"type": "directory", "oid": "0" * 40, "size": 0, "path": f"folder{first}"}]
        for name, data in sorted(files.items())[first : first + PAGE]:
            content = {"oid": hash_of(name, data), "size": len(data)}
            entry = {"type": "file", "path": name} | content
            if is_large(name):
                entry |= {"oid": "1" * 40, "lfs": content | {"pointerSize": 130}}
            entries.append(self.edit_entry(entry))
        link = f"{self.endpoint}{urlsplit(request.path).path}?recursive=true&cursor={first + PAGE}"
        more = f'<{link}>; rel="next"' if first + PAGE < len(files) else None
        self.send(request, "tree", json.dumps(entries).encode(), Link=more)

    def send(self, request, name, data, **headers):
        if self.faults[name]:
            self.faults[name].pop(0)(request, data)
        else:
            request.wfile.write(request.begin_file(data, **headers))


# Faults. Each answers a request for some data.


def refusal(status, **headers):
    return lambda request, _: request.reply(status, b"<h1>No</h1>", **headers)


def cut(count, sized=True):
    def fault(request, data):
        request.wfile.write(request.begin_file(data, sized)[:count])
        request.close_connection = True

    return fault


def changed(change):
    return lambda request, data: request.wfile.write(request.begin_file(change(data)))


def whole(request, data):
    request.reply(200, data)


def misplaced(request, data):
    request.reply(206, data[1:], Content_Range=f"bytes 1-{len(data) - 1}/{len(data)}")


class Stall:
    """Sends the first bytes, and the rest once it is released."""

    def __init__(self, count):
        self.count, self.reached, self.released = count, threading.Event(), threading.Event()

    def __call__(self, request, data):
        rest = request.begin_file(data)
        request.wfile.write(rest[: self.count])
        self.reached.set()
        self.released.wait(120)
        request.wfile.write(rest[self.count :])
