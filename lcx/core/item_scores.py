"""A metric's score for each item of a split, from which a report measures the noise from the data."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

MIN_GROUPS = 3  # two groups give one degree of freedom, and an interval too wide to use


@dataclass(frozen=True)
class ItemScores:
    """The scores of a split's items, in the split's order. Their weighted mean must be the metric.

    Args:
        values: Each item's score, [items].
        weights: How much each item counts, [items], such as its tokens. By default all count alike.
        groups: A label for each item, [items]. Items with one label may depend on each other in any way, as the
            questions on one document do. By default each item is a group of its own.
        span: None if the groups are independent. Otherwise they are in order of time, neighbours may be alike, and
            this many in a row share some of their data: 1 if none overlap, or 96 for a 96-step forecast at every step.
        key: Text that differs between runs whose items differ, where neither the data's hash nor `groups` would.
        caveat: A few words for the verdict, if the items cannot show all of the data's noise: "in this period only".
    """

    values: ArrayLike
    weights: ArrayLike | None = None
    groups: ArrayLike | None = None
    span: float | None = None
    key: str = ""
    caveat: str = ""

    @classmethod
    def of_sums(cls, sums: ArrayLike, counts: ArrayLike, **layout: Any) -> Self:
        """Build the item scores of a metric that is the total of `sums` divided by that of `counts`, both [items]."""
        weights = np.asarray(counts, float)
        return cls(np.asarray(sums, float) / np.where(weights > 0, weights, 1), weights, **layout)

    @classmethod
    def of_jackknife(cls, metric: float, without_each: ArrayLike) -> Self:
        """Build item scores for a metric that is not a mean, as Tukey's jackknife pseudo-values.

        `metric` is its value on all the data. `without_each` has its value without each of several equal parts.
        """
        values = np.asarray(without_each, float)
        return cls(metric + (len(values) - 1) * (values.mean() - values))

    def grouped(self, groups: ArrayLike, caveat: str) -> Self:
        """Return these scores with `groups`. With too few groups, the items count as independent, with the `caveat`."""
        if len(np.unique(np.asarray(groups))) < MIN_GROUPS:
            return replace(self, caveat=caveat)
        return replace(self, groups=groups)
