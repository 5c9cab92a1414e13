"""Tiny checkpoints that say what they are told to.

The model's next token depends only on its last. A script is a list of tokens, given by their text,
and is followed by the stop token. The first script is said by default, and `choose` picks another.
"""

import json
from pathlib import Path

import numpy as np
from checkpoints import write_tensors
from driver import F32, call

TEMPLATES = Path(__file__).resolve().parents[1] / "fixtures/chat/calls"
CONTROLS = ("<|end|>", "<|turn|>", "<|reply|>")
WIDTH = 128
SURE = 20  # the logit of a script's next token; the others' stay below half of that

_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
ALPHABET = {b: chr(b) for b in _PRINTABLE} | {b: chr(256 + i) for i, b in enumerate(_OTHERS)}


def as_bytes(token):
    return token if isinstance(token, bytes) else token.encode()


class Scripted:
    """Writes and compiles the checkpoint. `template` is a name in fixtures/chat/calls.

    A prompt is encoded a byte at a time, so a script's tokens should be longer than that. A token
    must have one successor in all scripts. `markers` become special tokens.
    """

    def __init__(self, folder, scripts, template="no-tools", markers=(), stop=CONTROLS[0]):
        self.scripts = [list(map(as_bytes, script)) for script in scripts]
        special = [token.encode() for token in dict.fromkeys((stop, *CONTROLS, *markers))]
        plain = [bytes([byte]) for byte in range(256)]
        plain += [token for script in self.scripts for token in script if token not in special]
        self.ids = {token: i for i, token in enumerate(dict.fromkeys(plain + special))}
        self.stop = self.ids[special[0]]

        folder.mkdir(parents=True, exist_ok=True)
        self._write_tokenizer(folder, special)
        self._write_model(folder)
        (folder / "chat_template.jinja").write_text((TEMPLATES / f"{template}.jinja").read_text())
        self.plan = folder / "plan.bin"
        call("attnc", folder, *F32, "-o", self.plan)

    def choose(self, index):
        """The `logit_bias` for that script."""
        return {self.ids[self.scripts[index][0]]: 5}

    def _write_tokenizer(self, folder, special):
        level = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
        vocabulary = {
            "".join(map(ALPHABET.get, token)): i
            for token, i in self.ids.items()
            if token not in special
        }
        added = [
            {"id": self.ids[t], "content": t.decode(), "special": True} | flags for t in special
        ]
        tokenizer = {
            "added_tokens": added,
            "pre_tokenizer": level,
            "decoder": level,
            "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
        }
        (folder / "tokenizer.json").write_text(json.dumps(tokenizer))

    def _write_model(self, folder):
        """A token's embedding is its successor's code, which the layer leaves alone.

        Any other token's has only its first element, which the scripts' first tokens answer to.
        """
        codes = np.random.default_rng(0).choice([-1.0, 1.0], (len(self.ids), WIDTH))
        codes[:, 0] = 0
        embedding = np.zeros_like(codes)
        embedding[:, 0] = 1
        head = codes * SURE / WIDTH
        successors = {}
        for index, script in reversed(list(enumerate(self.scripts))):
            ids = [self.ids[token] for token in script]
            head[ids[0], 0] = (SURE + (index == 0)) / np.sqrt(WIDTH)
            for token, successor in zip(ids, [*ids[1:], self.stop], strict=True):
                assert successors.setdefault(token, successor) == successor, script
                embedding[token] = codes[successor]

        parts = [f"self_attn.{name}_proj" for name in "qkvo"]
        parts += [f"mlp.{name}_proj" for name in ("gate", "up", "down")]
        norms = ["layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"]
        tensors = {"model.embed_tokens.weight": embedding, "lm_head.weight": head}
        tensors |= {f"model.layers.0.{part}.weight": np.zeros((WIDTH, WIDTH)) for part in parts}
        tensors |= {f"model.{norm}.weight": np.ones(WIDTH) for norm in norms}
        write_tensors(folder / "model.safetensors", tensors)
        config = {
            "model_type": "llama",
            "vocab_size": len(self.ids),
            "hidden_size": WIDTH,
            "intermediate_size": WIDTH,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "max_position_embeddings": 1 << 17,
            "eos_token_id": self.stop,
        }
        (folder / "config.json").write_text(json.dumps(config))
