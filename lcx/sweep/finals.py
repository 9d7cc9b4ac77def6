"""After the search, the only runs that see the test split: the winner's own, or a contest's on fresh seeds."""

from dataclasses import dataclass

from lcx.sweep.folder import TrialRecord
from lcx.sweep.orders import Outcome
from lcx.sweep.pool import Job, Pool
from lcx.sweep.site import Site
from lcx.tracking.sync import Tags


@dataclass(eq=False)
class Final:
    winner: TrialRecord
    relative: str
    seed: int
    tags: Tags
    outcome: Outcome | None = None

    @property
    def metrics(self) -> dict[str, float] | None:
        return self.outcome.value if self.outcome and self.outcome.status == "finished" else None


def own_runs(site: Site, winner: TrialRecord, seeds: list[int]) -> list[Final]:
    tags = site.mirror.trial_tags(winner.name, len(seeds))
    return [Final(winner, relative, seed, tags) for relative, seed in zip(winner.runs, seeds, strict=True)]


def fresh_runs(site: Site, winners: list[TrialRecord], seeds: list[int]) -> list[Final]:
    places = [(winner, f"finals/{winner.name}/seed_{seed}", seed) for winner in winners for seed in seeds]
    return [Final(winner, relative, seed, site.mirror.final_tags(relative)) for winner, relative, seed in places]


def hold(site: Site, pool: Pool, finals: list[Final]) -> None:
    """Give each its outcome. One that another machine has done returns at once."""
    waiting = list(finals)

    def run(final: Final) -> Job:
        try:
            point = final.winner.params | {"seed": final.seed}
            final.outcome = yield from site.run(final.relative, point, final.tags, test=True)
        finally:
            site.folder.release(final.relative)

    def next_job() -> Job | None:
        free = next((index for index, final in enumerate(waiting) if site.folder.claim(final.relative)), None)
        return None if free is None else run(waiting.pop(free))

    pool.work(next_job, lambda: bool(waiting))
