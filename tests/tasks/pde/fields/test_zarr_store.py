"""A Zarr store with a truncated chunk or shard is refused, whatever its codec."""

from pathlib import Path

import numpy as np
import pytest
from zarr import create_array, open_array
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, ShardingCodec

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


@pytest.mark.parametrize("location", ["start", "end"])
@pytest.mark.parametrize("checksum", [[], [Crc32cCodec()]], ids=["plain", "with a checksum"])
@pytest.mark.parametrize("endian", ["little", "big"])
def test_a_truncated_shard_is_refused(location, checksum, endian):
    # Each shard holds one trajectory, and has room in its index for chunks that the array does not reach.
    sharding = ShardingCodec(
        chunk_shape=(1, 3, 16, 12),
        codecs=[BytesCodec(), BloscCodec(cname="lz4")],
        index_codecs=[BytesCodec(endian=endian), *checksum],
        index_location=location,
    )
    store = Path(zarr(labelled(PLANE), zarr_format=3))
    stored = open_array(store / "u")
    values = stored[:]
    array = create_array(
        store / "u",
        shape=stored.shape,
        dtype=stored.dtype,
        dimension_names=stored.metadata.dimension_names,
        chunks=(1, 12, 16, 12),
        serializer=sharding,
        compressors=None,
        overwrite=True,
    )
    array[:] = values
    assert np.array_equal(read(store)[1], PLANE)

    shard = store / "u/c/1/0/0/0"
    whole = shard.read_bytes()
    for kept in (-1, -4, -16, -400, len(whole) // 2, 70, 10, 0):
        shard.write_bytes(whole[:kept])
        with pytest.raises(UserError, match="cut short"):
            read(store)
