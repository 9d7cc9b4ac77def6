"""Recognising a Zarr store, and the checks that the zarr library does not make before it decodes one."""

import json
import re
import struct
from collections.abc import Callable
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

from lcx.core.errors import UserError

CHUNK_NAME = re.compile(r"c|(c\.)?\d+(\.\d+)*")
BLOSC_HEADER_BYTES = 16  # its last four hold the length of the whole chunk
CHECKSUM_BYTES = 4
ABSENT = 2**64 - 1  # in a shard's index, the offset of a chunk that was never written


def is_zarr(path: Path) -> bool:
    return (path / "zarr.json").is_file() or (path / ".zgroup").is_file()


def check_store(path: Path) -> None:
    """Refuses an array that names the codec `pickle`, whose code Zarr would run, or that has a truncated file."""
    for file in (*path.glob("*/.zarray"), *path.glob("*/zarr.json")):
        described = json.loads(file.read_bytes())
        if "pickle" in json.dumps([described.get(key) for key in ("filters", "compressor", "codecs")]):
            raise UserError(f"{file.parent} holds Python objects, which are unsafe to read. Save {path} without it.")
        match described:
            case {"compressor": {"id": "blosc"}} | {"codecs": [*_, {"name": "blosc" | "numcodecs.blosc"}]}:
                _require_whole_files(file.parent, _is_whole_blosc_chunk)
            case {"codecs": [*_, {"name": "sharding_indexed", "configuration": sharding}], "chunk_grid": grid}:
                chunks = prod(grid["configuration"]["chunk_shape"]) // prod(sharding["chunk_shape"])
                _require_whole_files(file.parent, partial(_is_whole_shard, sharding=sharding, chunks=chunks))


def _require_whole_files(array: Path, is_whole: Callable[[Path], bool]) -> None:
    for file in array.rglob("*"):
        if CHUNK_NAME.fullmatch(file.name) and file.is_file() and not is_whole(file):
            raise EOFError(f"the end of {file} is missing")


def _is_whole_blosc_chunk(chunk: Path) -> bool:
    """Blosc reads past the end of a truncated chunk and returns wrong values, where other codecs raise an error."""
    with chunk.open("rb") as file:
        header = file.read(BLOSC_HEADER_BYTES)
    return chunk.stat().st_size >= max(BLOSC_HEADER_BYTES, int.from_bytes(header[-4:], "little"))


def _is_whole_shard(shard: Path, sharding: dict[str, Any], chunks: int) -> bool:
    """Whether a shard holds every chunk that its index lists. Zarr reads a lost chunk as the fill value."""
    index_codecs = {codec["name"]: codec.get("configuration", {}) for codec in sharding["index_codecs"]}
    entry = struct.Struct(">QQ" if index_codecs["bytes"].get("endian") == "big" else "<QQ")  # offset, length
    index_bytes = chunks * entry.size + (CHECKSUM_BYTES if "crc32c" in index_codecs else 0)
    size = shard.stat().st_size
    if size < index_bytes:
        return False

    index_is_first = sharding.get("index_location") == "start"
    with shard.open("rb") as file:
        file.seek(0 if index_is_first else size - index_bytes)
        entries = entry.iter_unpack(file.read(chunks * entry.size))
    end_of_chunks = size if index_is_first else size - index_bytes
    return all(offset + length <= end_of_chunks for offset, length in entries if offset != ABSENT)
