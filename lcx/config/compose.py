"""From an experiment or a saved run, plus overrides, to a checked `Config`."""

import os
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from lcx.config import hybrid, inherit, migration, tuned
from lcx.config.capabilities import needed, serving
from lcx.config.catalog import BUILT_IN, CHOOSABLE, GROUPS, About, Catalog
from lcx.config.former_defaults import former_model
from lcx.config.hydra_files import compose_files, resolved
from lcx.config.overrides import Override, Tree, flat_config
from lcx.config.plain_lightning import with_own_batch_sizes
from lcx.config.resolve import batching, require_known_capabilities, resolve
from lcx.config.saved import read_run_config, read_saved_config, to_repeat
from lcx.config.schema import IN_JOB, Config
from lcx.config.trust import require_known_component, require_known_objects
from lcx.core.errors import UserError, suggest


def compose(overrides: Sequence[Override], catalog: Catalog, *, trust: bool = False) -> Config:
    """`trust` matters only where the experiment is a saved config, or the model is a saved run."""
    experiments = [str(override.value) for override in overrides if override.key == "experiment"]
    if experiments and experiments[-1].endswith(".yaml") and Path(experiments[-1]).expanduser().is_file():
        others = [override for override in overrides if override.key != "experiment"]
        return recompose(_saved_experiment(Path(experiments[-1]).expanduser()), others, catalog, trust=trust)
    tree, choices, experiment = _read_files(overrides, catalog)
    sources = [tree["init_from"], *(override.value for override in overrides if override.key == "init_from")]
    if sources[-1]:
        own = resolved(tree) | {"experiment": experiment}
        return _on_top_of(Path(str(sources[-1])), own, choices, overrides, catalog)
    if run_dir := tuned.run_named(tree, overrides):
        return _with_model_of(run_dir, tree, choices, overrides, catalog, trust=trust)
    return _complete(tree, choices, experiment, overrides, catalog)


def _read_files(overrides: Sequence[Override], catalog: Catalog) -> tuple[Tree, dict[str, str], str | None]:
    """The values in the files that the overrides choose, the choice in each group, and the experiment."""
    typed = _typed_choices(overrides, catalog)
    tree, choices = compose_files(typed, catalog)
    if (experiment := typed.get("experiment")) and len(typed) > 1:
        # An experiment's values for a group were written for its own choice, and must not reach another.
        _, own_choices = compose_files({"experiment": experiment}, catalog)
        if swapped := [group for group in GROUPS if choices[group] != own_choices[group]]:
            plain, _ = compose_files(choices, catalog)
            tree |= {group: plain[group] | batching(group, tree[group]) for group in swapped}
    for group in ("model", "data"):
        if choices[group] is None:  # a user's task need not have a default
            options = ", ".join(serving(choices["task"], group, catalog)) or f"one that you put in DIR/{group}/"
            raise UserError(f"task={choices['task']} needs {group}=NAME. Choose {options}.")
    return tree, choices, experiment


def _complete(
    tree: Tree, choices: Mapping[str, str], experiment: str | None, overrides: Sequence[Override], catalog: Catalog
) -> Config:
    _apply(overrides, tree, choices, catalog, trust=True)
    tree = resolved(tree)
    require_known_capabilities(tree, choices, catalog)
    config = resolve(tree, choices, experiment, overrides, catalog)
    return with_own_batch_sizes(config) if config.is_plain_lightning else config


def choice_of_own_data(overrides: Sequence[Override], catalog: Catalog) -> list[Override]:
    """The override that chooses the task's source for a user's own file, unless such a source is chosen already."""
    experiments = [str(override.value) for override in overrides if override.key == "experiment"]
    if experiments and experiments[-1].endswith(".yaml"):  # a saved config, which has its source
        return []
    typed = _typed_choices(overrides, catalog)
    tree, choices = compose_files(typed, catalog)
    if "path" in tree["data"]:
        return []
    if "data" in typed:
        raise UserError(f"data={typed['data']} reads no file of yours, since it has no option path. Leave one out.")
    kinds = set(About.of("data", choices["data"], tree["data"]).offers)
    kinds &= needed(*(About.of(group, choices[group], tree[group]) for group in ("task", "model")))
    alike = [name for name, about in catalog.describe("data").items() if kinds and kinds <= set(about.offers)]
    built_in = catalog.files("data", [BUILT_IN])
    takes_a_file = [name for name in alike if name in built_in and catalog.defaults("data", name).get("path") == "???"]
    if len(takes_a_file) != 1:
        remedy = f"Choose {' or '.join(f'data={name}' for name in takes_a_file)}." if takes_a_file else "Leave it out."
        raise UserError(f"task={choices['task']} has no single source that reads your own data. {remedy}")
    return [Override("data", takes_a_file[0])]


