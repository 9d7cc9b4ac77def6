"""The files that a sweep's trials read, which must stay as they were when it was checked."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from lcx.config.components import local_paths
from lcx.core.seeds import digest
from lcx.records.folder import RunFolder
from lcx.run.build import Builder


class InputsChanged(Exception):
    """A trial would read other data or code than the earlier ones did. No trial is at fault."""


def input_paths(builder: Builder) -> list[str]:
    """The files, folders and patterns from which a run takes its data, its first weights and its outside code."""
    config = builder.config
    paths = [str(file) for files in builder.source_files.values() for file in files]
    paths += [path for key in config.buildable for path in local_paths(config, key)]
    if not (data := config.components["data"]).built_in:  # whose options may have any names
        texts = (value for value in data.options.values() if isinstance(value, str))
        paths += [str(Path(text).absolute()) for text in texts if os.path.isfile(text)]  # noqa: PTH113  (any text will do)
    if config.settings.init_from:
        paths.append(str(RunFolder(config.settings.init_from).best))
    return paths


def stamps(paths: Iterable[str]) -> dict[str, str]:
    """For each path, a hash of its files' names, sizes and times, which is far quicker than one of their content."""
    return {path: digest(sorted(map(_stamp, _files_at(path)))) for path in paths}


def require_unchanged(earlier: Mapping[str, str]) -> None:
    for path, stamp in stamps(earlier).items():
        if stamp != earlier[path]:
            raise InputsChanged(f"{path} has changed while the sweep ran, so later trials would not compare.")


def _files_at(path: str) -> Iterator[Path]:
    for match in [path] if Path(path).exists() else glob.iglob(path, recursive=True):  # noqa: PTH207
        if Path(match).is_file():
            yield Path(match)
        for folder, inner, names in os.walk(match):
            # The data's folder may also hold the sweep itself, and its store.
            if {"sweep.json", "result.json", "mlflow.db"} & {*names} and folder != match:
                inner.clear()
                continue
            inner[:] = [name for name in inner if not name.startswith((".", "__"))]
            yield from (Path(folder, name) for name in names if not name.startswith("."))


def _stamp(file: Path) -> tuple[str, int, int]:
    try:
        status = file.stat()
    except OSError:  # a broken link, or a file that has just gone
        return str(file), -1, -1
    return str(file), status.st_size, status.st_mtime_ns
