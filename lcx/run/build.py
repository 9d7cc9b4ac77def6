"""From a config to objects: the data, then the model from the data's spec, then the task."""

import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from typing import Any

import torch
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import StochasticWeightAveraging, WeightAveraging
from torch import nn

from lcx.attention.both_ways import BothWays
from lcx.config import outside_code
from lcx.config.components import class_of, outside_files, task_options_for_data
from lcx.config.nested import instantiate
from lcx.config.options import parameters_of, validated
from lcx.config.resolve import require_typed_keys_to_act
from lcx.config.schema import Config
from lcx.config.settings import Settings
from lcx.core.arithmetic import Arithmetic
from lcx.core.data import Data
from lcx.core.errors import UserError
from lcx.core.mixer import Host
from lcx.core.protocols import BringsTokenizer, Recomputes
from lcx.core.result_cache import ResultCache
from lcx.core.scorer import Scorer
from lcx.core.seeds import derive_seed, digest
from lcx.core.task import Task
from lcx.kernels.backend import obstacle
from lcx.parallel.base import Parallelism
from lcx.run.contracts import require_sound_classes
from lcx.run.status import Status, Watcher, unwatched
from lcx.run.tuned import tuned_models, warn_of_another_mixer
from lcx.tasks.lightning.data import SPLIT_SEED, PlainData, seed_all

