"""Which implementation an operator runs, and a record of those that did."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch

AVAILABLE = ("auto", "reference", "cpu")


@dataclass
class _Scope:
    backend: str = "auto"
    ran: dict[tuple[str, str], bool] = field(default_factory=dict)


# One for the process, not a context variable: autograd's threads and torch.compile must see it too.
_scope = _Scope()


@contextmanager
def use_backend(backend: str) -> Iterator[None]:
    """Make `backend` the default inside the block, and start a fresh record for `backends_used`."""
    outer = _scope.backend, _scope.ran
    _scope.backend, _scope.ran = backend, {}
    try:
        yield
    finally:
        _scope.backend, _scope.ran = outer


def backends_used() -> dict[str, list[str]]:
    """The back ends that each operator has run on, inside the current `use_backend` block."""
    used: dict[str, list[str]] = {}
    for operator, backend in sorted(_scope.ran):
        used.setdefault(operator, []).append(backend)
    return used


def resolve(backend: str, device: torch.device) -> str:
    """The implementation that `backend` means on `device`. A named one is used or refused, never swapped."""
    if backend not in AVAILABLE:
        raise ValueError(f"lcx has no {backend} kernels. Use backend=auto, or one of: {', '.join(AVAILABLE[1:])}.")
    if backend == "cpu" and device.type != "cpu":
        raise ValueError(f"The cpu kernels cannot run on {device.type}. Use backend=auto.")
    if backend == "auto":
        return "cpu" if device.type == "cpu" else "reference"
    return backend


def pick(operator: str, backend: str | None, device: torch.device) -> str:
    """Resolve the back end of one call, and record it."""
    picked = resolve(backend or _scope.backend, device)
    _scope.ran[operator, picked] = True
    return picked
