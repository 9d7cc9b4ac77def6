"""Files that lcx makes once, and keeps in the user's cache."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pooch
from filelock import FileLock

from lcx.core.errors import UserError
from lcx.core.files import atomically, write_text
from lcx.core.tensor_files import load_tensors


def cache_path(kind: str, identity: object, suffix: str) -> Path:
    key = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:32]
    return Path(pooch.os_cache("lcx"), kind, key + suffix)


def cached_file(kind: str, identity: object, suffix: str, make: Callable[[Path], object]) -> Path:
    """The path of a file in the cache, which is made if it is missing.

    Args:
        kind: The folder that holds such files.
        identity: Plain values that change whenever the content would. They are kept beside the file.
        suffix: The file's ending.
        make: Writes the content to the path that it is given.
    """
    path = cache_path(kind, identity, suffix)
    try:
        if not path.is_file():
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock")):
                if not path.is_file():  # another run may have been ahead of us
                    with atomically(path) as draft:
                        make(draft)
                    write_text(path.with_suffix(".json"), json.dumps(identity, sort_keys=True) + "\n")
    except OSError as error:
        raise UserError(
            f"Cannot write to {path.parent}: {error.strerror}. Set XDG_CACHE_HOME to another folder."
        ) from error
    return path


def stamp(path: Path) -> tuple[str, int, int, int]:
    """A value that changes when the file does."""
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def load_cached_tensors(path: Path, *, mmap: bool = False) -> Any:
    """A file that `torch.save` has written into the cache, once its content is verified."""
    try:
        return load_tensors(path, mmap=mmap)
    except BadZipFile as error:
        raise UserError(f"{path} is damaged. Delete it, and lcx will make it again.") from error
