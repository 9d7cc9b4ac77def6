"""What the checkpoints and results of an earlier format mean today."""

from typing import Any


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
