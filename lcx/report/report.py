"""What `lcx.compare` returns."""

from pathlib import Path
from typing import TYPE_CHECKING

from lcx.report import output
from lcx.report.comparison import Comparison
from lcx.report.text import as_text

if TYPE_CHECKING:
    import pandas as pd


class Report:
    """A comparison of runs. It prints as `lcx report` does, and a notebook shows it with its charts."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison

    def save(self, path: str | Path) -> None:
        """Write the report in the format that the ending of `path` names: .html, .md, .tex or .csv."""
        path = Path(path).expanduser()
        output.require_writable(path)
        output.write(self._comparison, path)

    def to_frame(self) -> "pd.DataFrame":
        """The unrounded numbers, with a row for each group of seeds and the columns of the .csv file."""
        from lcx.report.sheet import sheet

        frame = sheet(self._comparison)
        return frame.astype(dict.fromkeys(frame.columns[frame.isna().all()], float))

    def __repr__(self) -> str:
        return as_text(self._comparison).plain.lstrip("\n")

    def _repr_html_(self) -> str:
        from lcx.report.page import fragment

        return fragment(self._comparison)
