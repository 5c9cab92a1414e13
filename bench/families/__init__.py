"""Published models cut down to a few layers, as attnc's configs and as the peers' GGUF files."""

from bench.families.family import Family
from bench.families.qwen import QWEN35_MOE

FAMILIES: dict[str, Family] = {"qwen3.5": QWEN35_MOE}
