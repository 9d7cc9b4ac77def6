"""Finding out what a model's attention layers do, by watching a few short passes."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from lcx.core.extras import library
from lcx.core.mixer import Host
from lcx.kernels.attention import attention
from lcx.models.pretrained.hook import LAYOUTS, Call, NotRoutedError, route_attention
from lcx.models.pretrained.recurrent import RECURRENT_KINDS, layer_kinds

PIECE = 4
SHIFT = 7
WITH_MASKS = "lcx_with_masks"
ATTENTION_KINDS = {"full_attention", "sliding_attention"}

RotationKind = Literal["none", "usual", "by_pair", "other"]


class UnsupportedError(Exception):
    """An architecture that lcx cannot run. The message ends the sentence "The architecture ..."."""


@dataclass(frozen=True, kw_only=True)
class AttentionLayer:
    module: nn.Module
    device: torch.device
    heads: int
    size: int
    host: Host
    rotation: RotationKind


@torch.no_grad()
def survey(network: Any) -> list[AttentionLayer]:
    """Route the network's attention through lcx, and describe its attention layers."""
    config = network.config.get_text_config()
    kinds = set(layer_kinds(network))
    if odd := kinds - ATTENTION_KINDS - RECURRENT_KINDS:
        raise UnsupportedError(f"has layers of the kind {min(odd)}")
    if not kinds & ATTENTION_KINDS:
        raise UnsupportedError("has no attention layers")
    if getattr(config, "attn_temperature_tuning", False):  # which shows only after thousands of tokens
        raise UnsupportedError("scales its queries by the length of its own cache")
    route_attention(network)
    first = _watch(network, 0)
    shifted = _watch(network, SHIFT)
    for call in first:
        _require_plain(call)
    has_rotary = any("Rotary" in type(module).__name__ for module in network.modules())
    return [
        AttentionLayer(
            module=call.module,
            device=call.q.device,
            heads=call.q.shape[1],
            size=call.q.shape[3],
            host=Host(scale=call.options.get("scaling"), window=window, softcap=call.options.get("softcap")),
            rotation=_rotation(call, later) if has_rotary else "none",
        )
        for call, later, window in zip(first, shifted, _sliding_windows(network), strict=True)
    ]


def _watch(network: Any, start: int) -> list[Call]:
    """Each layer's call, for a few tokens from position `start` on."""
    calls: list[Call] = []

    def record(call: Call) -> Tensor:
        calls.append(call)
        if call.k.shape != call.v.shape:
            raise UnsupportedError("has values of another size than its keys")
        return attention(call.q, call.k, call.v, causal=True, scale=call.options.get("scaling"), backend="reference")[0]

    tokens = torch.arange(10, 10 + PIECE, device=network.device)[None]
    positions = torch.arange(start, start + PIECE, device=network.device)[None]
    with suppress(NotRoutedError, TypeError):  # the second, from a model that takes no such arguments
        network(input_ids=tokens, position_ids=positions, use_cache=False, lcx_handler=record)
        expected = sum(kind in ATTENTION_KINDS for kind in layer_kinds(network))
        if len({call.module for call in calls}) == len(calls) == expected:
            return calls
    raise UnsupportedError("does not run each layer's attention once through transformers' AttentionInterface")


def _sliding_windows(network: Any) -> list[int | None]:
    """Each layer's window, from the mask that transformers asks for on its behalf.

    A window is too long to show in a short pass, and some layers tell it only to their mask.
    """
    library("transformers").AttentionMaskInterface.register(WITH_MASKS, _window_as_mask)
    route_attention(network, WITH_MASKS)
    calls = _watch(network, 0)
    route_attention(network)
    return [call.options.get("sliding_window") if call.mask is None else int(call.mask.max()) or None for call in calls]


def _window_as_mask(*, config: Any, local_size: int | None = None, **options: Any) -> Tensor:
    """In the place of a mask: its window, or 0 if it has none."""
    if local_size and local_size == getattr(config, "attention_chunk_size", None):
        raise UnsupportedError("attends in chunks")
    return torch.full((1, 1, PIECE, PIECE), local_size or 0, device=options.get("device"))


def _require_plain(call: Call) -> None:
    if call.options.get("position_bias") is not None:
        raise UnsupportedError("has learned biases")
    if not getattr(call.module, "is_causal", True):
        raise UnsupportedError("is not causal")
    if call.mask is not None:
        raise UnsupportedError("makes masks of its own")


def _rotation(call: Call, later: Call) -> RotationKind:
    """Rotary attention sees only distances. So at later positions the queries are the same, but for their rotation."""
    as_given = gap(call.q, later.q)
    undone: dict[RotationKind, float] = {}
    for layout in LAYOUTS:
        first = call.rotation(layout)
        second = later.rotation(layout)
        if first and second and first.cos.shape[-1] <= call.q.shape[-1] and first.cos.shape[-1] % 2 == 0:
            undone[layout] = gap(first.undo(call.q), second.undo(later.q))
    if undone and min(undone.values()) < min(noise(call.q.dtype), as_given):
        return min(undone, key=undone.__getitem__)
    return "none" if as_given < noise(call.q.dtype) else "other"


def gap(first: Tensor, second: Tensor) -> float:
    """The distance between two tensors, relative to the first."""
    return float((first - second).float().norm() / first.float().norm())


def noise(dtype: torch.dtype) -> float:
    """The gap that round-off can make through a deep model."""
    return 1e-3 if dtype.itemsize > 2 else 0.15
