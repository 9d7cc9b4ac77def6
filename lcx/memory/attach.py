"""A policy around a user's own `model.generate`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lcx.core.errors import UserError
from lcx.core.extras import library
from lcx.generation.prompt_format import PromptFormat
from lcx.generation.thinking import with_thinking
from lcx.memory import saved
from lcx.memory.memory import PolicyMemory
from lcx.memory.policy import Policy
from lcx.memory.storage import BytesHeld
from lcx.models.pretrained.routed import Routed
from lcx.models.pretrained.survey import UnsupportedError

ROOM = 64  # the tokens that are expected to follow a context
PADDING = -1
NO_CONTEXT = "There is no context yet. Call read or load first."


@contextmanager
def attached(
    model: Any, policy: Policy, tokenizer: Any = None, thinking: bool | None = False
) -> Iterator["Attachment"]:
    """A context manager within which `model.generate` keeps its KV cache under a memory policy.

    Args:
        model: A causal language model from the transformers library.
        policy: The memory policy, which decides what the cache keeps and reads.
        tokenizer: The model's tokenizer. Only a policy that prompts the model needs it, as KVzip does.
        thinking: Whether a reasoning model may think about that prompt. None leaves it to the chat template.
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


class _Context(NamedTuple):
    memory: PolicyMemory
    tokens: Tensor


class _Batch(NamedTuple):
    memories: list[PolicyMemory]
    tokens: Tensor
    """All that they have read, [rows, length], with `PADDING` where a row has none."""


