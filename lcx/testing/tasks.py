"""The checks of a task and its model, which are fitted briefly, scored, saved and restored together."""

import math
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from lcx.config.schema import Config
from lcx.core.data import SplitName
from lcx.records.checkpoint import Checkpoint, FitState
from lcx.run import start
from lcx.run.devices import alone
from lcx.run.fit import Fit
from lcx.run.job import Job
from lcx.run.score import Scoring
from lcx.run.status import unwatched
from lcx.testing import forecasters
from lcx.testing.asserts import Checks, require

TRAINING_STEPS = 3
SCORED: tuple[SplitName, ...] = ("val", "test")


def checks(config: Config) -> Checks:
    subject = TaskChecks(config)
    found = {"batch_size": subject.batch_size, "restoring": subject.restoring}
    if "forecaster" not in config.components["task"].about.needs:
        return found
    return {each.__name__: partial(subject.on_model, each) for each in forecasters.CHECKS} | found


class TaskChecks:
    """Checks that the scores depend on nothing but the data and what is saved."""

    def __init__(self, config: Config) -> None:
        self.job = start.check(config)
        self.settings = config.settings

    @cached_property
    def fitted(self) -> Job:
        """The job after a few steps of training, or after its direct fit."""
        job = self.job
        if job.trains_by_gradient:
            fit = Fit(job.task, job.items("train"), job.builder, alone(self.settings), unwatched)
            fit.last_step = min(fit.last_step, TRAINING_STEPS)
            fit.run()
        else:
            job.task.fit(job.items("train"))
        return job

    @cached_property
    def scores(self) -> dict[str, float]:
        return self._score(self.fitted, self.settings.data.eval_batch_size)

    def on_model(self, check: forecasters.Check) -> None:
        check(self.fitted)

    def batch_size(self) -> None:
        """The scores are the same with a smaller evaluation batch."""
        usual = self.settings.data.eval_batch_size
        other = min(usual, *(len(self.job.items(name)) for name in SCORED)) // 3 or 3
        if difference := _difference(self.scores, self._score(self.fitted, other)):
            raise AssertionError(
                f"with data.eval_batch_size at {usual} and then {other}, {difference}. An item's output must not "
                "depend on the rest of its batch or on chance, and a scorer must keep sums and counts, not batch means"
            )

    def restoring(self) -> None:
        """A new task that loads the checkpoint has the same scores."""
        expected = self.scores
        with TemporaryDirectory() as folder:
            path = Path(folder, "checkpoints", "best.ckpt")
            Checkpoint.best(self.fitted.task, self.job.data.spec, FitState()).save(path)
            saved = Checkpoint.load(path)
        fresh = Job.build(self.job.config, unwatched, saved.spec)
        try:
            fresh.task.load_state_dict(saved.state_dict)
        except RuntimeError as error:
            raise AssertionError(
                f"a new task cannot load the fitted one's state_dict: {str(error).splitlines()[1].strip()} "
                "Make each parameter and buffer in the constructor, in its final shape"
            ) from error
        if difference := _difference(expected, self._score(fresh, self.settings.data.eval_batch_size)):
            raise AssertionError(
                f"before and after saving, {difference}. Keep all that is learned in parameters or buffers, so that "
                "it is in the state_dict"
            )

    def _score(self, job: Job, batch_size: int) -> dict[str, float]:
        metrics: dict[str, float] = {}
        for name in SCORED:
            metrics |= Scoring(job, name, alone(self.settings), batch_size=batch_size).run()
        require(
            job.task.monitor in metrics, f"the task's monitor is {job.task.monitor}, which is not among its metrics"
        )
        return {name: value for name, value in metrics.items() if not name.startswith("cost/")}


def _difference(first: Mapping[str, float], second: Mapping[str, float]) -> str | None:
    """The first metric that differs by more than rounding, in words."""
    for name, value in first.items():
        other = second.get(name, math.nan)
        if not math.isclose(value, other, rel_tol=1e-4, abs_tol=1e-7):
            return f"{name} is {value:.6g} and {other:.6g}"
    return None
