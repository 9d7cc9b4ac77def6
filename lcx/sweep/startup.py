"""Checking a plan, and beginning its folder or agreeing to continue the one that is there."""

import uuid
from dataclasses import replace

from lcx.config.overrides import flat_config
from lcx.core.errors import RunError, UserError
from lcx.records.folder import differing
from lcx.sweep.folder import SweepFolder, SweepRecord
from lcx.sweep.messages import CheckRequest, PreflightResult
from lcx.sweep.plan import Plan
from lcx.sweep.pool import Assignment, Pool


def run_preflight(plan: Plan, pool: Pool, earlier: SweepRecord | None = None) -> PreflightResult:
    """Check the plan's space in a worker, since only workers import torch."""
    outcome = pool.run_one(Assignment("the space", CheckRequest(plan, earlier.config if earlier else None)))
    if outcome.status == "refused":
        raise UserError(outcome.error)
    if outcome.status != "finished":
        raise RunError(f"The check failed. {outcome.error}")
    plan.seeds(outcome.value.config["seed"])
    return outcome.value


def check_against(folder: SweepFolder, plan: Plan, pool: Pool) -> PreflightResult:
    """Check the plan, and that it agrees with any sweep that `folder` holds. Nothing is written."""
    folder.require_vacant()
    earlier = folder.read() if folder.record_file.exists() else None
    if earlier:
        _require_same(folder, earlier, plan)  # at once, without waiting for the imports
    checked = run_preflight(plan, pool, earlier)
    if checked.changed_keys:
        raise _refusal(folder, f"another value of {checked.changed_keys[0]}")
    return checked


def begin(folder: SweepFolder, plan: Plan, checked: PreflightResult) -> SweepRecord:
    """The sweep's record, written if it is new. The caller holds the lock, since another machine may begin too."""
    if not folder.record_file.exists():
        folder.write(
            SweepRecord(
                name=plan.name,
                sweep_id=uuid.uuid4().hex,
                objective=dict(plan.file.objective),
                definition=plan.definition,
                config=checked.config,
                data_hash=checked.data_hash,
                data_hashes=checked.data_hashes,
            )
        )
    record = folder.read()
    _require_same(folder, record, plan)
    if record.data_hash != checked.data_hash or differing(record.data_hashes, checked.data_hashes):
        raise _refusal(folder, "other data")
    _require_same_sources(folder, record, checked)
    if record.trials and not folder.journal_file.exists():
        raise UserError(
            f"{folder.journal_file} is gone, so the sweep cannot go on. Restore it, or choose another --dir."
        )
    if record.config["tracking"] != checked.config["tracking"]:  # so that `lcx sync` takes the latest experiment
        record = replace(record, config=record.config | {"tracking": checked.config["tracking"]})
        folder.write(record)
    return record


def _require_same(folder: SweepFolder, record: SweepRecord, plan: Plan) -> None:
    for part, now in plan.definition.items():
        before = record.definition[part]
        if part == "overrides":  # one may spell out a value that the sweep began with, whose default has since changed
            began_with = flat_config(record.config).items()
            now = {key: value for key, value in now.items() if key in before or (key, value) not in began_with}
        if before != now:
            raise _refusal(folder, "another space" if part == "space" else f"{part} {before}, and not {now}")


def _require_same_sources(folder: SweepFolder, record: SweepRecord, checked: PreflightResult) -> None:
    """Refuse outside code that differs from an earlier trial's. A failed trial is not ranked, so does not count."""
    if not checked.source_hashes:
        return
    failed = {folder.run(relative).path for trial in record.trials if trial.state == "FAIL" for relative in trial.runs}
    for run in folder.runs():  # sweep.json may not list the latest yet
        if run.path not in failed and run.holds_work():
            for key, source_hash in run.read_result().source_hashes.items():
                if source_hash not in checked.source_hashes.get(key, [source_hash]):
                    raise _refusal(folder, f"another version of the source of its {key.removesuffix('.imports')}")


def _refusal(folder: SweepFolder, difference: str) -> UserError:
    return UserError(
        f"The sweep in {folder.path} began with {difference}, so its trials would not compare with new ones. "
        "Undo the change, or choose another --dir."
    )
