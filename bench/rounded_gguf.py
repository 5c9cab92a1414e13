"""A GGUF file's weights as a checkpoint, so that their rounding can be measured alone."""

import json
import shutil
from pathlib import Path

import gguf
import numpy as np
from safetensors.numpy import save_file

from bench.process import BenchError, log

MODULES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
    "attn_norm": "input_layernorm",
    "ffn_norm": "post_attention_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}
HEAD_COUNTS = {"attn_q": "num_attention_heads", "attn_k": "num_key_value_heads"}


def write_checkpoint(source: Path, model: Path, folder: Path) -> None:
    """`source` is a Llama that was converted from `model`. f16 adds a thousandth of Q4's error."""
    log(f"writing {folder}")
    config = json.loads((model / "config.json").read_text())
    shutil.copyfile(model / "config.json", folder / "config.json")
    shards = {}
    for index, tensor in enumerate(gguf.GGUFReader(source).tensors):
        *layer, module, _ = tensor.name.split(".")
        if module == "rope_freqs":  # which the config has
            continue
        if config["model_type"] != "llama" or module not in MODULES:
            raise BenchError(f"{source}: {tensor.name}: expected the tensors of a Llama")
        values = gguf.dequantize(tensor.data, tensor.tensor_type).astype(np.float16)
        if module in HEAD_COUNTS:  # The converter puts the rows that RoPE pairs side by side.
            pairs = values.reshape(config[HEAD_COUNTS[module]], -1, 2, values.shape[1])
            values = pairs.swapaxes(1, 2).reshape(values.shape)
        name = (f"model.layers.{layer[1]}." if layer else "") + MODULES[module] + ".weight"
        shards[name] = f"{index}.safetensors"
        save_file({name: values}, folder / shards[name])
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
