"""lcx: find out whether a long-context method helps on your problem, and at what cost."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lcx.core.errors import RunError, UserError

if TYPE_CHECKING:
    from lcx.records.folder import Result

__all__ = ["RunError", "UserError", "launch"]
__version__ = "0.1.0"


def launch(
    experiment: str, overrides: Sequence[str] | Mapping[str, Any] = (), *, config_dirs: Sequence[str | Path] = ()
) -> "Result":
    """Run an experiment in this process, as `lcx +experiment=...` does, and return its result.

    `overrides` are strings such as "seed=1", or a mapping such as {"seed": 1}. Wrong input raises `UserError`, and
    a run that diverges raises `RunError`.
    """
    # Imported here, so that `lcx --help` does not wait for torch.
    from lcx.config import catalog, compose
    from lcx.config.overrides import Override, parse
    from lcx.run import start

    chosen = [Override("experiment", experiment), *parse(overrides)]
    if (config := compose.compose(chosen, catalog.Catalog(config_dirs))).is_for_slurm:
        raise UserError("lcx.launch runs in this process. To submit a job, use the command, or set launcher=local.")
    return start.launch(config)
