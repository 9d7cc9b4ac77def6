"""Calling any forecaster: a `Forecaster`, or a plain module with the same `forward`."""

import inspect
from collections.abc import Callable, Sequence

from torch import Tensor, nn

from lcx.core.data import Progress
from lcx.core.errors import UserError
from lcx.core.mixer import Context
from lcx.core.protocols import FitsItself
from lcx.core.result_cache import ResultCache
from lcx.models.forecast.base import LEVELS, Examples, Forecaster, History


def raw_forecast(model: nn.Module, history: History, ctx: Context, horizon: int) -> Tensor:
    """A model's quantiles, [batch, horizon, channels, levels], or its point forecast with a last axis of 1.

    Any other shape or type is refused, since the loss and the scores would broadcast it.
    """
    batch, _, channels = history.values.shape
    shape = {"batch": batch, "horizon": horizon, "channels": channels}
    if isinstance(model, Forecaster) and model.has_quantiles:
        return _checked(model.quantiles(history, ctx), model, "quantiles", shape | {"levels": len(LEVELS)})
    return _checked(model(history, ctx), model, "forward", shape)[..., None]


def fit_forecaster(
    model: FitsItself,
    train: Examples,
    val: Examples | None,
    *,
    deadline: float,
    cache: ResultCache | None = None,
    progress: Progress = lambda stage, done, total: None,
) -> None:
    """Call `model.fit(train, val)`, with those of the other arguments that it names. `Forecaster` describes them."""
    offered = {"deadline": deadline, "cache": cache or ResultCache(), "progress": progress}
    named = inspect.signature(model.fit).parameters
    model.fit(train, val, **{name: value for name, value in offered.items() if name in named})


def require_signatures(model: nn.Module) -> None:
    """Refuse a model whose `forward`, or `fit` if it has one, could not be called."""
    if type(model).forward is nn.Module.forward:
        raise UserError(f"{type(model).__name__} needs a method forward(history, ctx).")
    _require_arguments(model, "forward", model.forward, ["history", "ctx"])
    if isinstance(model, FitsItself):
        _require_arguments(model, "fit", model.fit, ["train", "val"], optional=["deadline", "cache", "progress"])


def _require_arguments(
    model: nn.Module, name: str, method: Callable[..., object], arguments: list[str], optional: Sequence[str] = ()
) -> None:
    signature = inspect.signature(method)
    try:
        signature.bind(*arguments, **{each: None for each in optional if each in signature.parameters})
    except TypeError:
        raise UserError(
            f"{type(model).__name__} has {name}({', '.join(signature.parameters)}), and a forecaster must have "
            f"{name}({', '.join(arguments)})."
        ) from None


def _checked(forecast: object, model: nn.Module, method: str, shape: dict[str, int]) -> Tensor:
    if not isinstance(forecast, Tensor):
        given = "None" if forecast is None else f"a {type(forecast).__name__}"
    elif not forecast.is_floating_point():
        given = f"a tensor of {forecast.dtype}"
    elif [*forecast.shape] != [*shape.values()]:
        given = f"the shape {[*forecast.shape]}"
    else:
        return forecast
    raise UserError(
        f"{type(model).__name__}.{method} returns {given}. It must return a float tensor of the shape "
        f"[{', '.join(shape)}], here {[*shape.values()]}."
    )
