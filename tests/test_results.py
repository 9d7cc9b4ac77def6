"""The tool that makes the tables of docs/results.md gives the page's own rows and columns."""

import importlib
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from lcx.config.catalog import Catalog

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/results.md").read_text(encoding="utf-8")
PRINTED = dict(re.findall(r"<!-- table: (\w+) -->\n((?:\|.*\n)*)", PAGE))
ONE_STEP = "trainer.max_steps=1"
BRIEF_FLOW = (
    "data.solver_grid=32 data.spin_up=1 data.count=5 data.frames=60 task.rollouts=1 task.long_steps=100 "
    "task.long_rollouts=1"
)
STAND_INS = {
    "ltsf/quick": "model=ridge",
    "ltsf/etth1": "model=ridge data=weather",
    "ltsf/pih_paper": "model=ridge data=weather",
    "ltsf/control_window": "model=ridge data.count=4",
    "ltsf/mew": "model=ridge data=weather task.horizon=96",
    "pde/kolmogorov": f"{ONE_STEP} {BRIEF_FLOW}",
    "pde/multiscale": f"{ONE_STEP} {BRIEF_FLOW} model.widths=[4,4,4]",
    "pde/control": ONE_STEP,
    "diffusion/digits": f"{ONE_STEP} task.samples=37 task.sampling_steps=2",
    "icl/hido": "data=support model.name=toy task.embedder=toy task.shots=6 task.method=random data.test_items=8",
    "icl/control": "task.rounds=1 task.random_orders=0",
    "lm/length_generalization": f"{ONE_STEP} data=pydoc task.probes=1",
    "lm/recall": f"{ONE_STEP} task.probes=1",
    "lm/control": ONE_STEP,
    "robustness/text": ONE_STEP,
}
"""One brief run stands for all of an experiment's, since only the names of its metrics matter here."""
BRIEF = (
    "weather etth1 etth1_published window_control window_test ridge_window emulator multiscale draft_control "
    "digits ordering suffixes length recall recall_control"
)


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    return importlib.import_module("results")


def outline(table):
    """The header, the labels and the columns in use. The toy model scores all orders alike, so nothing correlates."""
    header, _rule, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    filled = {heading for row in rows for heading, cell in zip(header, row, strict=True) if cell}
    return header, [row[0] for row in rows], {heading for heading in filled if "correlation" not in heading}


def test_the_page_and_the_tools_have_the_same_tables(tool):
    timed, compiled = (importlib.import_module(name) for name in ("benchmarks.layouts", "kernel_table"))
    made = [*tool.TABLES, *timed.TABLES, compiled.NAME, "gpu", "strategies"]  # gpu_check.py, time_strategies.py
    assert sorted(name for name, table in PRINTED.items() if table) == sorted(made)


def test_only_the_tables_of_papers_have_no_maker():
    """Those two quote the papers, and the other tables."""
    assert re.findall(r"^(?!\||<!-- table: ).*\n\| (.*?) \|", PAGE, re.MULTILINE) == ["Paper", "Paper"]


@pytest.mark.parametrize(
    ("spread", "cell"),
    [("", "2.00"), ("each", "1.00, 2.00, 3.00"), ("deviation", "2.00 ± 1.00"), ("interval", "2.00 ± 2.48")],
)
def test_a_cell_shows_the_spread_that_it_is_asked_for(tool, spread, cell):
    """Student's quantile for three seeds is 4.303, and 4.303 / √3 is 2.48."""
    results = [SimpleNamespace(metrics={"test/mse": value}) for value in (1, 2, 3)]
    cells = importlib.import_module("tables.runs").cells
    assert cells(results, {"MSE": f"test/mse .2f {spread}"}) == {"MSE": cell}


@pytest.mark.slow
@pytest.mark.parametrize("name", BRIEF.split())
def test_a_table_comes_out_with_the_pages_rows_and_columns(tool, name, tmp_path):
    class Brief(tool.Runs):
        def run(self, experiment, *_, **__):
            if experiment not in done:
                done[experiment] = super().run(experiment, STAND_INS[experiment], name="brief")
            return done[experiment]

    done = {}
    cells = tool.TABLES[name](Brief(tmp_path, Catalog(), tmp_path)).fillna("")
    assert outline(tool.pages.table(cells.columns, cells.to_numpy())) == outline(PRINTED[name])
