"""The config with which a saved run is opened again, and what may differ in it."""

from collections.abc import Sequence
from pathlib import Path

from lcx.config.catalog import Catalog
from lcx.config.components import keys_with_role
from lcx.config.compose import recompose
from lcx.config.overrides import Override, Tree
from lcx.config.saved import on_one_device
from lcx.config.schema import Config
from lcx.core.errors import UserError
from lcx.core.options import Role
from lcx.records.folder import RunFolder
from lcx.run.moved import movable_keys, moved_keys, require_same_content
from lcx.tracking.consent import store_for_evaluating, store_for_resuming

# What can change without making it another run, or moving the borders of its steps and epochs.
RESUME_MAY_SET = (
    *("backend", "stages", "tracking.*", "data.path", "data.eval_batch_size", "model.revision", "optimizer.lr"),
    *("trainer.max_*", "trainer.accelerator", "trainer.devices", "trainer.num_nodes", "trainer.gradient_clip_val"),
    *("trainer.compile", "trainer.activation_checkpointing", "early_stopping.*", "checkpoint.*"),
    *("parallel", "parallel.*", "launcher", "launcher.*"),
)
# What can change without the new run's config misdescribing its weights.
EVALUATE_MAY_SET = (
    *("data", "data.*", "task.*", "attention.*", "memory", "memory.*", "parallel", "parallel.*"),
    *("launcher", "launcher.*", "backend", "stages", "output_dir", "tracking.*", "scorers.*"),
    *("trainer.accelerator", "trainer.devices", "trainer.num_nodes", "trainer.precision", "trainer.compile"),
)


def resumed_config(path: str | Path, overrides: Sequence[Override], catalog: Catalog, *, trust: bool) -> Config:
    folder = RunFolder.existing(path)
    saved = folder.read_config()
    moved = moved_keys(saved, overrides, RESUME_MAY_SET, "resume", catalog, trust=trust)
    if not any(override.key == "tracking.uri" for override in overrides):
        saved["tracking"]["uri"] = store_for_resuming(folder, trust=trust)
    config = recompose(saved, overrides, catalog, trust=trust)
    if "test" in saved["stages"] and "test" not in config.settings.stages:
        raise UserError("resume can add the test stage, but not take it away.")
    require_same_content(folder, config, moved, "resume")
    return config.with_settings(output_dir=str(folder.path))


def evaluation_config(path: str | Path, overrides: Sequence[Override], catalog: Catalog, *, trust: bool) -> Config:
    parent = RunFolder.existing(path)
    saved: Tree = parent.read_config() | {"output_dir": None, "stages": ["validate", "test"]}
    saved["tracking"]["uri"] = store_for_evaluating(parent)
    saved["tracking"]["name"] = None
    moved = moved_keys(saved, overrides, EVALUATE_MAY_SET, "evaluate", catalog, trust=trust)
    config = recompose(on_one_device(saved, overrides), overrides, catalog, trust=trust)
    fit_keys = config.typed_keys & {*keys_with_role(config, Role.FIT), "data.batch_size"}
    if key := min(fit_keys - {*movable_keys(config)}, default=None):
        raise UserError(f"{key} takes effect only in a fit, and evaluate does none. Start a new run with it.")
    require_stages(config, fit=False)
    require_same_content(parent, config, [*moved, *sorted(fit_keys)], "evaluate")
    return config


def require_stages(config: Config, *, fit: bool) -> None:
    required = ["fit", "validate"] if fit else ["validate"]
    if set(config.settings.stages) - {"test"} != set(required):
        listed = ",".join(required)
        raise UserError(
            f"Here stages must be [{listed}] or [{listed},test]. Only `lcx evaluate` runs without a fit."
            + " To score the model as it is, set model.frozen=true." * ("frozen" in config.components["model"].options)
        )
