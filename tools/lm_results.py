"""Runs the language-model comparisons of docs/results.md, prints their tables and draws their figure.

python tools/lm_results.py FOLDER [length] [recall] [seer] [--figure FILE]

A run that is already in FOLDER is not repeated, so the command can be given again after a stop.
"""

import argparse
import itertools
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

import lcx
from lcx.run import overrides, start
from lcx.run.catalog import Catalog
from lcx.run.folder import Result, RunFolder

SEEDS = (0, 1, 2)
SCHEMES = {
    "scale_invariant": "attention=scale_invariant",
    "scale_invariant_base_32": "attention=scale_invariant attention.rope_base=32",
    **{scheme: f"attention.positions={scheme}" for scheme in ("rope", "p_rope", "alibi", "logn")},
    "alibi_8_heads": "attention.positions=alibi model.heads=8",
}
RECALLERS = ("dense", "window", "mamba", "mamba2", "titans_lmm", "titans_mac", "titans_mag", "titans_mal")
TEACHERS = {
    "text": (
        "lm/length_generalization",
        "task.length=1024 data.batch_size=2 attention.positions=p_rope attention.rope_base=256",
    ),
    "recall": ("lm/recall", "task.length=128 trainer.max_epochs=6"),
}
BLOCKS = {"text": 16, "recall": 2}  # 64 blocks to a sequence


def run(folder: Path, experiment: str, *typed: str) -> Result:
    if not RunFolder(folder).result_file.exists():
        return lcx.launch(experiment, [*typed, f"output_dir={folder}"])
    return start.resume(folder, [], Catalog(), trust=False)


def evaluate(folder: Path, parent: Result, *typed: str) -> Result:
    if not RunFolder(folder).result_file.exists():
        return start.evaluate(parent.run_dir, overrides.parse([*typed, f"output_dir={folder}"]), Catalog(), trust=False)
    return start.resume(folder, [], Catalog(), trust=False)


def by_length(name: str, result: Result) -> pd.DataFrame:
    return pd.read_csv(result.run_dir / "tables/by_length.csv").assign(method=name)


def length(folder: Path) -> pd.DataFrame:
    table = pd.concat(
        by_length(name, run(folder / f"{name}_{seed}", "lm/length_generalization", *choice.split(), f"seed={seed}"))
        for seed, (name, choice) in itertools.product(SEEDS, SCHEMES.items())
    )
    cells = table.groupby(["method", "length"], sort=False)["bits_per_byte"]
    print(cells.agg(lambda seeds: f"{seeds.mean():.3f} ± {seeds.std():.3f}").unstack().to_string(), end="\n\n")
    return table


def recall(folder: Path) -> pd.DataFrame:
    table = pd.concat(by_length(name, run(folder / name, "lm/recall", f"attention={name}")) for name in RECALLERS)
    for metric in ("recall", "state_bytes"):
        print(table.pivot_table(metric, "method", "length", sort=False).round(3).to_string(), end="\n\n")
    return table


def seer(folder: Path) -> pd.DataFrame:
    rows = []
    for data, (experiment, options) in TEACHERS.items():
        teacher = run(folder / f"{data}_dense", experiment, *options.split(), "task.eval_lengths=[]", "task.probes=1")
        rows.append({"data": data, "select": "dense", "asked": 0.0, **_test_scores(teacher)})
        gates = run(folder / data, "lm/seer_distill", f"init_from={teacher.run_dir}", f"attention.block={BLOCKS[data]}")
        for sparsity, select in itertools.product((0.5, 0.75, 0.9), ("gate", "oracle", "local", "random")):
            choice = f"attention.sparsity={sparsity}", f"attention.select={select}"
            scored = evaluate(folder / f"{data}_{select}_{sparsity}", gates, *choice)
            rows.append({"data": data, "select": select, "asked": sparsity, **_test_scores(scored)})
    table = pd.DataFrame(rows)
    print(table.round(3).to_string(index=False), end="\n\n")
    return table


def _test_scores(result: Result) -> dict[str, float | None]:
    return {name: result.metrics.get(f"test/{name}") for name in ("sparsity", "attention_mass", "loss", "recall")}


def draw(lengths: pd.DataFrame, recalls: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(13, 4.9), layout="constrained")
    text, far, state = figure.subplots(1, 3)
    _lines(text, lengths, "bits_per_byte", "Moby-Dick, trained at 128 bytes (3 seeds)")
    _lines(far, recalls, "recall", "Recall, trained at 48 tokens")
    for name, rows in recalls.groupby("method", sort=False):
        state.scatter(rows["state_bytes"].iloc[-1], rows["recall"].iloc[-1], label=name)
    state.set(xscale="log", xlabel="state for one sequence", ylim=far.get_ylim())
    state.set_title(f"Recall at {recalls['length'].max()} tokens, against state", loc="left")
    state.xaxis.set_major_formatter(EngFormatter("B"))
    state.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    for axes in figure.axes:
        axes.legend(frameon=False, fontsize=9, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.16))
        axes.spines[["top", "right"]].set_visible(False)
        axes.xaxis.set_minor_formatter(NullFormatter())
    return figure


def _lines(axes: Axes, table: pd.DataFrame, metric: str, title: str) -> None:
    for name, rows in table.groupby("method", sort=False):
        seeds = rows.groupby("length")[metric]
        axes.plot(seeds.mean(), marker="o", markersize=4, label=name)
        axes.fill_between(
            seeds.mean().index, seeds.min(), seeds.max(), color=axes.lines[-1].get_color(), alpha=0.15, lw=0
        )
    ticks: Sequence[int] = sorted(set(table["length"]))
    axes.set(xscale="log", xlabel="tokens in the sequence", ylabel=metric.replace("_", " "))
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.set_xticks([], minor=True)
    axes.set_title(title, loc="left")


def main() -> None:
    parts = {part.__name__: part for part in (length, recall, seer)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)} (default: all)")
    parser.add_argument("--figure", type=Path, help="draw length and recall here")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - parts.keys():
        parser.error(f"there is no part {unknown.pop()}")
    names = dict.fromkeys([*(arguments.parts or parts), *(["length", "recall"] if arguments.figure else [])])
    tables = {name: parts[name](arguments.folder / name) for name in names}
    if arguments.figure:
        draw(tables["length"], tables["recall"]).savefig(arguments.figure, dpi=100)


if __name__ == "__main__":
    main()