class Attachment:
    """The object that `attached` yields, which holds a compressed context for later calls of `generate`.

    A prompt that starts with the context reuses its cache. Any other prompt is compressed on its own, except for its
    last token.
    """

    def __init__(self, network: Any, policy: Policy, prompt_format: PromptFormat | None) -> None:
        try:
            self._model = Routed(network, network.forward)  # as it is now, before `attached` replaces it
        except UnsupportedError as error:
            raise UserError(f"This architecture {error}, so a memory policy cannot take its attention over.") from error
        self._device = network.device
        self._policy = policy
        self._format = prompt_format
        self._context: _Context | None = None
        self._batch: _Batch | None = None

    def read(self, tokens: Tensor | Sequence[int], protected: int = 0) -> None:
        """Compress a context of token ids before any question is known. KVzip keeps the first `protected` tokens."""
        if isinstance(tokens, str | Mapping):
            raise UserError("read takes token ids. Give it tokenizer.encode(text).")
        tokens = torch.as_tensor(tokens, device=self._device)
        if tokens.ndim > 1 and len(tokens) > 1:
            raise UserError("read takes one context. Prompts with different contexts go straight to generate.")
        self._context = self._batch = None
        tokens = tokens.flatten().clone()
        self._context = _Context(self._compressed(tokens, protected), tokens)

    def held(self) -> BytesHeld:
        """Return the bytes that the caches of the context and the latest batch hold. Shared memory counts once."""
        return BytesHeld.of(part for memory in self._memories() for part in memory.storage())

    def peak_bytes(self) -> int:
        """Return the most bytes that one context's or prompt's cache held on the device during its compression."""
        return max(memory.peak_bytes for memory in self._memories())

    @torch.inference_mode()
    def save(self, path: str | Path) -> None:
        """Save the compressed context to a file."""
        if self._context is None:
            raise UserError(NO_CONTEXT)
        saved.save(*self._context, Path(path))

    @torch.inference_mode()
    def load(self, path: str | Path) -> None:
        """Load a compressed context that `save` wrote, in place of calling `read`."""
        memory, tokens = saved.load(self._model, Path(path), self._device, ROOM)
        self._context = _Context(self._ready_for_batches(memory), tokens)
        self._batch = None

    def forward(self, input_ids: Tensor | None = None, attention_mask: Tensor | None = None, **options: Any) -> Any:
        if input_ids is None or options.get("use_cache"):
            raise UserError("Under a memory policy, give the model input_ids, and leave out use_cache.")
        if options.get("labels") is not None:
            raise UserError("Under a memory policy the model gives only the next token's logits, and so no loss.")
        tokens = input_ids.clone() if attention_mask is None else input_ids.masked_fill(attention_mask == 0, PADDING)
        tokens = torch.atleast_2d(tokens)
        before, self._batch = self._batch, None  # in case the step is interrupted
        memories = self._continued(before, tokens) if before else None
        del before
        if memories is None:
            memories, logits = self._started(tokens)
        else:
            logits = PolicyMemory.feed_batch(memories, tokens[:, -1:].unbind())
        self._batch = _Batch(memories, tokens)
        return library("transformers.modeling_outputs").CausalLMOutputWithPast(logits=torch.stack(logits).clone())

    def _continued(self, before: _Batch, tokens: Tensor) -> list[PolicyMemory] | None:
        """A memory for each row, if each is an earlier row with one more token, as within one call of `generate`."""
        parents = _parents(before.tokens, tokens)
        if parents is None:
            return None
        memories = _one_for_each_row([before.memories[parent] for parent in parents])
        for row, memory in enumerate(memories):
            if self._outgrows_its_rotation(memory, memory.length + 1):
                memories[row] = self._compressed(tokens[row][tokens[row] != PADDING][:-1], 0)
        return memories

    def _started(self, tokens: Tensor) -> tuple[list[PolicyMemory], list[Tensor]]:
        """A memory for each row, and its logits. Equal prompts, as under `num_return_sequences`, are read once."""
        if (tokens[:, -1] == PADDING).any():
            raise UserError('A batch must be padded on the left. Set tokenizer.padding_side = "left".')
        distinct, places = tokens.unique(dim=0, return_inverse=True)
        prompts = [row[row != PADDING] for row in distinct]
        memories = [self._before_the_question(prompt) for prompt in prompts]
        questions = [prompt[memory.length :] for prompt, memory in zip(prompts, memories, strict=True)]
        logits = PolicyMemory.feed_batch(memories, questions, is_question=True)
        rows = _one_for_each_row([memories[place] for place in places.tolist()])
        return rows, [logits[place] for place in places.tolist()]

    def _before_the_question(self, prompt: Tensor) -> PolicyMemory:
        if self._context is not None:
            memory, tokens = self._context
            leads_to_it = len(tokens) < len(prompt) and torch.equal(tokens, prompt[: len(tokens)])
            if leads_to_it and not self._outgrows_its_rotation(memory, len(prompt)):
                return memory.fork()
        return self._compressed(prompt[:-1], 0)

    def _outgrows_its_rotation(self, memory: PolicyMemory, length: int) -> bool:
        """Whether the keys were rotated for a short sequence, and the model rotates one of this length otherwise."""
        window = self._model.window
        return bool(window and memory.planned_length and memory.planned_length <= window < length)

    def _compressed(self, tokens: Tensor, protected: int) -> PolicyMemory:
        if not 0 <= protected <= len(tokens) or not len(tokens):
            raise UserError("A context needs at least one token, and no fewer than are protected.")
        memory = self._policy.read(self._model, tokens, room=ROOM, protected=protected, prompt_format=self._format)
        return self._ready_for_batches(memory)

    def _ready_for_batches(self, memory: PolicyMemory) -> PolicyMemory:
        """Rows share a pass only if they are rotated for one length, which to most models is all the same."""
        return memory if self._model.stretching else replace(memory, planned_length=None)

    def _memories(self) -> list[PolicyMemory]:
        memories = ([self._context.memory] if self._context else []) + (self._batch.memories if self._batch else [])
        if not memories:
            raise UserError(NO_CONTEXT)
        return memories


def _parents(before: Tensor, tokens: Tensor) -> list[int] | None:
    """For each row of `tokens`, a row of `before` that it extends by one token. None if some row has no such parent."""
    if tokens.shape[1] != before.shape[1] + 1:
        return None
    extends = tokens[:, -1] != PADDING
    if len(tokens) == len(before) and ((tokens[:, :-1] == before).all(1) & extends).all():
        return list(range(len(tokens)))
    # Beam search goes on from some rows several times, and from others not at all.
    is_parent = torch.stack([(row[:-1] == before).all(1) for row in tokens]) & extends[:, None]
    found = is_parent.tolist()
    return [own.index(True) for own in found] if all(map(any, found)) else None


def _one_for_each_row(sources: Sequence[PolicyMemory]) -> list[PolicyMemory]:
    """The memories, with a fork wherever one is wanted again."""
    return [each.fork() if each in sources[:row] else each for row, each in enumerate(sources)]
