"""A hash of what a batch holds, for data that gives no fingerprint of its own."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lcx.core.errors import UserError


def content_hash(batches: Iterable[Any]) -> str:
    """A hash of tensors, arrays, numbers and text, and of sequences, mappings and dataclasses that hold them."""
    hashed = hashlib.sha256()
    for batch in batches:
        for part in _as_bytes(batch):
            hashed.update(part)
    return hashed.hexdigest()


def _as_bytes(value: Any) -> Iterator[bytes]:
    if isinstance(value, Tensor):
        yield repr((value.dtype, value.shape)).encode()
        yield value.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().tobytes()
    elif isinstance(value, np.ndarray | np.generic):
        yield from _as_bytes(value.tolist())
    elif isinstance(value, str | bytes | int | float | None):
        yield repr(value).encode() + b","
    elif isinstance(value, Mapping):
        yield from _as_bytes(list(value.items()))
    elif is_dataclass(value):
        yield from _as_bytes(vars(value))
    elif isinstance(value, list | tuple):
        yield b"["
        for item in value:
            yield from _as_bytes(item)
        yield b"]"
    else:
        raise UserError(f"A batch holds a {type(value).__name__}, which lcx cannot hash. Give the data a fingerprint.")
