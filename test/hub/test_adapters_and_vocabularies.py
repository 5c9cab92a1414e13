"""Adapters and the makers' own tokenizers, in downloads and in kept plans."""

import json

import pytest
from mock_hub import MODELS, NAME, WEIGHTS
from user import write_files

CONFIG, FACTORS = "adapter_config.json", "adapter_model.safetensors"


def adapter_files(base):
    folder = MODELS.parent / "adapters/plain"
    config = json.loads((folder / CONFIG).read_text()) | {"base_model_name_or_path": str(base)}
    return {CONFIG: json.dumps(config).encode(), FACTORS: (folder / FACTORS).read_bytes()}


def plan_of(user, *arguments):
    user.run("attnc", *arguments, "-o", "plan.bin")
    return (user.home / "plan.bin").read_bytes()


def test_a_local_adapter_downloads_its_base(user, hub, folder):
    adapter = write_files(user.home / "tuned", adapter_files(NAME))
    assert (
        plan_of(user, adapter) == plan_of(user, folder, "--lora", adapter) != plan_of(user, folder)
    )
    assert WEIGHTS in hub.fetched()


def test_an_adapter_comes_by_name(user, hub, folder):
    files = adapter_files(folder)
    hub.publish(files | {"optimizer.pt": b"no"})
    expected = plan_of(user, folder, "--lora", write_files(user.home / "tuned", files))
    assert plan_of(user, NAME) == expected
    assert sorted(hub.fetched()) == [CONFIG, FACTORS]
    hub.seen.clear()
    assert plan_of(user, folder, "--lora", f"{NAME}:1") == expected
    assert (user.download() / FACTORS).exists()
    assert not hub.seen


def test_a_kept_plan_follows_its_adapters(user, folder):
    adapter = write_files(user.home / "tuned", adapter_files(folder))
    choices = [(folder,), (adapter,), (folder, "--lora", adapter), (folder, "--lora", "tuned:0.5")]
    assert len({user.keep(*choice)[0] for choice in choices}) == len(choices)
    assert not user.keep(folder, "--lora", "./tuned/:1")[1]
    data = (adapter / FACTORS).read_bytes()
    (adapter / FACTORS).write_bytes(data[:-4] + bytes(4))
    assert [user.keep(*choice)[1] for choice in choices] == [False, True, True, True]
    (adapter / "chat_template.jinja").write_text("{{ messages }}")
    assert user.keep(adapter)[1]


@pytest.mark.parametrize(
    "path", ["pieces-plain/tokenizer.model", "kimi/tiktoken.model", "tekken-v3/tekken.json"]
)
def test_another_tokenizer_comes_only_without_tokenizer_json(user, hub, files, path):
    source = MODELS.parent / "vocabularies" / path
    files = files | {source.name: source.read_bytes()}
    hub.publish(files)
    assert not (user.download() / source.name).exists()
    hub.publish(
        {
            name: data
            for name, data in files.items()
            if "tokenizer_" not in name and name != "tokenizer.json"
        }
    )
    assert (user.download("--update") / source.name).exists()
    assert user.run("attn-rt", NAME, "-p", "It is", "--tokenize").strip()
