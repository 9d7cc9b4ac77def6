"""Everything that a run needs, built."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from lcx.config.schema import Config
from lcx.core.data import Data, Split, SplitName
from lcx.core.errors import UserError
from lcx.core.metrics import Directions
from lcx.core.result_cache import ResultCache
from lcx.core.task import Task
from lcx.records import provenance
from lcx.records.folder import RunFolder
from lcx.records.summary import baseline_lines
from lcx.run.build import Builder, DataCache
from lcx.run.contracts import require_sound_data, require_sound_directions, require_sound_task
from lcx.run.cost import reset_peak_memory
from lcx.run.lineage import ensure_marks
from lcx.run.status import Status, Watcher

SPLITS: dict[str, SplitName] = {"fit": "train", "validate": "val", "test": "test"}


@dataclass(frozen=True)
class Job:
    """Built, and so checked, before a run folder is touched."""

    builder: Builder
    data: Data
    task: Task
    watch: Watcher
    adopted_spec: dict[str, Any] | None
    cache: ResultCache

    @classmethod
    def build(
        cls,
        config: Config,
        watch: Watcher,
        saved_spec: dict[str, Any] | None = None,
        *,
        rank: int = 0,
        data_cache: DataCache | None = None,
    ) -> Self:
        """`saved_spec` is that of the saved weights that the job will work with, if there are any."""
        reset_peak_memory()
        builder = Builder(config, data_cache)
        watch(Status("reading data"))
        data = builder.data(watch, saved_spec)
        splits = [SPLITS[stage] for stage in config.settings.stages]
        data.expect(splits)
        if saved_spec is not None:
            data.adopt(data.spec_type(**saved_spec))
        require_sound_data(config, data, splits)
        cache = ResultCache(RunFolder.of(config).result_cache if config.settings.output_dir else None, rank)
        task = builder.task(data.spec, watch, cache)
        if task.refits_before_test and (config.settings.init_from or config.settings.trainer.ranks > 1):
            raise UserError("A backtest with refits needs a run on one device that does not begin with init_from.")
        # For a new run from saved weights, `require_fair` asks this instead, since it knows where they come from.
        if saved_spec is None:
            data.require_unseen()
        elif _is_resumed(config, data):
            ensure_marks(RunFolder.of(config), saved_spec, data)
            data.require_unseen()
        task.prepare(data, splits)
        job = cls(builder, data, task, watch, saved_spec, cache)
        require_sound_task(config, task, trains_by_gradient=job.trains_by_gradient)
        for scorer in builder.scorers():
            require_sound_directions(f"scorers: {type(scorer).__name__}", scorer.directions)
        builder.callbacks()  # so that a wrong one is refused before anything is written
        return job

    @property
    def config(self) -> Config:
        return self.builder.config

    def items(self, name: SplitName) -> Split:
        return self.task.items(self.data, name)

    @property
    def trains_by_gradient(self) -> bool:
        """Whether the config allows it, and the model has weights to train."""
        return self.config.trains_by_gradient and any(each.requires_grad for each in self.task.parameters())

    @property
    def headline(self) -> list[str]:
        """The metrics that the summary shows."""
        own = self.task.headline or [self.task.monitor.removeprefix("val/")]
        return list(dict.fromkeys([*own, *(name for name in self.added_directions if "*" not in name)]))

    def notes(self, metrics: Mapping[str, float]) -> list[str]:
        """What the summary says in words: of the baseline, and then whatever the task adds."""
        of_baseline = baseline_lines(self.task.baseline_name, self.headline[0], metrics, self.directions)
        return [*of_baseline, *self.task.notes(metrics)]

    @property
    def added_directions(self) -> Directions:
        """The directions that the user's added scorers declare."""
        return {name: each for scorer in self.builder.scorers() for name, each in scorer.directions.items()}

    @property
    def directions(self) -> Directions:
        """The directions of all the job's metrics."""
        added = self.added_directions
        return {**added, **{name: each for name, each in self.task.directions.items() if name not in added}}

    @property
    def source_hashes(self) -> dict[str, str]:
        """The identity of all that the job takes from outside lcx, beside its data: code, models and first weights."""
        declared = provenance.declared_hashes(task=self.task, model=self.task.model, memory=self.builder.memory)
        return self.builder.source_hashes | declared | provenance.first_weights_hash(self.config)

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.task.model.parameters())


def _is_resumed(config: Config, data: Data) -> bool:
    """Whether the job goes on with a run that exists, on the same data."""
    if not config.settings.output_dir or not RunFolder.of(config).holds_a_run():
        return False
    return RunFolder.of(config).read_result().data_hash == data.fingerprint
