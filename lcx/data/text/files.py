"""A user's text: plain files and JSON lines, read a piece at a time."""

import glob
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

from lcx.core.errors import UserError, suggest
from lcx.data.text.objects import JSON_ENDINGS, parsed, require_object
from lcx.data.text.opening import open_text

log = logging.getLogger(__name__)

PLAIN_ENDINGS = (".txt", ".text", ".md", ".rst")
PIECE = 2**18  # characters
LONGEST_RECORD = 2**28


class Piece(NamedTuple):
    text: str
    ends_document: bool


def find_files(pattern: str) -> list[Path]:
    """One file, the text files in a folder, or whatever a pattern with * matches, in the order of their names."""
    path = Path(pattern)
    if path.is_file():
        return [path]
    if path.is_dir():
        inside = sorted(
            file
            for file in path.rglob("*")
            if (file.is_file() or file.is_symlink())
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
        )
        files = [file for file in inside if file.is_file() and _ending(file) in PLAIN_ENDINGS + JSON_ENDINGS]
        endings = ", ".join(PLAIN_ENDINGS + JSON_ENDINGS)
        if not files:
            raise UserError(
                f"{path} holds no file that ends in {endings}. For others, give a pattern: '{path}/**/*.py'"
            )
        if skipped := sorted(set(inside) - set(files)):
            log.warning(
                "Left out %s and %d more: only files that end in %s are read, and no linked folder.",
                skipped[0],
                len(skipped) - 1,
                endings,
            )
        return files
    if files := sorted(file for file in map(Path, glob.iglob(pattern, recursive=True)) if file.is_file()):  # noqa: PTH207
        return files
    raise UserError(f"There is no file or folder {pattern}.")


def read_pieces(path: Path, *, encoding: str, field: str) -> Iterator[Piece]:
    """A plain file is one document, and each JSON line is one."""
    with open_text(path, encoding) as file:
        yield from _records(file, path, field) if _ending(path) in JSON_ENDINGS else _plain(file)


def read_documents(path: Path, *, encoding: str, field: str) -> Iterator[str]:
    """The file's documents, each whole. A plain file loses the one newline that an editor puts at its end."""
    pieces = []
    for piece in read_pieces(path, encoding=encoding, field=field):
        pieces.append(piece.text)
        if piece.ends_document:
            yield "".join(pieces).removesuffix("" if _ending(path) in JSON_ENDINGS else "\n")
            pieces = []


def _ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _plain(file: TextIO) -> Iterator[Piece]:
    text = _next_lines(file)
    while text:
        following = _next_lines(file)
        yield Piece(text, not following)
        text = following


def _next_lines(file: TextIO) -> str:
    """The next piece of text, up to the end of a line, so that no word is cut in two."""
    return file.read(PIECE) + file.readline(PIECE)


def _records(file: TextIO, path: Path, field: str) -> Iterator[Piece]:
    for number, line in enumerate(iter(lambda: file.readline(LONGEST_RECORD), ""), start=1):
        if len(line) == LONGEST_RECORD:
            raise UserError(f"{path}, line {number} is longer than the limit of {LONGEST_RECORD:,} characters.")
        if not line.isspace():
            text = _text_of(line, f"{path}, line {number}", field)
            yield from (Piece(text[at : at + PIECE], at + PIECE >= len(text)) for at in range(0, len(text) or 1, PIECE))


def _text_of(line: str, place: str, field: str) -> str:
    require_object(record := parsed(line, place), place)
    if field not in record:
        raise UserError(f"{place} has no field {field!r}. Set data.field. {suggest(field, record) if record else ''}")
    if not isinstance(text := record[field], str):
        raise UserError(f"{place}: {field!r} must be text; it is {json.dumps(text)[:40]}.")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise UserError(f"{place}: character {error.start + 1} of {field!r} is half of a surrogate pair.") from error
    return text
