"""What a language model is built for."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class TextSpec:
    vocabulary: int
    length: int
    tokenizer: str
    """The tokenizer's whole definition."""
    tokenizer_name: str
    answer_length: int | None = None
    """In generated data, the tokens of one answer."""
    origin: str | None = None
    trained: int = 0
    seen: int = 0
    """Only checkpoints of format 1 fill these three, and nothing reads them."""
    items_apart: bool = False
    """Whether all generated items that the weights were trained on are ones that no test draws."""
    marks: dict[str, Any] | None = None
    """Marks of all that the weights were trained or selected on, as `lcx.data.marks.Marks`."""
