"""Scoring probes behind a cached prompt, beside a plain pass for each; and skipping labels."""

from collections.abc import Iterator
from typing import cast

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModelForCausalLM

from benchmarks.measure import Row, timed
from benchmarks.training import build
from lcx.core.result_cache import ResultCache
from lcx.data.labelled.spec import Texts
from lcx.models.pretrained import Pretrained
from lcx.tasks.icl.evaluation import PromptEvaluator
from lcx.tasks.icl.reader import LanguageModelReader
from lcx.tasks.icl.rows import taken
from lcx.tasks.icl.task import Ordering

PROBES = 32
QUESTIONS = 24


@torch.inference_mode()
def packed_against_plain() -> Iterator[Row]:
    """At 50 shots of TREC. The packed time includes tokenising, and reading the prompt. The rival takes a minute."""
    job = build("+experiment=icl/trec", "task.method=random")
    task, texts = cast(Ordering, job.task), cast(Texts, job.data.items("val")).examples.texts[:PROBES]
    blocks, labels = [list(zip(task.spec.texts, task.spec.labels, strict=True))], task.prompter.labels
    model = task.model
    assert isinstance(model, Pretrained)
    stock = AutoModelForCausalLM.from_pretrained(task.model.name, dtype=torch.float32)
    (shared,), tails = task.prompter.prompt(blocks, texts)
    found: dict[str, Tensor] = {}

    def packed() -> None:
        reader = LanguageModelReader(model, task.prompter, length=task.spec.length, pack=task.pack, skip_labels=False)
        found["packed"] = torch.from_numpy(reader.ask([blocks], texts))

    def plain() -> None:
        logits = [stock(torch.tensor([shared + tail]), logits_to_keep=1, use_cache=False).logits[0] for tail in tails]
        found["plain"] = torch.cat(logits).log_softmax(-1)[:, [token for (token,) in labels]]

    packed()
    before, theirs, after = timed(packed)(), timed(plain)(), timed(packed)()
    if (gap := float((found["packed"] - found["plain"]).abs().max())) > 1e-3:
        raise AssertionError(f"The log-probabilities differ by {gap:.1e}.")
    own = sum(map(len, tails))
    allowed = (PROBES * len(shared) + own) / (len(shared) + own)
    case = f"{PROBES} texts scored after 50 demonstrations (equal to {gap:.0e}; {allowed:.0f} times fewer tokens)"
    yield Row(case, "transformers, a pass for each", (before + after) / 2, theirs, 15)


def skipped_against_whole() -> Iterator[Row]:
    """Banking77's names behind one demonstration of each, calibrated. The prompt is read beforehand."""
    job = build("task=icl", "data=banking77", "task.method=random")
    task = job.task
    assert isinstance(task, Ordering)
    assert isinstance(task.model, Pretrained)
    texts = job.data.items("val").examples.texts[:QUESTIONS]
    shown = taken(task.drawn, np.random.default_rng(0).permutation(len(task.drawn.texts)).tolist())
    prompts = [[list(zip(*shown, strict=True))]]
    reader = LanguageModelReader(task.model, task.prompter, length=task.spec.length, pack=task.pack, skip_labels=True)
    evaluator = PromptEvaluator(reader, len(task.spec.classes), ResultCache())
    calibration = evaluator.calibration(prompts, taken(job.data.items("train").spare, range(PROBES)))
    found = []

    def ask(offsets: np.ndarray | None) -> float:
        return timed(lambda: found.append(calibration(evaluator.answers(prompts, texts, offsets))))()

    skipping = ask(np.array(calibration.offsets))
    whole = ask(None)
    if (found[0].argmax(1) != found[1].argmax(1)).any():
        raise AssertionError("Skipping labels has changed a prediction.")
    gap = np.abs(np.exp(found[0].max(1)) - np.exp(found[1].max(1))).mean()
    case = f"{QUESTIONS} texts with 77 labels, skipping those that cannot win (probabilities move by {gap:.2f})"
    yield Row(case, "no skipping", skipping, whole, None)
