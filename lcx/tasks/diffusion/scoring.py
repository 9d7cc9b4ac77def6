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
from lcx.tasks.diffusion import classifier, figures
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
        "*accuracy*": "higher",
        "gain_over_*": "higher",
        "margin_over_*": None,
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
        self.top_ups: list[classifier.Examples] = []
        self.inception_features: list[Tensor] = []
        self.shown: defaultdict[int, list[Tensor]] = defaultdict(list)

    def add(self, batch: Requests, output: Tensor) -> None:
        images = output.cpu()
        self.extracted.append(self.evaluator.extract(images, torch.tensor(batch.labels)))
        for image, label, number in zip(images, batch.labels, batch.numbers, strict=True):
            if number < figures.COLUMNS:
                self.shown[label].append(to_bytes(image))
        if classifiers := self._classifiers:
            labels = np.array(batch.labels)
            is_wanted = np.array(batch.numbers) < classifiers.lacking[labels]
            features = classifiers.extractor(images).numpy()
            self.top_ups.append(classifier.Examples(features[is_wanted], labels[is_wanted]))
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
        metrics |= self._classifier_metrics()
        if inception := self.items.inception:
            drawn = torch.cat(self.inception_features)
            references = {"test/fid": torch.from_numpy(self.items.reference.pixels), "train/fid": inception.reference}
            metrics |= {key: frechet(drawn, inception.features(real, self.device)) for key, real in references.items()}
        return metrics

    def item_scores(self) -> dict[str, ItemScores]:
        """Most scores are no means over images, so each is found again without an eighth of them at a time."""
        extracted = ImageFeatures.joined(self.extracted)
        drawn = len(self.items) // len(self.classes)
        without_each = [self._summary(self.evaluator.by_class(extracted, drawn, part)) for part in range(PARTS)]
        scores = {
            name: ItemScores.of_jackknife(value, [summary[name] for summary in without_each])
            for name, value in self._summary(self._tables[""]).items()
        }
        if self._predicted:
            labels = self.items.reference.labels
            # The classes lie in order, and a block that held only one would count their differences as luck.
            order = np.argsort(np.arange(len(labels)) - np.searchsorted(labels, labels), kind="stable")
            is_right = self._predicted["topped_up"] == labels
            scores["balanced_accuracy"] = ItemScores(is_right[order], classifier.balanced_weights(labels)[order])
        return scores

    def tables(self) -> dict[str, pd.DataFrame]:
        sizes = pd.DataFrame({"class": self.classes, "images": self.counts, "held_out": self.items.reference.counts})
        whole = pd.concat([sizes, *(table.add_prefix(kind) for kind, table in self._tables.items())], axis=1)
        labels = self.items.reference.labels
        for treatment, predicted in self._predicted.items():
            accuracies = classifier.class_accuracies(predicted, labels)
            whole[f"classifier_{treatment}"] = pd.Series(accuracies, np.unique(labels))
        return {"by_class": whole.loc[self.head_to_tail].rename_axis("label").reset_index()}

    def figures(self) -> dict[str, Figure]:
        rows = []
        for label in figures.spread_out(self.head_to_tail.tolist()):
            drawn = torch.stack(self.shown[label])
            places = self.evaluator.nearest(to_unit(drawn[: figures.NEIGHBOURS]), label)[1]
            name = f"{self.classes[label][:24]} ({self.counts[label]:,})"
            rows.append(figures.Row(name, drawn, self.items.training.of_class(label)[places]))
        table = self.tables()["by_class"]
        drawings = {"samples": figures.samples(rows), "quality_by_size": figures.by_size(table)}
        return drawings | ({"classifier": figures.classifier(table)} if self._predicted else {})

    @property
    def _classifiers(self) -> classifier.Classifiers | None:
        """The validations inside a fit do without them, to save time."""
        return self.items.classifiers if self.keeps_items else None

    @cached_property
    def _predicted(self) -> dict[str, np.ndarray]:
        """The labels that a classifier gives to the split's real images, by the treatment of its training set."""
        if not (classifiers := self._classifiers):
            return {}
        tested = classifiers.examples(self.items.reference)
        drawn = classifier.Examples(*map(np.concatenate, zip(*self.top_ups, strict=True)))
        predicted = {"topped_up": classifiers.topped_up(drawn, tested)}
        return predicted | (classifiers.baselines(tested) if self.name == "test" else {})

    def _classifier_metrics(self) -> dict[str, float]:
        labels = self.items.reference.labels
        metrics = {}
        for treatment, predicted in self._predicted.items():
            accuracies = classifier.class_accuracies(predicted, labels)
            metrics[classifier.metric_name(treatment, "balanced", self.name)] = float(accuracies.mean())
            metrics[classifier.metric_name(treatment, "worst_class", self.name)] = float(accuracies.min())
            if treatment in classifier.RIVALS:
                gain, margin = classifier.gain_with_margin(self._predicted["topped_up"], predicted, labels)
                metrics |= {f"test/gain_over_{treatment}": gain, f"test/margin_over_{treatment}": margin}
        return metrics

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
