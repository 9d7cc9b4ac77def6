"""lcx's own components pass the checks that users' do. tests/attention/test_conformance.py has the mixers."""

import pytest

from lcx.config.catalog import Catalog
from lcx.testing import check

FORECASTERS = [name for name, about in Catalog().describe("model").items() if "forecaster" in about.offers]
# One source of each kind that needs neither a download nor a file.
WITH_PLAIN_BATCHES = ["data=weather", "data=pydoc", "data=recall", "data=support", "data=bridge"]
WITH_LAZY_BATCHES = ["data=linear_prompts", "data=digits", "data=turbulence", "data=ruler"]
QUICK = ["task=lm", "model=ridge", "model=dlinear", "data=support", "memory=kvzip", "memory=quest"]
SMALL = {
    "model=auto": ["model.steps=20", "model.families=[ridge,quantile_mlp]"],
    "model=quantile_mlp": ["model.steps=20"],
    "model=trees": ["model.max_rows=1000", "model.max_rounds=3"],
    "model=statistical": ["data.eval_stride=300"],
    "memory=attention_predictor": ["memory.selector=average"],
}
CHOICES = [
    *(f"task={name}" for name in Catalog().files("task") if name != "lightning"),
    *(f"model={name}" for name in FORECASTERS if name != "chronos"),
    *WITH_PLAIN_BATCHES,
    *WITH_LAZY_BATCHES,
    *(f"memory={name}" for name in Catalog().files("memory")),
]


@pytest.mark.parametrize(
    "choice", [pytest.param(each, marks=[pytest.mark.slow] * (each not in QUICK)) for each in CHOICES]
)
def test_a_built_in_passes(choice):
    passed = check(choice, SMALL.get(choice, []))
    assert ("disjoint_splits" in passed) == (choice in WITH_PLAIN_BATCHES)
