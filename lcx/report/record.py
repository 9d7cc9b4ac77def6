"""What a report knows of a run, wherever it is kept."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

Curves = dict[str, list[tuple[int, float]]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Record(ABC):
    name: str
    note: str = ""
    status: str
    error: str | None
    settings: dict[str, str]
    """By dotted key, with each group's choice under the group's name. They are text, as MLflow keeps them."""
    metrics: dict[str, float]
    headline: str
    data_hash: str
    is_rescored: bool
    """`lcx evaluate` made it, from weights that its settings may not describe."""
    started: float

    @property
    def seed(self) -> str:
        return self.settings["seed"]

    @abstractmethod
    def curves(self, metrics: list[str]) -> Curves:
        """The (step, value) points that were logged, in order."""

    @abstractmethod
    def figures(self) -> dict[str, bytes]:
        """PNG files, by name."""
