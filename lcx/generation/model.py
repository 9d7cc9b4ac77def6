"""What generation asks of a language model, and the check that a prompt fits its context window."""

from typing import Any, Protocol, runtime_checkable

from torch import Tensor

from lcx.core.errors import UserError
from lcx.core.mixer import Context

Tokens = list[int]


class LanguageModel(Protocol):
    def __call__(self, tokens: Tensor, ctx: Context, last: int, /) -> Tensor:
        """The logits, [batch, last, vocabulary], after each of the `last` of `tokens`, [batch, length]."""


@runtime_checkable
class PretrainedModel(Protocol):
    """A language model that brings its own tokenizer and context window. lcx's decoder has neither."""

    name: str
    tokenizer: Any
    window: int | None
    """The most tokens that it can read in pieces without being told the whole length."""
    longest: int | None
    """The most tokens that it was trained on."""


def fits(model: object, length: int) -> bool:
    """Whether `length` tokens fit the model's context window. Any length fits a model that has none."""
    return not (isinstance(model, PretrainedModel) and model.window and length > model.window)


def require_fits(model: object, length: int, subject: str, remedy: str) -> None:
    """Refuse `length` tokens that do not fit the model's window. `subject` says what they are, as in "A prompt"."""
    if isinstance(model, PretrainedModel) and not fits(model, length):
        raise UserError(
            f"{subject} takes {length:,} tokens, and {model.name} has a window of {model.window:,}. {remedy}"
        )
