"""Runs by their commands, and their metrics as cells."""

import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

import pandas as pd

from lcx.config import overrides
from lcx.config.catalog import Catalog
from lcx.config.compose import compose
from lcx.records.folder import Result, RunFolder
from lcx.report.statistics import Estimate
from lcx.run import start
from lcx.run.status import Watcher, unwatched

SEEDS = (0, 1, 2)
Columns = Mapping[str, str]
"""By heading, a metric and a format, as in "test/mse .3f". A third word asks for `interval`, `deviation` or `each`."""


@dataclass(frozen=True)
class Runs:
    folder: Path
    catalog: Catalog
    images: Path

    def run(
        self, experiment: str, typed: str = "", seed: int = 0, name: str | None = None, watch: Watcher = unwatched
    ) -> Result:
        words = [f"+experiment={experiment}", *shlex.split(typed), f"seed={seed}"]
        folder = self.folder / experiment / (name or re.sub(r"[^\w.]+", "_", " ".join(words[1:])))
        return start.carry_on(compose(overrides.parse([*words, f"output_dir={folder}"]), self.catalog), watch)

    def evaluate(self, parent: Result, typed: str) -> Result:
        folder = parent.run_dir.with_name(f"{parent.run_dir.name} {typed}".replace(" ", "_").replace("=", "_"))
        if RunFolder(folder).holds_a_run():
            return start.resume(folder, [], self.catalog, trust=False)
        chosen = overrides.parse([*shlex.split(typed), f"output_dir={folder}"])
        return start.evaluate(parent.run_dir, chosen, self.catalog, trust=False)

    def whole_command(self, name: str, typed: Sequence[str]) -> tuple[Result, int]:
        """A run in a process of its own, whose peak memory is then the run's, and the seconds that the process took."""
        folder = RunFolder(self.folder / name)
        timing = folder.path.with_suffix(".seconds")
        if not timing.exists():
            shutil.rmtree(folder.path, ignore_errors=True)
            command = [sys.executable, "-m", "lcx", *typed, f"output_dir={folder.path}"]
            began = time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            timing.write_text(f"{time.perf_counter() - began:.0f}")
        return folder.read_result(), int(timing.read_text())

    def show(self, result: Result, figure: str, name: str) -> None:
        shutil.copy(result.run_dir / "figures" / f"{figure}.png", self.images / f"{name}.png")

    def compare(
        self, experiment: str, title: str, rows: Mapping[str, str], columns: Columns, seeds: Sequence[int] = SEEDS
    ) -> pd.DataFrame:
        """`rows` gives each label its overrides."""
        return pd.DataFrame(
            {title: label} | cells([self.run(experiment, typed, seed) for seed in seeds], columns)
            for label, typed in rows.items()
        )


Table = Callable[[Runs], pd.DataFrame]


def choices(key: str, *values: object) -> dict[str, str]:
    return {f"`{value}`": f"{key}={value}" for value in values}


def cells(results: Sequence[Result], columns: Columns) -> dict[str, str]:
    def cell(metric: str, *form: str) -> str:
        values = [result.metrics[metric] for result in results if metric in result.metrics]
        return over_seeds(values, *form) if values else ""

    return {heading: cell(*column.split()) for heading, column in columns.items()}


def over_seeds(values: Sequence[float], form: str, spread: str | None = None) -> str:
    if spread == "each":
        return ", ".join(f"{value:{form}}" for value in values)
    if spread is None or len(values) == 1:
        return f"{fmean(values):{form}}"
    margin = Estimate.of(values).margin if spread == "interval" else stdev(values)
    return f"{fmean(values):{form}} ± {margin:{form}}"


def references(results: Sequence[Result], title: str, prefixes: Mapping[str, str], columns: Columns) -> pd.DataFrame:
    """Rows for what the runs score beside their model, under another prefix than `test/`."""
    tested = {heading: " ".join(column.split()[:2]) for heading, column in columns.items() if "test/" in column}
    return pd.DataFrame(
        [
            {title: label} | cells(results, {key: column.replace("test/", prefix) for key, column in tested.items()})
            for label, prefix in prefixes.items()
        ],
        columns=[title, *columns],
    )


def own_table(result: Result, name: str) -> pd.DataFrame:
    return pd.read_csv(result.run_dir / "tables" / f"{name}.csv")
