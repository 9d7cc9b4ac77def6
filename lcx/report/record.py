"""What a report knows of a run, wherever it is kept."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from lcx.core.errors import UserError
from lcx.core.metrics import Directions
from lcx.records.blocks import Blocks

log = logging.getLogger(__name__)

_HASH_LENGTH = 8
Curves = dict[str, list[tuple[int, float]]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Record(ABC):
    name: str
    note: str = ""
    status: str
    error: str | None
    settings: dict[str, str]
    """The config by dotted key, with each group's choice under its name. Values are text, as MLflow keeps them."""
    metrics: dict[str, float]
    headline: str
    directions: Directions
    costs: list[str]
    data_hash: str
    source_hashes: dict[str, str]
    is_trial: bool
    is_evaluation: bool
    started: float
    defaults: dict[str, str] = field(default_factory=dict)
    """What the constructors of a user's components gave to the keys that `settings` lacks."""
    at_fit: dict[str, str] = field(default_factory=dict)
    """Of an evaluation: the settings and hashes that its weights were fitted under, where its own differ."""
    resumed_with: str = ""
    """The values under which its first steps were taken, where a resumption changed them."""

    @property
    def seed(self) -> str:
        return self.settings["seed"]

    @cached_property
    def blocks(self) -> dict[str, Blocks]:
        """The scores by block, for the metrics that have them. A report does without any that cannot be read."""
        try:
            return self.read_blocks()
        except (UserError, OSError) as error:
            log.warning("The verdicts on %s leave out the noise from the test data. %s", self.name, error)
            return {}

    @abstractmethod
    def read_blocks(self) -> dict[str, Blocks]:
        """What the run stored, by metric."""

    @abstractmethod
    def curves(self, metrics: list[str]) -> Curves:
        """The (step, value) points that were logged, in order."""

    @abstractmethod
    def figures(self) -> dict[str, bytes]:
        """PNG files, by name."""


def with_defaults(runs: Sequence[Record]) -> list[Record]:
    """The runs, each with its constructors' defaults for the keys that another run of the same component sets."""

    def with_choice(run: Record, key: str) -> tuple[str, str | None]:
        return key, run.settings.get(key.partition(".")[0])

    given = {with_choice(run, key) for run in runs for key in run.settings}

    def completed(run: Record) -> Record:
        missing = {key: value for key, value in run.defaults.items() if with_choice(run, key) in given}
        return replace(run, settings=missing | run.settings)

    return [*map(completed, runs)]


def with_provenance(runs: Sequence[Record]) -> list[Record]:
    """The runs, with settings for what tells them apart though no config holds it.

    That is the source of a user's components, values that changed midway, and for an evaluation the data and code
    that fitted its weights.
    """
    changed_since_fit = {key for run in runs for key in run.at_fit}
    if "data_hash" in changed_since_fit:
        changed_since_fit.discard("data.path")  # the hash stands for it
    return [
        replace(run, settings=run.settings | _precision(run) | _sources(run) | _weights(run, changed_since_fit))
        for run in runs
    ]


def _precision(run: Record) -> dict[str, str]:
    """On a CPU, the default precision of format 1 computes as today's does, so such runs belong together."""
    had_default = run.settings.get("format") == "1" and run.settings.get("trainer.precision") == "32-true"
    return {"trainer.precision": "auto"} if had_default and "cost/peak_device_bytes" not in run.metrics else {}


def _sources(run: Record) -> dict[str, str]:
    sources = {}
    for key, digest in run.source_hashes.items():
        is_an_option = f"{key}.source" in run.settings
        sources[f"{key}.source_hash" if is_an_option else f"{key}.source"] = digest[:_HASH_LENGTH]
    return sources


def _weights(run: Record, keys: set[str]) -> dict[str, str]:
    if not run.is_evaluation:
        return {"weights": f"own, {run.resumed_with}" if run.resumed_with else "own"}
    hashes = {f"source_hashes.{key}": digest for key, digest in run.source_hashes.items()}
    hashes["data_hash"] = run.data_hash
    fitted = run.settings | hashes | run.at_fit
    shown = {key: fitted[key][:_HASH_LENGTH] if key in hashes else fitted[key] for key in keys & fitted.keys()}
    return {"weights": "reused"} | {f"at_fit.{key}": value for key, value in shown.items()}


def without_untested_trials(runs: list[Record]) -> list[Record]:
    """The runs less any untested trials, which would bury the others and force the ranking onto validation."""
    if all(run.is_trial for run in runs):
        return runs
    kept = [run for run in runs if not run.is_trial or f"test/{run.headline}" in run.metrics]
    if len(kept) < len(runs):
        log.warning("Untested trials left out: %d. A report on their sweep's folder shows them.", len(runs) - len(kept))
    return kept
