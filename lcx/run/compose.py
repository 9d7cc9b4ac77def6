"""From an experiment or a saved run, plus overrides, to a checked `Config`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, cast

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from lcx.core.errors import UserError
from lcx.run import hybrid, inherit
from lcx.run.catalog import BUILT_IN, GROUPS, About, Catalog, read_node
from lcx.run.combination import needed, refusal, unmet_needs
from lcx.run.config import Component, Config
from lcx.run.folder import RunFolder, read_saved_config, to_repeat
from lcx.run.overrides import Override, Tree, flat_config, quoted
from lcx.run.settings import Batching, Settings

BATCHING_KEYS = [field.name for field in fields(Batching)]
PATH_KEYS = ("path", "test_path", "dates_path")
OPTIONAL_GROUPS = ("attention", "memory")


def compose(overrides: Sequence[Override], catalog: Catalog, *, trust: bool = False) -> Config:
    """`trust` matters only where the experiment is a saved config."""
    experiments = [str(override.value) for override in overrides if override.key == "experiment"]
    if experiments and experiments[-1].endswith(".yaml") and Path(experiments[-1]).expanduser().is_file():
        others = [override for override in overrides if override.key != "experiment"]
        return recompose(_saved_experiment(Path(experiments[-1]).expanduser()), others, catalog, trust=trust)
    typed = _typed_choices(overrides, catalog)
    tree, choices = _compose_files(typed, catalog)
    if (experiment := typed.get("experiment")) and len(typed) > 1:
        # An experiment's values for a group were written for its own choice, and must not reach another.
        _, own_choices = _compose_files({"experiment": experiment}, catalog)
        if swapped := [group for group in GROUPS if choices[group] != own_choices[group]]:
            plain, _ = _compose_files(choices, catalog)
            tree |= {group: plain[group] | _batching(tree[group]) for group in swapped}
    sources = [tree["init_from"], *(override.value for override in overrides if override.key == "init_from")]
    if sources[-1]:
        own = _resolved(tree) | {"experiment": experiment}
        return _on_top_of(RunFolder.existing(str(sources[-1])), own, choices, overrides, catalog)
    _apply(overrides, tree, choices, catalog, trust=True)
    return _finish(_resolved(tree), choices, experiment, overrides, catalog)


def _saved_experiment(path: Path) -> Tree:
    try:
        return to_repeat(read_saved_config(path))
    except UserError as error:
        error.add_note("An experiment that you wrote goes in DIR/experiment/, and is named with --config-dir DIR.")
        raise


def _on_top_of(
    run: RunFolder, tree: Tree, choices: Mapping[str, str], overrides: Sequence[Override], catalog: Catalog
) -> Config:
    """The config of a fit that starts from `run`. It goes the way of a saved config, since half of it is one."""
    saved, typed = run.read_config(), [override for override in overrides if override.key != "experiment"]
    only_distils = tree["attention"].get("distill") is True  # such an experiment suits a run of any task
    is_chosen = "task" in _typed_choices(typed, catalog) or (tree["experiment"] and not only_distils)
    if is_chosen and choices["task"] != saved["choices"]["task"]:
        raise UserError(f"init_from={run.path} is a run of task={saved['choices']['task']}, which cannot be changed.")
    plain = _defaults_of_mixer(choices["attention"], catalog)
    on_purpose = {key: value for key, value in tree["attention"].items() if plain.get(key) != value}
    merged = tree | inherit.groups(saved, choices, on_purpose)
    merged["data"] = merged["data"] | _batching(tree["data"])
    schemes = inherit.position_schemes(saved, recompose(deepcopy(merged), typed, catalog, trust=False))
    return recompose(merged, [*schemes, *typed], catalog, trust=False).with_settings(init_from=str(run.path))


def recompose(saved: Tree, overrides: Sequence[Override], catalog: Catalog, *, trust: bool) -> Config:
    """A saved run's values over today's defaults. Its text is never interpolated, since it may be a stranger's."""
    typed = _typed_choices(overrides, catalog)
    choices = saved["choices"] | typed
    tree, defaults = _compose_files(
        {group: name for group, name in choices.items() if name in catalog.files(group)}, catalog
    )
    tree = _resolved(tree)
    for key, value in saved.items():
        if key in GROUPS and choices[key] != saved["choices"][key]:
            tree[key] |= _batching(value)
        elif key in GROUPS:
            if not (key == "attention" and hybrid.members(value)):  # a hybrid is only its members, checked below
                _check_origin(key, choices[key], value.get("_target_"), catalog, trust)
            if value.get("trust_remote_code") and not trust:
                raise UserError(
                    f"This run sets {key}.trust_remote_code, so opening it would execute code that comes with its "
                    "model.\nPass --trust if you trust the run."
                )
            tree[key] = (tree[key] if choices[key] == defaults[key] else {}) | value
        elif key not in ("format", "experiment", "choices"):
            tree[key] = tree.get(key, {}) | value if isinstance(value, dict) else value
    choices = defaults | choices
    _apply(overrides, tree, choices, catalog, trust=trust)
    return _finish(tree, choices, saved["experiment"], overrides, catalog)


