"""A plan, and the engine that runs it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._compile import plans_of
from ._options import (
    ChatOptions,
    EmbedOptions,
    EngineOptions,
    GenerateOptions,
    Messages,
    Prompt,
    TemplateOptions,
    Tokens,
    chat_request,
    check_names,
    completion_request,
    embedding_request,
    make_engine_options,
    token_ids,
)
from ._results import Completion, ModelInfo, Stats
from ._stream import Stream, wait

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Running = TypeVar("Running", Stream, _native.Stream)


def each(items: Iterable[Item], function: Callable[[Item], Outcome]) -> Iterator[Outcome]:
    """Maps a batch, so that an error names its item."""
    if isinstance(items, str | Mapping):
        raise TypeError("a batch is a list of prompts, not one prompt")
    for index, item in enumerate(items):
        try:
            yield function(item)
        except (TypeError, ValueError, RuntimeError) as error:
            error.args = (f"item {index} of the batch: {error}",)
            raise


def run_together(
    items: Iterable[Item], start: Callable[[Item], Running], finish: Callable[[Running], Outcome]
) -> list[Outcome]:
    """Starts a request for each item, and leaves none running when something goes wrong."""
    streams: list[Running] = []
    try:
        streams.extend(each(items, start))
        return list(each(streams, finish))
    finally:
        for stream in streams:
            stream.cancel()


def split_item(item: Any, key: str, shared: Mapping[str, Any]) -> tuple[Any, Mapping[str, Any]]:
    """An item of a batch is its prompt, or a mapping that has that and options of its own."""
    if not isinstance(item, Mapping):
        return item, shared
    if key not in item:
        raise TypeError(f"expected the key {key!r} beside the options")
    options = {**shared, **item}
    return options.pop(key), options


def logits_of(stream: _native.Stream) -> NDArray[np.float32]:
    wait(stream, stream.wait_for_end)
    if stream.completion()["finish_reason"] == "cancelled":
        raise RuntimeError("the model was closed while it computed logits")
    return stream.logits()


def embedding_of(stream: _native.Stream) -> NDArray[np.float32]:
    wait(stream, stream.wait_for_end)
    if not (embedding := stream.embedding()):
        raise RuntimeError("the model was closed while it computed embeddings")
    return np.array(embedding, np.float32)


class Model:
    """A model, ready to run: a plan, or whatever `compile` takes, which is compiled once and kept.

    Any number of threads may use one model. Their requests run together, as one batch, and no
    result depends on the others. `chat_template` is Jinja source to use instead of the plan's.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        chat_template: str | None = None,
        weight_type: str | None = None,
        kv_type: str | None = None,
        revision: str | None = None,
        **options: Unpack[EngineOptions],
    ) -> None:
        make_engine_options(options)  # so that a mistake costs no download
        self.path, draft = plans_of(
            path,
            options.get("draft"),
            weight_type=weight_type,
            kv_type=kv_type,
            revision=revision,
            threads=options.get("threads"),
        )
        if draft is not None:
            options["draft"] = draft
        self._plan = _native.Model.open(os.fsencode(self.path))
        self.info = ModelInfo(**self._plan.info())
        engine = _native.Engine(self._plan, make_engine_options(options))
        self._open_engine: _native.Engine | None = engine
        self.device = engine.device()
        """Such as "cpu/avx2"."""
        self.threads = engine.options().threads
        self.context = engine.options().context
        self._reader = _native.TaskReader(self._plan, self.context, chat_template)

    def __repr__(self) -> str:
        return f"<attn_rt.Model {str(self.path)!r}: {self.info.model_type} on {self.device}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancels what is running, and frees the threads and the cache."""
        self._open_engine = None

    def check(self) -> None:
        """Reads every weight, and raises ValueError if a checksum differs."""
        self._plan.check()

    def stats(self) -> Stats:
        """What the engine is doing, and what it has done."""
        return Stats(**self._engine.stats())

    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        """The text's ids, with those that the tokenizer puts around a text, such as a BOS."""
        return self._plan.encode(str.encode(text), add_special_tokens)

    def decode(self, tokens: Tokens, *, skip_special_tokens: bool = True) -> str:
        """The ids' text."""
        return self._plan.decode(token_ids(tokens), skip_special_tokens)

    def __call__(self, tokens: Tokens | Sequence[Tokens]) -> NDArray[np.float32]:
        """The last token's logits, as [vocab_size]; for several sequences, [batch, vocab_size]."""
        given: Any = tokens
        if len(given) == 0 or np.ndim(given[0]) == 0:
            return logits_of(self._start_logits(given))
        return np.stack(run_together(given, self._start_logits, logits_of))

    def logits(self, tokens: Tokens) -> NDArray[np.float32]:
        """Every token's logits, as [len(tokens), vocab_size]."""
        ids = token_ids(tokens)
        return logits_of(self._engine.logits(ids, len(ids))).reshape(len(ids), -1)

    def embed(
        self, texts: Prompt | Iterable[Prompt], **options: Unpack[EmbedOptions]
    ) -> NDArray[np.float32]:
        """An embedding model's [dimensions] for a text or ids; for several, [batch, dimensions]."""
        check_names(options, EmbedOptions)

        def read(text: Prompt) -> _native.Task:
            return self._reader.read_embeddings(embedding_request(text, options), self.context)

        def start(task: _native.Task) -> _native.Stream:
            return self._engine.start(task)[0]

        given: Any = texts if isinstance(texts, str | bytes | Mapping) else list(texts)
        are_ids = isinstance(given, list) and given and isinstance(given[0], int | np.integer)
        if are_ids or isinstance(given, str | bytes):
            return embedding_of(start(read(given)))
        tasks = list(each(given, read))
        if not tasks:
            read("a" if self.info.has_tokenizer else [0])  # refuses what any text would
            width = options.get("dimensions") or self.info.embedding_dimensions
            return np.empty((0, width), np.float32)
        return np.stack(run_together(tasks, start, embedding_of))

    def stream(self, prompt: Prompt, **options: Unpack[GenerateOptions]) -> Stream:
        """Starts to continue a text or a sequence of ids, and returns at once."""
        return self._start(self._reader.read(completion_request(prompt, options)))

    def generate(self, prompt: Prompt, **options: Unpack[GenerateOptions]) -> Completion:
        """Continues a text or a sequence of ids."""
        return self.stream(prompt, **options).result()

    def generate_batch(
        self, prompts: Iterable[Prompt | Mapping[str, Any]], **options: Unpack[GenerateOptions]
    ) -> list[Completion]:
        """Continues several prompts together, each as it would be alone.

        An item such as {"prompt": "Hello", "seed": 1} has options of its own.
        """
        return self._run_batch(
            prompts, lambda item: completion_request(*split_item(item, "prompt", options))
        )

    def apply_chat_template(self, messages: Messages, **options: Unpack[TemplateOptions]) -> str:
        """The prompt that `chat` would continue."""
        return self._reader.render(chat_request(messages, options, TemplateOptions))

    def chat_stream(self, messages: Messages, **options: Unpack[ChatOptions]) -> Stream:
        """Starts the assistant's answer, and returns at once."""
        return self._start(self._reader.read(chat_request(messages, options)))

    def chat(self, messages: Messages, **options: Unpack[ChatOptions]) -> Completion:
        """The assistant's answer. Earlier turns are not computed again while the cache has them."""
        return self.chat_stream(messages, **options).result()

    def chat_batch(
        self, conversations: Iterable[Messages | Mapping[str, Any]], **options: Unpack[ChatOptions]
    ) -> list[Completion]:
        """Answers several conversations together, each as it would be alone.

        An item such as {"messages": "Hello", "seed": 1} has options of its own.
        """
        return self._run_batch(
            conversations, lambda item: chat_request(*split_item(item, "messages", options))
        )

    @property
    def _engine(self) -> _native.Engine:
        """Never kept during a wait, so that `close` takes effect."""
        engine = self._open_engine
        if engine is None:
            raise ValueError("the model is closed")
        return engine

    def _start(self, task: _native.Task) -> Stream:
        # Listing a long prompt takes time, in which Ctrl-C would leave a started request running.
        prompt = task.prompt()
        return Stream(self._engine.start(task), prompt, self)

    def _run_batch(self, items: Iterable[Item], request: Callable[[Item], str]) -> list[Completion]:
        # All are read first, so that a bad one costs no work.
        tasks = list(each(items, lambda item: self._reader.read(request(item))))
        return run_together(tasks, self._start, Stream.result)

    def _start_logits(self, tokens: Tokens) -> _native.Stream:
        return self._engine.logits(token_ids(tokens), 1)
