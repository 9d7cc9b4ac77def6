"""Many texts of different lengths in one model's cache, with no padding."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from lcx.core.errors import RunError
from lcx.core.mixer import Cache, Context
from lcx.generation.loop import Replies, generate
from lcx.generation.model import Tokens
from lcx.kernels.attention import attention
from lcx.models.pretrained import Pretrained


class ModelOutput(NamedTuple):
    """The logits and the last hidden state, each with a row for every place that was asked for."""

    logits: Tensor
    hidden: Tensor


class PackedCache:
    """A cache in which the texts' tokens stand in one row, as they were read. Each sees only its own text's.

    A branch is a text that begins with part of another, whose keys it shares.
    """

    def __init__(self, model: Pretrained, texts: int) -> None:
        self.model = model
        self.cache = Cache(model.window or 0, keeps_all=True)
        self.tensor = partial(torch.tensor, dtype=torch.int64, device=model.base.network.device)
        self.lengths = [0] * texts
        """How much of each text the cache holds."""
        self.trunks = list(range(texts))
        self.forks = [0] * texts
        self.owners, self.positions = self.tensor([]), self.tensor([])

    def copy(self) -> Self:
        twin = copy(self)
        twin.cache = self.cache.fork()
        twin.lengths, twin.trunks, twin.forks = map(list, (self.lengths, self.trunks, self.forks))
        return twin

    def branch(self, trunk: int, length: int) -> int:
        """Returns the number of a new text, which holds the first `length` tokens of `trunk`."""
        self.trunks.append(trunk)
        self.forks.append(length)
        self.lengths.append(length)
        return len(self.lengths) - 1

    @torch.no_grad()
    def read(self, unread: Mapping[int, Tokens], last: Sequence[int] | None = None) -> ModelOutput:
        """Continue these texts in one pass. The result is for the last token of each, or for so many `last` ones."""
        owners = self.tensor([text for text, tokens in unread.items() for _ in tokens])
        positions = self.tensor([self.lengths[text] + at for text, new in unread.items() for at in range(len(new))])
        self.owners, self.positions = torch.cat([self.owners, owners]), torch.cat([self.positions, positions])
        for text, tokens in unread.items():
            self.lengths[text] += len(tokens)
        ends = zip(accumulate(map(len, unread.values())), last or [1] * len(unread), strict=True)
        places = self.tensor([place for end, count in ends for place in range(end - count, end)])
        ctx = Context(positions=positions[None], cache=self.cache, attend=partial(_attend, self._rules(owners)))
        states = []
        head = self.model.base.network.get_output_embeddings()
        with head.register_forward_pre_hook(lambda _, inputs: states.append(inputs[0][0])):
            logits = self.model(self.tensor([[token for new in unread.values() for token in new]]), ctx, places)[0]
        logits = logits[:, : len(self.model.tokenizer)]  # a family's models may pad their vocabularies differently
        if logits.isnan().any():
            raise RunError(f"The logits of {self.model.name} are not finite. Try model.dtype=float32 or bfloat16.")
        return ModelOutput(logits, states[0] if len(states[0]) == len(places) else states[0][places])

    def generate(
        self, prompts: Mapping[int, Tokens], max_new_tokens: int, is_done: Callable[[int, Tokens], bool]
    ) -> Replies:
        """The greedy replies of these texts, once each has gone on with its prompt."""

        def next_tokens(unfinished: Replies) -> Tensor:
            unread = {text: reply[-1:] or prompts[text] for text, reply in unfinished.items()}
            return self.read(unread).logits.argmax(-1)

        return generate(next_tokens, prompts, max_new_tokens, is_done)

    def _rules(self, owners: Tensor) -> dict[str, Any]:
        trunks = self.tensor(self.trunks)
        rules: dict[str, Any] = {"q_segments": trunks[owners], "k_segments": trunks[self.owners]}
        if any(self.forks):
            is_shared = (self.owners == trunks[self.owners]) & (self.positions < self.tensor(self.forks)[owners, None])
            rules |= {"block_mask": (is_shared | (self.owners == owners[:, None]))[None, None], "block_size": 1}
        return rules


def _attend(own: dict[str, Any], q: Tensor, k: Tensor, v: Tensor, **rules: Any) -> tuple[Tensor, Tensor]:
    return attention(q, k, v, **rules | own)
