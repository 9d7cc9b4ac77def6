"""A corpus as one stream of tokens. It is tokenised once into the user's cache and then mapped, not loaded."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pooch

from lcx.core.errors import UserError
from lcx.data.cache import cached_file
from lcx.data.text.files import Piece
from lcx.data.text.tokenizer import Bytes, Tokenizer

LAYOUT = 1  # of the cached files
BATCH = 2**21  # characters that the tokenizer gets at once


class Corpus(NamedTuple):
    tokens: np.ndarray
    sizes: np.ndarray
    """The bytes of text that each token stands for. The end of a document counts as one."""
    fingerprint: str


def cached(identity: object, read: Callable[[], Iterable[Piece]], tokenizer: Tokenizer) -> Corpus:
    """The corpus of what `read` yields, from the cache. `identity` must change whenever what `read` yields does."""
    key = [LAYOUT, identity, hashlib.sha256(tokenizer.definition.encode()).hexdigest()]
    stream = cached_file("tokens", key, ".bin", lambda draft: _write(read(), tokenizer, draft))
    fingerprint = cached_file("tokens", key, ".sha256", lambda draft: draft.write_text(pooch.file_hash(str(stream))))
    table = np.memmap(stream, _record(tokenizer), "r")
    sizes = table["size"] if "size" in (table.dtype.names or ()) else np.broadcast_to(np.uint8(1), len(table))
    return Corpus(table["id"], sizes, fingerprint.read_text())


def _record(tokenizer: Tokenizer) -> np.dtype:
    if isinstance(tokenizer, Bytes):
        return np.dtype([("id", "u1")])
    return np.dtype([("id", "<u2" if tokenizer.vocabulary <= 2**16 else "<u4"), ("size", "<u2")])


def _write(pieces: Iterable[Piece], tokenizer: Tokenizer, stream: Path) -> None:
    record = _record(tokenizer)
    with stream.open("wb") as file:
        for batch in _batches(pieces):
            for piece, (ids, sizes) in zip(batch, tokenizer.encode([piece.text for piece in batch]), strict=True):
                table = np.ones(len(ids) + (piece.ends_document and tokenizer.end is not None), record)
                table["id"][: len(ids)] = ids
                table["id"][len(ids) :] = tokenizer.end or 0
                if not isinstance(tokenizer, Bytes):
                    table["size"][: len(ids)] = sizes.clip(max=2**16 - 1)
                file.write(table.tobytes())
        if not file.tell():
            raise UserError("The data holds no text.")


def _batches(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    batch = []
    size = 0
    for piece in (piece for piece in pieces if piece.text):
        batch.append(piece)
        if (size := size + len(piece.text)) >= BATCH:
            yield batch
            batch = []
            size = 0
    yield batch
