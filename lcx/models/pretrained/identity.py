"""Hashes of a model's folder, which depend on its files' content and not on where it lies."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

import pooch

from lcx.core.files import write_text
from lcx.core.seeds import digest

WEIGHTS = ("*.safetensors", "*model*.bin", "*.index.json")
CONFIGS = ("*config.json", "*chat_template*", "additional_chat_templates/*")
TOKENIZER = ("tokenizer*", "vocab*", "merges.txt", "*tokens*.json", "tekken.json", "*.model")
LARGE_BYTES = 2**24


def folder_hash(folder: Path, with_code: bool) -> str:
    """A hash of the files that transformers and peft read. Model cards, logs and optimiser states do not count."""
    patterns = [*WEIGHTS, *CONFIGS, *TOKENIZER, *(["*.py"] if with_code else [])]
    files = {file for pattern in patterns for file in folder.glob(pattern) if file.is_file()}
    visible = [file for file in sorted(files) if not file.name.startswith(".")]
    return digest([(file.relative_to(folder).as_posix(), _file_hash(file)) for file in visible])


def _file_hash(file: Path) -> str:
    """The hash of a large file is kept in the user's cache, until the file's size or times change."""
    if file.name == "adapter_config.json":  # its base counts by its content, wherever that lies
        with suppress(ValueError, TypeError):
            return digest(json.loads(file.read_bytes()) | {"base_model_name_or_path": None})
    status = file.stat()
    if status.st_size < LARGE_BYTES:
        return _sha256(file)
    stamp = str(file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns
    kept = Path(pooch.os_cache("lcx"), "hashes", digest(stamp))
    with suppress(OSError):
        if known := kept.read_text():
            return known
    found = _sha256(file)
    with suppress(OSError):  # without a cache, the next run only takes longer
        write_text(kept, found)
    return found


def _sha256(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()
