"""What code and configuration produced a run."""

import hashlib
import inspect
import json
import platform
import subprocess
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import lcx
from lcx.run.build import Builder

LIBRARIES = ("torch", "pytorch-lightning", "numba", "numpy", "pandas", "hydra-core", "mlflow-skinny")
OPTIONAL_LIBRARIES = ("triton", "transformers", "peft")


@cache
def versions() -> dict[str, str]:
    own = {"lcx": lcx.__version__, "python": platform.python_version()}
    installed = {library.removesuffix("-skinny"): metadata.version(library) for library in LIBRARIES}
    for library in OPTIONAL_LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            installed[library] = metadata.version(library)
    return own | installed


def commit() -> str | None:
    """lcx's own commit, where it runs from a checkout or pip installed it from one."""
    checkout = Path(lcx.__file__).parents[1]
    with suppress(OSError, subprocess.CalledProcessError, metadata.PackageNotFoundError):
        if (checkout / ".git").exists():
            describe = ["git", "-C", str(checkout), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            return subprocess.run(describe, capture_output=True, text=True, check=True).stdout.strip()
        origin = json.loads(metadata.distribution("lcx").read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id")
    return None


def config_hash(builder: Builder) -> str:
    """Covers the config, less where its results go, and the source of each component from outside lcx."""
    tree = {key: value for key, value in builder.config.to_tree().items() if key not in ("output_dir", "tracking")}
    described = json.dumps(tree, sort_keys=True, default=str).encode()
    return hashlib.sha256(b"".join([described, *_outside_sources(builder).values()])).hexdigest()


def source_hashes(builder: Builder) -> dict[str, str]:
    return {key: hashlib.sha256(source).hexdigest() for key, source in _outside_sources(builder).items()}


def _outside_sources(builder: Builder) -> dict[str, bytes]:
    sources = {}
    for key, target in builder.classes.items():
        if not builder.config.buildable[key].built_in:
            with suppress(OSError, TypeError):  # a class typed into a notebook has no file
                sources[key] = Path(inspect.getfile(target)).read_bytes()
    return sources
