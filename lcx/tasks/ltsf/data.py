"""From a table of series to scaled windows in three splits."""

import hashlib
import logging
from abc import abstractmethod
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset
from torch import Tensor

from lcx.core.data import SplitName
from lcx.core.errors import UserError
from lcx.core.in_memory import as_array, is_rows, save_table
from lcx.core.options import Count, Natural
from lcx.data.marks import MarkedData, MarkedSplit, Marks, Record, Remainder, ScoredSplit, pack, unpack
from lcx.data.table import SeriesTable, TableFormat, read_table
from lcx.tasks.ltsf.arrange import columns_as_series, trimmed
from lcx.tasks.ltsf.calendar import features_for, zone_name
from lcx.tasks.ltsf.covariates import describe_covariates, holidays_name, measure_covariates
from lcx.tasks.ltsf.input_example import example_table
from lcx.tasks.ltsf.labels import warn_of
from lcx.tasks.ltsf.overview import overview
from lcx.tasks.ltsf.panel import Panel, Rules
from lcx.tasks.ltsf.scaling import measure_scales
from lcx.tasks.ltsf.seasons import LONGEST_LOOKBACK, find_season, fitted_lookback, with_week
from lcx.tasks.ltsf.seen import Stretch, find_rows, mark_all_before, mark_rows
from lcx.tasks.ltsf.spec import SeriesSpec
from lcx.tasks.ltsf.splits import AutoSplit, SplitRule, clock, split_rule
from lcx.tasks.ltsf.windows import Windows, stride_within

log = logging.getLogger(__name__)

MANY_CHANNELS = 64
MIN_ALIGNED_WINDOWS = 50  # with fewer, validation takes overlapping ones


