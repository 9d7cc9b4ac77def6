"""A written answer as text, with the model that wrote each part."""

from itertools import groupby
from typing import Any, Literal, NamedTuple

from lcx.core.extras import library
from lcx.tasks.routing.decoding import Answer


class Piece(NamedTuple):
    text: str
    model: Literal["small", "large"]


def pieces(tokenizer: Any, answer: Answer) -> list[Piece]:
    """An answer's pieces, one for each token. A character that takes several tokens goes to the last of them."""
    stream = library("tokenizers.decoders").DecodeStream(skip_special_tokens=True)
    texts = [stream.step(tokenizer.backend_tokenizer, token) or "" for token in answer.tokens]
    texts[-1] += tokenizer.backend_tokenizer.decode(answer.tokens)[sum(map(len, texts)) :]  # half of a character
    return [
        Piece(text, "large" if is_large else "small") for text, is_large in zip(texts, answer.by_large, strict=True)
    ]


def marked(written: list[Piece]) -> str:
    """The text, with ⟦ ⟧ around what the large model wrote."""
    runs = ((model, "".join(piece.text for piece in run)) for model, run in groupby(written, lambda it: it.model))
    return "".join(f"⟦{text}⟧" if model == "large" else text for model, text in runs)
