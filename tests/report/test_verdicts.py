"""Verdicts from stored scores by block, and how often they are wrong."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import lcx
from lcx.core.errors import UserError
from lcx.core.scorer import MeanScorer
from lcx.records.blocks import MAX_BLOCKS, Blocks, read_blocks, write_blocks
from lcx.report.noise import Noise
from tests.helpers import blocks_of
from tools.simulate_verdicts import simulate

ITEMS = np.random.default_rng(0).uniform(1, 3, 40)
NOISE = np.random.default_rng(1).normal(size=40)
NOISE = (NOISE - NOISE.mean()) / NOISE.std(ddof=1) * np.sqrt(40)
"""Scores with a mean of 0, and a standard error of 1."""


@pytest.fixture
def scored(make_run):
    def make(typed, values, metric="mse", **options):
        metrics = {f"{split}/{metric}": values.mean() for split in ("test", "val")}
        folder = make_run(typed, metrics=metrics, **options)
        write_blocks(folder.blocks_file, dict.fromkeys(metrics, Blocks.of(lcx.ItemScores(values))))
        return folder

    return make


def test_the_correction_counts_the_comparisons_on_every_data_set(scored, sheet, source):
    scored("model=ridge", ITEMS)
    scored("model=naive", ITEMS + 0.01 * (NOISE + 2.2))  # p = 0.034
    assert set(sheet(*source())["verdict"]) == {"baseline", "worse"}
    scored("model=ridge", ITEMS, data_hash="b" * 64)
    scored("model=naive", ITEMS + 0.01 * NOISE, data_hash="b" * 64)
    assert set(sheet(*source())["verdict"]) == {"baseline", "within noise"}


def test_one_seed_gets_a_verdict_that_says_so(cli, scored):
    scored("attention=dense", ITEMS)
    scored("attention=mamba", 0.9 * ITEMS)
    printed = " ".join(cli("report", "runs").out.split())
    assert "better, for this seed only" in printed
    assert "Another seed may reverse it" in printed


def test_windows_are_judged_by_their_blocks_and_count_among_the_comparisons(cli, scored):
    scored("model=ridge task.lookback=24", 1.5 * ITEMS)
    scored("model=ridge task.lookback=48", ITEMS)
    scored("model=ridge task.lookback=96", ITEMS + 0.01 * (NOISE + 1))
    table = cli("report", "runs").out.partition("Maximum effective window")[2]
    assert re.search(r"\n *48 .* 96 +no\n", table)
    assert "4 comparisons" in table


def test_distances_on_opposite_sides_of_a_target_vary_against_each_other(scored, sheet):
    for model, level in (("ridge", 0.87), ("naive", 0.89), ("seasonal", 0.91)):
        scored(f"model={model}", level + 0.01 * NOISE, "coverage")
    table = sheet("runs", "--metric", "test/coverage").set_index("model")
    assert (table.verdict["naive"], table.verdict["seasonal"]) == ("better", "within noise")


@pytest.mark.parametrize("damage", [None, "{", "stale"])
def test_a_run_without_usable_blocks_gets_no_claim_from_noise_unknown(cli, scored, damage):
    scored("model=ridge", ITEMS)
    file = scored("model=naive", 2 * ITEMS).blocks_file
    file.unlink()
    if damage == "stale":
        write_blocks(file, {"test/mse": Blocks.of(lcx.ItemScores(3 * ITEMS))})
    elif damage:
        file.write_text(damage)
    outcome = cli("report", "runs")
    assert (outcome.status, "noise unknown" in outcome.out, "worse" in outcome.out) == (0, True, False)
    assert ("is damaged" in outcome.err) == (damage == "{")


def test_the_reader_gives_usable_blocks_or_refuses():
    path = Path("blocks.json")
    write_blocks(path, {"test/mse": Blocks.of(lcx.ItemScores(ITEMS, span=3))})
    good = json.loads(path.read_text())
    odd = [None, -1, 0, 1e-320, 1e308, 10**400, float("nan"), "2", [], [1], [[1, 2]], [1e308, -1e308], [1] * 500, {}]
    refused = 0
    for value in odd:
        changed = [{"test/mse": good["metrics"]["test/mse"] | {key: value}} for key in good["metrics"]["test/mse"]]
        for metrics in (value, {"test/mse": value}, *changed):
            path.write_text(json.dumps(good | {"metrics": metrics}))
            try:
                assert all(np.isfinite(Noise.of_blocks(each).variance) for each in read_blocks(path).values())
            except UserError:
                refused += 1
    assert refused > 4 * len(odd)


def test_groups_give_the_jackknife_of_leaving_each_out():
    random = np.random.default_rng(0)
    values, weights = random.random((2, 60))
    groups = np.sort(random.integers(0, 7, 60))
    without = np.array([np.average(values[groups != at], weights=weights[groups != at]) for at in range(7)])
    blocks = Blocks.of(lcx.ItemScores(values, weights, groups))
    assert Noise.of_blocks(blocks).variance == pytest.approx(6 * without.var())
    assert blocks.make_up(np.average(values, weights=weights))


def test_a_users_metrics_get_a_bounded_number_of_blocks_whatever_the_batches():
    values = torch.rand(1000, 3)
    found = []
    for size in (7, 1000):
        scorer = MeanScorer()
        for part in values.split(size):
            scorer.add(None, {"error": part})
        found.append(Blocks.of(scorer.item_scores()["error"]))
        assert found[-1].make_up(scorer.finish()["error"])
    assert (len(found[0].scores), found[0].identity) == (MAX_BLOCKS, found[1].identity)
    assert found[0].scores == pytest.approx(found[1].scores)


class Bias(lcx.Scorer):
    def __init__(self):
        self.errors = []

    def add(self, batch, output):
        self.errors += (output[..., 0] - batch.future).mean((1, 2)).tolist()

    def finish(self):
        return dict.fromkeys(["bias", "bare", "short", "other"], np.mean(self.errors))

    def item_scores(self):
        return {
            "bias": lcx.ItemScores(self.errors, span=1),
            "bare": self.errors,
            "short": lcx.ItemScores(self.errors, weights=[1]),
            "other": lcx.ItemScores(np.abs(self.errors)),
        }


def test_a_users_item_scores_are_kept_and_wrong_ones_cost_no_run():
    result = lcx.launch("ltsf/tiny", ["model=naive", f"+scorers.bias._target_={__name__}.Bias"])
    assert blocks_of(result).keys() & {"test/bias", "test/bare", "test/short", "test/other"} == {"test/bias"}
    logged = (result.run_dir / "run.log").read_text()
    assert all(remedy in logged for remedy in ("be an lcx.ItemScores", "one entry for each item", "must be the metric"))


def test_two_penalties_that_differ_by_nothing_are_the_same(cli):
    outcome = cli("-m", "+experiment=ltsf/tiny", "model=ridge", "model.penalty=1,1.5")
    assert ("same" in outcome.out, "worse" in outcome.out, "better," in outcome.out) == (True, False, False)


@pytest.mark.parametrize(
    ("data", "seeds"), [("2,880 steps, horizon 96", 0), ("40 documents", 0), ("2,880 steps, horizon 96", 3)]
)
def test_equal_methods_are_rarely_told_apart_and_a_gain_of_a_tenth_is_found(data, seeds):
    shares = simulate(data, 60, {"": seeds})
    assert max(shares["", "claims among 2"], shares["", "claims among 10"]) <= 0.1  # 5%, and 1.8 standard errors
    assert shares["", "finds among 2"] >= 0.9
