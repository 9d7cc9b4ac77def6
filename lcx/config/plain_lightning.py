"""The runner's keys under task=lightning, where the user's classes own the optimiser and the loaders."""

from dataclasses import replace

from lcx.config.catalog import read_node
from lcx.config.components import class_of
from lcx.config.options import parameters_of
from lcx.config.schema import Config
from lcx.core.errors import UserError

_DO_NOTHING = {
    "optimizer": "the module's configure_optimizers makes the optimiser",
    "scorers": "the module logs its own metrics",
    "checkpoint": "it is saved between epochs",
    "trainer.activation_checkpointing": "the module decides what it recomputes",
}


def require_keys_that_apply(config: Config) -> None:
    """Refuse a typed key that would do nothing."""
    if config.components["parallel"].name not in ("single", "ddp"):
        raise UserError("task=lightning runs with parallel=single or parallel=ddp.")
    for key in config.typed_keys:
        for prefix, reason in _DO_NOTHING.items():
            if key.startswith(prefix):
                raise UserError(f"{key} does nothing in task=lightning, since {reason}. Leave it out.")
    parameters = parameters_of(class_of(config, "data"))
    for name in vars(config.settings.data):
        if name not in parameters and f"data.{name}" in config.typed_keys:
            raise UserError(f"data.{name} does nothing here, since the data module takes no {name}. Leave it out.")


def with_own_batch_sizes(config: Config) -> Config:
    """A new run's config, with the data module's own default for a batch size that nothing has set."""
    parameters = parameters_of(class_of(config, "data"))
    batching = config.settings.data
    for name in vars(batching):
        if name in parameters and isinstance(parameters[name].default, int) and not _is_set(config, name):
            batching = replace(batching, **{name: parameters[name].default})
    return config.with_settings(data=batching)


def _is_set(config: Config, name: str) -> bool:
    """Whether anything but lcx's own default has given `data.NAME` its value."""
    catalog = config.catalog
    default = read_node("data", catalog.folders[0] / "config.yaml")[name]
    if vars(config.settings.data)[name] != default or f"data.{name}" in config.typed_keys:
        return True
    experiment = catalog.files("experiment").get(config.experiment or "")
    in_experiment = read_node("data", experiment) if experiment else {}
    return name in in_experiment or name in catalog.defaults("data", config.components["data"].name)
