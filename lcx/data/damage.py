"""What the libraries raise on a damaged binary file."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from tokenize import TokenError
from zipfile import BadZipFile

from lcx.core.errors import UserError

# XML's errors are kinds of SyntaxError. NumPy's headers go through Python's tokenizer. HDF5 and zip raise RuntimeError.
DAMAGE = (OSError, EOFError, KeyError, ValueError, SyntaxError, TokenError, RuntimeError, BadZipFile, zlib.error)


@contextmanager
def explaining_damage(name: object, remedy: str = "") -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise UserError(f"Cannot read {name}, which may be cut short or damaged ({error}). {remedy}".strip()) from error
