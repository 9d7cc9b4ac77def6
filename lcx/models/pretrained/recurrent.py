"""The state of a hybrid model's recurrent layers, such as Qwen3.5's Gated DeltaNet and Granite's Mamba-2."""

import functools
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from lcx.core.errors import UserError
from lcx.core.extras import library
from lcx.core.mixer import Context

RECURRENT_KINDS = {"linear_attention", "conv"}
"""Among the `layer_types` of a config."""

State = dict[str, Tensor]
"""Tensors whose first axis is the batch, under names such as `conv.3.0`: the kind of state, its layer and its slot."""


def layer_kinds(network: Any) -> list[str]:
    config = network.config.get_text_config()
    return list(getattr(config, "layer_types", None) or ["full_attention"] * config.num_hidden_layers)


class RecurrentLayers:
    """Carries these layers' state from one pass to the next. They run transformers' own code.

    The state lies in `ctx.cache`, or else in `ctx.recurrent`, with the network as its key. Each pass works on a copy,
    so the forks of a cache can share it.
    """

    def __init__(self, network: Any) -> None:
        self.network = network
        self.indices = [index for index, kind in enumerate(layer_kinds(network)) if kind in RECURRENT_KINDS]
        self.argument = "cache" if "cache" in inspect.signature(network.forward).parameters else "past_key_values"

    @contextmanager
    def continued(self, ctx: Context) -> Iterator[dict[str, Any]]:
        """Yields the network's keyword arguments for one pass, and then keeps the state that the pass has left."""
        if self.indices:
            _require_one_text_a_row(ctx)
        store = ctx.cache or ctx.recurrent
        if not self.indices or store is None:
            yield {"use_cache": False}
            return
        cache = self._restored(store.states.get(self.network, {}))
        yield {"use_cache": True, self.argument: cache}
        store.states[self.network] = self._state_of(cache)

    def _restored(self, state: State) -> Any:
        cache = _cache_without_keys()(config=self.network.config)
        updates = {"conv": cache.update_conv_state, "recurrent": cache.update_recurrent_state}
        for name, tensor in state.items():
            kind, layer, slot = name.split(".")
            updates[kind](tensor, int(layer), state_idx=int(slot))
        return cache

    def _state_of(self, cache: Any) -> State:
        return {
            f"{kind}.{index}.{slot}": tensor
            for index in self.indices
            for kind in ("conv", "recurrent")
            for slot, tensor in getattr(cache.layers[index], f"{kind}_states").items()
            if tensor is not None
        }


def _require_one_text_a_row(ctx: Context) -> None:
    """A recurrent layer reads a row from left to right, whatever positions and masks attention is given."""
    if store := ctx.cache or ctx.recurrent:
        is_plain = not store.keeps_all and ctx.mask is None
    elif ctx.positions is None:
        is_plain = True
    else:
        is_right = ctx.positions == torch.arange(ctx.positions.shape[1], device=ctx.positions.device)
        is_plain = bool((is_right if ctx.mask is None else is_right | ~ctx.mask).all())
    if not is_plain:
        raise UserError(
            "This model has recurrent layers, so each row must be one text, read in order from its start. Here texts "
            "are packed into a row, or go on without those layers' state. Choose a model with attention in every layer."
        )


@functools.cache
def _cache_without_keys() -> Any:
    """A class of transformers' caches that lets keys and values pass, since the mixers keep those."""

    def update(_self: Any, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        return keys, values

    return type("CacheWithoutKeys", (library("transformers").DynamicCache,), {"update": update})
