"""A user's text file in the encoding that they name. Its line ends all become \\n."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO
from zipfile import BadZipFile

from lcx.core.errors import UserError

MOST_BYTES = 500 * 10**6


def require_known(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except LookupError:
        raise UserError(f"data.encoding={encoding} is unknown. Examples: utf-8, cp1252, utf-16.") from None


@contextmanager
def explaining_faults(path: Path, encoding: str) -> Iterator[None]:
    require_known(encoding)
    try:
        yield
    except UnicodeError as error:
        raise UserError(
            f"{path} is not {encoding} text. Set data.encoding, to cp1252 or utf-16 for instance."
        ) from error
    except (OSError, EOFError, zlib.error, BadZipFile) as error:
        raise UserError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with explaining_faults(path, encoding), opener(path, "rt", encoding=encoding) as file:
        yield file


def read_text(path: Path, encoding: str) -> str:
    with explaining_faults(path, encoding):
        if path.stat().st_size > MOST_BYTES:
            raise UserError(f"{path} is larger than the limit of {MOST_BYTES / 1e6:g} MB. Give a sample of its rows.")
        if "\0" in (text := path.read_text(encoding)):
            raise UnicodeError
    return text