def _saved_experiment(path: Path) -> Tree:
    try:
        return to_repeat(read_saved_config(path))
    except UserError as error:
        error.add_note("An experiment that you wrote goes in DIR/experiment/, and is named with --config-dir DIR.")
        raise


def _on_top_of(
    run_dir: Path, tree: Tree, choices: Mapping[str, str], overrides: Sequence[Override], catalog: Catalog
) -> Config:
    """The config of a fit that starts from a saved run. It goes the way of a saved config, since half of it is one."""
    saved = migration.for_a_new_fit(read_run_config(run_dir))
    typed = [override for override in overrides if override.key != "experiment"]
    only_distils = tree["attention"].get("distill") is True  # such an experiment suits a run of any task
    is_chosen = "task" in _typed_choices(typed, catalog) or (tree["experiment"] and not only_distils)
    is_other = bool(is_chosen) and choices["task"] != saved["choices"]["task"]
    if is_other and saved["choices"]["task"] not in About.of("task", choices["task"], tree["task"]).starts_from:
        raise UserError(f"init_from={run_dir} is a run of task={saved['choices']['task']}, which cannot be changed.")
    plain = _defaults_of_mixer(choices["attention"], catalog)
    on_purpose = {key: value for key, value in tree["attention"].items() if plain.get(key) != value}
    merged = tree | inherit.groups(saved, choices, on_purpose, only_model=is_other)
    merged["data"] = merged["data"] | batching("data", tree["data"])
    schemes = inherit.position_schemes(saved, recompose(deepcopy(merged), typed, catalog, trust=False))
    config = recompose(merged, [*schemes, *typed], catalog, trust=False)
    if config.is_plain_lightning:
        config = with_own_batch_sizes(config)
    return config.with_settings(init_from=str(run_dir.expanduser().absolute()))


def _with_model_of(
    run_dir: str,
    tree: Tree,
    choices: Mapping[str, str],
    overrides: Sequence[Override],
    catalog: Catalog,
    *,
    trust: bool,
) -> Config:
    """The config whose `model.name` is a saved run. It has that run's mixer, unless another has been chosen."""

    def with_first(inherited: Sequence[Override]) -> Config:
        typed = [*inherited, *overrides]
        return _complete(*_read_files(typed, catalog), typed, catalog)

    saved = read_run_config(run_dir)
    if saved["choices"]["task"] != "lm" or not tuned.is_pretrained(saved):
        if saved["choices"]["task"] not in About.of("task", choices["task"], tree["task"]).starts_from:
            return with_first([])  # which the builder refuses
        others = [override for override in overrides if override.key not in ("model", "model.name")]
        return compose([*others, Override("init_from", run_dir)], catalog)

    tuned.require_safe_options(run_dir, saved, catalog, trust=trust)
    consent = [Override("model.trust_remote_code", True)] if trust and saved["model"]["trust_remote_code"] else []
    mixer = saved["choices"]["attention"]
    is_chosen = choices["attention"] != "dense" or "attention" in _typed_choices(overrides, catalog)
    if is_chosen and choices["attention"] != mixer:
        config = with_first([*consent, *inherit.position_schemes(saved, with_first([]))])
    else:
        inherited = tuned.mixer_overrides(run_dir, saved, catalog)
        try:
            config = with_first([*consent, *inherited])
        except UserError as error:
            if mixer != "dense":
                error.add_note(f"attention={mixer} is the mixer that model.name={run_dir} was tuned with.")
            raise
    if not trust:
        require_known_objects(config, overrides)
    return config


