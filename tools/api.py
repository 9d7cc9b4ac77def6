"""Writes docs/reference/api.md from the public names' signatures and docstrings. A test holds the page to this."""

from collections.abc import Iterator
from pathlib import Path

import griffe

from lcx.config.catalog import Catalog, read_node
from pages import anchor, as_markdown

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/reference/api.md"
WIDTH = 80  # of a signature on one line
OPENING = """\
# Python API

This page lists lcx's public functions and classes. [The guide to Python](../guides/python.md) shows how to use them.
`python tools/api.py` writes this page from the source's signatures and docstrings.
"""

# Each section's opening and names. A * stands for those of a module's `__all__` that no other section has.
SECTIONS = {
    "Running and comparing": ("", "lcx.launch lcx.load lcx.compare lcx.UserError lcx.RunError"),
    "What those functions return": (
        "You get these objects from lcx, and need not import their classes. A result also has the other fields of\n"
        "[`result.json`](runs.md#the-run-folder).",
        "lcx.Result lcx.TrainedModel lcx.Report",
    ),
    "Writing a mixer": (
        "[The guide](../extending/mixer.md) has a worked example.",
        "lcx.SoftmaxMixer lcx.Context lcx.MixerFactory",
    ),
    "Writing a forecaster": (
        "[The guide](../extending/forecaster.md) has a worked example.",
        "lcx.Forecaster lcx.History lcx.Examples lcx.WindowShape",
    ),
    "Writing a task": (
        "The guides to [tasks](../extending/task.md) and [metrics](../extending/metrics.md) have worked examples.",
        "lcx.Task lcx.Data lcx.*",
    ),
    "Writing a memory policy": (
        "[The guide](../extending/policy.md) has a worked example.",
        "lcx.memory.ScoringPolicy lcx.memory.LayerPrefill",
    ),
    "Testing a component": ("", "lcx.testing.*"),
    "Memory policies": (
        "[The guide](../guides/memory.md) shows how to use a policy around your own `generate`.",
        "lcx.memory.attached lcx.memory.attach.Attachment lcx.memory.*",
    ),
    "Kernels": (
        "[Kernels](kernels.md) explains the options and the back ends.",
        "lcx.kernels.attention.* lcx.kernels.decode.* lcx.kernels.decode.shared.decode_shared lcx.kernels.scan.* "
        "lcx.kernels.ssd.* lcx.kernels.delta.* lcx.kernels.titans.*",
    ),
}
# The classes that only lcx constructs, with their public members.
RETURNED = {
    "lcx.Result": "run_dir status metrics notes error model_uri",
    "lcx.TrainedModel": "predict module",
    "lcx.Report": "save to_frame",
    "lcx.memory.attach.Attachment": "read save load held peak_bytes",
}
# The members that only the runner calls, and that a subclass has no need to override.
INTERNAL = {"lcx.Task": "overrides can_fit_directly uses_the_same_weights parts_that_train_alone"}


class Source:
    """lcx's modules, parsed without importing them."""

    def __init__(self) -> None:
        loader = griffe.GriffeLoader(search_paths=[ROOT], docstring_parser="google", allow_inspection=False)
        self._modules = loader.modules_collection
        loader.load("lcx")
        loader.load("kernels")  # lcx/kernels is a symbolic link, which griffe does not follow

    def find(self, name: str) -> griffe.Object:
        found = self._modules[name.replace("lcx.kernels", "kernels")]
        while isinstance(found, griffe.Alias):
            found = self._modules[found.target_path.replace("lcx.kernels", "kernels")]
        return found

    def expand(self, names: str) -> Iterator[str]:
        placed = {name for _, listed in SECTIONS.values() for name in listed.split()}
        for name in names.split():
            if not name.endswith(".*"):
                yield name
                continue
            module = name.removesuffix(".*")
            exported = (f"{module}.{each}" for each in self.find(module).exports or ())
            yield from (each for each in exported if each not in placed and not self.find(each).is_module)


def parameters(function: griffe.Function) -> Iterator[str]:
    is_starred = False
    for each in function.parameters:
        if each.name in ("self", "cls"):
            continue
        stars = {"variadic positional": "*", "variadic keyword": "**"}.get(each.kind.value if each.kind else "", "")
        if each.kind is griffe.ParameterKind.keyword_only and not is_starred:
            yield "*"
        is_starred |= stars == "*" or each.kind is griffe.ParameterKind.keyword_only
        annotation = f": {each.annotation}" if each.annotation else ""
        default = f" = {each.default}" if each.default is not None and not stars else ""
        yield f"{stars}{each.name}{annotation}{default}"


