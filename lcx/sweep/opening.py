"""Checking a plan, and beginning its folder or agreeing to continue the one that is there."""

import uuid
from dataclasses import replace

from lcx.config.overrides import flat_config
from lcx.core.errors import RunError, UserError
from lcx.records.folder import differing
from lcx.sweep.folder import SweepFolder, SweepRecord
from lcx.sweep.orders import CheckOrder, Outcome, Survey
from lcx.sweep.plan import Plan
from lcx.sweep.pool import Assignment, Job, Pool


def check(plan: Plan, pool: Pool, earlier: SweepRecord | None = None) -> Survey:
    """In a worker, since only workers import torch."""
    outcomes: list[Outcome] = []

    def checking() -> Job:
        outcomes.append((yield Assignment("the space", CheckOrder(plan, earlier.config if earlier else None))))

    jobs = iter([checking()])
    pool.work(lambda: next(jobs, None))
    (outcome,) = outcomes
    if outcome.status != "finished":
        raise (
            UserError(outcome.error) if outcome.status == "refused" else RunError(f"The check failed. {outcome.error}")
        )
    survey: Survey = outcome.value
    plan.seeds(survey.config["seed"])
    return survey


def check_against(folder: SweepFolder, plan: Plan, pool: Pool) -> Survey:
    """Writes nothing."""
    folder.require_vacant()
    earlier = folder.read() if folder.record_file.exists() else None
    if earlier:
        _require_same(folder, earlier, plan)  # at once, without waiting for the imports
    survey = check(plan, pool, earlier)
    if survey.changed_keys:
        raise _refusal(folder, f"another value of {survey.changed_keys[0]}")
    return survey


def begin(folder: SweepFolder, plan: Plan, survey: Survey) -> SweepRecord:
    """The caller holds the folder's lock, since another machine may be beginning too."""
    if not folder.record_file.exists():
        folder.write(
            SweepRecord(
                name=plan.name,
                sweep_id=uuid.uuid4().hex,
                objective=dict(plan.file.objective),
                definition=plan.definition,
                config=survey.config,
                data_hash=survey.data_hash,
                data_hashes=survey.data_hashes,
            )
        )
    record = folder.read()
    _require_same(folder, record, plan)
    if record.data_hash != survey.data_hash or differing(record.data_hashes, survey.data_hashes):
        raise _refusal(folder, "other data")
    _require_same_sources(folder, record, survey)
    if record.trials and not folder.journal_file.exists():
        raise UserError(
            f"{folder.journal_file} is gone, so the sweep cannot go on. Restore it, or choose another --dir."
        )
    if record.config["tracking"] != survey.config["tracking"]:  # so that `lcx sync` takes the latest experiment
        record = replace(record, config=record.config | {"tracking": survey.config["tracking"]})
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


def _require_same_sources(folder: SweepFolder, record: SweepRecord, survey: Survey) -> None:
    """Each trial's run has its own hashes. A failed trial is not ranked, so the fault in its code may be mended."""
    if not survey.source_hashes:
        return
    failed = {folder.run(relative).path for trial in record.trials if trial.state == "FAIL" for relative in trial.runs}
    for run in folder.runs():  # sweep.json may not list the latest yet
        if run.path not in failed and run.holds_work():
            for key, source_hash in run.read_result().source_hashes.items():
                if source_hash not in survey.source_hashes.get(key, [source_hash]):
                    raise _refusal(folder, f"another version of the source of its {key.removesuffix('.imports')}")


def _refusal(folder: SweepFolder, difference: str) -> UserError:
    return UserError(
        f"The sweep in {folder.path} began with {difference}, so its trials would not compare with new ones. "
        "Undo the change, or choose another --dir."
    )
