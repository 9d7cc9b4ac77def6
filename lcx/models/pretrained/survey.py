"""Finding out what a model's attention layers do, by watching two short passes."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from lcx.core.mixer import Host
from lcx.kernels.attention import attention
from lcx.models.pretrained.hook import Call, NotRoutedError

SHIFT = 7
BEYOND_THE_PRIMITIVE = {
    "softcap": "caps its logits",
    "s_aux": "has learned sinks",
    "position_bias": "has learned biases",
}


class UnsupportedError(Exception):
    """Its message ends the sentence "The architecture ..."."""


@dataclass(frozen=True, kw_only=True)
class Layer:
    module: nn.Module
    device: torch.device
    heads: int
    size: int
    host: Host
    rotation: Literal["none", "usual", "other"]


def survey(network: Any) -> list[Layer]:
    config = network.config.get_text_config()
    kinds = getattr(config, "layer_types", None) or [None] * config.num_hidden_layers
    if odd := set(kinds) - {None, "full_attention", "sliding_attention"}:
        raise UnsupportedError(f"has layers of the kind {min(odd)}")
    if getattr(network, "_is_stateful", False):
        raise UnsupportedError("has recurrent layers")
    first, shifted = _watch(network, 0), _watch(network, SHIFT)
    if not len({call.module for call in first}) == len(first) == len(kinds):
        raise UnsupportedError("does not run each layer's attention through transformers' AttentionInterface")
    has_rotary = any("Rotary" in type(module).__name__ for module in network.modules())
    return [
        Layer(
            module=call.module,
            device=call.q.device,
            heads=call.q.shape[1],
            size=call.q.shape[3],
            host=Host(scale=call.options.get("scaling"), window=_window(call, kind, config)),
            rotation=_rotation(call, later) if has_rotary else "none",
        )
        for call, later, kind in zip(first, shifted, kinds, strict=True)
    ]


@torch.no_grad()
def _watch(network: Any, start: int) -> list[Call]:
    calls = []

    def record(call: Call) -> Tensor:
        _require_plain(call)
        calls.append(call)
        return attention(call.q, call.k, call.v, causal=True, scale=call.options.get("scaling"), backend="reference")[0]

    tokens = torch.arange(10, 14, device=network.device)[None]
    try:
        network(input_ids=tokens, position_ids=tokens - 10 + start, use_cache=False, lcx_handler=record)
    except (NotRoutedError, TypeError):
        return []
    return calls


def _require_plain(call: Call) -> None:
    for option, deed in BEYOND_THE_PRIMITIVE.items():
        if call.options.get(option) is not None:
            raise UnsupportedError(deed)
    if not getattr(call.module, "is_causal", True):
        raise UnsupportedError("is not causal")
    if call.mask is not None or call.k.shape != call.v.shape:
        raise UnsupportedError("makes masks of its own, or has values of another size than its keys")


def _window(call: Call, kind: str | None, config: Any) -> int | None:
    """Some layers leave their window to the mask, and do not say it."""
    if "sliding_window" in call.options:
        return call.options["sliding_window"]
    slides = kind == "sliding_attention" or (kind is None and getattr(config, "use_sliding_window", True))
    return getattr(config, "sliding_window", None) if slides else None


def _rotation(call: Call, later: Call) -> Literal["none", "usual", "other"]:
    """Rotary attention sees only distances. So at later positions the queries are the same, but for their rotation."""

    def gap(first: Tensor, second: Tensor) -> float:
        return float((first - second).float().norm() / first.float().norm())

    noise = 1e-3 if call.q.dtype.itemsize > 2 else 0.1
    as_given = gap(call.q, later.q)
    if call.rotation and later.rotation and call.rotation.cos.shape[-1] <= call.q.shape[-1]:
        undone = gap(call.rotation.undo(call.q), later.rotation.undo(later.q))
        if undone < min(noise, as_given):
            return "usual"
    return "none" if as_given < noise else "other"
