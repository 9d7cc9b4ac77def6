"""What the sources of this task share."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from lcx.core.errors import UserError
from lcx.core.in_memory import save_records
from lcx.core.options import Count
from lcx.data.marks import MarkedData
from lcx.data.text.files import read_documents
from lcx.data.text.spec import TextSpec
from lcx.tasks.lm.examples import Sequences
from lcx.tasks.lm.generation import Prompts


@dataclass(frozen=True, kw_only=True)
class TextSource(MarkedData[TextSpec, Sequences]):
    """A source of text. `encoding` and `field` also apply to the prompts that `predict` is given."""

    spec_type: ClassVar[type] = TextSpec
    size_unit: ClassVar[str] = "tokens"

    length: Count
    eval_lengths: list[Count]
    probes: Count
    encoding: str
    field: str

    @property
    def lengths(self) -> list[int]:
        """The training length is always among them, as the point of comparison."""
        return sorted({self.length, *self.eval_lengths})

    @property
    def items_apart(self) -> bool:
        """False once the weights come from a run of format 1 on generated text, which drew its splits freely."""
        return self.saved is None or self.saved.items_apart or self.saved.answer_length is None

    @abstractmethod
    def own_prompt(self) -> str: ...

    def require_like(self, spec: TextSpec, *, same_data: bool) -> None:
        if self.spec.tokenizer != spec.tokenizer:
            raise UserError(f"The saved model reads the tokens of data.tokenizer={spec.tokenizer_name}, and no others.")
        if self.length != spec.length:
            raise UserError(
                f"The saved model's windows and rotations were sized for task.length={spec.length}, so keep that. "
                f"To score it at another length, set task.eval_lengths=[{self.length}]."
            )

    def save_input(self, given: Any, stem: Path) -> Path:
        return save_records(given, stem, self.encoding, self.field)

    def example_input(self) -> list[str]:
        return ["The first thing to know is"]

    def new_input(self, spec: TextSpec, source: Path | None) -> Any:
        if source is None:
            return Prompts([self.own_prompt()])
        if not (prompts := list(read_documents(source, encoding=self.encoding, field=self.field))):
            raise UserError(f"{source} holds no text to continue.")
        if "" in prompts:
            raise UserError(f"Prompt {prompts.index('') + 1} of {source} is empty, so there is nothing to continue.")
        return Prompts(prompts)
