"""LongBench: Bai et al., ACL 2024, arXiv 2308.14508. The metrics and limits are theirs, and the wording is ours."""

import json
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, ClassVar, NamedTuple

from pydantic import BeforeValidator, Field

from lcx.core.errors import UserError, suggest
from lcx.core.extras import library
from lcx.data.text.objects import json_lines
from lcx.data.text.opening import explaining_faults, read_text
from lcx.tasks.longqa import longbench_grading as grading
from lcx.tasks.longqa import longbench_prompts as prompts
from lcx.tasks.longqa.questions import Document, Grader, Question
from lcx.tasks.longqa.rows import Row, Text, checked
from lcx.tasks.longqa.source import Written

HOME = "zai-org/LongBench"
WITHOUT_CHAT = ("few_shot", "code")
"""The domains whose prompts LongBench puts into no chat template."""


class Kind(NamedTuple):
    domain: str
    prompt: str
    new_tokens: int
    grade: Grader | None
    """The grader, or None where each row brings its classes."""


KINDS = {
    "narrativeqa": Kind("single_document", prompts.STORY, 128, grading.english_f1),
    "qasper": Kind("single_document", prompts.PAPER, 128, grading.english_f1),
    "multifieldqa_en": Kind("single_document", prompts.TEXT, 64, grading.english_f1),
    "multifieldqa_zh": Kind("single_document", prompts.CHINESE_TEXT, 64, grading.chinese_f1),
    "hotpotqa": Kind("several_documents", prompts.PASSAGES, 32, grading.english_f1),
    "2wikimqa": Kind("several_documents", prompts.PASSAGES, 32, grading.english_f1),
    "musique": Kind("several_documents", prompts.PASSAGES, 32, grading.english_f1),
    "dureader": Kind("several_documents", prompts.CHINESE_ARTICLES, 128, grading.chinese_rouge),
    "gov_report": Kind("summaries", prompts.REPORT, 512, grading.english_rouge),
    "qmsum": Kind("summaries", prompts.MEETING, 512, grading.english_rouge),
    "multi_news": Kind("summaries", prompts.NEWS, 512, grading.english_rouge),
    "vcsum": Kind("summaries", prompts.CHINESE_MEETING, 512, grading.chinese_rouge),
    "trec": Kind("few_shot", prompts.QUESTION_TYPES, 64, None),
    "triviaqa": Kind("few_shot", prompts.TRIVIA, 32, grading.on_first_line(grading.english_f1)),
    "samsum": Kind("few_shot", prompts.DIALOGUES, 128, grading.on_first_line(grading.english_rouge)),
    "lsht": Kind("few_shot", prompts.CHINESE_NEWS_TYPES, 64, None),
    "passage_count": Kind("synthetic", prompts.COUNT, 32, grading.right_numbers),
    "passage_retrieval_en": Kind("synthetic", prompts.MATCH, 32, grading.right_numbers),
    "passage_retrieval_zh": Kind("synthetic", prompts.CHINESE_MATCH, 32, grading.right_numbers),
    "lcc": Kind("code", prompts.CODE, 64, grading.first_code_line),
    "repobench-p": Kind("code", prompts.CODE, 64, grading.first_code_line),
}


class BenchRow(Row):
    id: Annotated[str, Field(alias="_id")]
    input: str
    context: Text
    answers: Annotated[list[str], Field(min_length=1)]
    all_classes: Annotated[list[str], BeforeValidator(lambda given: given or [])] = []  # noqa: RUF012


@dataclass(frozen=True, kw_only=True)
class LongBench(Written):
    grader_version: ClassVar[int] = 2

    path: str | None
    kinds: list[str] | None
    prompts_path: str | None

    def __post_init__(self) -> None:
        for name in {*(self.kinds or ())} - KINDS.keys():
            raise UserError(f"LongBench has no task {name} for data.kinds. {suggest(name, KINDS)}")

    def read(self) -> Iterator[Document]:
        names = list(dict.fromkeys(self.kinds or KINDS))
        for name in names:
            if grade := KINDS[name].grade:
                grading.require_libraries(grade)
        home = Path(self.path) if self.path else _download()
        with explaining_faults(home, self.encoding):
            top = zipfile.Path(home) if zipfile.is_zipfile(home) else home
            folder = top / "data" if (top / "data").is_dir() else top
            for name in names:
                if not (file := folder / f"{name}.jsonl").is_file():
                    raise UserError(
                        f"{home} holds no {name}.jsonl. Give LongBench's data.zip or its folder, or set data.kinds."
                    )
                with file.open(encoding=self.encoding) as lines:
                    for place, cells in json_lines(lines, file):
                        yield self._document(name, checked(BenchRow, cells, place))

    def weighted(self, documents: list[Document]) -> list[Document]:
        """LongBench averages over the questions of a task, then over the tasks of a domain, then over the domains."""
        questions = Counter(question.kind for document in documents for question in document.questions)
        tasks = Counter(KINDS[name].domain for name in questions)
        weights = {name: 1 / (count * tasks[KINDS[name].domain] * len(tasks)) for name, count in questions.items()}
        return [
            replace(document, questions=[replace(each, weight=weights[each.kind]) for each in document.questions])
            for document in documents
        ]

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
        return Document(before.replace("{input}", row.input), row.context, [question], kind.domain not in WITHOUT_CHAT)

    @cached_property
    def _prompts(self) -> dict[str, str]:
        if self.prompts_path is None:
            return {}
        try:
            given = json.loads(read_text(Path(self.prompts_path), self.encoding))
            if all(prompt.count("{context}") == 1 for prompt in given.values()):
                return given
        except (ValueError, AttributeError):
            pass
        raise UserError(f"{self.prompts_path} must be JSON that gives each task's name a prompt with one {{context}}.")


def _download() -> Path:
    hub = library("huggingface_hub")
    try:
        return Path(hub.hf_hub_download(HOME, "data.zip", repo_type="dataset"))
    except Exception as error:  # the library raises all kinds
        raise UserError(f"Could not download data.zip of {HOME}. Fetch it elsewhere, and set data.path.") from error
