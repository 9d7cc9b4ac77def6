"""A run's whole configuration, and the form in which a run folder stores it."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import yaml

from lcx.config.capabilities import offered
from lcx.config.catalog import About, Catalog
from lcx.config.migration import FORMAT
from lcx.config.nested import objects_in
from lcx.config.settings import Settings

PLAIN_LIGHTNING = "plain_lightning"
"""The capability that task=lightning needs."""
IN_JOB = "LCX_IN_JOB"
"""The variable that tells a command that it has been submitted already."""


@dataclass(frozen=True, kw_only=True)
class Component:
    group: str
    name: str
    target: str | None
    about: About
    options: dict[str, Any]
    built_in: bool
    """Whether it is lcx's own. A saved config then holds only its name, so its class is free to move."""
    members: dict[str, "Component"] = field(default_factory=dict)
    """A hybrid's mixers, by name."""

    def to_tree(self) -> dict[str, Any]:
        origin = {} if self.built_in else {"_target_": self.target, "_about_": asdict(self.about)}
        return origin | self.options | {name: member.to_tree() for name, member in self.members.items()}


@dataclass(frozen=True, kw_only=True)
class Config:
    experiment: str | None
    components: dict[str, Component]
    """The components by group. A default that does not apply, such as a mixer for a model with no slot, is absent."""
    settings: Settings
    catalog: Catalog
    typed_keys: frozenset[str] = field(default=frozenset(), compare=False)
    """The keys that overrides have set."""

    @property
    def name(self) -> str:
        return self.experiment or self.components["task"].name

    @property
    def offers(self) -> set[str]:
        return offered([component.about for component in self.components.values()])

    @property
    def trains_by_gradient(self) -> bool:
        return "gradient" in self.offers

    @property
    def is_plain_lightning(self) -> bool:
        """Whether the model and the data are a user's LightningModule and LightningDataModule."""
        return PLAIN_LIGHTNING in self.components["task"].about.needs

    @property
    def takes_optimizer(self) -> bool:
        """Whether the keys under `optimizer` apply."""
        return self.trains_by_gradient and not self.is_plain_lightning

    @property
    def nested(self) -> dict[str, Any]:
        """The values that hold a `_target_`, other than the components' own, by dotted key."""
        settings = self.settings
        values = {
            f"{key}.{name}": value for key, part in self.buildable.items() for name, value in part.options.items()
        }
        values |= {f"callbacks.{name}": value for name, value in settings.callbacks.items()}
        values |= {f"scorers.{name}": value for name, value in settings.scorers.items()}
        values["optimizer"] = settings.optimizer_class
        return {key: value for key, value in values.items() if any(objects_in(value))}

    @property
    def buildable(self) -> dict[str, Component]:
        """The components by the key that their options stand under: `model`, say, or a hybrid's `attention.mamba`."""
        return {
            key: part
            for group, component in self.components.items()
            for key, part in (
                {f"{group}.{name}": each for name, each in component.members.items()} or {group: component}
            ).items()
        }

    @property
    def mixers(self) -> list[str]:
        """The keys in `buildable` of those that the layers take in turn."""
        chosen = self.components["attention"]
        return [f"attention.{name}" for name in chosen.options["pattern"]] if chosen.members else ["attention"]

    @property
    def is_for_slurm(self) -> bool:
        return self.components["launcher"].name == "slurm"

    def here(self) -> Self:
        """The config as a Slurm job has it, and saves it. How a run was started is no part of what it is."""
        local = Component(group="launcher", name="local", target=None, about=About(), options={}, built_in=True)
        return replace(self, components=self.components | {"launcher": local})

    def with_settings(self, **changes: Any) -> Self:
        return replace(self, settings=replace(self.settings, **changes))

    def with_tracking(self, **changes: Any) -> Self:
        return self.with_settings(tracking=replace(self.settings.tracking, **changes))

    def to_tree(self) -> dict[str, Any]:
        settings = self.settings.to_tree()
        tree: dict[str, Any] = {
            "format": FORMAT,
            "experiment": self.experiment,
            "choices": {group: component.name for group, component in self.components.items()},
        }
        for group, component in self.components.items():
            tree[group] = component.to_tree() | settings.pop(group, {})
        if not self.takes_optimizer:
            del settings["optimizer"]
        return tree | settings

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.to_tree(), sort_keys=False, allow_unicode=True)
