"""Checks on what an operator is given. A kernel trusts its inputs, so these stand between a slip and a crash."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
DTYPES = {"floating-point": FLOATS, "integer": (torch.int32, torch.int64), "boolean": (torch.bool,)}


def require(name: str, tensor: object, kind: str, shape: Sequence[int | str], device: torch.device | None) -> None:
    """Refuse anything but a tensor of this kind and shape on this device. A word in `shape` allows any size."""
    if not (
        isinstance(tensor, Tensor)
        and tensor.dtype in DTYPES[kind]
        and device in (None, tensor.device)
        and tensor.ndim == len(shape)
        and all(isinstance(wanted, str) or wanted == size for wanted, size in zip(shape, tensor.shape, strict=True))
    ):
        place = "" if device is None else f" on {device}"
        raise ValueError(f"{name} must be {kind} [{', '.join(map(str, shape))}]{place}; got {_describe(tensor)}.")


def require_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int | torch.SymInt) or not least <= value < 2**63:
        raise ValueError(f"{name} must be a 64-bit whole number from {least} up; got {value!r}.")


def one_dtype(names: str, *tensors: Tensor) -> tuple[Tensor, ...]:
    """The operands of a matrix product, cast as autocast would. Outside autocast, they must already agree."""
    if _under_autocast(tensors[0]):
        lowered = torch.get_autocast_dtype(tensors[0].device.type)
        tensors = tuple(tensor if tensor.dtype == torch.float64 else tensor.to(lowered) for tensor in tensors)
    if any(tensor.dtype != tensors[0].dtype for tensor in tensors):
        raise ValueError(f"{names} must have one dtype; got {', '.join(str(tensor.dtype) for tensor in tensors)}.")
    return tensors


def without_autocast(like: Tensor) -> AbstractContextManager[object]:
    """An operator chooses the dtype of each of its steps itself."""
    return torch.autocast(like.device.type, enabled=False) if _under_autocast(like) else nullcontext()


def accumulator(tensor: Tensor) -> torch.dtype:
    """The dtype of sums over `tensor`: never less than float32."""
    return torch.promote_types(tensor.dtype, torch.float32)


def _under_autocast(tensor: Tensor) -> bool:
    return not tensor.is_meta and torch.is_autocast_enabled(tensor.device.type)


def _describe(value: object) -> str:
    if isinstance(value, Tensor):
        return f"{str(value.dtype).removeprefix('torch.')} {list(value.shape)} on {value.device}"
    return "None" if value is None else type(value).__name__
