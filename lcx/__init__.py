"""lcx: find out whether a long-context method helps on your problem, and at what cost."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lcx.core.errors import RunError, UserError

if TYPE_CHECKING:
    from lcx import memory
    from lcx.attention.base import SoftmaxMixer
    from lcx.core.data import Data, Spec, Split
    from lcx.core.mixer import Context, MixerFactory
    from lcx.core.options import ForFit, ForPredict
    from lcx.core.scorer import Scorer
    from lcx.core.task import Task
    from lcx.models.forecast.base import Examples, Forecaster, History, WindowShape
    from lcx.records.folder import Result

__all__ = [
    "Context",
    "Data",
    "Examples",
    "ForFit",
    "ForPredict",
    "Forecaster",
    "History",
    "MixerFactory",
    "RunError",
    "Scorer",
    "SoftmaxMixer",
    "Spec",
    "Split",
    "Task",
    "UserError",
    "WindowShape",
    "launch",
    "memory",
]
__version__ = "0.1.0"

# These need torch, so they are imported at their first use, and `lcx --help` does not wait for them.
_MODULE_OF = {
    "Context": "lcx.core.mixer",
    "Data": "lcx.core.data",
    "Examples": "lcx.models.forecast.base",
    "ForFit": "lcx.core.options",
    "ForPredict": "lcx.core.options",
    "Forecaster": "lcx.models.forecast.base",
    "History": "lcx.models.forecast.base",
    "MixerFactory": "lcx.core.mixer",
    "Scorer": "lcx.core.scorer",
    "SoftmaxMixer": "lcx.attention.base",
    "Spec": "lcx.core.data",
    "Split": "lcx.core.data",
    "Task": "lcx.core.task",
    "WindowShape": "lcx.models.forecast.base",
}


def __getattr__(name: str) -> Any:
    if name == "memory":
        return import_module("lcx.memory")
    if name in _MODULE_OF:
        return getattr(import_module(_MODULE_OF[name]), name)
    raise AttributeError(f"module 'lcx' has no attribute {name!r}")


def launch(
    experiment: str, overrides: Sequence[str] | Mapping[str, Any] = (), *, config_dirs: Sequence[str | Path] = ()
) -> "Result":
    """Run an experiment in this process, as `lcx +experiment=...` does, and return its result.

    `overrides` are strings such as "seed=1", or a mapping such as {"seed": 1}. Wrong input raises `UserError`, and
    a run that diverges raises `RunError`.
    """
    from lcx.config import catalog, compose
    from lcx.config.overrides import Override, parse
    from lcx.run import start

    chosen = [Override("experiment", experiment), *parse(overrides)]
    if (config := compose.compose(chosen, catalog.Catalog(config_dirs))).is_for_slurm:
        raise UserError("lcx.launch runs in this process. To submit a job, use the command, or set launcher=local.")
    return start.launch(config)
