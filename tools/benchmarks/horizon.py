"""The time horizon's bootstrap."""

from collections.abc import Iterator
from functools import partial

from benchmarks.measure import LIMIT, Row, timed
from benchmarks.training import build

SHAPES = {"by 13 models": ("13", "60", "8"), "that share no task": ("1", "6250", "1")}


def bootstrap() -> Iterator[Row]:
    """The second shape is the slowest, since no two attempts share a task."""
    for name, (models, families, runs) in SHAPES.items():
        job = build(
            "+experiment=horizon/quick", f"data.models={models}", f"data.families={families}", f"data.runs={runs}"
        )
        seconds = timed(partial(job.task.fit, job.items("train")))()
        yield Row(f"1,000 bootstrap draws on 25,000 attempts {name}", LIMIT, seconds, 30, 1)
