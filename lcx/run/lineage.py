"""Recovering what a run of format 1 was trained and selected on, since its checkpoint has no marks."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from pkgutil import resolve_name
from typing import Any

from lcx.config.catalog import Catalog
from lcx.config.options import validated
from lcx.core.data import Data
from lcx.core.errors import UserError
from lcx.data.marks import MarkedData, Marks
from lcx.records.checkpoint import Checkpoint
from lcx.records.folder import RunFolder
from lcx.run.build import SUPPLIED


def ensure_marks(run: RunFolder, spec: dict[str, Any], data: Data) -> None:
    """Give a saved `spec` of format 1 its marks, and let `data` adopt it again.

    The spec is changed in place, since the job's other ranks and an evaluation's first checkpoint take it from there.
    """
    if isinstance(data, MarkedData) and spec.get("marks") is None:
        spec["marks"] = asdict(_recover_marks(run, data.spec_type(**spec), data))
        data.adopt(data.spec_type(**spec))


def _recover_marks(run: RunFolder, spec: Any, current: MarkedData, descendants: tuple[str, ...] = ()) -> Marks:
    """The marks that `run` would have today, from its data and from the runs that its weights came from.

    Args:
        run: The saved run.
        spec: The spec in its checkpoint.
        current: The data of the run that is starting. It may be the saved run's, under another path.
        descendants: The ids of the runs that led here.
    """
    if spec.marks is not None:
        return Marks(**spec.marks)
    result = run.read_result()
    config = run.read_config()
    is_evaluation = result.parent_run_id is not None
    inherited: Marks | None = Marks()
    if is_evaluation or config.get("init_from"):
        inherited = _inherited_marks(run, current, (*descendants, result.run_id))

    # An evaluation whose parent is lost is taken to have the parent's data and split.
    own = _own_marks(run, spec, current, has_trained=not is_evaluation or inherited is None)
    if inherited is None:
        gap = (
            f"An earlier lcx made {run.path}, and the run that it took its weights from is gone or has moved. "
            "Use that run, or put it back."
        )
        inherited = Marks(gap=gap, testable=[])
    if own.testable is not None:
        return own.joined(inherited)
    if inherited.testable is not None:  # the run's own test can still be repeated
        return replace(inherited, testable=[result.data_hash]).joined(own)
    return own.joined(inherited) if own.gap else inherited.joined(own)


def _own_marks(run: RunFolder, spec: Any, current: MarkedData, *, has_trained: bool) -> Marks:
    for data in _candidates(run, current):
        with suppress(UserError):
            data.expect(["train", "val"] if has_trained else ["val"])
            data.adopt(spec)
            if data.fingerprint == run.read_result().data_hash:
                return data.own_marks
    gap = (
        f"An earlier lcx made {run.path}, and its data is gone or has changed. Evaluate it once with data.path at the "
        "original, and use the run which that makes."
    )
    covering = current.marks_without_data(spec)
    return Marks(gap=gap, testable=[]) if covering is None else replace(covering, gap=gap)


def _candidates(run: RunFolder, current: MarkedData) -> Iterator[MarkedData]:
    """The saved run's source as its config describes it, and then with the paths that the new run was given."""
    config = run.read_config()
    target = Catalog().defaults("data", config["choices"]["data"]).get("_target_")
    source = resolve_name(target) if target else type(current)
    parameters = inspect.signature(source).parameters
    saved = config["task"] | config["data"] | {"seed": config["seed"]}
    options = {name: saved[name] for name in parameters if name in saved}
    supplied = {name: getattr(current, name, None) for name in SUPPLIED["data"] if name in parameters.keys() - saved}

    tried = []
    for keys in ([], ["path"], ["path", "test_path"]):
        moved = options | {key: getattr(current, key) for key in keys if key in options and hasattr(current, key)}
        if moved in tried:
            continue
        tried.append(moved)
        with suppress(UserError):
            data = source(**validated(source, moved, "data.", supplied), **supplied)
            if isinstance(data, MarkedData):
                yield data


def _inherited_marks(run: RunFolder, current: MarkedData, descendants: tuple[str, ...]) -> Marks | None:
    """The marks of the run that `run` took its weights from, or None if that cannot be found."""
    parent_id = run.read_result().parent_run_id
    config = run.read_config()
    # An evaluation records only its parent's id. By default the two lie side by side.
    places = sorted(run.path.parent.glob("*")) if parent_id else [config["init_from"]]
    for parent in map(RunFolder, places):
        with suppress(UserError, OSError):
            if not parent.holds_a_run():
                continue
            run_id = parent.read_result().run_id
            is_same_task = parent.read_config()["choices"]["task"] == config["choices"]["task"]
            if is_same_task and parent_id in (None, run_id) and run_id not in descendants:
                spec = current.spec_type(**Checkpoint.load(parent.best).spec)
                return _recover_marks(parent, spec, current, descendants)
    return None