def recompose(saved: Tree, overrides: Sequence[Override], catalog: Catalog, *, trust: bool) -> Config:
    """A saved run's values over today's defaults. Its text is never interpolated, since it may be a stranger's."""
    typed = _typed_choices(overrides, catalog, saved["choices"]["task"])
    choices = saved["choices"] | typed
    tree, defaults = compose_files(
        {group: name for group, name in choices.items() if name in catalog.files(group)}, catalog
    )
    tree = resolved(tree)
    for key, value in saved.items():
        if key in GROUPS and choices[key] != saved["choices"][key]:
            tree[key] |= batching(key, value)
        elif key in GROUPS:
            if not (key == "attention" and hybrid.members(value)):  # a hybrid is only its members, checked below
                require_known_component(key, choices[key], value.get("_target_"), catalog, trust=trust)
            if value.get("trust_remote_code") and not trust:
                raise UserError(
                    f"This run sets {key}.trust_remote_code, so opening it would execute code that comes with its "
                    "model.\nPass --trust if you trust the run."
                )
            tree[key] = (tree[key] if choices[key] == defaults[key] else {}) | value
        elif key not in ("format", "experiment", "choices"):
            tree[key] = tree.get(key, {}) | deepcopy(value) if isinstance(value, dict) else value
    choices = defaults | choices
    _apply(overrides, tree, choices, catalog, trust=trust)
    config = resolve(tree, choices, saved["experiment"], overrides, catalog, is_saved=not overrides)
    if not trust:
        require_known_objects(config, overrides)
    return config


def compose_in_format(overrides: Sequence[Override], catalog: Catalog, earlier_format: int) -> Config:
    """The config of a trial, in a sweep that began under `earlier_format`."""
    typed = {override.key: str(override.value) for override in overrides}
    names_its_model = "model" in typed or "init_from" in typed or typed.get("experiment", "").endswith(".yaml")
    if not names_its_model:
        _, choices, experiment = _read_files(overrides, catalog)
        if (model := former_model(experiment, choices["model"], earlier_format)) != choices["model"]:
            overrides = [Override("model", model), *overrides]
    return as_in_format(compose(overrides, catalog), earlier_format)


def as_in_format(config: Config, earlier_format: int) -> Config:
    """The config that the same command made under an earlier format, for a grid or a sweep that began then."""
    tree = config.to_tree()
    earlier = migration.as_in_format(tree, earlier_format, config.typed_keys)
    return config if earlier == tree else recompose(earlier, [], config.catalog, trust=True)


def submits(overrides: Sequence[Override], catalog: Catalog) -> bool:
    """Whether these choose `launcher=slurm`, found without checking anything else."""
    typed = {each.key: str(each.value) for each in overrides if each.key in ("experiment", "launcher")}
    known = {group: name for group, name in typed.items() if name in catalog.files(group)}
    return IN_JOB not in os.environ and compose_files(known, catalog)[1]["launcher"] == "slurm"


def changed_values(saved: Tree, config: Config, ignored: Collection[str]) -> dict[str, tuple[Any, Any]]:
    """The keys in which a config differs from a saved one, each with its saved value and its new one."""
    before = flat_config(recompose(saved, [], config.catalog, trust=True).to_tree())
    now = flat_config(config.here().to_tree())
    keys = [key for key in before | now if key not in ignored and before.get(key) != now.get(key)]
    return {key: (before.get(key), now.get(key)) for key in keys}


def changed_keys(saved: Tree, config: Config, ignored: Collection[str]) -> list[str]:
    return list(changed_values(saved, config, ignored))


def _typed_choices(overrides: Sequence[Override], catalog: Catalog, saved_task: str | None = None) -> dict[str, str]:
    typed = {override.key: str(override.value) for override in overrides if override.is_choice}
    for group in sorted(typed, key=CHOOSABLE.index):  # the experiment and the task first
        if group in ("model", "data") and typed[group] not in catalog.files(group):
            chosen = {key: name for key, name in typed.items() if key in ("experiment", "task")}
            task = chosen.get("task") or saved_task or compose_files(chosen, catalog)[1]["task"]
            raise UserError(
                f"There is no {group}={typed[group]}. {suggest(typed[group], serving(task, group, catalog))}"
            )
        catalog.require(group, typed[group])
    return typed


def _apply(
    overrides: Sequence[Override], tree: Tree, choices: Mapping[str, str], catalog: Catalog, *, trust: bool
) -> None:
    def defaults_of(member: str, own: Tree) -> Tree:
        require_known_component("attention", member, own.get("_target_"), catalog, trust=trust)
        return _defaults_of_mixer(member, catalog) if member in catalog.files("attention") else {}

    values = [leaf for override in overrides if not override.is_choice for leaf in override.leaves()]
    for override in values:  # first, since a hybrid's pattern decides which other keys there are
        if override.key == "attention.pattern":
            former = hybrid.members(tree["attention"])
            override.apply(tree, choices, catalog)
            hybrid.forget_others(tree["attention"], former)
    hybrid.fill_in(tree["attention"], defaults_of)
    for override in values:
        override.apply(tree, choices, catalog)


def _defaults_of_mixer(name: str, catalog: Catalog) -> Tree:
    return resolved(compose_files({"attention": name}, catalog)[0])["attention"]
