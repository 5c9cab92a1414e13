"""Puts random ops into a model's graph, and checks that -O1 and -O2 give the logits of -O0."""

import random
import re
import struct
import subprocess
import sys
from array import array
from pathlib import Path

GRAPHS = 40
TOLERANCE = 1e-5
# An op with a contiguous activation as its result: the value, the op and the type.
ACTIVATION_OP = re.compile(r"  (%\w+) = attn\.(?!pack)(\w+) .* -> (<[^,>]*>)")


def extra_ops(rng, op, value, result, shape, earlier):
    """Lines that make `result` from `value`, and stand in the way of some rewrite."""
    unary = f"{shape} -> {shape}"
    if op == "mask":  # Anything else would make NaN of -infinity.
        return [f"{result} = attn.scale {value}, 0.75 : {unary}"]
    choices = [
        [f"{result} = attn.scale {value}, {rng.choice([-1.5, 0.5, 2.0])} : {unary}"],
        [f"{result} = attn.soft_cap {value}, 0.5 : {unary}"],
        [f"{result} = attn.contiguous {value} : {unary}"],
        [f"{result} = attn.add {value}, {rng.choice([*earlier, value])} : {shape}, {unary}"],
    ]
    if matrix := re.fullmatch(r"<\w x (\d+)>", shape):
        bias = f'{value}_bias = attn.weight "{result[1:]}.bias" : <{matrix[1]}>'
        add = f"{result} = attn.bias_add {value}, {value}_bias : {shape}, <{matrix[1]}> -> {shape}"
        choices.append([bias, add])
    return rng.choice(choices)


def mutate(source, rng):
    source = re.sub(r"\bb?f16\b", "f32", source)
    if rng.random() < 0.4:
        window = rng.choice(["{window = 3}", "{window = 3, chunked}"])
        source = source.replace("attn.mask %t, %seq", f"attn.mask %t, %seq {window}")
    lines = []
    values = {}
    for line in source.splitlines():
        match = ACTIVATION_OP.fullmatch(line)
        if not match:
            lines.append(line)
            continue
        result, op, shape = match.groups()
        earlier = values.setdefault(shape, [])
        if rng.random() < 0.2:
            lines.append(line.replace(result, f"{result}_plain", 1))
            lines += extra_ops(rng, op, f"{result}_plain", result, shape, earlier)
        else:
            lines.append(line)
        if op != "mask":
            earlier.append(result)
    return "\n".join(lines)


def logits(graph, level):
    plan, output = graph.with_suffix(".bin"), graph.with_suffix(".npy")
    subprocess.run(["attnc", graph, "--random-weights", f"-O{level}", "-o", plan], check=True)
    flags = ["--tokens", "1,5,9,3,7,2,8,4", "-n", "1", "-t", "1", "--chunk", "3"]
    subprocess.run(["attn-rt", plan, *flags, "--prompt-logits", output], check=True)
    data = output.read_bytes()
    (header_bytes,) = struct.unpack_from("<H", data, 8)
    return array("f", data[10 + header_bytes :])


def main():
    source, graph = Path(sys.argv[1]).read_text(), Path(sys.argv[2])
    for seed in range(GRAPHS):
        graph.write_text(mutate(source, random.Random(seed)))
        expected = logits(graph, 0)
        limit = TOLERANCE * max(map(abs, expected))
        for level in (1, 2):
            if not all(
                abs(a - b) < limit for a, b in zip(logits(graph, level), expected, strict=True)
            ):
                sys.exit(f"seed {seed}: -O{level} differs from -O0 on {graph}")


if __name__ == "__main__":
    main()
