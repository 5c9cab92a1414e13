"""Threads, cancellation, signals and exits. The endless requests here would take hours."""

import asyncio
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import attn_rt
import pytest

OPTIONS = {"threads": 1, "context": 1 << 20, "cache_bytes": 1 << 30}
ENDLESS = {"max_tokens": None, "ignore_eos": True}
LONG_PROMPT = [5] * 500_000


@pytest.fixture
def model(plan):
    with attn_rt.Model(plan, **OPTIONS) as model:
        yield model


def await_requests(model, count):
    deadline = time.monotonic() + 60
    while (stats := model.stats()).running_requests + stats.waiting_requests != count:
        assert time.monotonic() < deadline, stats
        time.sleep(0.002)
    return stats


def start_python(plan, source):
    prelude = f"""
import attn_rt, os, signal, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
model = attn_rt.Model({str(plan)!r}, **{OPTIONS})
ENDLESS = {ENDLESS}
"""
    command = [sys.executable, "-c", prelude + textwrap.dedent(source)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def outcome(process):
    try:
        return (*process.communicate(timeout=60), process.returncode)
    finally:
        process.kill()


def test_threads_share_a_model(model):
    def work(seed):
        options = {"temperature": 50, "seed": seed, "max_tokens": 30}
        prompt = [seed + 3] * (seed + 1)
        return model(prompt).tolist(), "".join(model.stream(prompt)), model.chat("q", **options)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(16))) == list(map(work, range(16)))


def test_a_cancelled_task_cancels_its_request_and_never_blocked_the_loop(model):
    stream = model.stream(LONG_PROMPT, **ENDLESS)
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(anext(stream), 0.05))
    assert stream.result().finish_reason == "cancelled"


def test_a_dropped_stream_frees_its_pages(model):
    for _ in model.stream("a", **ENDLESS):
        await_requests(model, 1)
        break
    assert await_requests(model, 0).active_kv_bytes == 0


def test_leaving_the_block_cancels(model):
    with model.stream("a", **ENDLESS) as stream:
        first = next(stream)
        assert not stream.done
    assert stream.result().finish_reason == "cancelled"
    assert first + "".join(stream) == stream.result().text


def test_a_refused_batch_leaves_nothing_running(model):
    with pytest.raises(ValueError) as kept:  # its traceback holds the streams
        model.generate_batch(["a", "b", []], **ENDLESS)
    await_requests(model, 0)
    assert "empty" in str(kept.value)


def test_a_stream_keeps_its_model(plan):
    stream = attn_rt.Model(plan, threads=1).stream("a", max_tokens=200, ignore_eos=True)
    assert stream.result().finish_reason == "length"


def test_this_thread_runs_while_others_wait_and_can_close_the_model(model):
    with ThreadPoolExecutor(2) as pool, model:
        text = pool.submit(model.generate, "a", **ENDLESS)
        await_requests(model, 1)
        logits = pool.submit(model, LONG_PROMPT)
        await_requests(model, 2)
    assert text.result().finish_reason == "cancelled"
    with pytest.raises(RuntimeError, match="closed"):
        logits.result()
    with pytest.raises(ValueError, match="closed"):
        model.generate("a")


def test_a_wait_releases_the_gil(model):
    stream = model.stream("a", **ENDLESS)
    with ThreadPoolExecutor(1) as pool:
        ended = pool.submit(stream._native.wait_for_end, 60_000)
        time.sleep(0.05)
        stream.cancel()
        assert ended.result()


@pytest.mark.parametrize(
    "work",
    [
        "model([5] * 500_000)",
        "model.generate([5] * 500_000)",
        "list(model.stream([5] * 500_000))",
        "model.chat_batch(['a', 'b'], **ENDLESS)",
    ],
)
def test_ctrl_c_interrupts_and_leaves_the_model_usable(plan, work):
    process = start_python(
        plan,
        f"""
        import sys
        def is_waiting():  # on a busy machine, the engine may get ahead of its caller
            return sys._current_frames()[threading.main_thread().ident].f_code.co_name == "wait"
        def announce():
            while model.stats().steps < 3 or not is_waiting():
                time.sleep(0.002)
            print(flush=True)
        threading.Thread(target=announce).start()
        try:
            {work}
        except KeyboardInterrupt:
            while model.stats().running_requests:
                time.sleep(0.002)
            print(model([1]).shape)
        """,
    )
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert outcome(process) == ("(331,)\n", "", 0)


def test_exit_is_clean_with_requests_running(plan):
    source = """
        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)  # so that the daemon asks for the GIL during shutdown
        import builtins
        builtins.slow = Slow()
        stream = model.stream("a", **ENDLESS)
        threading.Thread(target=model.generate, args=("b",), kwargs=ENDLESS, daemon=True).start()
        while model.stats().running_requests < 2:
            time.sleep(0.002)
        """
    assert outcome(start_python(plan, source)) == ("", "", 0)


def test_a_forked_child_is_told_rather_than_left_hanging(plan):
    source = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        stream = model.stream("a", **ENDLESS)
        if os.fork() == 0:
            for use in (stream.result, lambda: model([1])):
                try:
                    use()
                except RuntimeError as error:
                    print("forked" in str(error))
            print(attn_rt.Model(model.path, threads=1)([1]).shape)
        else:
            print(os.wait()[1])
        """
    assert outcome(start_python(plan, source)) == ("True\nTrue\n(331,)\n0\n", "", 0)
