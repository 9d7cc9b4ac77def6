"""A user's own documents and questions."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, Field

from lcx.core.errors import UserError
from lcx.data.tabular.records import read_records
from lcx.data.text.objects import JSON_ENDINGS
from lcx.tasks.longqa import grading
from lcx.tasks.longqa.questions import Document, Question
from lcx.tasks.longqa.rows import Answers, Row, Text, checked

Metric = Literal["f1", "contains", "exact", "rouge_l"]
GRADERS = {"f1": grading.term_f1, "contains": grading.contains, "exact": grading.exact, "rouge_l": grading.rouge_l}
LEAD = "Read this document. A question on it follows.\n\n"


class Asked(Row):
    question: Text
    answers: Annotated[Answers, Field(validation_alias=AliasChoices("answers", "answer"))] = []  # noqa: RUF012
    id: str | None = None
    domain: str | None = None


class WithContext(Row):
    context: Text
    questions: Annotated[list[Any], Field(min_length=1)] | None = None
    domain: str | None = None


def read_own(
    path: Path, encoding: str, metric: Metric = "f1", new_tokens: int = 64, *, needs_answers: bool = True
) -> list[Document]:
    """A row holds a context, and either one question or a list of them. Rows of one context become one document."""
    documents: dict[str, Document] = {}
    is_table = path.suffix.lower() not in JSON_ENDINGS  # whose header is found by that name
    records = read_records(path, {"that name for the documents": "context"} if is_table else {}, encoding)
    for number, (place, cells, _) in enumerate(records, start=1):
        listed = (row := checked(WithContext, cells, place)).questions
        document = documents.setdefault(row.context, Document(LEAD, row.context, []))
        for order, entry in enumerate(listed or [cells], start=1):
            where = f"{place}, question {order}" if listed else place
            asked = checked(Asked, entry if isinstance(entry, dict) else {"question": entry}, where)
            if needs_answers and not asked.answers:
                raise UserError(f"{where} has no 'answer' to score against. To only get replies, use `lcx predict`.")
            question = Question(
                id=asked.id or (f"{number}.{order}" if listed else str(number)),
                text=f"\n\nQuestion: {asked.question}\nAnswer from the document, in few words.",
                asked=asked.question,
                opening="Answer:",
                answers=asked.answers,
                ideal="".join(asked.answers[:1]),
                grade=GRADERS[metric],
                new_tokens=new_tokens,
                kind=metric,
                domain=asked.domain or row.domain or None,
                row=number,
            )
            document.questions.append(question)
    return [*documents.values()]
