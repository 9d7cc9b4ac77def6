"""The figure of a graph-reasoning run."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

RULES = {"majority": "majority vote", "best_of_n": "best of n"}


def scaling(table: pd.DataFrame, shape: str) -> Figure:
    figure = Figure(figsize=(9, 6), layout="constrained")
    figure.suptitle(f"One long chain, or many short ones? On {shape}", fontsize=11)
    panels = figure.subplots(2, len(RULES), sharex=True, sharey=True)
    for row, (reasoner, part) in zip(panels, table.groupby("reasoner", sort=False), strict=True):
        for axes, (rule, title) in zip(row, RULES.items(), strict=True):
            grid = part.pivot_table(rule, index="chains", columns="budget")
            cells = axes.pcolormesh(grid.columns, range(len(grid)), grid, vmin=0.5, vmax=1, cmap="viridis")
            axes.set_title(f"{reasoner}: {title}", fontsize=10)
            axes.set_yticks(range(len(grid)), map(str, grid.index))
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        row[0].set_ylabel("chains (parallel)")
    for axes in panels[-1]:
        axes.set_xlabel("nodes in a chain, at most (sequential)")
    figure.colorbar(cells, ax=panels, label="accuracy", format=PercentFormatter(1), extend="min", shrink=0.8)
    return figure
