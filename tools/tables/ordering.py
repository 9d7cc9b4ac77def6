"""The tables of `task=icl`."""

import re

import pandas as pd

from lcx.records.folder import Result, RunFolder
from lcx.run.status import Status
from tables.runs import Runs, Table, cells, choices, over_seeds, own_table

SEEDS = range(5)
STUDIED = {"trec": "TREC", "sst5": "SST-5"}
CHEAP = {"tfidf": "TF-IDF", "embedding": "Embeddings"}
SEARCHES = ("random", "hido", "global_entropy", "pdo")


def _sharing(runs: Runs, experiment: str, data: str, typed: str, seed: int) -> Result:
    """A run that finds in its cache what the model answered in the earlier runs on the same data, with the same seed.

    The cache's keys hold the whole prompt, so the run's results are the same, and its times count what it finds.
    """
    typed = f"data={data} {typed}"
    name = re.sub(r"\W+", "_", f"{typed} seed {seed}")
    own = RunFolder(runs.folder / experiment / name).result_cache
    shared = runs.folder / experiment / f"{data}_{seed}.jsonl"

    def share(status: Status) -> None:
        if status.stage == "fitting" and shared.exists() and not own.exists():
            own.parent.mkdir(exist_ok=True)
            own.write_bytes(shared.read_bytes())

    result = runs.run(experiment, typed, seed, name, share)
    if own.exists() and (not shared.exists() or own.stat().st_size > shared.stat().st_size):
        shared.write_bytes(own.read_bytes())
    return result


def _searched(runs: Runs, data: str, method: str, typed: str = "") -> list[Result]:
    return [_sharing(runs, "icl/hido", data, f"task.method={method} {typed}", seed) for seed in SEEDS]


def _gain(results: list[Result], metric: str, others: list[Result], other_metric: str) -> str:
    """The mean difference in points, seed by seed, with its interval."""
    pairs = zip(results, others, strict=True)
    gains = [100 * (own.metrics[metric] - other.metrics[other_metric]) for own, other in pairs]
    return over_seeds(gains, ".1f", "interval")


def ordering(runs: Runs) -> pd.DataFrame:
    rows = []
    for data, title in STUDIED.items():
        random = _searched(runs, data, "random")
        for method in SEARCHES:
            results = _searched(runs, data, method)
            row = {"Data": title, "Order": f"`{method}`"}
            for heading, metric in (("Uncalibrated", "test/uncalibrated_accuracy"), ("Calibrated", "test/accuracy")):
                row |= cells(results, {heading: f"{metric} .1% interval"})
                row[f"{heading}: points above `random`"] = _gain(results, metric, random, metric) * (method != "random")
            rows.append(row | cells(results, {"Orders scored": "cost/orders_scored .1f"}))
    return pd.DataFrame(rows)


def few_labels(runs: Runs) -> pd.DataFrame:
    """The prompts are the random ones of `ordering`, so their answers are at hand."""
    columns = {"The prompt": "test/accuracy .1%"} | {name: f"baseline/{key} .1%" for key, name in CHEAP.items()}
    rows = []
    for data, title in STUDIED.items():
        for labels, typed in {"50": "task.calibration_rows=0", "82, of which 32 calibrate": ""}.items():
            results = _searched(runs, data, "random", typed)
            row = {"Data": title, "Labelled texts": labels} | cells(results, columns)
            for key, name in CHEAP.items():
                row[f"Its lead over {name}"] = _gain(results, "test/accuracy", results, f"baseline/{key}")
            rows.append(row)
    return pd.DataFrame(rows)


def calibration(runs: Runs) -> pd.DataFrame:
    results = [runs.run("icl/quick", seed=seed) for seed in SEEDS]
    runs.show(results[0], "classifiers", "classifiers")
    rows = {
        "The prompt's accuracy, calibrated": "test/accuracy",
        "Uncalibrated": "test/uncalibrated_accuracy",
        "The commonest label": "baseline/majority",
        "TF-IDF": "baseline/tfidf",
        "Sentence embeddings": "baseline/embedding",
    }
    table = [
        {"Score": title} | cells(results, {"Seeds 0 to 4": f"{metric} .1% each", "Mean": f"{metric} .1%"})
        for title, metric in rows.items()
    ]
    for column, form in (("accuracy", ".1%"), ("log_loss", ".2f")):
        for prefix, kind in (("", "calibrated"), ("uncalibrated_", "uncalibrated")):
            spreads = [own_table(result, "orders")[prefix + column].std() for result in results]
            title = f"Spread of the {column.replace('_', ' ')} over orders, {kind}"
            table.append(
                {"Score": title, "Seeds 0 to 4": over_seeds(spreads, form, "each"), "Mean": over_seeds(spreads, form)}
            )
    return pd.DataFrame(table)


def planted_order(runs: Runs) -> pd.DataFrame:
    columns = {"Seeds 0 to 4": "test/accuracy .1% each", "Mean": "test/accuracy .1% interval"}
    columns |= {"Orders scored": "cost/orders_scored .0f"}
    return runs.compare("icl/control", "Order", choices("task.method", *SEARCHES), columns, SEEDS)


def classifiers(runs: Runs) -> pd.DataFrame:
    """Each run has a process to itself, so that its time is that of the whole command."""
    rows = []
    for data, title in {**STUDIED, "banking77": "Banking77", "support": "Support messages"}.items():
        result, seconds = runs.whole_command(f"icl/auto/{data}", ["+experiment=icl/auto", f"data={data}"])
        board = pd.read_csv(result.run_dir / "leaderboard.csv")
        columns = {"Labelled texts": "cost/labels ,.0f"} | {name: f"baseline/{key} .1%" for key, name in CHEAP.items()}
        rows.append(
            {"Data": title}
            | cells([result], columns | {"`icl/auto`": "test/accuracy .1%"})
            | {"It chose": f"`{board.candidate[board.outcome == 'chosen'].item()}`"}
            | {"The command, s": str(seconds)}
        )
    return pd.DataFrame(rows)


TABLES: list[Table] = [classifiers, calibration, planted_order, ordering, few_labels]
