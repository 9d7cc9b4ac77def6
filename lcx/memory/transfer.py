"""Copies between the host and a GPU that make the host wait as seldom as possible. On a CPU they copy nothing."""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor


def download(*tensors: Tensor) -> list[Tensor]:
    """Tensors of one device on the host, after a single wait. The last must not be empty, since its copy waits."""
    *others, last = tensors
    return [*(each.to("cpu", non_blocking=each.is_cuda) for each in others), last.cpu()]


def upload(tensors: Sequence[Tensor], device: torch.device) -> list[Tensor]:
    """Contiguous tensors on the device, with no wait. Those that are pinned already must not change meanwhile."""
    if device.type != "cuda":
        return [each.to(device) for each in tensors]
    return [each.pin_memory().to(device, non_blocking=True) for each in tensors]


def start_upload(tensors: Sequence[Tensor], device: torch.device) -> Callable[[], list[Tensor]]:
    """`upload` in a stream of its own, beside the device's work. Call the result when the device needs the tensors."""
    if device.type != "cuda":
        return lambda: upload(tensors, device)
    with torch.cuda.stream(_copying_stream(device)):
        sent = upload(tensors, device)
        done = _copying_stream(device).record_event()

    def arrived() -> list[Tensor]:
        torch.cuda.current_stream(device).wait_event(done)
        for each in sent:
            each.record_stream(torch.cuda.current_stream(device))
        return sent

    return arrived


@cache
def _copying_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
