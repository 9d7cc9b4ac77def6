"""Every mixer in four tasks and in recall, each at the learning rate that is best for it on validation."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from lcx.records.folder import Result
from tables.runs import SEEDS, Runs, Table, cells, over_seeds


class Search(NamedTuple):
    experiment: str
    metric: str  # lower is better
    rates: Sequence[float]


MIXERS = (
    *("dense", "window", "scale_invariant", "seer", "mamba", "mamba2", "gated_deltanet"),
    *("titans_lmm", "titans_mac", "titans_mag", "titans_mal", "hybrid"),
)
TASKS = {
    "Forecasting, MSE": Search("ltsf/mixers", "mse", (0.0006, 0.002, 0.006)),
    "PDE, MSE": Search("pde/mixers", "mse", (0.001, 0.003, 0.01)),
    "Diffusion, Fréchet distance": Search("diffusion/mixers", "frechet_mean", (0.002, 0.006, 0.02, 0.06)),
    "Language, bits per byte": Search("lm/mixers", "bits_per_byte", (0.003, 0.01, 0.03)),
}
CONTROL = Search("lm/control", "loss", (0.003, 0.01))
TWO_LAYERS = ("dense", "scale_invariant", "seer", "hybrid")  # one layer of attention cannot pair a key with its value
LONGER = "task.eval_lengths=[384] task.probes=32"


def tuned(runs: Runs, search: Search, typed: str) -> tuple[float, list[Result]]:
    """The learning rate that is best on validation with seed 0, and each seed's run at that rate."""

    def run(rate: float, seed: int = 0) -> Result:
        return runs.run(search.experiment, f"{typed} optimizer.lr={rate}", seed)

    best = min(search.rates, key=lambda rate: run(rate).metrics[f"val/{search.metric}"])
    return best, [run(best, seed) for seed in SEEDS]


def mixers(runs: Runs) -> pd.DataFrame:
    def cell(search: Search, mixer: str) -> str:
        rate, results = tuned(runs, search, f"attention={mixer}")
        scores = [result.metrics[f"test/{search.metric}"] for result in results]
        return f"{over_seeds(scores, '.3f', 'interval')} ({rate})"

    return pd.DataFrame(
        {"Mixer": f"`{mixer}`"} | {title: cell(search, mixer) for title, search in TASKS.items()} for mixer in MIXERS
    )


def recall_control(runs: Runs) -> pd.DataFrame:
    def row(mixer: str) -> dict[str, object]:
        is_deep = mixer in TWO_LAYERS
        rate, results = tuned(runs, CONTROL, f"attention={mixer}" + " model.layers=2" * is_deep)
        longer = [runs.evaluate(result, LONGER) for result in results]
        return {
            "Mixer": f"`{mixer}`",
            "Layers": 2 if is_deep else 1,
            "Learning rate": rate,
            **cells(results, {"Recall at 24 tokens": "test/recall .0% each"}),
            **cells(longer, {"Recall at 384 tokens": "test/recall_at_384 .0% each"}),
        }

    return pd.DataFrame(map(row, MIXERS))


TABLES: list[Table] = [mixers, recall_control]
