"""Whether a reasoning model thinks before it replies, which its chat template decides."""

from copy import copy
from typing import Any

THOUGHTS = {"<think>": "</think>", "[THINK]": "[/THINK]", "<|channel>": "<channel|>", "<seed:think>": "</seed:think>"}
"""What opens a thought and what closes it, in the common families."""

# A template drops the line break after a tag, so the model's own begins on a fresh line, as it did before.
ON = "{% set enable_thinking = true %}{% set thinking = true %}\n"
OFF = "{% set enable_thinking = false %}{% set thinking = false %}{% set thinking_budget = 0 %}\n"
CAPTURE = "{% set lcx_chat %}\n"
CLOSE = (
    "{% endset %}{{ lcx_chat }}{% if add_generation_prompt and lcx_chat.rstrip().endswith('<think>') %}"
    "{{ '\\n</think>\\n\\n' }}{% endif %}"
)


def with_thinking(tokenizer: Any, thinking: bool | None) -> Any:
    """A tokenizer or processor like this one, whose chat template thinks or not. None leaves that to the template.

    The choice is written into the template, so that it holds wherever the template is applied.
    """
    template = tokenizer.chat_template
    if thinking is None or not template:
        return tokenizer
    tokenizer = copy(tokenizer)
    if isinstance(template, dict):
        tokenizer.chat_template = {name: _switched(each, thinking) for name, each in template.items()}
    else:
        tokenizer.chat_template = _switched(template, thinking)
    return tokenizer


def without_thoughts(reply: str) -> str:
    """What a model wrote once it had finished thinking."""
    for end in THOUGHTS.values():
        reply = reply.rpartition(end)[2]
    return reply


def _switched(template: str, thinking: bool) -> str:
    if "think" not in template:
        return template
    if thinking:
        return ON + template
    if "<think>" not in template:
        return OFF + template
    # Some templates have no switch and always open a thought, which is then closed at once.
    return OFF + CAPTURE + template.removesuffix("\n") + CLOSE
