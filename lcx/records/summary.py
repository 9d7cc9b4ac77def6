"""A run's summary: its headline scores and what they cost, as the terminal and a notebook show them."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path

from lcx.core.files import lies_in
from lcx.core.metrics import Directions, direction_of

SPLITS = ("all", "test", "baseline", "val")


def score_table(metrics: Mapping[str, float], headline: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """The header and the rows of a table with a row for each headline metric and a column for each split."""
    splits = [split for split in SPLITS if any(f"{split}/{name}" in metrics for name in headline)]
    rows = [[name, *(_number(metrics.get(f"{split}/{name}")) for split in splits)] for name in headline]
    return ["", *splits], rows


def baseline_lines(name: str | None, metric: str, metrics: Mapping[str, float], directions: Directions) -> list[str]:
    """Sentences that give the baseline's `name`, and say if it beats the run on the test's `metric`."""
    own, other = metrics.get(f"test/{metric}"), metrics.get(f"baseline/{metric}")
    if name is None or other is None:
        return []
    lines = [f"The baseline is {name}."]
    direction = direction_of(directions, f"test/{metric}")
    if own is None or direction.best is None or _number(own) == _number(other):
        return lines
    ranked, other_ranked = (direction.ranked_value(value, settings={}) for value in (own, other))
    if ranked is None or other_ranked is None:
        return lines
    if ranked < other_ranked if direction.higher_is_better else ranked > other_ranked:
        scores = f"its {metric} on the test is {_number(own)}, and the baseline's is {_number(other)}"
        lines.append(f"This run loses to it: {scores}.")
    return lines


def cost_lines(metrics: Mapping[str, float]) -> dict[str, str]:
    """A finished run's time and size, in words."""
    return {
        "time": f"{metrics['cost/train_seconds']:.1f} s to fit, {metrics['cost/eval_seconds']:.1f} s to score",
        "size": f"{metrics['cost/parameters']:,} parameters, {metrics['cost/peak_memory_bytes'] / 1e9:.2f} GB at peak",
    }


def as_html(metrics: Mapping[str, float], headline: Sequence[str], lines: Iterable[str], run_dir: Path) -> str:
    """The table of scores, then `lines` of text, then the run's figures, which unfold."""
    header, rows = score_table(metrics, headline)
    table = _row("th", header) + "".join(_row("td", row) for row in rows)
    parts = [f"<table>{table}</table>" * bool(metrics), f"<p>{'<br>'.join(map(escape, lines))}</p>"]
    for name, picture in own_figures(run_dir).items():
        image = f'<img alt="{escape(name)}" src="data:image/png;base64,{base64.b64encode(picture).decode()}">'
        parts.append(f"<details><summary>{escape(name)}</summary>{image}</details>")
    return "".join(parts)


def own_figures(run_dir: Path) -> dict[str, bytes]:
    """A run's PNG files, by name. A stranger's link must not pull a private picture into a page that is shared."""
    files = sorted((run_dir / "figures").glob("*.png"))
    return {file.stem: file.read_bytes() for file in files if lies_in(file, run_dir)}


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"


def _number(value: float | None) -> str:
    if isinstance(value, int):  # a count
        return f"{value:,}"
    return "-" if value is None else f"{value:.1e}" if 0 < abs(value) < 1e-3 else f"{value:.4f}"
