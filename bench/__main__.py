"""The command line of scripts/bench."""

import argparse
import json
import os
import platform
import sys
from pathlib import Path
from typing import Any

from bench.context import Context
from bench.engine import Engine
from bench.peers import FORMATS, identify
from bench.process import BenchError, log
from bench.servers import Load
from bench.shapes import SHAPES
from bench.suites import SUITES
from bench.workload import Workload

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "attnc" / "bench"
MODEL = Path(os.environ.get("ATTNC_MODEL") or ROOT / "models/SmolLM2-135M-Instruct")


def count(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def physical_cores() -> int:
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    paths = [Path(siblings.format(cpu)) for cpu in os.sched_getaffinity(0)]
    return len({path.read_text() if path.exists() else path for path in paths})


def cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def parse_arguments() -> argparse.Namespace:
    suites = "\n".join(f"  {name:11} {suite.__doc__}" for name, suite in SUITES.items())
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Measures attnc and its peers in turn, and prints Markdown tables.",
        epilog=f"suites:\n{suites}\n\nexample:\n"
        "  scripts/bench dense --shape 135m --type q4 --peer llama.cpp/build/bin/llama-bench",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="+", choices=SUITES, metavar="SUITE")
    add("--peer", nargs="+", action="extend", type=Path, default=[], help="llama-bench programs")
    add("--shape", nargs="+", choices=SHAPES, default=[], help="default: the suite's own")
    add("--type", nargs="+", choices=FORMATS, default=[], help="weights; default: the suite's own")
    add("--only", nargs="+", default=[], metavar="ROW", help="of a suite whose rows have names")
    add("--threads", type=positive, default=physical_cores(), help="default: the physical cores")
    add("--rounds", type=positive, default=3, help="turns that each engine gets (3)")
    add("--repeat", type=positive, default=2, help="timed runs in a turn (2)")
    add("--prefill", type=positive, default=512, help="prompt tokens (512)")
    add("--decode", type=positive, default=64, help="decode steps (64)")
    add("--json", type=Path, default=CACHE / "results.json", help="default: %(default)s")
    add("--build", type=Path, default=ROOT / "build", help="the build folder")
    add("--cache", type=Path, default=CACHE, help="for models and plans; default: %(default)s")
    add = parser.add_argument_group("serving").add_argument
    add("--server", nargs="+", action="extend", type=Path, default=[], help="llama-server programs")
    add("--clients", type=positive, default=8, help="each sends --repeat requests in turn (8)")
    add("--prompt-tokens", type=positive, default=128, help="of each request (128)")
    add("--new-tokens", type=positive, default=128, help="of each request (128)")
    add = parser.add_argument_group("long").add_argument
    add("--depths", nargs="+", type=count, default=[0, 1024, 4096, 16384, 65536])
    add("--long-prompt", type=count, default=16384, help="prompt tokens; 0 skips (16384)")
    add("--plot", type=Path, help="draw the results of long or weights in this .svg or .png file")
    add = parser.add_argument_group("quality, recall, weights and neurons").add_argument
    add("--model", type=Path, default=MODEL, help="a real checkpoint; default: %(default)s")
    add(
        "--weights-of",
        nargs=2,
        action="append",
        type=Path,
        default=[],
        metavar=("MODEL", "F16.gguf"),
        help="for weights, in place of --model: a checkpoint, and the same for --peer to quantise",
    )
    add("--text-tokens", type=positive, help="default: the suite's own")
    add("--pass-keys", type=count, default=5, help="retrieval trials for each row (5)")
    add = parser.add_argument_group("speculation, with --model as the draft").add_argument
    add("--target", type=Path, help="a real checkpoint")
    add("--gguf", nargs=2, type=Path, default=[], metavar=("TARGET", "DRAFT"), help="for --server")
    parser.add_argument_group("gguf").add_argument(
        "--import",
        nargs="+",
        action="append",
        type=Path,
        default=[],
        dest="imports",
        metavar=("MODEL", "FILE"),
        help="a checkpoint, and GGUF files that were made from it",
    )
    add = parser.add_argument_group("deepseek").add_argument
    add("--deepseek-layers", type=positive, default=4, help="of V2-Lite's 27; one is dense (4)")
    add("--latent-depth", type=positive, default=8192, help="of V2-Lite's deep decode (8192)")
    add("--sparse-depth", type=positive, default=32768, help="of DSA against dense (32768)")
    return parser.parse_args()


def make_context(arguments: argparse.Namespace) -> Context:
    return Context(
        engine=Engine(arguments.build / "bin", arguments.cache, arguments.threads),
        peers=identify(arguments.peer, arguments.cache, arguments.threads),
        servers=identify(arguments.server, arguments.cache, arguments.threads),
        load=Load(
            arguments.clients, arguments.repeat, arguments.prompt_tokens, arguments.new_tokens
        ),
        limits_program=arguments.build / "bench/machine-limits",
        shape_names=arguments.shape,
        weight_types=arguments.type,
        only=arguments.only,
        work=Workload(arguments.prefill, arguments.decode, repeat=arguments.repeat),
        rounds=arguments.rounds,
        depths=sorted({0, *arguments.depths}),
        long_prompt=arguments.long_prompt,
        plot=arguments.plot,
        model_folder=arguments.model,
        target=arguments.target,
        ggufs=arguments.gguf,
        imports=[(model, file) for model, *files in arguments.imports for file in files],
        weights_of=[(model, gguf) for model, gguf in arguments.weights_of],
        text_tokens=arguments.text_tokens,
        pass_keys=arguments.pass_keys,
        deepseek_layers=arguments.deepseek_layers,
        latent_depth=arguments.latent_depth,
        sparse_depth=arguments.sparse_depth,
    )


def run_suites(arguments: argparse.Namespace) -> None:
    context = make_context(arguments)
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    tables: list[dict[str, Any]] = []
    saved = {"cpu": cpu_name(), "threads": arguments.threads, "arguments": sys.argv[1:]}
    print(
        f"{cpu_name()}, {arguments.threads} threads. Medians of the rounds, ± half their range.\n"
    )
    for name in arguments.suites:
        for table in SUITES[name](context):
            print(table.markdown(), flush=True)
            tables.append({"suite": name} | table.json())
            arguments.json.write_text(json.dumps(saved | {"tables": tables}, indent=2) + "\n")
    log(f"saved {arguments.json}")


if __name__ == "__main__":
    try:
        run_suites(parse_arguments())
    except (BenchError, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
