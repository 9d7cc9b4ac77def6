"""Checking a plan, and beginning its folder or agreeing to continue the one that is there."""

import uuid

from lcx.core.errors import RunError, UserError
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
            )
        )
    record = folder.read()
    _require_same(folder, record, plan)
    if record.data_hash != survey.data_hash:
        raise _refusal(folder, "other data")
    if record.trials and not folder.journal_file.exists():
        raise UserError(
            f"{folder.journal_file} is gone, so the sweep cannot go on. Restore it, or choose another --dir."
        )
    return record


def _require_same(folder: SweepFolder, record: SweepRecord, plan: Plan) -> None:
    for part, now in plan.definition.items():
        if (before := record.definition[part]) != now:
            raise _refusal(folder, "another space" if part == "space" else f"{part} {before}, and not {now}")


def _refusal(folder: SweepFolder, difference: str) -> UserError:
    return UserError(
        f"The sweep in {folder.path} began with {difference}, so its trials would not compare with new ones. "
        "Undo the change, or choose another --dir."
    )
