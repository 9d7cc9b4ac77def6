"""KVzip."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Literal
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.core.errors import UserError
from lcx.core.options import Count
from lcx.data.text.reference import python_reference
from lcx.generation.model import LanguageModel, PretrainedModel
from lcx.generation.prompt_format import PromptFormat
from lcx.kernels.attention import attention, key_weights, merge
from lcx.memory.prefill import LayerPrefill, Prefill, run
from lcx.memory.scoring import ScoringPolicy
from lcx.memory.store import Rules
from lcx.models.pretrained.routed import Routed

REPEAT = "\n\nWrite out the text above, word for word."
GO_ON = "\n\nWrite out the text above, going on from: "
ANCHOR = 8  # tokens, as are the next two
SHORTEST_CHUNK = 64
INSTRUCTION = 80


class KVzip(ScoringPolicy):
    """Kim et al., "KVzip: Query-Agnostic KV Cache Compression with Context Reconstruction", NeurIPS 2025,
    arXiv 2505.23416.

    The model is made to repeat the context, and the pairs to which it then attends most are kept. As in the authors'
    code, the protected prefix is in the scores' softmax, and is kept beside the budget. We rank in float32 and keep
    exactly the budget, where they cut at a threshold. Whole heads are scored on Python's reference, not on a book.
    """

    chunk: Count = 2000
    ranking: Literal["global", "per_layer", "per_head", "whole_heads"] = "global"

    headroom = INSTRUCTION + SHORTEST_CHUNK

    def queries_needed(self, length: int) -> int:
        return 0

    def score(self, layer: LayerPrefill) -> Tensor:
        """One repetition of the context scores all layers, so its result is kept for the others."""
        prefill = layer.prefill
        if prefill.prompt_format is None:
            raise UserError("KVzip asks the model to repeat its context, and so needs the tokenizer.")
        subject = prefill.model if self.ranking == "whole_heads" else prefill
        if subject not in self._scores:
            score_all = self._score_heads if self.ranking == "whole_heads" else self._score_tokens
            self._scores[subject] = score_all(prefill, prefill.prompt_format)
        scores = self._scores[subject][layer.index].expand(-1, prefill.length - prefill.protected)
        return F.pad(scores, (prefill.protected, 0), value=torch.inf)

    def select(self, scores: Sequence[Tensor], prefill: Prefill) -> list[Tensor]:
        device = scores[0].device  # under a device map, the layers lie on several
        kept = self.survivors(torch.stack([each[:, prefill.protected :].to(device) for each in scores]))
        return list(F.pad(kept, (prefill.protected, 0), value=True))

    def survivors(self, scores: Tensor) -> Tensor:
        """The mask of the pairs that are kept. It and `scores` are [layers, heads, tokens]."""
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
    def _scores(self) -> WeakKeyDictionary[Prefill | LanguageModel, list[Tensor]]:
        return WeakKeyDictionary()

    def _score_heads(self, prefill: Prefill, prompt_format: PromptFormat) -> list[Tensor]:
        """For each layer, [key heads, 1]: a head's highest score on a sample text."""
        text = prompt_format.encode(python_reference()[: 10 * self.chunk])[: min(self.chunk, _window(prefill) // 3)]
        tokens = prefill.tokens.new_tensor(prompt_format.opening + text)
        sample = self.prefill(prefill.model, tokens, room=0, protected=len(prompt_format.opening))
        return [each.amax(1, keepdim=True) for each in self._score_tokens(sample, prompt_format)]

    def _score_tokens(self, prefill: Prefill, prompt_format: PromptFormat) -> list[Tensor]:
        """For each layer, [key heads, tokens after the protected ones]."""
        size = min(self.chunk, max(SHORTEST_CHUNK, _window(prefill) - prefill.length - INSTRUCTION))
        by_chunk = [[layer.keys[:, :0, 0].float() for layer in prefill.layers]]
        for start in range(prefill.protected, prefill.length, size):
            anchor = prefill.tokens[max(prefill.protected, start - ANCHOR) : start].tolist()
            instruction = prompt_format.encode(GO_ON if anchor else REPEAT) + anchor + prompt_format.generation_prompt
            chunk = slice(start, min(start + size, prefill.length))
            by_chunk.append(score_chunk(prefill, prefill.tokens.new_tensor(instruction), chunk))
        return [torch.cat(layer, 1) for layer in zip(*by_chunk, strict=True)]


def score_chunk(prefill: Prefill, instruction: Tensor, chunk: slice) -> list[Tensor]:
    """The most that each of the chunk's pairs receives, in a softmax over the prefix, the chunk and the repetition."""
    scores = []
    tokens = torch.cat([instruction, prefill.tokens[chunk]])

    def for_layer(index: int, q: Tensor, k: Tensor, v: Tensor, rules: Rules) -> Tensor:
        q = q[None]
        keys, values, positions = prefill.stores[index].even()
        own_positions = prefill.length + torch.arange(len(tokens), device=q.device)

        def rules_for(part: slice) -> Rules:
            return rules | {"q_positions": own_positions, "k_positions": positions[0, part]}

        def over(part: slice) -> tuple[Tensor, Tensor]:
            return attention(q, keys[None, :, part], values[None, :, part], **rules_for(part))

        own = attention(q, k[None], v[None], **rules, q_positions=own_positions, k_positions=own_positions)
        near = merge([own, over(slice(prefill.protected)), over(chunk)])
        peaks = key_weights(q, keys[None, :, chunk], near[1], **rules_for(chunk))[0]
        scores.append(peaks[0].unflatten(0, (len(keys), -1)).amax(1))
        return merge([near, over(slice(prefill.protected, chunk.start)), over(slice(chunk.stop, None))])[0][0]

    run(prefill.model, tokens, prefill.length, prefill.length + prefill.room, 1, for_layer)
    return scores


def _window(prefill: Prefill) -> int:
    """The positions that the model has, under the rotation with which it read this context."""
    model = prefill.model
    if not isinstance(model, PretrainedModel | Routed) or not model.window:
        return 2**31
    return model.window if prefill.length + prefill.room <= model.window else model.longest or model.window
