"""Chat templates and control tokens. A `tokenizer` here is one of transformers'."""

import re
from itertools import cycle
from typing import Any

from lcx.generation.model import Tokens

ZERO_WIDTH_SPACE = "\u200b"


def render_chat(tokenizer: Any, *turns: Any) -> str:
    """The text of a chat, up to the start of the assistant's next reply. The `turns` begin with the user's."""
    messages = [{"role": role, "content": turn} for role, turn in zip(cycle(("user", "assistant")), turns)]
    return tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)


def start_tokens(tokenizer: Any) -> Tokens:
    """What the tokenizer puts before every text, such as a BOS token."""
    framed = tokenizer.encode("a")
    return framed[: framed.index(tokenizer.encode("a", add_special_tokens=False)[0])]


class ControlTokens:
    """A tokenizer's special tokens. `ids` has them by name, and `pattern` finds their names in a text."""

    def __init__(self, tokenizer: Any) -> None:
        self.ids = {token.content: id_ for id_, token in tokenizer.added_tokens_decoder.items() if token.special}
        self.pattern = re.compile("|".join(map(re.escape, self.ids)) or "(?!)")

    def escape(self, text: str) -> str:
        """A user's text with each control token's name broken by a space of no width, so that it stays text."""
        return self.pattern.sub(lambda name: name[0][0] + ZERO_WIDTH_SPACE + name[0][1:], text)


def encode_prompt(tokenizer: Any, text: str, in_chat: bool) -> Tokens:
    """The tokens of a whole prompt: a user's turn that awaits its answer, or else the start of a text."""
    text = ControlTokens(tokenizer).escape(text)
    if in_chat:
        text = render_chat(tokenizer, text)
    return tokenizer.encode(text, add_special_tokens=not in_chat, verbose=False)
