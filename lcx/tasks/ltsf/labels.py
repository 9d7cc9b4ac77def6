"""Naming series to the user."""

import logging
from collections.abc import Sequence

from lcx.data.table import SeriesTable

log = logging.getLogger(__name__)
MOST_NAMED = 10


def label(table: SeriesTable, series: int, channel: int) -> str:
    """What to call one channel of one series."""
    name, column = table.series[series].name, table.columns[channel]
    if table.id_column is None:
        return column
    return name if len(table.columns) == 1 else f"{name}/{column}"


def warn_of(labels: Sequence[str], trouble: str) -> None:
    if labels:
        more = f" and {len(labels) - MOST_NAMED:,} more" if len(labels) > MOST_NAMED else ""
        log.warning("These series %s: %s%s", trouble, ", ".join(map(repr, labels[:MOST_NAMED])), more)
