"""attn-serve on a free loopback port."""

import json
import re
import subprocess
import urllib.request
from contextlib import contextmanager


@contextmanager
def serve(program, plan, *flags):
    """Gives a function from a request's route and fields to its answer."""
    command = [str(word) for word in (program, plan, "--port", 0, *flags)]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def complete(route="/v1/completions", /, **fields):
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(address[0] + route, json.dumps(fields).encode(), headers)
        with direct.open(request, timeout=600) as answer:
            return json.load(answer)

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = next((line for line in server.stderr if ": warning: " not in line), "")
            address = re.search(r"http://127\.0\.0\.1:\d+", line)
            assert address, line
            yield complete
        finally:
            server.terminate()
