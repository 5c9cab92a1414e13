"""Adds files with quantised tensors and with vocabularies to a folder of fuzz_gguf's inputs."""

import sys
from pathlib import Path

import numpy as np
from gguf_files import FACTORS, random_llama, random_matrix, read_tokenizer, with_tokenizer

folder, rng = Path(sys.argv[1]), np.random.default_rng(0)
for kind in FACTORS:
    tensors = {"blk.0.attn_k.weight": random_matrix((8, 256), kind, rng)}
    random_llama(width=16).with_tensors(tensors).write(folder / f"{kind.name}.gguf")
for name, model in [("qwen", "gpt2"), ("llama2", "llama"), ("mistral", "gemma4")]:
    with_tokenizer(read_tokenizer(name), model, pre="qwen2", bos_token_id=1).with_keys(
        {"tokenizer.chat_template": "{{ messages }}", "general.sampling.temp": 0.5}
    ).write(folder / f"{model}.gguf")
