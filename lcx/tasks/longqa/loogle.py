"""LooGLE v2: He et al., NeurIPS 2025, arXiv 2510.22548. Each row brings its own prompt."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field

from lcx.core.errors import UserError, suggest
from lcx.data.text.files import find_files
from lcx.data.text.objects import json_lines
from lcx.data.text.opening import open_text
from lcx.tasks.longqa import loogle_grading as grading
from lcx.tasks.longqa.questions import Document, Question
from lcx.tasks.longqa.rows import Answers, Row, Text, checked, rows_on_hub, unwritten
from lcx.tasks.longqa.source import Written

HOME = "MuLabPKU/LooGLE-v2"
NEW_TOKENS = 512
GRADERS = {
    "Legal Article Extraction": grading.stated_law,
    "Legal Case Retrieval": grading.stated_case,
    "Metric Calculation": grading.stated_number,
    "Cross-Company Comparison": grading.stated_number,
    "Trend Analysis": grading.stated_years,
    "Environment Understanding": grading.stated_letter,
    "User Behavior Analysis": grading.stated_letter,
    "Rule Understanding": grading.stated_letter,
    "Call Graph Analysis": grading.stated_letter,
    "Version Control": grading.same_files,
}
FIELD = re.compile(r"\{\{|\}\}|\{(?:question|options)\}")


def _as_lines(options: Any) -> Any:
    """The options, one on each line. They come as text, as a list, or as a list that is written out."""
    options = unwritten(options)
    return "\n".join(map(str, options)) if isinstance(options, list) else options or ""


class LoogleRow(Row):
    id: str
    source: str
    task: str
    instruction: str
    context: Text
    question: str
    options: Annotated[str, BeforeValidator(_as_lines)] = ""
    answer: Annotated[Answers, Field(min_length=1)]


@dataclass(frozen=True, kw_only=True)
class Loogle(Written):
    grader_version: ClassVar[int] = 2

    path: str | None
    kinds: list[str] | None

    def __post_init__(self) -> None:
        for name in {*(self.kinds or ())} - GRADERS.keys():
            raise UserError(f"LooGLE v2 has no task {name} for data.kinds. {suggest(name, GRADERS)}")

    def read(self) -> Iterator[Document]:
        for place, cells in self._rows():
            row = checked(LoogleRow, cells, place)
            if self.kinds is None or row.task in self.kinds:
                yield _document(row, place)

    def _rows(self) -> Iterator[tuple[str, dict[str, Any]]]:
        if self.path is None:
            yield from rows_on_hub(HOME, "test")
            return
        for path in find_files(self.path):
            with open_text(path, self.encoding) as lines:
                yield from json_lines(lines, path)


def _document(row: LoogleRow, place: str) -> Document:
    # Two spellings of the game's tasks are in circulation, and all of those are multiple choice.
    if not (grade := GRADERS.get(row.task, grading.stated_letter if row.source == "Game" else None)):
        raise UserError(
            f"{place} has the task {row.task!r}, which is none of LooGLE v2's. {suggest(row.task, GRADERS)}"
        )
    if row.instruction.count("{context}") != 1:
        raise UserError(f"{place}: 'instruction' must hold {{context}} once.")
    filling = {"{{": "{", "}}": "}", "{question}": row.question, "{options}": row.options}
    before, after = (FIELD.sub(lambda field: filling[field[0]], part) for part in row.instruction.split("{context}"))
    question = Question(
        id=row.id,
        asked=row.question,
        text=after,
        answers=row.answer,
        ideal=f"The correct answer is {', '.join(row.answer)}",
        grade=grade,
        new_tokens=NEW_TOKENS,
        kind=row.task,
        domain=row.source,
    )
    return Document(before, row.context, [question])
