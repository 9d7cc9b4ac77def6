"""Writing a saved run's predictions to a file."""

import glob
from collections.abc import Sequence
from pathlib import Path

from lcx.config.catalog import Catalog
from lcx.config.components import local_paths
from lcx.config.overrides import Override
from lcx.core.errors import UserError
from lcx.core.task import Task
from lcx.data.export import write_table
from lcx.records.folder import RunFolder
from lcx.run.logs import quietly
from lcx.run.status import Status, Watcher, unwatched
from lcx.run.trained import TrainedModel, prediction_config


def predict(
    path: str | Path,
    overrides: Sequence[Override],
    catalog: Catalog,
    *,
    source: Path | None,
    output: Path,
    refit: bool = False,
    trust: bool = False,
    watch: Watcher = unwatched,
) -> str | None:
    """Predict from the file `source` with the run at `path`, after fitting it to that file if `refit` is set.

    Returns what was written, such as "16 images", if the task says so.
    """
    folder = RunFolder.existing(path)
    config = prediction_config(folder, overrides, catalog, trust=trust)
    _require_apart(output, source, *local_paths(config, "data"))
    with quietly():
        model = TrainedModel(folder, config, watch=watch)
        task = model.task
        model.require_prediction()
        _require_format(output, task)
        if refit and (not task.can_refit or config.settings.init_from):
            raise UserError("This run cannot be fitted afresh to --input. Leave out --refit, or train a new run.")
        watch(Status("reading data"))
        with model.predicting():
            inputs = model.data.new_input(model.spec, source)
        if refit and not len(inputs):
            raise UserError("The input is too short to hold one training item. Give more rows, or leave out --refit.")
        if refit:
            model.refit(inputs)
        watch(Status("predicting"))
        batch_size = config.settings.data.eval_batch_size
        try:
            with model.predicting():
                if task.overrides("write_predictions"):
                    written = task.write_predictions(inputs, output, batch_size)
                    return written if isinstance(written, str) else None
                write_table(task.predict(inputs, batch_size), output)
                return None
        except OSError as error:
            raise UserError(f"Cannot write {output}: {error.strerror}. Choose another --output.") from error


def _require_format(output: Path, task: Task) -> None:
    if task.predicts_into_folders and (output.is_dir() or not (output.suffix or output.exists())):
        return
    if output.is_dir():
        raise UserError(f"--output {output} is a folder. Name a file.")
    if output.suffix.lower() not in task.prediction_suffixes:
        otherwise = ", or be a folder that exists or has no ending" * task.predicts_into_folders
        raise UserError(
            f"--output {output} must end in {task.prediction_suffixes[0]}, the format that is written{otherwise}."
        )


def _require_apart(output: Path, *inputs: str | Path | None) -> None:
    if output.is_file() and any(path and _is_part_of(output, path) for path in inputs):
        raise UserError(f"--output {output} would overwrite the data. Name another file.")


def _is_part_of(file: Path, data: str | Path) -> bool:
    """`data` is a file, a folder or a pattern."""
    matches = [data] if Path(data).exists() else glob.iglob(str(data), recursive=True)  # noqa: PTH207
    places = [file, *file.absolute().parents] if Path(data).is_dir() else [file]
    return any(Path(match).exists() and place.samefile(match) for match in matches for place in places)
