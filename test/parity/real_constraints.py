"""usage: real_constraints.py CHECKPOINT

Has a real model write 1,000 answers at temperature 1.3, and checks each with jsonschema.
"""

import itertools
import json
import sys
import tempfile
from pathlib import Path

from driver import call
from schemas import SCHEMAS, check

WANTED = 1000
CHOICES = 16


def main(checkpoint):
    finished, cut, seeds = 0, 0, itertools.count(0, CHOICES)
    with tempfile.TemporaryDirectory() as folder:
        plan, batch = Path(folder, "plan.bin"), Path(folder, "batch.jsonl")
        call("attnc", checkpoint, "--weight-type", "q4", "-o", plan)
        while finished < WANTED:
            lines = [
                {"prompt": "Write a little JSON.", "json_schema": schema, "seed": next(seeds)}
                for schema in SCHEMAS.values()
            ]
            batch.write_text("".join(json.dumps(line) + "\n" for line in lines))
            flags = ("--chat", "--temperature", 1.3, "--choices", CHOICES, "-n", 64)
            reports = call("attn-rt", plan, "--batch", batch, *flags).rstrip("\n").split("\n")
            for schema, report in zip(SCHEMAS.values(), reports, strict=True):
                for answer in json.loads(report)["choices"]:
                    if answer["finish_reason"] == "stop":
                        check(schema, json.loads(answer["text"]))
                        finished += 1
                    else:
                        cut += 1
    print(
        f"All {finished} finished answers to {len(SCHEMAS)} schemas are valid; {cut} were cut off."
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
