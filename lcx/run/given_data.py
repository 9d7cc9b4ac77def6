"""A run on data that is given in Python. The data is saved in the run's folder, from which the run resumes."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from lcx.config.catalog import Catalog
from lcx.config.compose import choice_of_own_data, compose
from lcx.config.overrides import Override
from lcx.config.saved import INPUT_FOLDER
from lcx.config.schema import Config
from lcx.core.errors import UserError
from lcx.core.in_memory import called
from lcx.records.folder import RunFolder
from lcx.run.build import Builder
from lcx.run.start import in_vacant_folder


@contextmanager
def config_with_data(given: Any, overrides: Sequence[Override], catalog: Catalog) -> Iterator[Config]:
    """The config of a run on `given`. If the block ends before the run has begun, the saved data is removed."""
    if any(leaf.key == "data.path" for override in overrides for leaf in override.leaves()):
        raise UserError("Give either data= or data.path, and not both.")
    overrides = [*overrides, *choice_of_own_data(overrides, catalog)]
    draft = in_vacant_folder(compose([*overrides, Override("data.path", INPUT_FOLDER)], catalog))
    folder = RunFolder.of(draft)
    folder.require_vacant([INPUT_FOLDER])
    data = Builder(draft).data()
    stem = folder.path / INPUT_FOLDER / "data"
    try:
        stem.parent.mkdir(parents=True)
    except OSError as error:
        raise UserError(f"Cannot write to {folder.path}: {error.strerror}. Choose another folder.") from error
    try:
        with called("data", stem):
            path = data.save_input(given, stem)
            config = compose([*overrides, Override("data.path", str(path))], catalog)
            yield config.with_settings(output_dir=str(folder.path))
    finally:
        if not folder.holds_a_run():
            shutil.rmtree(stem.parent)
            with suppress(OSError):  # it held something else before
                folder.path.rmdir()
