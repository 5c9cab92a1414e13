"""Goes from a name to text with what pip installed, for scripts/test-full.

Run it with that environment's Python, outside the checkout. It downloads the model into ./home.
"""

import argparse
import importlib.util
import json
import os
import sys
from pathlib import Path

from check_installation import BASE_SYSTEM, check_self_contained, run
from loopback import serve

QUESTION = "What is the capital of France?"
CHAT = f"""
import attn_rt, sys
model = attn_rt.Model(sys.argv[1], weight_type="q8")
assert model.path == attn_rt.compile(sys.argv[1], weight_type="q8")
print(model.chat({QUESTION!r}, temperature=0), end="")
"""
NETWORK = ("HF_ENDPOINT", "HF_HUB_DOWNLOAD_TIMEOUT", "SSL_CERT_FILE", "https_proxy", "HTTPS_PROXY")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("--self-contained", action="store_true")
    arguments = parser.parse_args()
    prefix = Path(sys.prefix).resolve()
    package = Path(importlib.util.find_spec("attn_rt").origin).parent
    tools = ["attnc", "attn-opt", "attn-rt", "attn-serve"]
    if arguments.self_contained:
        # Python itself needs zlib, so a wheel may count on it.
        check_self_contained(prefix, [package / t for t in tools], BASE_SYSTEM + r"|libz\.so\.1")
        assert list(package.parent.glob("attn_rt-*.dist-info/licenses/third-party/libcurl4.txt"))
    for tool in tools:
        assert run(prefix / "bin" / tool, "--version")

    home = {"HOME": str(Path("home").absolute())}
    network = {name: os.environ[name] for name in NETWORK if name in os.environ}
    model = (arguments.name, "--weight-type", "q8")
    flags = ("--chat", "--prompt", QUESTION, "--temperature", 0, "--json")
    text = json.loads(run(prefix / "bin/attn-rt", *model, *flags, **home, **network))["text"]
    assert "Paris" in text, text

    offline = home | {"HF_HUB_OFFLINE": "1"}
    assert run(sys.executable, "-c", CHAT, arguments.name, **offline) == text
    os.environ.clear()
    os.environ.update(offline)
    with serve(prefix / "bin/attn-serve", *model) as complete:
        messages = [{"role": "user", "content": QUESTION}]
        answer = complete("/v1/chat/completions", messages=messages, temperature=0)
    assert answer["choices"][0]["message"]["content"] == text
    print(f"{prefix}: {QUESTION} {text!r}")


if __name__ == "__main__":
    main()
