import numpy as np
import pytest
from scipy import stats

from lcx.report.statistics import Estimate, Sample, difference


def sample(values, first_seed=0, exact=False):
    return Sample({str(first_seed + seed): float(value) for seed, value in enumerate(values)}, exact)


def interval(estimate):
    return pytest.approx((estimate.mean - estimate.margin, estimate.mean + estimate.margin))


@pytest.mark.parametrize("count", [2, 3, 10])
def test_intervals_are_scipys(count):
    first, second = np.random.default_rng(count).normal(size=(2, count))
    longer = np.append(3 * second, 1.0)
    assert stats.ttest_1samp(first, 0).confidence_interval() == interval(Estimate.of(first.tolist()))

    paired = difference(sample(first), sample(longer), higher_is_better=False)
    assert paired.is_paired
    assert stats.ttest_rel(first, longer[:-1]).confidence_interval() == interval(paired.estimate)

    unpaired = difference(sample(first), sample(longer, first_seed=50), higher_is_better=False)
    assert not unpaired.is_paired
    assert stats.ttest_ind(first, longer, equal_var=False).confidence_interval() == interval(unpaired.estimate)

    from_constant = difference(sample(first), sample([0.3], exact=True), higher_is_better=False)
    assert stats.ttest_1samp(first - 0.3, 0).confidence_interval() == interval(from_constant.estimate)


@pytest.mark.parametrize(
    ("method", "baseline", "higher", "verdict"),
    [
        (sample([0.9, 1.91, 2.9]), sample([1, 2, 3]), False, "better"),  # only pairing shows it
        (sample([0.9, 1.91, 2.9]), sample([1, 2, 3]), True, "worse"),
        (sample([0.9, 1.91, 2.9], first_seed=5), sample([1, 2, 3]), False, "within noise"),
        (sample([1, 2, 3 + 1e-9]), sample([1, 2, 3]), False, "same"),
        (sample([0.1]), sample([1, 2, 3]), False, "too few seeds"),
        (sample([0.1]), sample([1], exact=True), False, "too few seeds"),
        (sample([0.1], exact=True), sample([1], exact=True), False, "better"),
    ],
)
def test_verdicts(method, baseline, higher, verdict):
    assert difference(method, baseline, higher_is_better=higher).verdict == verdict
