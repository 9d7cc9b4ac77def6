"""Checking the rows of a file of questions."""

import ast
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from lcx.core.errors import UserError
from lcx.core.extras import library

Text = Annotated[str, Field(pattern=r"\S")]


def unwritten(cell: Any) -> Any:
    """A list that a table holds written out, as ['a', 'b'], becomes one again."""
    with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
        return ast.literal_eval(cell) if isinstance(cell, str) and re.match(r"\[\s*['\"\]]", cell) else cell
    return cell


def _listed(cell: Any) -> Any:
    """pandas writes NaN where an answer is missing, and then 1990.0 for a whole number."""

    def plain(answer: Any) -> Any:
        if isinstance(answer, float) and answer.is_integer():
            return int(answer)
        return str(answer).lower() if isinstance(answer, bool) else answer

    cell = unwritten(cell)
    answers = cell if isinstance(cell, list) else [cell] * (cell not in (None, ""))
    return [plain(each) for each in answers if not (isinstance(each, float) and math.isnan(each))]


Answers = Annotated[list[Text], BeforeValidator(_listed)]
"""One, or a list."""


class Row(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


R = TypeVar("R", bound=Row)


def checked(kind: type[R], cells: dict[str, Any], place: str) -> R:
    try:
        return kind.model_validate({name.strip().lower(): cell for name, cell in cells.items()})
    except ValidationError as error:
        fault = error.errors()[0]
        field = ".".join(str(part + 1 if isinstance(part, int) else part) for part in fault["loc"])
        complaints = {"missing": "is missing", "string_pattern_mismatch": "is empty", "too_short": "is empty"}
        complaint = complaints.get(fault["type"], fault["msg"].removeprefix("Input ").removeprefix("Value error, "))
        raise UserError(f"{place}: {field!r} {complaint}.") from error


def rows_on_hub(home: str, split: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The rows of a data set on the Hugging Face Hub, each with its place for messages."""
    datasets = library("datasets")
    try:
        rows = datasets.load_dataset(home, split=split)
    except Exception as error:  # the library raises all kinds
        raise UserError(
            f"Could not download {home}. Save its rows as JSON lines elsewhere, and set data.path."
        ) from error
    return ((f"{home}, row {number}", cells) for number, cells in enumerate(rows, start=1))
