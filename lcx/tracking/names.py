"""What runs and data sets are called in MLflow."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from lcx.config.catalog import GROUPS
from lcx.config.overrides import Tree, flat_config
from lcx.config.saved import INPUT_FOLDER
from lcx.config.schema import Config
from lcx.records.folder import WHERE_RESULTS_GO

LONGEST_RUN_NAME = 200  # MLflow's limit is 250
USUAL_CHOICES = {"attention": "dense", "memory": "full", "parallel": "single"}
"""A name has these only if they were typed."""
NEVER_NAMED = ("seed", *GROUPS, *WHERE_RESULTS_GO)
"""As options, that is. The seed and the choices stand in a name without their keys."""
NAMED_IF_VARIED = ("experiment", "stages", "callbacks", "scorers", "launcher")


def run_name(config: Tree, typed: Collection[str] = (), varied: Collection[str] = (), *, in_full: bool = False) -> str:
    """A name such as "ridge etth1 horizon=96 penalty=1.5 seed0".

    Args:
        config: The run's config.
        typed: The keys that its command set.
        varied: The keys in which the jobs of its grid differ. They come first, since MLflow's table cuts names short.
        in_full: Whether to write out keys, paths and numbers.
    """
    values = flat_config(config)
    unusual = [group for group, usual in USUAL_CHOICES.items() if values.get(group, usual) != usual]
    groups = [group for group in ("model", *USUAL_CHOICES, "data", "task") if group in ("model", *typed, *unusual)]
    words = {group: values[group] for group in groups if group in values}
    keys = [key for key in sorted(typed) if key in varied or key.partition(".")[0] not in NAMED_IF_VARIED]
    options = {key: values[key] for key in keys if key in values and key not in NEVER_NAMED}
    if _is_given_in_python(config):
        options.pop("data.path", None)
    words |= {key: f"{key}={value}" for key, value in options.items()} if in_full else in_short(options)
    words["seed"] = f"seed{config['seed']}"
    return " ".join(words[key] for key in sorted(words, key=lambda key: key not in varied))[:LONGEST_RUN_NAME]


def named(config: Config, note: str = "") -> Config:
    """The config with its `tracking.name` spelled out. `note` ends a name that the user has not chosen."""
    return config.with_tracking(
        name=config.settings.tracking.name or run_name(config.to_tree(), config.typed_keys) + note
    )


def grid_names(jobs: Sequence[Config]) -> list[str]:
    """A name for each job of a grid, which says first what sets it apart."""
    trees = [job.to_tree() for job in jobs]
    values = [flat_config(tree) for tree in trees]
    typed = {key for job in jobs for key in job.typed_keys}
    varied = [key for key in typed if any(each.get(key) != values[0].get(key) for each in values)]
    names = [run_name(tree, typed, varied) for tree in trees]
    if len(set(names)) < len(names):
        names = [run_name(tree, typed, varied, in_full=True) for tree in trees]
    return [job.settings.tracking.name or name for job, name in zip(jobs, names, strict=True)]


def in_short(options: Mapping[str, Any], digits: int = 6) -> dict[str, str]:
    """Each option as a word such as "lr=0.001" or "path=sales.csv". Keys with the same ending stay whole."""
    endings = Counter(map(_ending, options))
    labels = {key: _ending(key) if endings[_ending(key)] == 1 else key for key in options}
    return {key: f"{labels[key]}={_short(value, digits)}" for key, value in options.items()}


def data_name(config: Tree) -> str:
    """The name of a run's file, or else its choice of data, with the name on a hub if that has one."""
    choice = config["choices"]["data"]
    data = config["data"]
    if data.get("path"):
        return PurePosixPath(str(data["path"])).name or choice
    return f"{choice} {data['name']}" if data.get("name") else choice


def _is_given_in_python(config: Tree) -> bool:
    return PurePosixPath(str(config["data"].get("path"))).parent == PurePosixPath(
        str(config["output_dir"]), INPUT_FOLDER
    )


def _ending(key: str) -> str:
    return key.rpartition(".")[2]


def _short(value: Any, digits: int) -> str:
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    if isinstance(value, list):
        return f"[{','.join(_short(each, digits) for each in value)}]"
    if isinstance(value, str):
        return PurePosixPath(value).name if value.startswith("/") else value
    return "null" if value is None else str(value).lower()
