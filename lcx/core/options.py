"""Ranges for components' options. A constructor's annotations are checked against its YAML values before it runs."""

import re
from typing import Annotated, Any, Literal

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
