import numpy as np
import pytest
from scipy import stats

from lcx.core.item_scores import ItemScores
from lcx.records.blocks import Blocks
from lcx.report.noise import Noise
from lcx.report.statistics import Estimate, Sample, judge, weigh


def sample(values, first_seed=0, exact=False):
    return Sample({str(first_seed + seed): float(value) for seed, value in enumerate(values)}, exact)


def by_item(*runs, exact=False, **layout):
    """A sample of runs with these item scores."""
    blocks = {str(seed): Blocks.of(ItemScores(values, **layout)) for seed, values in enumerate(runs)}
    return Sample({str(seed): float(np.mean(values)) for seed, values in enumerate(runs)}, exact, blocks)


def difference(method, baseline, higher=False):
    return judge([weigh(method, baseline, higher_is_better=higher)])[0]


def interval(estimate):
    return pytest.approx((estimate.mean - estimate.margin, estimate.mean + estimate.margin))


def half_width(test):
    low, high = test.confidence_interval()
    return (high - low) / 2


@pytest.mark.parametrize("count", [2, 3, 10])
def test_intervals_over_seeds_are_scipys(count):
    first, second = np.random.default_rng(count).normal(size=(2, count))
    longer = np.append(3 * second, 1.0)
    assert stats.ttest_1samp(first, 0).confidence_interval() == interval(Estimate.of(first.tolist()))

    paired = difference(sample(first), sample(longer))
    assert paired.is_paired
    assert stats.ttest_rel(first, longer[:-1]).confidence_interval() == interval(paired.estimate)

    unpaired = difference(sample(first), sample(longer, first_seed=50))
    assert not unpaired.is_paired
    assert unpaired.estimate.margin == pytest.approx(
        np.hypot(*(half_width(stats.ttest_1samp(side, 0)) for side in (first, longer)))
    )

    from_constant = difference(sample(first), sample([0.3], exact=True))
    assert stats.ttest_1samp(first - 0.3, 0).confidence_interval() == interval(from_constant.estimate)


def test_items_are_paired_and_their_interval_adds_to_that_of_the_seeds():
    random = np.random.default_rng(0)
    own, other = 10 * random.random(50) + random.normal(size=(2, 3, 50))
    exact = difference(by_item(own[0], exact=True), by_item(other[0], exact=True))
    assert stats.ttest_rel(own[0], other[0]).confidence_interval() == interval(exact.estimate)

    parts = [half_width(stats.ttest_rel(own.mean(axis), other.mean(axis))) for axis in (0, 1)]
    assert difference(by_item(*own), by_item(*other)).estimate.margin == pytest.approx(np.hypot(*parts))


def test_other_items_are_not_paired():
    values = np.random.default_rng(0).random(50)
    baseline = by_item(values, exact=True)
    assert difference(by_item(values * 0.95, exact=True), baseline).words == "better"
    assert difference(by_item(values * 0.95, exact=True, key="other"), baseline).words == "within noise, unpaired"


@pytest.mark.parametrize("size", [2, 5, 12])
def test_all_the_cosines_of_a_series_give_the_usual_variance(size):
    scores = (-1.0) ** np.arange(size) * np.random.default_rng(size).uniform(1, 2, size)  # no neighbours are alike
    noise = Noise.of_blocks(Blocks.of(ItemScores(scores, span=1)))
    assert (noise.variance, noise.freedom) == pytest.approx((stats.sem(scores) ** 2, size - 1))


def test_the_variance_of_overlapping_windows_is_right_on_average():
    steps, horizon = 400, 100
    shares = np.convolve(np.ones(steps - horizon + 1), np.ones(horizon)) / horizon / (steps - horizon + 1)
    found = []
    for errors in np.random.default_rng(0).normal(size=(1000, steps)):
        windows = np.convolve(errors, np.ones(horizon) / horizon, "valid")
        found.append(Noise.of_blocks(Blocks.of(ItemScores(windows, span=horizon))).variance)
    assert np.mean(found) == pytest.approx(np.square(shares).sum(), rel=0.1)


@pytest.mark.parametrize(("won", "items"), [(4, 4), (4, 20), (3, 200), (8, 20), (12, 200)])
def test_a_few_answers_count_as_in_the_sign_test(won, items):
    found = difference(by_item(np.arange(items) < won, exact=True), by_item(np.zeros(items), exact=True), True)
    assert (found.verdict == "better") == (stats.binomtest(won, won).pvalue < 0.05)


def test_the_correction_is_holms():
    random = np.random.default_rng(0)
    outcomes = set()
    for _ in range(30):
        gaps = random.normal(size=(6, 8)) + random.uniform(0, 2, (6, 1))
        p_values = stats.ttest_1samp(gaps, 0, axis=1).pvalue
        count = np.cumprod(np.sort(p_values) < 0.05 / np.arange(6, 0, -1)).sum()
        found = judge([weigh(sample(each), sample([0], exact=True), higher_is_better=None) for each in gaps])
        assert [each.verdict != "within noise" for each in found] == list(p_values.argsort().argsort() < count)
        outcomes.add(count)
    assert len(outcomes) > 3


ITEMS = np.linspace(1, 2, 30)


@pytest.mark.parametrize(
    ("method", "baseline", "higher", "words"),
    [
        (sample([0.9, 1.91, 2.9]), sample([1, 2, 3]), False, "better, on these items only"),  # only pairing shows it
        (sample([0.9, 1.91, 2.9]), sample([1, 2, 3]), True, "worse, on these items only"),
        (sample([0.9, 1.91, 2.9], 5), sample([1, 2, 3]), False, "within noise, unpaired, on these items only"),
        (sample([0.1]), sample([1, 2, 3]), False, "too few seeds"),
        (sample([0.1]), sample([1], exact=True), False, "too few seeds"),
        (sample([0.1], exact=True), sample([1], exact=True), False, "noise unknown"),
        (sample([1.0001], exact=True), sample([1], exact=True), False, "same, on these items only"),
        (by_item(ITEMS * 1.0009, exact=True), by_item(ITEMS, exact=True), False, "same"),
        (by_item(ITEMS * 1.0011, exact=True), by_item(ITEMS, exact=True), False, "worse"),
        (by_item(ITEMS * 0.9), by_item(ITEMS, exact=True), False, "better, for this seed only"),
        (by_item(ITEMS * 0.9, ITEMS * 0.901), by_item(ITEMS, ITEMS), None, "lower"),
        (by_item(ITEMS * 0.9, ITEMS * 0.901), sample([1.5, 1.5]), False, "better, on these items only"),
        (by_item(ITEMS * 2, exact=True, caveat="in May"), by_item(ITEMS, exact=True), False, "worse, in May"),
    ],
)
def test_verdicts(method, baseline, higher, words):
    assert difference(method, baseline, higher).words == words
