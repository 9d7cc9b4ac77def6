"""Loss, bits per byte and recall: at the training length, and on the same targets at every other."""

import math
from collections import defaultdict
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import pandas as pd
import torch
from torch import Tensor

from lcx.core.data import SplitName
from lcx.core.item_scores import ItemScores
from lcx.core.metrics import Directions
from lcx.core.scorer import Scorer
from lcx.tasks.lm import figures
from lcx.tasks.lm.examples import IGNORED, Batch, Examples

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Guesses(NamedTuple):
    """The loss of each target, and whether it was the likeliest token, [batch, targets]."""

    loss: Tensor
    is_right: Tensor


class Output(NamedTuple):
    guesses: Guesses
    probes: dict[int, Guesses]
    state_bytes: dict[int, int]


class Tally:
    def __init__(self, answer_length: int | None) -> None:
        self.answer_length = answer_length
        self.sums: defaultdict[str, float] = defaultdict(float)
        self.by_window: defaultdict[str, list[Tensor]] = defaultdict(list)

    def add(self, examples: Examples, guesses: Guesses, keeps_items: bool = True) -> None:
        scored = examples.targets != IGNORED
        parts = {"loss": guesses.loss, "baseline": examples.baseline, "bytes": examples.sizes, "tokens": scored}
        for name, values in parts.items():
            self.sums[name] += values[scored].double().sum().item()
            if keeps_items:
                self.by_window[name].append(values.double().where(scored, 0).sum(1).cpu())
        if self.answer_length:
            is_recalled = guesses.is_right[scored].view(-1, self.answer_length).all(1)
            self.sums["recalled"] += is_recalled.sum().item()
            if keeps_items:
                windows = scored.nonzero()[:: self.answer_length, 0]
                self.by_window["recalled"].append(windows[is_recalled].bincount(minlength=len(scored)).cpu())

    def item_scores(self) -> dict[str, ItemScores]:
        """The windows are in the text's order, and neighbours are often of one document."""
        sums = {name: torch.cat(parts).numpy() for name, parts in self.by_window.items()}
        scores = {
            "loss": ItemScores.of_sums(sums["loss"], sums["tokens"], span=1),
            "bits_per_byte": ItemScores.of_sums(sums["loss"] / math.log(2), sums["bytes"], span=1),
        }
        if self.answer_length:
            scores["recall"] = ItemScores.of_sums(sums["recalled"], sums["tokens"] / self.answer_length)
        return scores

    def metrics(self, of_baseline: bool = False) -> dict[str, float]:
        total = self.sums["baseline" if of_baseline else "loss"]
        tokens = self.sums["tokens"]
        metrics = {"loss": total / tokens, "bits_per_byte": total / math.log(2) / max(1, self.sums["bytes"])}
        if self.answer_length:
            by_chance = math.exp(-metrics["loss"] * self.answer_length)
            metrics["recall"] = by_chance if of_baseline else self.sums["recalled"] * self.answer_length / tokens
        return metrics


class TextScorer(Scorer[Batch, Output]):
    directions: ClassVar[Directions] = {"recall*": "higher"}

    def __init__(
        self, name: SplitName, length: int, answer_length: int | None, left_out: int = 0, *, has_policy: bool = False
    ) -> None:
        self.name = name
        self.length = length
        self.answer_length = answer_length
        self.left_out = left_out
        self.has_policy = has_policy
        self.whole = Tally(answer_length)
        self.by_length: defaultdict[int, Tally] = defaultdict(lambda: Tally(answer_length))
        self.state_bytes: dict[int, int] = {}

    def add(self, batch: Batch, output: Output) -> None:
        self.whole.add(batch.examples, output.guesses, self.keeps_items)
        for length, guesses in output.probes.items():
            self.by_length[length].add(batch.probes[length], guesses, self.keeps_items)
        self.state_bytes |= output.state_bytes

    def finish(self) -> dict[str, float]:
        metrics = {f"{self.name}/{key}": value for key, value in self.whole.metrics().items()}
        for length, tally in self.by_length.items():
            metrics |= {f"{self.name}/{key}_at_{length}": value for key, value in tally.metrics().items()}
            metrics[f"cost/state_bytes_at_{length}"] = self.state_bytes[length]
        if not self.has_policy and self.length in self.state_bytes:  # a policy measures its own
            metrics["cost/device_bytes"] = self.state_bytes[self.length]
        if self.left_out:
            metrics[f"{self.name}/left_out"] = self.left_out
        if self.name == "test":
            metrics |= {f"baseline/{key}": value for key, value in self.whole.metrics(of_baseline=True).items()}
        return metrics

    def item_scores(self) -> dict[str, ItemScores]:
        scores = self.whole.item_scores()
        for length, tally in self.by_length.items():
            scores |= {f"{key}_at_{length}": each for key, each in tally.item_scores().items()}
        return scores

    def tables(self) -> dict[str, pd.DataFrame]:
        rows = [
            {"length": length, **tally.metrics(), "state_bytes": self.state_bytes[length]}
            | {f"baseline_{key}": value for key, value in tally.metrics(of_baseline=True).items()}
            for length, tally in self.by_length.items()
        ]
        return {"by_length": pd.DataFrame(rows)}

    def figures(self) -> dict[str, "Figure"]:
        table = self.tables()["by_length"]
        metric = "recall" if self.answer_length else "bits_per_byte"
        return {
            "quality_by_length": figures.by_length(table, metric, self.length),
            "quality_by_state": figures.by_state(table, metric),
        }
