"""What a config of an earlier format means today.

A stored config lacks the keys that were added after it was saved. Opening it gives each of those the value that held
then, in memory, so that a new key is free to have the best default.
"""

from collections.abc import Collection, Iterator, Mapping
from copy import deepcopy
from functools import cache
from typing import Any

from lcx.config.catalog import GROUPS, Catalog
from lcx.config.former_defaults import former_values
from lcx.config.overrides import flat_config

FORMAT = 2
"""The version of what run and sweep folders hold."""

RUNNER = ""
_TABLES = ("csv", "etth1", "etth2", "ettm1", "ettm2", "exchange", "ili", "weather")
_TABLE_KEYS = {
    **dict.fromkeys(("known", "observed", "static", "holidays", "numbered", "resample", "test_windows")),
    **dict.fromkeys(("calendar", "non_negative", "short_series"), False),
    "aggregate": "mean",
    "eval_windows": 50_000,
    "mase_history": "training",
    "saved_forecasts": 0,
}
_EVICTING_KEYS = {"bytes": None, "prefill_chunk": None}
ADDED: dict[int, dict[str, dict[str, Any]]] = {
    2: {
        RUNNER: {"tracking.name": None, "trainer.deterministic": True},
        **{f"attention={name}": {"stretch": 1.0} for name in ("mamba", "mamba2")},
        **{f"attention={name}": {"gain": 1.0} for name in ("titans_mac", "titans_mal")},
        "attention=seer": {"lookahead": "always"},
        **{f"data={name}": {"test_share": 0.0} for name in ("attempts", "simulated_attempts")},
        **{f"data={name}": {"near_copies": False} for name in ("cifar10_lt", "cifar100_lt", "digits", "images")},
        **{f"data={name}": {"skip_repeats": False} for name in ("moby_dick", "pydoc", "text", "tinyshakespeare")},
        "data=fields": {
            **{role: [] for role in ("static", "parameters", "forcing")},
            "history": 2,
            "mask": None,
            "masked_value": "auto",
            "solver_seconds": None,
        },
        "data=ruler": {"squad_path": None, "hotpotqa_path": None},
        "data=turbulence": {"history": 2},
        **{f"data={name}": _TABLE_KEYS for name in _TABLES},
        **{f"memory={name}": {"bytes": None} for name in ("lrqk", "oracle", "retrieval")},
        **{f"memory={name}": _EVICTING_KEYS for name in ("h2o", "streaming")},
        "memory=attention_predictor": {"bytes": None, "protocol": "sparse"},
        "memory=kvzip": {**_EVICTING_KEYS, "bits": None, "prefix": "beside"},
        "memory=quest": {"bytes": None, "offload": False},
        "memory=snapkv": {**_EVICTING_KEYS, "bits": None},
        **{f"model={name}": {"quantiles": False} for name in ("patchtst", "pih", "transformer")},
        **{f"model={name}": {"thinking": None} for name in ("pair", "pretrained")},
        "task=diffusion": {
            "sampling": lambda task: "balanced" if task.get("objective") in ("balanced", "mutual") else "natural",
            "target": "noise",
            "beta_images": None,
            "spread_penalty": False,
            "features": None,
            "feature_size": 84,
        },
        "model=unet": {"draft_blocks": 0},
        "task=icl": {
            "calibration_rows": 0,
            "correlations": True,
            "families": ["tfidf", "embedding", "drawn", "typical", "nearest", "averaged"],
            "prior": "blank",
            "probe_label": "sampled",
            "probes_every": "step",
            "skip_labels": False,
            "spare_rows": 0,
        },
        "task=lm": {"start_token": False},
        "task=longqa": {"baseline": True, "batch_size": 1},
        "task=ltsf": {"point": "auto", "quantiles": [], "refit_every": None},
        "task=pde": {"conserve": [], "noise": 0.0},
        "task=video_qa": {"max_parse_failures": 1.0},
    },
}
"""By the format that added them and then by choice: the new keys, each with the value that held before.

The keys of `RUNNER` are those of conf/config.yaml, written with their dots. A value that depended on the
choice's other keys is a function of those.
"""
DECLARED_IN_CODE = ("folders", "for_data", "for_fit", "for_predict", "higher_is_better", "nearest_to", "unranked")
"""What the `_about_` block of a user's saved component may hold, and its class now declares."""
NOT_INHERITED = ("lookahead", "skip_repeats", "spread_penalty", "start_token", "thinking")
"""The added keys whose former value gave misleading scores, and on which neither the weights nor the split depend."""


