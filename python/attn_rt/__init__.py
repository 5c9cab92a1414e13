"""Compiles language models with attnc, and runs them.

>>> model = attn_rt.Model("HuggingFaceTB/SmolLM2-135M-Instruct")
>>> for piece in model.chat_stream("Why is the sky blue?"):
...     print(piece, end="", flush=True)
"""

from . import _native
from ._compile import compile
from ._model import Model
from ._options import (
    ChatOptions,
    EmbedOptions,
    EngineOptions,
    GenerateOptions,
    Messages,
    Prompt,
    Tokens,
)
from ._results import Completion, Logprobs, ModelInfo, Piece, Stats, ToolCall, ToolCallDelta
from ._stream import Stream

__all__ = [
    "ChatOptions",
    "Completion",
    "EmbedOptions",
    "EngineOptions",
    "GenerateOptions",
    "Logprobs",
    "Messages",
    "Model",
    "ModelInfo",
    "Piece",
    "Prompt",
    "Stats",
    "Stream",
    "Tokens",
    "ToolCall",
    "ToolCallDelta",
    "compile",
]
__version__ = _native.version()
