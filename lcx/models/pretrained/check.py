"""The check at loading: each way in which a run calls a model must give the logits of stock transformers."""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor

from lcx.core.mixer import Cache, Context
from lcx.kernels.attention import attention
from lcx.models.pretrained.survey import UnsupportedError, gap, noise

Model = Callable[..., Tensor]
"""From tokens, a context and the places to keep, to logits."""

LENGTH = 12
PROMPT = 7
_attend = partial(attention, backend="reference")  # which needs no compiling


class Stock:
    """Two short texts, and the network's logits for them before lcx takes its attention over.

    Args:
        network: The model of transformers.
        stretches_after: The length past which its rotation changes, if it does.
    """

    @torch.no_grad()
    def __init__(self, network: Any, stretches_after: int | None) -> None:
        self.dtype = network.dtype
        self.tokens = torch.arange(10, 10 + 2 * LENGTH, device=network.device).view(2, LENGTH)
        self.positions = torch.arange(LENGTH, device=network.device)[None]
        self.far_positions = None
        if stretches_after:  # the prompt ends before the change, and the text after it
            self.far_positions = self.positions + max(0, stretches_after - PROMPT - 1)
            self.far_logits = network(
                input_ids=self.tokens[:1], position_ids=self.far_positions, use_cache=False
            ).logits
        self.logits = network(input_ids=self.tokens, use_cache=False).logits

    @torch.no_grad()
    def require_same_logits(self, model: Model, *, can_pack: bool) -> None:
        paths: dict[str, Callable[[Model], tuple[Tensor, Tensor]]] = {
            "in a padded batch": self._padded,
            "when it reads in pieces and decodes": self._in_pieces,
            "under a memory policy": partial(self._under_a_policy, self.positions, self.logits[:1]),
        }
        if can_pack:
            paths["when texts are packed into one row"] = self._packed
        if self.far_positions is not None:
            paths["where its rotation changes"] = partial(self._under_a_policy, self.far_positions, self.far_logits)
        for where, path in paths.items():
            found, expected = path(model)
            if found.shape != expected.shape or not gap(expected.to(found), found) <= noise(self.dtype):
                raise UnsupportedError(
                    f"gives other logits {where}. It keeps a state, or counts positions, outside its attention"
                )

    def _padded(self, model: Model) -> tuple[Tensor, Tensor]:
        tokens = torch.stack([self.tokens[0], self.tokens[1].roll(3)])
        mask = torch.ones_like(tokens, dtype=torch.bool)
        mask[1, :3] = False
        found = model(tokens, Context(mask=mask, attend=_attend))[mask]
        return found, torch.cat([self.logits[0], self.logits[1, :-3]])

    def _in_pieces(self, model: Model) -> tuple[Tensor, Tensor]:
        ctx = Context(cache=Cache(LENGTH), attend=_attend)
        prompt, question, token = self.tokens.split([PROMPT, LENGTH - PROMPT - 1, 1], 1)
        found = [model(prompt, ctx, 1), model(question, ctx, 3), model(token, ctx, 1)]
        return torch.cat(found, 1), self.logits[:, [PROMPT - 1, *range(LENGTH - 4, LENGTH)]]

    def _packed(self, model: Model) -> tuple[Tensor, Tensor]:
        """The texts' tokens take turns, and each sees its own text alone."""
        owners = torch.arange(2 * LENGTH, device=self.tokens.device) % 2
        attend = partial(_attend, q_segments=owners, k_segments=owners)
        ctx = Context(positions=self.positions.repeat_interleave(2, 1), attend=attend)
        places = torch.arange(1, 2 * LENGTH, 3, device=self.tokens.device)
        found = model(self.tokens.T.reshape(1, -1), ctx, places)[0]
        return found, self.logits.transpose(0, 1).flatten(0, 1)[places.to(self.logits.device)]

    def _under_a_policy(self, positions: Tensor, expected: Tensor, model: Model) -> tuple[Tensor, Tensor]:
        """A policy knows the layers by the order of their calls, and holds their keys itself."""
        held: dict[int, tuple[Tensor, Tensor]] = {}

        def attend(layers: Any, q: Tensor, k: Tensor, v: Tensor, **rules: Any) -> tuple[Tensor, Tensor]:
            if (layer := next(layers)) in held:
                k, v = (torch.cat(pair, 2) for pair in zip(held[layer], (k, v), strict=True))
            held[layer] = k, v
            del rules["q_positions"], rules["k_positions"]  # the last query stands at the last key
            return _attend(q, k, v, **rules)

        found = []
        length = int(positions.max()) + 1
        recurrent = Cache(length)
        for piece in (slice(PROMPT), slice(PROMPT, None)):
            ctx = Context(
                positions=positions[:, piece], length=length, recurrent=recurrent, attend=partial(attend, count())
            )
            found.append(model(self.tokens[:1, piece], ctx, 3))
        return torch.cat(found, 1), torch.cat([expected[:, PROMPT - 3 : PROMPT], expected[:, -3:]], 1)
