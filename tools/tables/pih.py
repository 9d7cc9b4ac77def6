"""PIH beside simpler forecasters: in its positive controls, on ETTh1, and at each lookback."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import pandas as pd

from lcx.records.folder import Result
from tables.runs import SEEDS, Runs, Table, cells, choices, references

ERRORS = {"Validation MSE": "val/mse .3f deviation", "Test MSE": "test/mse .3f deviation", "Test MAE": "test/mae .3f"}
LINEAR = choices("model", "naive", "ridge", "dlinear")
RIDGE = {"Ridge": "model=ridge"}
MODULES = {
    "PatchTST": "model.ibf=False model.htm=False",
    "With IBF": "model.ibf=True model.htm=False",
    "With HTM": "model.ibf=False model.htm=True",
    "With both (PIH)": "model.ibf=True model.htm=True",
}
SMALL = "model.patch=24 model.stride=24 model.layers=2 model.hidden=32 model.pieces=2"
LOOKBACKS = (96, 336, 512, 1024)


def _runs(runs: Runs, experiment: str, typed: str, seeds: Sequence[int] = SEEDS) -> list[Result]:
    """A run for each seed, or the one run of ridge, which draws nothing at random."""
    return [runs.run(experiment, typed, seed) for seed in ([0] if "model=ridge" in typed else seeds)]


def _without_attention(runs: Runs, experiment: str) -> pd.DataFrame:
    seasonal = references([runs.run(experiment, "model=naive")], "Model", {"Seasonal naive": "baseline/"}, ERRORS)
    return pd.concat([seasonal, runs.compare(experiment, "Model", LINEAR, ERRORS, seeds=[0])])


def weather(runs: Runs) -> pd.DataFrame:
    rows = choices("model", "itransformer", "patchtst", "pih")
    return pd.concat([_without_attention(runs, "ltsf/quick"), runs.compare("ltsf/quick", "Model", rows, ERRORS)])


def etth1(runs: Runs) -> pd.DataFrame:
    attending = runs.compare("ltsf/etth1", "Model", choices("model", "patchtst", "pih"), ERRORS)
    return pd.concat([_without_attention(runs, "ltsf/etth1"), attending])


def etth1_published(runs: Runs) -> pd.DataFrame:
    paper = runs.compare("ltsf/pih_paper", "Model", {"PIH with its authors' settings": ""}, ERRORS, seeds=[0])
    return pd.concat([paper, runs.compare("ltsf/etth1", "Model", choices("model", "auto"), ERRORS)])


def junk_control(runs: Runs) -> pd.DataFrame:
    rows = RIDGE | MODULES | {"PIH, with the default `beta`": "model.beta=1e-4"}
    columns = {
        "Test MSE": "test/mse .3f interval",
        "Junk kept": "test/kept_junk .2f interval",
        "Clean steps kept": "test/kept_clean .2f interval",
    }
    runs.show(runs.run("ltsf/control", MODULES["With both (PIH)"]), "ibf_patches", "gate")
    return pd.DataFrame(
        {"Model": name} | cells(_runs(runs, "ltsf/control", typed, range(5)), columns) for name, typed in rows.items()
    )


def window_control(runs: Runs) -> pd.DataFrame:
    rows = RIDGE | {name: MODULES[name] for name in ("PatchTST", "With both (PIH)")}
    return _by_lookback(runs, "ltsf/control_window", rows, (512, 1024), "test/mse")


def window_validation(runs: Runs) -> pd.DataFrame:
    return _windows(runs, "val/mse")


def window_test(runs: Runs) -> pd.DataFrame:
    return _windows(runs, "test/mse")


def _windows(runs: Runs, metric: str) -> pd.DataFrame:
    rows = RIDGE | {name: f"{SMALL} {typed}" for name, typed in MODULES.items()}
    return _by_lookback(runs, "ltsf/mew", rows, LOOKBACKS, metric)


def _by_lookback(
    runs: Runs, experiment: str, rows: Mapping[str, str], lookbacks: Sequence[int], metric: str
) -> pd.DataFrame:
    """A cell is bold at the lookback that validation chooses."""

    def row(typed: str) -> dict[str, str]:
        results = {f"{steps:,}": _runs(runs, experiment, f"{typed} task.lookback={steps}") for steps in lookbacks}
        shown = {steps: cells(each, {"": f"{metric} .3f interval"})[""] for steps, each in results.items()}
        best = min(results, key=lambda steps: fmean(result.metrics["val/mse"] for result in results[steps]))
        return shown | {best: f"**{shown[best]}**"}

    return pd.DataFrame({"Model": name} | row(typed) for name, typed in rows.items())


def ridge_window(runs: Runs) -> pd.DataFrame:
    rows = {f"{steps:,}": f"model=ridge task.lookback={steps}" for steps in (24, 48, 96, 192, 336, 512, 720, 1024)}
    columns = {"Validation MSE": "val/mse .4f", "Test MSE": "test/mse .4f"}
    return (
        runs.compare("ltsf/etth1", "Lookback", rows, columns, seeds=[0])
        .set_index("Lookback")
        .T.reset_index(names="Lookback")
    )


TABLES: list[Table] = [
    weather,
    etth1,
    etth1_published,
    junk_control,
    window_control,
    window_validation,
    window_test,
    ridge_window,
]
