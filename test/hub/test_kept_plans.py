"""Plans that are compiled once, and the front ends that ask for them."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from loopback import serve
from mock_hub import MODELS, NAME, WEIGHTS
from user import PATIENCE, TOOLS

GENERATE = ("-p", "Hello", "-n", 8, "--temperature", 0, "--ignore-eos", "--json")


def generate(user, model, *flags, tool="attn-rt", **variables):
    return json.loads(user.run(tool, model, *GENERATE, *flags, **variables))


def listed(user):
    return [line.split("\t") for line in user.run("attnc", "--list-cache").splitlines()]


def test_a_plan_is_compiled_once_however_its_model_is_spelt(user, folder):
    plan, compiled = user.keep(folder)
    assert compiled
    assert plan.is_relative_to(user.plan_cache)
    assert user.plan_cache.stat().st_mode & 0o077 == 0
    user.run("attnc", folder, "-o", "direct.bin")
    assert plan.read_bytes() == (user.home / "direct.bin").read_bytes()
    (folder / "notes.json").write_text("{}")
    for spelling in (folder.name, f"./{folder.name}/", folder / "config.json"):
        assert user.keep(spelling, "-t", 1) == (plan, False)
    assert user.said == ""


def test_each_flag_has_its_own_plan(user, folder):
    choices = [(), ("-O1",), ("--weight-type", "q8"), ("--kv-type", "q8"), ("--moba",)]
    choices += [("--sliding-window", 9), ("--sliding-window", 10), ("--random-weights",)]
    choices += [("--checkpoint", NAME)]
    assert len({user.keep(folder, *flags)[0] for flags in choices}) == len(choices)
    assert not any(user.keep(folder, *flags)[1] for flags in choices)


def test_a_changed_calibration_text_is_compiled_again(user, folder):
    flags = "--weight-type", "q4", "--calibrate", "text", "-t", 1
    plans = []
    for words in "one two three ", "9 + 8 = 17; ":
        (user.home / "text").write_text(words * 100)
        plan, compiled = user.keep(folder, *flags)
        assert compiled
        assert user.keep(folder, *flags) == (plan, False)
        plans.append(plan.read_bytes())
    assert plans[0] != plans[1]


def flip_last_byte_in_secret(path):
    before = path.stat()
    data = path.read_bytes()
    path.write_bytes(data[:-2] + bytes([data[-2] ^ 1]) + data[-1:])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: flip_last_byte_in_secret(folder / WEIGHTS),
        lambda folder: (folder / "chat_template.jinja").unlink(),
        lambda folder: (folder / "special_tokens_map.json").write_text('{"pad_token": "a"}'),
        lambda folder: (folder / "generation_config.json").write_text('{"do_sample": true}'),
    ],
    ids=["weights", "deleted", "added", "edited"],
)
def test_a_changed_checkpoint_is_compiled_again(user, folder, change):
    old, _ = user.keep(folder)
    before = old.read_bytes()
    change(folder)
    new, compiled = user.keep(folder)
    assert compiled
    assert new.read_bytes() != before
    assert list(user.plan_cache.rglob("*.bin")) == [new]


def test_a_new_commit_replaces_the_plan(user, hub, files):
    old, _ = user.keep(NAME)
    hub.publish(files | {"chat_template.jinja": b"new"})
    assert user.keep(NAME) == (old, False)
    user.download("--update")
    assert user.keep(NAME)[1]
    assert not old.exists()


def test_a_changed_compiler_compiles_again(user, folder):
    user.keep(folder)
    copy = shutil.copy(TOOLS / "attnc", user.home)
    assert not user.keep(folder, tool=copy)[1]
    with (user.home / "attnc").open("ab") as file:
        file.write(b"\0")
    assert user.keep(folder, tool=copy)[1]


def test_a_failure_keeps_nothing(user, folder):
    user.fails("attnc", folder, "--cache", "--set", "intermediate_size=7")
    assert not list(user.plan_cache.iterdir())


def test_the_cache_is_listed_and_emptied(user, folder):
    assert listed(user) == []
    local, _ = user.keep(folder.name)
    named, _ = user.keep(NAME, "--kv-type=q8", "--weight-type", "q4")
    assert [row[1:] for row in listed(user)] == [
        [str(folder), str(local)],
        [f"{NAME} --weight-type q4 --kv-type q8", str(named)],
    ]
    assert listed(user)[0][0] == f"{local.stat().st_size / 1000:.1f} kB"
    user.fails("attnc", "--clear-cache", "", status=2)
    user.run("attnc", "--clear-cache", NAME[:-1])
    assert len(listed(user)) == 2
    shutil.rmtree(folder)
    user.run("attnc", "--clear-cache", folder.name)
    assert [row[2] for row in listed(user)] == [str(named)]
    mine = [user.plan_cache / "mine.bin", named.with_name("mine.bin")]
    for path in mine:
        path.touch()
    user.run("attnc", "--clear-cache")
    assert sorted(path for path in user.plan_cache.rglob("*") if path.is_file()) == sorted(mine)
    assert (user.download() / WEIGHTS).exists()


def test_the_cache_can_be_moved(user, folder):
    assert user.keep(folder, ATTNC_PLAN_CACHE="~/p")[0].parents[1] == user.home / "p"
    assert "ATTNC_PLAN_CACHE" in user.fails(
        "attnc", folder, "--cache", ATTNC_PLAN_CACHE="/dev/null"
    )


def test_attn_rt_takes_whatever_attnc_takes(user, hub, folder):
    types = ("--weight-type", "q8", "--kv-type", "f32")
    user.run("attnc", folder, *types, "-o", "plan.json")  # a plan, whatever its name
    user.run("attn-rt", "plan.json", *GENERATE, "--logits", "expected.npy")
    user.run("attnc", folder, "--emit", "attn", "-o", folder / "model.mlir")
    shutil.copy(folder / "config.json", folder / "settings")
    for model in (NAME, folder, folder / "settings", folder / "model.mlir"):
        generate(user, model, *types, "--logits", "got.npy")
        assert (user.home / "got.npy").read_bytes() == (user.home / "expected.npy").read_bytes()
    hub.seen.clear()
    generate(user, NAME, *types)
    assert user.said == ""
    assert not hub.seen


def test_a_chat_from_a_name_keeps_its_standard_input(user, hub, files):
    hub.publish(files | {"chat_template.jinja": b"{{ messages[0].content }}"}, "v2")
    expected = user.run("attn-rt", MODELS / "llama3.1", "--tokenize", "-p", "Hello")
    flags = ("--revision", "v2", "--chat", "--tokenize", "-p")
    with user.start("attn-rt", NAME, *flags, stdin=subprocess.PIPE) as process:
        output, _ = process.communicate("Hello", PATIENCE)
    assert json.loads(output) == json.loads(expected)[1:]  # this template has no BOS


def test_a_draft_takes_the_types_and_a_reference_does_not(user, folder):
    user.run("attnc", folder, "-o", "plan.bin")
    drafted = generate(user, "plan.bin", "--draft", NAME, "--weight-type", "q8")
    assert drafted["tokens"] == generate(user, "plan.bin")["tokens"]
    assert [row[1] for row in listed(user)] == [f"{NAME} --weight-type q8"]
    flags = ("--weight-type", "q8", "--compare", NAME, "-p", "Hello there", "--json")
    assert json.loads(user.run("attn-rt", NAME, *flags))["kl_divergence"] > 0


def test_mistakes_are_reported_once(user, hub, folder):
    user.run("attnc", folder, "-o", "plan.bin")
    for flag in ("--weight-type=q4", "--kv-type=q4", "--revision=main"):
        assert "compiled already" in user.fails("attn-rt", "plan.bin", *GENERATE, flag, status=2)
    said = user.fails("attn-rt", NAME, *GENERATE, "--weight-type=q9", status=2)
    assert said.startswith("attn-rt: error: --weight-type is 'q9'")
    assert "expected one prompt" in user.fails("attn-rt", NAME, status=2)
    assert not hub.seen
    said = user.fails("attn-serve", "org/Typo")
    assert said.startswith("attn-serve: error: org/Typo: no such file or folder")
    assert said.count("\n") == 1


def test_a_runtime_without_a_compiler_says_so(user, folder):
    (user.home / "alone").mkdir()
    alone = shutil.copy(TOOLS / "attn-rt", user.home / "alone")
    (user.home / "attnc").symlink_to(TOOLS / "attnc")
    assert "there is no attnc" in user.fails(alone, folder, *GENERATE, PATH=".:")
    assert generate(user, folder, tool=alone, PATH=TOOLS)["tokens"]


@pytest.mark.parametrize("local", [False, True])
def test_the_server_is_named_for_its_model(user, folder, monkeypatch, local):
    model = f"{folder}/" if local else NAME
    expected = generate(user, model, "--weight-type", "q8")["text"]
    for name in list(os.environ):
        monkeypatch.delenv(name)
    for name, value in user.variables.items():
        monkeypatch.setenv(name, value)
    with serve(TOOLS / "attn-serve", model, "--weight-type", "q8") as complete:
        answer = complete(prompt="Hello", max_tokens=8, temperature=0, ignore_eos=True)
    assert answer["model"] == (folder.name if local else NAME)
    assert answer["choices"][0]["text"] == expected


PYTHON = f"""
import attn_rt, json, pathlib, pytest
model = attn_rt.Model({NAME!r}, weight_type="q8", draft="Local-0.1B", threads=1)
print(json.dumps(model.generate("Hello", max_tokens=8, temperature=0, ignore_eos=True).tokens))
assert attn_rt.compile({NAME!r}, weight_type="q8") == model.path
assert attn_rt.compile({NAME!r}, "-a.bin", weight_type="q8").read_bytes() == model.path.read_bytes()
shallow = attn_rt.compile(pathlib.Path("Local-0.1B"), flags=["--set", "num_hidden_layers=1"])
assert attn_rt.Model(shallow).info.layers == 1
for absent in ["org/Typo", "plan", "plans/a.bin", pathlib.Path({NAME!r})]:
    with pytest.raises(FileNotFoundError):
        attn_rt.Model(absent)
with pytest.raises(ValueError, match="--kv-type is 'int8'"):
    attn_rt.compile({NAME!r}, kv_type="int8")
with pytest.raises(ValueError, match="compiled already"):
    attn_rt.Model("-a.bin", weight_type="q4")
"""


def test_python_compiles(user, folder):
    tokens = user.run(sys.executable, "-c", PYTHON, PYTHONPATH=TOOLS.parent / "python")
    assert json.loads(tokens) == generate(user, NAME, "--weight-type", "q8")["tokens"]
    assert user.said == ""


def test_a_tool_that_pip_left_out_says_so_and_hides_no_other(user):
    command = user.home / "attnc"
    command.write_text(f"#!{sys.executable} -B\nfrom _attn_rt_launcher import main\nmain()")
    command.chmod(0o755)
    variables = {"PYTHONPATH": MODELS.parents[2] / "python", "PATH": user.home}
    assert "did not find MLIR 22" in user.fails(command, "--version", **variables)
    variables["PATH"] = f"{user.home}:{TOOLS}"
    assert user.run(command, "--version", **variables).startswith("attnc ")
