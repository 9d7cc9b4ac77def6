"""KVzip."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Literal
from weakref import WeakKeyDictionary

import torch
from pydantic.dataclasses import dataclass
from torch import Tensor
from torch.nn import functional as F

from lcx.core.errors import UserError
from lcx.core.options import Count
from lcx.data.text.reference import python_reference
from lcx.kernels.attention import attention, key_weights, merge
from lcx.memory.layer import Layer
from lcx.memory.policy import OPTIONS, Policy, Site
from lcx.memory.prefill import LanguageModel, Prefill, run
from lcx.memory.store import Rules
from lcx.memory.voice import Voice

REPEAT, GO_ON = "\n\nWrite out the text above, word for word.", "\n\nWrite out the text above, going on from: "
ANCHOR, SHORTEST_CHUNK, INSTRUCTION = 8, 64, 80  # tokens


@dataclass(**OPTIONS)
class KVzip(Policy):
    """Kim et al., "KVzip: Query-Agnostic KV Cache Compression with Context Reconstruction", NeurIPS 2025,
    arXiv 2505.23416.

    The model is made to repeat the context, and the pairs to which it then attends most are kept. As in the authors'
    code, the protected prefix is in the scores' softmax, and is kept beside the budget. We rank in float32 and keep
    exactly the budget, where they cut at a threshold. Whole heads are scored on Python's reference, not on a book.
    """

    chunk: Count = 2000
    ranking: Literal["global", "per_layer", "per_head", "whole_heads"] = "global"

    headroom = INSTRUCTION + SHORTEST_CHUNK

    def study(self, read: Prefill) -> list[Tensor]:
        """[key heads, tokens after the prefix]"""
        if read.voice is None:
            raise UserError("KVzip asks the model to repeat its context, and so needs the tokenizer.")
        if self.ranking != "whole_heads":
            return self._scores(read, read.voice)
        if read.model not in self._head_scores:
            text = read.voice.encode(python_reference()[: 10 * self.chunk])[: min(self.chunk, _window(read) // 3)]
            tokens, protected = read.tokens.new_tensor(read.voice.opening + text), len(read.voice.opening)
            sample = self.prefill(read.model, tokens, room=0, protected=protected)
            self._head_scores[read.model] = [each.amax(1, keepdim=True) for each in self._scores(sample, read.voice)]
        return [each.expand(-1, read.length - read.protected) for each in self._head_scores[read.model]]

    def layers(self, sites: Sequence[Site], findings: Sequence[Tensor]) -> list[Layer]:
        kept = self.survivors(torch.stack([each.cpu() for each in findings]))
        kept = F.pad(kept, (sites[0].prefill.protected, 0), value=True)
        return [site.keeping(own.to(site.seen.store.k.device)) for site, own in zip(sites, kept, strict=True)]

    def survivors(self, scores: Tensor) -> Tensor:
        """Both are [layers, heads, tokens]."""
        if not (length := scores.shape[2]):
            return scores.bool()
        rivals = {"per_head": scores, "per_layer": scores.flatten(1), "whole_heads": scores[..., 0].flatten()}
        ranked = rivals.get(self.ranking, scores.flatten())
        share = min(1, self.tokens / length) if self.tokens else self.keep
        order = ranked.argsort(dim=-1, descending=True, stable=True)
        winners = order[..., : math.floor(share * ranked.shape[-1] + 1e-9)]
        kept = torch.zeros_like(ranked, dtype=torch.bool).scatter_(-1, winners, True)
        return kept.view(*scores.shape[:2], -1).expand_as(scores)

    @cached_property
    def _head_scores(self) -> WeakKeyDictionary[LanguageModel, list[Tensor]]:
        return WeakKeyDictionary()

    def _scores(self, read: Prefill, voice: Voice) -> list[Tensor]:
        size = min(self.chunk, max(SHORTEST_CHUNK, _window(read) - read.length - INSTRUCTION))
        by_chunk = [[seen.store.k.new_empty(seen.store.heads, 0).float() for seen in read.layers]]
        for start in range(read.protected, read.length, size):
            anchor = read.tokens[max(read.protected, start - ANCHOR) : start].tolist()
            instruction = voice.encode(GO_ON if anchor else REPEAT) + anchor + voice.handover
            chunk = slice(start, min(start + size, read.length))
            by_chunk.append(score_chunk(read, read.tokens.new_tensor(instruction), chunk))
        return [torch.cat(layer, 1) for layer in zip(*by_chunk, strict=True)]


def score_chunk(read: Prefill, instruction: Tensor, chunk: slice) -> list[Tensor]:
    """The most that each of the chunk's pairs receives, in a softmax over the prefix, the chunk and the repetition."""
    scores, tokens = [], torch.cat([instruction, read.tokens[chunk]])

    def for_layer(number: int, q: Tensor, k: Tensor, v: Tensor, rules: Rules) -> Tensor:
        q, (keys, values, positions) = q[None], read.layers[number].store.even()
        own_positions = read.length + torch.arange(len(tokens), device=q.device)

        def rules_for(part: slice) -> Rules:
            return rules | {"q_positions": own_positions, "k_positions": positions[0, part]}

        def over(part: slice) -> tuple[Tensor, Tensor]:
            return attention(q, keys[None, :, part], values[None, :, part], **rules_for(part))

        own = attention(q, k[None], v[None], **rules, q_positions=own_positions, k_positions=own_positions)
        near = merge([own, over(slice(read.protected)), over(chunk)])
        peaks = key_weights(q, keys[None, :, chunk], near[1], **rules_for(chunk))[0]
        scores.append(peaks[0].unflatten(0, (len(keys), -1)).amax(1))
        return merge([near, over(slice(read.protected, chunk.start)), over(slice(chunk.stop, None))])[0][0]

    run(read.model, tokens, read.length, read.length + read.room, 1, for_layer)
    return scores


def _window(read: Prefill) -> int:
    """The positions that the model has, under the rotation with which it read this context."""
    window = getattr(read.model, "window", None) or 2**31
    return window if read.length + read.room <= window else getattr(read.model, "longest", None) or window
