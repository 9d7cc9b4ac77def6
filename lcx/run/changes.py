"""What has changed since a run was saved: what is refused, and what goes into its record."""

import logging
from collections.abc import Collection, Mapping
from fnmatch import fnmatch
from typing import Any

from lcx.config.compose import changed_values, recompose
from lcx.config.override_grammar import to_paste
from lcx.config.overrides import flat_config
from lcx.config.schema import Config
from lcx.config.settings import Settings
from lcx.core.errors import UserError
from lcx.records.checkpoint import FitState
from lcx.records.folder import WHERE_RESULTS_GO, RunFolder, differing
from lcx.run import plain_lightning
from lcx.run.fit import is_over, plan
from lcx.run.job import Job
from lcx.run.moved import movable_keys

log = logging.getLogger(__name__)

LIMITS = ("trainer.max_*", "early_stopping.*")
STEP_KEYS = ("optimizer.*", "trainer.gradient_clip_val", "trainer.activation_checkpointing")
"""These act only in a training step."""
CHANGE_NO_RESULT = (*WHERE_RESULTS_GO, "stages", "data.eval_batch_size", "checkpoint.every_n_steps")


def edited_sources(folder: RunFolder, config: Config, hashes: Mapping[str, str]) -> list[str]:
    """The keys under which outside code or an outside model differs from what the run in `folder` recorded.

    A group in which `config` makes another choice has no edit: its choice is what differs.
    """
    recorded = folder.read_result().source_hashes
    choices = folder.read_config()["choices"]
    replaced = [group for group, component in config.components.items() if choices.get(group) != component.name]
    return [key for key in differing(recorded, hashes) if key.partition(".")[0] not in replaced]


def describe_edit(key: str, config: Config) -> str:
    """What a key of `source_hashes` stands for, as the subject of a sentence."""
    if component := config.buildable.get(key.removesuffix(".imports")):
        choice = f"{component.group}={component.name}"
        return f"The code that {choice} imports" if key.endswith(".imports") else f"The source of {choice}"
    if key.removesuffix(".imports") in config.nested:
        return f"The code of {key.removesuffix('.imports')}"
    return f"What {key}={flat_config(config.to_tree()).get(key)} holds"


def require_same_inputs(job: Job, folder: RunFolder) -> None:
    """Refuse to go on with a run whose data or code has changed."""
    if job.data.fingerprint != folder.read_result().data_hash:
        raise UserError(
            "The data has changed since this run began. Point data.path at the original, or start a new run."
        )
    edited = edited_sources(folder, job.config, job.source_hashes)
    if folder.last.exists():  # the first weights no longer matter
        edited = [key for key in edited if key != "init_from"]
    if edited and folder.holds_work():
        otherwise = f" To keep its weights, add {to_paste('init_from', str(folder.path))}." * folder.best.exists()
        raise UserError(
            f"{describe_edit(edited[0], job.config)} has changed since this run began. Restore it, or start a new run."
            + otherwise * job.trains_by_gradient
        )


def will_train(job: Job, settings: Settings, progress: FitState | None) -> bool:
    """Whether a fit that has come as far as `progress` takes another step under these settings."""
    if not (job.trains_by_gradient and "fit" in settings.stages):
        return False
    if progress is None:
        return True
    if job.config.is_plain_lightning:
        return not plain_lightning.is_over(progress, settings)
    return not is_over(progress, plan(len(job.items("train")), settings)[1], settings)


def require_effect(job: Job, folder: RunFolder, progress: FitState | None) -> None:
    """Refuse a change by which the run's config would describe training that never took place."""
    config = job.config
    saved = folder.read_config()
    ignored = [*CHANGE_NO_RESULT, *movable_keys(config)]
    changed = [key for key in changed_values(saved, config, ignored) if not key.endswith("path")]
    if not (changed and job.trains_by_gradient) or will_train(job, config.settings, progress):
        return
    earlier = recompose(saved, [], config.catalog, trust=True).settings
    if will_train(job, earlier, progress):  # a lower limit ends the fit where it stands
        idle = _matching(changed, STEP_KEYS)
    elif folder.read_result().status == "finished" and earlier.stages == config.settings.stages:
        idle = [key for key in changed if key != "model.revision"]
    else:  # there is scoring left to do, which may need other hardware
        idle = _matching(changed, (*STEP_KEYS, *LIMITS))
    if idle:
        remedy = "To score it with that, use `lcx evaluate`."
        if _matching(idle[:1], (*STEP_KEYS, *LIMITS)):
            remedy = (
                "To train on, raise whichever limit has ended the fit: trainer.max_epochs, max_steps or max_time, or "
                "early_stopping.patience."
            )
        raise UserError(
            f"This run would take no more steps, so {idle[0]} would change its config and not its weights. {remedy}"
        )


def history_after_resuming(job: Job, folder: RunFolder, step: int, commit: str | None) -> list[dict[str, Any]]:
    """The run's history, with an entry for this resumption if it changes a value or replaces finished scores."""
    before = folder.read_result()
    changes = changed_values(folder.read_config(), job.config, CHANGE_NO_RESULT)
    if commit != before.commit:
        changes["commit"] = before.commit, commit
    scores = before.metrics if before.status == "finished" else {}
    if not (changes and (scores or step)):
        return before.history
    entry = {"step": step, "changes": {key: list(values) for key, values in changes.items()}, "metrics": scores}
    return [*before.history, entry]


def values_at_fit(job: Job, parent: RunFolder) -> dict[str, Any]:
    """The values and hashes that an evaluation's weights were fitted under, where its own differ."""
    fitted = parent.read_result()
    hashes = job.source_hashes
    same_files = [key for key in hashes if hashes[key] == fitted.source_hashes.get(key)]
    only_moved = [key for key in movable_keys(job.config) if key in same_files]
    changes = changed_values(parent.read_config(), job.config, [*CHANGE_NO_RESULT, *only_moved])
    at_fit = {key: then for key, (then, _) in changes.items()}
    for key in edited_sources(parent, job.config, hashes):
        at_fit[f"source_hashes.{key}"] = fitted.source_hashes[key]
        edit = describe_edit(key, job.config)
        log.warning("%s has changed since these weights were fitted. The new run records both versions.", edit)
    now = flat_config(job.config.to_tree()) | {f"source_hashes.{key}": each for key, each in hashes.items()}
    at_fit["data_hash"] = fitted.data_hash
    now["data_hash"] = job.data.fingerprint
    return {key: then for key, then in (at_fit | fitted.at_fit).items() if then != now.get(key)}


def _matching(keys: Collection[str], patterns: Collection[str]) -> list[str]:
    return [key for key in keys if any(fnmatch(key, pattern) for pattern in patterns)]
