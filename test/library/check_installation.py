"""Uses an installation on the real model, for scripts/test-full. Run it outside the checkout."""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from loopback import serve

PROMPT = "The capital of France is"
BASE_SYSTEM = r"(ld-linux.*|lib(c|m|resolv|gcc_s|stdc\+\+))\.so\..*"
GENERATE = f"""
import attn_rt, sys
model = attn_rt.Model(attn_rt.compile(sys.argv[1], "from-python.bin"))
assert "Paris" in model.chat("What is the capital of France?", temperature=0).text
print(attn_rt.__file__)
print(model.generate({PROMPT!r}, max_tokens=32, temperature=0), end="")
"""


def run(*command, **variables):
    environment = {"PATH": os.defpath} | variables
    return subprocess.check_output(
        list(map(str, command)), env=environment, text=True, stdin=subprocess.DEVNULL
    )


def check_python(model, expected, folder, **variables):
    module, text = run(sys.executable, "-c", GENERATE, model, **variables).split("\n", 1)
    assert Path(module).is_relative_to(folder), module
    assert text == expected, text


def check_self_contained(prefix, files, base_system=BASE_SYSTEM):
    for file in [*files, *prefix.rglob("_native*.so")]:
        for name, path in re.findall(r"(\S+) => (.*?)(?: \(0x.*)?$", run("ldd", file), re.M):
            carried = Path(path).resolve().is_relative_to(prefix)
            assert carried or re.fullmatch(base_system, name), f"{file} loads {name} from {path}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--self-contained", action="store_true")
    arguments = parser.parse_args()
    prefix = arguments.prefix.resolve()
    tools = prefix / "bin"
    assert {tool.name for tool in tools.iterdir()} == {"attn-opt", "attn-rt", "attn-serve", "attnc"}
    if arguments.self_contained:
        check_self_contained(prefix, [*tools.iterdir(), prefix / "lib/libattnrt.so"])

    run(tools / "attnc", arguments.model, "--emit", "attn", "-o", "model.mlir")
    assert "attn.attention" in run(tools / "attn-opt", "model.mlir")
    run(tools / "attnc", arguments.model, "-o", "plan.bin")
    flags = ("--prompt", PROMPT, "-n", 32, "--temperature", 0, "--json")
    text = json.loads(run(tools / "attn-rt", "plan.bin", *flags))["text"]
    assert "Paris" in text, text

    with serve(tools / "attn-serve", "plan.bin") as complete:
        assert complete(prompt=PROMPT, max_tokens=32, temperature=0)["choices"][0]["text"] == text

    example = Path(__file__).resolve().parents[2] / "examples/c/generate.c"
    flags = run(
        "pkg-config", "--cflags", "--libs", "attnrt", PKG_CONFIG_PATH=prefix / "lib/pkgconfig"
    )
    run("clang-22", example, *shlex.split(flags), f"-Wl,-rpath,{prefix}/lib", "-o", "generate")
    assert run("./generate", "plan.bin", PROMPT) == text + "\n"

    check_python(arguments.model, text, prefix, PYTHONPATH=prefix / "lib/python3/dist-packages")
    check_python(arguments.model, text, sys.prefix)  # what pip installed
    print(f"{prefix}: {PROMPT}{text!r}")


if __name__ == "__main__":
    main()
