"""Finding out what a model's attention layers do, by watching a few short passes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from lcx.core.mixer import Host
from lcx.kernels.attention import attention
from lcx.models.pretrained.hook import Call, NotRoutedError, route_attention

PIECE, SHIFT = 4, 7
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


@torch.no_grad()
def survey(network: Any) -> list[Layer]:
    """Route the network's attention through lcx, and describe its layers."""
    config = network.config.get_text_config()
    kinds = getattr(config, "layer_types", None) or [None] * config.num_hidden_layers
    if odd := set(kinds) - {None, "full_attention", "sliding_attention"}:
        raise UnsupportedError(f"has layers of the kind {min(odd)}")
    tokens = torch.arange(10, 10 + 2 * PIECE, device=network.device)[None]
    stock = network(input_ids=tokens, use_cache=False).logits[:, PIECE:]
    route_attention(network)
    first, _ = _watch(network, tokens[:, :PIECE], 0, kinds)
    shifted, _ = _watch(network, tokens[:, :PIECE], SHIFT, kinds)
    if _gap(stock, _watch(network, tokens[:, PIECE:], PIECE, kinds, first)[1]) > _noise(first[0].q):
        raise UnsupportedError("keeps a state, or counts positions, outside its attention")
    has_rotary = any("Rotary" in type(module).__name__ for module in network.modules())
    return [
        Layer(
            module=call.module,
            device=call.q.device,
            heads=call.q.shape[1],
            size=call.q.shape[3],
            host=_host(call, kind, config),
            rotation=_rotation(call, later) if has_rotary else "none",
        )
        for call, later, kind in zip(first, shifted, kinds, strict=True)
    ]


def window_of(network: Any) -> int | None:
    """The most tokens that it was trained on. A rotation that changes with length counts up to where it first does,
    since keys that were cached before then would no longer fit."""
    config = network.config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return rope.get("original_max_position_embeddings") or config.original_max_position_embeddings
    return getattr(config, "max_position_embeddings", None)


def _watch(
    network: Any, tokens: Tensor, start: int, kinds: Sequence[str | None], past: Sequence[Call] = ()
) -> tuple[list[Call], Tensor]:
    """Each layer's call and the logits, for tokens from position `start` on, behind those of the `past` calls."""
    calls: list[Call] = []

    def record(call: Call) -> Tensor:
        _require_plain(call)
        if len(calls) == len(kinds):
            raise NotRoutedError
        host, both = _host(call, kinds[len(calls)], network.config.get_text_config()), [*past[len(calls) :][:1], call]
        calls.append(call)
        k, v = torch.cat([each.k for each in both], 2), torch.cat([each.v for each in both], 2)
        return attention(call.q, k, v, causal=True, scale=host.scale, window=host.window, backend="reference")[0]

    positions = torch.arange(start, start + tokens.shape[1], device=tokens.device)[None]
    with suppress(NotRoutedError, TypeError):  # the second, from a model that takes no such arguments
        logits = network(input_ids=tokens, position_ids=positions, use_cache=False, lcx_handler=record).logits
        if len({call.module for call in calls}) == len(kinds):
            return calls, logits
    raise UnsupportedError("does not run each layer's attention through transformers' AttentionInterface")


def _require_plain(call: Call) -> None:
    for option, deed in BEYOND_THE_PRIMITIVE.items():
        if call.options.get(option) is not None:
            raise UnsupportedError(deed)
    if not getattr(call.module, "is_causal", True):
        raise UnsupportedError("is not causal")
    if call.mask is not None or call.k.shape != call.v.shape:
        raise UnsupportedError("makes masks of its own, or has values of another size than its keys")


def _host(call: Call, kind: str | None, config: Any) -> Host:
    """Some layers leave their window to the mask, and do not say it."""
    slides = kind == "sliding_attention" or (kind is None and getattr(config, "use_sliding_window", True))
    unsaid = getattr(config, "sliding_window", None) if slides else None
    return Host(scale=call.options.get("scaling"), window=call.options.get("sliding_window", unsaid))


def _rotation(call: Call, later: Call) -> Literal["none", "usual", "other"]:
    """Rotary attention sees only distances. So at later positions the queries are the same, but for their rotation."""
    as_given = _gap(call.q, later.q)
    if call.rotation and later.rotation and call.rotation.cos.shape[-1] <= call.q.shape[-1]:
        undone = _gap(call.rotation.undo(call.q), later.rotation.undo(later.q))
        if undone < min(_noise(call.q), as_given):
            return "usual"
    return "none" if as_given < _noise(call.q) else "other"


def _gap(first: Tensor, second: Tensor) -> float:
    return float((first - second).float().norm() / first.float().norm())


def _noise(like: Tensor) -> float:
    """The gap that round-off can make through a deep model."""
    return 1e-3 if like.dtype.itemsize > 2 else 0.15
