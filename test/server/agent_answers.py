"""What the tests of the routes for agents share."""

import uuid

from pydantic import BaseModel
from serving import CHAT

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "weather", "description": "The weather now", "parameters": CITY}

REASONING, TEXT, ARGUMENTS = "Two towns.", "I will look.", [{"city": "Bern"}, {"city": "Zürich"}]
CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "'
# The tokens that a scripted model says: two calls, and the same after reasoning and text.
CALLS = (CALL + "Be", 'rn"}}\n</tool_call>', f"\n{CALL}Zü", 'rich"}}\n</tool_call>')
SCRIPT = ("<think>\nTwo ", "towns.\n</think>\n\n", "I will ", "look.\n", *CALLS)


class Place(BaseModel):
    """Even a random model finishes one."""

    coastal: bool
    capital: bool


def same_prompt(server, path, body, chat):
    """Checks that a route's body makes the prompt that a chat's does, and returns its length.

    Only the very same prompt is found in the cache up to its last token.
    """
    common = {"max_tokens": 1, "cache_salt": uuid.uuid4().hex}
    server.post(path, body | common)
    usage = server.post(CHAT, chat | common)["usage"]
    assert usage["prompt_tokens_details"]["cached_tokens"] == usage["prompt_tokens"] - 1
    return usage["prompt_tokens"]
