"""Writing with two models and two caches. Nothing is checked later, and nothing is taken back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, Self

import torch
from torch import Tensor

from lcx.core.transfer import upload
from lcx.generation.loop import Replies, generate
from lcx.generation.model import Tokens
from lcx.models.pair import Pair
from lcx.models.pretrained import Pretrained
from lcx.models.router import TOP_LOGITS
from lcx.tasks.routing.packed_cache import ModelOutput, PackedCache


class Proposals(NamedTuple):
    """The small model's next tokens, and all that a rule may know of them."""

    token: Tensor
    hidden: Tensor
    top_logits: Tensor
    entropy: Tensor
    """The entropy of its distribution, in nats."""

    @classmethod
    def of(cls, output: ModelOutput) -> Self:
        logits, hidden = output
        entropy = torch.special.entr(logits.softmax(-1)).sum(-1)
        return cls(logits.argmax(-1), hidden, logits.topk(TOP_LOGITS).values, entropy)

    def to(self, device: torch.device) -> Self:
        return type(self)(*(upload(field, device) for field in self))


Route = Callable[[Proposals, list[Tokens]], Tensor]
"""From proposals, and the texts that they would continue, to whether the large model writes in the place of each."""


class Answer(NamedTuple):
    tokens: Tokens
    by_large: list[bool]
    large_read: int
    """The tokens that went through the large model, those of the prompt included."""


@dataclass(frozen=True)
class PairDecoder:
    """Greedy generation with either model of a pair, or with both."""

    pair: Pair
    new_tokens: int

    def is_done(self, _number: int, reply: Tokens) -> bool:
        return reply[-1] in self.pair.ends

    def continue_all(self, pack: PackedCache, prompts: Sequence[Tokens]) -> list[Tokens]:
        return list(pack.generate(dict(enumerate(prompts)), self.new_tokens, self.is_done).values())

    def alone(self, model: Pretrained, prompts: Sequence[Tokens]) -> list[Answer]:
        pack = PackedCache(model, len(prompts))
        is_large = model is self.pair.large
        written = zip(self.continue_all(pack, prompts), pack.lengths, strict=True)
        return [Answer(tokens, [is_large] * len(tokens), read * is_large) for tokens, read in written]

    @torch.no_grad()
    def routed(self, route: Route, prompts: Sequence[Tokens]) -> list[Answer]:
        """The answers of both models together. The large one reads only when it is called, and then catches up."""
        small = PackedCache(self.pair.small, len(prompts))
        large = PackedCache(self.pair.large, len(prompts))
        by_large = [list[bool]() for _ in prompts]

        def next_tokens(unfinished: Replies) -> Tensor:
            texts = {number: prompts[number] + reply for number, reply in unfinished.items()}

            def catch_up(pack: PackedCache, numbers: Iterable[int]) -> ModelOutput:
                return pack.read({number: texts[number][pack.lengths[number] :] for number in numbers})

            proposals = Proposals.of(catch_up(small, texts))
            is_routed = route(proposals, list(texts.values())).tolist()
            tokens = proposals.token.clone()
            if routed := list(compress(texts, is_routed)):
                tokens[is_routed] = catch_up(large, routed).logits.argmax(-1)
            for number in texts:
                by_large[number].append(number in routed)
            return tokens

        replies = generate(next_tokens, range(len(prompts)), self.new_tokens, self.is_done)
        return list(map(Answer, replies.values(), by_large, large.lengths))
