"""What code and configuration produced a run."""

import hashlib
import json
import platform
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import lcx
from lcx.config.schema import Config
from lcx.core.errors import UserError
from lcx.core.protocols import LoadsFiles
from lcx.core.seeds import digest
from lcx.records.folder import RunFolder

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


@cache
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


def declared_hashes(**components: object) -> dict[str, str]:
    """The identities of the outside files that these components have loaded, by dotted key."""
    return {
        f"{group}.{option}": identity
        for group, component in components.items()
        if isinstance(component, LoadsFiles)
        for option, identity in component.source_hashes.items()
    }


def first_weights_hash(config: Config) -> dict[str, str]:
    """A hash of which run `init_from` is, and of how far it has trained. A run that has gone has none."""
    if config.settings.init_from and "fit" in config.settings.stages:
        with suppress(UserError, OSError):
            result = RunFolder(config.settings.init_from).read_result()
            return {"init_from": digest([result.run_id, result.metrics.get("cost/steps")])}
    return {}


def config_hash(config: Config, source_hashes: Mapping[str, str]) -> str:
    """Covers the config, less where its results go, and the code and models from outside lcx."""
    tree = {key: value for key, value in config.to_tree().items() if key not in ("output_dir", "tracking")}
    return hashlib.sha256(json.dumps([tree, source_hashes], sort_keys=True, default=str).encode()).hexdigest()
