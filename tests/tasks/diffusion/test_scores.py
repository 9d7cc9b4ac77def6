"""The measures, against closed forms and SciPy; and what the scorer makes of known images."""

import sys

import numpy as np
import pytest
import torch
from scipy import linalg
from scipy.spatial.distance import cdist

import lcx
from lcx.core.errors import UserError
from lcx.tasks.diffusion import inception
from lcx.tasks.diffusion.distances import coverage, frechet
from lcx.tasks.diffusion.features import to_unit
from lcx.tasks.diffusion.items import Requests
from tests.helpers import job_of, slow


def textbook_frechet(first, second):
    a, b = np.cov(first.T), np.cov(second.T)
    return np.square(first.mean(0) - second.mean(0)).sum() + np.trace(a + b - 2 * linalg.sqrtm(a @ b).real)


@pytest.mark.parametrize("count", [2, 9, 200])
def test_frechet_is_zero_to_itself_and_the_square_of_a_shift(count):
    points, shift = torch.randn(count, 16, dtype=torch.float64), torch.arange(16.0)
    assert frechet(points, points) == pytest.approx(0, abs=1e-12)
    assert frechet(points, points + shift) == pytest.approx(1240)


def test_frechet_is_the_textbooks():
    first, second = torch.randn(80, 6).double(), torch.randn(50, 6).double() @ torch.randn(6, 6).double() + 1
    assert frechet(first, second) == pytest.approx(textbook_frechet(first.numpy(), second.numpy()))


def test_coverage_reaches_to_the_fifth_neighbour():
    line = torch.arange(20.0)[:, None]
    assert coverage(torch.tensor([[-5.5], [-4.5], [10.2], [23.9]]), line) == 0.75
    assert coverage(line, torch.full((8, 1), 3.0)) == 1 / 20


def scored(job, images, labels):
    scorer = job.task.scorer("test", job.data.items("test"))
    numbers = [labels[:at].tolist().count(label) for at, label in enumerate(labels)]
    scorer.add(Requests(labels.tolist(), numbers, "test"), to_unit(torch.from_numpy(images)))
    return scorer.finish(), scorer.tables()["by_class"]


@pytest.fixture(scope="module")
def job():
    return job_of("+experiment=diffusion/digits", "task.samples=37")


def test_real_images_score_the_floor_and_a_spoilt_class_is_the_worst(job):
    real, train = job.data.items("val").reference, job.data.items("train").images
    metrics, table = scored(job, real.pixels, real.labels)
    assert all(metrics[key.replace("floor_", "")] == pytest.approx(metrics[key]) for key in metrics if "floor_" in key)
    assert metrics["test/accuracy_mean"] > 0.85
    assert metrics["baseline/nearest_mean"] == pytest.approx(0, abs=1e-6)
    nines = (each.pixels[each.labels == 9].reshape(-1, 64) / 255 for each in (real, train))
    assert table.nearest.iloc[-1] == pytest.approx(cdist(*nines).min(1).mean() / 8)

    spoilt = real.pixels.copy()
    spoilt[real.labels == 7] = real.pixels[real.labels == 0]
    after, table = scored(job, spoilt, real.labels)
    assert after["test/frechet_worst"] == after["test/frechet_class_7"] > 4 * metrics["test/frechet_worst"]
    assert (after["test/accuracy_worst"], after["test/precision_worst"]) == (0, 0)
    assert after["test/frechet_head"] == metrics["test/frechet_head"]
    assert after["test/frechet_tail"] == pytest.approx(table.frechet[table.images <= 13].mean())


def test_a_model_that_repeats_one_training_image_is_found_out(job):
    train = job.data.items("train")
    labels = np.arange(10).repeat(37)
    metrics, _ = scored(job, train.images.pixels[train.starts[labels]], labels)
    assert (metrics["test/nearest_mean"], metrics["test/recall_mean"]) == pytest.approx((0, 0), abs=1e-6)


