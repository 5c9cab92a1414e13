"""Published models cut down to a few layers, as attnc's configs and as the peers' GGUF files."""

from bench.families.family import Family
from bench.families.gemma import GEMMA4_MOE
from bench.families.gpt_oss import GPT_OSS
from bench.families.qwen import QWEN35_MOE

FAMILIES: dict[str, Family] = {"qwen3.5": QWEN35_MOE, "gemma4": GEMMA4_MOE, "gpt-oss": GPT_OSS}
