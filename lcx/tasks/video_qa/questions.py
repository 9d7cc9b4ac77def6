"""Multiple-choice questions on videos, and what their sources share."""

import math
import os
from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from string import ascii_uppercase
from typing import Any, ClassVar, NamedTuple

import pandas as pd

from lcx.core.data import NOT_EXPORTED, Data, Listed, SplitName
from lcx.core.errors import UserError
from lcx.core.in_memory import save_records
from lcx.data.labelled.rows import cell_text
from lcx.data.tabular.records import Record, read_records
from lcx.data.text.objects import JSON_ENDINGS
from lcx.tasks.video_qa.video import duration

Span = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class VideoSpec:
    validated: list[str] | None = field(default=None, metadata=NOT_EXPORTED)
    """A hash of each question that this run or one before it has used for validation. Format 1 kept none."""


class Question(NamedTuple):
    video: Path
    seconds: float
    text: str
    options: list[str]
    answer: int | None
    evidence: list[Span]
    """The seconds in which the answer shows, where they are known."""
    cells: dict[str, Any]
    """Its row in the user's file."""


Questions = Listed[Question]


@dataclass(frozen=True, kw_only=True)
class QuestionSource(Data[VideoSpec, Questions]):
    spec_type: ClassVar[type] = VideoSpec
    size_unit: ClassVar[str] = "questions"

    video_column: str
    question_column: str
    options_column: str
    encoding: str

    @property
    @abstractmethod
    def parts(self) -> dict[str, list[Question]]:
        """The validation and test splits."""

    def prepare(self) -> None:
        self.parts  # noqa: B018

    def adopt(self, spec: VideoSpec) -> None:
        vars(self)["inherited"] = spec

    @cached_property
    def inherited(self) -> VideoSpec:
        """The spec before this run's validation."""
        return VideoSpec(validated=[])

    @property
    def spec(self) -> VideoSpec:
        return self.inherited

    @property
    def summary(self) -> str:
        lengths = {each.video: each.seconds for part in self.parts.values() for each in part}
        return f"{len(lengths):,} videos of {min(lengths.values()):,.0f} to {max(lengths.values()):,.0f} seconds"

    def items(self, name: SplitName) -> Questions:
        return Questions(self.parts.get(name, []))

    def require_like(self, spec: VideoSpec, *, same_data: bool) -> None:
        """Nothing was fitted, and no generated question is in both splits."""

    def save_input(self, given: Any, stem: Path) -> Path:
        """Videos are named from the current folder, and not from that of the saved file."""
        frame = pd.DataFrame(given) if isinstance(given, list) else given
        if isinstance(frame, pd.DataFrame) and self.video_column in frame:
            videos = frame[self.video_column].map(lambda video: str(Path(str(video)).expanduser().absolute()), "ignore")
            frame = frame.assign(**{self.video_column: videos})
        return save_records(frame, stem, self.encoding)

    def example_input(self) -> pd.DataFrame:
        """It names a video that the user has to supply."""
        row = {self.video_column: "clip.mp4", self.question_column: "Which?", self.options_column: ["Red", "Blue"]}
        return pd.DataFrame([row])

    def new_input(self, spec: VideoSpec, source: Path | None) -> Questions:
        if source is None:
            raise UserError("Give the questions: --input FILE, as JSON lines with a video, a question and its options.")
        return Questions(timed([self._question(record, source) for record in self._records(source)]))

    def _records(self, path: Path, **more: str) -> list[Record]:
        if path.suffix.lower() not in JSON_ENDINGS:
            raise UserError(f"{path} must be JSON lines, and end in .jsonl, since a question's options are a list.")
        columns = {"video": self.video_column, "question": self.question_column, "options": self.options_column}
        return read_records(path, {f"data.{key}_column": name for key, name in (columns | more).items()}, self.encoding)

    def _question(self, record: Record, path: Path) -> Question:
        video, text = (cell_text(cell, record.place) for cell in record.wanted[:2])
        listed = record.wanted[2]
        options = [cell_text(option, record.place) for option in listed] if isinstance(listed, list) else []
        if not (video and text):
            raise UserError(
                f"{record.place} has no {'question' if video else 'video'}. Fill it in, or remove the line."
            )
        if not (2 <= len(options) <= len(ascii_uppercase) and all(options)):
            raise UserError(f"{record.place}: {self.options_column!r} must be a list of 2 to 26 texts.")
        if not (file := path.parent / os.path.expanduser(video)).is_file():  # noqa: PTH111  (which lets ~a.mp4 be)
            raise UserError(f"{record.place} names the video {video}, but there is no file {file}.")
        return Question(file, math.nan, text, options, None, [], record.cells)


def timed(questions: list[Question]) -> list[Question]:
    """The questions with their videos' lengths. Opening each now names a broken one before any work is done."""
    lengths = {video: duration(video) for video in dict.fromkeys(each.video for each in questions)}
    for each in questions:
        if late := [start for start, _ in each.evidence if start >= lengths[each.video]]:
            raise UserError(
                f"The evidence for {each.text[:40]!r} starts at {late[0]:g}, but {each.video} lasts "
                f"{lengths[each.video]:.0f} seconds. Give it in seconds."
            )
    return [each._replace(seconds=lengths[each.video]) for each in questions]
