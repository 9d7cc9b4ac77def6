"""What a language model is built for."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class TextSpec:
    vocabulary: int
    length: int
    tokenizer: str
    """Its whole definition."""
    tokenizer_name: str
    answer_length: int | None = None
    """In generated data, the tokens of one answer."""
    origin: str | None = None
    trained: int = 0
    seen: int = 0
    """Of a corpus: its path, and the tokens from its start that training takes, and training and validation."""
