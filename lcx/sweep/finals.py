"""After the search, the only runs that see the test split: the winner's own, or a contest's on fresh seeds."""

from dataclasses import dataclass

from lcx.sweep.context import SweepContext
from lcx.sweep.folder import TrialRecord
from lcx.sweep.messages import Outcome
from lcx.sweep.pool import Pool, Workflow
from lcx.tracking.sync import Tags


@dataclass(eq=False)
class Final:
    """One tested run of a winning trial. `relative` is its folder within the sweep's."""

    winner: TrialRecord
    relative: str
    seed: int
    tags: Tags
    outcome: Outcome | None = None

    @property
    def metrics(self) -> dict[str, float] | None:
        return self.outcome.value if self.outcome and self.outcome.status == "finished" else None


def own_runs(context: SweepContext, winner: TrialRecord, seeds: list[int]) -> list[Final]:
    tags = context.tracker.trial_tags(winner.name, len(seeds))
    return [Final(winner, relative, seed, tags) for relative, seed in zip(winner.runs, seeds, strict=True)]


def fresh_runs(context: SweepContext, winners: list[TrialRecord], seeds: list[int]) -> list[Final]:
    places = [(winner, f"finals/{winner.name}/seed_{seed}", seed) for winner in winners for seed in seeds]
    return [Final(winner, relative, seed, context.tracker.final_tags(relative)) for winner, relative, seed in places]


def run_all(context: SweepContext, pool: Pool, finals: list[Final]) -> None:
    """Run each final, and give it its outcome. One that another machine has done returns at once."""
    waiting = list(finals)

    def run(final: Final) -> Workflow:
        try:
            point = final.winner.params | {"seed": final.seed}
            final.outcome = yield from context.run(final.relative, point, final.tags, test=True)
        finally:
            context.folder.release(final.relative)

    def next_final() -> Workflow | None:
        free = next((index for index, final in enumerate(waiting) if context.folder.claim(final.relative)), None)
        return None if free is None else run(waiting.pop(free))

    pool.work(next_final, lambda: bool(waiting))