def shrunk(job, name, share):
    """Real images that the split lacks, each drawn towards its class's mean until `share` of the way is left."""
    items = job.data.items(name)
    pool = items.other_real if name == "test" else job.data.items("test").reference
    images, labels = to_unit(torch.from_numpy(pool.pixels)), pool.labels.tolist()
    means = torch.stack([to_unit(items.training.of_class(label)).mean(0) for label in labels])
    scorer = job.task.scorer(name, items)
    scorer.keeps_items = False  # which spares the classifiers
    scorer.add(Requests(labels, [0] * len(labels), name), means + share * (images - means))
    return scorer


def small_classes(held_out, *overrides):
    whole = ["data.head=null", "data.imbalance=null", "task.samples=8", "task.val_samples=8"]
    return job_of("+experiment=diffusion/tiny", *whole, f"data.held_out={held_out}", *overrides)


@pytest.mark.parametrize("held_out", [2, 3, 5, 8])
def test_a_blurred_mean_is_above_the_floor_in_every_class_however_small(held_out):
    table = shrunk(small_classes(held_out), "test", 0).tables()["by_class"]
    assert (table.frechet > table.floor_frechet).all()


def test_without_the_spread_penalty_the_blur_would_win():
    metrics = shrunk(small_classes(2, "task.spread_penalty=false"), "test", 0).finish()
    assert metrics["test/frechet_mean"] < metrics["test/floor_frechet_mean"]


@pytest.mark.parametrize("name", ["val", "test"])
@pytest.mark.parametrize("held_out", [2, 4, 8])
def test_blurring_real_images_in_part_gains_nothing_in_selection_or_the_test(held_out, name):
    job = small_classes(held_out)
    blur, half, real = (shrunk(job, name, share).finish()[f"{name}/frechet_mean"] for share in (0, 0.5, 1))
    assert blur > half > real


def test_fid_is_tested_on_held_out_images_and_published_against_the_uncut_training_set(monkeypatch):
    class Corners(torch.nn.Module):
        def forward(self, pixels):
            assert (pixels.dtype, pixels.shape[1]) == (torch.uint8, 3)
            return (pixels[:, 2, 2:6, 3].float(),)

    monkeypatch.setattr(inception, "load_network", Corners)
    job = job_of("+experiment=diffusion/digits", "task.samples=37", "task.fid=true")
    uncut = job_of("+experiment=diffusion/digits", "data.head=null", "data.imbalance=null").data.items("train").images
    real = job.data.items("val").reference
    metrics, _ = scored(job, real.pixels, real.labels)
    for name, reference in {"test/fid": job.data.items("test").reference, "train/fid": uncut}.items():
        expected = textbook_frechet(*(each.pixels[:, 0, 2:6, 3].astype(float) for each in (real, reference)))
        assert metrics[name] == pytest.approx(expected)


def test_fid_without_its_extra_is_refused_before_the_fit(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_fidelity", None)
    with pytest.raises(UserError, match=r'pip install "lcx\[fid\]"'):
        job_of("+experiment=diffusion/tiny", "task.fid=true")


@pytest.mark.parametrize(
    "model",
    [
        slow("model.dim=32 task.target=image model.patch=3"),  # which does not divide the images
        "model=mlp model.dim=8 model.layers=1",
        slow("model=unet model.widths=[8,16]"),
        slow("model=dit model.dim=24 model.layers=1"),
    ],
)
def test_each_backbone_learns_to_draw_two_plain_classes(model):
    random, halves = np.random.default_rng(0), np.zeros((2, 4, 4))
    halves[0, :2], halves[1, :, :2] = 0.8, 0.8
    labels = np.repeat([0, 1], [60, 20])
    np.savez("halves.npz", images=halves[labels] + random.uniform(0, 0.2, (80, 4, 4)), labels=labels)
    options = [
        "task.objective=plain",
        "data=images",
        "data.path=halves.npz",
        "trainer.max_steps=150",
        "optimizer.lr=1e-2",
        "data.batch_size=32",
    ]
    drawing = ["task.val_samples=20", "task.sampling_steps=10", "task.sampler=ddpm", "stages=[fit,validate]"]
    metrics = lcx.launch("diffusion/digits", [*options, *drawing, *model.split()]).metrics
    assert metrics["val/accuracy_mean"] > 0.8
    assert metrics["val/nearest_mean"] < 0.35  # noise is at 0.6
