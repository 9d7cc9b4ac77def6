"""Memory policies on SmolLM2-135M, beside its full cache. The prefills take minutes."""

from collections.abc import Callable, Iterator
from typing import cast

import torch

from benchmarks.measure import Row, race, timed
from benchmarks.training import build
from lcx.data.text.reference import python_reference
from lcx.generation.prompt_format import PromptFormat
from lcx.memory import KVzip, Retrieval
from lcx.memory.memory import PolicyMemory
from lcx.memory.policy import FULL, Policy
from lcx.memory.prefill import Prefill
from lcx.models.pretrained import Pretrained

ROOM = 64


def read_prose(policy: Policy, length: int) -> Prefill:
    model = cast(Pretrained, build("+experiment=longqa/quick").task.model)
    prompt_format = PromptFormat.of(model.tokenizer, chat=True)
    tokens = prompt_format.opening + prompt_format.encode(" ".join(python_reference().split())[: 8 * length])
    return policy.prefill(
        model,
        torch.tensor(tokens[:length]),
        room=ROOM,
        protected=len(prompt_format.opening),
        prompt_format=prompt_format,
    )


@torch.inference_mode()
def kvzip() -> Iterator[Row]:
    """The model's window is too short to repeat 8,000 tokens in, so it is let run past it. That costs only quality."""
    read = read_prose(policy := KVzip(keep=0.3), 8000)
    cast(Pretrained, read.model).window = None
    kept, full = policy.compress(read), FULL.compress(read)
    yield Row("KVzip at 30% of 8,000 tokens: storage", "full cache", kept.held().kv, full.held().kv, 1 / 0.33, "B")

    q, (k, v) = torch.randn(9, 1, 64), torch.randn(2, 3, 1, 64)

    def attention(memory: PolicyMemory) -> Callable[[], float]:
        return timed(lambda: [layer.fork().attend(q, k, v, read.length) for layer in memory.layers])

    def step(memory: PolicyMemory) -> Callable[[], float]:
        return timed(lambda: memory.fork().feed(read.tokens[-1:]))

    yield Row(
        "The same: a token's attention, in 30 layers", "full cache", *race(attention(kept), attention(full), 40), 2
    )
    yield Row("The same: a whole step", "full cache", *race(step(kept), step(full), 20), None)


@torch.inference_mode()
def graphs() -> Iterator[Row]:
    read = read_prose(policy := Retrieval(), 4096)
    yield Row(
        "RetrievalAttention: 270 graphs at 4,096 tokens", "two minutes", timed(lambda: policy.compress(read))(), 120, 1
    )
