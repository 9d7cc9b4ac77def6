"""The config with which a saved run is opened again, and what may differ in it."""

from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from lcx.core.errors import UserError
from lcx.run.catalog import Catalog
from lcx.run.compose import recompose
from lcx.run.config import Config
from lcx.run.folder import RunFolder
from lcx.run.overrides import Override, Tree
from lcx.run.store import NO_STORE, database_of, resolve_uri

# What can change without making it another run, or moving the borders of its steps and epochs.
RESUME_MAY_SET = (
    *("backend", "stages", "tracking.uri", "data.path", "data.eval_batch_size", "optimizer.lr"),
    *("trainer.max_*", "trainer.accelerator", "trainer.devices", "trainer.num_nodes", "trainer.gradient_clip_val"),
    *("trainer.compile", "trainer.activation_checkpointing", "early_stopping.*", "checkpoint.*"),
    *("parallel", "parallel.*", "launcher", "launcher.*"),
)
# What can change without the new run's config misdescribing its weights.
EVALUATE_MAY_SET = (
    *("data", "data.*", "task.*", "attention.*", "memory", "memory.*", "parallel", "parallel.*"),
    *("launcher", "launcher.*", "backend", "stages", "output_dir", "tracking.*"),
    *("trainer.accelerator", "trainer.devices", "trainer.num_nodes", "trainer.precision", "trainer.compile"),
)


def resumed_config(path: str | Path, overrides: Sequence[Override], catalog: Catalog, *, trust: bool) -> Config:
    folder = RunFolder.existing(path)
    require_keys(overrides, RESUME_MAY_SET, "resume")
    saved = _saved_config(folder, keep_server=True)
    config = recompose(saved, overrides, catalog, trust=trust)
    if "test" in saved["stages"] and "test" not in config.settings.stages:
        raise UserError("resume can add the test stage, but not take it away.")
    return config.with_settings(output_dir=str(folder.path))


def evaluation_config(path: str | Path, overrides: Sequence[Override], catalog: Catalog, *, trust: bool) -> Config:
    parent = RunFolder.existing(path)
    require_keys(overrides, EVALUATE_MAY_SET, "evaluate")
    saved = _saved_config(parent, keep_server=False) | {"output_dir": None, "stages": ["validate", "test"]}
    config = recompose(on_one_device(saved, overrides), overrides, catalog, trust=trust)
    fit_keys = [f"task.{key}" for key in config.components["task"].about.for_fit]
    if key := next((override.key for override in overrides if override.key in fit_keys), None):
        raise UserError(f"{key} takes effect only in a fit, and evaluate does none. Start a new run with it.")
    require_stages(config, fit=False)
    return config


def require_keys(overrides: Sequence[Override], allowed: Sequence[str], command: str) -> None:
    for override in overrides:
        if not any(fnmatch(override.key, pattern) for pattern in allowed):
            raise UserError(f"{command} cannot change {override.key}. It can change {', '.join(allowed)}.")


def on_one_device(saved: Tree, overrides: Sequence[Override]) -> Tree:
    """A saved run is opened on one device here, however it was trained, unless the overrides ask for more."""
    typed = {leaf.key: leaf.value for override in overrides for leaf in override.leaves()}
    keeps_strategy = any(typed.get(key, 1) != 1 for key in ("trainer.devices", "trainer.num_nodes"))
    alone = saved | {"trainer": saved.get("trainer", {}) | {"devices": 1, "num_nodes": 1}}
    return alone if keeps_strategy else alone | {"choices": saved["choices"] | {"parallel": "single"}, "parallel": {}}


def require_stages(config: Config, *, fit: bool) -> None:
    required = ["fit", "validate"] if fit else ["validate"]
    if set(config.settings.stages) - {"test"} != set(required):
        listed = ",".join(required)
        raise UserError(
            f"Here stages must be [{listed}] or [{listed},test]. Only `lcx evaluate` runs without a fit."
            + " To score the model as it is, set model.frozen=true." * ("frozen" in config.components["model"].options)
        )


def _saved_config(folder: RunFolder, *, keep_server: bool) -> dict[str, Any]:
    """A run's config, less a store that is not on this machine. A new run never logs to a server that a file names."""
    saved = folder.read_config()
    if (uri := saved["tracking"]["uri"]) and uri != NO_STORE:
        database = database_of(resolve_uri(uri))
        if not (keep_server if database is None else database.is_file()):
            saved["tracking"]["uri"] = None
    return saved
