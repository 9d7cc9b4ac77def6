"""Running code in float64 throughout, so that a small fault cannot be taken for rounding."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


@contextmanager
def in_float64() -> Iterator[None]:
    """New tensors are float64, and so are those that are cast to float32.

    Code that upcasts with `.float()` asks for at least that precision. Left alone, it would round float64 down.
    """
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with _WidenCasts():
            yield
    finally:
        torch.set_default_dtype(default)


class _WidenCasts(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        widened = Tensor.double if func is Tensor.float else func
        return widened(*map(_widen, args), **{name: _widen(value) for name, value in (kwargs or {}).items()})


def _widen(argument: Any) -> Any:
    return torch.float64 if argument is torch.float32 else argument