@dataclass(frozen=True, kw_only=True)
class SeriesData(TableFormat, MarkedData[SeriesSpec, Windows]):
    """A subclass says where its table is. The reader's options also apply to the files that `predict` is given."""

    spec_type: ClassVar[type] = SeriesSpec
    size_unit: ClassVar[str] = "rows"
    item_name: ClassVar[str] = "values"
    caches: ClassVar[tuple[str, ...]] = ("_splits",)

    lookback: Count | Literal["auto"]
    horizon: Count
    split: list[float | str] | Literal["auto"]
    test_windows: Count | None
    season: Count | None
    calendar: bool
    holidays: str | None
    eval_stride: Count | Literal["auto"]
    eval_windows: Count
    columns_as_series: bool
    short_series: bool
    non_negative: bool
    mase_history: Literal["all", "training"]
    saved_forecasts: Natural

    @abstractmethod
    def locate(self) -> Path: ...

    def prepare(self) -> None:
        self.locate()

    @property
    def spec(self) -> SeriesSpec:
        return replace(self._splits["train"].panel.spec, marks=self.marks)

    @cached_property
    def fingerprint(self) -> str:
        table = self._table
        digest = hashlib.sha256(repr(table.columns).encode())
        for series in table.series:
            digest.update(repr((series.name, len(series.times))).encode())
            digest.update(clock(series.times).tobytes())
            digest.update(np.nan_to_num(series.values, nan=np.inf).tobytes())  # NaN has many bit patterns
            if series.covariates is not None:
                digest.update(np.nan_to_num(series.covariates, nan=np.inf).tobytes())
        for covariate in table.covariates:
            digest.update(repr((covariate.name, covariate.categories)).encode())
        return digest.hexdigest()

    @property
    def summary(self) -> str:
        return "\n".join(filter(None, [*overview(self._splits, self._rows), super().summary]))

    def items(self, name: SplitName) -> Windows:
        if name != "train":
            self.require_remainder(name)
        return self._splits[name]

    def split_size(self, name: SplitName) -> int:
        first, end = self._rows[name]
        rows = np.maximum(end - first, 0)
        return int(rows.max() if self.columns_as_series else rows.sum())  # series that are columns share their rows

    def mark(self, name: MarkedSplit) -> Record:
        return mark_rows(self._table, *self._rows[name])

    def marks_without_data(self, spec: SeriesSpec) -> Marks:
        return Marks(val=[pack(mark_all_before(spec.test_begins))])

    def remainder(self, name: ScoredSplit) -> Remainder:
        return Remainder(self._splits[name].left_out, self._splits[name].has_values())

    def require_like(self, spec: SeriesSpec, *, same_data: bool) -> None:
        _require_spacing(spec, self.spec.frequency)
        learned = [each["name"] for each in spec.covariates]
        given = [each.name for each in self._table.covariates] + [holidays_name(self.holidays)] * bool(self.holidays)
        if new := [name for name in given if name not in learned]:
            raise UserError(f"The saved model learned without {new[0]!r}. Leave it out, or train a new run.")

    def save_input(self, given: Any, stem: Path) -> Path:
        """An array, [steps] or [steps, columns], and a Series with no times become a table of numbered steps."""
        if isinstance(given, pd.Series) and given.index.nlevels == 1 and pd.api.types.is_integer_dtype(given.index):
            given = given.rename_axis(str(given.index.name or "step"))
        if isinstance(given, np.ndarray | Tensor | list) and not is_rows(given):
            values = as_array(given)
            if values.ndim not in (1, 2):
                raise UserError(f"An array of series is [steps] or [steps, columns]. This one is {[*values.shape]}.")
            given = pd.DataFrame(values).rename_axis("step")
            learned = self.saved.columns if self.saved else []
            given.columns = learned if len(learned) == given.shape[1] else [f"series_{at}" for at in given.columns]
        return save_table(given, stem)

    def example_input(self) -> pd.DataFrame:
        return example_table(self._table, self.spec, self._rules, self.frequency if self.resample else None)

    def new_input(self, spec: SeriesSpec, source: Path | None) -> Windows:
        min_rows = 1 if self.short_series else spec.lookback
        remedy = f"The model forecasts from the last {spec.lookback} steps."
        if source is None:
            table = self._own_table(min_rows, remedy)
        else:
            dayfirst = spec.dayfirst if self.dayfirst is None else self.dayfirst
            options = replace(self._format, dayfirst=dayfirst, numbered=spec.is_numbered)
            if not self.columns_as_series:
                options = replace(options, targets=spec.columns, id_column=self.id_column or spec.id_column)
            table = self._read(source, options, min_rows, remedy)
        table = self._arranged(table)
        _require_spacing(spec, table.frequency)
        lengths = _lengths(table)
        panel = Panel(table, self._with_scales(spec, table, lengths, lengths > 0, saved=spec), lengths, self._rules)
        has_whole_window = lengths.max() >= spec.lookback + spec.horizon  # with none, a refit would learn nonsense
        return Windows.to_train_on(panel, lengths * has_whole_window)

    def _own_table(self, min_rows: int, remedy: str) -> SeriesTable:
        table = self._read(self.locate(), self._format, min_rows, remedy)
        if self.saved and not self.targets and table.unused.keys() & self.saved.columns:
            # A saved run goes on forecasting a column that would not be taken for a target unasked.
            return self._read(self.locate(), replace(self._format, targets=self.saved.columns), min_rows, remedy)
        return table

    def _read(self, path: Path, options: TableFormat, min_rows: int, remedy: str) -> SeriesTable:
        categorical = [each["name"] for each in self.saved.covariates if each["categories"]] if self.saved else []
        return read_table(path, options, min_rows=min_rows, too_few_remedy=remedy, categorical=categorical)

    @cached_property
    def _table(self) -> SeriesTable:
        lookback = 1 if self.lookback == "auto" else self.lookback
        # Where series begin on different dates, none of them has to span all three splits.
        spans_all = not self.id_column and not self.short_series
        min_rows = self._rule.rows_needed(lookback, self.horizon) if spans_all else lookback + self.horizon
        return self._arranged(self._own_table(min_rows, self._too_few_remedy))

    @property
    def _rule(self) -> SplitRule | AutoSplit:
        return split_rule(self.split, self.horizon, self.test_windows)

    @cached_property
    def _rows(self) -> dict[SplitName, tuple[np.ndarray, np.ndarray]]:
        """For each split, the first row and the end of its part of each series."""
        train_end, val_end, test_end = self._rule.ends(self._table).T
        return {
            "train": (np.zeros_like(train_end), train_end),
            "val": (train_end, val_end),
            "test": (val_end, test_end),
        }

    @cached_property
    def _splits(self) -> dict[SplitName, Windows]:
        table = self._table
        train_end = self._rows["train"][1]
        panel = self._panel(table, train_end)
        splits: dict[SplitName, Windows] = {
            "train": Windows.to_train_on(panel, train_end),
            "val": self._evaluation_windows(panel, "val"),
            "test": self._evaluation_windows(panel, "test"),
        }
        if "train" in self.splits_used and train_end.max() < panel.spec.lookback + self.horizon:
            raise UserError(f"Too few rows: the train split has no whole window. {self._too_few_remedy}")
        for name, windows in splits.items():
            if not windows.has_values() and not windows.left_out and name in self.splits_used:
                raise UserError(
                    f"Too few rows: the {name} split has no whole window with a value to forecast. "
                    f"{self._too_few_remedy}"
                )
        if not splits["test"].left_out:
            unscored = [table.series[index].name for index in np.flatnonzero(splits["test"].counts == 0)]
            warn_of(unscored, "have too few rows in the test split, and are not scored")
        if len(table.columns) > MANY_CHANNELS:
            log.warning(
                "Every sample has %d channels. data.columns_as_series=true needs far less memory.", len(table.columns)
            )
        return splits

    def _evaluation_windows(self, panel: Panel, name: ScoredSplit) -> Windows:
        first, end = self._rows[name]
        # This run's own splits lie at other moments, so only earlier runs can have seen these rows.
        seen = (stretch for record in self.saved_records(name) for stretch in self._seen_stretches(record))
        first, left_out = panel.leave_out(seen, np.maximum(first, panel.least_history), end)
        if self.test_windows:
            aligned = Windows(panel, first, end, self.horizon, from_end=True, left_out=left_out)
            if name == "test":
                return aligned
            if len(aligned) >= MIN_ALIGNED_WINDOWS:
                stride = self.horizon * stride_within(self.eval_windows, aligned)
                return Windows(panel, first, end, stride, from_end=True, left_out=left_out)
        if self.eval_stride != "auto":
            return Windows(panel, first, end, self.eval_stride, left_out=left_out)
        stride = stride_within(self.eval_windows, Windows(panel, first, end))
        return Windows(panel, first, end, stride, left_out=left_out)

    def _seen_stretches(self, record: str) -> list[Stretch]:
        if record not in self._found:
            self._found[record] = list(find_rows(self._table, unpack(record)))
        return self._found[record]

    @cached_property
    def _found(self) -> dict[str, list[Stretch]]:
        return {}

    @property
    def _too_few_remedy(self) -> str:
        lookback = f"task.lookback (now {self.lookback}) or " * (self.lookback != "auto")
        return f"Lower {lookback}task.horizon (now {self.horizon}), or change {self._rule}."

    def _panel(self, table: SeriesTable, train_end: np.ndarray) -> Panel:
        """What shapes a model is as a saved spec has it, and otherwise found from the training rows."""
        saved: SeriesSpec | None = self.saved
        season = self.season or (saved.season if saved else find_season(table, train_end))
        lookback, longest_lookback = self._lookbacks(table, train_end, season)
        rules = self._rules
        known_rows = np.maximum(train_end, rules.least_history(_lengths(table), lookback, self.horizon, season))
        longest = int(train_end.argmax())
        has_calendar = self.calendar and not table.is_numbered
        features = features_for(table.series[longest].times[: train_end[longest]]) if has_calendar else []
        test_stamps = (
            clock(each.times)[row:][:1] for each, row in zip(table.series, self._rows["test"][0], strict=True)
        )
        spec = SeriesSpec(
            lookback=lookback,
            longest_lookback=longest_lookback,
            horizon=self.horizon,
            season=season,
            seasons=with_week(table, season) if self.calendar and not self.season else [season],
            frequency=table.frequency,
            dayfirst=table.dayfirst,
            id_column=table.id_column,
            is_numbered=table.is_numbered,
            timezone=saved.timezone if saved else zone_name(table.series[0].times),
            test_begins=min((int(stamp) for stamps in test_stamps for stamp in stamps), default=0),
            columns=table.columns,
            training_values=int(train_end.sum()) * len(table.columns),
            mean={},
            std={},
            calendar_features=saved.calendar_features if saved else features,
            covariates=saved.covariates if saved else describe_covariates(table, train_end, self.holidays),
        )
        return Panel(table, self._with_scales(spec, table, known_rows, known_rows == train_end), known_rows, rules)

    def _lookbacks(self, table: SeriesTable, train_end: np.ndarray, season: int) -> tuple[int, int]:
        """The lookback, and the longest that a model may choose."""
        if self.lookback != "auto":
            return self.lookback, self.lookback
        if self.saved:
            return self.saved.lookback, self.saved.longest_lookback
        lookback = max(1, min(fitted_lookback(train_end, season), int(train_end.max()) - self.horizon))
        return lookback, max(lookback, min(LONGEST_LOOKBACK, int(_lengths(table).max())))

    def _with_scales(
        self,
        spec: SeriesSpec,
        table: SeriesTable,
        known_rows: np.ndarray,
        is_trained: np.ndarray,
        saved: SeriesSpec | None = None,
    ) -> SeriesSpec:
        # A late series' first rows may lie in another one's test, so they set no scale but its own.
        trained = [*(saved.mean if saved else (table.series[index].name for index in np.flatnonzero(is_trained)))]
        mean, std = measure_scales(table, known_rows, trained, self._rules, saved)
        covariate_mean, covariate_std = measure_covariates(table, spec.covariates, known_rows, trained, saved)
        below = {
            each.name: (each.values[:rows] < 0).any(0) for each, rows in zip(table.series, known_rows, strict=True)
        }
        negative = {
            name: [*map(bool, np.ravel(channels))] for name, channels in below.items() if channels.any()
        } | spec.negative
        return replace(
            spec, mean=mean, std=std, covariate_mean=covariate_mean, covariate_std=covariate_std, negative=negative
        )

    @property
    def _rules(self) -> Rules:
        return Rules(
            fill=self.missing == "fill",
            non_negative=self.non_negative,
            short_series=self.short_series,
            columns_as_series=self.columns_as_series,
            mase_from_training=self.mase_history == "training",
            test_windows=self.test_windows,
            eval_windows=self.eval_windows,
            saved_forecasts=self.saved_forecasts,
        )

    @property
    def _format(self) -> TableFormat:
        return TableFormat(**{option.name: getattr(self, option.name) for option in fields(TableFormat)})

    def _arranged(self, table: SeriesTable) -> SeriesTable:
        return trimmed(columns_as_series(table) if self.columns_as_series else table)


@dataclass(frozen=True, kw_only=True)
class UserTable(SeriesData):
    """A user's own file."""

    path: str

    def locate(self) -> Path:
        return Path(self.path)


class Weather(SeriesData):
    """A year of hourly weather that ships with lcx. Its credit is in weather/CREDIT.md."""

    def locate(self) -> Path:
        return Path(__file__).parent / "weather" / "greensboro.csv"


def _lengths(table: SeriesTable) -> np.ndarray:
    return np.array([len(series.times) for series in table.series])


def _require_spacing(spec: SeriesSpec, frequency: str) -> None:
    """The length of a step must be the same, whichever weekday or month it is anchored to."""
    if (
        len({(offset.n, offset.rule_code.partition("-")[0]) for offset in map(to_offset, (spec.frequency, frequency))})
        > 1
    ):
        raise UserError(
            f"The model learned from steps of {spec.frequency}, but this table's are {frequency}. "
            "Resample the table, or train on it."
        )
