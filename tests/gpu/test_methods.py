"""Every mixer and every memory policy runs on a GPU."""

import math

import pytest

import lcx
from lcx.config.catalog import Catalog
from tests.gpu.steps import SHORT, assert_no_waits, counted_run
from tests.helpers import ON_CPU, scores

SMALL = {"attention_predictor": ["memory.selector=average", "memory.block=2"], "quest": ["memory.page=2"]}
FEW = ("data.eval_tokens=128", "task.probes=1")


@pytest.mark.parametrize("mixer", Catalog().files("attention"))
def test_a_mixer_trains_without_waits_and_then_decodes(mixer):
    result, step = counted_run("+experiment=lm/tiny", *SHORT, *FEW, f"attention={mixer}")
    assert_no_waits(step)
    assert math.isfinite(result.metrics["val/loss"])
    assert isinstance(lcx.load(result, {"task.new_tokens": 3}).predict("The first"), str)


@pytest.mark.parametrize("policy", Catalog().files("memory"))
def test_a_policy_answers_as_on_the_cpu(policy):
    overrides = [
        f"memory={policy}",
        *SMALL.get(policy, []),
        "data.lengths=[128]",
        "data.questions=1",
        "stages=[fit,validate]",
    ]
    on_gpu = lcx.launch("longqa/tiny", overrides)
    on_cpu = lcx.launch("longqa/tiny", [*overrides, ON_CPU, "backend=reference"])
    assert on_gpu.hardware["device"] != on_cpu.hardware["device"]
    assert scores(on_gpu) == pytest.approx(scores(on_cpu), abs=1e-3)
