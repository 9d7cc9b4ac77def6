"""LongBench: Bai et al., ACL 2024, arXiv 2308.14508. The metrics and limits are theirs, and the wording is ours."""

import json
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator, Field

from lcx.core.errors import UserError, suggest
from lcx.core.extras import library
from lcx.data.text.objects import json_lines
from lcx.data.text.opening import explaining_faults, read_text
from lcx.tasks.longqa import grading
from lcx.tasks.longqa.questions import Document, Grader, Question
from lcx.tasks.longqa.rows import Row, Text, checked
from lcx.tasks.longqa.source import Written

HOME = "zai-org/LongBench"
ANSWER = "Read this, and then answer a question.\n\n{context}\n\nQuestion: {input}\nReply with the answer alone."
EXPLAIN = "Read this, and then answer a question.\n\n{context}\n\nQuestion: {input}\nReply in a few sentences."
SUMMARISE = "{context}\n\nSummarise the text above in about a page, in its own language."
IMITATE = "Do as in these examples.\n\n{context}\n\n{input}"
COUNT = (
    "{context}\n\nSome of the paragraphs above are repeated. How many different ones are there? Give only the number."
)
MATCH = "{context}\n\nThis sums up one of the numbered paragraphs above:\n{input}\n\nGive only that paragraph's number."
COMPLETE = "{context}{input}"
WITHOUT_CHAT = (IMITATE, COMPLETE)


class Kind(NamedTuple):
    domain: str
    prompt: str
    new_tokens: int
    grade: Grader | None
    """None where each row brings its classes."""


KINDS = {
    "narrativeqa": Kind("single_document", ANSWER, 128, grading.word_f1),
    "qasper": Kind("single_document", ANSWER, 128, grading.word_f1),
    "multifieldqa_en": Kind("single_document", ANSWER, 64, grading.word_f1),
    "multifieldqa_zh": Kind("single_document", ANSWER, 64, grading.word_f1),
    "hotpotqa": Kind("several_documents", ANSWER, 32, grading.word_f1),
    "2wikimqa": Kind("several_documents", ANSWER, 32, grading.word_f1),
    "musique": Kind("several_documents", ANSWER, 32, grading.word_f1),
    "dureader": Kind("several_documents", EXPLAIN, 128, grading.rouge_l),
    "gov_report": Kind("summaries", SUMMARISE, 512, grading.rouge_l),
    "qmsum": Kind("summaries", EXPLAIN, 512, grading.rouge_l),
    "multi_news": Kind("summaries", SUMMARISE, 512, grading.rouge_l),
    "vcsum": Kind("summaries", SUMMARISE, 512, grading.rouge_l),
    "trec": Kind("few_shot", IMITATE, 64, None),
    "triviaqa": Kind("few_shot", IMITATE, 32, grading.on_first_line(grading.word_f1)),
    "samsum": Kind("few_shot", IMITATE, 128, grading.on_first_line(grading.rouge_l)),
    "lsht": Kind("few_shot", IMITATE, 64, None),
    "passage_count": Kind("synthetic", COUNT, 32, grading.right_numbers),
    "passage_retrieval_en": Kind("synthetic", MATCH, 32, grading.right_numbers),
    "passage_retrieval_zh": Kind("synthetic", MATCH, 32, grading.right_numbers),
    "lcc": Kind("code", COMPLETE, 64, grading.first_code_line),
    "repobench-p": Kind("code", COMPLETE, 64, grading.first_code_line),
}


class BenchRow(Row):
    id: Annotated[str, Field(alias="_id")]
    input: str
    context: Text
    answers: Annotated[list[str], Field(min_length=1)]
    all_classes: Annotated[list[str], BeforeValidator(lambda given: given or [])] = []  # noqa: RUF012


@dataclass(frozen=True, kw_only=True)
class LongBench(Written):
    path: str | None
    kinds: list[str] | None
    prompts_path: str | None

    def __post_init__(self) -> None:
        for name in {*(self.kinds or ())} - KINDS.keys():
            raise UserError(f"LongBench has no task {name} for data.kinds. {suggest(name, KINDS)}")

    def read(self) -> Iterator[Document]:
        home = Path(self.path) if self.path else _download()
        with explaining_faults(home, self.encoding):
            top = zipfile.Path(home) if zipfile.is_zipfile(home) else home
            folder = top / "data" if (top / "data").is_dir() else top
            for name in dict.fromkeys(self.kinds or KINDS):
                if not (file := folder / f"{name}.jsonl").is_file():
                    raise UserError(
                        f"{home} holds no {name}.jsonl. Give LongBench's data.zip or its folder, or set data.kinds."
                    )
                with file.open(encoding=self.encoding) as lines:
                    for place, cells in json_lines(lines, file):
                        yield self._document(name, checked(BenchRow, cells, place))

    def _document(self, name: str, row: BenchRow) -> Document:
        kind = KINDS[name]
        before, _, after = self._prompts.get(name, kind.prompt).partition("{context}")
        question = Question(
            id=row.id,
            asked=row.input,
            text=after.replace("{input}", row.input),
            answers=row.answers,
            ideal=row.answers[0],
            grade=kind.grade or grading.on_first_line(grading.among_classes(row.all_classes)),
            new_tokens=kind.new_tokens,
            kind=name,
            domain=kind.domain,
        )
        return Document(before.replace("{input}", row.input), row.context, [question], kind.prompt not in WITHOUT_CHAT)

    @cached_property
    def _prompts(self) -> dict[str, str]:
        if self.prompts_path is None:
            return {}
        try:
            prompts = json.loads(read_text(Path(self.prompts_path), self.encoding))
            if all(prompt.count("{context}") == 1 for prompt in prompts.values()):
                return prompts
        except (ValueError, AttributeError):
            pass
        raise UserError(f"{self.prompts_path} must be JSON that gives each task's name a prompt with one {{context}}.")


def _download() -> Path:
    hub = library("huggingface_hub")
    try:
        return Path(hub.hf_hub_download(HOME, "data.zip", repo_type="dataset"))
    except Exception as error:  # the library raises all kinds
        raise UserError(f"Could not download data.zip of {HOME}. Fetch it elsewhere, and set data.path.") from error
