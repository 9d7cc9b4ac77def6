"""Long-tailed diffusion: the objectives on two data sets, what topping up is worth, the samplers and the control."""

import pandas as pd

from tables.runs import Runs, Table, cells, references

SEEDS = range(5)
EXPERIMENTS = {"Digits": "diffusion/digits", "MNIST": "diffusion/mnist"}
PLAIN = "task.objective=plain"
BY_SIZE = "task.beta=0.03"
AS_IN_THE_PAPER = "task.sampling=balanced task.beta_images=null"
OBJECTIVES = {
    "`plain`": PLAIN,
    "`mutual`, beta 0.03 by size": BY_SIZE,
}
MORE_OBJECTIVES = {
    "`mutual`, beta 0.06 by size": "task.beta=0.06",
    "The paper's baseline: balanced, beta 0": f"{AS_IN_THE_PAPER} task.beta=0",
    "The paper's method: balanced, beta 0.1": f"{AS_IN_THE_PAPER} task.beta=0.1",
}


def _objectives(runs: Runs, experiment: str, rows: dict[str, str]) -> pd.DataFrame:
    columns = {
        "Validation: mean": "val/frechet_mean .3f",
        "Its worst": "val/frechet_worst .3f",
        "Test: mean": "test/frechet_mean .3f interval",
        "Tail": "test/frechet_tail .3f",
        "Worst": "test/frechet_worst .3f interval",
        "Tail's recall": "test/recall_tail .2f",
        "Tail's `nearest`": "test/nearest_tail .3f",
        "Label accuracy": "test/accuracy_mean .2f",
    }
    real = {"The floor: other real images": "test/floor_", "Copies of training images": "baseline/"}
    plain = [runs.run(experiment, PLAIN, seed) for seed in SEEDS]
    trained = runs.compare(experiment, "Objective", rows, columns, SEEDS)
    return pd.concat([references(plain, "Objective", real, columns), trained])


def digits(runs: Runs) -> pd.DataFrame:
    return _objectives(runs, "diffusion/digits", OBJECTIVES | MORE_OBJECTIVES)


def mnist(runs: Runs) -> pd.DataFrame:
    runs.show(runs.run("diffusion/mnist", PLAIN), "samples", "digits")
    return _objectives(runs, "diffusion/mnist", OBJECTIVES)


def top_up(runs: Runs) -> pd.DataFrame:
    def row(typed: str, prefix: str) -> dict[str, str]:
        spread = "interval" if prefix == "test/" else ""  # no seed reaches the others
        found: dict[str, str] = {}
        for name, experiment in EXPERIMENTS.items():
            columns = {
                f"{name}: balanced": f"{prefix}balanced_accuracy .1% {spread}",
                f"{name}: worst class": f"{prefix}worst_class_accuracy .0% {spread}",
            }
            found |= cells([runs.run(experiment, typed, seed) for seed in SEEDS], columns)
        return found

    rows = {
        "As it is": (PLAIN, "baseline/unchanged_"),
        "Oversampled": (PLAIN, "baseline/"),
        "Augmented": (PLAIN, "baseline/augmented_"),
        "Topped up by `plain`": (PLAIN, "test/"),
        "Topped up by `mutual`, beta 0.03 by size": (BY_SIZE, "test/"),
    }
    return pd.DataFrame({"The classifier's training set": label} | row(*source) for label, source in rows.items())


def samplers(runs: Runs) -> pd.DataFrame:
    def row(sampler: str, steps: int) -> dict[str, str]:
        typed = f"task.sampler={sampler} task.sampling_steps={steps} stages=[validate]"
        found = {"Sampler": f"`{sampler}`, {steps} steps"}
        for name, experiment in EXPERIMENTS.items():
            results = [runs.run(experiment, PLAIN, seed) for seed in SEEDS]
            if sampler != "dpm":  # with which the runs have scored themselves
                results = [runs.evaluate(result, typed) for result in results]
            found |= cells(
                results, {f"{name}: Fréchet": "val/frechet_mean .3f", f"{name}: recall": "val/recall_mean .2f"}
            )
        return found

    return pd.DataFrame([row("ddim", 50), row("ddim", 10), row("dpm", 10)])


def diffusion_control(runs: Runs) -> pd.DataFrame:
    columns = {
        "The head's Fréchet distance": "test/frechet_head .3f interval",
        "The tail's": "test/frechet_tail .3f interval",
        "The tail's recall": "test/recall_tail .2f",
    }
    rows = {str(beta): f"task.beta={beta}" for beta in (0, 1, 10)}
    return runs.compare("diffusion/control", "Beta", rows, columns, SEEDS)


TABLES: list[Table] = [digits, mnist, top_up, samplers, diffusion_control]
