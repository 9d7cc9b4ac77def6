"""A context that has been read, and the tokens that have followed it."""

from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from lcx.core.mixer import Cache, Context
from lcx.generation.loop import Replies, generate, sample
from lcx.generation.model import LanguageModel, Tokens
from lcx.memory.layer import CacheLayer, attend_in_batch
from lcx.memory.passes import run
from lcx.memory.storage import BytesHeld, Storage
from lcx.memory.store import Rules
from lcx.models.pretrained.recurrent import State

CHUNK = 2048  # the most tokens of one sequence in a pass


class Memory(ABC):
    """A model with its cache of one sequence. A batch is a list of memories, which may be forks of one."""

    @classmethod
    @abstractmethod
    def feed_batch(
        cls, memories: Sequence[Self], tokens: Sequence[Tensor], last: int = 1, *, is_question: bool = False
    ) -> list[Tensor]:
        """Go on with each memory's own tokens, and return the logits after the `last` of them, or after all if fewer.

        Args:
            memories: Of one model.
            tokens: For each memory [length], with at least one. The lengths may differ.
            last: See above.
            is_question: Whether the tokens stand between the context and a reply, which a policy may treat apart.
        """

    @abstractmethod
    def fork(self) -> Self:
        """A memory that goes on from here by itself, and shares with this one whatever neither changes."""

    @abstractmethod
    def storage(self) -> list[Storage]: ...

    def feed(self, tokens: Tensor, last: int = 1) -> Tensor:
        """Go on with these tokens, [length], and return the logits after the `last` of them."""
        return self.feed_batch([self], [tokens], last)[0]

    def held(self) -> BytesHeld:
        return BytesHeld.of(self.storage())

    @property
    def bytes_moved(self) -> int:
        """The bytes moved between host and device, by this memory and all of its forks."""
        return 0

    def generate(
        self, logits: Tensor, max_new_tokens: int, temperature: float, end_tokens: Container[object]
    ) -> Tokens:
        """A reply without its end token. The first token is drawn from `logits`, which `feed` returned last."""
        return self.generate_batch([self], [logits], [max_new_tokens], temperature, end_tokens, [None])[0]

    @classmethod
    def generate_batch(
        cls, memories: Sequence[Self], logits: Sequence[Tensor], limits: Sequence[int], temperature: float,
        end_tokens: Container[object], generators: Sequence[torch.Generator | None],
    ) -> list[Tokens]:  # fmt: skip
        """`generate` for several memories. With a generator each, no reply depends on which others share its batch."""
        drawn: dict[int, Tensor] = {}

        def next_tokens(unfinished: Replies) -> Tensor:
            latest = logits
            if drawn:
                latest = cls.feed_batch([memories[row] for row in unfinished], [drawn[row] for row in unfinished])
            for row, own in zip(unfinished, latest, strict=True):
                drawn[row] = sample(own[-1:].double(), temperature, generators[row])
            return torch.cat([drawn[row] for row in unfinished])

        def is_done(row: int, reply: Tokens) -> bool:
            return reply[-1] in end_tokens or len(reply) == limits[row]

        replies = generate(next_tokens, range(len(memories)), max(limits), is_done).values()
        return [reply[:-1] if reply[-1] in end_tokens else reply for reply in replies]


@dataclass(eq=False)
class PolicyMemory(Memory):
    """A memory whose layers a policy has made. They stand in for the mixers' caches."""

    model: LanguageModel
    layers: list[CacheLayer]
    length: int
    planned_length: int | None
    """The length for which the keys were rotated, or None if the model's rotation does not depend on one."""
    state: State = field(default_factory=dict)
    """Of a hybrid's recurrent layers."""
    peak_bytes: int = 0
    """The most that was held on the device while the context was read and compressed."""

    @classmethod
    @torch.inference_mode()
    def feed_batch(
        cls, memories: Sequence[Self], tokens: Sequence[Tensor], last: int = 1, *, is_question: bool = False
    ) -> list[Tensor]:
        """Nothing is padded. Each pass takes from every unfinished row as many tokens as the shortest has left."""
        unread = dict(enumerate(tokens))
        logits: list[list[Tensor]] = [[] for _ in memories]
        while unread:
            planned_length = memories[min(unread)].planned_length
            rows = [row for row in unread if memories[row].planned_length == planned_length]
            count = min(CHUNK, *(len(unread[row]) for row in rows))
            piece = torch.stack([unread[row][:count] for row in rows])
            found = _one_pass([memories[row] for row in rows], piece, min(last, count), is_question=is_question)
            for row, own in zip(rows, found, strict=True):
                logits[row].append(own)
                unread[row] = unread[row][count:]
            unread = {row: rest for row, rest in unread.items() if len(rest)}
        return [torch.cat(each)[-last:] for each in logits]

    @torch.inference_mode()
    def fork(self) -> Self:
        return replace(self, layers=[layer.fork() for layer in self.layers])

    def storage(self) -> list[Storage]:
        return [{"kv": [*self.state.values()]}, *(layer.storage() for layer in self.layers)]

    @property
    def bytes_moved(self) -> int:
        return sum(layer.transfers.bytes for layer in self.layers)


def _one_pass(memories: Sequence[PolicyMemory], tokens: Tensor, last: int, *, is_question: bool) -> Tensor:
    firsts = [memory.length for memory in memories]

    def for_layer(index: int, q: Tensor, k: Tensor, v: Tensor, _rules: Rules) -> Tensor:
        layers = [memory.layers[index] for memory in memories]
        return attend_in_batch(layers, q, k, v, firsts, is_question=is_question)

    lead = memories[0]
    state = {name: torch.cat([memory.state[name] for memory in memories]) for name in lead.state}
    logits, state = run(
        lead.model, tokens, for_layer, firsts=firsts, length=lead.planned_length, state=state, last=last
    )
    for row, memory in enumerate(memories):
        memory.length += tokens.shape[1]
        # A view would keep the whole batch's state alive.
        memory.state = {name: each[row : row + 1].clone() for name, each in state.items()}
    return logits


@dataclass(eq=False)
class MixerMemory(Memory):
    """A memory of whatever the mixers keep by themselves, be it keys and values or a recurrent state."""

    model: LanguageModel
    cache: Cache

    @classmethod
    def after(cls, model: LanguageModel, tokens: Tensor, room: int) -> Self:
        memory = cls(model, Cache(len(tokens) + room))
        for chunk in tokens.split(CHUNK):
            memory.feed(chunk)
        return memory

    @classmethod
    @torch.inference_mode()
    def feed_batch(
        cls, memories: Sequence[Self], tokens: Sequence[Tensor], last: int = 1, *, is_question: bool = False
    ) -> list[Tensor]:
        """The mixers' caches take no sequences of different lengths, so these go one by one."""
        return [
            memory.model(own[None], Context(cache=memory.cache, length=memory.cache.length), last)[0]
            for memory, own in zip(memories, tokens, strict=True)
        ]

    def fork(self) -> Self:
        return replace(self, cache=self.cache.fork())

    def storage(self) -> list[Storage]:
        return [{"kv": [leaf for leaf in tree_leaves([*self.cache.states.values()]) if isinstance(leaf, Tensor)]}]
