"""Memory policies on SmolLM2-135M, beside its full cache. The prefills take minutes."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any, cast

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

from benchmarks.measure import LIMIT, Row, race, timed
from benchmarks.training import build
from lcx.data.text.reference import python_reference
from lcx.generation.prompt_format import PromptFormat
from lcx.memory import KVzip, Retrieval, attached
from lcx.memory.policy import Policy
from lcx.memory.prefill import Prefill
from lcx.models.pretrained import Pretrained

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHORT = 512
LONG = 6000
REPLY = 32
BATCH = 8
ROUNDS = 3
ROOM = 64


def prose(prompt_format: PromptFormat, length: int) -> Tensor:
    """So many tokens, of a chat's header and then of text."""
    tokens = prompt_format.opening + prompt_format.encode(" ".join(python_reference().split())[: 8 * length])
    return torch.tensor(tokens[:length])


def read_prose(policy: Policy, length: int) -> Prefill:
    model = cast(Pretrained, build("+experiment=longqa/quick").task.model)
    prompt_format = PromptFormat.of(model.tokenizer, chat=True)
    tokens = prose(prompt_format, length)
    return policy.prefill(model, tokens, room=ROOM, protected=len(prompt_format.opening), prompt_format=prompt_format)


@torch.inference_mode()
def kvzip() -> Iterator[Row]:
    """KVzip at 30% around `generate`, beside stock transformers with its own cache. Both are in float32."""
    stock, model = (AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32) for _ in range(2))
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    prompt_format = PromptFormat.of(tokenizer, chat=True)
    with attached(model, KVzip(keep=0.3), tokenizer) as memory:
        for length in (SHORT, LONG):
            context = prose(prompt_format, length)
            memory.read(context, protected=len(prompt_format.opening))
            stock(context[None], cache=(cache := DynamicCache()), logits_to_keep=1)
            full = sum(layer.keys.nbytes + layer.values.nbytes for layer in cache.layers)
            case = f"SmolLM2-135M's KV cache of {length:,} tokens, under KVzip at 30%"
            yield Row(case, "transformers", memory.held().device, full, 1 / 0.33, "B")
        yield from _speeds(model, stock, cache, context)


def _speeds(model: Any, stock: Any, cache: Any, context: Tensor) -> Iterator[Row]:
    """Seconds for each token written. Every prompt is the context and one more token, which differs by row."""
    prompts = torch.cat([context.expand(BATCH, -1), 1000 + torch.arange(BATCH)[:, None]], 1)

    def per_token(network: Any, rows: int, **options: Any) -> float:
        options |= {"attention_mask": torch.ones_like(prompts[:rows]), "do_sample": False, "eos_token_id": None}
        return timed(lambda: network.generate(prompts[:rows], max_new_tokens=REPLY, **options))() / (rows * REPLY)

    against_stock = race(lambda: per_token(model, 1), lambda: per_token(stock, 1, cache=deepcopy(cache)), ROUNDS)
    yield Row("A token of `generate` after the longer context", "transformers", *against_stock, 1.5)
    in_batch = race(lambda: per_token(model, BATCH), lambda: per_token(model, 1), ROUNDS)
    yield Row(f"The same token in a batch of {BATCH}", "a batch of one", *in_batch, 3)


@torch.inference_mode()
def graphs() -> Iterator[Row]:
    read = read_prose(policy := Retrieval(), 4096)
    seconds = timed(lambda: policy.compress(read))()
    yield Row("Building RetrievalAttention's 270 graphs for SmolLM2-135M at 4,096 tokens", LIMIT, seconds, 120, 1)
