"""Files: their order, and writing them so that a crash leaves the old one or the new one, never half of either."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.stem}.partial{path.suffix}")
    try:
        with _naming(path):
            draft.unlink(missing_ok=True)  # in someone else's run it may be a link to a file of the user's
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def filled_atomically(folder: Path) -> Iterator[Path]:
    """Yields a folder to write into. Its files become those of `folder`, new or empty, only if the block succeeds."""
    exists = folder.is_dir()
    home = folder if exists else folder.parent  # one that exists may be a mount, or the current folder
    home.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=home) as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        yield draft
        if not exists:
            draft.rename(folder)  # which fails if files have appeared there meanwhile
            return
        if len(list(folder.iterdir())) > 1:
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), str(folder))
        for path in list(draft.iterdir()):
            path.rename(folder / path.name)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as draft:
        draft.write_text(text, encoding="utf-8")


def append_line(path: Path, line: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with _naming(path), path.open("a", encoding="utf-8") as file:
        file.write(line + "\n")


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """A write to a full disk names no file, and torch buries the error under one of its own."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        cause = error if isinstance(error, OSError) else error.__context__
        if not isinstance(cause, OSError) or cause.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        full = OSError(cause.errno, os.strerror(cause.errno), str(path))
        full.add_note("What was saved before is whole. Free some space, and resume the run or repeat the command.")
        raise full from error


def lies_in(path: Path, folder: Path) -> bool:
    """Whether a path stays inside a folder once its links are followed. In a stranger's folder it may not."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def naturally(name: str) -> list[str | int]:
    """A key that sorts run2 before run10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]
