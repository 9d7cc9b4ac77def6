"""Text to token ids and back: as UTF-8 bytes, or by a Hugging Face tokenizer."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from lcx.core.errors import UserError, first_line
from lcx.core.extras import library

log = logging.getLogger(__name__)

BYTES = "bytes"
END_TOKENS = ("<|endoftext|>", "<|end_of_text|>", "<eos>", "</s>", "[SEP]")  # Gemma's </s> is an HTML tag


class Encoded(NamedTuple):
    ids: np.ndarray
    sizes: np.ndarray
    """The bytes of text that each token stands for."""


class Tokenizer(Protocol):
    definition: str
    """All that `restore` needs, so that a saved run predicts with no network."""
    vocabulary: int
    end: int | None
    """The token that follows each document."""

    def encode(self, texts: Sequence[str]) -> list[Encoded]: ...

    def decode(self, ids: Sequence[int]) -> str: ...


class Bytes:
    definition = BYTES
    vocabulary = 256
    end: int | None = 0

    def encode(self, texts: Sequence[str]) -> list[Encoded]:
        return [Encoded(ids, np.ones_like(ids)) for ids in (np.frombuffer(text.encode(), np.uint8) for text in texts)]

    def decode(self, ids: Sequence[int]) -> str:
        return bytes(ids).decode(errors="replace")


class HuggingFace:
    def __init__(self, definition: str) -> None:
        self.definition = definition
        self._inner = library("tokenizers", "tokenizers").Tokenizer.from_str(definition)
        self._inner.no_truncation()
        self._inner.no_padding()
        self._inner.encode_special_tokens = True  # which makes a "</s>" in a user's text plain text
        known = self._inner.get_vocab()
        self.vocabulary = max(known.values()) + 1
        self.end = next((known[token] for token in END_TOKENS if token in known), None)

    def encode(self, texts: Sequence[str]) -> list[Encoded]:
        encodings = self._inner.encode_batch(list(texts), add_special_tokens=False)
        return [
            Encoded(np.array(encoding.ids, np.uint32), _sizes(text, [end for _, end in encoding.offsets]))
            for text, encoding in zip(texts, encodings, strict=True)
        ]

    def decode(self, ids: Sequence[int]) -> str:
        return self._inner.decode(list(ids))


def load(name: str) -> Tokenizer:
    """`bytes`, a tokenizer.json or its folder, or a model's name on the Hugging Face Hub."""
    if name == BYTES:
        return Bytes()
    tokenizers = library("tokenizers", "tokenizers")
    local = Path(name).expanduser()
    try:
        if local.exists():
            found = tokenizers.Tokenizer.from_file(str(local / "tokenizer.json" if local.is_dir() else local))
        else:
            found = tokenizers.Tokenizer.from_pretrained(name)
    except Exception as error:  # the library raises plain Exceptions
        raise UserError(
            f"Cannot load data.tokenizer={name}: {first_line(error)}\n"
            "Give bytes, a tokenizer.json or its folder, or the name of a model on the Hugging Face Hub."
        ) from error
    if (loaded := HuggingFace(found.to_str())).end is None:
        log.warning("data.tokenizer=%s has none of %s, so nothing marks a document's end.", name, ", ".join(END_TOKENS))
    return loaded


def chosen(name: str, own: Callable[[], str] | None) -> Tokenizer:
    """What data.tokenizer names. `own` gives the definition of the model's, if it has one."""
    if name != "model":
        return load(name)
    if own is None:
        raise UserError("data.tokenizer=model needs model=pretrained. Give bytes, or a tokenizer's name or file.")
    return restore(own())


def restore(definition: str) -> Tokenizer:
    return Bytes() if definition == BYTES else HuggingFace(definition)


def _sizes(text: str, ends: list[int]) -> np.ndarray:
    """Each token's bytes, given the character at which it ends. Uncovered text counts for the next, or the last."""
    data = np.frombuffer(text.encode(), np.uint8)
    character_starts = np.append(np.flatnonzero(data >> 6 != 0b10), len(data))
    byte_ends = character_starts[np.maximum.accumulate([*ends[:-1], len(text)])]
    return np.diff(byte_ends, prepend=0)[: len(ends)]
