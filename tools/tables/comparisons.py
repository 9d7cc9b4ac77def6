"""The tables that are a row of metrics for each choice."""

import pandas as pd

from tables.runs import Runs, Table, choices, own_table, references

ROLLOUT_COLUMNS = {
    "MSE at 1 step": "test/mse_1 .5f interval",
    "At 25": "test/mse_25 .3f interval",
    "At 50": "test/mse_50 .2f interval",
    "Stable": "test/stable .0% each",
}


def emulator(runs: Runs) -> pd.DataFrame:
    typed = "data.history=2"
    first = runs.run("pde/kolmogorov", typed)
    return pd.concat(
        [
            references([first], "Model", {"Persistence": "baseline/"}, ROLLOUT_COLUMNS),
            runs.compare("pde/kolmogorov", "Model", {"`spectral`": typed}, ROLLOUT_COLUMNS, seeds=range(5)),
        ]
    )


def multiscale(runs: Runs) -> pd.DataFrame:
    unet = "data.history=2 trainer.max_epochs=2 model.draft_blocks=0"
    rows = {
        "1 level": f"{unet} model.levels=1",
        "2 levels, ratio 4": f"{unet} model.levels=2",
        "3 levels, ratios 4 and 8": f"{unet} model.levels=3",
        "1 level, `model.residual=false`": f"{unet} model.levels=1 model.residual=false",
        "3 levels, `model.residual=false`, as in the paper": f"{unet} model.residual=false",
    }
    return runs.compare("pde/multiscale", "Model", rows, ROLLOUT_COLUMNS)


def wide_drafts(runs: Runs) -> pd.DataFrame:
    errors = {heading: column for heading, column in ROLLOUT_COLUMNS.items() if "mse" in column}
    drafts = {"The first draft's MSE": "test/draft_mse/1 .5f", "The pooled field's": "test/pooled_mse/1 .5f"}
    return runs.compare("pde/wide_drafts", "Levels", choices("model.levels", 1, 3), errors | drafts)


def draft_control(runs: Runs) -> pd.DataFrame:
    columns = {"MSE over the period": "test/mse .3f interval", "At its end": "test/mse_21 .3f interval"}
    return runs.compare("pde/control", "Levels", choices("model.levels", 1, 2), columns, seeds=range(5))


def nash(runs: Runs) -> pd.DataFrame:
    errors = own_table(runs.run("diffusion/nash"), "by_beta").pivot_table("score_error_worst", "offset", "beta")
    labelled = errors.map("{:.3f}".format).rename(index="Means at ±{:g}".format, columns="{:g}".format)
    return labelled.reset_index(names="The worst class's error, at beta")


def suffixes(runs: Runs) -> pd.DataFrame:
    rows = {str(words): f"data=trec task.train_length={words}" for words in (0, 1, 4, 16)}
    columns = {f"Flipped by {words}": f"test/flip_rate_at_{words} .0% interval" for words in (1, 4, 16, 32)}
    columns |= {f"By {words} unseen": f"test/unseen_flip_rate_at_{words} .0%" for words in (1, 4)}
    return runs.compare(
        "robustness/text", "Words trained against", rows, {"Clean accuracy": "test/accuracy .0% interval"} | columns
    )


TABLES: list[Table] = [
    emulator,
    multiscale,
    draft_control,
    wide_drafts,
    nash,
    suffixes,
]
