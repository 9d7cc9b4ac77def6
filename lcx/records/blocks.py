"""A run's scores by block of items, which a report compares in pairs. docs/explanations/verdicts.md has the method."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from lcx.config.migration import FORMAT
from lcx.core.errors import UserError
from lcx.core.files import write_text
from lcx.core.item_scores import ItemScores
from lcx.records.folder import read_stored_json

MAX_BLOCKS = 128
MAX_METRICS = 100  # of each split
MAX_CAVEAT = 40  # characters
MAX_BYTES = 2**21
MAX_SCORE = 1e100  # so that squares stay finite
DIGITS = 10
TOLERANCE = 1e-4  # of the largest score: what sums in float32 could be off by


@dataclass(frozen=True, eq=False)
class Blocks:
    """One metric of one run, by block. The scores are jackknife pseudo-values, and so plain means if blocks are equal.

    Args:
        scores: [blocks]. Their mean is the metric.
        identity: A hash that is equal for two runs on the same data only if their blocks hold the same items.
        freedom: The most degrees of freedom that the blocks can give.
        span: As in `ItemScores`, counted in blocks.
        caveat: As in `ItemScores`.
    """

    scores: np.ndarray
    identity: str
    freedom: float
    span: float | None = None
    caveat: str = ""

    @classmethod
    def of(cls, items: ItemScores, key: str = "") -> Self | None:
        """Merge neighbouring groups into blocks. None if there are too few to vary. `key` adds to the items' own."""
        values, weights, groups = _as_arrays(items)
        counts = weights > 0
        if not counts.any():
            return None
        mean = np.average(values[counts], weights=weights[counts])
        group_count = int(groups.max()) + 1
        block_count = min(group_count, MAX_BLOCKS)
        block = (groups * block_count // group_count)[counts]
        item_shares = weights[counts] / weights[counts].sum()
        shares = np.bincount(block, item_shares, block_count)
        deviations = np.bincount(block, item_shares * (values[counts] - mean), block_count)

        freedom = max(1.0, 1 / np.square(shares).sum() - 1)  # by Kish's effective number of blocks
        if items.span is not None:
            freedom = min(freedom, (group_count - 1) // items.span)
        if np.count_nonzero(shares) < 2 or freedom < 1:
            return None
        without_each = mean - deviations / (1 - shares)
        identity = hashlib.sha256(groups.tobytes() + repr((items.key, key, items.span)).encode())
        return cls(
            scores=np.asarray(ItemScores.of_jackknife(mean, without_each).values),
            identity=identity.hexdigest()[:16],
            freedom=round(float(freedom), 6),
            span=None if items.span is None else items.span * block_count / group_count,
            caveat=items.caveat[:MAX_CAVEAT],
        )

    def make_up(self, metric: float) -> bool:
        """Whether these are the scores of a metric with this value."""
        return bool(abs(self.scores.mean() - metric) <= TOLERANCE * np.abs(self.scores).max() + 1e-12)


def write_blocks(path: Path, by_metric: Mapping[str, Blocks]) -> None:
    """Save the blocks of each metric. With none, there is no file."""
    stored = {
        name: vars(blocks) | {"scores": [float(f"{score:.{DIGITS}g}") for score in blocks.scores]}
        for name, blocks in by_metric.items()
    }
    if stored:
        write_text(path, json.dumps({"format": FORMAT, "metrics": stored}) + "\n")
    else:
        path.unlink(missing_ok=True)


def read_blocks(path: Path) -> dict[str, Blocks]:
    """The blocks of each metric, and nothing if there is no such file."""
    if not path.is_file():
        return {}
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path.name} is damaged: it is larger than any that lcx writes.")
    try:
        return {name: _parsed(**fields) for name, fields in read_stored_json(path)["metrics"].items()}
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise UserError(f"{path.name} is damaged: {error}") from error


def _parsed(scores: Any, identity: Any, freedom: Any, span: Any, caveat: Any) -> Blocks:
    values = np.array(scores, float)
    if values.ndim != 1 or not 2 <= len(values) <= MAX_BLOCKS or not (np.abs(values) < MAX_SCORE).all():
        raise ValueError(f"a metric must have from 2 to {MAX_BLOCKS} finite scores")
    if not 1 <= freedom < len(values) or not (span is None or 1e-9 < span < len(values)):
        raise ValueError("a metric's freedom or span does not fit its scores")
    return Blocks(values, str(identity), freedom, span, str(caveat)[:MAX_CAVEAT])


def _as_arrays(items: ItemScores) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values, the weights, and each item's group, numbered in the order of their first items."""
    values = np.asarray(items.values, float)
    weights = np.ones_like(values) if items.weights is None else np.asarray(items.weights, float)
    labels = np.arange(values.size) if items.groups is None else np.asarray(items.groups)
    if values.ndim != 1 or not values.shape == weights.shape == labels.shape:
        raise ValueError("values, weights and groups must each have one entry for each item")
    if items.span is not None and not 0 < items.span < math.inf:
        raise ValueError("span must be positive, or None")
    if items.groups is None:
        return values, weights, labels
    _, firsts, groups = np.unique(labels, return_index=True, return_inverse=True)
    return values, weights, firsts.argsort().argsort()[groups]
