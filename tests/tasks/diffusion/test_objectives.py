"""The losses and the samplers, against their definitions."""

from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

import lcx
from lcx.config.catalog import Catalog
from lcx.config.compose import recompose
from lcx.config.migration import migrated, migrated_params
from lcx.config.yaml_files import read_yaml
from lcx.core.mixer import Context
from lcx.run import start
from lcx.tasks.diffusion import process
from lcx.tasks.diffusion.items import Requests
from lcx.tasks.diffusion.objectives import Guess, cbdm_penalty, draw_peers, mutual_penalty
from tests.helpers import job_of, load

TINY = "+experiment=diffusion/tiny"


def awake(*overrides):
    """A job whose networks differ from each other, and do not answer zero."""
    job = job_of(TINY, "model.dropout=0", *overrides)
    for weight in job.task.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return job


def guess_of(network, labels, time=None):
    x, time = torch.randn(len(labels), 1, 8, 8), torch.randint(1, 1000, labels.shape) if time is None else time
    return Guess(network, x, time, network(x, time, labels, Context()), Context())


@pytest.mark.parametrize("networks", ["shared", "separate"])
def test_the_batched_mutual_term_is_the_loop_over_images_and_peers(networks):
    network, labels = awake(f"task.networks={networks}").task.model, torch.tensor([3, 0, 3, 9])
    guess = guess_of(network, labels, torch.tensor([0, 250, 999, 600]))

    def alone(image, label):
        chosen = network.networks[label] if networks == "separate" else network
        return chosen(guess.x[[image]], guess.time[[image]], torch.tensor([label]), Context())

    expected = [
        guess.time[image]
        / 1000
        / 9
        * sum((alone(image, own) - alone(image, peer)).square().mean() for peer in range(10))
        for image, own in enumerate(labels.tolist())
    ]
    penalty = mutual_penalty(guess, draw_peers(labels, 10, 9))
    torch.testing.assert_close(penalty, torch.stack(expected))
    assert penalty[0] == 0 < penalty[1:].min()


def test_a_player_gives_no_gradient_to_another_and_agrees_with_its_own_copies():
    players, labels = awake("task.networks=separate").task.model, torch.tensor([4, 4])
    mutual_penalty(guess_of(players, labels), draw_peers(labels, 10, 9)).sum().backward()
    assert [at for at, each in enumerate(players.networks) if each.head.weight.grad is not None] == [4]

    def deaf_to_labels(x, time, label, ctx):
        return players.networks[0](x, time, 0 * label, ctx)

    assert mutual_penalty(guess_of(deaf_to_labels, labels), draw_peers(labels, 10, 9)).max() < 1e-10


def test_sampled_peers_are_distinct_other_classes_with_equal_chances():
    torch.manual_seed(0)
    peers = draw_peers(torch.full((20_000,), 2), 100, 3)
    assert peers.shape == (20_000, 3)
    assert (peers.sort().values.diff() > 0).all()
    shares = peers.flatten().bincount() / 60_000
    assert shares[2] == 0
    assert shares[shares > 0].tolist() == pytest.approx([1 / 99] * 99, rel=0.2)


def test_cbdms_term_has_its_value_and_pulls_on_both_guesses_as_one_to_a_quarter():
    own, theirs = torch.randn(2, 3, 5).unbind()
    own.requires_grad_(), theirs.requires_grad_()
    time = torch.tensor([100, 500, 900])
    penalty = cbdm_penalty(Guess(lambda *_: theirs, torch.zeros(3, 5), time, own, Context()), torch.zeros(3))
    torch.testing.assert_close(penalty, 1.25 * time / 1000 * (own - theirs).square().mean(1))
    penalty.sum().backward()
    torch.testing.assert_close(theirs.grad, -0.25 * own.grad)


def test_each_kind_of_batch_meets_the_classes_as_it_should():
    job = job_of("+experiment=diffusion/digits")
    train, counts = job.data.items("train"), torch.tensor(job.data.spec.counts)
    torch.manual_seed(0)
    assert train[torch.arange(len(train))].draw("natural")[1].bincount().tolist() == (counts * train.passes).tolist()
    assert sorted(train[torch.arange(23)].draw("balanced")[1].bincount().tolist()) == [2] * 7 + [3] * 3
    images, labels = train[torch.arange(30_000)].draw("by_chance")
    assert labels.bincount().tolist() == pytest.approx([3000] * 10, rel=0.07)
    assert [len(images[labels == label].unique(dim=0)) for label in range(10)] == counts.tolist()


def test_every_option_of_the_objectives_changes_the_loss():
    def loss_with(options):
        job = awake("data.batch_size=64", *options.split())
        return job.task.training_step(job.data.items("train")[torch.arange(64)], Context()).item()

    options = [
        *("", "task.beta=1", "task.peers=9", "task.label_dropout=0.5", "task.networks=separate", "data.flip=true"),
        *("task.sampling=balanced", "task.beta_images=null", "task.target=image"),
        *("task.objective=plain", "task.objective=balanced", "task.objective=cbdm", "task.objective=cbdm task.tau=2"),
    ]
    losses = dict(zip(options, map(loss_with, options), strict=True))
    assert len({*losses.values()}) == len(options)
    assert loss_with("task.objective=cbdm task.tau=0") == loss_with("task.beta=0") == losses["task.objective=plain"]


