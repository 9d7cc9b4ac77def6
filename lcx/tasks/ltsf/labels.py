"""Naming series to the user."""

import logging
from collections.abc import Sequence

from lcx.core.errors import some
from lcx.data.table import SeriesTable

log = logging.getLogger(__name__)
MAX_NAMED = 10


def label(table: SeriesTable, series: int, channel: int) -> str:
    """What to call one channel of one series."""
    name = table.series[series].name
    column = table.columns[channel]
    if table.id_column is None:
        return column
    return name if len(table.columns) == 1 else f"{name}/{column}"


def warn_of(labels: Sequence[str], trouble: str) -> None:
    if labels:
        log.warning("These series %s: %s", trouble, some([*map(repr, labels)], MAX_NAMED))
