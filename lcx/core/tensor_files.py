"""Files of tensors and plain values, whose content is verified when they are loaded."""

import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import serialization

from lcx.core.files import atomically


def save_tensors(content: Any, path: Path) -> None:
    """Replace `path` once the new file is whole. It has checksums even in a process that has turned torch's off."""
    had_checksums = serialization.get_crc32_options()
    serialization.set_crc32_options(True)
    try:
        with atomically(path) as draft, draft.open("wb") as file:
            torch.save(content, file)
    finally:
        serialization.set_crc32_options(had_checksums)


def load_tensors(path: Path, device: torch.device | str = "cpu", *, mmap: bool = False) -> Any:
    """What `save_tensors` wrote, on `device`. No code in the file is executed.

    torch writes a zip archive with a checksum for each tensor, but never reads them. A file that fails its checksums
    raises `zipfile.BadZipFile`.
    """
    with zipfile.ZipFile(path) as archive:
        if damaged := archive.testzip():
            raise zipfile.BadZipFile(f"{damaged} does not match its checksum")
    return torch.load(path, map_location=device, weights_only=True, mmap=mmap)
