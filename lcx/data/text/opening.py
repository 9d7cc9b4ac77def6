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


@contextmanager
def explaining_faults(name: object, encoding: str) -> Iterator[None]:
    """Turns a failure to read or decode the file called `name` into a `UserError`."""
    try:
        "a".encode(encoding)
    except LookupError:
        raise UserError(f"data.encoding={encoding} is unknown. Examples: utf-8, cp1252, utf-16.") from None
    try:
        yield
    except UnicodeError as error:
        raise UserError(
            f"{name} is not {encoding} text. Set data.encoding=cp1252 or data.encoding=utf-16, for instance."
        ) from error
    except (OSError, EOFError, zlib.error, BadZipFile) as error:
        raise UserError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from error


@contextmanager
def open_text(path: Path, encoding: str, name: str | None = None) -> Iterator[TextIO]:
    """A text file, unpacked if it ends in .gz. Messages call it `name`, or else by its path."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with explaining_faults(name or path, encoding), opener(path, "rt", encoding=encoding) as file:
        yield file


def read_text(path: Path, encoding: str) -> str:
    with explaining_faults(path, encoding):
        require_small(path, path.stat().st_size)
        return path.read_text(encoding)


def require_small(name: object, size: int) -> None:
    """Refuses `size` bytes that are too many to hold as Python's strings."""
    if size > MOST_BYTES:
        raise UserError(f"{name} is larger than the limit of {MOST_BYTES / 1e6:g} MB. Give a sample of its rows.")
