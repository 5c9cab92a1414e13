"""A request that is running."""

import asyncio
import os
from collections.abc import Callable, Generator, Sequence
from typing import Any, Self

from . import _native
from ._results import Completion, Logprobs, Piece, ToolCall, ToolCallDelta

# Python handles signals only between waits, so this bounds how long Ctrl-C takes.
WAIT_MILLISECONDS = 50


def wait(stream: _native.Stream, until: Callable[[int], bool]) -> None:
    """Waits without the GIL. An interruption cancels the request."""
    try:
        while not until(WAIT_MILLISECONDS):
            pass
    except BaseException:
        stream.cancel()
        raise


async def wait_in_loop(stream: _native.Stream, *, for_piece: bool) -> None:
    """Waits without a thread. Cancelling the task cancels the request."""
    loop = asyncio.get_running_loop()
    woken = asyncio.Event()
    descriptor = os.eventfd(0, os.EFD_CLOEXEC)
    try:
        loop.add_reader(descriptor, woken.set)
        stream.watch(descriptor, for_piece)
        await woken.wait()
    except BaseException:
        stream.cancel()
        raise
    finally:
        stream.unwatch(descriptor)
        loop.remove_reader(descriptor)
        os.close(descriptor)


def read_logprobs(rows: list[list[tuple[int, float]]]) -> list[Logprobs]:
    return [Logprobs(*chosen, top=dict(top)) for chosen, *top in rows]


class Stream:
    """Iterates over a text as it is generated, with `for` or `async for`.

    The request runs whether or not it is read. Dropping the stream, or leaving its `with` block,
    cancels it. Awaiting it gives its result.
    """

    def __init__(self, choices: Sequence[_native.Stream], prompt: list[int], model: object) -> None:
        self._native = choices[0]
        self._prompt = prompt
        self._model = model  # dropping the model would cancel the request
        self.others = [Stream([choice], prompt, model) for choice in choices[1:]]
        """The further answers, if `n` is above 1."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Piece:
        while (piece := self._take(StopIteration)) is None:
            wait(self._native, self._native.wait_for_piece)
        return piece

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Piece:
        while (piece := self._take(StopAsyncIteration)) is None:
            await wait_in_loop(self._native, for_piece=True)
        return piece

    def __await__(self) -> Generator[Any, None, Completion]:
        try:
            for choice in (self, *self.others):
                if not choice.done:
                    yield from wait_in_loop(choice._native, for_piece=False).__await__()
            return self.result()
        finally:
            self.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()

    @property
    def done(self) -> bool:
        """Whether the request has ended, though pieces may still be unread."""
        return self._native.wait_for_end(0)

    def cancel(self) -> None:
        """Ends the request when the current step ends. Any thread may call this."""
        for choice in (self, *self.others):
            choice._native.cancel()

    def result(self) -> Completion:
        """Waits for the end, and returns all that was generated."""
        with self:
            wait(self._native, self._native.wait_for_end)
            fields = self._native.completion()
            others = [choice.result() for choice in self.others]
        for name in ("logprobs", "prompt_logprobs"):
            fields[name] = read_logprobs(fields[name])
        fields["tool_calls"] = [ToolCall(*call) for call in fields["tool_calls"]]
        return Completion(**fields, prompt_tokens=list(self._prompt), others=others)

    def _take(self, end: type[Exception]) -> Piece | None:
        """The next piece, if there is one now. After the last, it raises `end`."""
        ended = self.done
        if taken := self._native.take():
            piece = Piece(taken["text"])
            piece.tokens = taken["tokens"]
            piece.reasoning = taken["reasoning"]
            piece.tool_calls = [ToolCallDelta(*delta) for delta in taken["tool_calls"]]
            return piece
        if ended:
            self._native.completion()  # raises if it failed
            raise end
        return None
