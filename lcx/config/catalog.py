"""What can be chosen: the YAML files of lcx, of installed plugins and of the user's own folders. Imports no torch."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from lcx.config.scalars import plain
from lcx.config.yaml_files import read_user_yaml
from lcx.config.yaml_files import read_yaml as read_yaml
from lcx.core.errors import UserError, suggest

BUILT_IN = Path(__file__).parents[1] / "conf"
GROUPS = ("task", "data", "model", "attention", "memory", "parallel", "launcher")
CHOOSABLE = ("experiment", *GROUPS)

# What goes without saying in a group, so that a user's own component needs little more than a `_target_`.
_IMPLIED: dict[str, dict[str, Any]] = {
    "attention": {
        "offers": ["causal", "bidirectional"],
        "needs": {"mixer_slot": "a token mixer has to sit in a backbone's slot"},
    },
    "memory": {
        "needs": {
            "takes_memory": "the task has to read a context, and then go on from it",
            "pairwise": "it chooses among keys, so every mixer must be a plain softmax over them",
        }
    },
}
_COMPOSED: dict[tuple[Path, ...], dict[Any, Any]] = {}


@dataclass(frozen=True)
class About:
    """A component's `_about_` block."""

    summary: str = ""
    offers: list[str] = field(default_factory=list)
    needs: dict[str, str] = field(default_factory=dict)
    """Capabilities that another component must offer, each with the reason."""
    frozen: bool = False
    """Whether the component rules out training by gradient, as a task does that only prompts its model."""
    only_for: dict[str, list[str]] = field(default_factory=dict)
    """The options that exist only where a capability is needed, by that capability."""
    unused_with: dict[str, list[str]] = field(default_factory=dict)
    """The options that do nothing under a setting of another, by that setting, such as `objective=plain`."""
    protocol: list[str] | None = None
    """What must be equal, beside the data, for a task's scores to compare. By default, all of task.* and data.*."""
    starts_from: list[str] = field(default_factory=list)
    """Other tasks, of whose runs `init_from` may take the model."""
    window: str | None = None
    """The key that says how far back a task's model sees."""
    also_reported: list[str] = field(default_factory=list)
    """The metrics that a report shows beside a task's first headline metric, without their split."""
    baseline_is_full_cache: bool = False
    """Whether a task's `baseline/` metrics are those of `memory=full`, which a report then shows as a row."""

    @classmethod
    def of(cls, group: str, name: str, node: Any) -> Self:
        """The block of a component's YAML `node`, with what goes without saying in its group."""
        block = (node or {}).get("_about_") or {}
        known = [each.name for each in fields(cls)]
        if isinstance(block, dict):
            for key in block.keys() - known:
                raise UserError(f"{group}={name}: _about_ has no key {key}. {suggest(str(key), known)}")
            about = cls(**_IMPLIED.get(group, {}) | block)
            if isinstance(about.offers, list) and isinstance(about.needs, dict):
                return about
        raise UserError(f"{group}={name}: _about_ takes a summary, a list of offers, and needs with their reasons.")


class Catalog:
    def __init__(self, user_folders: str | Path | Iterable[str | Path] = ()) -> None:
        user_folders = [user_folders] if isinstance(user_folders, str | Path) else user_folders
        self.user_folders = [Path(folder).expanduser().resolve() for folder in user_folders]
        for folder in self.user_folders:
            if not folder.is_dir():
                raise UserError(f"--config-dir {folder} is not a folder.")
        self.folders = [BUILT_IN, *_plugin_folders(), *self.user_folders]
        self.composed = {} if self.user_folders else _COMPOSED.setdefault(tuple(self.folders), {})
        """What Hydra has made of these files. A user's own may be edited between two launches, so are read anew."""

    def files(self, group: str, folders: Iterable[Path] = ()) -> dict[str, Path]:
        """A group's choices by name. A file whose name starts with _ is only there to be included."""
        files: dict[str, Path] = {}
        for folder in folders or self.folders:
            for name, path in (_built_in_choices if folder == BUILT_IN else _choices)(folder / group).items():
                if files.setdefault(name, path) != path and not files[name].samefile(path):
                    raise UserError(f"{group}={name} is defined by both {files[name]} and {path}. Rename the second.")
        return dict(sorted(files.items()))

    def require(self, group: str, name: str) -> None:
        if name not in (names := self.files(group)):
            raise UserError(f"There is no {group}={name}. {suggest(name, names)}")

    def describe(self, group: str) -> dict[str, About]:
        return {name: About.of(group, name, read_node(group, path)) for name, path in self.files(group).items()}

    def sweeps(self) -> dict[str, Path]:
        """The sweep files by name, from the sweeps/ folder of lcx, of each plugin and of each --config-dir."""
        return self.files("sweeps", [BUILT_IN.parent, *self.folders[1:]])

    def defaults(self, group: str, name: str) -> dict[str, Any]:
        """A choice's options, with those of the files that it extends. Empty if there is no such choice."""
        paths = (folder / group / f"{name}.yaml" for folder in self.folders)
        node = next((read_node(group, path) for path in paths if path.is_file()), {})
        bases = [base for base in node.pop("defaults", []) if isinstance(base, str) and base != "_self_"]
        return {key: value for base in bases for key, value in self.defaults(group, base).items()} | node

    def targets(self, group: str) -> set[str]:
        """The classes that a group's files name."""
        return {read_node(group, path).get("_target_", "") for path in self.files(group).values()}


def _choices(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in folder.rglob("[!_.]*.yaml")}


# lcx's own files do not change while it runs.
_built_in_choices = cache(_choices)
_read_built_in = cache(read_user_yaml)


def read_node(group: str, path: Path) -> dict[str, Any]:
    """A component's own keys. A file that also sets other groups, as a task's does, nests them under its group."""
    node: dict[str, Any] = plain((_read_built_in if path.is_relative_to(BUILT_IN) else read_user_yaml)(path))
    return node[group] if isinstance(node.get(group), dict) else node


@cache
def _plugin_folders() -> list[Path]:
    """An `lcx.plugins` entry point names a package of config groups. It is found, not imported."""
    folders = []
    for plugin in entry_points(group="lcx.plugins"):
        top, *rest = plugin.module.split(".")
        if (spec := find_spec(top)) and spec.submodule_search_locations:
            folders += [Path(location, *rest) for location in spec.submodule_search_locations]
    return folders
