"""Opening the runs of `lm` that stand where a pretrained model's name would."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

from torch import Tensor

from lcx.config.components import has_role
from lcx.config.override_grammar import to_paste
from lcx.config.schema import Config
from lcx.config.tuned import is_a_run, is_pretrained
from lcx.core.errors import UserError
from lcx.core.options import Role
from lcx.models.pretrained.hub import Source, is_gone
from lcx.models.pretrained.tuned import Tuned
from lcx.records.checkpoint import Checkpoint
from lcx.records.folder import RunFolder

log = logging.getLogger(__name__)


def tuned_models(config: Config) -> dict[str, Tuned]:
    """The runs that the model's options name, by option. Nothing that their configs name is built."""
    options = config.components["model"].options
    return {
        option: _open(f"model.{option}", name, config)
        for option, name in options.items()
        if is_a_run(name) and has_role(config, "model", option, Role.NAME_OR_FOLDER)
    }


def warn_of_another_mixer(config: Config, tuned: Mapping[str, Tuned]) -> None:
    if "attention" not in config.components:
        return
    now = _mixer_of(config.to_tree())
    for option, run in tuned.items():
        if changed := [key for key in run.mixer if key != "_about_" and run.mixer[key] != now.get(key)]:
            key = "attention" if changed[0] == "name" else f"attention.{changed[0]}"
            values = run.mixer[changed[0]], now.get(changed[0])
            log.warning("model.%s was tuned with %s=%s, and runs here with %s.", option, key, *values)


def _open(key: str, name: str, config: Config) -> Tuned:
    run = RunFolder.existing(name)
    saved = run.read_config()
    _require_usable(f"{key}={name}", run, saved, config)
    model = saved["model"]
    if is_gone(model["name"]):
        raise UserError(
            f"{key}={name} was tuned from {model['name']}, which is gone. If that has moved, tell the run where to: "
            f"{run.command('resume')} model.name=NEW_FOLDER"
        )
    source_hash = run.read_result().source_hashes.get("model.name")
    was_trained_in_float32 = model["dtype"] == "auto" and not model.get("frozen")
    return Tuned(
        source=Source(f"the base of {key}", model["name"], model["revision"], bool(model["trust_remote_code"])),
        source_hash=source_hash,
        lora_rank=model.get("lora_rank"),
        dtype="float32" if was_trained_in_float32 else model["dtype"],
        length=saved["task"]["length"],
        mixer=_mixer_of(saved),
        read_weights=partial(_read_weights, run),
    )


def _require_usable(named: str, run: RunFolder, saved: dict[str, Any], config: Config) -> None:
    choices = saved["choices"]
    task = config.components["task"].name
    if choices["task"] != "lm":
        raise UserError(f"{named} is a run of task={choices['task']}. Only a run of task=lm can stand for a model.")
    if task == "lm":
        raise UserError(
            f"{named} is a run. To train it further, give {to_paste('init_from', str(run.path))} instead, and to score "
            "it, use `lcx evaluate`. Those keep what it was trained on out of the test."
        )
    if not is_pretrained(saved):
        raise UserError(
            f"{named} is a run of model={choices['model']}, and task={task} needs a Hugging Face model with its "
            "tokenizer. Give a run of model=pretrained. A decoder that lcx has trained can be asked in task=longqa."
        )
    if saved["model"]["trust_remote_code"] and not config.components["model"].options.get("trust_remote_code"):
        can_consent = "trust_remote_code" in config.components["model"].options
        raise UserError(
            f"{named} sets model.trust_remote_code, so opening it would execute code that comes with its model.\n"
            + ("Add model.trust_remote_code=true if you trust the run." if can_consent else "Choose another model.")
        )


def _mixer_of(tree: dict[str, Any]) -> dict[str, Any]:
    return {"name": tree["choices"]["attention"], **tree["attention"]}


def _read_weights(run: RunFolder) -> dict[str, Tensor]:
    return {name.removeprefix("model."): weight for name, weight in Checkpoint.load(run.best).state_dict.items()}
