"""The scorer of drawn images."""

import math
from collections import defaultdict
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from torch import Tensor

from lcx.core.data import SplitName
from lcx.core.item_scores import ItemScores
from lcx.core.metrics import Directions
from lcx.core.scorer import Scorer
from lcx.tasks.diffusion import figures
from lcx.tasks.diffusion.distances import frechet
from lcx.tasks.diffusion.evaluator import MEASURES, PARTS, ImageEvaluator, ImageFeatures
from lcx.tasks.diffusion.features import to_bytes, to_unit
from lcx.tasks.diffusion.images.collection import Images
from lcx.tasks.diffusion.items import EvaluationItems, Requests


class ImageScorer(Scorer[Requests, Tensor]):
    """The test also scores the validation images, as the floor, and copies of the training images, as the baseline."""

    directions: ClassVar[Directions] = {
        "nearest*": None,
        "floor_*": None,
        "precision*": "higher",
        "recall*": "higher",
        "accuracy*": "higher",
    }

    def __init__(
        self, name: SplitName, items: EvaluationItems, classes: list[str], counts: Tensor, *, spread_penalty: bool
    ) -> None:
        """`counts` are those that the model was trained on, and lie on its device."""
        self.name = name
        self.items = items
        self.device = counts.device
        self.evaluator = ImageEvaluator(items, spread_penalty=spread_penalty)
        self.classes = classes
        self.counts = counts.cpu().numpy()
        self.head_to_tail = np.argsort(-self.counts, kind="stable")
        self.extracted: list[ImageFeatures] = []
        self.inception_features: list[Tensor] = []
        self.shown: defaultdict[int, list[Tensor]] = defaultdict(list)

    def add(self, batch: Requests, output: Tensor) -> None:
        images = output.cpu()
        self.extracted.append(self.evaluator.extract(images, torch.tensor(batch.labels)))
        for image, label, number in zip(images, batch.labels, batch.numbers, strict=True):
            if number < figures.COLUMNS:
                self.shown[label].append(to_bytes(image))
        if self.items.inception:
            self.inception_features.append(self.items.inception.features(to_bytes(output), self.device))

    def finish(self) -> dict[str, float]:
        prefixes = {"": f"{self.name}/", "floor_": f"{self.name}/floor_", "baseline_": "baseline/"}
        metrics = {
            prefixes[kind] + key: value
            for kind, table in self._tables.items()
            for key, value in self._summary(table).items()
        }
        metrics |= {f"{self.name}/frechet_class_{at}": value for at, value in self._tables[""].frechet.dropna().items()}
        if inception := self.items.inception:
            drawn = torch.cat(self.inception_features)
            references = {"test/fid": torch.from_numpy(self.items.reference.pixels), "train/fid": inception.reference}
            metrics |= {key: frechet(drawn, inception.features(real, self.device)) for key, real in references.items()}
        return metrics

    def item_scores(self) -> dict[str, ItemScores]:
        """These scores are no means over images, so each is found again without an eighth of them at a time."""
        extracted = ImageFeatures.joined(self.extracted)
        drawn = len(self.items) // len(self.classes)
        without_each = [self._summary(self.evaluator.by_class(extracted, drawn, part)) for part in range(PARTS)]
        return {
            name: ItemScores.of_jackknife(value, [summary[name] for summary in without_each])
            for name, value in self._summary(self._tables[""]).items()
        }

    def tables(self) -> dict[str, pd.DataFrame]:
        sizes = pd.DataFrame({"class": self.classes, "images": self.counts, "held_out": self.items.reference.counts})
        whole = pd.concat([sizes, *(table.add_prefix(kind) for kind, table in self._tables.items())], axis=1)
        return {"by_class": whole.loc[self.head_to_tail].rename_axis("label").reset_index()}

    def figures(self) -> dict[str, Figure]:
        rows = []
        for label in figures.spread_out(self.head_to_tail.tolist()):
            drawn = torch.stack(self.shown[label])
            places = self.evaluator.nearest(to_unit(drawn[: figures.NEIGHBOURS]), label)[1]
            name = f"{self.classes[label][:24]} ({self.counts[label]:,})"
            rows.append(figures.Row(name, drawn, self.items.training.of_class(label)[places]))
        return {"samples": figures.samples(rows), "quality_by_size": figures.by_size(self.tables()["by_class"])}

    @cached_property
    def _tables(self) -> dict[str, pd.DataFrame]:
        """The scores of each class, by the prefix of their columns and metrics."""
        extracted = {"": ImageFeatures.joined(self.extracted)}
        if self.name == "test":
            real = {"floor_": self.items.other_real, "baseline_": self._copies()}
            extracted |= {kind: self.evaluator.extract_real(images) for kind, images in real.items()}
        drawn = len(self.items) // len(self.classes)
        return {kind: self.evaluator.by_class(each, drawn) for kind, each in extracted.items()}

    def _copies(self) -> Images:
        """Each class's training images in turn, until there are as many as were drawn."""
        training = self.items.training
        requests = self.items.requests
        labels = torch.tensor(requests.labels)
        return training.images[
            (training.starts[labels] + torch.tensor(requests.numbers) % training.counts[labels]).numpy()
        ]

    def _summary(self, table: pd.DataFrame) -> dict[str, float]:
        scored = table.loc[self.head_to_tail].dropna(subset="frechet")
        third = math.ceil(len(scored) / 3)
        parts: dict[str, Any] = {
            "mean": scored.mean(),
            "head": scored.head(third).mean(),
            "tail": scored.tail(third).mean(),
            "worst": {**scored.min(), "frechet": scored.frechet.max()},
        }
        summary = {f"{name}_{part}": float(values[name]) for name in MEASURES for part, values in parts.items()}
        return {key: value for key, value in summary.items() if not math.isnan(value)}  # one class has no accuracy
