"""A causal language model of transformers, called as lcx's own language models are."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from lcx.attention.base import SoftmaxMixer, token_positions
from lcx.attention.dense import Dense
from lcx.attention.padding import with_padding_last
from lcx.core.errors import UserError, first_line
from lcx.core.mixer import Context
from lcx.models.pretrained import stretch
from lcx.models.pretrained.check import Stock
from lcx.models.pretrained.hook import Call
from lcx.models.pretrained.recurrent import RecurrentLayers
from lcx.models.pretrained.survey import UnsupportedError, survey


class Routed:
    """Hands each attention layer's queries, keys and values to a softmax mixer's `core`.

    Making one routes the network's attention through lcx, and checks that it still gives its stock logits. If it
    does not, `UnsupportedError` is raised.

    Args:
        network: The model of transformers.
        forward: What to call for a pass, if not the network itself.

    Attributes:
        window: The most tokens that it can read in pieces without being told the whole length.
        longest: The most tokens that it was trained on. This is more than `window` only under `longrope`.
        layers: Its attention layers.
        has_recurrent_layers: Whether there are others, whose state `RecurrentLayers` keeps.
    """

    def __init__(self, network: Any, forward: Callable[..., Any] | None = None) -> None:
        self.forward = forward or network
        self.window, self.longest = stretch.windows(network)
        self.stretching = stretch.rotary_modules(network) if stretch.stretching(network) else []
        self.selects_logits = "logits_to_keep" in inspect.signature(network.forward).parameters
        self.recurrent = RecurrentLayers(network)
        self.has_recurrent_layers = bool(self.recurrent.indices)
        try:
            stock = Stock(network, stretches_after=self.window if self.stretching else None)
            self.layers = survey(network)
            self.places = {layer.module: place for place, layer in enumerate(self.layers)}
            self.dense = [
                Dense(dim=layer.heads * layer.size, heads=layer.heads, causal=True, length=1, host=layer.host)
                for layer in self.layers
            ]
            stock.require_same_logits(self, can_pack=not self.has_recurrent_layers)
        except (UnsupportedError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # from a model's own code, which may raise anything
            raise UnsupportedError(f"fails in a trial pass ({first_line(error)})") from error

    def __call__(
        self, tokens: Tensor, ctx: Context, last: int | Tensor | None = None, mixers: Sequence[nn.Module] = ()
    ) -> Tensor:
        """The logits of the next token, [batch, places, vocabulary].

        Args:
            tokens: [batch, length].
            ctx: As for any mixer.
            last: How many of the last places to return, or which places. By default all.
            mixers: One for each attention layer. By default the model's own attention.
        """
        mixers = mixers or self.dense
        if isinstance(last, int) and 0 < last < tokens.shape[1]:
            # Given a number, Gemma 4 would drop the other tokens' queries in the layers that share keys.
            last = torch.arange(tokens.shape[1] - last, tokens.shape[1], device=tokens.device)
        places = last if isinstance(last, Tensor) else slice(None)
        if ctx.mask is not None:
            padded = with_padding_last(lambda x, moved: self._logits(x[..., 0], moved, mixers), tokens[..., None], ctx)
            return padded[:, places]
        if self.selects_logits and isinstance(places, Tensor):
            return self._logits(tokens, ctx, mixers, logits_to_keep=places)
        return self._logits(tokens, ctx, mixers)[:, places]

    def _logits(self, tokens: Tensor, ctx: Context, mixers: Sequence[nn.Module], **options: Any) -> Tensor:
        positions = token_positions(tokens[:, None], ctx, ctx.recall(mixers[0])).to(tokens.device).long().clamp(min=0)
        handler = partial(self._mix, mixers, ctx)
        with self._rotation(positions, ctx), self.recurrent.continued(ctx) as caching:
            output = self.forward(input_ids=tokens, position_ids=positions, lcx_handler=handler, **caching, **options)
        return output.logits.to(tokens.device, torch.promote_types(output.logits.dtype, torch.float32))

    def _rotation(self, positions: Tensor, ctx: Context) -> AbstractContextManager[None]:
        if not (self.stretching and self.window):
            return nullcontext()
        length = ctx.length or int(positions.max()) + 1
        if ctx.cache is not None and not ctx.length and length > self.window:
            raise UserError(
                f"This model's rotation changes after {self.window:,} tokens, which would spoil the keys that this "
                "task has cached. Shorten the prompt or the reply."
            )
        return stretch.rotated_for(length, self.stretching)

    def _mix(self, mixers: Sequence[nn.Module], ctx: Context, call: Call) -> Tensor:
        place = self.places[call.module]
        mixer = mixers[place]
        assert isinstance(mixer, SoftmaxMixer)
        q = call.q
        k = call.k
        if not mixer.takes_rotated and (rotation := call.rotation(self.layers[place].rotation)):
            q = rotation.undo(q)
            k = rotation.undo(k)
            ctx = replace(ctx, rotate=rotation.apply if mixer.positions == "auto" else None)
        # Under a device map, the layers lie on several devices.
        positions, mask = (None if each is None else each.to(q.device) for each in (ctx.positions, ctx.mask))
        if positions is not ctx.positions or mask is not ctx.mask or call.sink_logits is not ctx.sink_logits:
            ctx = replace(ctx, positions=positions, mask=mask, sink_logits=call.sink_logits)
        return mixer.core(mixer.normed(q), mixer.normed(k), call.v, ctx)
