"""What a run's summary prints."""

import pytest

from lcx.cli.display import params
from lcx.records.summary import baseline_lines, score_table

NAMED = "The baseline is a guess."


@pytest.mark.parametrize(
    ("direction", "own", "loses"),
    [
        ("lower", 0.6, True),
        ("lower", 0.4, False),
        ("lower", 0.500001, False),
        ("higher", 0.4, True),
        ("higher", 0.6, False),
        (0.55, 0.7, True),
        (0.55, 0.58, False),
        ("task.interval", 0.7, False),
        (None, 0.6, False),
    ],
)
def test_a_run_is_said_to_lose_where_the_baseline_is_better(direction, own, loses):
    lines = baseline_lines("a guess", "score", {"test/score": own, "baseline/score": 0.5}, {"score": direction})
    verdict = f"This run loses to it: its score on the test is {own:.4f}, and the baseline's is 0.5000."
    assert lines == [NAMED, *[verdict] * loses]


def test_nothing_is_said_of_a_baseline_without_a_name_or_a_score():
    assert baseline_lines(None, "loss", {"test/loss": 2.0, "baseline/loss": 1.0}, {}) == []
    assert baseline_lines("a guess", "loss", {"val/loss": 2.0}, {}) == []


def test_counts_have_no_decimals():
    assert score_table({"all/count": 1200, "all/share": 1.0}, ["count", "share"])[1] == [
        ["count", "1,200"],
        ["share", "1.0000"],
    ]


def test_a_sweeps_settings_are_written_as_overrides_are():
    assert params({"a": False, "b": None, "c": 0.12345, "d": 1, "e": "True"}) == "a=false b=null c=0.123 d=1 e=True"
