"""What a run that sets `init_from` takes from the saved run's config, so that the saved weights mean what they did."""

from collections.abc import Mapping

from lcx.config import hybrid
from lcx.config.overrides import Override, Tree
from lcx.config.schema import Config

GROUPS = ("task", "data", "model")
POSITION_KEYS = ("positions", "rope_base", "rope_fraction", "qk_norm", "kv_heads")


def groups(saved: Tree, choices: Mapping[str, str], mixer_settings: Tree, *, only_model: bool) -> Tree:
    """The saved task, data and model, and the mixer's options too if it is the same mixer.

    `mixer_settings` are those that the new experiment makes on purpose. Another task takes `only_model`, and its mixer.
    """
    chosen = {group: saved["choices"][group] for group in (("model", "attention") if only_model else GROUPS)}
    taken = [*chosen, *(["attention"] if saved["choices"].get("attention") == choices["attention"] else [])]
    inherited = {group: saved[group] | (mixer_settings if group == "attention" else {}) for group in taken}
    return inherited | {"choices": {**choices, **chosen}}


def position_schemes(saved: Tree, config: Config) -> list[Override]:
    """Overrides that give each mixer the position scheme of the saved mixer in its first layer."""
    if "attention" not in config.components:
        return []
    before = hybrid.layers("", saved.get("attention", {}))
    return [
        Override(f"{key}.{option}", value)
        for key in dict.fromkeys(config.mixers)
        for option, value in before[config.mixers.index(key) % len(before)][1].items()
        if option in POSITION_KEYS and option in config.buildable[key].options
    ]
