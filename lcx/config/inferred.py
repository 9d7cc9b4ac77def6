"""What a user's model or data offers when its YAML file does not say."""

from collections.abc import Mapping
from typing import Any

from lcx.config.catalog import About, Catalog
from lcx.config.components import import_class
from lcx.config.options import parameters_of


def inferred_offers(group: str, choices: Mapping[str, str], tree: Mapping[str, Any], catalog: Catalog) -> list[str]:
    """The capabilities of the chosen `model` or `data`, from its class.

    It is taken to serve the chosen task, and is held to that task's contract when it is built. A model is trained by
    gradient unless it has a method `fit`, and takes a mixer if its constructor has a parameter `mixer`.
    """
    other = "data" if group == "model" else "model"
    offered_by_others = {offer for about in catalog.describe(other).values() for offer in about.offers}
    needs = [need for key in ("task", other) for need in About.of(key, choices[key], tree[key]).needs]
    offers = [need for need in needs if need not in offered_by_others and need != "gradient"]
    if group == "model":
        model = import_class(f"model={choices['model']}", tree["model"]["_target_"], needs, catalog)
        if "fit" not in dir(model):
            offers.append("gradient")
        if "mixer" in parameters_of(model):
            offers.append("mixer_slot")
    return offers
