"""What topping up is worth to a classifier, and the features of a pretrained model."""

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import balanced_accuracy_score, recall_score

import lcx
from lcx.core.errors import UserError
from lcx.tasks.diffusion import classifier
from lcx.tasks.diffusion.features import filter_responses, to_unit
from lcx.tasks.diffusion.items import Requests
from tests.helpers import job_of

TINY = "+experiment=diffusion/tiny"


@pytest.fixture(scope="module")
def job():
    """From 30 zeros down to a single nine."""
    return job_of(TINY, "data.head=30", "data.held_out=37", "task.samples=30")


def scored(job, pixels):
    """The test's scorer, after 30 of these images of each class."""
    scorer = job.task.scorer("test", job.data.items("test"))
    scorer.add(Requests.of([30] * 10, "test"), to_unit(torch.from_numpy(pixels.reshape(300, 1, 8, 8))))
    return scorer


@pytest.fixture(scope="module")
def unseen():
    """Real images, [classes, 30, ...], that the long tail has cut from the training set."""
    whole = job_of(TINY, "data.head=60", "data.imbalance=1", "data.held_out=37").data.items("train").images
    return whole.pixels.reshape(10, 60, 1, 8, 8)[:, 30:]


def test_new_real_images_are_said_to_help(job, unseen):
    scorer = scored(job, unseen)
    metrics = scorer.finish()
    assert "helps a classifier more than" in job.task.notes(metrics)[0]
    assert metrics["test/worst_class_accuracy"] > metrics["baseline/worst_class_accuracy"] + 0.2
    assert metrics["baseline/balanced_accuracy"] > metrics["baseline/unchanged_balanced_accuracy"]
    items = scorer.item_scores()["balanced_accuracy"]
    assert np.average(items.values, weights=items.weights) == pytest.approx(metrics["test/balanced_accuracy"])
    assert set(scorer.figures()) == {"samples", "quality_by_size", "classifier"}


def test_images_of_the_wrong_class_are_said_to_harm(job, unseen):
    assert "helps a classifier less than" in job.task.notes(scored(job, np.roll(unseen, 1, 0)).finish())[0]


def test_a_model_that_copies_its_training_images_is_level_with_oversampling(job):
    train = job.data.items("train")
    copies = np.stack([np.resize(train.of_class(label), (30, 1, 8, 8)) for label in range(10)])
    assert "within noise of oversampling" in job.task.notes(scored(job, copies).finish())[1]


def test_the_classifier_is_that_of_the_set_that_predict_would_top_up(job, unseen, monkeypatch):
    monkeypatch.setattr(classifier, "PENALTIES", [0.1])
    train = job.data.items("train").images
    test = job.data.items("test").reference
    added = [each[: 30 - count] for each, count in zip(unseen, train.counts, strict=True)]
    labels = np.concatenate([train.labels, np.arange(10).repeat(30 - train.counts)])
    real, both, tested = (
        filter_responses(to_unit(torch.from_numpy(pixels))).numpy()
        for pixels in (train.pixels, np.concatenate([train.pixels, *added]), test.pixels)
    )
    predicted = RidgeClassifier(0.1 * 300 * real.var(0).mean()).fit(both, labels).predict(tested)
    metrics = scored(job, unseen).finish()
    assert metrics["test/balanced_accuracy"] == pytest.approx(balanced_accuracy_score(test.labels, predicted))
    assert metrics["test/worst_class_accuracy"] == recall_score(test.labels, predicted, average=None).min()


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (1, 0), (5, 0), (7, 0), (7, 2), (12, 2), (30, 20), (40, 20)])
def test_a_gain_is_clear_where_the_sign_test_finds_it_so(wins, losses):
    labels = np.arange(200) % 2
    place = np.arange(200)
    first = np.where(place >= 200 - losses, 1 - labels, labels)
    gain, margin = classifier.gain_with_margin(first, np.where(place < wins, 1 - labels, labels), labels)
    assert gain == pytest.approx((wins - losses) / 200)
    assert (gain > margin) == (wins > 0 and stats.binomtest(wins, wins + losses).pvalue < 0.05)


