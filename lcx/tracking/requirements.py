"""What must be installed for a run's model to predict."""

import json
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import lcx
from lcx.config.overrides import Tree, flat_config
from lcx.records.provenance import LIBRARIES

HUB_MODELS = ("pair", "pretrained", "vision_language")
HUB_LIBRARIES = ("transformers", "peft")
PINNED = tuple(library.removesuffix("-skinny") for library in LIBRARIES)  # torch chooses its own Triton


def requirements(config: Tree, versions: dict[str, str]) -> list[str]:
    """The lines of requirements.txt: lcx with the run's extras, and the libraries at the run's `versions`."""
    needed = extras(config)
    pinned = {*PINNED, *(HUB_LIBRARIES if "hub" in needed else ())}
    # A local version, such as torch's +cpu, names a build that a package index may not have.
    pins = [f"{name}=={version.partition('+')[0]}" for name, version in versions.items() if name in pinned]
    # A stranger may have written result.json, and pip would install any package in it, and obey any option.
    plain_pins = [pin for pin in pins if re.fullmatch(r"\w[\w.-]*==\w[\w.]*", pin)]
    listed = f"[{','.join(needed)}]" if needed else ""
    return [f"lcx{listed}{_origin()}", *plain_pins]


def python_version(versions: dict[str, str]) -> str:
    """The run's Python, or else this one. pyenv would take any other text for the path of a script to run."""
    recorded = str(versions.get("python"))
    return recorded if re.fullmatch(r"3\.\d+\.\d+", recorded) else platform.python_version()


def extras(config: Tree) -> list[str]:
    """The extras of lcx that a saved config needs to predict."""
    values = flat_config(config)
    is_needed = {
        "chronos": values["model"] == "chronos" or "chronos" in (values.get("model.families") or ()),
        "faiss": values.get("memory") == "retrieval" and values.get("memory.index") != "flat",
        "hub": values["model"] in HUB_MODELS or values["task"] == "traces",
        "tokenizers": values.get("data.tokenizer") not in (None, "bytes", "model"),
        "video": values["task"] == "video_qa",
    }
    return [extra for extra, needed in is_needed.items() if needed]


def _origin() -> str:
    """Where this lcx came from. By its name alone, pip might fetch another project's package."""
    checkout = Path(lcx.__file__).parents[1]
    if (checkout / "pyproject.toml").is_file():
        return f" @ {checkout.as_uri()}"
    with suppress(metadata.PackageNotFoundError):
        # PEP 610: an installer records this for all that it does not take from an index, less any credentials.
        origin = json.loads(metadata.distribution("lcx").read_text("direct_url.json") or "{}")
        if vcs := origin.get("vcs_info"):
            return f" @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
        if origin:
            return f" @ {origin['url']}"
    return f"=={lcx.__version__}"
