"""The arguments that a model takes, and their conversion for the runtime."""

import json
import operator
import os
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from . import _native

Tokens: TypeAlias = Sequence[int] | NDArray[np.integer[Any]]
Prompt: TypeAlias = str | Tokens
Messages: TypeAlias = str | Sequence[Mapping[str, Any]]
"""Dictionaries with a "role" and a "content", or the text of one message from the user."""


class EngineOptions(TypedDict, total=False):
    """Keyword arguments of `Model`."""

    device: str
    """One of "cpu" (the default), "cuda" and "cuda:N"."""
    vram_bytes: int
    """The most of a GPU's memory to use; the rest runs on the CPU. Default: what is free."""
    isa: str
    """An instruction set, such as "avx2". Default: the fastest."""
    threads: int
    """Default: the physical cores that this process may use."""
    context: int
    """The most tokens in a sequence, prompt included. Default: the model's."""
    chunk: int
    """The most tokens in a step."""
    cache_bytes: int
    """The most memory for the KV cache. Default: most of what is available."""
    prefix_reuse: bool
    """Whether a prompt reuses what earlier requests left in the cache. Default: True."""
    prefix_cache_bytes: int
    """The most of the cache kept for that. Default: all of `cache_bytes`, or else a quarter."""
    speculation: bool
    """Whether a step checks guesses at the next tokens, which changes none. Default: True."""
    draft: str | os.PathLike[str]
    """The plan of a smaller model with the same vocabulary, to make such guesses."""


class EmbedOptions(TypedDict, total=False):
    """Keyword arguments of `Model.embed`."""

    prompt_name: str
    """Puts one of the model's prompts, such as "query", before each text."""
    prompt: str
    """Puts this there instead."""
    dimensions: int
    """Keeps the first so many values."""
    normalize: bool
    """Scales each embedding to length 1. Default: as the model does."""
    truncate: bool
    """Cuts a text that is longer than the context, instead of refusing it."""


class GenerateOptions(TypedDict, total=False):
    """Keyword arguments of generation. Sampling defaults are the checkpoint's."""

    max_tokens: int | None
    """Default: 256. None goes on until the context or the cache is full."""
    min_tokens: int
    """No stop id is drawn, and no stop string counts, before this many."""
    n: int
    """Answers to each prompt. Those after the first are its `others`."""
    temperature: float
    """0 takes the likeliest token."""
    top_k: int
    top_p: float
    min_p: float
    repetition_penalty: float
    presence_penalty: float
    frequency_penalty: float
    logit_bias: Mapping[int, float]
    """By token, added to the logits."""
    seed: int | None
    stop: str | Sequence[str]
    """Generation ends once the text holds one of these."""
    stop_token_ids: Tokens
    ignore_eos: bool
    """Never draws one of the model's stop ids."""
    json_schema: Mapping[str, Any] | str
    """The text is JSON that this schema admits."""
    regex: str
    """The text matches this."""
    grammar: str
    """The text matches this grammar, in GBNF."""
    response_format: Mapping[str, Any]
    """OpenAI's way to say so, such as {"type": "json_object"}."""
    structured_outputs: Mapping[str, Any]
    """vLLM's, such as {"choice": ["yes", "no"]}."""
    skip_special_tokens: bool
    """Leaves them out of the text. Default: True."""
    echo: bool
    """Starts the text with the prompt."""
    logprobs: int | None
    """Keeps each token's log-probability, and those of this many of the likeliest."""
    prompt_logprobs: int | None
    """The same for the prompt's tokens."""
    cache_salt: str | None
    """Only requests with the same salt reuse each other's prefixes."""


class TemplateOptions(TypedDict, total=False):
    """What a chat template takes beside the messages."""

    system: str
    """A system message to put first."""
    tools: Sequence[Mapping[str, Any]]
    """The tools' JSON schemas."""
    variables: Mapping[str, Any]
    """Further variables for the template, such as {"enable_thinking": False}."""
    chat_template_kwargs: Mapping[str, Any]
    """The server's name for `variables`."""
    reasoning_effort: str
    verbosity: str
    add_generation_prompt: bool
    """Ends the prompt with what starts the assistant's turn. Default: True."""
    continue_final_message: bool
    """Ends it inside the last message instead, for the model to go on with."""
    trust_special_tokens: bool
    """Lets a special token that is spelt out in a message become that token."""


class ChatOptions(GenerateOptions, TemplateOptions, total=False):
    """Keyword arguments of chat."""

    tool_choice: Literal["auto", "none", "required"] | Mapping[str, Any]
    """Whether the model calls a tool, or which, as in OpenAI's API. Default: "auto"."""
    parallel_tool_calls: bool
    """Whether an answer may have several calls. Default: True."""
    raw_text: bool
    """Leaves reasoning and calls in the text, as the model writes them."""


def check_names(options: Mapping[str, object], known: type) -> None:
    for name in options:
        if name not in known.__annotations__:
            expected = ", ".join(known.__annotations__)
            raise TypeError(f"unexpected keyword argument {name!r}; expected one of {expected}")


def assign(target: object, name: str, value: object) -> None:
    try:
        setattr(target, name, value)
    except TypeError:
        expected = type(getattr(target, name)).__name__
        raise TypeError(f"{name} is {value!r}; expected {expected}, within its range") from None


def token_ids(tokens: Iterable[Any]) -> list[int]:
    if isinstance(tokens, str | bytes):
        raise TypeError(f"expected token ids, not {type(tokens).__name__}; see Model.encode")
    try:
        ids = list(map(operator.index, tokens))
    except TypeError as error:
        raise TypeError(f"expected a sequence of token ids: {error}") from None
    if wrong := [token for token in ids if not 0 <= token < 2**31]:
        raise ValueError(f"{wrong[0]} is not a token id")
    return ids


def make_engine_options(options: EngineOptions) -> _native.EngineOptions:
    check_names(options, EngineOptions)
    made = _native.EngineOptions()
    for name, value in options.items():
        assign(made, name, os.fspath(value) if isinstance(value, os.PathLike) else value)
    return made


def completion_request(prompt: Prompt, options: Mapping[str, Any]) -> str:
    check_names(options, GenerateOptions)
    return to_json({"prompt": prompt if isinstance(prompt, str) else token_ids(prompt)}, options)


def embedding_request(text: Prompt, options: Mapping[str, Any]) -> str:
    return to_json({"input": text if isinstance(text, str) else token_ids(text)}, options)


def chat_request(messages: Messages, options: Mapping[str, Any], known: type = ChatOptions) -> str:
    check_names(options, known)
    if isinstance(messages, Mapping):
        raise TypeError("expected a list of messages, not one message")
    turns = [{"role": "user", "content": messages}] if isinstance(messages, str) else list(messages)
    return to_json({"messages": turns}, options)


def to_json(prompt: Mapping[str, Any], options: Mapping[str, Any]) -> str:
    """A request as the runtime reads it, which is also what checks its values."""

    def plain(item: object) -> object:
        if isinstance(item, Mapping):
            return dict(item)
        if isinstance(item, np.ndarray | np.generic):
            return item.tolist()
        if isinstance(item, Sequence | Set) and not isinstance(item, bytes | bytearray):
            return list(item)
        raise TypeError(f"a request takes JSON values, not {type(item).__name__}")

    request = {**prompt, **options}
    if request.get("max_tokens", 0) is None:
        request["max_tokens"] = -1
    if isinstance(biases := request.get("logit_bias"), Mapping):
        request["logit_bias"] = dict(zip(token_ids(biases), biases.values(), strict=True))
    return json.dumps(request, allow_nan=False, default=plain)