def test_classifiers_that_agree_on_every_test_image_may_still_differ():
    labels = np.arange(200) % 2
    exact = stats.binomtest(0, 200, alternative="less").proportion_ci().high
    assert classifier.gain_with_margin(labels, labels, labels) == (0, pytest.approx(exact, rel=0.01))


@pytest.mark.parametrize("flip", [False, True])
def test_augmentation_moves_an_image_a_little_and_mirrors_it_only_if_allowed(flip):
    images = torch.zeros(200, 1, 20, 40)
    images[:, :, 8:12, 8:12] = 1
    across = classifier.augmented(images, flip, torch.Generator().manual_seed(0)).sum((1, 2))
    centres = across @ torch.arange(40.0) / across.sum(1)
    assert (centres > 20).double().mean() == pytest.approx(0.5 * flip, abs=0.1)
    assert 3 < (torch.minimum(centres, 39 - centres) - 9.5).abs().max() < 7


def test_with_classes_of_one_size_the_summary_says_why_there_is_no_classifier():
    result = lcx.launch("diffusion/tiny", ["data.imbalance=1", "trainer.max_steps=1"])
    assert "test/balanced_accuracy" not in result.metrics
    assert "No classifier was tried" in result.notes[-1]


@pytest.mark.parametrize(
    ("shape", "target", "patch", "epoch"),
    [((8, 8), "noise", 2, 32_000), ((30, 21, 3), "image", 4, 32_000), ((64, 64, 3), "image", 8, 16_000)],
)
def test_the_target_the_patches_and_the_epoch_follow_from_the_images_size(shape, target, patch, epoch):
    np.savez("images.npz", images=np.random.default_rng(0).random((12, *shape)), labels=np.zeros(12, int))
    job = job_of("+experiment=diffusion/auto", "data.path=images.npz")
    assert (job.task.target, job.task.model.patch, len(job.data.items("train"))) == (target, patch, epoch)


def save_a_small_resnet(folder):
    transformers = pytest.importorskip("transformers")
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[24], depths=[1])
    network = transformers.ResNetModel(config).eval()
    network.save_pretrained(folder)
    processor = transformers.ConvNextImageProcessorPil(image_mean=[0.2, 0.4, 0.6], image_std=[0.5, 0.3, 0.2])
    processor.save_pretrained(folder)
    return network, processor


def test_pretrained_features_are_transformers_own_and_a_run_records_their_model(cli):
    network, processor = save_a_small_resnet("vision")
    options = ["task.features=./vision", "task.feature_size=8", "trainer.max_steps=1"]
    items = job_of(TINY, *options).data.items("test")
    pixels = torch.from_numpy(items.reference.pixels)
    inputs = processor(list(pixels.expand(-1, 3, -1, -1).numpy()), do_resize=False, return_tensors="pt")
    expected = network(**inputs).pooler_output.flatten(1).double()
    for extractor in (items.features.extractor, items.classifiers.extractor):
        torch.testing.assert_close(extractor(to_unit(pixels)), expected, rtol=1e-4, atol=1e-5)

    result = lcx.launch("diffusion/tiny", [*options, "output_dir=run"])
    assert "vision, and sees images of 8 by 8" in result.notes[-1]
    save_a_small_resnet("vision")
    assert "task.features" in cli("resume", "run", "trainer.max_steps=2").err
    assert len(lcx.load("run").predict()["images"]) == 20


def test_a_model_that_is_not_there_is_refused_before_the_fit(tmp_path):
    pytest.importorskip("transformers")
    with pytest.raises(UserError, match=r"task\.features"):
        job_of(TINY, f"task.features={tmp_path}")


@pytest.mark.slow
@pytest.mark.hub
@pytest.mark.parametrize("name", ["facebook/dinov2-small", "microsoft/resnet-50"])
def test_real_models_tell_mnists_digits_apart(name):
    few = ["data=mnist_lt", "data.head=6", "data.imbalance=0.5", "data.held_out=4", f"task.features={name}"]
    assert lcx.launch("diffusion/tiny", [*few, "trainer.max_steps=1"]).metrics["baseline/balanced_accuracy"] > 0.4
