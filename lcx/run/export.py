"""Writing a saved run's model in a form that needs no lcx to read."""

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from lcx.config.catalog import Catalog
from lcx.config.components import is_path
from lcx.config.overrides import Override
from lcx.config.saved import CONFIG_FILE, to_repeat
from lcx.config.schema import Config
from lcx.core.data import NOT_EXPORTED, spec_as_dict
from lcx.core.errors import UserError
from lcx.core.files import filled_atomically
from lcx.models.forecast.chronos import Chronos
from lcx.models.pretrained import Pretrained
from lcx.models.pretrained.changes import Changes
from lcx.models.pretrained.export import NotStockError, stock_config, write_stock
from lcx.records.folder import RunFolder
from lcx.run.logs import quietly
from lcx.run.status import Status, Watcher, unwatched
from lcx.run.trained import TrainedModel, prediction_config


def export(
    path: str | Path,
    overrides: Sequence[Override],
    catalog: Catalog,
    *,
    output: Path,
    merge: bool = False,
    trust: bool = False,
    watch: Watcher = unwatched,
) -> list[str]:
    """Write the model of the run at `path` into the folder `output`. Returns the paragraphs of its README.md."""
    folder = RunFolder.existing(path)
    is_empty_folder = output.is_dir() and not any(output.iterdir())
    if os.path.lexists(output) and not is_empty_folder:
        raise UserError(f"--output {output} exists, and export overwrites nothing. Name a new or empty folder.")
    config = prediction_config(folder, overrides, catalog, trust=trust, command="export")
    with quietly():
        watch(Status("loading the model"))
        model = TrainedModel(folder, config, watch=watch)
        watch(Status("writing"))
        try:
            with filled_atomically(output.absolute()) as draft, model.predicting():
                notes = [*_write_task(model, draft), *_write_description(folder, config, model, draft)]
                notes = [*_write_model(model, draft, merge=merge), *notes]
                (draft / "README.md").write_text("\n\n".join(notes) + "\n", encoding="utf-8")
                for file in draft.glob("*.safetensors"):  # which the library lets only their owner read
                    shutil.copymode(draft / "README.md", file)
        except (OSError, SafetensorError) as error:
            raise UserError(f"Cannot write {output}: {error}. Choose another --output.") from error
    return notes


def _write_model(model: TrainedModel, folder: Path, *, merge: bool) -> list[str]:
    module = model.module
    if merge and not (isinstance(module, Pretrained) and module.loaded.adapted is not None):
        raise UserError("This run has no adapter to merge. Leave out --merge.")
    if not isinstance(module, Pretrained):
        return _write_module(module, folder)
    try:
        stock_config(module)
    except NotStockError as reason:
        refusal = f"transformers cannot give this run's logits: its mixer {reason}."
        if merge:
            raise UserError(f"{refusal} Leave out --merge, to write the weights that have trained.") from None
        remedy = "So this folder is no model for transformers. To run the model, use lcx.load(RUN_DIR)."
        return [f"{refusal} {remedy}", *_write_module(module, folder)]
    return write_stock(module, folder, merge=merge)


def _write_module(module: torch.nn.Module, folder: Path) -> list[str]:
    has_extra_state = _write_state(module.state_dict(), folder / "model")
    extra = ' | json.load(open("model.extra.json"))' * has_extra_state
    notes = [
        f"These are the weights that were scored, for the class {type(module).__name__}:",
        f'    module.load_state_dict(safetensors.torch.load_file("model.safetensors"){extra})',
    ]
    if any(isinstance(each, Changes | Chronos) for each in module.modules()):
        notes.append("Of a pretrained model they hold only what has trained.")
    return notes


def _write_task(model: TrainedModel, folder: Path) -> list[str]:
    """What the task has fitted around its model, such as a forecast's calibration."""
    task = model.task
    of_models = ("model.", f"{task.scored_model.partition('.')[0]}.")
    state = {name: value for name, value in task.state_dict().items() if not name.startswith(of_models)}
    notes = []
    if state:
        files = "task.safetensors" + " and task.extra.json" * _write_state(state, folder / "task")
        notes.append(f"What the task fitted around the model is in {files}.")
    if (policy := model.config["choices"].get("memory", "full")) != "full":
        notes.append(f"The run was scored under memory={policy}, which is no part of the weights.")
    return notes


def _write_description(run: RunFolder, config: Config, model: TrainedModel, folder: Path) -> list[str]:
    text = yaml.safe_dump(_portable_config(run, config), sort_keys=False, allow_unicode=True)
    (folder / CONFIG_FILE).write_text(text, encoding="utf-8")
    spec = spec_as_dict(model.spec)
    if "marks" in spec:  # hashes of the training data, which only a run needs
        spec["marks"] = None
    if is_dataclass(model.spec):
        spec |= {each.name: None for each in fields(model.spec) if each.metadata == NOT_EXPORTED}
    _write_json(spec, folder / "spec.json")
    return [f"{CONFIG_FILE} is the run's config, and spec.json describes its data: shapes, scaling or classes."]


def _portable_config(run: RunFolder, config: Config) -> dict[str, Any]:
    """The saved config, with files and folders under their bare names."""
    tree = to_repeat(run.read_config())
    for key, component in config.buildable.items():
        group, _, member = key.partition(".")
        options = tree.get(group, {}).get(member, {}) if member else tree.get(group, {})
        for option in options.keys() & component.options.keys():
            if isinstance(options[option], str) and is_path(config, key, option):
                options[option] = _bare(options[option])
    if tree.get("init_from"):
        tree["init_from"] = _bare(tree["init_from"])
    return tree


def _bare(name: str) -> str:
    return f"./{Path(name).name}" if Path(name).is_absolute() else name


def _write_state(state: Mapping[str, Any], stem: Path) -> bool:
    """Write the tensors as safetensors, and any other entries as JSON. Returns whether there were others."""
    tensors = {
        name: value.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)  # so that none are tied
        for name, value in state.items()
        if isinstance(value, Tensor)
    }
    save_file(tensors, stem.with_suffix(".safetensors"), {"format": "pt"})
    if others := {name: value for name, value in state.items() if name not in tensors}:
        _write_json(others, stem.with_suffix(".extra.json"))
    return bool(others)


def _write_json(content: Any, file: Path) -> None:
    def as_list(value: Any) -> Any:
        if not isinstance(value, Tensor | np.ndarray | np.generic):
            raise TypeError(f"it holds a {type(value).__name__}")
        return value.tolist()

    try:
        file.write_text(json.dumps(content, indent=1, default=as_list) + "\n", encoding="utf-8")
    except TypeError as error:
        raise UserError(f"{file.name} cannot be written as JSON: {error}. Use lcx.load(RUN_DIR).module.") from error
