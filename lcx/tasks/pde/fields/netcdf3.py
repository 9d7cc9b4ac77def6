"""The length that a NetCDF-3 file must have, by Unidata's "NetCDF Classic Format Specification".

The netCDF library reads the lost end of a truncated file as zeros, and does not tell where a variable is stored.
"""

import math
import os
from pathlib import Path
from typing import BinaryIO, NamedTuple

# By the file's version: the bytes of a count, and of an offset.
WIDTHS = {1: (4, 4), 2: (4, 8), 5: (8, 8)}
# By a type's code: the bytes of one value.
VALUE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8, 7: 1, 8: 2, 9: 4, 10: 8, 11: 8}


class Extent(NamedTuple):
    """Where a variable is stored. For one along the unlimited dimension, this is its part of the first record."""

    start: int
    size: int
    is_in_records: bool


def needed_bytes(path: Path) -> int:
    """The offset at which the file's last value ends."""
    with path.open("rb") as file:
        header = _Header(file)
        records = header.count()
        lengths = [header.dimension() for _ in header.entries()]
        header.skip_attributes()
        extents = [header.variable(lengths) for _ in header.entries()]

    in_records = [each for each in extents if each.is_in_records]
    # A variable that has the records to itself is not padded.
    record_size = in_records[0].size if len(in_records) == 1 else sum(_padded(each.size) for each in in_records)
    ends = [each.start + each.size for each in extents if not each.is_in_records]
    if records:
        ends += [each.start + (records - 1) * record_size + each.size for each in in_records]
    return max(ends, default=0)


def _padded(size: int) -> int:
    return size + -size % 4


class _Header:
    """A reader of the header's parts. Each method moves past what it reads."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        version = self._integer(4) & 0xFF  # it follows the letters "CDF"
        self.count_width, self.offset_width = WIDTHS[version]

    def count(self) -> int:
        return self._integer(self.count_width)

    def entries(self) -> range:
        """The places in a list of dimensions, attributes or variables."""
        self._skip(4)  # the tag that says which of them it is
        return range(self.count())

    def dimension(self) -> int:
        """A dimension's length, which is 0 for the unlimited one."""
        self._skip_name()
        return self.count()

    def skip_attributes(self) -> None:
        for _ in self.entries():
            self._skip_name()
            value_bytes = self._value_bytes()
            self._skip(value_bytes * self.count())

    def variable(self, lengths: list[int]) -> Extent:
        self._skip_name()
        rank = self.count()
        shape = [lengths[self.count()] for _ in range(rank)]
        self.skip_attributes()
        size = self._value_bytes() * math.prod(length for length in shape if length)
        self._skip(self.count_width)  # the stated size, which is wrong from 4 GB
        return Extent(self._integer(self.offset_width), size, is_in_records=0 in shape)

    def _value_bytes(self) -> int:
        return VALUE_BYTES[self._integer(4)]

    def _skip_name(self) -> None:
        self._skip(self.count())

    def _skip(self, size: int) -> None:
        self.file.seek(_padded(size), os.SEEK_CUR)

    def _integer(self, width: int) -> int:
        raw = self.file.read(width)
        if len(raw) < width:
            raise EOFError("it ends within its header")
        return int.from_bytes(raw, "big")
