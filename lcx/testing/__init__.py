"""The checks that a component must pass, lcx's own and yours alike. The guides in docs/extending/ list them.

In a test:

    from lcx.testing import check

    def test_my_forecaster():
        check("model=my_forecaster", config_dirs=["mine"])

Or in a shell: python -m lcx.testing model=my_forecaster --config-dir mine
"""

import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from lcx.config.catalog import Catalog
from lcx.config.schema import Config
from lcx.core.errors import UserError, suggest
from lcx.core.tracebacks import own_frames
from lcx.run.logs import quietly
from lcx.testing import data, mixers, policies, tasks
from lcx.testing.asserts import Checks, failures_of
from lcx.testing.configs import config_for, where_tried

__all__ = ["check", "check_mixer"]

_CHECKS_OF_GROUP: Mapping[str, Callable[[Config], Checks]] = {
    "attention": mixers.checks,
    "memory": policies.checks,
    "model": tasks.checks,
    "data": data.checks,
    "task": tasks.checks,
}


def check(choice: str, overrides: Sequence[str] = (), *, config_dirs: Sequence[str | Path] = ()) -> list[str]:
    """Run every check of a component's kind. Nothing is written to a run folder or to MLflow.

    Args:
        choice: The component, as GROUP=NAME. A bare NAME is a mixer.
        overrides: As on the command line, such as "attention.window=5". The component is tried in a task that it
            serves, unless these name a `task` or an `+experiment`.
        config_dirs: The folders that hold the component's files.

    Returns:
        The names of the checks that it passed.

    Raises:
        AssertionError: It names each check that failed, and why.
        UserError: The component cannot be built.
    """
    group, _, name = choice.partition("=") if "=" in choice else ("attention", "=", choice)
    if group not in _CHECKS_OF_GROUP:
        raise UserError(f"There are no checks for {choice}. {suggest(group, _CHECKS_OF_GROUP)}")
    catalog = Catalog(config_dirs)
    with quietly():
        try:
            checks = _CHECKS_OF_GROUP[group](config_for(group, name, overrides, catalog))
        except UserError as error:
            raise UserError(f"{error}{where_tried(group, name, overrides, catalog)}") from error
        except Exception as error:
            lines = [*traceback.format_list(own_frames(error)), *traceback.format_exception_only(error)]
            raise UserError(f"{group}={name} cannot be built:\n{''.join(lines).rstrip()}") from error
        failures = failures_of(checks)
    if failures:
        raise AssertionError("\n".join([f"{group}={name} fails these checks:", *failures]))
    return list(dict.fromkeys(label.partition(" ")[0] for label in checks))


def check_mixer(name: str, overrides: Sequence[str] = (), *, config_dirs: Sequence[str | Path] = ()) -> None:
    """Run every check of the mixer with this name, as `check` does for `attention=name`."""
    check(f"attention={name}", overrides, config_dirs=config_dirs)
