"""A user's own table: of attempts, as METR's runs file has them, or of horizons."""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from lcx.core.errors import UserError, some
from lcx.data.text.records import Record, read_records, read_text
from lcx.tasks.horizon.attempts import Evidence, HorizonSource

log = logging.getLogger(__name__)

MISSING = ("", "none", "null", "nan", "na", "n/a")
OUTCOMES = {"true": 1, "yes": 1, "pass": 1, "false": 0, "no": 0, "fail": 0}


@dataclass(frozen=True, kw_only=True)
class Table(HorizonSource):
    path: str
    encoding: str
    model_column: str
    minutes_column: str
    date_column: str
    ignore: list[str]

    def records(self, *kinds: str) -> list[Record]:
        """With the model first among the wanted cells, and without the models that are ignored."""
        columns = {f"data.{kind}_column": getattr(self, f"{kind}_column") for kind in ("model", *kinds)}
        records = read_records(Path(self.path), columns, self.encoding)
        if not (kept := [each for each in records if _name(each.wanted[0], each.place) not in self.ignore]):
            raise UserError(f"{self.path} has no model that is not in data.ignore.")
        return kept


@dataclass(frozen=True, kw_only=True)
class Horizons(Table):
    def read(self) -> Evidence:
        records = self.records("minutes", "date")
        rows = [
            (_name(model, place), _minutes(minutes, place), _date(day, place))
            for place, _, (model, minutes, day) in records
        ]
        table = pd.DataFrame(rows, columns=["model", "minutes", "date"])
        if table.model.duplicated().any():
            raise UserError(f"{records[int(table.model.duplicated().argmax())].place} repeats a model. Keep one row.")
        table = table.set_index("model").sort_index()
        return Evidence(None, table.minutes, table.date)


@dataclass(frozen=True, kw_only=True)
class Attempts(Table):
    task_column: str
    family_column: str | None
    score_column: str
    threshold: float | None
    dates_path: str | None

    def read(self) -> Evidence:
        records, rows, unscored = (
            self.records("task", "minutes", "score", *["family"] * bool(self.family_column)),
            [],
            [],
        )
        for place, _, (model, task, minutes, score, *family) in records:
            if _is_missing(score):
                unscored.append(place)
                continue
            names = (_name(each, place) for each in (model, family[0] if family else task, task))
            rows.append((*names, _minutes(minutes, place), self._success(score, place)))
        if unscored:
            log.warning("Attempts with no score are left out: %s.", some(unscored, 2))
        if not rows:
            raise UserError(f"No attempt in {self.path} has a score.")
        attempts = pd.DataFrame(rows, columns=["model", "family", "task", "minutes", "success"])
        for column in ("family", "minutes"):
            if (kinds := attempts.groupby("task")[column].nunique()).max() > 1:
                raise UserError(f"The rows of the task {kinds.idxmax()} in {self.path} differ in their {column}.")
        return Evidence.of_attempts(attempts, pd.Series(self._dates(records), dtype=object))

    def _success(self, score: Any, place: str) -> bool:
        value = OUTCOMES[word] if (word := str(score).strip().casefold()) in OUTCOMES else _number(score, place)
        if self.threshold is None and value not in (0, 1):
            raise UserError(
                f"{place} has the score {score}. Give 0 or 1, or set the least that passes in data.threshold."
            )
        return value >= (1 if self.threshold is None else self.threshold)

    def _dates(self, records: Iterable[Record]) -> dict[str, date]:
        dates: dict[str, date] = {}
        for model, day, place in self._dates_apart() if self.dates_path else self._dates_beside(records):
            if (found := _date(day, place)) and dates.setdefault(_name(model, place), found) != found:
                raise UserError(f"{place} gives {model} a second release date.")
        return dates

    def _dates_beside(self, records: Iterable[Record]) -> Iterable[tuple[Any, Any, str]]:
        wanted = self.date_column.casefold()
        for place, cells, (model, *_) in records:
            yield model, next((cell for name, cell in cells.items() if name.strip().casefold() == wanted), None), place

    def _dates_apart(self) -> Iterable[tuple[Any, Any, str]]:
        if (path := Path(str(self.dates_path))).suffix.lower() not in (".yaml", ".yml"):
            columns = {"data.model_column": self.model_column, "data.date_column": self.date_column}
            return ((model, day, place) for place, _, (model, day) in read_records(path, columns, self.encoding))
        try:
            found = yaml.load(read_text(path, self.encoding), yaml.BaseLoader)
            by_model = found["date"] if isinstance(found.get("date"), dict) else found
        except (yaml.YAMLError, AttributeError) as error:
            raise UserError(f"{path} must be YAML that maps each model to its date.") from error
        return ((model, day, f"{path}, at {model}") for model, day in by_model.items())


def _is_missing(cell: Any) -> bool:
    return str(cell).strip().casefold() in MISSING


def _name(cell: Any, place: str) -> str:
    if cell is None or not str(cell).strip():
        raise UserError(f"{place} lacks the name of its model, task or family.")
    return str(cell).strip()


def _number(cell: Any, place: str) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError) as error:
        raise UserError(f"{place} has {cell!r} where a number should be. Write it as in 1234.5.") from error


def _minutes(cell: Any, place: str) -> float:
    if not 0 < (minutes := _number(cell, place)) < math.inf:
        raise UserError(f"{place} has {cell!r} minutes. They must be more than 0.")
    return minutes


def _date(cell: Any, place: str) -> date | None:
    try:
        return None if _is_missing(cell) else datetime.fromisoformat(str(cell).strip().replace("/", "-")).date()
    except ValueError as error:
        raise UserError(f"{place} has the date {cell!r}. Write it year first, as in 2025-04-16.") from error
