"""A user's questions, with their answers."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from lcx.core.errors import UserError
from lcx.core.options import Count, OpenFraction
from lcx.core.seeds import derive_seed, digest
from lcx.data.labelled.rows import cell_text, gist
from lcx.data.splits import hashed_split
from lcx.data.tabular.records import Record
from lcx.tasks.video_qa.questions import Question, QuestionSource, Span, VideoSpec, timed

SAMPLED_BYTES = 2**20  # from each end of a video, for its hash


@dataclass(frozen=True, kw_only=True)
class UserVideos(QuestionSource):
    path: str
    answer_column: str
    evidence_column: str | None
    val_share: OpenFraction
    val_items: Count | None
    test_items: Count | None
    split_seed: int

    @cached_property
    def parts(self) -> dict[str, list[Question]]:
        more = {"answer": self.answer_column} | ({"evidence": self.evidence_column} if self.evidence_column else {})
        questions = [self._answered(record) for record in self._records(Path(self.path), **more)]
        if len(questions) < 2:
            raise UserError(f"{self.path} has one question, and validation and the test each need one. Add more.")

        def hash_of(at: int) -> tuple[int, int]:  # with its place, since a repeated question counts each time
            return derive_seed(
                self.split_seed, questions[at].video.name, questions[at].text, *questions[at].options
            ), at

        held_out, rest = hashed_split(range(len(questions)), hash_of, [self.val_share], at_least_one=True)
        val = [questions[at] for at in held_out[: self.val_items]]
        validated = {*(self.inherited.validated or ()), *map(_mark, val)}
        test = list(islice((questions[at] for at in rest if _mark(questions[at]) not in validated), self.test_items))
        if not test:
            raise UserError(f"Validation has used every question of {self.path} that could be tested. Add others.")
        return {"val": timed(val), "test": timed(test)}

    @cached_property
    def spec(self) -> VideoSpec:
        if self.inherited.validated is None:
            return self.inherited
        return VideoSpec(validated=sorted({*self.inherited.validated, *map(_mark, self.parts["val"])}))

    def require_like(self, spec: VideoSpec, *, same_data: bool) -> None:
        if spec.validated is None and not same_data:  # the fingerprint covers the split too
            raise UserError(
                "That run was made before lcx kept track of the questions that validation used, so they might be "
                "tested here. Keep its data and its split, or start a new run on other questions."
            )

    @cached_property
    def fingerprint(self) -> str:
        questions = [each for part in self.parts.values() for each in part]
        videos = {video: _sampled_hash(video) for video in {each.video for each in questions}}
        described = [(videos[each.video], each.text, each.options, each.answer, each.evidence) for each in questions]
        return digest((described, len(self.parts["val"])))

    def _answered(self, record: Record) -> Question:
        question = self._question(record, Path(self.path))
        answer = gist(cell_text(record.wanted[3], record.place))
        by_text = {at for at, option in enumerate(question.options) if gist(option) == answer}
        by_letter = {at for at in range(len(question.options)) if ascii_uppercase[at].lower() == answer.strip("().")}
        if len(meant := by_text | by_letter) != 1:
            fault = "could be either of two options" if meant else "is neither the text nor the letter of an option"
            raise UserError(f"{record.place}: the answer {record.wanted[3]!r} {fault}.")
        evidence = _spans(record.wanted[4], record.place) if self.evidence_column else []
        return question._replace(answer=meant.pop(), evidence=evidence)


def _spans(cell: Any, place: str) -> list[Span]:
    def is_span(ends: Any) -> bool:
        is_pair = isinstance(ends, list) and len(ends) == 2 and all(type(end) in (int, float) for end in ends)
        return is_pair and 0 <= ends[0] < ends[1] < math.inf

    spans = [cell] if is_span(cell) else cell or []
    if not (isinstance(spans, list) and all(map(is_span, spans))):
        raise UserError(f"{place}: the evidence must be [start, end] in seconds, a list of such spans, or null.")
    return [(float(start), float(end)) for start, end in spans]


def _mark(question: Question) -> str:
    """What a question is known by, whatever its video is called and in whatever order its options stand."""
    return digest((_sampled_hash(question.video), gist(question.text), sorted(map(gist, question.options))))[:16]


def _sampled_hash(video: Path) -> str:
    with video.open("rb") as file:
        head = file.read(SAMPLED_BYTES)
        size = video.stat().st_size
        file.seek(max(0, size - SAMPLED_BYTES))
        return f"{size} {hashlib.sha256(head + file.read()).hexdigest()}"
