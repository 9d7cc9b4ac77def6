"""What the user may say about a table."""

from dataclasses import dataclass
from typing import Literal

DecimalMark = Literal["point", "comma"]
Role = Literal["known", "observed", "static"]


@dataclass(frozen=True, kw_only=True)
class TableFormat:
    """Each field is the config key `data.<field>`. None leaves the choice to the table's contents."""

    time_column: str | None = None
    id_column: str | list[str] | None = None
    targets: list[str] | None = None
    known: list[str] | None = None
    observed: list[str] | None = None
    static: list[str] | None = None
    sheet: str | None = None
    encoding: str = "utf-8-sig"
    decimal: DecimalMark | None = None
    dayfirst: bool | None = None
    numbered: bool | None = None
    timezone: str | None = None
    frequency: str | None = None
    resample: str | None = None
    aggregate: Literal["mean", "sum", "median", "min", "max", "first", "last"] = "mean"
    duplicates: Literal["error", "first", "last", "mean", "sum"] = "error"
    missing: Literal["error", "mask", "fill", "zero"] = "error"


def as_list(names: str | list[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or [])


def covariate_roles(options: TableFormat) -> dict[str, Role]:
    """The role of each covariate: first the known ones, then the observed, then the static."""
    by_role: dict[Role, list[str] | None] = {
        "known": options.known,
        "observed": options.observed,
        "static": options.static,
    }
    return {name: role for role, names in by_role.items() for name in as_list(names)}