@pytest.mark.parametrize("target", ["noise", "image"])
def test_a_classs_beta_is_in_inverse_proportion_to_its_size(target):
    job = awake(f"task.target={target}", "task.label_dropout=0", "task.guidance=0")
    train = job.data.items("train")

    def loss(label, beta, beta_images):
        job.task.beta = beta
        job.task.beta_images = beta_images
        torch.manual_seed(0)
        return job.task.loss(train[train.starts[[label] * 4]], Context()).item()

    for label in (0, 5):
        assert loss(label, 3, 40) == pytest.approx(loss(label, 3 * 40 / job.data.spec.counts[label], None))
        assert loss(label, 3, 40) > 1.001 * loss(label, 0, 40)


def test_the_error_of_a_guessed_image_is_that_of_its_velocity_up_to_a_cap():
    image, guess, noise = torch.randn(3, 1000, 1, dtype=torch.float64)
    time = torch.arange(1000)
    of_image, of_noise = process.scales(time, image)
    velocity = of_image * noise - of_noise * image
    guessed_velocity = (of_image * process.noised(image, time, noise) - guess) / of_noise
    ratios = ((guessed_velocity - velocity) / (guess - image)).square().flatten()
    torch.testing.assert_close(process.image_weights(time, image), ratios.clamp(max=5))


@pytest.mark.parametrize(
    ("objective", "draw"),
    [("plain", "natural"), ("cbdm", "natural"), ("mutual", "balanced"), ("balanced", "by_chance")],
)
def test_a_run_of_format_1_keeps_the_batches_and_the_beta_that_its_objective_had(objective, draw):
    saved = read_yaml(Path(__file__).parents[2] / "run/format_1/diffusion/config.yaml")
    saved["task"]["objective"] = objective
    task = start.check(recompose(migrated(saved), [], Catalog(), trust=False)).task
    assert (task.sampling, task.beta_images, task.target) == (draw, None, "noise")
    as_in_mlflow = migrated_params({"task": "diffusion", "task.objective": objective})
    assert as_in_mlflow["task.sampling"] == draw.replace("by_chance", "balanced")


@pytest.mark.parametrize("beta", [0, 1])
def test_at_beta_zero_separate_networks_train_as_if_alone(beta):
    """Another class 0 then leaves the other players' weights as they were, though gradients are clipped."""
    digits, heads = load_digits(n_class=3), []
    options = ["task.networks=separate", f"task.beta={beta}", "trainer.gradient_clip_val=1e-3", "trainer.max_steps=4"]
    options += ["task.sampling=balanced"]
    for images in (digits.images, np.where(digits.target[:, None, None] == 0, 16 - digits.images, digits.images)):
        np.savez("digits.npz", images=images, labels=digits.target)
        data = ["data=images", "data.path=digits.npz", "data.range=[0,16]", "stages=[fit,validate]"]
        weights = load(lcx.launch("diffusion/tiny", [*options, *data]).run_dir)["state_dict"]
        heads.append([weights[f"model.networks.{player}.head.weight"] for player in range(3)])
    assert list(map(torch.equal, *heads)) == [False, beta == 0, beta == 0]


SIGNAL = np.cumprod(1 - np.linspace(1e-4, 0.02, 1000))
MEAN = 0.2
DEVIATION = 0.15


def exact_image(x, time):
    """The posterior mean, for data that is Gaussian."""
    signal = SIGNAL[time]
    return MEAN + signal**0.5 * DEVIATION**2 * (x - signal**0.5 * MEAN) / (signal * DEVIATION**2 + 1 - signal)


@pytest.mark.parametrize(("sampler", "steps"), [("ddpm", 1000), ("ddim", 200), ("dpm", 10), ("dpm", 1000)])
def test_a_sampler_recovers_a_gaussian_from_its_exact_denoiser(sampler, steps):
    draws = []

    def noise():
        draws.append(None)
        return torch.randn(10_000)

    torch.manual_seed(0)
    x = process.sample(exact_image, noise, sampler, steps)
    assert (x.mean(), x.std()) == pytest.approx((MEAN, DEVIATION), abs=0.008)
    assert len(draws) == (steps if sampler == "ddpm" else 1)


def test_dpm_follows_a_gaussians_flow_to_second_order():
    """The exact flow keeps each point's distance from the mean, in standard deviations."""
    start = torch.linspace(-3, 3, 7, dtype=torch.float64)
    deviations = np.sqrt(SIGNAL * DEVIATION**2 + 1 - SIGNAL)
    end = SIGNAL[0] ** 0.5 * MEAN + deviations[0] / deviations[-1] * (start - SIGNAL[-1] ** 0.5 * MEAN)

    def error(sampler, steps):
        return (process.sample(exact_image, lambda: start, sampler, steps) - exact_image(end, 0)).abs().max()

    assert error("dpm", 20) / error("dpm", 40) > 3.5
    assert error("ddim", 20) / error("ddim", 40) < 2.5
    assert error("dpm", 10) < error("ddim", 50)


@pytest.mark.parametrize("target", ["noise", "image"])
def test_guidance_goes_beyond_the_labelled_guess_away_from_the_unlabelled_one(monkeypatch, target):
    task = awake("task.guidance=1.5", f"task.target={target}").task.eval()
    x = torch.randn(1, 1, 8, 8)
    monkeypatch.setattr(process, "sample", lambda image_in, *_: image_in(x, 400))
    seven, none = (task.average(x, torch.tensor([400]), torch.tensor([label]), Context()) for label in (7, 10))
    expected = {
        "noise": (x - (1 - SIGNAL[400]) ** 0.5 * (2.5 * seven - 1.5 * none)) / SIGNAL[400] ** 0.5,
        "image": 1.1 * (2.5 * seven.tanh() - 1.5 * none.tanh()),
    }
    torch.testing.assert_close(task(Requests([7], [0], "test"), Context()), expected[target], rtol=1e-4, atol=1e-4)
