"""What a module or a component may declare beyond its kind's contract. None of these has to be inherited from."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable


@runtime_checkable
class FitsItself(Protocol):
    """A model that is fitted without gradients, as in closed form. What it learns must lie in its `state_dict`."""

    def fit(self, train: Any, val: Any) -> None:
        """Learn from `train`, and choose any settings on `val`. The task says what those are.

        `val` is None when a fitted model is fitted again to more data, with the settings that it chose.
        """


@runtime_checkable
class LoadsFiles(Protocol):
    """A task, model or policy that loads files from outside the run, such as pretrained weights."""

    @property
    def source_hashes(self) -> Mapping[str, str]:
        """The identity of those files, by the option that names them."""


@runtime_checkable
class BringsTokenizer(Protocol):
    """A model whose data must be read with the model's own tokenizer."""

    @staticmethod
    def tokenizer_definition(**options: Any) -> str:
        """The tokenizer as JSON, from the model's options alone, since the data is read before the model is built."""


@runtime_checkable
class Recomputes(Protocol):
    """A module that can save memory by running again in the backward pass."""

    def enable_activation_checkpointing(self) -> None: ...


@runtime_checkable
class MayTrainAlone(Protocol):
    """A module that freezes the rest of the model if `trains_alone` is set, as a gate under distillation does."""

    trains_alone: bool


@runtime_checkable
class SkipsWeightDecay(Protocol):
    """A module with matrices that are not to be decayed. `no_weight_decay` holds their attributes' names."""

    no_weight_decay: Sequence[str]
