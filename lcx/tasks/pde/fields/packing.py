"""Packed and missing values, as NetCDF's attribute conventions and the CF conventions (2.5.1 and 8.1) define them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import h5py
import numpy as np

from lcx.core.errors import UserError

# What NetCDF leaves in cells that were never written. For single bytes, it counts as a value like any other.
DEFAULT_FILLS = {
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
}


@dataclass(frozen=True)
class Packing:
    """How an array's stored numbers stand for values. `missing`, `lowest` and `highest` are stored numbers."""

    scale: float = 1.0
    offset: float = 0.0
    is_unsigned: bool = False
    missing: tuple[float, ...] = ()
    lowest: float = -math.inf
    highest: float = math.inf

    @classmethod
    def of(cls, array: h5py.Dataset) -> Self | None:
        """If NetCDF made the array, HDF5's fill value is NetCDF's default."""
        fill = DEFAULT_FILLS.get(array.dtype.str[1:])
        has_default_fill = fill is not None and array.fillvalue == fill
        shown = f"{array.name} in {array.file.filename}"
        return cls.declared(shown, array.dtype, array.attrs, has_default_fill=has_default_fill)

    @classmethod
    def declared(
        cls, shown: str, dtype: np.dtype, attributes: Mapping[str, Any], *, has_default_fill: bool
    ) -> Self | None:
        """The packing that an array's attributes declare, or None if its numbers are its values."""
        if dtype.kind not in "fiu":
            return None
        is_unsigned = dtype.kind == "i" and "true" in str(attributes.get("_Unsigned")).lower()

        def stored(key: str, count: int | None = None) -> list[float]:
            numbers = _attribute(shown, attributes, key, count)
            if dtype.kind == "f":  # a double such as -999.9 must equal the float that it was stored as
                with np.errstate(over="ignore"):
                    numbers = numbers.astype(dtype)
            span = 256**dtype.itemsize
            return [number + span if is_unsigned and number < 0 else number for number in numbers.tolist()]

        missing = stored("_FillValue") + stored("missing_value")
        if has_default_fill and dtype.str[1:] in DEFAULT_FILLS and "_FillValue" not in attributes and not is_unsigned:
            missing.append(DEFAULT_FILLS[dtype.str[1:]])
        lowest, highest = stored("valid_range", 2) or (-math.inf, math.inf)
        packing = cls(
            scale=float(next(iter(_attribute(shown, attributes, "scale_factor", 1)), 1)),
            offset=float(next(iter(_attribute(shown, attributes, "add_offset", 1)), 0)),
            is_unsigned=is_unsigned,
            missing=tuple(number for number in missing if not math.isnan(number)),
            lowest=max([lowest, *stored("valid_min", 1)]),
            highest=min([highest, *stored("valid_max", 1)]),
        )
        return None if packing == cls() else packing

    @property
    def changes_values(self) -> bool:
        return self.is_unsigned or (self.scale, self.offset) != (1, 0)

    def unpack(self, stored: np.ndarray) -> np.ndarray:
        """The values in float64, with NaN where they are missing."""
        if self.is_unsigned:
            stored = stored.astype(f"u{stored.dtype.itemsize}")
        values = stored.astype(np.float64)
        is_missing = np.isin(values, self.missing) | (values < self.lowest) | (values > self.highest)
        if self.changes_values:
            values = values * self.scale + self.offset
        return np.where(is_missing, np.nan, values)


def _attribute(shown: str, attributes: Mapping[str, Any], key: str, count: int | None) -> np.ndarray:
    """The numbers of an attribute, of which there must be `count` unless it is absent."""
    if key not in attributes:
        return np.empty(0)
    numbers = np.ravel(attributes[key])
    if numbers.dtype.kind not in "fiu" or count not in (None, len(numbers)):
        wanted = "two numbers" if count == 2 else "a number"
        raise UserError(f"{shown} has {key}={numbers.tolist()}, which must be {wanted}.")
    return numbers
