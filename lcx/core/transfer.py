"""Copies between the host and a GPU."""

from typing import Any, Protocol, runtime_checkable

import torch
from lightning_utilities import apply_to_collection
from pytorch_lightning.utilities import move_data_to_device
from torch import Tensor, nn


@runtime_checkable
class _Movable(Protocol):
    def to(self, device: torch.device) -> Any: ...


def upload(values: Tensor, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """`values.to(device, dtype)`, but the host does not wait for a GPU, as it does in a copy from ordinary memory."""
    is_upload = device.type == "cuda" and values.is_cpu and values.layout == torch.strided
    if not is_upload or torch.compiler.is_compiling():
        return values.to(device, dtype)
    return values.to(dtype or values.dtype).contiguous().pin_memory().to(device, non_blocking=True)


def upload_batch(batch: Any, device: torch.device) -> Any:
    """A batch with its tensors uploaded. Anything else in it that has a method `to` moves itself."""

    def move(part: _Movable) -> Any:
        return upload(part, device) if isinstance(part, Tensor) else move_data_to_device(part, device)

    return apply_to_collection(batch, _Movable, move)


def state_on_host(module: nn.Module) -> dict[str, Any]:
    """A module's `state_dict` with nothing on a GPU. Tied weights stay one tensor."""
    state = module.state_dict()
    copies: dict[tuple[Any, ...], Tensor] = {}
    for name, value in state.items():
        if isinstance(value, Tensor) and value.is_cuda:
            identity = value.device, value.data_ptr(), value.dtype, value.shape, value.stride()
            if identity not in copies:
                copies[identity] = value.cpu()
            state[name] = copies[identity]
    return state
