"""Value columns as float64."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lcx.data.table.cells import as_text
from lcx.data.table.faults import MISSING_REMEDY, UNREADABLE_REMEDY, Faults, override
from lcx.data.table.options import DecimalMark, TableFormat

ENOUGH_VOTES = 100
FEW_CELLS = 50
_SPACES = " '\u2019\xa0\u202f"  # these group thousands whatever the decimal mark
_DRESSINGS = {"\u2212": "-", r"^'|\pZ*\p{Sc}\pZ*": "", r"^\((.+)\)$|^(.+)-$": r"-\1\2", r"\pZ*%$": "e-2"}
_BLANK = r"(?i)^(|na|n/a|#n/a|nan|null|none|-)$"
_YES = r"(?i)^(true|yes)$"
_NO = r"(?i)^(false|no)$"


def _grammar(decimal: str, group: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}{_SPACES}]\d{{3}})+|[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}})"
    return rf"^[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?$"


_GRAMMARS: dict[DecimalMark, str] = {"point": _grammar(".", ","), "comma": _grammar(",", ".")}
_ANY_NUMBER = re.compile("|".join(_GRAMMARS.values()))


def looks_like_number(cell: str) -> bool:
    return bool(_ANY_NUMBER.match(cell.strip()))


def holds_numbers(sample: pa.Array) -> bool:
    """Whether most of some filled text cells are numbers."""
    return bool(_matches(_undressed(sample), _ANY_NUMBER.pattern).mean() > 0.5)


def holds_words(sample: pa.Array) -> bool:
    """Whether some of a few text cells are neither blank nor numbers. It is a cheap test ahead of `holds_text`."""
    return not _matches(sample, f"{_BLANK}|{_ANY_NUMBER.pattern}").all()


def holds_text(column: pa.ChunkedArray) -> bool:
    """Whether most of a column's distinct cells are words other than yes and no, such as 0, a, b and c."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return False
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        column.cast(pa.float64())
        return False
    cells = _filled(pc.unique(column))
    is_value = _matches(_undressed(cells), _ANY_NUMBER.pattern) | _matches(cells, _YES) | _matches(cells, _NO)
    return 2 * int(is_value.sum()) < len(cells)


def _filled(cells: pa.Array) -> pa.Array:
    text = as_text(cells)
    return text.filter(~_matches(text, _BLANK))


def read_numbers(
    columns: dict[str, pa.ChunkedArray], options: TableFormat, semicolons: bool, faults: Faults
) -> np.ndarray:
    """The columns side by side, with 1 and 0 for yes and no, and NaN for other cells that are no finite number."""
    votes = {name: 0 if options.decimal else _votes_for_point(column) for name, column in columns.items()}
    table_vote = sum(votes.values())
    values = np.empty((len(next(iter(columns.values()))), len(columns)), order="F")
    for j, (name, column) in enumerate(columns.items()):
        vote = votes[name] or table_vote
        mark: DecimalMark = options.decimal or ("comma" if vote < 0 else "point")
        if pa.types.is_string(column.type) and not (options.decimal or vote):
            _report_ambiguous(name, column, semicolons, faults)
        np.concatenate([_floats(chunk, mark) for chunk in column.chunks], out=values[:, j])
        if (is_unread := np.isnan(values[:, j])).any():  # real numbers must not be masked away as text
            unread = np.flatnonzero(is_unread)
            text = _undressed(_text_at(column, is_unread))
            values[unread[_matches(text, _YES)], j] = 1
            values[unread[_matches(text, _NO)], j] = 0
            rows = unread[_matches(text, _ANY_NUMBER.pattern)]
            remedy = f"The column is read with a decimal {mark}. Use one mark throughout, or correct data.decimal."
            _report("Numbers with the other decimal mark", rows, name, column, remedy, faults)
    values[np.isinf(values)] = np.nan
    return values


def report_missing(
    columns: dict[str, pa.ChunkedArray],
    values: np.ndarray,
    in_use: np.ndarray,
    is_future: np.ndarray,
    options: TableFormat,
    faults: Faults,
) -> None:
    """Reports the target cells that hold no number. Those of the future may be blank."""
    absent = np.isnan(values)
    usable = [name for name, is_void in zip(columns, absent.all(axis=0), strict=True) if not is_void]
    for j, (name, column) in enumerate(columns.items()):
        if name not in usable:  # a fault under any data.missing: nothing would be left to learn from
            remedy = f"Name the value columns, such as {override('targets', usable[:3])}" if usable else "Correct it"
            if usable:
                remedy += ", or list it in data.known or data.observed"
            if options.id_column is None:
                remedy += f", or set {override('id_column', name)} if it names the series"
            first = int(in_use.argmax())
            faults.add("Columns with no numbers", 1, first, name, column[first].as_py(), remedy + ".")
        elif absent[:, j].any():
            if options.missing == "error":
                is_absent = absent[:, j] & in_use & ~is_future
                rows = np.flatnonzero(is_absent)[_matches(_text_at(column, is_absent), _BLANK)]
                _report("Blank cells", rows, name, column, MISSING_REMEDY, faults)
            report_unreadable(name, column, absent[:, j] & in_use, options, faults)


