"""Users' text on its way into a pretrained model's prompt."""

import re
from typing import Any

ZERO_WIDTH_SPACE = "\u200b"


class ControlTokens:
    """Those of one of transformers' tokenizers."""

    def __init__(self, tokenizer: Any) -> None:
        names = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self.pattern = re.compile("|".join(map(re.escape, names)) or "(?!)")

    def as_text(self, text: str) -> str:
        """A control token's name in a user's text is broken by a space of no width, and so stays text."""
        return self.pattern.sub(lambda name: name[0][0] + ZERO_WIDTH_SPACE + name[0][1:], text)


def encode_prompt(tokenizer: Any, text: str, in_chat: bool) -> list[int]:
    """As a user's turn that awaits its answer, or else as the start of a text."""
    text = ControlTokens(tokenizer).as_text(text)
    if in_chat:
        turn = {"role": "user", "content": text}
        text = tokenizer.apply_chat_template([turn], tokenize=False, add_generation_prompt=True)
    return tokenizer.encode(text, add_special_tokens=not in_chat, verbose=False)
