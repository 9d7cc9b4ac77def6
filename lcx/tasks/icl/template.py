"""How examples are written into a prompt. A text is only ever joined to others, and never formatted."""

import re
from dataclasses import dataclass
from typing import Any, Self

from lcx.core.errors import UserError
from lcx.generation.chat import render_chat

_TEXT, _LABEL = "\ue000", "\ue001"  # of private use, so in no chat template


@dataclass(frozen=True, kw_only=True)
class Template:
    """A prompt is `opening`, then `before`, text, `middle`, label and `after` for each demonstration, and at last
    `before`, the query and `ask`."""

    opening: str = ""
    before: str
    middle: str
    after: str
    ask: str
    end_of_text: str
    """What a model writes when it has finished a text."""

    @classmethod
    def parse(cls, template: str) -> Self:
        parts = re.split(r"(\{text\}|\{label\})", template.replace("\\n", "\n").replace("\\t", "\t"))
        if parts[1::2] != ["{text}", "{label}"] or not parts[2]:
            raise UserError(
                f"data.template={template!r} must hold {{text}}, then something to set it apart, and then {{label}}, "
                r"as in 'Input: {text}\nLabel: {label}\n\n'."
            )
        before, middle, after = parts[::2]
        return cls(
            before=before, middle=middle, after=after or "\n\n", ask=middle, end_of_text=middle.rstrip() or middle
        )

    def in_chat(self, tokenizer: Any) -> Self:
        """Each demonstration becomes a turn of the user's, and its label the assistant's reply."""
        before = self.before.lstrip()
        cue = self.middle.rstrip()
        asked = before + _TEXT + cue
        chat = render_chat(tokenizer, asked, _LABEL, asked, _LABEL, asked)
        start, middle, joint, *_, ask = re.split(f"[{_TEXT}{_LABEL}]", chat)
        return type(self)(
            opening=start.removesuffix(before),
            before=before,
            middle=middle,
            after=joint.removesuffix(before),
            ask=ask,
            end_of_text=cue or middle.rstrip(),
        )

    def demonstration(self, text: str, word: str) -> str:
        return self.before + text + self.middle + word + self.after
