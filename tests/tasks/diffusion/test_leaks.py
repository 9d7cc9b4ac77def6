"""No image that was fitted or selected on is tested, whichever file holds it and however it was read."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import lcx
from lcx.core.errors import UserError
from lcx.tasks.diffusion.images.collection import Images
from lcx.tasks.diffusion.images.copies import copy_groups, from_text, sketch, to_text
from lcx.tasks.diffusion.splits import hold_out, marks, shared_marks
from tests.helpers import job_of

TINY = "+experiment=diffusion/tiny"
BRIEFLY = ["trainer.max_steps=1", "stages=[fit,validate]"]
CHANGES = {
    "resized": lambda image: image.resize((20, 20)),
    "dimmed": lambda image: image.point(lambda value: 0.8 * value),
    "mirrored": lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
}


def photos(count, seed=0):
    coarse = np.random.default_rng(seed).integers(256, size=(count, 5, 5, 3), dtype=np.uint8)
    return [Image.fromarray(each).resize((32, 32)) for each in coarse]


def as_folder(images, path, ending="png"):
    Path(path, "cat").mkdir(parents=True)
    for number, image in enumerate(images):
        image.save(Path(path, "cat", f"{number}.{ending}"), quality=95, subsampling=0)
    return ["data=images", f"data.path={path}", "data.size=16"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    data = as_folder(photos(60), folder / "own")
    return lcx.launch("diffusion/tiny", [*data, *BRIEFLY, "data.flip=true", f"output_dir={folder / 'run'}"]).run_dir


@pytest.mark.parametrize("change", [*CHANGES, "compressed"])
def test_changed_copies_of_the_training_images_are_refused_as_a_test(cli, run, change):
    images = map(CHANGES.get(change, Image.Image.copy), photos(60))
    data = as_folder(images, "copies", "jpg" if change == "compressed" else "png")
    assert "or near copies" in cli("evaluate", run, "data.path=copies").err
    with pytest.raises(UserError, match="or near copies"):
        job_of(TINY, *data, f"init_from={run}")


def test_what_was_seen_carries_through_evaluations_and_further_training(cli, run):
    new = as_folder(photos(30, seed=1), "new")
    as_folder(map(CHANGES["resized"], photos(60)), "first_resized")
    as_folder(map(CHANGES["resized"], photos(30, seed=1)), "new_resized")
    assert cli("evaluate", run, "data.path=new", "output_dir=scored").status == 0
    assert cli("evaluate", "scored", "output_dir=scored_again").status == 0
    assert cli(TINY, *new, *BRIEFLY, f"init_from={run}", "output_dir=tuned").status == 0
    for later, data in (("scored_again", "first_resized"), ("tuned", "first_resized"), ("tuned", "new_resized")):
        assert "has seen" in cli("evaluate", later, f"data.path={data}").err


@pytest.mark.parametrize("change", CHANGES)
def test_a_near_copy_of_a_held_out_image_is_in_no_other_split(change):
    originals = photos(40)
    data = job_of(TINY, *as_folder([*originals, *map(CHANGES[change], originals)], "twice"), "data.flip=true").data
    original_of = {image.tobytes(): place % 40 for place, image in enumerate(data.images.pixels)}
    parts = data.items("train").images, data.items("val").reference, data.items("test").reference
    train, val, test = ({original_of[image.tobytes()] for image in part.pixels} for part in parts)
    assert (len(train), len(val), len(test), len(train | val | test)) == (28, 6, 6, 40)


def test_a_reserved_image_with_a_copy_in_training_is_not_held_out():
    originals = photos(30)
    reserved = [*originals[:5], *map(CHANGES["dimmed"], originals[5:10]), *originals[20:]]
    pixels = np.stack([*originals[:20], *reserved]).transpose(0, 3, 1, 2)
    marked = shared_marks(marks(pixels), copy_groups(pixels, mirrored=False))
    places = hold_out(Images(pixels, np.zeros(40, int), ["cat"]), marked, 20, 0, np.arange(40) >= 20)
    assert sorted(places["train"][0]) == list(range(20))
    assert sorted([*places["val"][0], *places["test"][0]]) == list(range(30, 40))


def test_different_images_are_no_copies_even_where_all_look_alike():
    random = np.random.default_rng(0)
    sets = {
        "digits": load_digits().images[:, None] * 15,
        "one background": np.linspace(0, 240, 16) + random.integers(10, size=(500, 1, 16, 16)),
        "plain reds": np.arange(50)[:, None, None, None] * np.eye(3)[0, :, None, None] * np.ones((4, 4)),
    }
    for name, pixels in sets.items():
        assert len(set(copy_groups(pixels.astype(np.uint8), mirrored=False))) == len(pixels), name


def test_a_stored_sketch_is_still_that_of_its_image():
    pixels = (np.arange(3 * 12 * 12) ** 2 % 251).astype(np.uint8).reshape(1, 3, 12, 12)
    stored = "prQ0tPuuMzUOsSMw0SxtLCOs6rDcM2kvsLX8pF+vxbC9MZqoUKzftDkxQanjr8u3"
    np.testing.assert_allclose(from_text(stored), sketch(pixels), atol=1e-3)
    np.testing.assert_array_equal(from_text(to_text(sketch(pixels))), sketch(pixels))


def test_predict_reads_none_of_the_training_images(cli):
    run = lcx.launch("diffusion/tiny", [*as_folder(photos(10), "own"), *BRIEFLY]).run_dir
    Path("own").rename("moved")
    assert cli("predict", run, "--output", "drawn.npz").status == 0
