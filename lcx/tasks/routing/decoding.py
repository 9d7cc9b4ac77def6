"""Writing with two models and two caches. Nothing is checked later, and nothing is taken back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, Self

import torch
from torch import Tensor

from lcx.models.pair import Pair
from lcx.models.pretrained import Pretrained
from lcx.models.router import TOP_LOGITS
from lcx.tasks.routing.pack import Pack, Reading, Tokens, write_greedily


class Proposals(NamedTuple):
    """The small model's next tokens, and all that a rule may know of them."""

    token: Tensor
    hidden: Tensor
    top_logits: Tensor
    entropy: Tensor
    """In nats."""

    @classmethod
    def of(cls, reading: Reading) -> Self:
        logits, hidden = reading
        entropy = torch.special.entr(logits.softmax(-1)).sum(-1)
        return cls(logits.argmax(-1), hidden, logits.topk(TOP_LOGITS).values, entropy)

    def to(self, device: torch.device) -> Self:
        return type(self)(*(field.to(device) for field in self))


Route = Callable[[Proposals, list[Tokens]], Tensor]
"""From proposals, and the texts that they would continue, to whether the large model writes in the place of each."""


class Answer(NamedTuple):
    tokens: Tokens
    by_large: list[bool]
    large_read: int
    """The tokens that went through the large model, those of the prompt included."""


@dataclass(frozen=True)
class Decoder:
    pair: Pair
    new_tokens: int

    def is_over(self, written: Tokens) -> bool:
        return len(written) >= self.new_tokens or written[-1] in self.pair.ends

    def continue_all(self, pack: Pack, prompts: Sequence[Tokens]) -> list[Tokens]:
        return list(write_greedily(pack, dict(enumerate(prompts)), lambda _, written: self.is_over(written)).values())

    def alone(self, model: Pretrained, prompts: Sequence[Tokens]) -> list[Answer]:
        pack, is_large = Pack(model, len(prompts)), model is self.pair.large
        written = zip(self.continue_all(pack, prompts), pack.lengths, strict=True)
        return [Answer(tokens, [is_large] * len(tokens), read * is_large) for tokens, read in written]

    @torch.no_grad()
    def routed(self, route: Route, prompts: Sequence[Tokens]) -> list[Answer]:
        """The large model reads only when it is called, and then catches up in one pass."""
        texts, by_large = [list(prompt) for prompt in prompts], [list[bool]() for _ in prompts]
        small, large = Pack(self.pair.small, len(texts)), Pack(self.pair.large, len(texts))

        def catch_up(pack: Pack, numbers: list[int]) -> Reading:
            return pack.read({number: texts[number][pack.lengths[number] :] for number in numbers})

        going = list(range(len(texts)))
        while going:
            proposals = Proposals.of(catch_up(small, going))
            tokens = dict(zip(going, proposals.token.tolist(), strict=True))
            if routed := list(compress(going, route(proposals, [texts[number] for number in going]).tolist())):
                tokens.update(zip(routed, catch_up(large, routed).logits.argmax(-1).tolist(), strict=True))
            for number, token in tokens.items():
                texts[number].append(token)
                by_large[number].append(number in routed)
            going = [number for number in going if not self.is_over(texts[number][len(prompts[number]) :])]
        written = [text[len(prompt) :] for text, prompt in zip(texts, prompts, strict=True)]
        return list(map(Answer, written, by_large, large.lengths))