# What the runner passes to a group's constructors, each of which takes as much of it as it wants.
SUPPLIED = {
    "data": ("seed", "device", "progress", "own_tokenizer"),
    "model": ("spec", "mixer", "device", "tuned"),
    "attention": ("dim", "heads", "causal", "layer", "length", "needs_positions", "host"),
    "memory": (),
    "task": ("model", "spec", "seed", "device", "memory", "progress", "cache", "max_time"),
    "parallel": ("ranks",),
}
SUPPLIED_TO_PLAIN = {"data": ("batch_size", "eval_batch_size"), "model": ("mixer",)}
DTYPES = {"64-true": torch.float64, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


class DataCache:
    """The latest data source of a process that does many runs, so that it is not read again for each."""

    def __init__(self) -> None:
        self._latest: dict[Hashable, Data] = {}

    def get_or_build(self, key: Hashable, build: Callable[[], Data]) -> Data:
        if key not in self._latest:
            self._latest = {key: build()}
        return self._latest[key]


class Builder:
    """Builds a config's components. It checks all options when it is made, before any data is read."""

    def __init__(self, config: Config, data_cache: DataCache | None = None) -> None:
        self.config = config
        self.data_cache = data_cache or DataCache()
        require_typed_keys_to_act(config)
        if not config.is_for_slurm:  # whose nodes are not this one
            _check_hardware(config.settings)
        self.user_folders = config.catalog.user_folders
        parts = {key: component for key, component in config.buildable.items() if component.group in SUPPLIED}
        if "memory" in parts and parts["memory"].name == "full":  # the mixers' own caches
            del parts["memory"]
        self.classes = {key: class_of(config, key) for key in parts}
        require_sound_classes(config, self.classes)
        self.source_files = outside_files(config)
        self.source_hashes: dict[str, str] = {}
        """The hashes of the code from outside lcx, as it was imported."""
        for key, files in self.source_files.items():
            self.source_hashes |= outside_code.source_hashes(key, files)
        self.options = self._checked_options()
        tuned = tuned_models(config) if self._takes("model", ["tuned"]) else {}
        self.tuned = {"tuned": tuned} if tuned else {}
        """The model's argument for the runs that its options name, if they name any."""
        self.memory = self._construct("memory") if "memory" in parts else None
        self.parallelism: Parallelism = self._construct("parallel", ranks=config.settings.trainer.ranks)
        if self.parallelism.ranks > 1 and self.options["model"].get("device_map"):
            raise UserError("model.device_map spreads one process over the GPUs. Leave it out, or use one device.")
        replicas = self.parallelism.ranks // self.parallelism.sequence_ranks
        batch_size = config.settings.data.batch_size
        if config.trains_by_gradient and "fit" in config.settings.stages and batch_size < replicas:
            raise UserError(
                f"data.batch_size={batch_size} is the whole batch, and too small to share among {replicas} ranks. "
                "Raise it, or use fewer devices."
            )

    def data(self, watch: Watcher = unwatched, saved_spec: dict[str, Any] | None = None) -> Data:
        """`saved_spec` is the one that the data will adopt. A source that is kept remembers that."""
        supplied = {
            "seed": self.config.settings.seed,
            "device": device_type(self.config.settings),
            "progress": lambda *at: watch(Status(*at)),
            "own_tokenizer": self._own_tokenizer,
            **vars(self.config.settings.data),
        }
        key = self.data_key, digest(saved_spec)
        return self.data_cache.get_or_build(key, partial(self._data, supplied))

    @property
    def data_seed(self) -> int | None:
        """The run's seed, if it reaches the data."""
        return self.config.settings.seed if self._takes("data", ["seed"]) else None

    @property
    def data_key(self) -> Hashable:
        """Builders that have the same one build the same data."""
        settings = self.config.settings
        options = repr((self.options["data"], self._own_tokenizer and self.options["model"]))
        return (
            self.classes["data"],
            options,
            settings.init_from,
            self.data_seed,
            settings.data if self.config.is_plain_lightning else None,
        )

    def task(self, spec: Any, watch: Watcher = unwatched, cache: ResultCache | None = None) -> Task:
        """The task with a new model in it, built for data that has this `spec`."""
        settings = self.config.settings
        seed_all(derive_seed(settings.seed, "weights"))
        model = self._model(spec) if self._task_class.uses_model(self.options["task"]) else nn.Identity()
        self.parallelism.require_suits(model)
        for module in model.modules():
            if settings.trainer.activation_checkpointing and isinstance(module, Recomputes):
                module.enable_activation_checkpointing()
        if settings.trainer.compile:
            model.compile()
        supplied = {
            "seed": settings.seed,
            "device": device_type(settings),
            "memory": self.memory,
            "progress": lambda *at: watch(Status(*at)),
            "cache": cache or ResultCache(),
            "max_time": settings.trainer.max_time,
        }
        task: Task = self._construct("task", model=model, spec=spec, **supplied)
        return task.double() if settings.trainer.precision == "64-true" else task

    def arithmetic(self, device: torch.device) -> Arithmetic:
        """How the task computes on `device`."""
        trainer = self.config.settings.trainer
        fastest = self._task_class.fastest_format
        return Arithmetic.choose(trainer.precision, fastest, device, deterministic=trainer.deterministic)

    def optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        """A new optimiser of the parameters of `model`."""
        settings = self.config.settings
        if settings.optimizer_class is None:
            return settings.optimizer.build(model, fused=self.fuses_optimizer(model))
        make = instantiate("optimizer", settings.optimizer_class | {"_partial_": True}, self.user_folders)
        try:
            return settings.optimizer.build(model, make)
        except (TypeError, ValueError) as error:
            raise UserError(f"optimizer: {settings.optimizer_class['_target_']} cannot be built: {error}") from error

    def fuses_optimizer(self, model: nn.Module) -> bool:
        """Whether the optimiser of `model` is torch's fused AdamW."""
        settings = self.config.settings
        return (
            device_type(settings) == "cuda"
            and settings.optimizer_class is None
            and settings.optimizer.algorithm == "adamw"
            and settings.trainer.precision != "16-mixed"  # whose gradients would still be scaled when they are clipped
            and all(each.is_floating_point() and each.is_contiguous() for each in model.parameters())
        )

    def callbacks(self) -> list[Callback]:
        """New instances of the user's Lightning callbacks."""
        callbacks = self._objects("callbacks", self.config.settings.callbacks, Callback, "pytorch_lightning.Callback")
        for callback in callbacks:
            if isinstance(callback, StochasticWeightAveraging | WeightAveraging):
                raise UserError(
                    f"{type(callback).__name__} holds weights outside the model, so lcx would save and test other "
                    "weights than those that were validated. Keep the average in your module instead."
                )
        return callbacks

    def scorers(self) -> list[Scorer]:
        """New instances of the scorers that the user has added to the task's."""
        return self._objects("scorers", self.config.settings.scorers, Scorer, "lcx.Scorer")

    def mixer(
        self, *, dim: int, heads: int, causal: bool, layer: int, length: int, needs_positions: bool = False,
        host: Host | None = None,
    ) -> nn.Module:  # fmt: skip
        pattern = self.config.mixers
        key = pattern[layer % len(pattern)]
        shape = {"dim": dim, "heads": heads, "layer": layer, "length": length}
        make = partial(self._construct, key, **shape, needs_positions=needs_positions, host=host)
        if causal or "bidirectional" in self.config.buildable[key].about.offers:
            return make(causal=causal)
        return BothWays(make(causal=True), make(causal=True))

    @property
    def _task_class(self) -> type[Task]:
        """The base class stands in for a task that a function builds."""
        task = self.classes["task"]
        return task if isinstance(task, type) and issubclass(task, Task) else Task

    @property
    def _own_tokenizer(self) -> Callable[[], str] | None:
        model = self.classes["model"]
        if isinstance(model, type) and issubclass(model, BringsTokenizer):
            return partial(model.tokenizer_definition, **self.options["model"], **self.tuned)
        return None

    def _objects(self, key: str, nodes: Mapping[str, Any], base: type, base_name: str) -> list[Any]:
        objects = {name: instantiate(f"{key}.{name}", node, self.user_folders) for name, node in nodes.items() if node}
        for name, built in objects.items():
            if not isinstance(built, base):
                raise UserError(f"{key}.{name}: {type(built).__name__} must extend {base_name}.")
        return list(objects.values())

    def _checked_options(self) -> dict[str, dict[str, Any]]:
        config = self.config
        for_data = {name: config.components["task"].options[name] for name in task_options_for_data(config)}
        checked = {}
        for key, constructor in self.classes.items():
            options = config.buildable[key].options
            nested = {name: value for name, value in options.items() if f"{key}.{name}" in config.nested}
            handed_on = for_data if key == "task" else {}
            plain = {name: value for name, value in options.items() if name not in nested and name not in handed_on}
            others = [*self._supplied(key), *for_data, *nested]
            # A plain Lightning class was not written to be held to its annotations.
            by_type = not self._is_plain_lightning(key)
            checked[key] = validated(constructor, plain, f"{key}.", others, by_type=by_type) | nested
        others = [name for name in parameters_of(self.classes["data"]) if name not in for_data]
        checked["data"] |= validated(self.classes["data"], for_data, "task.", others)
        return checked

    def _supplied(self, key: str) -> list[str]:
        """The arguments that the runner may give a component. An option of the same name takes their place."""
        component = self.config.buildable[key]
        names = (SUPPLIED_TO_PLAIN if self._is_plain_lightning(key) else SUPPLIED)[component.group]
        return [name for name in names if component.built_in or name not in component.options]

    def _is_plain_lightning(self, key: str) -> bool:
        return self.config.is_plain_lightning and key in SUPPLIED_TO_PLAIN

    def _data(self, supplied: Mapping[str, Any]) -> Data:
        if self.config.is_plain_lightning:
            seed_all(SPLIT_SEED)  # its constructor may make or split the data
            return PlainData(self._construct("data", **supplied))
        return self._construct("data", **supplied)

    def _model(self, spec: Any) -> nn.Module:
        slots = []

        def counted(**shape: Any) -> nn.Module:
            slots.append(shape)
            return self.mixer(**shape)

        warn_of_another_mixer(self.config, self.tuned.get("tuned", {}))
        device = device_type(self.config.settings)
        model = self._construct("model", spec=spec, mixer=counted, device=device, **self.tuned)
        if slots and len(slots) < len(self.config.mixers):
            raise UserError(
                f"attention.pattern has {len(self.config.mixers)} entries, but the model has only {len(slots)} to "
                "fill. Shorten the pattern, or raise model.layers."
            )
        return model

    def _construct(self, key: str, **supplied: Any) -> Any:
        options = dict(self.options[key])
        for name in options:
            if f"{key}.{name}" in self.config.nested:
                options[name] = instantiate(f"{key}.{name}", options[name], self.user_folders)
        return self.classes[key](**{name: supplied[name] for name in self._takes(key, supplied)}, **options)

    def _takes(self, key: str, names: Iterable[str]) -> list[str]:
        if inspect.getattr_static(self.classes[key], "__init__") is nn.Module.__init__:  # whose **kwargs take nothing
            return []
        wanted = inspect.signature(self.classes[key]).parameters
        has_kwargs = any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted.values())
        takes_all = has_kwargs and not self._is_plain_lightning(key)
        return [name for name in names if name in self._supplied(key) and (takes_all or name in wanted)]


def device_type(settings: Settings) -> str:
    return "cuda" if settings.trainer.accelerator != "cpu" and torch.cuda.is_available() else "cpu"


def _check_hardware(settings: Settings) -> None:
    device = device_type(settings)
    if device == "cpu" and settings.trainer.accelerator not in ("auto", "cpu"):
        raise UserError(f"trainer.accelerator={settings.trainer.accelerator}, but torch sees no GPU. Leave it at auto.")
    if device == "cuda" and settings.trainer.devices > (count := torch.cuda.device_count()):
        raise UserError(
            f"trainer.devices={settings.trainer.devices}, but torch sees {count} here. Lower it, or try the strategy "
            "on processes with trainer.accelerator=cpu."
        )
    if device == "cpu" and settings.trainer.precision == "16-mixed":
        raise UserError("trainer.precision=16-mixed needs a GPU. On a CPU, use bf16-mixed.")
    dtype = DTYPES.get(settings.trainer.precision, torch.float32)
    if reason := obstacle(settings.backend, torch.device(device), dtype):
        raise UserError(f"backend={settings.backend}: {reason}")
