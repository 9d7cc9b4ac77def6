import pytest
import torch

import lcx
from lcx.models.pretrained import toy
from lcx.tasks.traces.scoring import recovery
from tests.helpers import job_of


def test_a_sample_is_cut_from_the_stock_models_attention_between_the_margins():
    job, model = job_of("+experiment=traces/tiny"), toy.network().eval()
    model.set_attn_implementation("eager")
    maps = model(job.data._passages[2:3], output_attentions=True).attentions
    samples = job.items("val")[torch.tensor([31])]  # the last row of the last head of the last layer
    blocks = maps[1][0, 3, 60:].unflatten(1, (16, 4)).amax(2)[:, 1:14]
    torch.testing.assert_close(torch.cat([samples.history[0], samples.following]), blocks)


def test_recovery_is_the_chosen_weight_over_the_best():
    following = torch.tensor([[0.1, 0.4, 0.2, 0.3], [0, 0, 0, 0]])
    assert recovery(torch.tensor([[9, 8, 0, 0]] * 2), following, 0.5).tolist() == pytest.approx([5 / 7, 1])


def test_the_run_is_what_the_policy_loads():
    trained = lcx.launch("traces/tiny")
    choices = [f"memory.predictor={trained.run_dir}"], ["memory.selector=average", "memory.history=3", "memory.block=4"]
    results = [
        lcx.launch("longqa/tiny", ["memory=attention_predictor", *each, "stages=[fit,validate]"]) for each in choices
    ]
    assert results[0].metrics["cost/index_bytes"] == results[1].metrics["cost/index_bytes"]
    assert results[0].metrics["val/divergence"] != results[1].metrics["val/divergence"]


def test_evaluate_refuses_a_test_on_passages_that_the_run_has_seen(cli):
    assert cli("+experiment=traces/tiny", "trainer.max_steps=1", "stages=[fit,validate]", "output_dir=run").status == 0
    outcome = cli("evaluate", "run", "data.passages=[1,1,1]")
    assert (outcome.status, "Nothing is left to score" in outcome.err) == (2, True)
