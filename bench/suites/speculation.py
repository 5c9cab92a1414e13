import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import cycle, islice
from statistics import geometric_mean, median

from bench.context import Context
from bench.process import BenchError, Command, log
from bench.prompts import COPYING, PROMPTS, PROSE
from bench.report import RATE, RATIO, Column, Table
from bench.servers import Answer, Load, chat, running
from bench.workload import interleave

PLAIN, LOOKUP, DRAFT = "Plain", "Default", "With the draft"
CROWD = 32
LONGEST_PROMPT = 256
MESSAGES = [(kind, message) for kind, messages in PROMPTS.items() for message in messages]


def _commands(context: Context) -> dict[str, Command]:
    if context.target is None:
        raise BenchError("this suite needs --target, a larger checkpoint of --model's family")
    if context.servers and not context.ggufs:
        raise BenchError("--server needs --gguf here: the target's and the draft's F16 files")
    engine = context.engine
    target, draft = (engine.plan(m, "--weight-type", "q4") for m in (context.target, context.model))
    commands: dict[str, Command] = {
        PLAIN: engine.server(target),
        LOOKUP: engine.server(target, speculates=True),
        DRAFT: [*engine.server(target, speculates=True), "--draft", draft],
    }
    load = Load(1, 1, LONGEST_PROMPT, context.work.decode)
    for peer in context.servers:
        target, draft = (peer.quantised(source, "Q4_0") for source in context.ggufs)
        commands[peer.name] = [*peer.server(target, load), *peer.draft_flags(draft)]
    return commands


def _ask_in_turn(ports: dict[str, int], message: str, new_tokens: int) -> dict[str, Answer]:
    answers = {name: chat(port, message, new_tokens) for name, port in ports.items()}
    log(", ".join(f"{name} {answer.rate:.1f}" for name, answer in answers.items()))
    if len({answers[name].text for name in (PLAIN, LOOKUP, DRAFT)}) > 1:
        raise BenchError(f"speculation changed the answer to {message!r}")
    return answers


def _alone(ports: dict[str, int], new_tokens: int) -> Table:
    peers = [name for name in ports if name not in (PLAIN, LOOKUP, DRAFT)]
    table = Table(
        f"Speculation: {len(MESSAGES)} chat prompts, up to {new_tokens} greedy tokens each",
        [
            Column("Prompts"),
            Column("Plain, tokens/s", RATE),
            Column(LOOKUP, RATIO),
            Column(DRAFT, RATIO),
            *(Column(f"{name} with the draft, tokens/s", RATE) for name in peers),
            *(Column(f"Ours against {name}", RATIO) for name in peers),
        ],
        "Geometric means of the rates from the first token to the last, as one client sees them. "
        "The servers take turns at each prompt. Both models are q4, and the peers' Q4_0.",
    )
    answers = [(kind, _ask_in_turn(ports, message, new_tokens)) for kind, message in MESSAGES]
    groups = {kind: [kind] for kind in PROMPTS if kind not in COPYING}
    groups |= {" and ".join(COPYING): list(COPYING), "all": list(PROMPTS)}
    for title, kinds in groups.items():
        group = [answer for kind, answer in answers if kind in kinds]
        rate = {name: geometric_mean(answer[name].rate for answer in group) for name in ports}
        table.add(
            f"{title} ({len(group)})",
            rate[PLAIN],
            rate[LOOKUP] / rate[PLAIN],
            rate[DRAFT] / rate[PLAIN],
            *(rate[name] for name in peers),
            *(rate[DRAFT] / rate[name] for name in peers),
        )
    return table


def _crowd_rate(port: int, new_tokens: int) -> dict[str, float]:
    messages = [message for _, message in islice(cycle(MESSAGES), CROWD)]
    with ThreadPoolExecutor(CROWD) as clients:
        start = time.perf_counter()
        answers = list(clients.map(lambda message: chat(port, message, new_tokens), messages))
        return {"rate": sum(answer.tokens for answer in answers) / (time.perf_counter() - start)}


def _crowd(ports: dict[str, int], new_tokens: int, rounds: int) -> Table:
    table = Table(
        f"Speculation: {CROWD} clients at once",
        [Column("attn-serve"), Column("Tokens/s", RATE), Column("Against plain", RATIO)],
        "The same prompts, which are in the cache by now, so that nearly all the time is decoding.",
    )
    ours = {name: partial(_crowd_rate, ports[name], new_tokens) for name in (PLAIN, LOOKUP, DRAFT)}
    results = interleave(ours, rounds)
    for name, result in results.items():
        table.add(name, result["rate"], result["rate"].median / results[PLAIN]["rate"].median)
    return table


def speculation(context: Context) -> Iterator[Table]:
    """Decoding real prompts with lookup and with a draft, against plain decoding and the peers."""
    with ExitStack() as servers:
        commands = _commands(context)
        ports = {name: servers.enter_context(running(commands[name])) for name in commands}
        for port in ports.values():
            chat(port, "Count to ten.", 8)  # brings the weights into memory
        yield _alone(ports, context.work.decode)
        yield _crowd(ports, context.work.decode, context.rounds)


def lookup(context: Context) -> Iterator[Table]:
    """The default against plain decoding on prose, where lookup finds least."""
    new_tokens, engine = context.work.decode, context.engine
    plan = engine.plan(context.target or context.model, "--weight-type", "q4")
    table = Table(
        f"Lookup on prose: up to {new_tokens} greedy tokens for each prompt",
        [Column("Prompts"), Column("Pairs of answers", "{}"), Column("Against plain", RATIO)],
        "Medians of the pairs' ratios, since a single one is mostly the machine's noise.",
    )
    with running(engine.server(plan)) as plain, running(engine.server(plan, True)) as default:
        for kind in PROSE:
            ratios = [
                chat(default, message, new_tokens).rate / chat(plain, message, new_tokens).rate
                for message in PROMPTS[kind] * context.rounds
            ]
            table.add(kind, len(ratios), median(ratios))
    yield table
