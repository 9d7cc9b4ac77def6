"""Refusing a user's class that breaks its contract, by the name of the piece that is missing."""

import inspect
import io
import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from pytorch_lightning import LightningDataModule, LightningModule
from torch import nn

from lcx.config.schema import Config
from lcx.core.data import Data, SplitName, spec_as_dict
from lcx.core.errors import UserError
from lcx.core.metrics import Directions
from lcx.core.task import Task

_BASES: dict[str, tuple[type, str]] = {
    "task": (Task, "lcx.Task"),
    "data": (Data, "lcx.Data"),
    "model": (nn.Module, "torch.nn.Module"),
    "attention": (nn.Module, "torch.nn.Module"),
}
_PLAIN_BASES: dict[str, tuple[type, str]] = {
    "model": (LightningModule, "pytorch_lightning.LightningModule"),
    "data": (LightningDataModule, "pytorch_lightning.LightningDataModule"),
}
# The methods that the runner calls, with their arguments.
_REQUIRED = {
    "task": {"forward": "batch, ctx"},
    "data": {"items": "name"},
    "attention": {"forward": "x, ctx"},
}
_OPTIONAL = {
    "task": {
        "loss": "batch, ctx",
        "fit": "train",
        "scorer": "name, split",
        "predict": "inputs, batch_size",
        "write_predictions": "inputs, output, batch_size",
    },
    "data": {"new_input": "spec, source", "save_input": "given, stem"},
}
_PLAIN_REQUIRED = {
    "model": ("training_step", "validation_step", "configure_optimizers"),
    "data": ("train_dataloader", "val_dataloader"),
}


def require_sound_classes(config: Config, classes: Mapping[str, Callable[..., Any]]) -> None:
    """Check the bases and the methods of the components from outside lcx, before any of them is built."""
    for key, found in classes.items():
        component = config.buildable[key]
        if not isinstance(found, type):  # a function's result is only known once it is called
            continue
        subject = f"{component.group}={component.name}: {found.__name__}"
        if config.is_plain_lightning and key in _PLAIN_BASES:
            _require_plain(subject, key, found)
            continue
        if component.built_in:
            continue
        _require_base(subject, component.group, found)
        for method, arguments in (_REQUIRED.get(component.group, {}) | _OPTIONAL.get(component.group, {})).items():
            _require_signature(subject, found, method, arguments)
        if missing := sorted(getattr(found, "__abstractmethods__", ())):
            raise UserError(f"{subject} needs a method {_as_declared(found, missing[0])}.")


def require_sound_task(config: Config, task: Task, *, trains_by_gradient: bool) -> None:
    """Check what a task from outside lcx declares."""
    subject = f"task={config.components['task'].name}: {type(task).__name__}"
    if config.components["task"].built_in:
        return
    if trains_by_gradient and task.overrides("scorer") and not task.overrides("loss"):
        raise UserError(f"{subject} needs a method loss(batch, ctx), since the model is trained by gradient.")
    if not str(task.monitor).startswith("val/"):
        raise UserError(f"{subject}.monitor is {task.monitor!r}. It must be a validation metric, such as 'val/loss'.")
    if isinstance(task.costs, str) or any(str(name).startswith("cost/") for name in task.costs):
        raise UserError(f"{subject}.costs is {task.costs!r}. List names without cost/, as in ('train_seconds',).")
    require_sound_directions(subject, task.directions)


def require_sound_directions(subject: str, directions: Directions) -> None:
    if not isinstance(directions, Mapping):
        raise UserError(f"{subject}.directions must be a dict, such as {{'accuracy': 'higher'}}.")
    for pattern, direction in directions.items():
        is_target = isinstance(direction, int | float) or (isinstance(direction, str) and "." in direction)
        if pattern.startswith(("val/", "test/")):
            raise UserError(f"{subject}.directions has {pattern!r}. Name the metric without its split.")
        if not is_target and direction not in ("lower", "higher", None):
            raise UserError(
                f"{subject}.directions has {direction!r} for {pattern}. Write 'lower', 'higher', None or a target."
            )


def require_sound_data(config: Config, data: Data, splits: Sequence[SplitName]) -> None:
    """Check that a source from outside lcx has a spec that a checkpoint can hold, and splits with items."""
    if config.components["data"].built_in or config.is_plain_lightning:
        return
    subject = f"data={config.components['data'].name}: {type(data).__name__}"
    if not isinstance(data.spec, data.spec_type):
        raise UserError(
            f"{subject}.spec is a {type(data.spec).__name__}. Make it a property that returns an lcx.Spec, or set "
            "spec_type to a dataclass of your own."
        )
    for name, value in spec_as_dict(data.spec).items():
        if not _is_plain(value):
            part = _unplain_part(value)
            raise UserError(
                f"{subject}.spec.{name} {'is' if part is value else 'holds'} a {type(part).__name__}. Use Python's "
                "own numbers, text and lists, or tensors. NumPy's and pandas' values convert with .tolist()."
            )
    for name in splits:
        split = data.items(name)
        if not all(method in dir(split) for method in ("__len__", "__getitem__")):
            raise UserError(
                f"{subject}.items returns a {type(split).__name__}. A split has a length, and gives a batch when it is "
                "indexed with a tensor of ids, as a TensorDataset does."
            )
        if not len(split) and (name != "train" or config.trains_by_gradient):
            raise UserError(f"{subject}.items({name!r}) is empty. Give it more data.")


def _require_base(subject: str, group: str, found: type) -> None:
    if group not in _BASES or issubclass(found, _BASES[group][0]):
        return
    is_lightning = issubclass(found, LightningModule | LightningDataModule)
    hint = " To run it as it is, choose task=lightning, with your module as the model." if is_lightning else ""
    raise UserError(f"{subject} must extend {_BASES[group][1]}.{hint}")


def _require_plain(subject: str, group: str, found: type) -> None:
    base, name = _PLAIN_BASES[group]
    if not issubclass(found, base):
        is_other_package = any(each.__module__.startswith("lightning.") for each in found.__mro__)
        hint = " It extends that of the package `lightning`: import pytorch_lightning in its place." * is_other_package
        raise UserError(f"{subject} must extend {name}.{hint}")
    for method in _PLAIN_REQUIRED[group]:
        if getattr(found, method) is getattr(base, method):
            raise UserError(f"{subject} needs a method {method}.")


def _require_signature(subject: str, found: type, method: str, arguments: str) -> None:
    function = getattr(found, method)
    if function is nn.Module.forward or method in getattr(found, "__abstractmethods__", ()):
        raise UserError(f"{subject} needs a method {method}({arguments}).")
    try:
        inspect.signature(function).bind("self", *arguments.split(", "))
    except TypeError:
        raise UserError(f"{subject} has {_as_declared(found, method)}, and must have {method}({arguments}).") from None


def _as_declared(found: type, method: str) -> str:
    function = getattr(found, method)
    names = list(inspect.signature(function).parameters)[1:] if callable(function) else []
    return f"{method}({', '.join(names)})"


def _unplain_part(value: Any) -> Any:
    """The innermost part of `value` that a checkpoint could not hold."""
    parts = [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return next((_unplain_part(part) for part in parts if not _is_plain(part)), value)


def _is_plain(value: Any) -> bool:
    """Whether a checkpoint could hold it, and be loaded without running code."""
    try:
        torch.save(value, buffer := io.BytesIO())
        torch.load(io.BytesIO(buffer.getvalue()), weights_only=True)
    except (pickle.PickleError, AttributeError, TypeError):
        return False
    return True
