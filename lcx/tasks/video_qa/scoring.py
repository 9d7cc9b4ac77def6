"""Accuracy from the selected frames, beside that from uniform ones."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lcx.core.data import SplitName
from lcx.core.errors import RunError
from lcx.core.item_scores import ItemScores
from lcx.core.metrics import Directions
from lcx.core.scorer import Scorer
from lcx.metrics.intervals import share_interval
from lcx.tasks.video_qa import figures
from lcx.tasks.video_qa.prompter import Attempt, frame_numbers
from lcx.tasks.video_qa.questions import Question

BASELINES = {"equal window": "baseline/", "equal tokens": "baseline/equal_tokens_"}
"""How each one's metrics begin."""
MEANS = ["accuracy", "log_loss", "evidence_seen", "frames", "calls", "tokens"]
FEW_VIDEOS = "on these videos only"


def require_parsed(attempts: Sequence[Attempt], max_failures: float) -> None:
    """A reply that does not parse keeps all of its frames. With many such, the answers are uniform sampling's."""
    replies = [reply for attempt in attempts for reply in attempt.replies]
    unparsed = [reply for reply in replies if frame_numbers(reply) is None]
    if len(unparsed) > max_failures * len(replies):
        raise RunError(
            f"{len(unparsed):,} of {len(replies):,} selection replies are not the JSON that was asked for, so the "
            f"answers would not be the method's. One begins {unparsed[0][:80]!r}. Set task.selector=yes_no, raise "
            "task.reply_tokens if the replies are cut short, or choose a larger model."
        )


class AnswerScorer(Scorer[tuple[Sequence[Question], bool], list[dict[str, Attempt]]]):
    directions: ClassVar[Directions] = {
        "*frames": None,
        "selected_share": None,
        "chance": None,
        "*accuracy*": "higher",
        "*evidence_seen": "higher",
    }

    def __init__(self, name: SplitName, method: str, max_parse_failures: float) -> None:
        self.name = name
        self.method = method
        self.max_parse_failures = max_parse_failures
        self.attempts: list[tuple[Question, dict[str, Attempt]]] = []

    def add(self, batch: tuple[Sequence[Question], bool], output: list[dict[str, Attempt]]) -> None:
        self.attempts += zip(batch[0], output, strict=True)

    def finish(self) -> dict[str, float]:
        prefixes = {self.method: f"{self.name}/", **BASELINES}
        metrics = dict[str, float]()
        for way, answers in self._answers().groupby("way", sort=False):
            metrics |= {prefixes[str(way)] + name: value for name, value in _summary(answers).items()}
        own = [attempts[self.method] for _, attempts in self.attempts]
        require_parsed(own, self.max_parse_failures)
        if replies := sum(len(each.replies) for each in own):
            metrics[f"{self.name}/parse_failures"] = sum(each.unparsed for each in own) / replies
        if shown := sum(len(each.shown) for each in own):
            metrics[f"{self.name}/selected_share"] = sum(len(each.selected) for each in own) / shown
        if self.name == "test":
            metrics["baseline/chance"] = fmean([1 / len(question.options) for question, _ in self.attempts])
            metrics["cost/frames_encoded"] = sum(each.encoded for each in own)
            metrics["cost/seconds_per_question"] = fmean([each.seconds for each in own])
        return {name: float(value) for name, value in metrics.items()}

    def item_scores(self) -> dict[str, ItemScores]:
        answers = pd.DataFrame(_row(question, self.method, ways[self.method]) for question, ways in self.attempts)
        return {
            name: ItemScores(answers[name].fillna(0), answers[name].notna()).grouped(answers.video, FEW_VIDEOS)
            for name in MEANS
        }

    def tables(self) -> dict[str, pd.DataFrame]:
        replies = [
            {"video": str(question.video), "question": question.text, "reply": reply}
            for question, attempts in self.attempts
            for reply in attempts[self.method].replies
        ]
        return {"answers": self._answers()} | ({"replies": pd.DataFrame(replies)} if replies else {})

    def figures(self) -> dict[str, Figure]:
        summaries = {str(way): _summary(answers) for way, answers in self._answers().groupby("way", sort=False)}
        return {"timeline": figures.timeline(self.attempts, self.method), "accuracy": figures.accuracy(summaries)}

    def _answers(self) -> pd.DataFrame:
        return pd.DataFrame(_row(question, *each) for question, ways in self.attempts for each in ways.items())


def _row(question: Question, way: str, attempt: Attempt) -> dict[str, Any]:
    choice = int(np.argmax(attempt.log_p))
    answer = question.answer or 0
    is_seen = any(start <= time < end for time in attempt.context for start, end in question.evidence)
    return {
        "way": way,
        "video": str(question.video),
        "question": question.text,
        "answer": question.options[answer],
        "prediction": question.options[choice],
        "accuracy": choice == answer,
        "log_loss": -attempt.log_p[answer],
        "evidence_seen": float(is_seen) if question.evidence else np.nan,
        "frames": len(attempt.context),
        "calls": attempt.calls,
        "tokens": attempt.tokens,
        "times": " ".join(f"{time:g}" for time in attempt.context),
    }


def _summary(answers: pd.DataFrame) -> dict[str, float]:
    means = answers[MEANS].mean().dropna()
    low, high = share_interval(answers.accuracy.to_numpy(float), answers.video.to_numpy())
    return {str(name): mean for name, mean in means.items()} | {"accuracy_low": low, "accuracy_high": high}
