"""Everything that lcx prints. Users' text is never read as markup."""

import json
import logging
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from lcx.config.capabilities import METHODS, in_words
from lcx.config.catalog import About
from lcx.records import summary
from lcx.run.status import Status, Watcher

if TYPE_CHECKING:
    from lcx.records.folder import Result

out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def say(text: str, style: str | None = None) -> None:
    out.print(text, style=style)


def complain(error: BaseException) -> None:
    err.print("lcx: ", style="bold red", end="")
    err.print("\n".join([str(error).strip() or "Stopped.", *getattr(error, "__notes__", [])]))


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            err.print(f"warning: {record.getMessage()}", style="yellow")
        elif record.name == "lcx.run.recorder" and not err.is_terminal:  # a line an epoch, where no bar can move
            err.print(record.getMessage())


@contextmanager
def show_logs() -> Iterator[None]:
    logger = logging.getLogger("lcx")
    handler = _Notices()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def progress() -> Iterator[Watcher]:
    with workers_progress() as watch:
        watch(0, "", Status("starting"))
        yield partial(watch, 0, "")


@contextmanager
def workers_progress() -> Iterator[Callable[[int, str, Status | None], None]]:
    """A bar for each worker, by its number. None takes the bar away."""
    columns = TextColumn("{task.description:13}"), BarColumn(), TextColumn("{task.fields[note]}"), TimeElapsedColumn()
    with Progress(*columns, console=err, transient=True, refresh_per_second=4, disable=not err.is_terminal) as bars:
        shown: dict[int, tuple[str, TaskID]] = {}

        def watch(worker: int, label: str, status: Status | None) -> None:
            title = f"{label} {status.stage}".strip() if status else None
            if worker in shown and shown[worker][0] != title:
                bars.remove_task(shown.pop(worker)[1])
            if status and title:
                if worker not in shown:
                    shown[worker] = title, bars.add_task(title, total=status.total, note="")
                count = f"{status.done}/{status.total}" if status.total else ""
                bars.update(shown[worker][1], completed=status.done, note=f"{count}  {status.note}")

        yield watch


def show_result(result: "Result") -> None:
    show_table(*summary.score_table(result.metrics, result.headline))
    say("\n".join(["", *result.notes, *[""] * bool(result.notes)]))
    for name, line in summary.cost_lines(result.metrics).items():
        say(f"{name:9}{line}")
    say(f"results  {short(result.run_dir)}")
    if result.model_uri:
        say(f"model    {result.model_uri} in MLflow")
    say(f"browse   {_ui_command(result)}")


def _ui_command(result: "Result") -> str:
    from lcx.records.folder import RunFolder
    from lcx.tracking.store import is_open_to_us, resolve_uri

    uri = RunFolder(result.run_dir).read_config()["tracking"]["uri"]
    if not is_open_to_us(uri):
        return f"{shlex.join(['lcx', 'sync', short(result.run_dir)])} && lcx ui"
    return "lcx ui" if uri in (None, resolve_uri(None)) else shlex.join(["lcx", "ui", f"tracking.uri={uri}"])


def show_choices(groups: Mapping[str, Mapping[str, About]]) -> None:
    listed = {
        f"{'+' * (group == 'experiment')}{group}={name}": about
        for group, choices in groups.items()
        for name, about in choices.items()
    }
    width = max(map(len, listed))
    for choice, about in listed.items():
        say(f"{choice:{width}}  {about.summary}")


def show_sweeps(summaries: Mapping[str, str]) -> None:
    width = max(map(len, summaries))
    for name, line in summaries.items():
        say(f"sweep {name:{width}}  {line}")


def show_matrix(matrix: Mapping[tuple[str, str], Mapping[str, Mapping[str, bool]]]) -> None:
    show_table(["task", "model", *METHODS], [[*pair, *map(in_words, rows.values())] for pair, rows in matrix.items()])
    say("")
    for group, row in next(iter(matrix.values())).items():
        say(f"{group}: {', '.join(row)}")


def show_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Plain columns that never wrap or cut, so that a path can be copied."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        say("   ".join(map(str.ljust, row, widths)).rstrip(), style="bold" if row is header else None)


def params(chosen: Mapping[str, object]) -> str:
    from lcx.report.cells import printable

    return printable(" ".join(f"{key}={_as_override(value)}" for key, value in chosen.items()))


def _as_override(value: object) -> str:
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def values(metrics: Mapping[str, float]) -> str:
    return ", ".join(f"{metric} {value:.4g}" for metric, value in metrics.items())


def short(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