def changed_keys(saved: Tree, config: Config, ignored: Collection[str]) -> list[str]:
    """Where a config differs from a saved one, which has today's default for any key that is newer than it."""
    before, now = (flat_config(each.to_tree()) for each in (recompose(saved, [], config.catalog, trust=True), config))
    return [key for key in before | now if key not in ignored and before.get(key) != now.get(key)]


def _typed_choices(overrides: Sequence[Override], catalog: Catalog) -> dict[str, str]:
    typed = {override.key: str(override.value) for override in overrides if override.is_choice}
    for group, name in typed.items():
        catalog.require(group, name)
    return typed


def _apply(
    overrides: Sequence[Override], tree: Tree, choices: Mapping[str, str], catalog: Catalog, *, trust: bool
) -> None:
    def defaults_of(member: str, own: Tree) -> Tree:
        _check_origin("attention", member, own.get("_target_"), catalog, trust)
        return _defaults_of_mixer(member, catalog) if member in catalog.files("attention") else {}

    values = [leaf for override in overrides if not override.is_choice for leaf in override.leaves()]
    for override in values:  # first, since a hybrid's pattern decides which other keys there are
        if override.key == "attention.pattern":
            former = hybrid.members(tree["attention"])
            override.apply(tree, choices, catalog)
            for member in set(former) - set(hybrid.members(tree["attention"])):
                tree["attention"].pop(member, None)
    hybrid.fill_in(tree["attention"], defaults_of)
    for override in values:
        override.apply(tree, choices, catalog)


def _defaults_of_mixer(name: str, catalog: Catalog) -> Tree:
    return _resolved(_compose_files({"attention": name}, catalog)[0])["attention"]


def _batching(node: Tree) -> Tree:
    return {key: value for key, value in node.items() if key in BATCHING_KEYS}


def _check_origin(group: str, name: str, target: str | None, catalog: Catalog, trust: bool) -> None:
    if target is None:
        catalog.require(group, name)
    elif not trust and target not in catalog.targets(group):
        raise UserError(
            f"This run's {group}={name} is {target}, which belongs neither to lcx nor to an installed plugin. Opening "
            "the run would execute that code.\nPass the --config-dir that defines it, or --trust if you trust the run."
        )


def _compose_files(choices: Mapping[str, str], catalog: Catalog) -> tuple[Tree, dict[str, str]]:
    """What Hydra makes of the YAML files alone, and the choice that it made in each group."""
    if (key := frozenset(choices.items())) not in catalog.composed:  # Hydra takes a quarter of a second
        catalog.composed[key] = _ask_hydra(choices, catalog)
    return cast(tuple[Tree, dict[str, str]], deepcopy(catalog.composed[key]))


