"""attn-rt --chat: its prompts against Jinja2's, and conversations from pipes and terminals."""

import json
import shutil
import signal
import subprocess
import time

import pytest
from checkpoints import MODELS, write_variant
from driver import F32, TOOLS, call
from terminal import Terminal

CHAT = MODELS.parent / "chat"
# Tokens are not fused across a special token, so each turn's ids are the same in every prompt.
PLAIN = (
    "{% for m in messages %}{{ bos_token + m.role[0] + ':' + m.content + eos_token }}{% endfor %}"
    "{{ bos_token + 'a:' }}"
)
QUICK = ("--threads", 1, "--temperature", 50, "--seed", 1, "--ignore-eos")


def lines(path):
    return [json.loads(line) for line in path.read_text().split("\n") if line]


@pytest.fixture(scope="module")
def plan(compile_plan, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat")
    shutil.copytree(MODELS / "llama3.1", folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    templates = {"default": PLAIN, "tool_use": (CHAT / "templates/headers.jinja").read_text()}
    config = json.loads((folder / "tokenizer_config.json").read_text()) | {
        "pad_token": "<pad>",
        "chat_template": [{"name": name, "template": text} for name, text in templates.items()],
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return compile_plan(folder, *F32).path


def ids(plan, text):
    """Without the BOS that the tokenizer adds."""
    added, *rest = json.loads(call("attn-rt", plan, "--tokenize", f"--prompt={text}"))
    assert added == 1
    return rest


def prompt_of(plan, *messages):
    """PLAIN's ids for turns that start with the user's."""
    turns = (f"<s>{'ua'[number % 2]}:{text}</s>" for number, text in enumerate(messages))
    return ids(plan, "".join(turns) + "<s>a:")


def piped(plan, text, *flags):
    command = [str(word) for word in (TOOLS / "attn-rt", plan, *QUICK, *flags)]
    return subprocess.run(command, input=text.encode(), capture_output=True, timeout=600)


def reports(done):
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.split(b"\n") if line]


def test_one_question(plan):
    flags = ("--chat", "--system", "Hush", "--prompt", "{{ 6 * 7 }}")
    [report] = reports(piped(plan, "", *flags, "--json", "-n", 5))
    assert report["prompt_tokens"] == ids(plan, "<s>s:Hush</s><s>u:{{ 6 * 7 }}</s><s>a:")
    assert json.loads(call("attn-rt", plan, *flags, "--tokenize")) == report["prompt_tokens"]
    assert piped(plan, "", *flags, "-n", 5).stdout.decode() == report["text"]


def test_a_document_on_standard_input_joins_the_question(plan, tmp_path):
    expected = prompt_of(plan, "Long ago.\r\nFar away.\n\nWhen?")
    document = "\ufeffLong ago.\r\nFar away.\r\n"
    (tmp_path / "question").write_text("When?")
    for flags in (("-p", "When?"), ("--prompt-file", tmp_path / "question")):
        [report] = reports(piped(plan, document, "--chat", "--json", "-n", 0, *flags))
        assert report["prompt_tokens"] == expected
    raw = piped(plan, document, "--json", "-n", 0, "-p", "When?")
    assert reports(raw)[0]["prompt_tokens"] == [1, *ids(plan, "When?")]


def test_a_silent_pipe_does_not_hang_and_a_late_one_is_not_lost(plan):
    def start(*flags):
        command = [str(word) for word in (TOOLS / "attn-rt", plan, *QUICK, "--chat", *flags)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([*command, "-p", "Hi"], bufsize=0, **pipes)

    pipeline = ["sh", "-c", '(sleep 4; echo Slow) | "$@"', "sh", TOOLS / "attn-rt", plan, *QUICK]
    pipeline += ["--chat", "--json", "-n", 1, "-p", "Hi"]
    with (
        subprocess.Popen(list(map(str, pipeline)), stdout=subprocess.PIPE) as slow,
        start("--json", "-n", 1) as silent,
        start("-n", -1, "-c", 1_000_000) as late,
    ):
        assert json.load(slow.stdout)["prompt_tokens"] == prompt_of(plan, "Slow\n\nHi")
        assert silent.wait(timeout=60) == 0
        assert json.load(silent.stdout)["prompt_tokens"] == prompt_of(plan, "Hi")
        late.stdout.read(1)
        late.stdin.write(b"A document")
        late.send_signal(signal.SIGTERM)
        assert b"came too late" in late.communicate()[1] and late.returncode == 1


def test_commands_do_not_go_to_the_model(plan):
    done = piped(plan, "/help\nA\n/clear \n/usr\n/bye\nNot this", "--chat", "--json", "-n", 1)
    assert [report["prompt_tokens"] for report in reports(done)] == [
        prompt_of(plan, "A"),
        prompt_of(plan, "/usr"),
    ]
    assert b"/clear" in done.stderr


def test_an_answer_in_a_conversation_has_no_limit_but_the_context(plan):
    [report] = reports(piped(plan, "Hi", "--chat", "--json", "-c", 400))
    assert len(report["prompt_tokens"] + report["tokens"]) == 400


def test_an_answer_has_no_leading_space_but_a_continuation_keeps_it(compile_plan, tmp_path):
    folder = write_variant(tmp_path, "llama2")
    (folder / "chat_template.jinja").write_text(PLAIN)
    plan = compile_plan(folder, *F32).path
    word = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]["▁the"]
    flags = ("-p", "Hi", "-n", 2, "--temperature", 0, "--logit-bias", f'{{"{word}": 100}}')
    assert call("attn-rt", plan, *flags) == " the the"
    assert call("attn-rt", plan, *flags, "--chat") == "the the"


def test_another_template_with_variables(plan, tmp_path):
    file = tmp_path / "saved on Windows.jinja"
    file.write_bytes("\ufeff{{ eos_token }}\r\n{{ mood }} {{ messages[0].content }}\r\n".encode())
    flags = ("--chat", "--chat-template", file, "--chat-variables", '{"mood": "glad"}')
    found = json.loads(call("attn-rt", plan, *flags, "--tokenize", "-p", "Hi"))
    assert found == ids(plan, "</s>\nglad Hi")


def test_a_batch_of_messages_with_tools(plan):
    given = next(c for c in lines(CHAT / "conversations.jsonl") if c["name"] == "one call")
    [expected] = (
        case["text"]
        for case in lines(CHAT / "templates.jsonl")
        if (case["file"], case["with"]) == ("templates/headers.jinja", "one call")
    )
    batch = (
        f'{{"id": "}}\\",:", "tools": {given["tools"]}, "messages": {given["messages"]}}}\n'
        '{"messages": [{"role": "user", "content": "Hi"}], "tools": null}\n{"prompt": "Hi"}\n'
    )
    flags = ("--batch", "-", "-n", 1, "--raw-text")
    prompts = [report["prompt_tokens"] for report in reports(piped(plan, batch, *flags))]
    assert prompts == [ids(plan, expected), prompt_of(plan, "Hi"), [1, *ids(plan, "Hi")]]
    assert reports(piped(plan, batch, *flags, "--chat"))[2]["prompt_tokens"] == prompts[1]


def test_a_second_turn_reads_only_what_is_new(plan):
    text = "\ufeff" + "Long ago. " * 20 + "\r\n\r\nAnd\\\nthen?\n/new\nHi\n/exit\nNot this"
    flags = ("--chat", "--json", "-n", 8)
    first, second, fresh = reports(piped(plan, text, *flags))
    assert second["prompt_tokens"] == prompt_of(
        plan, "Long ago. " * 20, first["text"], "And\nthen?"
    )
    assert fresh["prompt_tokens"] == prompt_of(plan, "Hi")

    seen = first["prompt_tokens"] + first["tokens"][:-1]
    shared = next(n for n, token in enumerate([*seen, None]) if token != second["prompt_tokens"][n])
    assert shared >= len(first["prompt_tokens"]) - 1
    ends = (shared // 64 * 64, len(first["prompt_tokens"]), len(seen))
    cached = max(end for end in ends if end <= shared)
    assert cached > 0
    assert second["timings"]["prefill_tokens"] == len(second["prompt_tokens"]) - cached

    again = reports(piped(plan, text, *flags, "--no-prefix-reuse"))[1]
    assert again["timings"]["prefill_tokens"] == len(second["prompt_tokens"])
    assert again["tokens"] == second["tokens"]


def test_a_full_context_forgets_the_oldest_turns(plan):
    questions = [f"Question {number}" for number in range(12)]
    done = piped(plan, "\n".join(questions), "--chat", "--json", "-n", 4, "--context", 160)
    assert b"turns were forgotten" in done.stderr
    history, forgotten = [], 0
    for question, report in zip(questions, reports(done), strict=True):
        history.append(question)
        if len(prompt_of(plan, *history)) + 4 > 160:
            while len(prompt_of(plan, *history)) > 80:
                history, forgotten = history[2:], forgotten + 1
        assert report["prompt_tokens"] == prompt_of(plan, *history)
        assert len(report["tokens"]) == 4
        history.append(report["text"])
    assert forgotten > 0


def test_a_pipe_stops_at_a_question_that_cannot_fit(plan):
    done = piped(plan, "Hi\n" + "long " * 200 + "\nHi\n", "--chat", "--json", "-n", 2, "-c", 100)
    assert (done.returncode, done.stdout.count(b"\n")) == (1, 1)
    assert b"maximum context length is 100" in done.stderr


def chat(plan, *flags):
    return Terminal(TOOLS / "attn-rt", plan, "--chat", *QUICK, *flags)


def ask(terminal, keys):
    terminal.shows("> ")
    terminal.type(keys)
    return json.loads(terminal.prints("\n"))


def test_editing_history_and_pasting(plan):
    with chat(plan, "--json", "-n", 0, "--context", 150) as terminal:

        def asks(keys, *messages):
            assert ask(terminal, keys)["prompt_tokens"] == prompt_of(plan, *messages)

        asks("éllo!\x7f\x01H\r", "Héllo")  # Backspace and Ctrl-A
        asks("\x1b[A\x1b[D\x1b[3~\r", "Héllo", "", "Héll")  # Up, Left and Delete
        terminal.shows("> ")
        terminal.type("\x1b[200~" + "long\r" * 150 + "\x1b[201~\r")
        terminal.shows("maximum context length is 150")
        terminal.shows("> ")
        terminal.type("abandoned")
        terminal.shows("abandoned")
        terminal.type("\x03")
        asks("\x1b[200~a\r\tb\x1b[201~c\r", "Héllo", "", "Héll", "", "a\n\tbc")
        terminal.shows("\x1b[?2004l")
        terminal.shows("> ")
        terminal.type("\x04")
        assert terminal.exit_status() == 0


def test_ctrl_c_stops_only_the_answer(plan):
    with chat(plan, "-n", 100_000, "--context", 200_000) as terminal:
        for turn in range(2):
            terminal.shows("> ")
            terminal.type("Go on\r")
            terminal.prints("e")
            terminal.type("\x03")
            terminal.shows("[prompt: ")
            assert (int(terminal.shows(" cached")) > 0) == (turn > 0)
            assert "cut short" not in terminal.shows("]")
            terminal.unread[terminal.output] = b""
            time.sleep(1.1 * (turn == 0))  # after which a second signal would end a plain run
        terminal.shows("> ")
        terminal.process.send_signal(signal.SIGTERM)
        assert terminal.exit_status() == 128 + signal.SIGTERM
