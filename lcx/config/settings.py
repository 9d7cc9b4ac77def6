"""The keys that belong to the runner and not to a component. Their defaults are in conf/config.yaml."""

from dataclasses import dataclass, is_dataclass
from typing import Annotated, Any, Literal, Self, get_type_hints
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field

from lcx.config.options import validated
from lcx.core.errors import UserError
from lcx.core.options import Count, Duration, Natural, NonNegative
from lcx.training.optimizer import OptimizerSettings

_SHORT_PRECISIONS = {"32": "32-true", "64": "64-true", "bf16": "bf16-mixed", "16": "16-mixed"}

Limit = Annotated[Count | None, BeforeValidator(lambda limit: None if limit == -1 else limit)]  # Lightning's "none"
Precision = Annotated[
    Literal["32-true", "64-true", "bf16-mixed", "16-mixed"],
    BeforeValidator(lambda precision: _SHORT_PRECISIONS.get(str(precision), precision)),
]


@dataclass(frozen=True, kw_only=True)
class Batching:
    batch_size: Count
    eval_batch_size: Count


@dataclass(frozen=True, kw_only=True)
class Tracking:
    uri: str | None
    experiment: str | None

    def __post_init__(self) -> None:
        if self.uri and urlsplit(self.uri).password:
            raise UserError(
                "tracking.uri holds a password, which the run would save. Put it in MLFLOW_TRACKING_URI instead."
            )


@dataclass(frozen=True, kw_only=True)
class TrainerSettings:
    accelerator: Literal["auto", "cpu", "cuda", "gpu"]
    devices: Count
    num_nodes: Count
    precision: Precision
    max_epochs: Limit
    max_steps: Limit
    max_time: Duration
    limit_train_batches: Count | Annotated[float, Field(gt=0, le=1)] | None
    accumulate_grad_batches: Count
    gradient_clip_val: NonNegative | None
    log_every_n_steps: Count
    activation_checkpointing: bool
    compile: bool

    def __post_init__(self) -> None:
        if self.max_epochs is None and self.max_steps is None:
            raise UserError("Set trainer.max_epochs or trainer.max_steps: the learning rate's schedule needs an end.")

    @property
    def ranks(self) -> int:
        return self.devices * self.num_nodes


@dataclass(frozen=True, kw_only=True)
class EarlyStopping:
    patience: Count | None
    min_delta: NonNegative


@dataclass(frozen=True, kw_only=True)
class Checkpointing:
    every_n_steps: Count | None


@dataclass(frozen=True, kw_only=True)
class Settings:
    seed: Natural
    output_dir: str | None
    init_from: str | None
    backend: Literal["auto", "reference", "cpu", "triton"]
    stages: list[Literal["fit", "validate", "test"]]
    tracking: Tracking
    data: Batching
    trainer: TrainerSettings
    optimizer: OptimizerSettings
    early_stopping: EarlyStopping
    checkpoint: Checkpointing

    @classmethod
    def parse(cls, tree: dict[str, Any]) -> Self:
        sections = {
            key: kind(**validated(kind, tree[key], f"{key}."))
            for key, kind in get_type_hints(cls).items()
            if isinstance(kind, type) and is_dataclass(kind) and isinstance(tree.get(key), dict)
        }
        return cls(**validated(cls, tree | sections, ""))
