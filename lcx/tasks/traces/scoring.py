"""Recovery: the weight of the blocks that a forecast chooses, over that of the best choice."""

from collections import defaultdict
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from torch import Tensor

from lcx.core.colours import BLUE, GREY, ORANGE
from lcx.core.data import SplitName
from lcx.core.item_scores import MIN_GROUPS, ItemScores
from lcx.core.metrics import Directions
from lcx.core.scorer import Scorer
from lcx.tasks.traces.data import Samples

LABELS = {"network": "the network", "average": "mean of the history", "previous": "previous row"}


class RecoveryScorer(Scorer[Samples, Tensor]):
    directions: ClassVar[Directions] = {"*recovery*": "higher"}

    def __init__(self, name: SplitName, keep: float, shape: Sequence[int]) -> None:
        """`shape` is that of the items: passages, layers, heads and rows."""
        self.name = name
        self.shape = shape
        self.keep = keep
        self.columns: defaultdict[str, list[float]] = defaultdict(list)

    def add(self, batch: Samples, output: Tensor) -> None:
        self.columns["layer"] += batch.layer.tolist()
        for name, forecast in zip(LABELS, (output, batch.history.mean(1), batch.history[:, -1]), strict=True):
            self.columns[name] += recovery(forecast, batch.following, self.keep).tolist()

    def finish(self) -> dict[str, float]:
        means = pd.DataFrame(self.columns).mean()
        prefix = "baseline/" if self.name == "test" else f"{self.name}/baseline_"
        baselines = {f"{prefix}recovery": means["average"], f"{prefix}recovery_of_previous": means["previous"]}
        return {f"{self.name}/recovery": float(means["network"])} | {
            key: float(each) for key, each in baselines.items()
        }

    def item_scores(self) -> dict[str, ItemScores]:
        values = np.reshape(self.columns["network"], self.shape)
        if len(values) < MIN_GROUPS:  # so heads are compared instead
            return {"recovery": ItemScores(values.mean(-1).ravel(), caveat="on these passages only")}
        return {"recovery": ItemScores(values.mean((1, 2, 3)), span=1)}  # the passages follow each other in one text

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"by_layer": pd.DataFrame(self.columns).groupby("layer", as_index=False).mean()}

    def figures(self) -> dict[str, Figure]:
        table = self.tables()["by_layer"]
        figure = Figure(figsize=(7.5, 4.5), layout="constrained")
        axes = figure.add_subplot(title=f"Choosing {self.keep:.0%} of the blocks", xlabel="layer", ylabel="recovery")
        for (name, label), colour in zip(LABELS.items(), (BLUE, ORANGE, GREY), strict=True):
            axes.plot(table["layer"], table[name], color=colour, marker=".", label=label)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
        return {"recovery_by_layer": figure}


def recovery(forecast: Tensor, following: Tensor, keep: float) -> Tensor:
    """The recovery of each forecast, [samples]. It is 1 where no block has any weight, as outside a window."""
    count = max(1, round(keep * following.shape[1]))
    following = following.double()
    chosen = forecast.argsort(dim=1, descending=True, stable=True)[:, :count]
    return (following.gather(1, chosen).sum(1) / following.topk(count).values.sum(1)).nan_to_num(1)
