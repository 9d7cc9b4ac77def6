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
from lcx.memory.passes import run
from lcx.memory.prefill import LayerPrefill, Prefill, attend_to_earlier
from lcx.memory.scoring import ScoringPolicy
from lcx.memory.store import Rules, without_sink_logits
from lcx.models.pretrained.routed import Routed

REPEAT = "\n\nWrite out the text above, word for word."
GO_ON = "\n\nWrite out the text above, going on from: "
ANCHOR = 8  # tokens, as are the next two
SHORTEST_CHUNK = 64
INSTRUCTION = 80


class KVzip(ScoringPolicy):
    """Kim et al., "KVzip: Query-Agnostic KV Cache Compression with Context Reconstruction", NeurIPS 2025,
    arXiv 2505.23416.

    The model is prompted to repeat the context, and the keys and values to which it then attends most are kept. As in
    the authors' code, the protected first tokens take part in the scores' softmax and are all kept. By default they
    count towards the budget, which they do not in that code. lcx ranks in float32 and keeps exactly the budget, where
    the authors cut at a threshold. `ranking="whole_heads"` scores the heads on Python's reference, not on a book.
    """

    chunk: Count = 2000
    ranking: Literal["global", "per_layer", "per_head", "whole_heads"] = "global"
    prefix: Literal["within", "beside"] = "within"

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
        text_scores = torch.stack([each[:, prefill.protected :].to(device) for each in scores])
        kept = self.survivors(text_scores, prefill.protected)
        return list(F.pad(kept, (prefill.protected, 0), value=True))

    def device_bytes(self, layer: LayerPrefill) -> int:
        protected = layer.prefill.protected
        count = protected + math.ceil(self._text_budget(layer.prefill.length - protected, protected) - 1e-9)
        return ScoringPolicy.device_bytes(self.with_options(tokens=max(1, count)), layer)

    def survivors(self, scores: Tensor, protected: int = 0) -> Tensor:
        """The mask of the pairs kept behind so many protected ones. It and `scores` are [layers, heads, tokens]."""
        if not (length := scores.shape[2]):
            return scores.bool()
        rivals = {"per_head": scores, "per_layer": scores.flatten(1), "whole_heads": scores[..., 0].flatten()}
        ranked = rivals.get(self.ranking, scores.flatten())
        share = self._text_budget(length, protected) / length
        order = ranked.argsort(dim=-1, descending=True, stable=True)
        winners = order[..., : math.floor(share * ranked.shape[-1] + 1e-9)]
        kept = torch.zeros_like(ranked, dtype=torch.bool).scatter_(-1, winners, True)
        return kept.view(*scores.shape[:2], -1).expand_as(scores)

    def _text_budget(self, length: int, protected: int) -> float:
        """How many of the `length` tokens behind the protected ones a head keeps, on average."""
        counted = protected if self.prefix == "within" else 0
        return min(length, max(0, (self.tokens or self.kept_share * (length + counted)) - counted))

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
        size = min(self.chunk, max(SHORTEST_CHUNK, _window(prefill) - prefill.end - INSTRUCTION))
        text_start = prefill.start + prefill.protected if prefill.protected else 0
        by_chunk = [[layer.keys[:, :0, 0].float() for layer in prefill.layers]]
        for start in range(prefill.protected, prefill.length, size):
            end = prefill.start + start
            anchor = prefill.context[max(text_start, end - ANCHOR) : end].tolist()
            instruction = prompt_format.encode(GO_ON if anchor else REPEAT) + anchor + prompt_format.generation_prompt
            chunk = slice(start, min(start + size, prefill.length))
            by_chunk.append(score_chunk(prefill, prefill.tokens.new_tensor(instruction), chunk))
        return [torch.cat(layer, 1) for layer in zip(*by_chunk, strict=True)]


def score_chunk(prefill: Prefill, instruction: Tensor, chunk: slice) -> list[Tensor]:
    """The most that each of the chunk's pairs receives, in a softmax over the prefix, the chunk and the repetition.

    Where the context is read in parts, what is kept of the earlier ones stands in for the prefix, which is among that.
    """
    scores = []
    tokens = torch.cat([instruction, prefill.tokens[chunk]])

    def for_layer(index: int, q: Tensor, k: Tensor, v: Tensor, rules: Rules) -> Tensor:
        keys, values, positions = prefill.stores[index].even()
        own_positions = prefill.end + torch.arange(len(tokens), device=q.device)

        def rules_for(part: slice) -> Rules:
            return without_sink_logits(rules) | {"q_positions": own_positions, "k_positions": positions[0, part]}

        def over(part: slice) -> tuple[Tensor, Tensor]:
            return attention(q, keys[None, :, part], values[None, :, part], **rules_for(part))

        own = attention(q, k, v, **rules, q_positions=own_positions, k_positions=own_positions)
        earlier = [attend_to_earlier(prefill.earlier.layers[index], q, own_positions)] if prefill.earlier else []
        near = merge([own, *earlier, over(slice(prefill.protected)), over(chunk)])
        peaks = key_weights(q, keys[None, :, chunk], near[1], **rules_for(chunk))[0]
        scores.append(peaks[0].unflatten(0, (len(keys), -1)).amax(1))
        return merge([near, over(slice(prefill.protected, chunk.start)), over(slice(chunk.stop, None))])[0]

    # Every chunk is repeated straight behind the context, so each starts from the same recurrent state.
    run(
        prefill.model, tokens[None], for_layer, firsts=[prefill.end], length=prefill.planned_length, state=prefill.state
    )
    return scores


def _window(prefill: Prefill) -> int:
    """The positions that the model has, under the rotation with which it read this context."""
    model = prefill.model
    if not isinstance(model, PretrainedModel | Routed) or not model.window:
        return 2**31
    return model.window if prefill.planned_length <= model.window else model.longest or model.window
