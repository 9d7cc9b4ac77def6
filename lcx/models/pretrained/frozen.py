"""A pretrained model that a task only reads from, with its own attention."""

from typing import Any, NamedTuple

from torch import nn

from lcx.attention.dense import Dense
from lcx.core.errors import UserError
from lcx.models.pretrained import Pretrained
from lcx.models.pretrained.loading import Precision
from lcx.models.pretrained.tuned import Tuned


class _AnyLength(NamedTuple):
    """Mixers size their windows by it, and full attention has none."""

    length: int = 1


def load_frozen(
    key: str, name: str, device: str, dtype: Precision = "auto", revision: str | None = None, run: Tuned | None = None
) -> Pretrained:
    """The model `name`, ready for inference. `key` is the option that names it, and `run` the run, if it is one."""
    if run and not run.has_stock_attention:
        raise UserError(
            f"{key}={name} was tuned with an attention that is not the model's own, and here it would run with that. "
            "Give a run of attention=dense, with the model's own positions."
        )
    try:
        return Pretrained(
            spec=_AnyLength(), mixer=_dense, device=device, name=name, dtype=dtype,
            revision=revision, device_map=None, trust_remote_code=False, tuned={"name": run} if run else {},
        ).requires_grad_(False).eval()  # fmt: skip
    except UserError as error:
        raise UserError(str(error).replace("model.name", key)) from error


def _dense(*, layer: int, **shape: Any) -> nn.Module:
    return Dense(**shape)
