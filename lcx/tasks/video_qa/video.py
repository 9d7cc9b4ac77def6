"""Single frames of a video file, through PyAV. Time and memory do not grow with the length of the video."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

from PIL.Image import Image

from lcx.core.errors import UserError
from lcx.core.extras import library

NEAR = 2
"""Up to so many seconds ahead, decoding on is faster than seeking."""
SLACK = 1
"""By so many seconds, a sound video's pictures may end before its header says."""


def duration(path: Path) -> float:
    """A video's length in seconds. The last picture is decoded, so that a file that was cut short is found at once."""
    with _opened(path) as stream:
        seconds = _stated_duration(stream)
        last = _Cursor(stream).picture_at(seconds) if seconds else None
        if last is None:
            raise UserError(f"{path} holds no picture with a time. Save it as MP4.")
        ends = float(_time(last) + last.duration * last.time_base - _start(stream))
        if ends < seconds - SLACK and (stream.duration or _last_packet(stream, last.pts) < seconds - SLACK):
            raise UserError(f"{path} breaks off after {ends:.0f} of its {seconds:.0f} seconds. Copy it again.")
        return min(seconds, ends) if last.duration else seconds


def read_frames(path: Path, times: Iterable[float]) -> Iterator[Image]:
    """The upright picture that is on screen at each of these rising times, in seconds."""
    with _opened(path) as stream:
        cursor = _Cursor(stream)
        for time in times:
            if (picture := cursor.picture_at(time)) is None:
                raise UserError(f"{path} has no picture at {time:g} s.")
            yield picture.to_image().rotate(picture.rotation, expand=True)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    av = library("av", "video")
    try:  # a playlist could name any address, so only files may be opened
        with av.open(str(path.absolute()), options={"protocol_whitelist": "file"}, metadata_errors="ignore") as file:
            if (stream := file.streams.best("video")) is None:
                raise UserError(f"{path} holds no video.")
            yield stream
    except av.FFmpegError as error:
        raise UserError(f"Cannot read the video {path}: {error.strerror}.") from error


def _stated_duration(stream: Any) -> float:
    """A recording that was never closed states none. Its packets are then counted, but not decoded."""
    if stream.duration:
        return float(stream.duration * stream.time_base)
    if stream.container.duration:  # which may be that of its sound
        return stream.container.duration / library("av", "video").time_base
    ends = (each.pts + (each.duration or 0) for each in stream.container.demux(stream) if each.pts is not None)
    return max(0, float(max(ends, default=0) * stream.time_base - _start(stream)))


def _last_packet(stream: Any, since: int) -> Fraction:
    """The time of the last packet in any stream of this one's file."""
    stream.container.seek(since, stream=stream)
    return max((_time(packet) for packet in stream.container.demux() if packet.pts is not None), default=Fraction())


class _Cursor:
    """A reader that goes forward through a stream, one picture ahead of the one on screen."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.shown: Any = None
        self.coming: Any = None

    def picture_at(self, seconds: float) -> Any:
        time = _start(self.stream) + Fraction(seconds).limit_denominator(10**6)
        if self.shown is None or time > _time(self.shown) + NEAR:
            self._seek(time)
        while self.coming is not None and _time(self.coming) <= time:
            self.shown, self.coming = self.coming, next(self.pictures, None)
        return self.shown

    def _seek(self, time: Fraction) -> None:
        """Seeks a key frame before `time`. Formats with no index may land after it, and are asked again, earlier."""
        file = self.stream.container
        back = 0
        while True:
            file.seek(math.floor((time - back) / self.stream.time_base), stream=self.stream)
            self.pictures = (picture for picture in file.decode(self.stream) if picture.pts is not None)
            self.shown, self.coming = next(self.pictures, None), next(self.pictures, None)
            if (self.shown is not None and _time(self.shown) <= time) or time - back < _start(self.stream):
                return
            back = 2 * back + 1


def _time(picture: Any) -> Fraction:
    return picture.pts * picture.time_base


def _start(stream: Any) -> Fraction:
    return (stream.start_time or 0) * stream.time_base
