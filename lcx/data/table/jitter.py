"""Moves stamps that are slightly early or late onto their step. All times are int64 microseconds since 1970."""

import numpy as np

from lcx.data.table.dates import MINUTE
from lcx.data.table.grid import DAY

TOLERANCE = 0.2  # of a step
MIN_NEAR = 0.9  # the share of a series' stamps that must be within it
HOUR = 60 * MINUTE
_SIXTIETHS = (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)
ROUND_STEPS = (
    *(1000 * n for n in (1, 2, 5, 10, 20, 50, 100, 200, 250, 500)),
    *(10**6 * n for n in _SIXTIETHS),
    *(MINUTE * n for n in _SIXTIETHS),
    *(HOUR * n for n in (1, 2, 3, 4, 6, 8, 12)),
    DAY,
    7 * DAY,
)


def round_steps(stamps: np.ndarray) -> list[int]:
    """The round steps near the typical distance between some distinct, ascending stamps."""
    typical = np.median(np.diff(stamps))
    return [step for step in ROUND_STEPS if abs(step - typical) < TOLERANCE * step]


def snap(stamps: np.ndarray, step: int) -> np.ndarray:
    """One series' stamps, those near a step moved onto it. If too few are near, `stamps` itself is returned."""
    phases = stamps % step
    if not np.ptp(phases):
        return stamps
    if step >= DAY and np.ptp(_deviations(phases, phases[0], step)) == HOUR and not np.ptp(phases % HOUR):
        return stamps  # a clock change, for which the user is asked the zone
    deviations = _deviations(stamps, _phase(phases, step), step)
    is_near = np.abs(deviations) < TOLERANCE * step
    return stamps - deviations * is_near if is_near.mean() >= MIN_NEAR else stamps


def _deviations(stamps: np.ndarray, phase: int, step: int) -> np.ndarray:
    return (stamps - phase + step // 2) % step - step // 2


def _phase(phases: np.ndarray, step: int) -> int:
    """Where in a step the stamps are meant to fall: where most do, or else at the roundest time among them."""
    median = int(np.partition(phases, len(phases) // 2)[len(phases) // 2])
    if 2 * np.count_nonzero(phases == median) > len(phases):
        return median
    centre = round(np.angle(np.exp(2j * np.pi * phases / step).mean()) / (2 * np.pi) * step)
    spread = np.quantile(np.abs(_deviations(phases, centre, step)), MIN_NEAR)
    reach = min(2 * spread, TOLERANCE * step - spread)  # readings that are only ever late lie to one side
    for unit in reversed([each for each in ROUND_STEPS if step % each == 0]):
        if abs((rounded := round(centre / unit) * unit) - centre) <= reach:
            return rounded
    return centre
