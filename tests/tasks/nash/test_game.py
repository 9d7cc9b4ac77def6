"""The closed forms, against the players' losses written out term by term."""

import math

import pandas as pd
import pytest
import torch

import lcx
from lcx.models.random_features import RandomFeatures
from lcx.records.folder import RunFolder
from lcx.tasks.nash import process
from lcx.tasks.nash.data import Games, GameSpec
from lcx.tasks.nash.game import Game

BETAS = torch.tensor([0, 0.7], dtype=torch.float64)
SPEC = GameSpec(offsets=[1.0], counts=[12, 7, 4], deviation=1.0, draws=1)
CLASSES = Games(SPEC, SPEC.counts, seed=0).classes(0)


@pytest.fixture
def model():
    torch.manual_seed(1)
    return RandomFeatures(spec=SPEC, features=5)


@pytest.fixture
def game(model):
    return Game.of(CLASSES, [model.features(0, points.x, points.time) for points in CLASSES], BETAS)


def loss(model, player, own, readouts, beta):
    x, time, noise = CLASSES[player]
    features = model.features(0, x, time)
    scores = [features[each] @ (own if each == player else readouts[each]) for each in range(3)]
    fit = ((1 - (-2 * time).exp()).sqrt() * scores[player] + noise).square()
    mutual = time.exp() * sum((scores[player] - theirs).square() for theirs in scores) / 3
    return (fit + beta * mutual).sum() * (2.95 / 19) / (2 * SPEC.counts[player])


def test_the_gradient_and_the_gap_are_those_of_each_players_own_loss(model, game):
    readouts = torch.randn(2, 3, 5, dtype=torch.float64)
    for at, beta in enumerate(BETAS):
        for player in range(3):

            def own_loss(own, player=player, at=at, beta=beta):
                return loss(model, player, own, readouts[at], beta)

            own = readouts[at, player]
            gradient, hessian = torch.func.grad(own_loss)(own), torch.autograd.functional.hessian(own_loss, own)
            best_response = own - torch.linalg.pinv(hessian, rtol=1e-12) @ gradient
            torch.testing.assert_close(game.gradients(readouts)[at, player], gradient)
            torch.testing.assert_close(game.gaps(readouts)[at, player], own_loss(own) - own_loss(best_response))
            responded = readouts.clone()
            responded[at, player] = best_response
            assert 0 <= game.gaps(responded)[at, player] < 1e-18


def test_at_the_equilibrium_the_gap_is_round_off_and_nobody_moves(model, game):
    solved = game.equilibrium()
    assert game.gaps(solved).max() < 1e-18 < 0.1 < game.gaps(0 * solved).min()
    assert game.gradients(solved).abs().max() < 1e-12
    for player, (x, time, noise) in enumerate(CLASSES):  # with beta at 0, each is a least-squares fit of its own
        design = process.sigma(time)[:, None] * model.features(0, x, time)[player]
        alone = torch.linalg.lstsq(design, -noise[:, None], driver="gelsd").solution[:, 0]
        torch.testing.assert_close(solved[0, player], alone, rtol=1e-5, atol=1e-5)


def test_the_equilibrium_is_not_the_minimum_of_the_summed_losses(model, game):
    def summed(readouts):
        return sum(loss(model, player, readouts[player], readouts, BETAS[1]) for player in range(3))

    assert torch.func.grad(summed)(game.equilibrium()[1]).abs().max() > 1e-3


def test_descent_closes_the_gap_in_any_order_of_the_players(game):
    gaps = game.descend(0.5, [0, 10, 100, 3000])
    assert (gaps[:, 1:].diff() < 0).all()  # at first the others' moves may open a player's gap
    assert (gaps[:, -1] < gaps[:, 0] / 5).all()
    backwards = Game(game.coupling.flip(1, 2), game.offset.flip(1))
    torch.testing.assert_close(backwards.descend(0.5, [0, 10, 100]), gaps[:, :3])


def test_the_sampler_recovers_a_gaussian_from_its_exact_score():
    x = process.sample(
        lambda x, time: process.gaussian_score(x, time, 2, 0.5), 40_000, torch.Generator().manual_seed(0)
    )
    kept = math.exp(-process.FIRST_TIME)
    assert (x.mean(), x.std()) == pytest.approx((2 * kept, math.sqrt(1 - 0.75 * kept**2)), abs=0.02)


def test_with_plenty_of_samples_the_players_find_the_true_score_and_their_classes(cli):
    plenty = ["data.counts=[1000,1000]", "data.offsets=[1]", "data.draws=1", "model.features=32", "task.betas=[5]"]
    result = lcx.launch("nash/tiny", [*plenty, "task.beta=0"])
    assert result.metrics["test/score_error_worst"] == result.metrics["baseline/score_error_worst"] < 0.01
    assert cli("predict", result.run_dir, "--output", "x.csv", "task.count=500").status == 0
    assert pd.read_csv("x.csv").groupby("class").x.median().tolist() == pytest.approx([-0.95, 0.95], abs=0.25)

    assert cli("evaluate", result.run_dir, "task.beta=5", "output_dir=shared").status == 0
    assert RunFolder("shared").read_result().metrics["test/score_error_worst"] > 0.05
    assert cli("predict", "shared", "--output", "x.csv", "task.count=500").status == 0
    assert pd.read_csv("x.csv").groupby("class").x.median().abs().max() < 0.7
