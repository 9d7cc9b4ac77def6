"""The closed forms against the paper's tables and against sampling, and the selective layer against both."""

import pandas as pd
import pytest
import torch

import lcx
from lcx.core.mixer import Context
from lcx.data.regression import Prompts, RegressionSpec
from lcx.models.regressor.selective import Selective
from lcx.tasks.regression import theory
from lcx.tasks.regression.scoring import alignment

SPEC = RegressionSpec(dim=3, shots=12, variances=[1.0] * 3)
PRECISE = torch.empty(0, dtype=torch.float64)


def problems(count, spec=SPEC):
    return Prompts(spec, "val", range(count)).draw(PRECISE)


def solved():
    """With C'B = beta I and C'b = 0."""
    layer = Selective(spec=SPEC, state=5).double().requires_grad_(False)
    layer.to_c.weight[:, 3] = torch.randn(5)  # it meets the query's label, which is 0
    layer.to_b.weight.copy_(torch.linalg.pinv(layer.to_c.weight[:, :3].T) @ torch.eye(3, 4).double())
    layer.to_b.weight.mul_(theory.selective_gain(3, 12))
    return layer


def test_the_closed_forms_give_the_papers_tables():
    shots = (10, 20, 40, 80)
    assert [round(theory.selective_loss(10, n), 4) for n in shots] == [2.6671, 1.8189, 1.1117, 0.6254]
    assert [round(theory.linear_attention_loss(10, n), 4) for n in shots] == [2.6190, 1.7742, 1.0784, 0.6044]
    assert [round(theory.selective_loss(*shape), 4) for shape in ((4, 30), (20, 4))] == [0.2954, 8.4484]


def test_the_closed_forms_are_the_mean_losses_of_their_predictors():
    x, y, query, target, _ = problems(30_000)
    pairs = (theory.online_descent, theory.selective_loss), (theory.best_linear_attention, theory.linear_attention_loss)
    for predict, loss in pairs:
        assert (predict(x, y, query) - target).square().mean() / 2 == pytest.approx(loss(3, 12), rel=0.05)


def test_with_the_theorems_weights_the_scan_is_a_decayed_sum_that_minds_the_order():
    (x, y, query, *_), layer, alpha = problems(7), solved(), 0.5 ** (1 / 12)
    terms = ((1 - alpha) * alpha ** (age + 1) * y[:, -1 - age, None] * x[:, -1 - age] for age in range(12))
    expected = theory.selective_gain(3, 12) * (sum(terms) * query).sum(1)
    for found in (layer(x, y, query, Context()), theory.online_descent(x, y, query)):
        torch.testing.assert_close(found, expected, rtol=1e-9, atol=1e-9)
    assert not torch.allclose(layer(x.flip(1), y.flip(1), query, Context()), expected, atol=1e-3)
    torch.testing.assert_close(
        *(theory.best_linear_attention(*each, query) for each in ((x, y), (x.flip(1), y.flip(1))))
    )


def test_with_constant_b_and_c_the_query_is_ignored():
    (x, y, query, *_), layer = problems(7), solved()
    for projection in (layer.to_b, layer.to_c):
        projection.weight.zero_()
        projection.bias.normal_()
    torch.testing.assert_close(layer(x, y, query, Context()), layer(x, y, -2 * query, Context()))


def test_the_alignment_is_that_of_the_state():
    some, layer = problems(20), solved()
    state = sum(0.5 ** ((4 - pair) / 12) * some.y[:, pair, None] * some.x[:, pair] for pair in range(5))
    expected = torch.cosine_similarity(state, some.weights).mean().item()
    assert alignment(lambda *prompt: layer(*prompt, Context()), some, 5) == pytest.approx(expected)


def test_a_prompt_is_the_same_in_any_batch_and_with_more_pairs_and_has_the_variances_asked_for():
    spec = RegressionSpec(dim=2, shots=500, variances=[4.0, 0.25])
    whole, alone = problems(9, spec), Prompts(spec, "val", range(9))[torch.tensor([4])].draw(PRECISE, more_pairs=3)
    assert torch.equal(alone.x[0, :500], whole.x[4])
    assert whole.x.var((0, 1)).tolist() == pytest.approx([4, 0.25], rel=0.07)
    assert not torch.equal(Prompts(spec, "test", range(9)).draw(PRECISE).weights, whole.weights)


@pytest.mark.parametrize("model", ["model.state=16", "model=linear_attention"])
def test_training_reaches_what_theory_says_of_its_layer(cli, model):
    small = ["data.dim=2", "data.shots=10", "data.val_items=50", "data.test_items=2000", "data.batch_size=64"]
    short = [
        "trainer.max_epochs=1",
        "trainer.limit_train_batches=250",
        "optimizer.algorithm=adamw",
        "optimizer.lr=0.05",
    ]
    metrics = (result := lcx.launch("regression/quick", [model, *small, *short])).metrics
    assert metrics["test/gain"] == pytest.approx(metrics["baseline/gain"], rel=0.07)
    assert metrics["test/loss"] == pytest.approx(
        metrics["baseline/online_descent" if "state" in model else "baseline/loss"], rel=0.05
    )
    assert metrics["baseline/least_squares"] < 1e-10
    assert cli("predict", result.run_dir, "--output", "out.csv").status == 0
    written = pd.read_csv("out.csv")
    assert ((written.prediction - written.target) ** 2).mean() / 2 == pytest.approx(metrics["test/loss"], rel=1e-5)


@pytest.mark.slow
def test_the_quick_experiment_comes_within_five_percent_of_theory():
    metrics = lcx.launch("regression/quick").metrics
    assert metrics["test/loss"] == pytest.approx(metrics["baseline/theory"], rel=0.05)
