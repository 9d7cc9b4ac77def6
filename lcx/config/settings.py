"""The keys that belong to the runner and not to a component. Their defaults are in conf/config.yaml."""

from dataclasses import asdict, dataclass, fields, is_dataclass
from typing import Annotated, Any, Literal, Self, get_type_hints
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from lcx.config.options import validated
from lcx.core.errors import UserError
from lcx.core.options import Count, Duration, Natural, NonNegative
from lcx.training.optimizer import OptimizerSettings

_SHORT_PRECISIONS = {"32": "32-true", "64": "64-true", "bf16": "bf16-mixed", "16": "16-mixed"}

Limit = Annotated[Count | None, BeforeValidator(lambda limit: None if limit == -1 else limit)]  # Lightning's "none"
Precision = Annotated[
    Literal["auto", "32-true", "tf32", "64-true", "bf16-mixed", "16-mixed"],
    BeforeValidator(lambda precision: _SHORT_PRECISIONS.get(str(precision), precision)),
]


def _has_target(node: dict[str, Any]) -> dict[str, Any]:
    if "_target_" not in node:
        raise ValueError("should give each entry a _target_")
    return node


Object = Annotated[dict[str, Any], AfterValidator(_has_target)]


@dataclass(frozen=True, kw_only=True)
class Batching:
    batch_size: Count
    eval_batch_size: Count


@dataclass(frozen=True, kw_only=True)
class Tracking:
    uri: str | None
    experiment: str | None
    name: str | None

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
    deterministic: bool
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
    backend: Literal[
        "auto", "reference", "cpu", "triton", "chunked", "sdpa", "sdpa_flash", "sdpa_efficient", "sdpa_cudnn"
    ]
    stages: list[Literal["fit", "validate", "test"]]
    tracking: Tracking
    data: Batching
    trainer: TrainerSettings
    optimizer: OptimizerSettings
    early_stopping: EarlyStopping
    checkpoint: Checkpointing
    callbacks: dict[str, Object | None]
    scorers: dict[str, Object | None]
    """The user's callbacks and scorers, by name. None switches off one that an experiment has."""
    optimizer_class: dict[str, Any] | None = None
    """`optimizer._target_`, with those of the optimiser's keys that are not lcx's own."""

    @classmethod
    def parse(cls, tree: dict[str, Any]) -> Self:
        if isinstance(optimizer := tree.get("optimizer"), dict) and "_target_" in optimizer:
            own = [each.name for each in fields(OptimizerSettings)]
            tree = tree | {
                "optimizer": {key: value for key, value in optimizer.items() if key in own},
                "optimizer_class": {key: value for key, value in optimizer.items() if key not in own},
            }
        sections = {
            key: kind(**validated(kind, tree[key], f"{key}."))
            for key, kind in get_type_hints(cls).items()
            if isinstance(kind, type) and is_dataclass(kind) and isinstance(tree.get(key), dict)
        }
        return cls(**validated(cls, tree | sections, ""))

    def to_tree(self) -> dict[str, Any]:
        """The keys as `parse` takes them, less the callbacks and scorers if there are none."""
        tree = asdict(self)
        tree["optimizer"] |= tree.pop("optimizer_class") or {}
        return {key: value for key, value in tree.items() if value != {}}