def _ask_hydra(choices: Mapping[str, str], catalog: Catalog) -> tuple[Tree, dict[str, str]]:
    others = ",".join(quoted(f"file://{folder}") for folder in catalog.folders[1:])
    overrides = [f"{'+' * (group == 'experiment')}{group}={quoted(name)}" for group, name in choices.items()]
    with _own_hydra(), _as_user_error():
        composed = hydra.compose("config", [*overrides, f"hydra.searchpath=[{others}]"], return_hydra_config=True)
    tree = cast(Tree, OmegaConf.to_container(composed))
    made = tree.pop("hydra")["runtime"]["choices"]
    tree.pop("_about_", None)
    if "experiment" in tree:
        raise UserError(f"The file of experiment={choices['experiment']} must begin with the line: # @package _global_")
    for group in GROUPS:
        if not isinstance(value := tree.get(group, {}), dict):
            raise UserError(
                f"A file sets `{group}: {value}`. To choose, list `- override /{group}: {value}` under defaults."
            )
    return {group: {} for group in GROUPS} | tree, {group: made[group] for group in GROUPS}


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Hydra is a singleton, and `lcx.launch` may be called from a program that has its own."""
    callers, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
    try:
        with hydra.initialize_config_dir(str(BUILT_IN), version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = callers


@contextmanager
def _as_user_error() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeError) as error:
        raise UserError(
            f"Cannot compose the config: {str(error).partition('Config search path')[0].strip()}"
        ) from error


def _resolved(tree: Tree) -> Tree:
    with _as_user_error():
        return cast(Tree, OmegaConf.to_container(OmegaConf.create(tree), resolve=True))


def _finish(
    tree: Tree, choices: Mapping[str, str], experiment: str | None, overrides: Sequence[Override], catalog: Catalog
) -> Config:
    """Drop the defaults that do not apply, and refuse what is left if it cannot run."""
    typed = {override.key.partition(".")[0] for override in overrides}
    abouts = {group: About.of(group, choices[group], tree[group]) for group in GROUPS}
    if "pretrained" in abouts["model"].offers:
        abouts["model"] = replace(abouts["model"], frozen=bool(tree["model"].get("frozen")))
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
        settings=Settings.parse(rest | {"data": _batching(tree["data"])}),
        catalog=catalog,
    )
    if "optimizer" in typed and not config.trains_by_gradient:
        raise UserError(
            f"model={choices['model']} is not trained by gradient here, so optimizer.* would do nothing. Leave it out."
        )
    if config.settings.trainer.devices * config.settings.trainer.num_nodes > 1 and choices["parallel"] == "single":
        raise UserError("parallel=single runs on one device. Set trainer.devices=1 and trainer.num_nodes=1.")
    return config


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
    others = {"_target_", "_about_", *BATCHING_KEYS, *members}
    options: dict[str, Any] = {key: value for key, value in node.items() if key not in others}
    if members and (unused := options.keys() - {"pattern"}):
        raise UserError(f"attention.{min(unused)} is set, but attention.pattern={node['pattern']} has no such mixer.")
    for key, value in options.items():
        if value == "???":
            raise UserError(f"{group}={name} needs a value for {group}.{key}. Add {group}.{key}=...")
    for key in (*PATH_KEYS, *about.folders):  # so that a saved run opens from any folder
        path = Path(options[key]).expanduser() if isinstance(options.get(key), str) else None
        if path and (key not in about.folders or path.is_dir()):
            options[key] = str(path.absolute())
    target = node.get("_target_")
    built_in = (BUILT_IN / group / f"{name}.yaml").is_file() and target == _built_in_target(group, name)
    return Component(
        group=group, name=name, target=target, about=about, options=options, built_in=built_in, members=members
    )


def _built_in_target(group: str, name: str) -> str | None:
    """The class in a file of lcx's own or, for a preset, in the file that it extends."""
    node = read_node(group, BUILT_IN / group / f"{name}.yaml")
    return node.get("_target_") or ("defaults" in node and _built_in_target(group, node["defaults"][0])) or None
