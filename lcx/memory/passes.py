"""One pass of a model, in which a policy attends in the place of the mixers."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from torch import Tensor

from lcx.core.mixer import Cache, Context
from lcx.generation.model import LanguageModel
from lcx.kernels.inputs import without_autocast
from lcx.memory.shared_store import query_positions
from lcx.memory.store import Rules
from lcx.models.pretrained import Pretrained
from lcx.models.pretrained.recurrent import State
from lcx.models.pretrained.routed import Routed

ForLayer = Callable[[int, Tensor, Tensor, Tensor, Rules], Tensor]
"""From an attention layer's number, its new q, k and v as [batch, heads, tokens, size] and its rules, to its output."""


def run(
    model: LanguageModel, tokens: Tensor, for_layer: ForLayer, *, firsts: Sequence[int], length: int | None,
    state: State, last: int = 1,
) -> tuple[Tensor, State]:  # fmt: skip
    """The logits, [batch, last, vocabulary], and the state that a hybrid's recurrent layers are left in.

    Args:
        model: Whose mixers keep nothing in this pass.
        tokens: [batch, count].
        for_layer: What attends in their place.
        firsts: The position of each row's first token.
        length: How long the sequences will be, for a rotation that stretches with that.
        state: Of the recurrent layers, before these tokens. It is not changed.
        last: After how many of the last tokens the logits are wanted.
    """
    layers = count()

    def attend(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> tuple[Tensor, Any]:
        rules = {key: each for key, each in options.items() if each is not None and not key.endswith("positions")}
        with without_autocast(q):
            return for_layer(next(layers), q.to(v.dtype), k.to(v.dtype), v, rules), None

    routed = model.routed if isinstance(model, Pretrained) else model
    recurrent = Cache(length or 0, {routed.recurrent.network: state} if isinstance(routed, Routed) else {})
    positions = query_positions(tuple(firsts), tokens.shape[1], tokens.device)
    logits = model(tokens, Context(positions=positions, length=length, attend=attend, recurrent=recurrent), last)
    return logits, next(iter(recurrent.states.values()), {})
