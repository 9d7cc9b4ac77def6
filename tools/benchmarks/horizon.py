"""The time horizon's bootstrap."""

from collections.abc import Iterator
from functools import partial

from benchmarks.measure import Row, timed
from benchmarks.training import build

SHAPES = {"13 models, 8 runs a task": ("13", "60", "8"), "1 model, 1 run a task": ("1", "6250", "1")}


def bootstrap() -> Iterator[Row]:
    """The second shape is the slowest, since no two attempts share a task."""
    for name, (models, families, runs) in SHAPES.items():
        job = build(
            "+experiment=horizon/quick", f"data.models={models}", f"data.families={families}", f"data.runs={runs}"
        )
        seconds = timed(partial(job.task.fit, job.items("train")))()
        yield Row(f"1,000 draws on 25,000 attempts; {name}", "the limit", seconds, 30, 1)
