"""The model's calls on one question, and what they cost."""

import json
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import mean
from string import ascii_uppercase
from typing import NamedTuple

import torch
from torch import Tensor

from lcx.core.options import Auto
from lcx.models.pretrained.vision import Turn, VisionLanguage
from lcx.tasks.video_qa.frames import Features

SELECT = (
    "Which of these frames are needed to answer the question? Reply only with JSON of this form:\n"
    '{"frame_ids": [the frames\' numbers], "justification": "a short reason"}'
)
JUDGE = 'Can the question "{question}" be answered from this image? Answer yes or no.'
ANSWER = "Answer with the letter."
OPENING = " Answer:"


class Attempt(NamedTuple):
    """One way of answering one question. Frames are given by their times."""

    log_p: list[float]
    context: list[float]
    shown: list[float]
    selected: list[float]
    calls: int
    tokens: int
    replies: list[str]
    unparsed: int
    encoded: int
    seconds: float


@dataclass(kw_only=True)
class FramePrompter:
    """Puts one question to the model with some of a video's frames, and counts what that costs."""

    model: VisionLanguage
    features: Features
    question: str
    options: Sequence[str]
    reply_tokens: int
    threshold: float | Auto

    calls: int = 0
    tokens: int = 0
    """The tokens read and written."""
    replies: list[str] = field(default_factory=list)
    unparsed: int = 0
    shown: set[int] = field(default_factory=set)
    """The frames that a selection call has seen."""
    chances: dict[int, float] = field(default_factory=dict)

    def select_by_json(self, frames: list[int]) -> dict[int, float]:
        """The paper's selection call. A reply that does not parse keeps all frames."""
        turn = self.selection_turn(self.features.of(frames))
        reply = self.model.generate(turn, self.reply_tokens)
        self._count(turn, len(reply))
        self.shown.update(frames)
        self.replies.append(self.model.tokenizer.decode(reply, skip_special_tokens=True))
        if (numbers := frame_numbers(self.replies[-1])) is None:
            self.unparsed += 1
        return {frame: 1 for number, frame in enumerate(frames, start=1) if numbers is None or number in numbers}

    def select_by_yes_no(self, frames: list[int]) -> dict[int, float]:
        """Our variant, for a model that cannot write the JSON: a call for each frame, scored by its chance of yes."""
        new = [frame for frame in frames if frame not in self.shown]
        for frame, picture in zip(new, self.features.of(new), strict=True):
            turn: Turn = [picture, JUDGE.format(question=self.question)]
            self.chances[frame] = float(self.model.choose(turn, "", [" Yes", " No"])[0].exp())
            self._count(turn, 0)
        self.shown.update(frames)
        chances = {frame: self.chances[frame] for frame in frames}
        # A small model ranks frames well, but its chances may all lie far below a half.
        threshold = mean(chances.values()) if self.threshold == "auto" else self.threshold
        return {frame: chance for frame, chance in chances.items() if chance >= threshold}

    def answer(self, frames: list[int]) -> list[float]:
        """The log-chance of each option."""
        turn = self.answer_turn(self.features.of(frames))
        letters = ascii_uppercase[: len(self.options)]
        self._count(turn, 0)
        return self.model.choose(turn, OPENING, [f" {letter}" for letter in letters]).tolist()

    def frames_within(self, tokens: int, max_frames: int) -> int:
        """How many frames one answering call can show, with no more than these tokens or the model's window."""
        room = min(tokens, self.model.window - len(self.model.tokenizer.encode(OPENING)))
        counts = range(1, min(max_frames, room // self.model.picture_tokens) + 1)
        return bisect_right(counts, room, key=lambda count: len(self.model.tokens(self.answer_turn(blanks(count)))))

    def selection_turn(self, pictures: Sequence[Tensor]) -> Turn:
        labelled = ((f"Frame {number}:", picture, "\n") for number, picture in enumerate(pictures, start=1))
        return [*(part for parts in labelled for part in parts), self._asked + SELECT]

    def answer_turn(self, pictures: Sequence[Tensor]) -> Turn:
        return [*pictures, self._asked + ANSWER]

    @property
    def _asked(self) -> str:
        listed = "".join(f"{letter}. {option}\n" for letter, option in zip(ascii_uppercase, self.options, strict=False))
        return f"Question: {self.question}\nChoices:\n{listed}"

    def _count(self, turn: Turn, written: int) -> None:
        self.calls += 1
        self.tokens += len(self.model.tokens(turn)) + written


def blanks(count: int) -> list[Tensor]:
    """Stand-ins for pictures, where only a prompt's length matters."""
    return [torch.empty(0)] * count


def frame_numbers(reply: str) -> set[int] | None:
    """The frames that a reply's first JSON object lists. None if it has no list of whole numbers."""
    try:
        listed = json.JSONDecoder().raw_decode(reply, reply.index("{"))[0]["frame_ids"]
        return {int(str(number)) for number in listed} if isinstance(listed, list) else None
    except (ValueError, KeyError, RecursionError):
        return None
