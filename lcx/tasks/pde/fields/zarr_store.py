"""Recognising a Zarr store, and the checks that the zarr library does not make before it decodes one."""

import json
import re
from pathlib import Path
from typing import Any

from lcx.core.errors import UserError

CHUNK_NAME = re.compile(r"c|(c\.)?\d+(\.\d+)*")
BLOSC_HEADER_BYTES = 16  # its last four hold the length of the whole chunk


def is_zarr(path: Path) -> bool:
    return (path / "zarr.json").is_file() or (path / ".zgroup").is_file()


def check_store(path: Path) -> None:
    """Refuses an array that names the codec `pickle`, whose code Zarr would run, or that has a truncated chunk."""
    for file in (*path.glob("*/.zarray"), *path.glob("*/zarr.json")):
        described = json.loads(file.read_bytes())
        if "pickle" in json.dumps([described.get(key) for key in ("filters", "compressor", "codecs")]):
            raise UserError(f"{file.parent} holds Python objects, which are unsafe to read. Save {path} without it.")
        if _last_codec(described) in ("blosc", "numcodecs.blosc"):
            _require_whole_blosc_chunks(file.parent)


def _last_codec(described: dict[str, Any]) -> str | None:
    """The name of the codec that wrote an array's files, from the metadata of Zarr 2 or 3."""
    match described:
        case {"compressor": {"id": name}} | {"codecs": [*_, {"name": name}]}:
            return name
    return None


def _require_whole_blosc_chunks(array: Path) -> None:
    """Blosc reads past the end of a truncated chunk and returns wrong values, where other codecs raise an error."""
    for chunk in array.rglob("*"):
        if CHUNK_NAME.fullmatch(chunk.name) and chunk.is_file():
            with chunk.open("rb") as file:
                header = file.read(BLOSC_HEADER_BYTES)
            needed = max(BLOSC_HEADER_BYTES, int.from_bytes(header[-4:], "little"))
            if chunk.stat().st_size < needed:
                raise EOFError(f"the end of {chunk} is missing")
