"""From a tree of values to a `Config` that can run."""

import glob
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from lcx.config import hybrid
from lcx.config.capabilities import misspelling, needed, refusal, unmet_needs
from lcx.config.catalog import BUILT_IN, GROUPS, About, Catalog
from lcx.config.components import has_role, is_named_as_a_path
from lcx.config.inferred import inferred_offers
from lcx.config.overrides import Override, Tree
from lcx.config.plain_lightning import require_keys_that_apply
from lcx.config.schema import IN_JOB, Component, Config
from lcx.config.settings import Batching, Settings
from lcx.core.errors import UserError
from lcx.core.options import Role

BATCHING_KEYS = [field.name for field in fields(Batching)]
OPTIONAL_GROUPS = ("attention", "memory")


def resolve(
    tree: Tree,
    choices: Mapping[str, str],
    experiment: str | None,
    overrides: Sequence[Override],
    catalog: Catalog,
    *,
    is_saved: bool = False,
) -> Config:
    """Drop the defaults that do not apply, and refuse what is left if it cannot run.

    A tree that `is_saved`, and unchanged, is complete already. Its classes are not imported, since they may be a
    stranger's.
    """
    for group in () if is_saved else ("model", "data"):
        about = tree[group].get("_about_") or {}
        if isinstance(about, dict) and "offers" not in about and tree[group].get("_target_"):
            tree[group]["_about_"] = about | {"offers": inferred_offers(group, choices, tree, catalog)}
    typed = {override.key.partition(".")[0] for override in overrides}
    typed |= {"memory"} if choices["memory"] != "full" else set()  # a file's or a saved run's is no default either
    abouts = {group: About.of(group, choices[group], tree[group]) for group in GROUPS}
    if "pretrained" in abouts["model"].offers and "frozen" in tree["model"]:
        if abouts["task"].frozen and not (tree["init_from"] or tree["model"].get("lora_rank")):
            tree["model"]["frozen"] = True
        abouts["model"] = replace(abouts["model"], frozen=bool(tree["model"]["frozen"]))
        _use_the_models_tokenizer(tree["data"], overrides)
    chosen = _applicable(abouts | {"attention": hybrid.combined(abouts["attention"], tree["attention"])}, typed)
    if reason := refusal(choices, catalog, chosen):
        raise UserError(reason)
    for key in _keys_for_other_tasks(chosen):
        if any(leaf.key == key for override in overrides for leaf in override.leaves()):
            raise UserError(
                f"{key} does nothing in task={choices['task']} with model={choices['model']}. Leave it out."
            )
        group, _, option = key.partition(".")
        tree[group].pop(option, None)
    rest = {key: value for key, value in tree.items() if key not in GROUPS}
    config = Config(
        experiment=experiment,
        components={group: _component(group, choices[group], about, tree[group]) for group, about in chosen.items()},
        settings=Settings.parse(rest | {"data": batching("data", tree["data"])}),
        catalog=catalog,
        typed_keys=frozenset(leaf.key for override in overrides for leaf in override.leaves()),
    )
    if config.is_plain_lightning and not is_saved:
        require_keys_that_apply(config)
    if "optimizer" in typed and not config.trains_by_gradient:
        raise UserError(
            f"model={choices['model']} is not trained by gradient here, so optimizer.* would do nothing. Leave it out."
        )
    if config.settings.trainer.ranks > 1 and choices["parallel"] == "single":
        raise UserError(
            "parallel=single runs on one device. To use more, add parallel=ddp, or see `lcx list parallel`."
        )
    if not is_saved:
        _make_paths_absolute(config)
    return config.here() if IN_JOB in os.environ else config


def require_typed_keys_to_act(config: Config) -> None:
    """Refuse a typed option that a default makes idle. Under a typed setting it is allowed, as a grid needs."""
    for group, component in config.components.items():
        for setting, options in component.about.unused_with.items():
            selector, _, value = setting.partition("=")
            if component.options[selector] == value and f"{group}.{selector}" not in config.typed_keys:
                for key in sorted(config.typed_keys & {f"{group}.{option}" for option in options}):
                    raise UserError(f"{key} would do nothing under {group}.{setting}. Set {group}.{selector} too.")


