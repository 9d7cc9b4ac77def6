"""The corpora that can be chosen. docs/guides/language.md credits their authors."""

import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from lcx.data.cache import stamp
from lcx.data.download import Excerpt, PublicFile
from lcx.data.text.files import Piece, find_files, read_pieces
from lcx.data.text.reference import python_reference
from lcx.data.text.tokenizer import Tokenizer
from lcx.tasks.lm.corpus import Corpus, cached
from lcx.tasks.lm.text import TextData

_GITHUB = "https://raw.githubusercontent.com"
FILES = {
    "tinyshakespeare": PublicFile(
        "text/tinyshakespeare.txt",
        f"{_GITHUB}/karpathy/char-rnn/6f9487a6fe5b420b7ca9afb0d7c078e37c1d1b4e/data/tinyshakespeare/input.txt",
        "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed",
    ),
    "moby_dick": PublicFile(
        "text/moby_dick.txt",
        f"{_GITHUB}/GITenberg/Moby-Dick--Or-The-Whale_2701/bdf1948e6cd00963730971e5624e764a35f238c3/2701-0.txt",
        "0c925d9cbf6644676ee24e46afedbbf15c238b29cf4ecdd3a20bd93139dece00",
        excerpt=Excerpt(849, 21964, "baf9b04fcf6e0008f30eaaa6697277751448c1070b20175e0082f28cbb161fd3"),
    ),
}


class PythonReference(TextData):
    def read(self, tokenizer: Tokenizer) -> Corpus:
        text = python_reference()
        return cached(hashlib.sha256(text.encode()).hexdigest(), lambda: [Piece(text, True)], tokenizer)


@dataclass(frozen=True, kw_only=True)
class PublicText(TextData):
    name: Literal["tinyshakespeare", "moby_dick"]

    def read(self, tokenizer: Tokenizer) -> Corpus:
        file = FILES[self.name]
        path = file.fetch()
        return cached(file.sha256, lambda: read_pieces(path, encoding="utf-8", field=""), tokenizer)


@dataclass(frozen=True, kw_only=True)
class UserText(TextData):
    path: str

    def read(self, tokenizer: Tokenizer) -> Corpus:
        files = find_files(self.path)

        def pieces() -> Iterator[Piece]:
            return itertools.chain.from_iterable(
                read_pieces(file, encoding=self.encoding, field=self.field) for file in files
            )

        return cached([[*map(stamp, files)], self.encoding, self.field], pieces, tokenizer)
