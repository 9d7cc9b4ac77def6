"""A Zarr store with a truncated chunk is refused, whatever its codec."""

from pathlib import Path

import numpy as np
import pytest
from zarr.codecs import BloscCodec

from lcx.core.errors import UserError
from tests.tasks.pde.fields.test_reading import PLANE, labelled, read, zarr

BLOSC = {"compressors": [BloscCodec(cname="lz4")]}
STORES = {
    "Zarr 2": (2, {}),
    "Zarr 2, uncompressed": (2, {"compressors": None}),
    "Zarr 3": (3, {}),
    "Zarr 3, Blosc": (3, BLOSC),
    "Zarr 3, Blosc in one folder": (3, BLOSC | {"chunk_key_encoding": {"name": "default", "separator": "."}}),
    "Zarr 3, Blosc in shards": (3, BLOSC | {"chunks": (1, 9, 16, 12), "shards": (3, 9, 16, 12)}),
}


@pytest.mark.parametrize("kind", list(STORES))
def test_a_truncated_chunk_is_refused(kind):
    version, encoding = STORES[kind]
    store = Path(zarr(labelled(PLANE), zarr_format=version, encoding={"u": encoding}))
    chunk = max((store / "u").rglob("*"), key=lambda file: file.stat().st_size)
    (store / "u" / ".DS_Store").write_text("no chunk")
    assert np.array_equal(read(store)[1], PLANE)

    whole = chunk.read_bytes()
    for kept in (-1, -4, 10, 0):
        chunk.write_bytes(whole[:kept])
        with pytest.raises(UserError, match="cut short"):
            read(store)
