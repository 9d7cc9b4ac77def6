"""What the trials and the finals of a sweep share, and how either has a worker do a run."""

from collections.abc import Callable, Generator
from dataclasses import dataclass

from lcx.config.overrides import parse
from lcx.core.errors import RunError
from lcx.run.status import Validated
from lcx.sweep.folder import SweepFolder
from lcx.sweep.messages import Outcome, RunRequest
from lcx.sweep.plan import Plan
from lcx.sweep.pool import Assignment
from lcx.sweep.space import Point
from lcx.sweep.tracking import NullTracker
from lcx.tracking.sync import Tags, mark_failed


@dataclass(frozen=True)
class SweepContext:
    plan: Plan
    folder: SweepFolder
    tracker: NullTracker
    tracking_uri: str | None
    format: int
    """The format of run folders under which the sweep began."""
    stamps: dict[str, str]

    def run(
        self,
        relative: str,
        point: Point,
        tags: Tags,
        *,
        test: bool = False,
        pruner: Callable[[Validated], str | None] | None = None,
    ) -> Generator[Assignment, Outcome, Outcome]:
        """Have a worker do the run in that folder, or what is left of it. `point` includes the seed."""
        stages = ["fit", "validate", "test"] if test else ["fit", "validate"]
        own = {"stages": stages, "output_dir": self.folder.run(relative).path}
        overrides = [*self.plan.overrides, *parse(point | own)]
        request = RunRequest(overrides, self.plan.config_dirs, dict(tags), self.format, self.stamps)
        outcome = yield Assignment(relative, request, pruner)
        if outcome.status == "blocked":  # every other trial would fail too, and use up the budget
            raise RunError(f"{outcome.error}\nThe sweep has stopped. Once that is mended, the same command goes on.")
        if outcome.status == "died":
            self.record_death(relative, outcome)
        return outcome

    def record_death(self, relative: str, outcome: Outcome) -> None:
        """Mark a run as failed, since its own process could not."""
        if (run := self.folder.run(relative)).holds_a_run():
            mark_failed(run, str(outcome.error), self.tracking_uri)
