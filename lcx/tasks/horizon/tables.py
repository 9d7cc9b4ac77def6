"""A user's own table: of attempts, as METR's runs file has them, or of horizons."""

import logging
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
import yaml

from lcx.core.bounded_yaml import require_bounded
from lcx.core.errors import UserError, some
from lcx.data.tabular.records import Record, read_records
from lcx.data.text.opening import read_text
from lcx.tasks.horizon.attempts import HorizonSource, Observations, TestShare

log = logging.getLogger(__name__)

USUAL_DATE_COLUMN = "release_date"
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

    def records(self, **named: str) -> list[Record]:
        """The rows of the models that are not ignored, with the model first among the wanted cells."""
        columns = {f"data.{kind}_column": name for kind, name in {"model": self.model_column, **named}.items()}
        records = read_records(Path(self.path), columns, self.encoding)
        ignored = {name.casefold() for name in self.ignore}
        return [each for each in records if _name(each.wanted[0], each.place).casefold() not in ignored]

    def having(self, records: list[Record], cell: int, what: str) -> list[Record]:
        if lacking := [each.place for each in records if _is_missing(each.wanted[cell])]:
            log.warning("Rows with no %s are left out: %s.", what, some(lacking, 2))
        if len(lacking) == len(records):
            raise UserError(f"{self.path} has no {what} of a model that is not in data.ignore.")
        return [each for each in records if not _is_missing(each.wanted[cell])]


@dataclass(frozen=True, kw_only=True)
class Horizons(Table):
    size_unit: ClassVar[str] = "models"

    def read(self) -> Observations:
        records = self.having(self.records(minutes=self.minutes_column, date=self.date_column), 1, "horizon")
        rows = [
            (_name(model, place), _minutes(minutes, place), _date(day, place))
            for place, _, (model, minutes, day) in records
        ]
        table = pd.DataFrame(rows, columns=["model", "minutes", "date"])
        if table.model.duplicated().any():
            raise UserError(f"{records[int(table.model.duplicated().argmax())].place} repeats a model. Keep one row.")
        if table.date.isna().all():
            raise UserError(f"No model in {self.path} has a date in {self.date_column}, so there is no trend to find.")
        table = table.set_index("model").sort_index()
        return Observations(None, table.minutes, table.date)


@dataclass(frozen=True, kw_only=True)
class Attempts(Table):
    task_column: str
    family_column: str | None
    score_column: str
    threshold: float | None
    dates_path: str | None
    test_share: TestShare

    def read(self) -> Observations:
        named = {"task": self.task_column, "minutes": self.minutes_column, "score": self.score_column}
        named |= {"family": self.family_column} if self.family_column else {}
        records = self.having(self.records(**named), 3, "score")
        rows = []
        for place, _, (model, task, minutes, score, *family) in records:
            names = [_name(each, place) for each in (model, *(family or [task]), task)]
            rows.append((*names, _minutes(minutes, place), self._success(score, place)))
        attempts = pd.DataFrame(rows, columns=["model", "family", "task", "minutes", "success"])
        lengths = attempts.groupby(["family", "task"]).minutes
        if lengths.nunique().max() > 1:
            odd = attempts[lengths.transform("nunique") > 1].iloc[0]
            raise UserError(f"The rows of the task {odd.task} of {odd.family} in {self.path} differ in their minutes.")
        attempts["task"] = lengths.ngroup()  # each family may number its tasks from 1
        if not (dates := self._dates(records)) and self.date_column != USUAL_DATE_COLUMN:
            raise UserError(f"data.date_column={self.date_column} holds no date. Check its name.")
        return Observations.of_attempts(attempts, pd.Series(dates, dtype=object))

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
        text = read_text(path, self.encoding)
        require_bounded(path)
        try:
            found = yaml.load(text, yaml.BaseLoader)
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
        day = re.split("[ T]", str(cell).strip())[0].replace("/", "-")
        return None if _is_missing(cell) else datetime.strptime(day, "%Y-%m-%d").date()
    except ValueError as error:
        raise UserError(f"{place} has the date {cell!r}. Write it year first, as in 2025-04-16.") from error
