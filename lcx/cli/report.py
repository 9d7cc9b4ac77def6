"""`lcx report`."""

import gc
import math
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from lcx.cli import display
from lcx.cli.stores import existing_store, split_off_uri
from lcx.config.catalog import Catalog
from lcx.core.errors import UserError
from lcx.report import output
from lcx.report.comparison import Comparison, compare
from lcx.report.folders import read_folders
from lcx.report.text import as_text
from lcx.run.logs import libraries_log_to


def report(arguments: Namespace) -> None:
    uri, paths = split_off_uri(arguments.overrides)
    if bool(paths) == bool(arguments.experiment):
        raise UserError("Name either run folders, such as runs/, or an MLflow experiment with --experiment NAME.")
    if arguments.output:
        output.require_writable(arguments.output)
    with libraries_log_to(None), _without_collecting():
        if paths:
            runs = read_folders(paths)
        else:
            from lcx.report.tracked import read_experiment

            runs = read_experiment(existing_store(uri), arguments.experiment)
        comparison = compare(
            runs,
            Catalog(arguments.config_dir),
            metrics=arguments.metric,
            baseline=arguments.baseline,
            group_by=arguments.group_by,
        )
        show_comparison(comparison)
        if arguments.output:
            output.write(comparison, arguments.output)
            display.say(f"\nWrote {arguments.output}")


def show_comparison(comparison: Comparison) -> None:
    console = display.out
    console.print(as_text(comparison, console.width if console.is_terminal else math.inf))


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Pause garbage collection, which would spend a quarter of the time on MLflow's objects for parameters and tags."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
