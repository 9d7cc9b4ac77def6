"""Questions on generated videos."""

from dataclasses import dataclass
from functools import cached_property

from lcx.core.errors import UserError
from lcx.core.options import Count
from lcx.core.seeds import derive_seed, digest
from lcx.tasks.video_qa import events
from lcx.tasks.video_qa.questions import Question, QuestionSource


@dataclass(frozen=True, kw_only=True)
class BriefEvents(QuestionSource):
    seconds: Count
    event_seconds: Count
    val_items: Count
    test_items: Count

    def __post_init__(self) -> None:
        if self.event_seconds > self.seconds:
            raise UserError(f"data.event_seconds={self.event_seconds} must be at most data.seconds={self.seconds}.")

    @cached_property
    def parts(self) -> dict[str, list[Question]]:
        counts = {"val": self.val_items, "test": self.test_items}
        return {name: [self._generated(name, number) for number in range(count)] for name, count in counts.items()}

    @property
    def fingerprint(self) -> str:
        described = events.VERSION, self.seconds, self.event_seconds, self.val_items, self.test_items
        return digest(described)

    def _generated(self, name: str, number: int) -> Question:
        scene = events.Scene.draw(derive_seed(0, name, number), self.seconds, self.event_seconds)
        options = list(events.COLOURS)
        return Question(
            scene.filmed(), self.seconds, events.QUESTION, options, options.index(scene.colour), [scene.event], {}
        )
