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
from lcx.sweep.plan import Plan, StudyPlan
from lcx.sweep.space import Point

PRUNERS = {"median": pruners.MedianPruner, "hyperband": pruners.HyperbandPruner, "none": pruners.NopPruner}


@dataclass(frozen=True)
class ClaimedTrial:
    """A trial that this process holds the lease of."""

    study_name: str
    name: str
    trial: Trial
    point: Point
    runs: list[str]


class Search:
    """The studies of a sweep, in a journal that several machines may share."""

    def __init__(self, plan: Plan, folder: SweepFolder, seeds: list[int]) -> None:
        self.plan = plan
        self.folder = folder
        self.seeds = seeds
        self.metrics = list(plan.file.objective)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.storage = open_journal(folder)
        self.studies = {planned.name: self._open_study(planned) for planned in plan.studies}

    def claim(self) -> ClaimedTrial | None:
        """A trial that a stopped process left behind, or else a new one if the budget has room."""
        with self.folder.lock:
            for planned in self.plan.studies:
                for left in self._trials(planned):
                    if not left.state.is_finished() and self.folder.claim(trial_name(planned.name, left.number)):
                        self.storage.set_trial_state_values(self._id(planned.name, left.number), TrialState.WAITING)
                        return self._ask(planned, left.number)
                    if left.state == TrialState.WAITING:  # Optuna would hand it out, though its lease has yet to lapse
                        return None
            if (due := self._next_study()) is None:
                return None
            number = len(self._trials(due))
            if not self.folder.claim(trial_name(due.name, number)):
                return None
            if self.plan.file.sampler == "grid":
                self.studies[due.name].enqueue_trial(spaces.grid_point(due.space, number))
            return self._ask(due, number)

    def is_pending(self) -> bool:
        unfinished = (not trial.state.is_finished() for planned in self.plan.studies for trial in self._trials(planned))
        return any(unfinished) or self._next_study() is not None

    def reason_to_prune(self, claimed: ClaimedTrial, validated: Validated) -> str | None:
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

    def tell(self, claimed: ClaimedTrial, record: TrialRecord) -> None:
        for key in ("run_id", "fit_seconds", "error"):
            if (value := getattr(record, key)) is not None:
                claimed.trial.set_user_attr(key, value)
        values = list(record.values.values()) if record.state == "COMPLETE" else None
        claimed.trial.study.tell(claimed.trial, values, TrialState[record.state])

    def release(self, claimed: ClaimedTrial) -> None:
        """Give up a trial's lease. If it has not ended, as when the sweep is stopped, it waits for the next process."""
        with self.folder.lock:
            if not self._stored(claimed).state.is_finished():
                claimed.trial.set_user_attr("starts", [])
                self.storage.set_trial_state_values(
                    self._id(claimed.study_name, claimed.trial.number), TrialState.WAITING
                )
            self.folder.release(claimed.name)

    def records(self) -> list[TrialRecord]:
        return [self._record(planned.name, trial) for planned in self.plan.studies for trial in self._trials(planned)]

    def record_of(self, claimed: ClaimedTrial) -> TrialRecord:
        return self._record(claimed.study_name, self._stored(claimed))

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

    def _open_study(self, planned: StudyPlan) -> Study:
        return optuna.create_study(
            storage=self.storage,
            study_name=planned.name or "sweep",
            directions=list(self.plan.file.objective.values()),
            pruner=PRUNERS[self.plan.pruner](),
            load_if_exists=True,
        )

    def _trials(self, planned: StudyPlan) -> list[FrozenTrial]:
        return self.studies[planned.name].get_trials(deepcopy=False)

    def _stored(self, claimed: ClaimedTrial) -> FrozenTrial:
        return self.storage.get_trial(self._id(claimed.study_name, claimed.trial.number))

    def _id(self, study_name: str, number: int) -> int:
        study_id = self.storage.get_study_id_from_name(self.studies[study_name].study_name)
        return self.storage.get_trial_id_from_study_id_trial_number(study_id, number)

    def _next_study(self) -> StudyPlan | None:
        """The study that has had fewest trials. Once time is up, contestants only draw level."""
        counts = {planned.name: len(self._trials(planned)) for planned in self.plan.studies}
        is_late = self.plan.file.max_time is not None and self._seconds_spent() >= self.plan.file.max_time
        due = [planned for planned in self.plan.studies if counts[planned.name] < planned.budget]
        due = [planned for planned in due if not is_late or counts[planned.name] < max(counts.values())]
        return min(due, key=lambda planned: counts[planned.name], default=None)

    def _seconds_spent(self) -> float:
        """The time in which any trial was running, which leaves out the time in which the sweep was stopped."""
        spans = sorted(
            (trial.datetime_start.timestamp(), (trial.datetime_complete or datetime.now()).timestamp())
            for planned in self.plan.studies
            for trial in self._trials(planned)
            if trial.datetime_start and trial.state != TrialState.WAITING
        )
        spent = reached = 0.0
        for start, end in spans:
            spent += max(0, end - max(start, reached))
            reached = max(reached, end)
        return spent

    def _ask(self, planned: StudyPlan, number: int) -> ClaimedTrial:
        """Draw a trial's point. It keeps earlier draws, and its number seeds the rest, so no restart repeats one."""
        study = self.studies[planned.name]
        name = trial_name(planned.name, number)
        seed = derive_seed(self.seeds[0], "sampler", number) % 2**32
        tpe = samplers.TPESampler(seed=seed, n_startup_trials=min(10, max(4, planned.budget // 2)))
        study.sampler = tpe if self.plan.file.sampler == "tpe" else samplers.RandomSampler(seed)
        trial = study.ask()
        trial.set_user_attr("params", point := planned.fixed | spaces.suggest(planned.space, trial))
        return ClaimedTrial(planned.name, name, trial, point, trial_runs(name, self.seeds))
