"""What a run that sets `init_from` takes from the saved run's config, so that the saved weights mean what they did."""

from collections.abc import Mapping

from lcx.run import hybrid
from lcx.run.config import Config
from lcx.run.overrides import Override, Tree

GROUPS = ("task", "data", "model")
POSITION_KEYS = ("positions", "rope_base", "rope_fraction", "qk_norm")


def groups(saved: Tree, choices: Mapping[str, str], mixer_settings: Tree) -> Tree:
    """The saved task, data and model, and the mixer's options too if it is the same mixer.

    `mixer_settings` are those that the new experiment makes on purpose.
    """
    taken = [*GROUPS, *(["attention"] if saved["choices"].get("attention") == choices["attention"] else [])]
    inherited = {group: saved[group] | (mixer_settings if group == "attention" else {}) for group in taken}
    return inherited | {"choices": {**choices, **{group: saved["choices"][group] for group in GROUPS}}}


def position_schemes(saved: Tree, config: Config) -> list[Override]:
    """For each mixer, the scheme of the saved mixer in its first layer."""
    node, chosen = saved.get("attention", {}), config.components.get("attention")
    if chosen is None:
        return []
    before = [node[name] for name in node["pattern"]] if hybrid.members(node) else [node]
    mixers = {
        f"attention.{name}": (part, chosen.options["pattern"].index(name)) for name, part in chosen.members.items()
    }
    return [
        Override(f"{key}.{option}", value)
        for key, (mixer, layer) in (mixers or {"attention": (chosen, 0)}).items()
        for option, value in before[layer % len(before)].items()
        if option in POSITION_KEYS and option in mixer.options
    ]
