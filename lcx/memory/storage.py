"""Measuring the bytes that memories hold."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, Self

from torch import Tensor

Tier = Literal["kv", "host", "index", "host_index"]


class HasBytes(Protocol):
    @property
    def nbytes(self) -> int: ...


Storage = Mapping[Tier, Sequence[HasBytes]]
"""Tensors, or other things of a known size, by the fields of `BytesHeld`."""


@dataclass(frozen=True)
class BytesHeld:
    """The bytes that a memory holds, measured on the storage that it keeps alive."""

    kv: int = 0
    host: int = 0
    """Keys and values, on the device and on the host. A recurrent layer's state counts with the former."""
    index: int = 0
    host_index: int = 0
    """Whatever else a policy keeps in order to choose among them."""

    @classmethod
    def of(cls, parts: Iterable[Storage]) -> Self:
        """What these hold together. Whatever several share counts once."""
        sizes: dict[Tier, dict[object, int]] = {}
        for part in parts:
            for tier, things in part.items():
                sizes.setdefault(tier, {}).update(map(_identity_and_size, things))
        return cls(**{tier: sum(each.values()) for tier, each in sizes.items()})

    @property
    def device(self) -> int:
        return self.kv + self.index


def added_on_device(parts: Iterable[Storage], beside: Sequence[Storage]) -> int:
    """The bytes that `parts` hold on the device, less those that they share with what is `beside` them."""
    return BytesHeld.of([*beside, *parts]).device - BytesHeld.of(beside).device


def _identity_and_size(thing: HasBytes) -> tuple[object, int]:
    if isinstance(thing, Tensor):
        storage = thing.untyped_storage()
        return (thing.device, storage.data_ptr()), storage.nbytes()
    return id(thing), thing.nbytes
