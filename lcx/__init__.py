"""lcx: find out whether a long-context method helps on your problem, and at what cost."""

from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lcx.core.errors import RunError, UserError

if TYPE_CHECKING:
    import torch

    from lcx import memory
    from lcx.attention.base import SoftmaxMixer
    from lcx.core.data import Data, Spec, Split
    from lcx.core.item_scores import ItemScores
    from lcx.core.mixer import Context, MixerFactory
    from lcx.core.options import ForFit, ForPredict
    from lcx.core.scorer import Scorer
    from lcx.core.task import Task
    from lcx.models.forecast.base import Examples, Forecaster, History, WindowShape
    from lcx.records.folder import Result
    from lcx.report.report import Report
    from lcx.run.trained import TrainedModel

__all__ = [
    "Context",
    "Data",
    "Examples",
    "ForFit",
    "ForPredict",
    "Forecaster",
    "History",
    "ItemScores",
    "MixerFactory",
    "RunError",
    "Scorer",
    "SoftmaxMixer",
    "Spec",
    "Split",
    "Task",
    "UserError",
    "WindowShape",
    "compare",
    "launch",
    "load",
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
    "ItemScores": "lcx.core.item_scores",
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
    experiment: str,
    overrides: Sequence[str] | Mapping[str, Any] = (),
    *,
    data: Any = None,
    config_dirs: Sequence[str | Path] = (),
) -> "Result":
    """Run an experiment in this process, as `lcx +experiment=...` does, and return its result.

    Wrong input raises `UserError`, and a run that diverges raises `RunError`.

    Args:
        experiment: The experiment's name, such as "ltsf/auto".
        overrides: Strings such as "seed=1", or a mapping such as {"seed": 1}.
        data: A DataFrame, arrays or texts, in place of `data.path`. The run's folder keeps a copy.
        config_dirs: The folders of your own components.
    """
    from lcx.config import catalog, compose
    from lcx.config.overrides import Override, parse
    from lcx.run import given_data, start

    chosen = [Override("experiment", experiment), *parse(overrides)]
    known = catalog.Catalog(config_dirs)
    if compose.submits(chosen, known):
        raise UserError("lcx.launch runs in this process. To submit a job, use the command, or set launcher=local.")
    if data is None:
        return start.launch(compose.compose(chosen, known))
    with given_data.config_with_data(data, chosen, known) as config:
        return start.launch(config)


def load(
    run: "str | Path | Result",
    overrides: Sequence[str] | Mapping[str, Any] = (),
    *,
    device: "str | torch.device | None" = None,
    trust: bool = False,
    config_dirs: Sequence[str | Path] = (),
) -> "TrainedModel":
    """Load a run's best weights, to predict with them as `lcx predict` does.

    Args:
        run: The run's folder, or what `launch` returned.
        overrides: The overrides that `lcx predict` accepts, such as {"task.new_tokens": 20}.
        device: The device, such as "cpu". The default is a GPU if there is one, unless the run asked for the CPU.
        trust: Whether the run may build classes that are neither lcx's nor in `config_dirs`.
        config_dirs: The folders of your own components.
    """
    from lcx.config.catalog import Catalog
    from lcx.config.overrides import parse
    from lcx.records.folder import Result
    from lcx.run.trained import load

    path = run.run_dir if isinstance(run, Result) else run
    return load(path, parse(overrides), Catalog(config_dirs), device=device, trust=trust)


def compare(
    runs: "str | Path | Result | Iterable[str | Path | Result]",
    *,
    metrics: str | Sequence[str] = (),
    baseline: str | Sequence[str] = (),
    group_by: str | Sequence[str] = (),
    config_dirs: Sequence[str | Path] = (),
) -> "Report":
    """Compare runs, as `lcx report` does. The report prints, shows in a notebook, and has `save` and `to_frame`.

    Args:
        runs: One or more of: a run's folder, a folder with runs at any depth, or what `launch` returned.
        metrics: The metrics to show, such as ["mse", "mae"]. Verdicts judge the first. The default is the task's.
        baseline: The runs to compare the others with, such as "model=ridge".
        group_by: Config keys, such as "model". For each of their values, only the best runs on validation are shown.
        config_dirs: The folders of your own components.
    """
    from lcx.config.catalog import Catalog
    from lcx.records.folder import Result
    from lcx.report import comparison
    from lcx.report.folders import read_folders
    from lcx.report.report import Report

    def listed(words: str | Sequence[str]) -> list[str]:
        return [words] if isinstance(words, str) else list(words)

    given = [runs] if isinstance(runs, str | Path | Result) else list(runs)
    if not given:
        raise UserError("There is nothing to compare. Give run folders, or the results of lcx.launch.")
    records = read_folders(run.run_dir if isinstance(run, Result) else run for run in given)
    found = comparison.compare(
        records, Catalog(config_dirs), metrics=listed(metrics), baseline=listed(baseline), group_by=listed(group_by)
    )
    return Report(found)
