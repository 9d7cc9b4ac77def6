"""LongBench v2: Bai et al., ACL 2025, arXiv 2412.15204, in its setting without a chain of thought.

The grading and the limit on a reply are theirs, and the default wording is ours.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, Field

from lcx.core.errors import UserError, suggest
from lcx.data.tabular.records import read_records
from lcx.data.text.objects import JSON_ENDINGS
from lcx.data.text.opening import read_text
from lcx.tasks.longqa.questions import Document, Question
from lcx.tasks.longqa.rows import Row, Text, checked, rows_on_hub
from lcx.tasks.longqa.source import Written

HOME = "zai-org/LongBench-v2"
NEW_TOKENS = 128
PROMPT = (
    "Read this text. A question on it follows.\n\n<text>\n$DOC$\n</text>\n\n"
    "Question: $Q$\n(A) $C_A$\n(B) $C_B$\n(C) $C_C$\n(D) $C_D$\n\n"
    'Choose one letter, and reply in the form "The correct answer is (letter)".'
)
"""With the placeholders of LongBench's own prompts/0shot.txt, which can take its place."""
CONTEXT = "$DOC$"
FIELDS = {"$Q$": "question", "$C_A$": "choice_a", "$C_B$": "choice_b", "$C_C$": "choice_c", "$C_D$": "choice_d"}
PLACEHOLDER = re.compile("|".join(map(re.escape, FIELDS)))

_in_lower_case = BeforeValidator(lambda cell: str(cell).strip().lower())
_in_upper_case = BeforeValidator(lambda cell: str(cell).strip().upper())


class ChoiceRow(Row):
    id: Annotated[str, Field(validation_alias=AliasChoices("_id", "id"))]
    domain: Text
    sub_domain: Text
    difficulty: Annotated[Literal["easy", "hard"], _in_lower_case]
    length: Annotated[Literal["short", "medium", "long"], _in_lower_case]
    question: Text
    choice_a: str
    choice_b: str
    choice_c: str
    choice_d: str
    answer: Annotated[Literal["A", "B", "C", "D"], _in_upper_case]
    context: Text


def chosen_letter(reply: str, answers: Sequence[str]) -> float:
    """LongBench v2's score. A letter in brackets counts before a bare one, wherever in the reply each stands."""
    reply = reply.replace("*", "")
    for letter in (r"\(([A-D])\)", "([A-D])"):
        if stated := re.search(f"The correct answer is {letter}", reply):
            return float(stated[1] in answers)
    return 0.0


@dataclass(frozen=True, kw_only=True)
class LongBenchV2(Written):
    """Questions with four choices. `kinds` names domains or sub-domains."""

    path: str | None
    kinds: list[str] | None
    prompt_path: str | None

    def read(self) -> Iterator[Document]:
        before, after = self._prompt.split(CONTEXT)
        known: set[str] = set()
        for place, cells in self._rows():
            row = checked(ChoiceRow, cells, place)
            names = {row.domain.strip(), row.sub_domain.strip()}
            known |= names
            if self.kinds is None or names & {*self.kinds}:
                yield _document(row, before, after)
        for name in sorted({*(self.kinds or ())} - known):
            raise UserError(f"LongBench v2 has no domain or sub-domain {name} for data.kinds. {suggest(name, known)}")

    def _rows(self) -> Iterator[tuple[str, dict[str, Any]]]:
        if self.path is None:
            return rows_on_hub(HOME, "train")
        path = Path(self.path)
        is_table = path.suffix.lower() not in JSON_ENDINGS  # whose header is found by that name
        records = read_records(path, {"that name for the documents": "context"} if is_table else {}, self.encoding)
        return ((record.place, record.cells) for record in records)

    @cached_property
    def _prompt(self) -> str:
        if self.prompt_path is None:
            return PROMPT
        prompt = read_text(Path(self.prompt_path), self.encoding)
        if prompt.count(CONTEXT) != 1 or not all(placeholder in prompt for placeholder in FIELDS):
            raise UserError(
                f"{self.prompt_path} must hold {CONTEXT} once, and {', '.join(FIELDS)}, as LongBench's 0shot.txt does."
            )
        return prompt


def _document(row: ChoiceRow, before: str, after: str) -> Document:
    def filled(part: str) -> str:
        return PLACEHOLDER.sub(lambda found: getattr(row, FIELDS[found[0]]).strip(), part)

    question = Question(
        id=row.id,
        asked=row.question.strip(),
        text=filled(after),
        answers=[row.answer],
        ideal=f"The correct answer is ({row.answer})",
        grade=chosen_letter,
        new_tokens=NEW_TOKENS,
        kind=row.sub_domain.strip(),
        domain=row.domain.strip(),
        classes={"difficulty": row.difficulty, "length_class": row.length},
    )
    return Document(filled(before), row.context.strip(), [question])
