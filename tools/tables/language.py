"""The comparisons of language models, and their figure."""

import itertools
from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from lcx.records.folder import Result
from tables.runs import SEEDS, Runs, Table, cells, own_table

SCHEMES = {
    "Scale-invariant": "attention=scale_invariant",
    "Scale-invariant, base 32": "attention=scale_invariant attention.rope_base=32",
    "RoPE": "attention.positions=rope",
    "p-RoPE": "attention.positions=p_rope",
    "LogN, with p-RoPE": "attention.positions=logn",
    "ALiBi": "attention.positions=alibi",
    "ALiBi, 8 heads": "attention.positions=alibi model.heads=8",
}
RECALLERS = {
    "dense": "attention=dense",
    "window": "attention=window",
    "mamba": "attention=mamba attention.stretch=1",
    "mamba2": "attention=mamba2 attention.stretch=1",
    "titans_lmm": "attention=titans_lmm",
    "titans_mac": "attention=titans_mac attention.gain=1",
    "titans_mag": "attention=titans_mag",
    "titans_mal": "attention=titans_mal attention.gain=1",
}
"""Each mixer as its paper has it, without lcx's slower decay in Mamba and its gain in Titans."""
TEACHERS = {
    "text": (
        "lm/length_generalization",
        "task.length=1024 data.batch_size=2 attention.positions=p_rope attention.rope_base=256",
    ),
    "recall": ("lm/recall", "task.length=128 trainer.max_epochs=6"),
}
BLOCKS = {"text": 16, "recall": 2}  # 64 blocks to a sequence


def length(runs: Runs) -> pd.DataFrame:
    columns = {f"{tokens:,}": f"test/bits_per_byte_at_{tokens} .2f deviation" for tokens in (128, 256, 512, 1024, 2048)}
    return runs.compare("lm/length_generalization", "Scheme", SCHEMES, columns)


def recall(runs: Runs) -> pd.DataFrame:
    lengths = (
        own_table(runs.run("lm/length_generalization", typed, seed), "by_length").assign(method=name)
        for seed, (name, typed) in itertools.product(SEEDS, SCHEMES.items())
    )
    recalls = (
        own_table(runs.run("lm/recall", typed), "by_length").assign(method=name) for name, typed in RECALLERS.items()
    )
    draw(pd.concat(lengths), pd.concat(recalls)).savefig(runs.images / "language.png", dpi=100)
    columns = {"Recall at 48": "test/recall .0%"} | {str(at): f"test/recall_at_{at} .0%" for at in (96, 192, 384, 768)}
    columns |= {"State at 768": "cost/state_bytes_at_768 .0f"}
    rows = {f"`{name}`": typed for name, typed in RECALLERS.items()}
    rows["`gated_deltanet`"] = "attention=gated_deltanet"
    rows["`mamba`, with `stretch=auto`"] = "attention=mamba"
    table = runs.compare("lm/recall", "Mixer", rows, columns, seeds=[0])
    table["State at 768"] = table["State at 768"].astype(float).map(EngFormatter("B", places=0))
    return table


def seer(runs: Runs) -> pd.DataFrame:
    def cell(result: Result, quality: str) -> str:
        return ", ".join(cells([result], {"mass": "test/attention_mass .2f", "quality": quality}).values())

    rows = []
    for (data, (experiment, typed)), quality in zip(
        TEACHERS.items(), ("test/loss .3f", "test/recall .0%"), strict=True
    ):
        teacher = runs.run(experiment, f"{typed} task.eval_lengths=[] task.probes=1")
        gates = runs.run("lm/seer_distill", f"init_from={teacher.run_dir} attention.block={BLOCKS[data]}", name=data)
        for sparsity in (0.5, 0.75, 0.9):
            by_choice = {
                select.title(): runs.evaluate(gates, f"attention.sparsity={sparsity} attention.select={select}")
                for select in ("gate", "oracle", "local", "random")
            }
            looking_ahead = f"attention.sparsity={sparsity} attention.lookahead=always"
            by_choice["Gate, looking ahead"] = runs.evaluate(gates, looking_ahead)
            row = {"Data": data.title()} | cells([by_choice["Gate"]], {"Measured sparsity": "test/sparsity .0%"})
            rows.append(row | {select: cell(result, quality) for select, result in by_choice.items()})
    return pd.DataFrame(rows)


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


TABLES: list[Table] = [length, recall, seer]
