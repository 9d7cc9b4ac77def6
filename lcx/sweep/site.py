"""What the trials and the finals both work with."""

from collections.abc import Callable, Generator
from dataclasses import dataclass

from lcx.config.overrides import parse
from lcx.core.errors import RunError
from lcx.run.status import Validated
from lcx.sweep.folder import SweepFolder
from lcx.sweep.orders import Outcome, RunOrder
from lcx.sweep.plan import Plan
from lcx.sweep.pool import Assignment
from lcx.sweep.space import Point
from lcx.sweep.tracking import Untracked
from lcx.tracking.sync import Tags, mark_failed


@dataclass(frozen=True)
class Site:
    plan: Plan
    folder: SweepFolder
    mirror: Untracked
    tracking_uri: str | None
    format: int
    stamps: dict[str, str]

    def run(
        self,
        relative: str,
        point: Point,
        tags: Tags,
        *,
        test: bool = False,
        judge: Callable[[Validated], str | None] | None = None,
    ) -> Generator[Assignment, Outcome, Outcome]:
        """Have a worker do the run in that folder, or what is left of it. `point` includes the seed."""
        own = {"stages": ["fit", "validate", *["test"] * test], "output_dir": self.folder.run(relative).path}
        overrides = [*self.plan.overrides, *parse(point | own)]
        order = RunOrder(overrides, self.plan.config_dirs, dict(tags), self.format, self.stamps)
        outcome = yield Assignment(relative, order, judge)
        if outcome.status == "blocked":  # every other trial would fail too, and use up the budget
            raise RunError(f"{outcome.error}\nThe sweep has stopped. Once that is mended, the same command goes on.")
        if outcome.status == "died":
            self.record_death(relative, outcome)
        return outcome

    def record_death(self, relative: str, outcome: Outcome) -> None:
        """For a run whose own process could not."""
        if (run := self.folder.run(relative)).holds_a_run():
            mark_failed(run, str(outcome.error), self.tracking_uri)
