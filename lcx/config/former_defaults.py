"""The defaults that have changed since an earlier format.

A stored run holds all its values, and needs none of this. A grid or a sweep makes new runs from its command, and goes
on with the defaults that it began with.
"""

from collections.abc import Callable
from typing import Any, NamedTuple


class Change(NamedTuple):
    former: Any
    today: Any = "auto"


BY_CHOICE: dict[int, dict[str, dict[str, Change]]] = {
    2: {
        "": {"trainer.precision": Change("32-true")},
        **{f"data={name}": {"data.split": Change([0.7, 0.1, 0.2])} for name in ("csv", "weather")},
        **{f"memory={name}": {"memory.keep": Change(0.3)} for name in ("attention_predictor", "lrqk", "quest")},
        **{f"model={name}": {"model.dropout": Change(0.3)} for name in ("patchtst", "pih")},
        "model=ridge": {"model.penalty": Change(1.0)},
        "task=diffusion": {
            "task.objective": Change("mutual", "plain"),
            "task.beta": Change(0.1, 0.03),
            "task.peers": Change(9, 1),
            "task.epoch_images": Change(32_000),
            "task.sampler": Change("ddim", "dpm"),
            "task.sampling_steps": Change(50, 10),
        },
        "task=icl": {"task.method": Change("hido"), "task.shots": Change(50), "task.shuffled_share": Change(0.1, 0.5)},
        "task=ltsf": {"task.lookback": Change(336)},
        "task=pde": {
            "task.pushforward": Change(0),
            "data.batch_size": Change(32, 8),
            "trainer.gradient_clip_val": Change(None, 1.0),
            "optimizer.lr": Change(1e-3, 3e-3),
            "optimizer.betas": Change((0.9, 0.999), (0.9, 0.95)),
        },
        "task=video_qa": {"task.selector": Change("json", "yes_no"), "task.threshold": Change(0.5)},
    },
}
"""By the format that changed them and then by choice, or "" for any. A value other than today's default stays."""

_PDE_TRAINING = {"trainer.gradient_clip_val": 1.0, "optimizer.lr": 3e-3}
_PDE_BATCHES = {**_PDE_TRAINING, "data.batch_size": 8, "optimizer.betas": [0.9, 0.95]}
BY_EXPERIMENT: dict[int, dict[str, dict[str, Any]]] = {
    2: {
        "diffusion/digits": {"task.val_samples": 74, "trainer.max_epochs": 6},
        "diffusion/mixers": {"task.objective": "plain", "task.sampling_steps": 10},
        "diffusion/quick": {
            "task.peers": 2,
            "task.guidance": 0.5,
            "task.sampling_steps": 25,
            "model.widths": [16, 32],
            "optimizer.lr": 6e-3,
        },
        "horizon/tiny": {"task.draws": 20},
        "icl/quick": {"task.method": "hido", "task.random_orders": 8},
        "icl/tiny": {"task.embedder": "tfidf"},
        "longqa/ruler": {
            "data.kinds": ["needle", "keys", "values", "queries", "tracing", "common_words", "frequent_words"],
            "data.val_items": 42,
            "data.test_items": 840,
        },
        "ltsf/mew": {
            "data.batch_size": 32,
            "trainer.max_epochs": 3,
            "trainer.limit_train_batches": 130,
            "optimizer.lr": 2e-3,
            "optimizer.weight_decay": 0.0,
        },
        "pde/jets": {"trainer.gradient_clip_val": 1.0},
        "pde/kolmogorov": {**_PDE_BATCHES, "task.long_rollouts": 8, "task.together": 8, "trainer.max_epochs": 14},
        "pde/mixers": _PDE_TRAINING,
        "pde/quick": {**_PDE_BATCHES, "trainer.limit_train_batches": 150},
        "video_qa/events": {"task.selector": "yes_no"},
        "video_qa/quick": {"task.selector": "yes_no"},
    },
}
"""In the same way, the former values of built-in experiments. They come before those of a choice."""

MODELS: dict[int, dict[str, str]] = {
    2: {"model=spectral": "unet", "model=patch_mlp": "mlp", "experiment=diffusion/quick": "unet"},
}
"""The former default, by the model that has taken its place, or else by the experiment that chose another."""


def former_model(experiment: str | None, model: str, since: int) -> str:
    """The model that a command had under format `since`, if it names none and has `model` today."""
    for models in (MODELS[number] for number in _formats_after(since)):
        model = models.get(f"experiment={experiment}", models.get(f"model={model}", model))
    return model


def former_values(
    today: dict[str, Any], is_chosen: Callable[[str], bool], experiment: str | None, since: int
) -> dict[str, Any]:
    """The defaults of format `since`, by dotted key, for a config whose values are `today`."""
    values: dict[str, Any] = {}
    for number in _formats_after(since):
        now = today | values
        for changes in (changes for choice, changes in BY_CHOICE[number].items() if is_chosen(choice)):
            values |= {key: change.former for key, change in changes.items() if now.get(key) == change.today}
        values |= BY_EXPERIMENT[number].get(experiment or "", {})
    return {key: value for key, value in values.items() if key in today}


def _formats_after(since: int) -> list[int]:
    """The newest first, since each is undone in turn."""
    return sorted((number for number in BY_CHOICE if number > since), reverse=True)
