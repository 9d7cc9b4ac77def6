"""Continuing a prompt, one token at a time, from the mixers' cached state."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from lcx.core.files import atomically
from lcx.core.mixer import Cache, Context


@dataclass(frozen=True)
class Prompts:
    texts: list[str]


@torch.no_grad()
def continue_tokens(model: nn.Module, prompt: Tensor, count: int, temperature: float, end: int | None) -> list[int]:
    """Up to `count` tokens after `prompt`, [length], or fewer if the document ends. Temperature 0 is greedy."""
    ctx, unread, written = Context(cache=Cache(len(prompt) + count)), prompt[None], []
    for _ in range(count):
        logits = model(unread, ctx, 1)[:, 0].double()
        if temperature:
            unread = torch.multinomial(((logits - logits.max()) / temperature).softmax(-1), 1)
        else:
            unread = logits.argmax(-1, keepdim=True)
        if (token := int(unread)) == end:
            break
        written.append(token)
    return written


def write_continuations(pairs: Iterable[tuple[str, str]], output: Path) -> None:
    """JSON lines keep each prompt apart from its continuation. Plain text joins them, with a blank line between two."""
    with atomically(output) as draft, draft.open("w", encoding="utf-8") as file:
        for number, (prompt, continuation) in enumerate(pairs):
            if output.suffix.lower() == ".jsonl":
                file.write(json.dumps({"prompt": prompt, "continuation": continuation}, ensure_ascii=False) + "\n")
            else:
                file.write("\n\n" * bool(number) + prompt + continuation)
