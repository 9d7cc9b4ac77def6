"""Binary files that are damaged, or that declare far more than they hold."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from tokenize import TokenError
from zipfile import BadZipFile

from lcx.core.errors import UserError

# XML's errors are kinds of SyntaxError. NumPy's headers go through Python's tokenizer. HDF5 and zip raise RuntimeError.
DAMAGE = (
    *(OSError, EOFError, KeyError, ValueError, OverflowError, RuntimeError),
    *(SyntaxError, TokenError, BadZipFile, zlib.error),
)
MOST_EXPANSION = 200  # measured data packs 2 to 20 times, and one repeated byte about 1,000 times


@contextmanager
def explaining_damage(name: object, remedy: str = "") -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise UserError(f"Cannot read {name}, which may be cut short or damaged ({error}). {remedy}".strip()) from error


def require_proportionate(name: object, unpacked: int, stored: int, allowance: int, remedy: str) -> None:
    """Refuses content of over `allowance` bytes that is out of all proportion to the bytes that store it."""
    if unpacked > max(allowance, MOST_EXPANSION * stored):
        raise UserError(
            f"{name} unpacks from {stored:,} bytes to {unpacked:,} or more, past the limit of {MOST_EXPANSION} times "
            f"its size. {remedy}"
        )
