"""From a table of series to scaled windows in three splits."""

import hashlib
import logging
from abc import abstractmethod
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from pandas.tseries.frequencies import to_offset

from lcx.core.data import SplitName
from lcx.core.errors import UserError
from lcx.core.options import Count
from lcx.data.marks import MarkedData, MarkedSplit, Marks, Record, Remainder, ScoredSplit, pack, unpack
from lcx.data.table import SeriesTable, TableFormat, read_table
from lcx.tasks.ltsf.arrange import columns_as_series, trimmed
from lcx.tasks.ltsf.panel import Panel
from lcx.tasks.ltsf.scaling import measure_scales
from lcx.tasks.ltsf.seen import Stretch, find_rows, mark_all_before, mark_rows
from lcx.tasks.ltsf.spec import SeriesSpec
from lcx.tasks.ltsf.splits import SplitRule, clock
from lcx.tasks.ltsf.windows import Windows, stride_within

log = logging.getLogger(__name__)

AUTO_STRIDE_BUDGET = 50_000  # windows of one channel, in each of validation and test
MANY_CHANNELS = 64


@dataclass(frozen=True, kw_only=True)
class SeriesData(TableFormat, MarkedData):
    """A subclass says where its table is. The reader's options also apply to the files that `predict` is given."""

    spec_type: ClassVar[type] = SeriesSpec
    item_name: ClassVar[str] = "values"
    caches: ClassVar[tuple[str, ...]] = ("_splits",)

    lookback: Count
    horizon: Count
    split: list[float | str]
    season: Count | None
    eval_stride: Count | Literal["auto"]
    columns_as_series: bool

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
        return digest.hexdigest()

    def items(self, name: SplitName) -> Windows:
        if name != "train":
            self.require_remainder(name)
        return self._splits[name]

    def mark(self, name: MarkedSplit) -> Record:
        return mark_rows(self._table, *self._rows[name])

    def marks_without_data(self, spec: SeriesSpec) -> Marks:
        return Marks(val=[pack(mark_all_before(spec.test_begins))])

    def remainder(self, name: ScoredSplit) -> Remainder:
        return Remainder(self._splits[name].left_out, self._splits[name].has_values())

    def require_like(self, spec: SeriesSpec, *, same_data: bool) -> None:
        _require_spacing(spec, self.spec.frequency)

    def new_input(self, spec: SeriesSpec, source: Path | None) -> Windows:
        remedy = f"The model forecasts from the last {spec.lookback} steps."
        if source is None:
            table = self._own_table(spec.lookback, remedy)
        else:
            options = replace(self._format, dayfirst=spec.dayfirst if self.dayfirst is None else self.dayfirst)
            if not self.columns_as_series:
                options = replace(options, targets=spec.columns, id_column=self.id_column or spec.id_column)
            table = read_table(source, options, min_rows=spec.lookback, too_few_remedy=remedy)
        table = self._arranged(table)
        _require_spacing(spec, table.frequency)
        lengths = np.array([len(series.times) for series in table.series])
        mean, std = measure_scales(table, lengths, fill=self.missing == "fill", saved=spec)
        panel = Panel(table, replace(spec, mean=mean, std=std), lengths, fill=self.missing == "fill")
        return Windows(panel, np.zeros_like(lengths), lengths)

    def _own_table(self, min_rows: int, remedy: str) -> SeriesTable:
        return read_table(self.locate(), self._format, min_rows=min_rows, too_few_remedy=remedy)

    @cached_property
    def _table(self) -> SeriesTable:
        rule = SplitRule.parse(self.split)
        # Where series begin on different dates, none of them has to span all three splits.
        min_rows = self.lookback + self.horizon if self.id_column else rule.rows_needed(self.lookback, self.horizon)
        return self._arranged(self._own_table(min_rows, self._too_few_remedy))

    @cached_property
    def _moments(self) -> list[int]:
        return SplitRule.parse(self.split).moments(self._table)

    @cached_property
    def _rows(self) -> dict[SplitName, tuple[np.ndarray, np.ndarray]]:
        """For each split, the first row and the end of its part of each series."""
        ends = np.stack([clock(series.times).searchsorted(self._moments) for series in self._table.series])
        train_end, val_end, test_end = ends.T
        return {
            "train": (np.zeros_like(train_end), train_end),
            "val": (train_end, val_end),
            "test": (val_end, test_end),
        }

    @cached_property
    def _splits(self) -> dict[SplitName, Windows]:
        table = self._table
        panel = self._panel(table, self._rows["train"][1], test_begins=self._moments[1])
        splits: dict[SplitName, Windows] = {
            "train": Windows(panel, *self._rows["train"]),
            "val": self._evaluation_windows(panel, "val"),
            "test": self._evaluation_windows(panel, "test"),
        }
        for name, windows in splits.items():
            if not windows.has_values() and not windows.left_out:
                raise UserError(
                    f"Too few rows: the {name} split has no whole window with a value to forecast. "
                    f"{self._too_few_remedy}"
                )
        if len(table.columns) > MANY_CHANNELS:
            log.warning(
                "Every sample has %d channels. data.columns_as_series=true needs far less memory.", len(table.columns)
            )
        return splits

    def _evaluation_windows(self, panel: Panel, name: ScoredSplit) -> Windows:
        first, end = self._rows[name]
        # This run's own splits lie at other moments, so only earlier runs can have seen these rows.
        seen = (stretch for record in self.saved_records(name) for stretch in self._seen_stretches(record))
        first, left_out = panel.leave_out(seen, np.maximum(first, self.lookback), end)
        stride = self.eval_stride
        if stride == "auto":
            stride = stride_within(AUTO_STRIDE_BUDGET, Windows(panel, first, end))
        return Windows(panel, first, end, stride, left_out)

    def _seen_stretches(self, record: str) -> list[Stretch]:
        if record not in self._found:
            self._found[record] = list(find_rows(self._table, unpack(record)))
        return self._found[record]

    @cached_property
    def _found(self) -> dict[str, list[Stretch]]:
        return {}

    @property
    def _too_few_remedy(self) -> str:
        rule = SplitRule.parse(self.split)
        return f"Lower task.lookback (now {self.lookback}) or task.horizon (now {self.horizon}), or change {rule}."

    def _panel(self, table: SeriesTable, train_end: np.ndarray, test_begins: int) -> Panel:
        # A series that starts late is scaled by its first lookback, which is never a target.
        known_rows, fill = np.maximum(train_end, self.lookback), self.missing == "fill"
        mean, std = measure_scales(table, known_rows, fill=fill)
        spec = SeriesSpec(
            lookback=self.lookback,
            horizon=self.horizon,
            season=self.season or table.season,
            frequency=table.frequency,
            dayfirst=table.dayfirst,
            id_column=table.id_column,
            test_begins=test_begins,
            columns=table.columns,
            mean=mean,
            std=std,
        )
        return Panel(table, spec, known_rows, fill=fill)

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


def _require_spacing(spec: SeriesSpec, frequency: str) -> None:
    """The length of a step must be the same, whichever weekday or month it is anchored to."""
    if len({(offset.n, offset.name.partition("-")[0]) for offset in map(to_offset, (spec.frequency, frequency))}) > 1:
        raise UserError(
            f"The model learned from steps of {spec.frequency}, but this table's are {frequency}. "
            "Resample the table, or train on it."
        )