def require_known_capabilities(tree: Tree, choices: Mapping[str, str], catalog: Catalog) -> None:
    """Refuse a misspelt capability in a user's component. A saved run is not asked, since it must always open."""
    nodes = [(group, choices[group], tree[group]) for group in GROUPS]
    nodes += [("attention", member, tree["attention"][member]) for member in hybrid.members(tree["attention"])]
    abouts = {(group, name): About.of(group, name, node) for group, name, node in nodes}
    for (group, name), about in abouts.items():
        is_outside = not (BUILT_IN / group / f"{name}.yaml").is_file()
        if is_outside and (complaint := misspelling(about, abouts.values(), catalog)):
            raise UserError(f"{group}={name} {complaint}")


def batching(group: str, node: Tree) -> Tree:
    """The keys in a group's block that are the runner's, and so stay when another component is chosen."""
    return {key: value for key, value in node.items() if group == "data" and key in BATCHING_KEYS}


def _make_paths_absolute(config: Config) -> None:
    """Change the config's options in place, so that a saved run opens from any folder."""
    for key, component in config.buildable.items():
        for option, value in component.options.items():
            if type(value) not in (str, int, float) or value == "":
                continue
            path = Path(os.path.expanduser(str(value)))  # noqa: PTH111  (which, unlike Path's, takes any text)
            # A class is imported only for a value that names something here, since that takes seconds.
            is_built_in_path = is_named_as_a_path(option) and str(component.target).startswith("lcx.")
            if is_built_in_path or (_names_something(path) and _is_meant_as_a_path(config, key, option, path)):
                component.options[option] = str(path.absolute())


def _names_something(path: Path) -> bool:
    """Whether a file or a folder has this name, or matches it as a pattern."""
    return os.path.exists(path) or any(glob.iglob(str(path)))  # noqa: PTH110, PTH207


def _is_meant_as_a_path(config: Config, key: str, option: str, existing: Path) -> bool:
    if is_named_as_a_path(option):
        return True
    if config.buildable[key].target is None:
        return False
    may_be_folder = existing.is_dir() and has_role(config, key, option, Role.NAME_OR_FOLDER)
    return may_be_folder or has_role(config, key, option, Role.PATH)


def _use_the_models_tokenizer(data: Tree, overrides: Sequence[Override]) -> None:
    if any(override.key == "data.tokenizer" and override.value != "model" for override in overrides):
        raise UserError("A pretrained model reads the tokens of its own tokenizer. Leave out data.tokenizer.")
    if "tokenizer" in data:
        data["tokenizer"] = "model"


def _applicable(chosen: dict[str, About], typed: Collection[str]) -> dict[str, About]:
    return {
        group: about
        for group, about in chosen.items()
        if group in typed or group not in OPTIONAL_GROUPS or not unmet_needs(about, chosen)
    }


def _keys_for_other_tasks(chosen: Mapping[str, About]) -> list[str]:
    return [
        f"{group}.{option}"
        for group, about in chosen.items()
        for capability, options in about.only_for.items()
        if capability not in needed(chosen["task"], chosen["model"])
        for option in options
    ]


def _component(group: str, name: str, about: About, node: Tree) -> Component:
    members = {
        member: _component(group, member, About.of(group, member, node[member]), node[member])
        for member in (hybrid.members(node) if group == "attention" else ())
    }
    others = {"_target_", "_convert_", "_about_", *batching(group, node), *members}
    options: dict[str, Any] = {key: value for key, value in node.items() if key not in others}
    for key in (*options, *members):  # or two options could have the same dotted key
        if not isinstance(key, str) or "." in key:
            raise UserError(f"{group}={name} has the key {key!r}. A key must be a name, with no dot in it.")
    if members and (unused := options.keys() - {"pattern"}):
        raise UserError(f"attention.{min(unused)} is set, but attention.pattern={node['pattern']} has no such mixer.")
    for key, value in options.items():
        if value == "???":
            raise UserError(f"{group}={name} needs a value for {group}.{key}. Add {group}.{key}=...")
    target = node.get("_target_")
    built_in = (BUILT_IN / group / f"{name}.yaml").is_file() and target == Catalog().defaults(group, name).get(
        "_target_"
    )
    return Component(
        group=group, name=name, target=target, about=about, options=options, built_in=built_in, members=members
    )
