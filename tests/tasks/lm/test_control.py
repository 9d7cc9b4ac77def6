"""The positive control of the recurrent mixers. Chance is 1 in 26."""

import pytest

import lcx
from lcx.config.catalog import Catalog

CONSTANT_STATE = [name for name, about in Catalog().describe("attention").items() if "constant_state" in about.offers]


@pytest.mark.slow
@pytest.mark.parametrize("mixer", CONSTANT_STATE)
def test_each_recurrent_mixer_recalls_across_the_gap_and_a_window_does_not(mixer):
    slower = ["optimizer.lr=3e-3"] if mixer == "titans_mac" else []
    recall = lcx.launch("lm/control", [f"attention={mixer}", *slower, "stages=[fit,validate]"]).metrics["val/recall"]
    if mixer == "window":
        assert recall < 0.06  # five standard errors above chance
    else:
        assert recall > 0.4  # ten times chance
