"""Telling the frames of a user's own code from those of lcx and of libraries."""

import sysconfig
import traceback
from pathlib import Path
from types import TracebackType

_LIBRARIES = (f"{Path(__file__).parents[1]}/", sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"), "<")


def own_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The lines of the user's own code on the way to `error`. If there are none, it is the line that raised it."""
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)] or frames[-1:]


def from_own_code(whole: TracebackType | None) -> TracebackType | None:
    """A traceback from where it enters the user's own code, or all of it if it never does."""
    rest = whole
    while rest and rest.tb_frame.f_code.co_filename.startswith(_LIBRARIES):
        rest = rest.tb_next
    return rest or whole
