"""`init_from`: starting a fit from another run's best weights."""

import itertools

import torch

from lcx.config import hybrid
from lcx.config.schema import Config
from lcx.core.data import Data
from lcx.core.errors import UserError
from lcx.core.task import Task
from lcx.records.checkpoint import Checkpoint
from lcx.records.folder import RunFolder
from lcx.run.lineage import ensure_marks


def first_weights(config: Config) -> Checkpoint | None:
    return Checkpoint.load(RunFolder.existing(config.settings.init_from).best) if config.settings.init_from else None


def require_fair(run: RunFolder, weights: Checkpoint, data: Data) -> None:
    """Raise `UserError` unless a run's weights may be scored on this data."""
    ensure_marks(run, weights.spec, data)
    data.require_like(data.spec_type(**weights.spec), same_data=data.fingerprint == run.read_result().data_hash)
    data.require_unseen()


def initialise(task: Task, data: Data, config: Config, first: Checkpoint | None) -> None:
    """Every saved weight must find its place. Those that a new mixer adds, such as a gate, stay as drawn."""
    init_from = config.settings.init_from
    is_frozen = bool(task.parts_that_train_alone())
    if init_from is None or first is None:
        if is_frozen and "pretrained" not in config.offers:
            raise UserError("Distilling freezes the model, so it must be a trained one. Add init_from=RUN_DIR.")
        return
    run = RunFolder(init_from)
    if is_frozen:
        _require_the_same_model(run, config)
    require_fair(run, first, data)
    weights = first.state_dict
    prefix = f"{task.scored_model}."
    saved = {
        f"model.{name.removeprefix(prefix)}": weight for name, weight in weights.items() if name.startswith(prefix)
    }
    own = dict(
        itertools.chain(task.named_parameters(remove_duplicate=False), task.named_buffers(remove_duplicate=False))
    )
    fitting = {name: weight for name, weight in saved.items() if name in own and own[name].shape == weight.shape}
    task.load_state_dict(fitting, strict=False)
    for name, weight in saved.items():
        if name not in fitting or not torch.equal(own[name], weight.to(own[name])):  # two may now be tied into one
            raise UserError(
                f"init_from={init_from} has the weights {name}, {list(weight.shape)}, for which this model has no "
                "place. Keep that run's model, and choose a mixer of the same kind as its own."
            )


def _require_the_same_model(run: RunFolder, config: Config) -> None:
    """A frozen model cannot adapt to another mixer, so only full attention may take the place of full attention."""
    saved = run.read_config()
    known = config.catalog.describe("attention")
    before = [name for name, _ in hybrid.layers(saved["choices"].get("attention"), saved.get("attention", {}))]
    after = [config.buildable[key].name for key in config.mixers]
    for old, new in itertools.islice(zip(itertools.cycle(before), itertools.cycle(after)), len(before) * len(after)):
        if old != new and not all(name in known and "full_attention" in known[name].offers for name in (old, new)):
            raise UserError(
                f"init_from={run.path} was trained with {old} where this run has {new}, so the frozen model would not "
                "be the saved one. Distil from a run of attention=dense, or keep the other layers in a hybrid."
            )
