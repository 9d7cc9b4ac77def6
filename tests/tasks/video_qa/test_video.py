"""Each picture of these videos spells its own number, in black and white stripes."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from lcx.core.errors import UserError
from lcx.tasks.video_qa import video
from lcx.tasks.video_qa.video import duration, read_frames

BITS = 16


def film(name, ticks, codec="libx264", rate=10, rotation=0, **options):
    with av.open(name, "w", options=options) as file:
        stream = file.add_stream(codec, rate=rate, width=8 * BITS, height=16, options={"g": "25"})
        if rotation:
            stream.set_display_rotation(rotation)
        for number, tick in enumerate(ticks):
            stripes = (255 * (number >> np.arange(BITS) & 1)).astype(np.uint8).repeat(8)
            picture = av.VideoFrame.from_ndarray(np.tile(stripes, (16, 1)), format="gray")
            picture.pts, picture.time_base = tick, Fraction(1, rate)
            file.mux(stream.encode(picture))
        file.mux(stream.encode())
    return Path(name)


def numbers(pictures):
    return [int((np.array(picture)[8, 4::8, 0] > 127) @ 2 ** np.arange(BITS)) for picture in pictures]


@pytest.mark.parametrize(
    ("name", "codec", "first", "options"),
    [
        ("a b:ü.mp4", "libx264", 0, {}),
        ("late.mp4", "libx264", 300, {}),
        ("a.mkv", "libx264", 0, {}),
        ("late.mkv", "libx264", 300, {}),
        ("a.ts", "libx264", 300, {}),
        ("a.avi", "mpeg4", 0, {}),
        ("unclosed.webm", "libvpx", 0, {"live": "1"}),
    ],
)
def test_each_container_gives_the_picture_on_screen(name, codec, first, options):
    path = film(f"./{name}", range(first, first + 200), codec, **options)
    assert duration(path) == pytest.approx(20, abs=0.11)
    assert numbers(read_frames(path, [0, 0.55, 0.59, 2.5, 7.45, 7.5, 19.95])) == [0, 5, 5, 25, 74, 75, 199]


def test_a_picture_stays_on_screen_through_a_pause():
    path = film("paused.mp4", [0, 1, 2, 100, 101])
    assert numbers(read_frames(path, [0.15, 5, 9.9, 10.15])) == [1, 2, 2, 4]


def test_a_phones_video_is_turned_upright():
    (picture,) = read_frames(film("turned.mp4", range(9), rotation=-90), [0.55])
    assert numbers([picture.rotate(90, expand=True)]) == [5]


def test_an_hour_is_not_decoded_for_a_few_frames(monkeypatch):
    path, seen, time = film("hour.mp4", range(3600), "mpeg4", rate=1), set(), video._time
    monkeypatch.setattr(video, "_time", lambda picture: seen.add(picture.pts) or time(picture))
    assert (duration(path), numbers(read_frames(path, [10.5, 1800.5, 3599.5]))) == (3600, [10, 1800, 3599])
    assert len(seen) < 4 * 25


@pytest.mark.parametrize(("name", "options"), [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {})])
def test_a_file_that_was_cut_short_is_named(name, options):
    path = film(name, range(600), "mpeg4", **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(UserError, match=name):
        duration(path)


@pytest.mark.parametrize("content", [b"", b"not a video" * 99])
def test_a_file_that_is_no_video_is_named(content):
    Path("odd.mp4").write_bytes(content)
    with pytest.raises(UserError, match=r"odd\.mp4"):
        duration(Path("odd.mp4"))
