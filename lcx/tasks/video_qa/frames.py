"""A video as numbered frames, each decoded and encoded only when it is first asked for."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from lcx.data.cache import cache_path, cached_file, load_cached_tensors, stamp
from lcx.models.pretrained.vision import VisionLanguage
from lcx.tasks.video_qa.questions import Question
from lcx.tasks.video_qa.video import read_frames


def frame_times(question: Question, rate: float) -> list[float]:
    """The times of the video's frames, which stand in the middle of their intervals."""
    count = math.floor(question.seconds * rate + 0.5)
    return [(number + 0.5) / rate for number in range(count)] or [question.seconds / 2]


class Features:
    """A video's encoded frames. They stay in memory for one question and, with `keep`, in the user's cache too."""

    def __init__(self, model: VisionLanguage, video: Path, times: Sequence[float], keep: bool) -> None:
        self.model = model
        self.video = video
        self.times = times
        self.keep = keep
        self.held: dict[int, Tensor] = {}
        self.encoded = 0

    def of(self, frames: Iterable[int]) -> list[Tensor]:
        frames = list(frames)
        for frame in {*frames} - self.held.keys() if self.keep else ():
            if (path := cache_path("frames", self._identity(frame), ".pt")).is_file():
                self.held[frame] = load_cached_tensors(path)
        missing = sorted({*frames} - self.held.keys())
        pictures = read_frames(self.video, self.times_of(missing)) if missing else ()
        for frame, picture in zip(missing, pictures, strict=True):
            self.held[frame] = self.model.encode(picture).cpu().clone()
            if self.keep:
                cached_file("frames", self._identity(frame), ".pt", partial(torch.save, self.held[frame]))
        self.encoded += len(missing)
        return [self.held[frame] for frame in frames]

    def times_of(self, frames: Iterable[int]) -> list[float]:
        return [self.times[frame] for frame in sorted(frames)]

    def _identity(self, frame: int) -> list[object]:
        return [self.model.identity, stamp(self.video), self.times[frame]]
