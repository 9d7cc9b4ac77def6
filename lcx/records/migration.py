"""What the checkpoints and results of an earlier format mean today."""

from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from lcx.core.metrics import POLICY_COSTS, USUAL_COSTS, Directions


def directions_of_format_1(task: str, higher_is_better: Iterable[str]) -> Directions:
    """The directions of a run that recorded only `higher_is_better`. That list also held some metrics with a target."""
    known = _by_task("directions").get(task, {})
    return known | {pattern: "higher" for pattern in higher_is_better if pattern and pattern not in known}


def costs_of_format_1(task: str, metrics: Collection[str]) -> list[str]:
    """The costs that matter to a run that did not record them, given the names of its metrics."""
    return list(POLICY_COSTS if "cost/device_bytes" in metrics else _by_task("costs").get(task, USUAL_COSTS))


@cache
def _by_task(subject: str) -> dict[str, Any]:
    return yaml.safe_load(Path(__file__).with_name(f"{subject}_of_format_1.yaml").read_bytes())


def spec_of_format_1(spec: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint's spec, with what only its run's config tells of the data that was selected on."""
    if config["choices"]["task"] == "longqa" and "val_share" in config["data"]:
        return spec | {"unmarked_val_share": config["data"]["val_share"]}
    if "test_begins" in spec:  # a forecaster's
        return {"longest_lookback": spec["lookback"], "seasons": [spec["season"]]} | spec
    return spec


def state_of_format_1(state: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint's tensors. A forecaster's half-widths become normal quantiles that give the same intervals."""
    if "intervals._extra_state" not in state:
        return state
    from lcx.models.forecast.calibration import state_for_half_widths

    state = dict(state)
    calibration = state_for_half_widths(state.pop("intervals._extra_state"), config["task"]["interval"])
    return state | {"calibration._extra_state": calibration}


def order_of_format_1(state: dict[str, Any], spec: dict[str, Any]) -> dict[str, Any]:
    """The tensors of a run of `icl`, whose order becomes an uncalibrated prompt."""
    from lcx.tasks.icl.calibration import Calibration
    from lcx.tasks.icl.fitted import Choice, Fitted, Prompted

    state = dict(state)
    places, clusters = state.pop("chosen")
    order = tuple(tuple(places[clusters == cluster].tolist()) for cluster in clusters.unique())
    blocks = [[(spec["texts"][at], spec["labels"][at]) for at in block] for block in order]
    counts = dict(zip(("orders_scored", "probes_written", "probes_dropped"), state.pop("counts").tolist(), strict=True))
    fitted = Fitted()
    fitted.choice = Choice(
        weights={"prompt": 1.0},
        prompted=Prompted(prompts=[blocks], calibration=Calibration.none(len(spec["classes"]))),
        order=order,
        counts=counts | {"labels": len(places)},
    )
    return state | fitted.state_dict(prefix="fitted.")
