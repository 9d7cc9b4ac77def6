"""A run's whole configuration, and the form in which a run folder stores it."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import yaml

from lcx.run.catalog import About, Catalog
from lcx.run.folder import FORMAT
from lcx.run.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Component:
    group: str
    name: str
    target: str | None
    about: About
    options: dict[str, Any]
    built_in: bool
    """Its name alone says which class it is, so that class is free to move."""


@dataclass(frozen=True, kw_only=True)
class Config:
    experiment: str | None
    components: dict[str, Component]
    """By group. A default that does not apply, such as a mixer for a model with no slot, is absent."""
    settings: Settings
    catalog: Catalog

    @property
    def name(self) -> str:
        return self.experiment or self.components["task"].name

    @property
    def trains_by_gradient(self) -> bool:
        return "gradient" in self.components["model"].about.offers

    def with_settings(self, **changes: Any) -> Self:
        return replace(self, settings=replace(self.settings, **changes))

    def to_tree(self) -> dict[str, Any]:
        settings = asdict(self.settings)
        tree: dict[str, Any] = {
            "format": FORMAT,
            "experiment": self.experiment,
            "choices": {group: component.name for group, component in self.components.items()},
        }
        for group, component in self.components.items():
            origin = {} if component.built_in else {"_target_": component.target, "_about_": asdict(component.about)}
            tree[group] = origin | component.options | settings.pop(group, {})
        if not self.trains_by_gradient:
            del settings["optimizer"]
        return tree | settings

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.to_tree(), sort_keys=False, allow_unicode=True)
