"""The positive control of the recurrent mixers. Chance is 1 in 26."""

import pytest

import lcx
from lcx.config.catalog import Catalog

CONSTANT_STATE = [name for name, about in Catalog().describe("attention").items() if "constant_state" in about.offers]


@pytest.mark.slow
@pytest.mark.parametrize("mixer", CONSTANT_STATE)
def test_each_recurrent_mixer_recalls_across_the_gap_and_a_window_does_not(mixer):
    """Round-off decides when a fit leaves its first plateau, so a recurrent mixer has up to three tries."""
    slower = ["optimizer.lr=3e-3"] if mixer in ("titans_mac", "titans_mag") else []

    def recall(seed):
        typed = [f"attention={mixer}", *slower, f"seed={seed}", "stages=[fit,validate]"]
        return lcx.launch("lm/control", typed).metrics["val/recall"]

    if mixer == "window":
        assert recall(0) < 0.06  # five standard errors above chance
    else:
        assert any(recall(seed) > 0.4 for seed in range(3))  # ten times chance
