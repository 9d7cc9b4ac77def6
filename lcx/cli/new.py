"""`lcx new`: a working component with its YAML files and a test, written from the templates beside this file."""

import keyword
import re
import shlex
import sys
from argparse import Namespace
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from lcx.cli.display import say
from lcx.config.catalog import Catalog
from lcx.core.errors import UserError, suggest

TEMPLATES = Path(__file__).parent / "templates"
OVERRIDE_LITERALS = ("null", "true", "false", "inf", "nan")


@dataclass(frozen=True)
class Kind:
    """A kind of component. Its templates are KIND.py.jinja, and KIND.GROUP.yaml.jinja for each of its groups."""

    groups: tuple[str, ...]
    """The component's own config group, and then those of what it needs in order to run."""
    run: str
    """The overrides of a first run."""
    has_sample: bool = False
    """Whether KIND.csv is copied beside the module."""


KINDS = {
    "mixer": Kind(("attention",), "+experiment=lm/quick attention={name}"),
    "policy": Kind(("memory",), "+experiment=longqa/quick memory={name}"),
    "forecaster": Kind(("model",), "+experiment=ltsf/quick model={name}"),
    "data": Kind(("data", "task", "model"), "task={name} data={name}", has_sample=True),
    "task": Kind(("task", "data", "model"), "task={name}"),
}


def new(arguments: Namespace) -> None:
    """Write the component's files into `arguments.dir`, and print the commands that test and run it."""
    name = arguments.name
    folder = arguments.dir.expanduser()
    if arguments.kind not in KINDS:
        raise UserError(f"There is no kind of component {arguments.kind}. {suggest(arguments.kind, KINDS)}")
    kind = KINDS[arguments.kind]
    _require_well_formed(name)
    files = {folder / path: text for path, text in _render(arguments.kind, name).items()}
    _require_vacant(list(files))
    _require_unused(name, kind, folder)

    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
        say(f"Wrote {path}")
    say("\nTest it with either of the first two commands, and run it with the third:")
    say(f"  python -m lcx.testing {kind.groups[0]}={name} --config-dir {shlex.quote(str(folder))}")
    say(f"  pytest {shlex.quote(str(folder / f'test_{name}.py'))}")
    say(f"  lcx --config-dir {shlex.quote(str(folder))} {kind.run.format(name=name)}")


def _render(kind_name: str, name: str) -> dict[str, str]:
    """The text of each file, by its path within the folder."""
    kind = KINDS[kind_name]
    templates = {f"{name}.py": f"{kind_name}.py.jinja"}
    if kind.has_sample:
        templates[f"{name}.csv"] = f"{kind_name}.csv"
    templates |= {f"{group}/{name}.yaml": f"{kind_name}.{group}.yaml.jinja" for group in kind.groups}
    templates[f"test_{name}.py"] = "test.py.jinja"
    jinja = Environment(loader=FileSystemLoader(TEMPLATES), undefined=StrictUndefined, keep_trailing_newline=True)
    # The templates end each class's name with its kind, so `my_mixer` gives MyMixer, and `mean` MeanMixer.
    stem = "".join(word.capitalize() for word in name.removesuffix(f"_{kind_name}").split("_"))
    values = {"name": name, "Name": stem, "groups": kind.groups}
    return {path: jinja.get_template(template).render(values) for path, template in templates.items()}


def _require_well_formed(name: str) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
        raise UserError(
            f"{name!r} cannot name a component, since it also names a Python module. Begin with a letter, and use up "
            "to 64 lower-case letters, digits and underscores, as in my_idea."
        )
    if keyword.iskeyword(name):
        raise UserError(f"{name} is a Python keyword, so a module of that name cannot be imported. Choose another.")
    if name in OVERRIDE_LITERALS:
        raise UserError(f"On the command line, {name} is read as a value and not as a name. Choose another.")


def _require_vacant(paths: list[Path]) -> None:
    for path in paths:
        if path.exists() or path.is_symlink():
            raise UserError(f"{path} exists already, so nothing was written. Choose another name or another --dir.")
        for parent in path.parents:
            if parent.exists() and not parent.is_dir():
                raise UserError(f"{parent} is not a folder, so nothing was written. Choose another --dir.")


def _require_unused(name: str, kind: Kind, folder: Path) -> None:
    """Refuse the name of a choice that lcx or a plugin has, and that of a module which can be imported already."""
    for group in kind.groups:
        if taken := Catalog().files(group).get(name):
            raise UserError(f"{group}={name} exists already, in {taken}. Choose another name.")
    own_modules = [Path(f"{name}.py"), Path(name, "__init__.py"), folder / name / "__init__.py"]
    if name in sys.stdlib_module_names or _is_installed(name) or any(path.exists() for path in own_modules):
        raise UserError(f"There is a Python module {name} already, and one would hide the other. Choose another name.")


def _is_installed(module: str) -> bool:
    spec = find_spec(module)
    # Under `python -m lcx`, Python takes any folder in the current one for a namespace package.
    return spec is not None and list(spec.submodule_search_locations or []) != [str(Path(module).absolute())]
