"""The studies whose right answers are known in closed form, or from the simulation that made their data."""

import pandas as pd

from tables.runs import SEEDS, Runs, Table, cells


def regression(runs: Runs) -> pd.DataFrame:
    results = [runs.run("regression/quick", seed=seed) for seed in SEEDS]
    rows = {
        "The trained layer": {
            "Test loss": "test/loss .4f interval",
            "Mean diagonal": "test/gain .3f interval",
            "Largest other entry": "test/off_diagonal .3f",
        },
        "Online gradient descent, on the same prompts": {"Test loss": "baseline/online_descent .4f"},
        "The closed form": {"Test loss": "baseline/theory .4f", "Mean diagonal": "baseline/gain .3f"},
    }
    return pd.DataFrame({"Predictor": label} | cells(results, columns) for label, columns in rows.items())


def risk(runs: Runs) -> pd.DataFrame:
    def by_length(prefix: str, spread: str) -> dict[str, str]:
        return {f"Risk at {pairs}": f"{prefix}risk_at_{pairs} .3f {spread}" for pairs in (0, 8, 64)}

    results = [runs.run("robustness/quick", seed=seed) for seed in SEEDS]
    rows = {
        "The best layer for clean prompts": by_length("baseline/", ""),
        "Trained against 8 pairs": by_length("test/", "interval") | {"Gap to the optimum": "test/optimum_gap .1% each"},
    }
    return pd.DataFrame({"Layer": label} | cells(results, columns) for label, columns in rows.items())


def doubling(runs: Runs) -> pd.DataFrame:
    """The run's own seed moves only the bootstrap, so each row also simulates its attempts anew."""

    def row(seed: int) -> dict[str, str]:
        metrics = runs.run("horizon/quick", f"data.attempts_seed={seed}", seed).metrics
        days, low, high = (metrics[f"all/doubling_days{end}"] for end in ("", "_low", "_high"))
        return {
            "Seed": str(seed),
            "Doubling time, days": f"{days:.0f} ({low:.0f} to {high:.0f})",
            "True horizons inside their intervals": f"{metrics['all/coverage']:.0%}",
        }

    return pd.DataFrame(map(row, SEEDS))


def search_control(runs: Runs) -> pd.DataFrame:
    """A random search stands in for the model, so the chance that a short chain succeeds has a closed form."""
    depth, chains = 4, 16
    typed = f"model=random_search data.depth={depth} task.chains={chains}"
    short_chance = 1 / (3 * 4 ** (depth - 1))
    rows = {
        f"Best of {chains} short chains": ("shortest", "test/best_of_n", 1 - (1 - short_chance) ** chains / 2),
        "One long chain": ("dfs", "test/decision", 1),
    }
    table = []
    for label, (strategy, metric, theory) in rows.items():
        results = [runs.run("graph_reasoning/quick", f"{typed} task.strategy={strategy}", seed) for seed in SEEDS]
        measured = cells(results, {"Accuracy": f"{metric} .1% interval"})
        table.append({"Search": label} | measured | {"Closed form": f"{theory:.1%}"})
    return pd.DataFrame(table)


TABLES: list[Table] = [regression, risk, doubling, search_control]
