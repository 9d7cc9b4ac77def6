"""The task of answering questions on long videos."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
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
from lcx.data.export import joined
from lcx.generation.model import require_fits
from lcx.kernels.compile_time import work_clock
from lcx.models.pretrained.vision import VisionLanguage
from lcx.tasks.video_qa.aggregation import Aggregation, Method
from lcx.tasks.video_qa.frames import Features, frame_times
from lcx.tasks.video_qa.prompter import Attempt, FramePrompter, blanks
from lcx.tasks.video_qa.questions import Question, Questions
from lcx.tasks.video_qa.scoring import AnswerScorer, require_parsed


@dataclass(frozen=True)
class QuestionSplit:
    """A split's questions. Its batches say whether the baselines answer too."""

    questions: Split
    has_baselines: bool

    def __len__(self) -> int:
        return len(self.questions)

    def __getitem__(self, ids: Tensor) -> tuple[list[Question], bool]:
        return self.questions[ids], self.has_baselines


class VideoQA(Task[VisionLanguage, QuestionSplit, QuestionSplit, Questions]):
    """Dynamic context aggregation, after Arnab et al., "Temporal Chain of Thought" (arXiv 2507.02001).

    Departures: the prompts are ours, and the answer is the likeliest letter, with no reasoning before it.
    """

    monitor = "val/accuracy"
    directions = AnswerScorer.directions
    costs = ("seconds_per_question", "frames_encoded", "peak_memory_bytes")
    baseline_name = "the same model on as many frames, spread evenly over the video"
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
        self.seed = seed
        self.selector = selector
        self.frame_rate = frame_rate
        self.reply_tokens = reply_tokens
        self.threshold = threshold
        self.shuffle_options = shuffle_options
        self.keep_features = keep_features
        self.cache = cache
        self.max_parse_failures = max_parse_failures
        self.writes_json = selector == "json" and method != "uniform"
        self.label = method + " (yes-or-no variant)" * (selector == "yes_no" and method != "uniform")
        self.headline = ("accuracy", "log_loss", "evidence_seen", "tokens", *["parse_failures"] * self.writes_json)

    def prepare(self, data: Data[object, Questions], names: Sequence[SplitName]) -> None:
        for name in names:
            self._require_room(data.items(name).each)

    def items(self, data: Data[object, Questions], name: SplitName) -> QuestionSplit:
        return QuestionSplit(data.items(name), has_baselines=name == "test")

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        """A batch holds no tensor."""
        return batch

    def forward(self, batch: tuple[list[Question], bool], ctx: Context) -> list[dict[str, Attempt]]:
        return [self._attempts(question, has_baselines=batch[1]) for question in batch[0]]

    def scorer(self, name: SplitName, split: QuestionSplit) -> Scorer:
        return AnswerScorer(name, self.label, self.max_parse_failures)

    def predict(self, inputs: Questions, batch_size: int) -> list[dict[str, Any]]:
        questions = inputs.each
        results = []
        self._require_room(questions)
        attempts = [self._attempts(question, has_baselines=False)[self.label] for question in questions]
        require_parsed(attempts, self.max_parse_failures)
        for question, attempt in zip(questions, attempts, strict=True):
            chosen = question.options[np.argmax(attempt.log_p)]
            chance = round(float(np.exp(max(attempt.log_p))), 6)
            results.append({"prediction": chosen, "probability": chance, "times": attempt.context})
        return joined([question.cells for question in questions], results)

    def _attempts(self, question: Question, *, has_baselines: bool) -> dict[str, Attempt]:
        features = self._features(question)
        attempts = {self.label: self._cached_attempt(question, self.aggregation, features)}
        if has_baselines:
            max_frames = self._prompter(question, features).frames_within(
                attempts[self.label].tokens, len(features.times)
            )
            for way, window in (("equal window", self.aggregation.window), ("equal tokens", max(1, max_frames))):
                uniform = replace(self.aggregation, method="uniform", window=window)
                attempts[way] = self._cached_attempt(question, uniform, features)
        return attempts

    def _cached_attempt(self, question: Question, aggregation: Aggregation, features: Features) -> Attempt:
        asked = [str(question.video), question.text, question.options, aggregation.method, aggregation.window]
        return Attempt(*self.cache.get_or_compute(asked, lambda: self._attempt(question, aggregation, features)))

    def _attempt(self, question: Question, aggregation: Aggregation, features: Features) -> Attempt:
        began = work_clock()
        encoded = features.encoded
        prompter = self._prompter(question, features)
        selected = aggregation.select(
            len(features.times), prompter.select_by_json if self.writes_json else prompter.select_by_yes_no
        )
        context = aggregation.context(len(features.times), selected)
        log_p = dict(zip(self._order(question), prompter.answer(context), strict=True))
        return Attempt(
            log_p=[log_p[at] for at in range(len(log_p))],
            context=features.times_of(context), shown=features.times_of(prompter.shown),
            selected=features.times_of(selected), calls=prompter.calls, tokens=prompter.tokens,
            replies=prompter.replies, unparsed=prompter.unparsed, encoded=features.encoded - encoded,
            seconds=work_clock() - began,
        )  # fmt: skip

    def _features(self, question: Question) -> Features:
        return Features(self.model, question.video, frame_times(question, self.frame_rate), self.keep_features)

    def _prompter(self, question: Question, features: Features) -> FramePrompter:
        return FramePrompter(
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
        aggregation = self.aggregation
        model = self.model
        key = "segment_frames" if aggregation.method == "dynamic_segment" else "window"
        for question in questions:
            prompter = self._prompter(question, self._features(question))
            calls = [
                ("window", prompter.answer_turn, 0),
                *[(key, prompter.selection_turn, self.reply_tokens)] * self.writes_json,
            ]
            for option, turn, written in calls:
                frames = min(asdict(aggregation)[option], len(prompter.features.times))
                needed = len(model.tokens(turn(blanks(frames)))) + written
                subject = f"A call with {frames:,} frames of {question.video.name}"
                require_fits(model, needed, subject, f"Lower task.{option} or model.image_size.")
