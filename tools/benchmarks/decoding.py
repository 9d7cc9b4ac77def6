"""Generating from the mixers' own cache on SmolLM2-135M, beside stock transformers with its cache."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import torch
from transformers import AutoModelForCausalLM, DynamicCache

from benchmarks.measure import Row, race, timed
from benchmarks.training import build
from lcx.data.text.reference import python_reference
from lcx.memory.memory import MixerMemory

PROMPT = 4096
REPLY = 32


@torch.inference_mode()
def own_cache() -> Iterator[Row]:
    """Each reads the prompt once, untimed. lcx's time includes the copy by which a reply's cache gets its room."""
    model: Any = build("+experiment=longqa/quick").task.model
    stock = AutoModelForCausalLM.from_pretrained(model.name, dtype=torch.float32)
    text = " ".join(python_reference().split())[: 8 * PROMPT]
    prompt = torch.tensor(model.tokenizer.encode(text)[:PROMPT])
    memory = MixerMemory.after(model, prompt[:-1], room=1 + REPLY)
    stock(prompt[None, :-1], cache=(stock_cache := DynamicCache()), logits_to_keep=1)
    replies: dict[str, list[int]] = {}

    def ours() -> None:
        fork = memory.fork()
        replies["lcx"] = fork.generate(fork.feed(prompt[-1:]), REPLY, temperature=0, end_tokens=())

    def stock_reply(cache: DynamicCache) -> None:
        """A bare loop, which is faster than `generate`."""
        token = prompt[None, -1:]
        replies["transformers"] = []
        for _ in range(REPLY):
            token = stock(token, cache=cache).logits.argmax(-1)
            replies["transformers"].append(int(token))

    def theirs() -> float:
        cache = deepcopy(stock_cache)
        return timed(lambda: stock_reply(cache))()

    our_seconds, their_seconds = race(timed(ours), theirs, 3)
    if replies["lcx"] != replies["transformers"]:
        raise AssertionError(f"The replies differ: {replies}")
    case = f"A token of SmolLM2-135M after {len(prompt):,}, from the mixers' own cache"
    yield Row(case, "transformers", our_seconds / REPLY, their_seconds / REPLY, 1)
