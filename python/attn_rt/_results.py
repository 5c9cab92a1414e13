"""What a model returns."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class ModelInfo:
    """What a plan holds."""

    model_type: str
    vocab_size: int
    context: int
    """The length that the checkpoint was made for."""
    layers: int
    parameters: int
    file_bytes: int
    has_tokenizer: bool
    has_chat_template: bool
    has_random_weights: bool
    stop_ids: list[int]
    embedding_dimensions: int = 0
    """0 for a model that generates text."""


@dataclass(frozen=True)
class Stats:
    """The engine's state after its latest step, and from `steps` on its totals."""

    running_requests: int
    waiting_requests: int
    active_kv_bytes: int
    reusable_kv_bytes: int
    steps: int
    prefill_tokens: int
    decode_tokens: int
    cached_tokens: int
    preemptions: int
    drafted_tokens: int
    accepted_tokens: int


@dataclass(frozen=True)
class Logprobs:
    """Natural logarithms of the model's probabilities at one place, before any sampling option."""

    token: int
    logprob: float
    top: dict[int, float]
    """By token, likeliest first."""


@dataclass(frozen=True)
class ToolCall:
    """The model's wish to have a tool run."""

    id: str = field(compare=False)
    name: str
    arguments: str
    """The text of a JSON object; only its start, unless the call is complete."""
    complete: bool


@dataclass(frozen=True)
class ToolCallDelta:
    """The next part of a call's arguments. Only a call's first part has its id and name."""

    index: int
    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Completion:
    """A request that has ended. As a string it is its text."""

    text: str
    """Without the stop id or the stop string, and by default without special tokens."""
    finish_reason: Literal["stop", "length", "tool_calls", "cancelled"]
    tokens: list[int] = field(repr=False)
    """Every token drawn."""
    prompt_tokens: list[int] = field(repr=False)
    logprobs: list[Logprobs] = field(repr=False)
    """One for each token, if they were asked for."""
    prompt_logprobs: list[Logprobs] = field(repr=False)
    """Likewise for each of the prompt's tokens but its first."""
    others: list["Completion"] = field(repr=False)
    """The further answers, if `n` is above 1."""
    cached_tokens: int = field(compare=False)
    """How many of the prompt's tokens were found in the cache."""
    prefill_seconds: float = field(repr=False, compare=False)
    decode_seconds: float = field(repr=False, compare=False)
    peak_kv_bytes: int = field(repr=False, compare=False)
    drafted_tokens: int = field(repr=False, compare=False)
    accepted_tokens: int = field(repr=False, compare=False)
    """Of the guesses that were run, those that were right."""
    reasoning: str = field(repr=False)
    """What the model wrote to itself before the text."""
    tool_calls: list[ToolCall]

    def __str__(self) -> str:
        return self.text

    @property
    def message(self) -> dict[str, Any]:
        """The assistant's turn, to append to a conversation."""
        turn: dict[str, Any] = {"role": "assistant", "content": self.text}
        if self.reasoning:
            turn["reasoning_content"] = self.reasoning
        for call in self.tool_calls:
            function = {"name": call.name, "arguments": call.arguments}
            turn.setdefault("tool_calls", []).append(
                {"id": call.id, "type": "function", "function": function}
            )
        return turn


class Piece(str):
    """A part of a streamed text: a string that also knows the tokens drawn since the last."""

    tokens: list[int]
    reasoning: str
    """The next part of it. Like a piece with a call, such a piece has no text."""
    tool_calls: list[ToolCallDelta]
