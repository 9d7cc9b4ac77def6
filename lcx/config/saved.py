"""Reading the config that a run has saved."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lcx.config.migration import FORMAT, migrated
from lcx.config.overrides import Override, Tree
from lcx.config.yaml_files import read_yaml
from lcx.core.errors import UserError

CONFIG_FILE = "config.yaml"
INPUT_FOLDER = "input"
"""Where in its folder a run keeps data that it was given in Python."""


def read_run_config(run_dir: str | Path) -> dict[str, Any]:
    """The saved config of the run in a folder."""
    path = Path(run_dir).expanduser() / CONFIG_FILE
    if not path.is_file():
        raise not_a_run(run_dir, CONFIG_FILE)
    return read_saved_config(path)


def not_a_run(run_dir: str | Path, missing: str) -> UserError:
    """The error for a folder that lacks one of a run's files."""
    inner = min(Path(run_dir).expanduser().glob("*/result.json"), default=None)
    hint = f" Name one inside it, such as {Path(run_dir, inner.parent.name)}." if inner else ""
    return UserError(f"{run_dir} is not a run folder: it has no {missing}.{hint}")


def read_saved_config(path: Path) -> dict[str, Any]:
    """A saved config, migrated if it is of an earlier format."""
    saved = require_format(read_yaml(path), path)
    if missing := {"experiment", "choices", "seed", "stages", "tracking"} - saved.keys():
        raise UserError(f"{path} is damaged: it has no {min(missing)}.")
    return _with_own_input(migrated(saved), path.absolute().parent)


def _with_own_input(saved: dict[str, Any], run_dir: Path) -> dict[str, Any]:
    """Data that lies in the run's folder has moved with it."""
    data = saved.get("data")
    if isinstance(data, dict) and isinstance(data.get("path"), str):
        then = Path(data["path"])
        now = run_dir / INPUT_FOLDER / then.name
        if then.parent == Path(str(saved.get("output_dir")), INPUT_FOLDER) and now.is_file():
            data["path"] = str(now)
    return saved


def to_repeat(saved: dict[str, Any]) -> dict[str, Any]:
    """A saved config, less what tied it to the folder, the store and the stages of its own run."""
    tracking = saved["tracking"] | {"uri": None, "name": None}
    return saved | {"output_dir": None, "stages": ["fit", "validate", "test"], "tracking": tracking}


def on_one_device(saved: Tree, overrides: Sequence[Override]) -> Tree:
    """A saved run is opened on one device here, however it was trained, unless the overrides ask for more."""
    typed = {leaf.key: leaf.value for override in overrides for leaf in override.leaves()}
    keeps_strategy = any(typed.get(key, 1) != 1 for key in ("trainer.devices", "trainer.num_nodes"))
    alone = saved | {"trainer": saved.get("trainer", {}) | {"devices": 1, "num_nodes": 1}}
    return alone if keeps_strategy else alone | {"choices": saved["choices"] | {"parallel": "single"}, "parallel": {}}


def require_format(stored: Any, path: Path) -> dict[str, Any]:
    if not isinstance(stored, dict) or not isinstance(stored.get("format"), int):
        raise UserError(f"{path} was not written by lcx, or is damaged: it has no format number.")
    if stored["format"] > FORMAT:
        raise UserError(f"{path} has format {stored['format']}, and this lcx reads up to {FORMAT}. Upgrade lcx.")
    return stored
