"""The task of answering questions on long videos."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from lcx.core.data import Data, Split, SplitName
from lcx.core.errors import UserError
from lcx.core.mixer import Context
from lcx.core.options import Auto, Count, ForPredict, Natural, Positive
from lcx.core.result_cache import ResultCache
from lcx.core.scorer import Scorer
from lcx.core.seeds import derive_seed
from lcx.core.task import Task
from lcx.data.export import joined, write_rows
from lcx.models.pretrained.vision import VisionLanguage
from lcx.tasks.video_qa.aggregation import Aggregation, Method
from lcx.tasks.video_qa.frames import Features, frame_times
from lcx.tasks.video_qa.questions import Question, Questions
from lcx.tasks.video_qa.scoring import AnswerScorer, Attempt, require_parsed
from lcx.tasks.video_qa.viewer import Viewer, blanks


@dataclass(frozen=True)
class Exam:
    """Its batches say whether the baselines answer too."""

    questions: Split
    has_baselines: bool

    def __len__(self) -> int:
        return len(self.questions)

    def __getitem__(self, ids: Tensor) -> tuple[list[Question], bool]:
        return self.questions[ids], self.has_baselines


class VideoQA(Task[VisionLanguage, Exam, Exam, Questions]):
    """Dynamic context aggregation, after Arnab et al., "Temporal Chain of Thought" (arXiv 2507.02001).

    Departures: the prompts are ours, and the answer is the likeliest letter, with no reasoning before it.
    """

    monitor = "val/accuracy"
    directions = AnswerScorer.directions
    prediction_suffixes = (".jsonl", ".csv")

    def __init__(
        self,
        *,
        model: VisionLanguage,
        seed: int,
        cache: ResultCache,
        method: ForPredict[Method],
        selector: ForPredict[Literal["json", "yes_no"]],
        frame_rate: ForPredict[Annotated[Positive, Field(le=60)]],
        window: ForPredict[Count],
        uniform: ForPredict[Natural],
        segments: ForPredict[Count],
        segment_frames: ForPredict[Count],
        neighbours: ForPredict[Count],
        rounds: ForPredict[Count],
        reply_tokens: ForPredict[Count],
        max_parse_failures: ForPredict[Annotated[float, Field(ge=0, le=1)]],
        threshold: ForPredict[Annotated[float, Field(ge=0, le=1)] | Auto],
        shuffle_options: ForPredict[bool],
        keep_features: ForPredict[bool],
    ) -> None:
        super().__init__(model.eval())
        if uniform > window:
            raise UserError(f"task.uniform={uniform} frames do not fit task.window={window}. Lower it.")
        self.aggregation = Aggregation(
            method=method, window=window, uniform=uniform, segments=segments, segment_frames=segment_frames,
            neighbours=neighbours, rounds=rounds,
        )  # fmt: skip
        self.seed, self.selector, self.frame_rate, self.reply_tokens = seed, selector, frame_rate, reply_tokens
        self.threshold, self.shuffle_options, self.keep_features = threshold, shuffle_options, keep_features
        self.cache = cache
        self.max_parse_failures = max_parse_failures
        self.writes_json = selector == "json" and method != "uniform"
        self.label = method + " (yes-or-no variant)" * (selector == "yes_no" and method != "uniform")
        self.headline = ("accuracy", "log_loss", "evidence_seen", "tokens", *["parse_failures"] * self.writes_json)

    def prepare(self, data: Data[object, Questions], names: Sequence[SplitName]) -> None:
        for name in names:
            self._require_room(data.items(name).each)

    def items(self, data: Data[object, Questions], name: SplitName) -> Exam:
        return Exam(data.items(name), has_baselines=name == "test")

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        """A batch holds no tensor."""
        return batch

    def forward(self, batch: tuple[list[Question], bool], ctx: Context) -> list[dict[str, Attempt]]:
        return [self._attempts(question, has_baselines=batch[1]) for question in batch[0]]

    def scorer(self, name: SplitName, split: Exam) -> Scorer:
        return AnswerScorer(name, self.label, self.max_parse_failures)

    def write_predictions(self, inputs: Questions, output: Path, batch_size: int) -> None:
        questions, results = inputs.each, []
        self._require_room(questions)
        attempts = [self._attempts(question, has_baselines=False)[self.label] for question in questions]
        require_parsed(attempts, self.max_parse_failures)
        for question, attempt in zip(questions, attempts, strict=True):
            chosen = question.options[np.argmax(attempt.log_p)]
            chance = round(float(np.exp(max(attempt.log_p))), 6)
            results.append({"prediction": chosen, "probability": chance, "times": attempt.context})
        write_rows(joined([question.cells for question in questions], results), output)

    def _attempts(self, question: Question, *, has_baselines: bool) -> dict[str, Attempt]:
        features = self._features(question)
        attempts = {self.label: self._recalled(question, self.aggregation, features)}
        if has_baselines:
            most = self._viewer(question, features).frames_within(attempts[self.label].tokens, len(features.times))
            for way, window in (("equal window", self.aggregation.window), ("equal tokens", max(1, most))):
                uniform = replace(self.aggregation, method="uniform", window=window)
                attempts[way] = self._recalled(question, uniform, features)
        return attempts

    def _recalled(self, question: Question, aggregation: Aggregation, features: Features) -> Attempt:
        asked = [str(question.video), question.text, question.options, aggregation.method, aggregation.window]
        return Attempt(*self.cache.get_or_compute(asked, lambda: self._attempt(question, aggregation, features)))

    def _attempt(self, question: Question, aggregation: Aggregation, features: Features) -> Attempt:
        began, encoded, viewer = time.perf_counter(), features.encoded, self._viewer(question, features)
        selected = aggregation.select(len(features.times), viewer.by_json if self.writes_json else viewer.by_yes_no)
        context = aggregation.context(len(features.times), selected)
        log_p = dict(zip(self._order(question), viewer.answer(context), strict=True))
        return Attempt(
            log_p=[log_p[at] for at in range(len(log_p))],
            context=features.times_of(context), shown=features.times_of(viewer.shown),
            selected=features.times_of(selected), calls=viewer.calls, tokens=viewer.tokens, replies=viewer.replies,
            unparsed=viewer.unparsed, encoded=features.encoded - encoded, seconds=time.perf_counter() - began,
        )  # fmt: skip

    def _features(self, question: Question) -> Features:
        return Features(self.model, question.video, frame_times(question, self.frame_rate), self.keep_features)

    def _viewer(self, question: Question, features: Features) -> Viewer:
        return Viewer(
            model=self.model, features=features, question=question.text, reply_tokens=self.reply_tokens,
            options=[question.options[at] for at in self._order(question)], threshold=self.threshold,
        )  # fmt: skip

    def _order(self, question: Question) -> list[int]:
        """Small models favour some letters. With the seed deciding the order, that shows as spread over seeds."""
        numbers = list(range(len(question.options)))
        if self.shuffle_options:
            Random(derive_seed(self.seed, question.video.name, question.text)).shuffle(numbers)
        return numbers

    def _require_room(self, questions: Sequence[Question]) -> None:
        aggregation, model = self.aggregation, self.model
        key = "segment_frames" if aggregation.method == "dynamic_segment" else "window"
        for question in questions:
            viewer = self._viewer(question, self._features(question))
            calls = [("window", viewer.answering, 0), *[(key, viewer.selecting, self.reply_tokens)] * self.writes_json]
            for option, turn, written in calls:
                frames = min(getattr(aggregation, option), len(viewer.features.times))
                if (needed := len(model.tokens(turn(blanks(frames)))) + written) > model.window:
                    raise UserError(
                        f"A call with {frames:,} frames of {question.video.name} takes {needed:,} tokens, and "
                        f"{model.name} has a window of {model.window:,}. Lower task.{option} or model.image_size."
                    )
