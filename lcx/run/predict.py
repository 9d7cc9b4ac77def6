"""Predicting with a saved run."""

import glob
import shlex
from collections.abc import Sequence
from pathlib import Path

from lcx.config.catalog import Catalog
from lcx.config.components import keys_with_role, local_paths
from lcx.config.compose import recompose
from lcx.config.overrides import Override, Tree
from lcx.core.errors import UserError
from lcx.core.options import Role
from lcx.core.task import Task
from lcx.kernels.backend import use_backend
from lcx.records.checkpoint import Checkpoint
from lcx.records.folder import RunFolder
from lcx.records.provenance import declared_hashes
from lcx.run.build import Builder, device_type
from lcx.run.changes import describe_edit, edited_sources
from lcx.run.logs import quietly
from lcx.run.refit import refitted
from lcx.run.reopen import on_one_device, require_keys
from lcx.run.status import Status, Watcher, unwatched

PREDICT_MAY_SET = ("data.*", "trainer.*", "memory", "memory.*", "backend", "seed")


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
) -> None:
    folder = RunFolder.existing(path)
    saved_config: Tree = on_one_device(folder.read_config(), []) | {"callbacks": {}, "scorers": {}}
    task_keys = keys_with_role(recompose(saved_config, [], catalog, trust=trust), Role.PREDICT)
    require_keys(overrides, [*PREDICT_MAY_SET, *task_keys], "predict")
    if any(each.key in ("trainer.devices", "trainer.num_nodes") and each.value != 1 for each in overrides):
        raise UserError("predict runs on one device. Leave out trainer.devices and trainer.num_nodes.")
    config = recompose(saved_config, overrides, catalog, trust=trust)
    _require_apart(output, source, *local_paths(config, "data"))
    with quietly(), use_backend(config.settings.backend):
        builder = Builder(config)
        saved = Checkpoint.load(folder.best)
        data = builder.data(watch)
        spec = data.spec_type(**saved.spec)
        data.adopt(spec)
        task = builder.task(spec)
        if not task.overrides("write_predictions"):
            raise UserError(
                f"task={config.components['task'].name} does not predict. For that, give {type(task).__name__} "
                "a method write_predictions(inputs, output, batch_size)."
            )
        _require_format(output, task)
        _require_same_sources(folder, builder, task)
        if refit and (not task.can_refit or config.settings.init_from):
            raise UserError("This run cannot be fitted afresh to --input. Leave out --refit, or train a new run.")
        watch(Status("reading data"))
        inputs = data.new_input(spec, source)
        saved.restore(task)
        if refit and not len(inputs):
            raise UserError("The input is too short to hold one training item. Give more rows, or leave out --refit.")
        if refit:
            task.use_refitted(refitted(task, builder, spec, saved.progress, watch, inputs))
        watch(Status("predicting"))
        task.to(device_type(config.settings)).eval()
        try:
            task.write_predictions(inputs, output, config.settings.data.eval_batch_size)
        except OSError as error:
            raise UserError(f"Cannot write {output}: {error.strerror}. Choose another --output.") from error


def _require_same_sources(folder: RunFolder, builder: Builder, task: Task) -> None:
    """A file of predictions has no record in which to say that other code or another model made it."""
    hashes = builder.source_hashes | declared_hashes(model=task.model)
    if edited := edited_sources(folder, builder.config, hashes):
        options = [shlex.quote(f"--config-dir={each}") for each in builder.config.catalog.user_folders]
        evaluate = " ".join([folder.command("evaluate"), *options])
        raise UserError(
            f"{describe_edit(edited[0], builder.config)} has changed since this run was scored, so its predictions "
            f"might not be those that the scores describe. Restore it, or score the weights as things are now with "
            f"`{evaluate}`, and predict from that new run."
        )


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
