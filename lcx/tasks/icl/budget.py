"""A time limit that a resumed run keeps to in the same way as the run that was stopped."""

import math
from typing import Any

from lcx.core.result_cache import ResultCache
from lcx.kernels.compile_time import work_clock


class TimeBudget:
    """Says whether there is time for a step. Each answer is kept in the cache, so a resumed run is given it again.

    Args:
        seconds: The limit, from now. None allows everything.
        cache: The run's. Work that is found there counts for the time that it took.
    """

    def __init__(self, seconds: float | None, cache: ResultCache) -> None:
        self.seconds = seconds or math.inf
        self.cache = cache
        self.began = self.clock()

    @property
    def is_limited(self) -> bool:
        return math.isfinite(self.seconds)

    def clock(self) -> float:
        return work_clock() + self.cache.seconds_saved

    def allows(self, step: Any, seconds: float = 0, share: float = 1) -> bool:
        """Whether a `step` that takes these `seconds` would end within that `share` of the limit."""
        if not self.is_limited:
            return True
        return self.cache.get_or_compute(
            ["is there time for", step], lambda: bool(self.clock() - self.began + seconds <= share * self.seconds)
        )
