"""The HDF5 layout of The Well (Ohana et al., 2024)."""

from collections.abc import Mapping
from typing import NamedTuple

import h5py
import numpy as np

from lcx.core.errors import UserError
from lcx.tasks.pde.fields.axes import SPACE
from lcx.tasks.pde.fields.contents import Found, Role
from lcx.tasks.pde.fields.packing import Packing


class Well(NamedTuple):
    file: h5py.File

    @staticmethod
    def is_its_layout(file: h5py.File) -> bool:
        return "t0_fields" in file or "t1_fields" in file

    @property
    def space(self) -> str:
        if not 1 <= (dimensions := int(self.file.attrs.get("n_spatial_dims", 2))) <= len(SPACE):
            raise UserError(f"{self.file.filename} has n_spatial_dims={dimensions}. lcx takes one to three.")
        return SPACE[:dimensions]

    @property
    def axis_names(self) -> dict[str, str]:
        listed = self.file["dimensions"].attrs.get("spatial_dims") if "dimensions" in self.file else None
        return dict(zip(self.space, self.space if listed is None else _texts(listed), strict=True))

    def arrays(self) -> dict[str, Found]:
        """By name: scalar fields, vector fields, tensor fields, and then scalars."""
        found = {}
        for order in range(3):
            for name, array in self.file.get(f"t{order}_fields", {}).items():
                found[name] = Found(array, Packing.of(array), self._field_axes(array, order), array.attrs)
        for name, array in self.file.get("scalars", {}).items():
            axes = _leading_axes(array, usually=False)
            found.setdefault(name, Found(array, Packing.of(array), axes.ljust(array.ndim, "c")[: array.ndim]))
        return found

    def is_state(self, found: Found) -> bool:
        """Whether an array is a field that varies in time and along every axis."""
        return set("t" + self.space) <= set(str(found.axes)) and bool(np.all(found.attributes.get("dim_varying", True)))

    def declared(self, arrays: Mapping[str, Found]) -> dict[Role, list[str]]:
        """What varies in time is not taken for forcing, since it may measure the state, and so show the future."""
        constant = [name for name, found in arrays.items() if "t" not in str(found.axes)]
        parameters = [name for name in constant if name in self.file.get("scalars", ())]
        return {"static": [name for name in constant if name not in parameters], "parameters": parameters}

    def periodic(self) -> tuple[bool, ...] | None:
        """An axis is periodic if a periodic boundary lies along it. One with no boundary is open."""
        boundaries = [group.attrs for group in self.file.get("boundary_conditions", {}).values()]
        wrapping = [each for each in boundaries if "periodic" in str(each.get("bc_type")).lower()]
        if not boundaries or not all("associated_dims" in each for each in wrapping):
            return None
        names = {name for each in wrapping for name in _texts(each["associated_dims"])}
        return tuple(name in names for name in self.axis_names.values())

    def _field_axes(self, array: h5py.Dataset, order: int) -> str:
        """An axis along which a field does not vary has size 1, or is absent."""
        leading = _leading_axes(array, usually=True)
        varies = np.broadcast_to(array.attrs.get("dim_varying", True), len(self.space))
        sizes = array.shape[len(leading) :]
        has_all = len(sizes) >= len(varies) and all(varies[at] or sizes[at] == 1 for at in range(len(varies)))
        axes = leading + "".join(axis for axis, kept in zip(self.space, varies, strict=True) if kept or has_all)
        if not order <= 2 * (components := array.ndim - len(axes)) <= 2 * order:
            raise UserError(
                f"{array.name} in {self.file.filename} has shape {list(array.shape)}, against The Well's layout."
            )
        return axes + "c" * components


def _leading_axes(array: h5py.Dataset, *, usually: bool) -> str:
    flags = {"b": "sample_varying", "t": "time_varying"}
    return "".join(axis for axis, flag in flags.items() if array.attrs.get(flag, usually))


def _texts(attribute: np.ndarray) -> list[str]:
    return [each.decode() if isinstance(each, bytes) else str(each) for each in np.ravel(attribute)]