def signature(name: str, function: griffe.Function, width: float = WIDTH) -> str:
    returns = f" -> {function.returns}" if function.returns and function.name != "__init__" else ""
    one_line = f"{name}({', '.join(parameters(function))}){returns}"
    if len(one_line) <= width:
        return one_line
    return "\n".join([f"{name}(", *(f"    {each}," for each in parameters(function)), f"){returns}"])


def described(thing: griffe.Object, *, with_arguments: bool = True) -> Iterator[str]:
    """The paragraphs of a docstring. Its arguments, attributes and exceptions become lists."""
    options = {"warnings": False, "returns_named_value": False, "returns_multiple_items": False}
    for part in thing.docstring.parse(**options) if thing.docstring else ():  # type: ignore[arg-type]
        if isinstance(part, griffe.DocstringSectionText):
            yield as_markdown(part.value)
        elif isinstance(part, griffe.DocstringSectionAdmonition):
            yield f"{part.title}:\n\n{as_markdown(part.value.description)}"
        elif isinstance(part, griffe.DocstringSectionReturns):
            yield f"Returns: {joined(part.value[0].description)}"
        elif isinstance(part, griffe.DocstringSectionRaises):
            yield "\n".join(f"- Raises `{each.annotation}`: {joined(each.description)}" for each in part.value)
        elif with_arguments or isinstance(part, griffe.DocstringSectionAttributes):
            yield "\n".join(f"- `{each.name}`: {joined(each.description)}" for each in part.value)


def joined(text: str) -> str:
    return as_markdown(" ".join(text.split()))


def member(thing: griffe.Object) -> str:
    """An item of a class's list of attributes and methods."""
    if isinstance(thing, griffe.Function):
        head = signature(thing.name, thing, width=float("inf"))
    else:
        assert isinstance(thing, griffe.Attribute)
        head = f"{thing.name}: {thing.annotation}" if thing.annotation else thing.name
    must = "A subclass must define this. " * ("abstractmethod" in thing.labels)
    text = must + "\n\n".join(described(thing))
    return "\n".join([f"- `{head}`", *(f"  {line}".rstrip() for line in f"\n{text}".splitlines())]).rstrip()


def is_listed(thing: griffe.Object | griffe.Alias, *, has_constructor: bool) -> bool:
    """Whether a class's member is listed: it has a docstring, or it is a field that no constructor shows."""
    if thing.name.startswith("_") and thing.name not in ("__call__", "__len__", "__getitem__"):
        return False
    is_field = isinstance(thing, griffe.Attribute) and thing.annotation is not None
    return thing.docstring is not None or (is_field and not has_constructor)


def entry(source: Source, name: str, policies: dict[str, str]) -> str:
    thing = source.find(name)
    parts = [f"### `{thing.name if name in RETURNED else name}`"]
    constructor = thing.members.get("__init__") if name not in (*RETURNED, *policies) else None
    if isinstance(function := constructor or thing, griffe.Function):
        parts.append(f"```python\n{signature(thing.name, function)}\n```")
    parts += described(thing, with_arguments=name not in RETURNED)
    if name in policies:
        choice = f"`memory={policies[name]}`"
        parts.append(f"Its keyword arguments are [the options of {choice}](options.md#{anchor(choice)}).")
    elif thing.is_class:
        public = [key for key, each in thing.members.items() if is_listed(each, has_constructor=bool(constructor))]
        public = [key for key in public if key not in INTERNAL.get(name, "").split()]
        parts += (member(source.find(f"{thing.path}.{key}")) for key in RETURNED.get(name, "").split() or public)
    return "\n\n".join(parts)


def page() -> str:
    source = Source()
    targets = {name: read_node("memory", path).get("_target_") for name, path in Catalog().files("memory").items()}
    policies = {target: name for name, target in targets.items() if target}
    parts = [OPENING.rstrip()]
    for heading, (opening, names) in SECTIONS.items():
        parts += [f"## {heading}", opening, *(entry(source, name, policies) for name in source.expand(names))]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
