"""Scoring probes behind a cached prompt, beside a plain pass for each."""

from collections.abc import Iterator
from typing import cast

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM

from benchmarks.measure import Row, timed
from benchmarks.training import build
from lcx.data.labelled.spec import Texts
from lcx.tasks.icl.prefix_cache import PrefixCache
from lcx.tasks.icl.task import Ordering

PROBES = 32


@torch.inference_mode()
def packed_against_plain() -> Iterator[Row]:
    """At 50 shots of TREC. The packed time includes tokenising, and reading the prompt. The rival takes a minute."""
    job = build("+experiment=icl/trec", "task.method=random")
    task, texts = cast(Ordering, job.task), cast(Texts, job.data.items("val")).examples.texts[:PROBES]
    blocks, labels = [list(zip(task.spec.texts, task.spec.labels, strict=True))], task.prompter.labels
    stock = AutoModelForCausalLM.from_pretrained(task.model.name, dtype=torch.float32)
    (shared,), tails = task.prompter.prompt(blocks, texts)
    found: dict[str, Tensor] = {}

    def packed() -> None:
        prefixes, prompt = (
            PrefixCache(task.model, task.device, task.spec.length, task.pack),
            task.prompter.prompt(blocks, texts),
        )
        found["packed"] = prefixes.log_probabilities(prefixes.read(prompt.pieces), prompt.tails, labels)

    def plain() -> None:
        logits = [stock(torch.tensor([shared + tail]), logits_to_keep=1, use_cache=False).logits[0] for tail in tails]
        found["plain"] = torch.cat(logits).log_softmax(-1)[:, [token for (token,) in labels]]

    packed()
    before, theirs, after = timed(packed)(), timed(plain)(), timed(packed)()
    if (gap := float((found["packed"] - found["plain"]).abs().max())) > 1e-3:
        raise AssertionError(f"The log-probabilities differ by {gap:.1e}.")
    own = sum(map(len, tails))
    allowed = (PROBES * len(shared) + own) / (len(shared) + own)
    case = f"{PROBES} probes, equal to {gap:.0e}; tokens allow {allowed:.1f}x"
    yield Row(case, "transformers", (before + after) / 2, theirs, 15)