def migrated(saved: dict[str, Any]) -> dict[str, Any]:
    """A saved config with every key that has been added since its format."""
    config = deepcopy(saved)
    for node, key, _, value in _added_keys(config, saved["format"]):
        node.setdefault(key, deepcopy(value))
    for *_, node in _components(config):
        if isinstance(about := node.get("_about_"), dict):
            node["_about_"] = {key: value for key, value in about.items() if key not in DECLARED_IN_CODE}
    return config


def for_a_new_fit(saved: dict[str, Any]) -> dict[str, Any]:
    """A migrated config, less the former values in whose place a fit from its weights should have today's defaults."""
    config = deepcopy(saved)
    for node, key, _, _ in _added_keys(config, saved["format"]):
        if key in NOT_INHERITED and "_target_" not in node:
            del node[key]
    return config


def as_in_format(config: dict[str, Any], earlier_format: int, typed: Collection[str]) -> dict[str, Any]:
    """A config of today's, as the same command made it under an earlier format. The `typed` keys keep their values."""
    config = deepcopy(config)
    blocks = [block[1:] for block in _components(config)]

    def is_chosen(choice: str) -> bool:
        return choice == RUNNER or any(_is_choice(choice, *block) for block in blocks)

    for dotted, value in former_values(flat_config(config), is_chosen, config["experiment"], earlier_format).items():
        if dotted not in typed:
            *parents, leaf = dotted.split(".")
            _descend(config, parents)[leaf] = deepcopy(value)
    for node, key, dotted, value in _added_keys(config, earlier_format):
        if dotted not in typed:
            node[key] = deepcopy(value)
    return config


def migrated_params(params: Mapping[str, str]) -> dict[str, str]:
    """A saved config as MLflow holds it, by dotted key and as text, with every key added since its format."""
    config: dict[str, Any] = {"choices": {group: params[group] for group in GROUPS if group in params}}
    for dotted, text in params.items():
        *parents, leaf = dotted.split(".")
        if parents and parents[0] in GROUPS:
            _descend(config, parents)[leaf] = text
    for group in config["choices"]:
        config.setdefault(group, {})
    added = {dotted: str(value) for _, _, dotted, value in _added_keys(config, int(params.get("format", 1)))}
    return added | dict(params)


def _added_keys(config: dict[str, Any], since: int) -> Iterator[tuple[dict[str, Any], str, str, Any]]:
    """For each key added after format `since`: its block in `config`, its name, its dotted name, its former value."""
    blocks = list(_components(config))
    for added in (added for number, added in ADDED.items() if number > since):
        for dotted, value in added.get(RUNNER, {}).items():
            *parents, leaf = dotted.split(".")
            yield _descend(config, parents), leaf, dotted, value
        for prefix, group, name, node in blocks:
            for choice in (choice for choice in added if _is_choice(choice, group, name, node)):
                for key, value in added[choice].items():
                    yield node, key, f"{prefix}.{key}", value(node) if callable(value) else value


def _components(config: dict[str, Any]) -> Iterator[tuple[str, str, str, dict[str, Any]]]:
    """The dotted name, group, choice and block of each component, and of each member of a hybrid."""
    for group, name in config["choices"].items():
        node = config.get(group, {})
        yield group, group, name, node
        if group == "attention" and "pattern" in node:
            for member, options in node.items():
                if isinstance(options, dict):
                    yield f"attention.{member}", group, member, options


def _is_choice(choice: str, group: str, name: str, node: dict[str, Any]) -> bool:
    """A user's own file may extend a built-in choice, and is then known by the class that it names."""
    if "_target_" in node:
        return choice.startswith(f"{group}=") and node["_target_"] == _target_of(choice)
    return choice == f"{group}={name}"


@cache
def _target_of(choice: str) -> str | None:
    return Catalog().defaults(*choice.split("=")).get("_target_")


def _descend(tree: dict[str, Any], keys: list[str]) -> dict[str, Any]:
    for key in keys:
        tree = tree.setdefault(key, {})
    return tree