def report_blank_ends(
    columns: dict[str, pa.ChunkedArray], is_end: np.ndarray, known: list[str], faults: Faults
) -> None:
    """Reports the blank cells in the last rows, which would be the future if the `known` columns were no targets."""
    remedy = (
        f"If these rows are the future, set {override('known', known)} for the columns that are filled in there. "
        "If the values are missing, set data.missing=mask, fill or zero."
    )
    for name, column in columns.items():
        rows = np.flatnonzero(is_end)[_matches(_text_at(column, is_end), _BLANK)]
        _report("Blank cells in the last rows", rows, name, column, remedy, faults)


def report_unreadable(
    name: str, column: pa.ChunkedArray, is_absent: np.ndarray, options: TableFormat, faults: Faults
) -> None:
    """Reports the cells that are neither numbers nor blank. A word such as `offline` is never taken for 0."""
    if options.missing in ("error", "zero"):
        rows = np.flatnonzero(is_absent)[~_matches(_text_at(column, is_absent), _BLANK)]
        _report("Cells that are not numbers", rows, name, column, UNREADABLE_REMEDY, faults)


def _report(kind: str, rows: np.ndarray, name: str, column: pa.ChunkedArray, remedy: str, faults: Faults) -> None:
    if len(rows):
        faults.add(kind, len(rows), rows[0], name, column[rows[0]].as_py(), remedy)


def _text_at(column: pa.ChunkedArray, is_wanted: np.ndarray) -> pa.ChunkedArray:
    return as_text(column.filter(is_wanted))


def _matches(text: pa.Array | pa.ChunkedArray, pattern: str) -> np.ndarray:
    if len(text) <= FEW_CELLS:  # Arrow compiles a pattern at each call, which is most of a short, wide table's time
        search = re.compile(pattern, re.ASCII).search
        return np.array([cell is not None and bool(search(cell)) for cell in text.to_pylist()], bool)
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False), bool)


def _undressed(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Takes off what a spreadsheet's number formats put around the digits."""
    text = pc.utf8_trim_whitespace(text)
    if _matches(text, r"[^\d.,e+-]|-$").any():
        for pattern, plain in _DRESSINGS.items():
            text = pc.replace_substring_regex(text, pattern, plain)
    return text


def _votes_for_point(column: pa.ChunkedArray) -> int:
    """Cells that only a decimal point explains, less those that only a decimal comma explains."""
    votes = 0
    for chunk in column.chunks if pa.types.is_string(column.type) else []:
        text = _undressed(chunk.filter(pc.or_(pc.match_substring(chunk, "."), pc.match_substring(chunk, ","))))
        votes += int(_matches(text, _GRAMMARS["point"]).sum() - _matches(text, _GRAMMARS["comma"]).sum())
        if abs(votes) >= ENOUGH_VOTES:
            break
    return votes


def _report_ambiguous(name: str, column: pa.ChunkedArray, semicolons: bool, faults: Faults) -> None:
    marks = ".," if semicolons else ","
    pattern = rf"^[+-]?[1-9]\d{{0,2}}[{marks}]\d{{3}}(e-2)?$"
    rows = np.flatnonzero(_matches(_undressed(column), pattern))
    remedy = "Say which mark starts the fraction: data.decimal=point or data.decimal=comma."
    _report("Ambiguous numbers", rows, name, column, remedy, faults)


def _floats(chunk: pa.Array, mark: DecimalMark) -> np.ndarray:
    if pa.types.is_dictionary(chunk.type):
        return _floats(chunk.dictionary, mark)[chunk.indices.to_numpy()]
    if pa.types.is_timestamp(chunk.type):
        return np.full(len(chunk), np.nan)
    if mark == "point" or not pa.types.is_string(chunk.type):
        with suppress(pa.ArrowInvalid):
            return chunk.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    text = _undressed(chunk)
    text = pc.if_else(pc.match_substring_regex(text, _GRAMMARS[mark]), text, None)
    text = pc.replace_substring_regex(text, f"[{',' if mark == 'point' else '.'}{_SPACES}]", "")
    return pc.replace_substring(text, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)
