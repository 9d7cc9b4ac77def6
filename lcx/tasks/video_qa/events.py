"""Generated videos: grey bars drift by, and for a few seconds there is a coloured circle."""

from dataclasses import asdict, dataclass
from pathlib import Path
from random import Random
from typing import Self

from PIL import Image, ImageDraw

from lcx.core.extras import library
from lcx.data.cache import cached_file

VERSION = 1
QUESTION = "What color is the circle?"
COLOURS = {"red": (220, 30, 30), "green": (20, 160, 50), "blue": (30, 70, 220), "yellow": (245, 215, 20)}
SIDE, BAR, RADIUS = 256, 10, 64  # pixels
BARS = 3
RATE = 2  # pictures a second


@dataclass(frozen=True, kw_only=True)
class Scene:
    seed: int
    seconds: int
    event: tuple[int, int]
    colour: str

    @classmethod
    def draw(cls, seed: int, seconds: int, event_seconds: int) -> Self:
        start = (random := Random(seed)).randint(0, seconds - event_seconds)
        colour = random.choice(list(COLOURS))
        return cls(seed=seed, seconds=seconds, event=(start, start + event_seconds), colour=colour)

    def picture(self, time: float) -> Image.Image:
        random = Random(self.seed + 1)
        picture = Image.new("RGB", (SIDE, SIDE))
        pen = ImageDraw.Draw(picture)

        def drifting(room: int) -> float:
            return abs((random.uniform(0, 2 * room) + random.uniform(1, 6) * time) % (2 * room) - room)

        for _ in range(BARS):
            left = drifting(SIDE - BAR)
            pen.rectangle((left, 0, left + BAR, SIDE), fill=(random.randint(90, 190),) * 3)
        if self.event[0] <= time < self.event[1]:
            centre = [RADIUS + drifting(SIDE - 2 * RADIUS) for _ in "xy"]
            pen.circle(centre, RADIUS, fill=COLOURS[self.colour])
        return picture

    def filmed(self) -> Path:
        """The scene as an MP4 in the user's cache."""
        return cached_file("videos", asdict(self) | {"version": VERSION}, ".mp4", self._film)

    def _film(self, path: Path) -> None:
        av = library("av", "video")
        with av.open(str(path), "w") as file:
            stream = file.add_stream("mpeg4", rate=RATE, width=SIDE, height=SIDE, options={"qmin": "2", "qmax": "2"})
            for number in range(self.seconds * RATE):
                file.mux(stream.encode(av.VideoFrame.from_image(self.picture(number / RATE))))
            file.mux(stream.encode())
