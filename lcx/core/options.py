"""Ranges and roles for components' options, as annotations. YAML values are checked against them before a run."""

import re
from enum import Enum
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, Field


def _seconds(duration: Any) -> Any:
    if not isinstance(duration, str):
        return duration
    if not re.fullmatch(r"(\d+[:-])?\d+:\d+:\d+|\d+(\.\d+)?", duration):
        raise ValueError("should be a number of seconds, HH:MM:SS or DD:HH:MM:SS")
    parts = reversed(re.split("[:-]", duration))
    return sum(float(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))


Count = Annotated[int, Field(gt=0)]
Natural = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Probability = Annotated[float, Field(ge=0, lt=1)]
OpenFraction = Annotated[float, Field(gt=0, lt=1)]
Share = Annotated[float, Field(gt=0, le=1)]
Duration = Annotated[Positive | None, BeforeValidator(_seconds)]
Auto = Literal["auto"]


class Role(Enum):
    """What an option is for. A constructor declares it with one of the annotations below."""

    FIT = "fit"
    PREDICT = "predict"
    PATH = "path"
    NAME_OR_FOLDER = "name or folder"


T = TypeVar("T")
ForFit = Annotated[T, Role.FIT]
"""Marks an option that only training reads, as in `loss: ForFit[str]`. `lcx evaluate` refuses to change it."""
ForPredict = Annotated[T, Role.PREDICT]
"""Marks a task's option that `lcx predict` may change, as in `temperature: ForPredict[float]`."""
NameOrFolder = Annotated[str, Role.NAME_OR_FOLDER]
"""A name on a hub, or a local folder. An option that is always a path is annotated as `pathlib.Path`."""
