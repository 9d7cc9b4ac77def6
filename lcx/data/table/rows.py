"""A table's rows with their cells interpreted, before they are laid on a grid."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import compress

import numpy as np

from lcx.data.table.cells import Coded
from lcx.data.table.covariates import encode_covariates, numeric_covariates, static_value
from lcx.data.table.dates import NAT
from lcx.data.table.faults import Faults
from lcx.data.table.ids import assign_series
from lcx.data.table.layout import Layout
from lcx.data.table.numbers import read_numbers, report_blank_ends, report_missing, report_unreadable
from lcx.data.table.options import TableFormat, as_list, covariate_roles
from lcx.data.table.series import Covariate
from lcx.data.table.stamps import Stamps, read_stamps, read_steps
from lcx.data.table.unused import unused_numbers

MOST_SUGGESTED = 20  # more columns than this are series, and no covariates


@dataclass(frozen=True)
class Rows:
    time: Coded
    stamps: Stamps
    members: dict[tuple[str, ...], np.ndarray]  # the rows of each series, by its ids
    is_placed: np.ndarray  # whether a row belongs to a series and has a stamp
    has_target: np.ndarray
    targets: list[str]
    values: np.ndarray  # [row, target]
    covariates: list[Covariate]
    covariate_values: np.ndarray  # [row, covariate]
    statics: dict[tuple[str, ...], dict[int, float]]  # for each series, the value of each static covariate
    unused: dict[str, str]
    is_numbered: bool

    @property
    def longest(self) -> np.ndarray:
        """The rows of the series that has the most."""
        return max(self.members.values(), key=len, default=np.array([], int))


def read_rows(
    layout: Layout, options: TableFormat, categorical: Collection[str], semicolons: bool, faults: Faults
) -> Rows:
    numeric = numeric_covariates(layout.covariates, categorical)
    numbers = read_numbers(layout.targets | numeric, options, semicolons, faults)
    values = numbers[:, : len(layout.targets)]
    covariate_numbers = dict(zip(numeric, numbers[:, len(layout.targets) :].T, strict=True))
    has_numbers = ~np.isnan(numbers).all(axis=1)

    membership = assign_series(layout.ids, has_numbers, faults)
    if layout.is_numbered:
        stamps = read_steps(layout.time, has_numbers, faults)
    else:
        stamps = read_stamps(layout.time, membership.series_of_row, has_numbers, options, faults)
    is_placed = (stamps.instants != NAT) & (membership.series_of_row >= 0)
    members = membership.rows_by_series(is_placed)

    targets = layout.targets
    unused = {}
    if not options.targets:
        unused = unused_numbers(list(targets), values, stamps.wall, list(members.values()), layout.is_numbered)
        values = _keep_columns(values, [j for j, name in enumerate(targets) if name not in unused])
        targets = {name: column for name, column in targets.items() if name not in unused}
    has_target = ~np.isnan(values).all(axis=1)
    is_future = _future_rows(members, stamps, has_target)
    if options.missing == "error" and not options.targets:
        ends_early = _columns_that_end_early(members, stamps, values, has_target)
        if ends_early.any() and 0 < len(ahead := [*compress(targets, ~ends_early)]) <= MOST_SUGGESTED:
            is_end = _future_rows(members, stamps, ~np.isnan(values[:, ends_early]).all(axis=1))
            ended = {name: targets[name] for name in compress(targets, ends_early)}
            report_blank_ends(ended, is_end & ~is_future, [*as_list(options.known), *ahead], faults)
            is_future = is_end
    report_missing(targets, values, is_placed | has_numbers, is_future, options, faults)
    for name, column in numeric.items():
        report_unreadable(name, column, np.isnan(covariate_numbers[name]) & is_placed, options, faults)

    roles = covariate_roles(options)
    covariates, covariate_values = encode_covariates(layout.covariates, roles, covariate_numbers, is_placed)
    statics = {
        ids: {
            j: static_value(name, layout.covariates[name], covariate_values[:, j], rows, faults)
            for j, name in enumerate(roles)
            if roles[name] == "static"
        }
        for ids, rows in members.items()
    }
    return Rows(
        time=layout.time,
        stamps=stamps,
        members=members,
        is_placed=is_placed,
        has_target=has_target,
        targets=list(targets),
        values=values,
        covariates=covariates,
        covariate_values=covariate_values,
        statics=statics,
        unused=layout.unused | unused,
        is_numbered=layout.is_numbered,
    )


def _keep_columns(values: np.ndarray, kept: list[int]) -> np.ndarray:
    """Moves the columns to the left in place, since a copy would double a large table's memory."""
    for new, old in enumerate(kept):
        values[:, new] = values[:, old]
    return values[:, : len(kept)]


def _columns_that_end_early(
    members: dict[tuple[str, ...], np.ndarray], stamps: Stamps, values: np.ndarray, has_target: np.ndarray
) -> np.ndarray:
    """Whether each column is blank in the series' last rows, while another goes on as a known covariate would."""
    absent = np.isnan(values)
    if not absent.any() or absent.all(axis=0).any():  # a column with no numbers is a fault of its own
        return np.zeros(values.shape[1], bool)
    filled = (rows[has_target[rows]] for rows in members.values())
    last_rows = absent[[rows[stamps.instants[rows].argmax()] for rows in filled if len(rows)]]
    with_blanks = last_rows[last_rows.any(axis=1)]
    return with_blanks.all(axis=0) & with_blanks.any(axis=0)


def _future_rows(members: dict[tuple[str, ...], np.ndarray], stamps: Stamps, has_target: np.ndarray) -> np.ndarray:
    """Whether each row comes after the last target value of its series."""
    is_future = np.zeros(len(has_target), bool)
    for rows in [] if has_target.all() else members.values():
        instants = stamps.instants[rows]
        is_future[rows] = instants > instants.max(where=has_target[rows], initial=NAT)
    return is_future
