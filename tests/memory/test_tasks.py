"""Policies in the tasks that are not about them."""

from pathlib import Path

import pytest

import lcx
from lcx.records.folder import RunFolder
from tests.helpers import scores


@pytest.mark.parametrize(
    ("tiny", "policy", "metric"),
    [(["lm/tiny", "data.eval_tokens=96"], "kvzip", "loss"), (["icl/tiny", "data.val_items=5"], "snapkv", "log_loss")],
    ids=["lm", "icl"],
)
def test_the_full_budget_changes_no_score_and_a_smaller_one_does(cli, tiny, policy, metric):
    plain, found = lcx.launch(tiny[0], [tiny[1], "stages=[fit,validate]"]), {}
    for keep in (1, 0.2):
        chosen = f"memory={policy}", f"memory.keep={keep}"
        assert cli("evaluate", plain.run_dir, *chosen, "stages=[validate]", f"output_dir=at{keep}").status == 0
        found[keep] = RunFolder(f"at{keep}").read_result()
    assert scores(found[1]) == pytest.approx(scores(plain), rel=1e-4)
    assert found[0.2].metrics[f"val/{metric}"] != pytest.approx(plain.metrics[f"val/{metric}"], rel=1e-5)
    assert found[0.2].metrics["cost/kv_bytes"] < 0.7 * found[1].metrics["cost/kv_bytes"]


@pytest.mark.slow
def test_a_language_model_writes_through_a_policy(cli):
    run, texts = lcx.launch("lm/tiny", ["stages=[fit,validate]"]).run_dir, []
    for chosen in ([], ["memory=lrqk", "memory.keep=1"], ["memory=streaming", "memory.tokens=1"]):
        assert cli("predict", run, "--output=out.txt", "task.temperature=1", "task.new_tokens=200", *chosen).status == 0
        texts.append(Path("out.txt").read_bytes())
    assert texts[0] == texts[1] != texts[2]


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        (["+experiment=ltsf/tiny", "memory=kvzip"], "has to read a context"),
        (["+experiment=lm/tiny", "attention=mamba", "memory=kvzip"], "plain softmax"),
        (["+experiment=lm/tiny", "memory=kvzip", "memory.keep=30"], "memory.keep=30"),
        (["+experiment=lm/tiny", "memory=attention_predictor"], "traces/quick"),
    ],
)
def test_what_cannot_run_is_refused_with_the_reason(cli, overrides, reason):
    outcome = cli(*overrides)
    assert (outcome.status, reason in outcome.err) == (2, True), outcome.err
