"""A policy around a user's own `model.generate`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lcx.core.errors import UserError
from lcx.core.extras import library
from lcx.generation.prompt_format import PromptFormat
from lcx.generation.thinking import with_thinking
from lcx.memory import saved
from lcx.memory.layer import BytesHeld
from lcx.memory.memory import PolicyMemory
from lcx.memory.policy import Policy
from lcx.models.pretrained.routed import Routed
from lcx.models.pretrained.survey import UnsupportedError

ROOM = 64


@contextmanager
def attached(
    model: Any, policy: Policy, tokenizer: Any = None, thinking: bool | None = False
) -> Iterator["Attachment"]:
    """Inside, `model.generate` runs on the policy's memory.

    Args:
        model: A causal language model of transformers.
        policy: What its cache keeps and reads.
        tokenizer: For a policy that puts words to the model, as KVzip does.
        thinking: Whether the chat template lets the model think about those words. None leaves it to the template.
    """
    own_forward = vars(model).get("forward")
    config = model.generation_config
    implementation = model.config._attn_implementation
    uses_cache = config.use_cache
    try:
        attachment = Attachment(
            model, policy, tokenizer and PromptFormat.of(with_thinking(tokenizer, thinking), chat=True)
        )
        # Without a cache, generate passes the whole sequence at each step, and we go on from what we have seen of it.
        config.use_cache = False
        model.forward = wraps(model.forward)(lambda *given, **named: attachment.forward(*given, **named))
        yield attachment
    finally:
        vars(model).pop("forward", None)
        vars(model).update({"forward": own_forward} if own_forward else {})
        config.use_cache = uses_cache
        model.set_attn_implementation(implementation)


class Attachment:
    """A prompt that starts with the context shares its memory. Any other is compressed itself, but for one token."""

    def __init__(self, network: Any, policy: Policy, prompt_format: PromptFormat | None) -> None:
        try:
            self._model = Routed(network, network.forward)  # as it is now, before `attached` replaces it
        except UnsupportedError as error:
            raise UserError(f"This architecture {error}, so a memory policy cannot take its attention over.") from error
        self._device = network.device
        self._policy = policy
        self._format = prompt_format
        self._context: tuple[PolicyMemory, Tensor] | None = None
        self._current: tuple[PolicyMemory, Tensor] | None = None

    def read(self, tokens: Tensor | Sequence[int], protected: int = 0) -> None:
        """Compress a context before any question is known. KVzip keeps all of its first `protected` tokens."""
        if isinstance(tokens, str | Mapping):
            raise UserError("read takes token ids. Give it tokenizer.encode(text).")
        self._context = self._current = None
        self._context = self._compressed(_one_sequence(torch.as_tensor(tokens, device=self._device)), protected)

    def held(self) -> BytesHeld:
        return self._require(self._current or self._context)[0].held()

    @torch.inference_mode()
    def save(self, path: str | Path) -> None:
        saved.save(*self._require(self._context), Path(path))

    @torch.inference_mode()
    def load(self, path: str | Path) -> None:
        self._context = saved.load(self._model, Path(path), self._device, ROOM)
        self._current = None

    def forward(self, input_ids: Tensor | None = None, attention_mask: Tensor | None = None, **options: Any) -> Any:
        if input_ids is None or options.get("use_cache") or (attention_mask is not None and not attention_mask.all()):
            raise UserError("Under a memory policy, give the model input_ids with no padding, and leave out use_cache.")
        if options.get("labels") is not None:
            raise UserError("Under a memory policy the model gives only the next token's logits, and so no loss.")
        tokens = _one_sequence(input_ids)
        if not _leads_to(self._current, tokens, step=True):
            context = self._context if _leads_to(self._context, tokens) else None
            self._current = (context[0].fork(), context[1]) if context else self._compressed(tokens[:-1], 0)
        if self._outgrows_its_rotation(self._require(self._current)[0], len(tokens)):
            self._current = self._compressed(tokens[:-1], 0)
        memory, seen = self._require(self._current)
        self._current = None  # in case the step is interrupted
        logits = memory.feed(tokens[len(seen) :])
        self._current = memory, tokens
        return library("transformers.modeling_outputs").CausalLMOutputWithPast(logits=logits[None].clone())

    def _outgrows_its_rotation(self, memory: PolicyMemory, length: int) -> bool:
        """Whether the keys were rotated for a short sequence, and the model rotates one of this length otherwise."""
        window = self._model.window
        return bool(self._model.stretching and window and memory.planned_length <= window < length)

    def _compressed(self, tokens: Tensor, protected: int) -> tuple[PolicyMemory, Tensor]:
        if not 0 <= protected <= len(tokens) or not len(tokens):
            raise UserError("A context needs at least one token, and no fewer than are protected.")
        prefill = self._policy.prefill(self._model, tokens, room=ROOM, protected=protected, prompt_format=self._format)
        return self._policy.compress(prefill), tokens

    def _require(self, state: tuple[PolicyMemory, Tensor] | None) -> tuple[PolicyMemory, Tensor]:
        if state is None:
            raise UserError("There is no context yet. Call read or load first.")
        return state


def _one_sequence(tokens: Tensor) -> Tensor:
    if tokens.ndim > 1 and len(tokens) > 1:
        raise UserError("A memory policy follows one sequence at a time: no batches, and no beam search.")
    return tokens.flatten().clone()


def _leads_to(state: tuple[PolicyMemory, Tensor] | None, tokens: Tensor, *, step: bool = False) -> bool:
    """Whether `tokens` continue the state's. With `step`, by a single token, as within one call of `generate`."""
    if state is None or not (len(state[1]) + 1 == len(tokens) if step else len(state[1]) < len(tokens)):
        return False
    return torch.equal(state[1], tokens[: len(state[1])])
