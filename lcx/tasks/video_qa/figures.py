"""The figures of a run on videos."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from lcx.core.colours import BLUE, ORANGE
from lcx.tasks.video_qa.prompter import Attempt
from lcx.tasks.video_qa.questions import Question

OWN = BLUE
UNIFORM = ORANGE
SHOWN = "#b8c0c8"
EVIDENCE = "#b7e4c0"
MAX_QUESTIONS = 12


def timeline(attempts: Sequence[tuple[Question, Mapping[str, Attempt]]], method: str) -> Figure:
    first = attempts[:MAX_QUESTIONS]
    figure = Figure(figsize=(10, 1.5 + 0.42 * len(first)), layout="constrained")
    axes = figure.subplots()
    verdicts = []
    for row, (question, ways) in enumerate(first):
        own = ways[method]
        uniform = ways["equal window"]
        spans = [(start, end - start) for start, end in question.evidence]
        axes.broken_barh(spans, (row - 0.42, 0.84), color=EVIDENCE, label="the evidence" if spans else None)
        axes.hlines(row, 0, question.seconds, SHOWN, lw=0.6)
        marks = [
            (own.shown, 0, "|", SHOWN, "looked at"),
            (own.selected, 0, "|", OWN, "selected"),
            (own.context, -0.24, "v", OWN, "answered from"),
            (uniform.context, 0.24, "^", UNIFORM, "uniform, at an equal window"),
        ]
        for times, shift, marker, colour, label in marks:
            axes.plot(times, [row + shift] * len(times), marker, color=colour, ms=6, label=label)
        mine, theirs = ("right" if np.argmax(each.log_p) == question.answer else "wrong" for each in (own, uniform))
        verdicts.append(f"{mine}; uniform {theirs}")
    axes.set_yticks(range(len(first)), [str(row + 1) for row in range(len(first))])
    axes.secondary_yaxis("right").set_yticks(range(len(first)), verdicts, fontsize=8)
    axes.set(xlabel="seconds", ylabel="test question", ylim=(len(first) - 0.4, -0.6))
    axes.set_title(f"The frames chosen by {method}", fontsize=11)
    by_label = dict(zip(*axes.get_legend_handles_labels()[::-1], strict=True))
    figure.legend(by_label.values(), by_label, loc="outside lower center", ncols=5, frameon=False)
    return figure


def accuracy(summaries: Mapping[str, Mapping[str, float]]) -> Figure:
    figure = Figure(figsize=(8, 2.4), layout="constrained")
    axes = figure.subplots()
    labels = []
    for row, (way, each) in enumerate(summaries.items()):
        axes.hlines(row, each["accuracy_low"], each["accuracy_high"], UNIFORM if row else OWN)
        axes.plot(each["accuracy"], row, "o", color=UNIFORM if row else OWN, clip_on=False)
        labels.append(
            f"{'uniform, ' * bool(row)}{way}\n{each['frames']:.0f} frames, {each['tokens']:,.0f} tokens in all"
        )
    axes.set_yticks(range(len(labels)), labels, fontsize=9)
    axes.set(xlabel="accuracy, with its 95% interval", xlim=(0, 1), ylim=(len(labels) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    return figure
