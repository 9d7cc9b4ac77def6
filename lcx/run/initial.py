"""`init_from`: starting a fit from another run's best weights."""

from lcx.core.data import Data
from lcx.core.errors import UserError
from lcx.core.task import Task
from lcx.run.checkpoint import Checkpoint
from lcx.run.folder import RunFolder


def saved_weights(run: RunFolder, data: Data) -> Checkpoint:
    """A run's best weights, if it is fair to score them on this data."""
    weights = Checkpoint.load(run.best)
    data.require_like(data.spec_type(**weights.spec), same_data=data.fingerprint == run.read_result().data_hash)
    return weights


def initialise(task: Task, data: Data, init_from: str | None) -> None:
    """Every saved weight must find its place. Those that a new mixer adds, such as a gate, stay as drawn."""
    if init_from is None:
        if task.parts_that_train_alone():
            raise UserError("Distilling freezes the model, so it must be a trained one. Add init_from=RUN_DIR.")
        return
    saved, own = saved_weights(RunFolder.existing(init_from), data).state_dict, task.state_dict()
    for name, weight in saved.items():
        if name.startswith("model.") and (name not in own or own[name].shape != weight.shape):
            raise UserError(
                f"init_from={init_from} has the weights {name}, {list(weight.shape)}, for which this model has no "
                "place. Keep that run's sizes, and choose a mixer of the same kind as its own."
            )
    task.load_state_dict({name: weight for name, weight in saved.items() if name.startswith("model.")}, strict=False)
