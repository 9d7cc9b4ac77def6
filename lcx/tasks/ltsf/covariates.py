"""Covariates as a model is given them: numbers on the standard scale, and categories by number."""

import itertools
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from lcx.core.errors import UserError
from lcx.data.table import Series, SeriesTable
from lcx.tasks.ltsf.calendar import holiday_share
from lcx.tasks.ltsf.labels import warn_of
from lcx.tasks.ltsf.spec import BySeries, SeriesSpec

MAX_CATEGORIES = 100  # the rarer ones count as unseen
MAX_DEVIATIONS = 20


@dataclass(frozen=True)
class Input:
    name: str
    role: str
    categories: list[str] | None = None
    """The categories of the training rows."""
    scale: tuple[float, float] | None = None
    """The mean and deviation that all series share. None if each has its own."""
    holidays: str | None = None
    """The region, if this covariate is its public holidays and no column."""


def describe_covariates(table: SeriesTable, training_rows: np.ndarray, holidays: str | None) -> list[dict[str, Any]]:
    """The covariates as the spec stores them, from the training rows alone."""
    inputs = []
    for index, covariate in enumerate(table.covariates):
        rows = np.ones_like(training_rows) if covariate.role == "static" else training_rows
        values = np.concatenate(
            [_raw(each, index, covariate.role)[:end] for each, end in zip(table.series, rows, strict=True)]
        )
        values = values[~np.isnan(values)]
        if not len(values):
            raise UserError(f"data.{covariate.role}: {covariate.name!r} has no value in the training rows.")
        if covariate.categories:
            commonest = pd.Series(values).value_counts(sort=False).sort_index().nlargest(MAX_CATEGORIES).index
            names = [covariate.categories[int(code)] for code in sorted(commonest)]
            inputs.append(Input(covariate.name, covariate.role, names, scale=(0, 1)))
        elif np.isin(values, (0, 1)).all():  # a rare event would otherwise lie many deviations out
            inputs.append(Input(covariate.name, covariate.role, scale=(0, 1)))
        elif covariate.role == "static":
            inputs.append(Input(covariate.name, "static", scale=(float(values.mean()), float(values.std()) or 1)))
        else:
            inputs.append(Input(covariate.name, covariate.role))
    if holidays:
        if table.is_numbered:
            raise UserError(f"data.holidays needs dates, and {table.time_column!r} holds step numbers.")
        inputs.append(Input(holidays_name(holidays), "known", scale=(0, 1), holidays=holidays))
    return [asdict(each) for each in inputs]


def measure_covariates(
    table: SeriesTable,
    inputs: list[dict[str, Any]],
    known_rows: np.ndarray,
    trained: list[str],
    saved: SeriesSpec | None = None,
) -> tuple[BySeries, BySeries]:
    """Each series' means and deviations, unless `saved` has them. The `trained` series' median fills any gap."""
    if not inputs:
        return {}, {}
    means, stds = (dict(saved.covariate_mean), dict(saved.covariate_std)) if saved else ({}, {})
    places = _places(table, inputs)
    for series, rows in zip(table.series, known_rows, strict=True):
        if series.name not in means:
            scales = [each["scale"] or _scale(_raw(series, places[each["name"]])[:rows]) for each in inputs]
            means[series.name], stds[series.name] = map(list, zip(*scales, strict=True))
    mean, std = (pd.DataFrame(list(scales.values()), list(scales), dtype=float) for scales in (means, stds))
    mean = mean.fillna(mean.loc[trained].median()).fillna(0)
    std = std.fillna(std.loc[trained].median()).fillna(mean.abs().where(mean != 0)).fillna(1)
    return dict(zip(means, mean.to_numpy().tolist(), strict=True)), dict(
        zip(stds, std.to_numpy().tolist(), strict=True)
    )


def scaled_covariates(table: SeriesTable, spec: SeriesSpec, series: Series, times: pd.DatetimeIndex) -> np.ndarray:
    """[times, covariates], where `times` go on past the series' end. A numeric hole takes the value before it."""
    places = _places(table, spec.covariates)
    scaled = np.empty((len(times), len(spec.covariates)), np.float32)
    for index, each in enumerate(Input(**fields) for fields in spec.covariates):
        if each.holidays:
            scaled[:, index] = holiday_share(times, each.holidays)
            continue
        raw = pd.Series(_raw(series, places[each.name], each.role)).reindex(range(len(times)))
        if each.categories:
            in_table = pd.Index(table.covariates[places[each.name]].categories or [])
            numbers = pd.Index(each.categories).get_indexer(in_table)
            scaled[:, index] = raw.map(dict(enumerate(numbers))).fillna(-1)
        else:
            standard = (raw.ffill() - spec.covariate_mean[series.name][index]) / spec.covariate_std[series.name][index]
            scaled[:, index] = standard.fillna(0).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)
    return scaled


def has_known_future(table: SeriesTable, horizon: int) -> np.ndarray:
    """Whether each series has its known covariates over the horizon. Only one that has ended early may lack them."""
    known = [(index, each.name) for index, each in enumerate(table.covariates) if each.role == "known"]
    has_them = np.ones(len(table.series), bool)
    latest = max(series.times[-1] for series in table.series)
    for (place, series), (index, name) in itertools.product(enumerate(table.series), known):
        ahead = np.append(_raw(series, index)[len(series.times) :], np.nan)
        if (first_blank := int(np.isnan(ahead).argmax())) >= horizon:
            continue
        has_them[place] = False
        if series.times[-1] == latest:
            stamp = table.as_written(table.future(series, horizon))[first_blank]
            of_series = f" for {series.name!r}" if series.name else ""
            raise UserError(
                f"{name!r} is known ahead, but has no value at {stamp}{of_series}. Predict from a table that goes on "
                f"for {horizon} steps after the last target, with the targets blank and data.known filled in."
            )
    ended = [table.series[place].name for place in np.flatnonzero(~has_them)]
    warn_of(ended, "get no forecast, since they end early and their known covariates do not go on")
    return has_them


def holidays_name(region: str | None) -> str:
    return f"holidays in {region}"


def _places(table: SeriesTable, inputs: list[dict[str, Any]]) -> dict[str, int]:
    """Where the table has each covariate, which must be of the kind that the model learned from."""
    places = {covariate.name: index for index, covariate in enumerate(table.covariates)}
    for each in (Input(**fields) for fields in inputs if not fields["holidays"]):
        if each.name not in places or table.covariates[places[each.name]].role != each.role:
            raise UserError(f"The model learned with {each.name!r} in data.{each.role}, so it is needed there.")
        if table.covariates[places[each.name]].categories and not each.categories:
            raise UserError(f"The model learned from numbers in {each.name!r}, but this table has text there.")
    return places


def _raw(series: Series, index: int, role: str = "") -> np.ndarray:
    assert series.covariates is not None
    column = series.covariates[:, index]
    return np.full_like(column, np.fmax.reduce(column)) if role == "static" else column


def _scale(values: np.ndarray) -> tuple[float, float]:
    known = pd.Series(values)
    return known.mean(), known.std(ddof=0) if known.max() > known.min() else np.nan
