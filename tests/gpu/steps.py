"""Runs on the simulated GPU, with what their training steps asked of it."""

from typing import NamedTuple

from lcx.records.folder import Result
from lcx.run import start
from tests.gpu.simulated import Counts, counting
from tests.helpers import config_of

LOGGING = "trainer.log_every_n_steps=4"
SHORT = ("trainer.max_steps=4", "trainer.max_epochs=1", "trainer.limit_train_batches=4", "stages=[fit,validate]")


class Counted(NamedTuple):
    result: Result
    step: Counts | None
    """From the end of the second step to the end of the third, if there is one. Earlier steps set things up."""


def counted_run(*overrides):
    step = None
    block = counting()
    reached = set()

    def watch(status):
        nonlocal step
        if status.stage == "training" and status[1] not in reached:
            reached.add(status[1])
            if status[1] == 2:
                step = block.__enter__()
            if status[1] == 3:
                block.__exit__(None, None, None)

    try:
        return Counted(start.launch(config_of(*overrides, LOGGING), watch), step if 3 in reached else None)
    finally:
        if 2 in reached and 3 not in reached:
            block.__exit__(None, None, None)


def assert_no_waits(step):
    assert step.launches > 0
    assert not step.waits, step.waits
    assert not step.unpinned, step.unpinned
