"""Gives a small Llama sparse ReLU gates for its SiLU ones, for `scripts/bench neurons`.

Layer by layer, each network is trained to bring the converted model's hidden state back to the
original's, under a penalty on its gates. Needs scripts/requirements/transformers.txt.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
import transformers

PASSAGES, LENGTH = 192, 256
STEPS, BATCH, RATE = 300, 768, 6e-3
WANTED_FIRING = 0.15


def before_network(layer: Any, states: Any, angles: Any) -> Any:
    def attend(some: Any) -> Any:
        return some + layer.self_attn(layer.input_layernorm(some), angles, None)[0]

    return torch.cat([attend(some) for some in states.split(8)])


def network(layer: Any, states: Any) -> Any:
    return torch.cat([layer.mlp(layer.post_attention_layernorm(some)) for some in states.split(8)])


def train(mlp: Any, inputs: Any, wanted: Any, sizes: Any) -> tuple[float, float]:
    """The last step's error, relative to the hidden state's size, and its share of firing gates."""
    groups = [{"params": [each], "lr": RATE * each.std().item()} for each in mlp.parameters()]
    optimiser = torch.optim.Adam(groups, betas=(0.9, 0.95), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: 8 * (1 - step / STEPS))
    penalty = 0.1
    for _ in range(STEPS):
        rows = torch.randint(len(inputs), (BATCH,))
        with torch.enable_grad():
            gates = mlp.gate_proj(inputs[rows]).relu()
            found = mlp.down_proj(gates * mlp.up_proj(inputs[rows]))
            error = ((found - wanted[rows]) / sizes[rows]).square().sum(1).mean()
            (
                error.log() + penalty * gates.float().mean() / gates.detach().float().mean()
            ).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        torch.clear_autocast_cache()
        firing = (gates > 0).float().mean().item()
        penalty = min(penalty * (1.03 if firing > WANTED_FIRING else 0.95), 1)
    return error.sqrt().item(), firing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("text", type=Path, help=f"at least {PASSAGES * LENGTH:,} tokens")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    model = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32)
    tokens = tokenizer(arguments.text.read_text(), verbose=False).input_ids[: PASSAGES * LENGTH]
    original = converted = model.model.embed_tokens(torch.tensor(tokens).view(PASSAGES, LENGTH))
    angles = model.model.rotary_emb(original, torch.arange(LENGTH)[None])
    for index, layer in enumerate(model.model.layers):
        with torch.autocast("cpu", torch.bfloat16):
            original = before_network(layer, original, angles)
            original = original + network(layer, original)
            converted = before_network(layer, converted, angles)
            layer.mlp.act_fn = torch.nn.ReLU()
            rows = (layer.post_attention_layernorm(converted), original - converted, original)
            inputs, wanted, states = (each.flatten(0, 1) for each in rows)
            error, firing = train(layer.mlp, inputs, wanted, states.norm(dim=1, keepdim=True))
            converted = converted + network(layer, converted)
        print(f"layer {index}: error {error:.3f}, {firing:.0%} fire", flush=True)
    model.config.hidden_act = "relu"
    model.bfloat16().save_pretrained(arguments.output)
    tokenizer.save_pretrained(arguments.output)


if __name__ == "__main__":
    main()
