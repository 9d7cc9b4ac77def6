"""The places and times of a trajectory's cells and frames, where its file holds them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lcx.data.damage import explaining_damage
from lcx.tasks.pde.fields.trajectories import Trajectory

DESCRIPTIONS = ("units", "calendar", "long_name", "standard_name", "axis", "positive")  # attributes that are passed on
SECONDS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1, "milliseconds": 1e-3, "nanoseconds": 1e-9}


class Coordinate(NamedTuple):
    values: np.ndarray
    """One for each cell or frame, in float64."""
    attributes: dict[str, str]

    @property
    def unit(self) -> tuple[float, str]:
        """The size of a unit of time, and what that is measured in: seconds, where they are known."""
        name = self.attributes.get("units", "").partition(" since ")[0]
        return (SECONDS[name], "seconds") if name in SECONDS else (1, name)

    @property
    def step(self) -> float | None:
        return float(np.diff(self.values).mean()) if len(self.values) > 1 else None


def coordinate_of(member: Trajectory, axis: str) -> Coordinate | None:
    """Along the axis with that letter, by the names of NetCDF, PDEBench and The Well."""
    size = member.fields[0].size(axis)
    own = member.bundle.axis_names.get(axis, "time" if axis == "t" else axis)
    for name in (own, axis, f"{axis}-coordinate", f"dimensions/{own}", f"grid/{axis}"):
        with explaining_damage(member.file):
            found = member.bundle.find(name)
            if found is None or found.array.dtype.kind not in "fiu":
                continue
            shape = found.array.shape
            by_trajectory = axis == "t" and len(shape) == 2 and shape[0] == member.fields[0].size("b")
            if len(shape) > 1 + by_trajectory or (shape or (1,))[-1] not in (size, size + 1):
                continue
            values = np.ravel(found.array[(member.number,) if by_trajectory else ()])
        values = found.packing.unpack(values) if found.packing else values.astype(np.float64)
        if len(values) > size and axis != "t":  # the cells' edges
            values = (values[1:] + values[:-1]) / 2
        return Coordinate(values[:size], descriptions(found.attributes))
    return None


def descriptions(attributes: Mapping[str, Any]) -> dict[str, str]:
    texts = {key: attributes[key] for key in DESCRIPTIONS if key in attributes}
    return {key: text.decode(errors="replace") if isinstance(text, bytes) else str(text) for key, text in texts.items()}
