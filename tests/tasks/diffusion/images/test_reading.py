"""Images as people save them."""

import logging
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from lcx.core.errors import UserError
from lcx.tasks.diffusion.images.archive import read_archive
from lcx.tasks.diffusion.images.folder import read_folder

GREY = np.random.default_rng(0).integers(256, size=(6, 10), dtype=np.uint8)
COLOUR = np.random.default_rng(1).integers(256, size=(5, 6, 10, 3), dtype=np.uint8)
LABELS = np.array([10, 2, 2, 10, 1])


def save(path, image, **options):
    (path := Path("top", path)).parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)


def folder(size="auto", channels="auto"):
    return read_folder(Path("top").absolute(), size, channels, lambda *_: None)


def archive(arrays=None, value_range=None, **stored):
    np.savez("own.npz", **stored)
    return read_archive(Path("own.npz"), "auto", "auto", arrays, value_range)


def turned():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return {"exif": exif}


@pytest.mark.parametrize(
    ("name", "image", "options"),
    [
        ("a.PNG", GREY, {}),
        ("deep/er/a.bmp", GREY, {}),
        ("a.webp", GREY, {"lossless": True}),
        ("named wrongly.jpg", GREY, {"format": "PNG"}),
        ("palette.gif", Image.fromarray(GREY).convert("P"), {}),
        ("rgba.png", Image.fromarray(GREY).convert("RGBA"), {}),
        ("la.png", Image.fromarray(GREY).convert("LA"), {}),
        ("cmyk.tif", Image.fromarray(GREY).convert("CMYK"), {}),
        ("16 bits.png", GREY.astype(np.uint16) * 257, {}),
        ("16 bits.pgm", GREY.astype(np.uint16) * 257, {}),
        ("floats.tiff", GREY.astype(np.float32) / 255, {}),
        ("on its side.png", np.rot90(GREY), turned()),
        ("on its side.tiff", np.rot90(GREY), turned()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_gives_the_plain_files_pixels(name, image, options):
    save(f"cat/{name}", image, **options)
    assert folder().pixels.tolist() == [[GREY.tolist()]]


def test_mixed_sizes_and_modes_come_to_one_shape_with_white_behind_them():
    wide = Image.new("RGB", (900, 300), "blue")
    wide.paste("red", (200, 0, 700, 300))
    save("10/wide.JPEG", wide)
    save("9/clear.png", Image.new("RGBA", (5, 7), (0, 0, 0, 0)))
    save("9/grey.png", Image.new("L", (40, 40), 90))
    images = folder()
    assert (images.classes, images.labels.tolist(), images.pixels.shape) == (["9", "10"], [0, 0, 1], (3, 3, 32, 32))
    assert np.abs(images.pixels - np.array([[255] * 3, [90] * 3, [255, 0, 0]])[..., None, None]).max() <= 2
    assert folder(size=(4, 6), channels=1).pixels[:, 0, -1, 5].tolist() == [255, 90, 76]


def test_clutter_passes_unsaid_and_other_files_are_named(caplog):
    save("cat/a.png", GREY)
    for name in (".DS_Store", "cat/._a.png", "cat/Thumbs.db", "__MACOSX/cat/x.png", "cat/b.heic", "notes.txt"):
        Path("top", name).parent.mkdir(parents=True, exist_ok=True)
        Path("top", name).write_text("x")
    Path("top/cat/up").symlink_to("..")
    with caplog.at_level(logging.WARNING):
        assert len(folder()) == 1
    assert caplog.messages == ["Left out, as no images of a class: notes.txt, cat/b.heic."]


def test_a_name_in_another_encoding_becomes_text_and_twelve_bits_are_pointed_out(caplog):
    save(os.fsdecode(b"caf\xe9/a.png"), GREY.astype(np.uint16) * 16)
    assert folder().classes == [r"caf\xe9"]
    assert "nearly black" in caplog.text


def test_a_changed_file_is_read_again():
    save("a.png", GREY)
    assert (folder().classes, folder().pixels.max()) == (["top"], GREY.max())
    save("a.png", GREY // 2)
    assert folder().pixels.max() == GREY.max() // 2


def test_every_broken_image_and_an_empty_class_are_named():
    save("cat/good.png", GREY)
    save("cat/cut.jpg", np.tile(GREY, (20, 20)))
    Path("top/cat/cut.jpg").write_bytes(Path("top/cat/cut.jpg").read_bytes()[:2000])
    Path("top/cat/page.png").write_text("<html>")
    with pytest.raises(UserError, match=r"cut\.jpg \(image file is truncated.*page\.png \(not an image\)"):
        folder()
    Path("top/dog").mkdir()
    with pytest.raises(UserError, match="dog holds no images"):
        folder()


def test_splits_are_not_taken_for_classes_and_too_much_is_refused():
    save("train/cat/a.png", GREY)
    with pytest.raises(UserError, match=r"Lower data\.size"):
        folder(size=60_000)
    save("train/dog/a.png", GREY)
    with pytest.raises(UserError, match=r"seem to lie in .*train"):
        folder()
    save("test/cat/a.png", GREY)
    with pytest.raises(UserError, match="look like splits"):
        folder()


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        (COLOUR, LABELS),
        (COLOUR.transpose(0, 3, 1, 2), LABELS[:, None]),
        (COLOUR / 254.9999, LABELS.astype(float)),
        ((COLOUR / 127.5 - 1).astype(np.float16), LABELS.astype(str)),
        (COLOUR.astype(np.float32), LABELS.astype(bytes)),
        (COLOUR.astype(np.uint16) * 257, LABELS.astype(np.uint8)),
        (np.concatenate([COLOUR, np.full_like(COLOUR[..., :1], 255)], -1), LABELS),
    ],
)
def test_an_archive_gives_the_plain_archives_images(images, labels):
    found = archive(arr_0=images, arr_1=labels, about={"by": "me"})
    assert found.pixels.tolist() == COLOUR.transpose(0, 3, 1, 2).tolist()
    assert (found.classes, found.labels.tolist()) == (["1", "2", "10"], [2, 1, 1, 2, 0])


def test_an_archive_may_name_its_classes_its_arrays_and_its_range():
    stored = {"x": COLOUR[..., 0] // 16, "y": LABELS % 2, "x_test": COLOUR[:2], "y_test": LABELS[:2]}
    found = archive(("x", "y"), (0, 15), **stored, class_names=["even", "odd"])
    assert (found.classes, found.pixels[:, 0].tolist()) == (["even", "odd"], (COLOUR[..., 0] // 16 * 17).tolist())


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"x": COLOUR // 16, "y": LABELS}, r"data\.range=\[0,15\]"),
        ({"x": COLOUR * 3.0, "y": LABELS}, "values from 0 to 765"),
        ({"x": np.where(np.arange(5)[:, None, None] == 3, np.nan, COLOUR[..., 0]), "y": LABELS}, "Image 3 of x"),
        ({"x": COLOUR, "y": LABELS, "ids": LABELS}, r"data\.arrays=\[x,y\]"),
        ({"x": COLOUR, "y": LABELS[:4]}, r"x \[5, 6, 10, 3\], y \[4\]"),
        ({"x": COLOUR[..., :2], "y": LABELS}, "1, 3 or 4 channels"),
        ({"x": COLOUR, "y": LABELS / 2}, "Label 4 of y in own.npz is 0.5"),
        ({"x": COLOUR, "y": LABELS.astype(object)}, r"labels\.astype\(str\)"),
        ({"x": COLOUR, "y": LABELS % 2, "classes": ["a", "b", "c"]}, "The class c has no image"),
        ({"x": COLOUR, "y": LABELS, "classes": ["a", "b", "c"]}, "must count from 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_archive_that_is_ambiguous_or_wrong_is_explained(stored, message):
    with pytest.raises(UserError, match=message):
        archive(**stored)


def test_class_names_are_neither_dropped_nor_merged():
    with pytest.raises(UserError, match=r"classes .*astype"):
        archive(images=COLOUR, labels=np.arange(5) % 2, classes=np.array(["cat", "dog"], object))
    assert len(archive(images=COLOUR, labels=np.array([b"\xe9", b"\xe8"] * 3)[:5]).classes) == 2


def test_a_small_archive_that_unpacks_to_a_huge_one_is_refused(monkeypatch):
    monkeypatch.setattr("lcx.tasks.diffusion.images.archive.ANY_COMPRESSION_UP_TO", 10**6)
    np.savez_compressed("own.npz", images=np.zeros((100, 200, 200), np.uint8), labels=np.arange(100) % 2)
    with pytest.raises(UserError, match="past the limit"):
        read_archive(Path("own.npz"), "auto", "auto", None, None)


def test_an_archive_that_only_declares_a_huge_array_is_refused():
    with zipfile.ZipFile("own.npz", "w") as zipped, zipped.open("images.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "|u1", "fortran_order": False, "shape": (10**6,) * 3})
    with pytest.raises(UserError, match="damaged"):
        read_archive(Path("own.npz"), "auto", "auto", None, None)
