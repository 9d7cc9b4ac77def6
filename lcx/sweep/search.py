"""The Optuna side of a sweep: which trial comes next, whether to prune it, and which did best."""

from dataclasses import dataclass
from datetime import datetime

import optuna
from optuna import Study, Trial, pruners, samplers
from optuna.trial import FrozenTrial, TrialState

from lcx.core.seeds import derive_seed
from lcx.run.status import Validated
from lcx.sweep import space as spaces
from lcx.sweep.folder import SweepFolder, TrialRecord, trial_name, trial_runs
from lcx.sweep.journal import open_journal
from lcx.sweep.plan import Arm, Plan
from lcx.sweep.space import Point

PRUNERS = {"median": pruners.MedianPruner, "hyperband": pruners.HyperbandPruner, "none": pruners.NopPruner}


@dataclass(frozen=True)
class Claimed:
    """A trial that this process holds the lease of."""

    arm: str
    name: str
    trial: Trial
    point: Point
    runs: list[str]


class Search:
    def __init__(self, plan: Plan, folder: SweepFolder, seeds: list[int]) -> None:
        self.plan, self.folder, self.seeds = plan, folder, seeds
        self.metrics = list(plan.file.objective)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.storage = open_journal(folder)
        self.studies = {arm.name: self._open_study(arm) for arm in plan.arms}

    def claim(self) -> Claimed | None:
        """A trial that a stopped process left behind, or else a new one if the budget has room."""
        with self.folder.lock:
            for arm in self.plan.arms:
                for left in self._trials(arm):
                    if not left.state.is_finished() and self.folder.claim(trial_name(arm.name, left.number)):
                        self.storage.set_trial_state_values(self._id(arm.name, left.number), TrialState.WAITING)
                        return self._ask(arm, left.number)
                    if left.state == TrialState.WAITING:  # Optuna would hand it out, though its lease has yet to lapse
                        return None
            if (due := self._due_a_trial()) is None:
                return None
            number = len(self._trials(due))
            if not self.folder.claim(trial_name(due.name, number)):
                return None
            if self.plan.file.sampler == "grid":
                self.studies[due.name].enqueue_trial(spaces.grid_point(due.space, number))
            return self._ask(due, number)

    def is_pending(self) -> bool:
        unfinished = (not trial.state.is_finished() for arm in self.plan.arms for trial in self._trials(arm))
        return any(unfinished) or self._due_a_trial() is not None

    def judge(self, claimed: Claimed, validated: Validated) -> str | None:
        """Report a point of the curve. Returns the reason to prune, if there is one."""
        if len(self.metrics) > 1 or (score := validated.scores.get(self.metrics[0])) is None:
            return None
        if (stored := self._stored(claimed)).state.is_finished():
            return "Another process has finished this trial."
        if validated.epoch not in stored.intermediate_values:
            claimed.trial.report(score, validated.epoch)
        if validated.is_last or not claimed.trial.should_prune():
            return None
        return f"Behind other trials after epoch {validated.epoch}, with {self.metrics[0]} {score:.4g}."

    def tell(self, claimed: Claimed, record: TrialRecord) -> None:
        for key in ("run_id", "fit_seconds", "error"):
            if (value := getattr(record, key)) is not None:
                claimed.trial.set_user_attr(key, value)
        values = list(record.values.values()) if record.state == "COMPLETE" else None
        claimed.trial.study.tell(claimed.trial, values, TrialState[record.state])

    def let_go(self, claimed: Claimed) -> None:
        """A trial that has not ended, as when the sweep is stopped, waits for whoever comes next."""
        with self.folder.lock:
            if not self._stored(claimed).state.is_finished():
                claimed.trial.set_user_attr("starts", [])
                self.storage.set_trial_state_values(self._id(claimed.arm, claimed.trial.number), TrialState.WAITING)
            self.folder.release(claimed.name)

    def records(self) -> list[TrialRecord]:
        return [self._record(arm.name, trial) for arm in self.plan.arms for trial in self._trials(arm)]

    def record_of(self, claimed: Claimed) -> TrialRecord:
        return self._record(claimed.arm, self._stored(claimed))

    def _record(self, contestant: str, trial: FrozenTrial) -> TrialRecord:
        return TrialRecord(
            number=trial.number,
            contestant=contestant or None,
            state=trial.state.name,
            params=trial.user_attrs.get("params", {}),
            values=dict(zip(self.metrics, trial.values or (), strict=False)),
            runs=trial_runs(trial_name(contestant, trial.number), self.seeds),
            **{key: trial.user_attrs.get(key) for key in ("run_id", "fit_seconds", "error")},
        )

    def _open_study(self, arm: Arm) -> Study:
        return optuna.create_study(
            storage=self.storage,
            study_name=arm.name or "sweep",
            directions=list(self.plan.file.objective.values()),
            pruner=PRUNERS[self.plan.pruner](),
            load_if_exists=True,
        )

    def _trials(self, arm: Arm) -> list[FrozenTrial]:
        return self.studies[arm.name].get_trials(deepcopy=False)

    def _stored(self, claimed: Claimed) -> FrozenTrial:
        return self.storage.get_trial(self._id(claimed.arm, claimed.trial.number))

    def _id(self, arm: str, number: int) -> int:
        study_id = self.storage.get_study_id_from_name(self.studies[arm].study_name)
        return self.storage.get_trial_id_from_study_id_trial_number(study_id, number)

    def _due_a_trial(self) -> Arm | None:
        """The arm that has had fewest. Once time is up, contestants only draw level."""
        counts = {arm.name: len(self._trials(arm)) for arm in self.plan.arms}
        is_late = self.plan.file.max_time is not None and self._seconds_spent() >= self.plan.file.max_time
        due = [arm for arm in self.plan.arms if counts[arm.name] < arm.budget]
        due = [arm for arm in due if not is_late or counts[arm.name] < max(counts.values())]
        return min(due, key=lambda arm: counts[arm.name], default=None)

    def _seconds_spent(self) -> float:
        """The time in which any trial was running, which leaves out the time in which the sweep was stopped."""
        spans = sorted(
            (trial.datetime_start.timestamp(), (trial.datetime_complete or datetime.now()).timestamp())
            for arm in self.plan.arms
            for trial in self._trials(arm)
            if trial.datetime_start and trial.state != TrialState.WAITING
        )
        spent = reached = 0.0
        for start, end in spans:
            spent += max(0, end - max(start, reached))
            reached = max(reached, end)
        return spent

    def _ask(self, arm: Arm, number: int) -> Claimed:
        """A trial keeps what it has drawn. The rest follows from its number, so no restart repeats a point."""
        study, name = self.studies[arm.name], trial_name(arm.name, number)
        seed = derive_seed(self.seeds[0], "sampler", number) % 2**32
        tpe = samplers.TPESampler(seed=seed, n_startup_trials=min(10, max(4, arm.budget // 2)))
        study.sampler = tpe if self.plan.file.sampler == "tpe" else samplers.RandomSampler(seed)
        trial = study.ask()
        trial.set_user_attr("params", point := arm.fixed | spaces.suggest(arm.space, trial))
        return Claimed(arm.name, name, trial, point, trial_runs(name, self.seeds))
