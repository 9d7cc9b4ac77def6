"""Training a finished run further, without putting its scores and weights at risk."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lcx.core.errors import Diverged
from lcx.core.files import atomically
from lcx.records.folder import RunFolder

COPY_NAME = "before_extension"


def keep_a_copy(folder: RunFolder, artifact_names: Iterable[str]) -> None:
    """Copy the finished run into a run folder of its own inside it, which stays until the extension has finished."""
    copy = RunFolder(folder.path / COPY_NAME)
    copy.result_file.unlink(missing_ok=True)
    documents = [folder.path / name for name in artifact_names]
    _copy([*documents, *_files_of(folder)], folder, copy)


@contextmanager
def undone_if_diverged(folder: RunFolder) -> Iterator[None]:
    """Around a run's execution. An extension that is only interrupted keeps the copy, and can be resumed."""
    copy = RunFolder(folder.path / COPY_NAME)
    if not copy.holds_a_run():
        yield
        return
    try:
        yield
    except Diverged as error:
        documents = [path for path in copy.path.glob("[!.]*") if path.is_file() and path not in _files_of(copy)]
        _copy([*documents, *_files_of(copy)], copy, folder)
        shutil.rmtree(copy.path)
        error.add_note("The run is again as it was before this extension, with its scores and its weights.")
        raise
    shutil.rmtree(copy.path)


def _files_of(folder: RunFolder) -> list[Path]:
    """The result comes last, so that a copy that was cut short never passes for a finished run."""
    return [folder.last, folder.best, folder.metrics_file, folder.blocks_file, folder.config_file, folder.result_file]


def _copy(files: Iterable[Path], source: RunFolder, destination: RunFolder) -> None:
    for file in filter(Path.is_file, files):
        with atomically(destination.path / file.relative_to(source.path)) as draft:
            shutil.copyfile(file, draft)
