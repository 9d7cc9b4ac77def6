"""Every mixer in four tasks, with quality beside cost."""

import pandas as pd

from tables.runs import Runs, Table

MIXERS = (
    *("dense", "window", "scale_invariant", "seer", "mamba", "mamba2", "gated_deltanet"),
    *("titans_lmm", "titans_mac", "titans_mag", "titans_mal", "hybrid"),
)
TASKS = {
    "Forecasting, MSE": ("ltsf/mixers", "test/mse"),
    "PDE, MSE": ("pde/mixers", "test/mse"),
    "Diffusion, Fréchet": ("diffusion/mixers", "test/frechet_mean"),
    "Language, bits per byte": ("lm/mixers", "test/bits_per_byte"),
}


def mixers(runs: Runs) -> pd.DataFrame:
    def cell(experiment: str, metric: str, *, mixer: str) -> str:
        metrics = runs.run(experiment, f"attention={mixer}").metrics
        return f"{metrics[metric]:.3f} in {metrics['cost/train_seconds']:.0f} s"

    for mixer in MIXERS:  # so that no fit that is timed has to compile its kernels
        runs.run("ltsf/mixers", f"attention={mixer} trainer.max_steps=1 stages=[fit,validate]")
    return pd.DataFrame(
        {"Mixer": f"`{mixer}`"} | {title: cell(*task, mixer=mixer) for title, task in TASKS.items()} for mixer in MIXERS
    )


TABLES: list[Table] = [mixers]
