"""Choosing on validation, several metrics, and the table that papers print."""

import re
from pathlib import Path

import pytest

import lcx
from lcx.config.catalog import Catalog
from lcx.report.comparison import compare
from lcx.report.folders import read_folders
from lcx.report.text import as_text


def markdown_tables(cli, *arguments):
    outcome = cli("report", "runs", *arguments, "--output", "report.md")
    assert outcome.status == 0, outcome.err
    tables = []
    for block in Path("report.md").read_text().split("### ")[1:]:
        header, _, *rows = [line[2:-2].split(" | ") for line in block.splitlines() if line.startswith("|")]
        tables.append([header, *rows])
    return tables


@pytest.fixture
def paper(make_run):
    """Two models on three rows, made in an order that the table must mend."""
    scores = {
        ("etth1", 192): {"ridge": (0.4, 0.5), "naive": (1.3, 0.45)},
        ("etth2", 96): {"ridge": (0.2001, 0.3), "naive": (0.2004, 0.6)},
        ("etth1", 96): {"ridge": (0.3, 0.4), "naive": (12.0, 0.75)},
    }
    for (data, horizon), by_model in scores.items():
        for model, (mse, mae) in by_model.items():
            typed = f"data={data} task.horizon={horizon} model={model}"
            make_run(typed, mse, metrics={"test/mae": mae}, data_hash=data)


def test_a_papers_table_has_both_errors_the_average_and_the_wins(cli, paper):
    assert markdown_tables(cli)[0] == [
        ["data", "horizon", "ridge MSE", "ridge MAE", "naive MSE", "naive MAE"],
        ["etth1", "96", "**0.300**", "**0.400**", "12.000", "0.750"],
        ["", "192", "**0.400**", "0.500", "1.300", "**0.450**"],
        ["etth2", "96", "**0.200**", "**0.300**", "**0.200**", "0.600"],
        ["Average", "", "**0.300**", "**0.400**", "4.500", "0.600"],
        ["Wins", "", "**3**", "**2**", "1", "1"],
    ]


def test_latex_and_html_put_each_method_above_its_metrics(paper):
    report = lcx.compare("runs")
    report.save("table.tex")
    assert (
        " &  & \\multicolumn{2}{c}{ridge} & \\multicolumn{2}{c}{naive} \\\\\n"
        "\\cmidrule(lr){3-4} \\cmidrule(lr){5-6}\n"
        "data & horizon & MSE & MAE & MSE & MAE \\\\\n"
    ) in Path("table.tex").read_text()
    assert "\\midrule\nAverage &  & \\textbf{0.300} & \\textbf{0.400} & 4.500 & 0.600" in Path("table.tex").read_text()
    assert re.findall(r'colspan="2">(\w+)<', report._repr_html_()) == ["ridge", "naive"]


def test_a_method_that_lacks_a_row_has_no_average(cli, paper, make_run):
    make_run("data=etth2 task.horizon=96 model=seasonal", 0.1, data_hash="etth2")  # only the easiest
    header, *_, average, wins = markdown_tables(cli, "--metric", "mse")[0]
    assert header[2:] == ["ridge", "naive", "seasonal"]
    assert average[2:] == ["**0.300**", "4.500", "-"]
    assert wins[2:] == ["**2**", "0", "1 of 1"]


def test_a_score_with_no_rival_is_no_win(cli, paper, make_run):
    make_run("data=etth2 task.horizon=192 model=naive", 0.1, data_hash="etth2")
    *_, alone, average, wins = markdown_tables(cli, "--metric", "mse")[0]
    assert [alone[2:], average[2:], wins[2:]] == [["-", "0.100"], ["-", "3.400"], ["**3 of 3**", "1 of 3"]]


def test_a_higher_score_wins_where_higher_is_better(cli, make_run):
    for fields in ({}, {"data_hash": "b" * 64}):
        for model, mse, accuracy in (("ridge", 1, 0.5), ("naive", 2, 0.9)):
            metrics = {"test/accuracy": accuracy}
            make_run(f"model={model}", mse, metrics=metrics, directions={"accuracy": "higher"}, **fields)
    wins = markdown_tables(cli, "--metric", "accuracy", "--metric", "test/mse")[0][-1]
    assert wins[2:] == ["0", "**2**", "**2**", "0"]


def test_validation_ranks_and_the_test_stands_beside_it(cli, make_run):
    make_run("model=ridge model.penalty=1", test=0.5, val=2.0)
    make_run("model=ridge model.penalty=2", test=10.0, val=1.0)
    [table] = markdown_tables(cli)
    assert [row[:4] for row in table] == [
        ["model.penalty", "seeds", "val/mse", "test/mse"],
        ["2", "1", "**1.000**", "10.0000"],
        ["1", "1", "2.000", "0.5000"],
    ]


def test_every_metric_is_shown_and_the_first_is_judged(make_run, sheet):
    make_run("model=ridge", 1.0, metrics={"test/mae": 5.0, "val/mae": 6.0})
    make_run("model=naive", 2.0, metrics={"test/mae": 3.0, "val/mae": 4.0})
    table = sheet("runs", "--metric", "mae", "--metric", "test/mse", "--metric", "train_seconds")
    shown = table[["model", "metric", "validation", "mean", "difference", "test/mse"]].fillna(0)
    assert shown.to_numpy().tolist() == [["naive", "test/mae", 4, 3, -2, 2], ["ridge", "test/mae", 6, 5, 0, 1]]


@pytest.fixture
def tuned(make_run):
    """On each data set, validation prefers the penalty that is worse on the test."""
    for data, preferred in (("etth1", 1), ("etth2", 100)):
        for penalty in (1, 100):
            test, val = (0.6, 0.1) if penalty == preferred else (0.2, 0.9)
            make_run(f"data={data} model=ridge model.penalty={penalty}", test, val, data_hash=data)
        make_run(f"data={data} model=naive", 0.5, data_hash=data)


def test_grouping_gives_a_tuned_method_one_column_and_says_what_was_chosen(cli, tuned, sheet):
    scores, choices, *_ = markdown_tables(cli, "--group-by", "model")
    assert scores[:3] == [["data", "ridge", "naive"], ["etth1", "0.600", "**0.500**"], ["etth2", "0.600", "**0.500**"]]
    assert choices[1:] == [["etth1", "model.penalty=1 (of 2)"], ["etth2", "model.penalty=100 (of 2)"]]
    ridge = sheet("runs", "--group-by", "model", "--baseline", "model=naive").query("model == 'ridge'")
    assert list(ridge["model.penalty"]) == [1, 100]
    assert list(ridge["difference"]) == pytest.approx([0.1, 0.1])


def test_grouping_by_several_keys_keeps_each_combination(make_run, sheet):
    for lookback in (24, 48):
        for penalty in (1, 2):
            make_run(f"model=ridge task.lookback={lookback} model.penalty={penalty}", lookback + penalty)
    assert list(sheet("runs", "--group-by", "model", "--group-by", "task.lookback")["mean"]) == [25, 49]
    assert list(sheet("runs", "--group-by", "data")["mean"]) == [25]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"group_by": "modle"}, "Did you mean model"),
        ({"group_by": "seed"}, "averages over seeds"),
        ({"metrics": ["mse", "msee"]}, "Did you mean mse"),
        ({"group_by": "model", "baseline": "runs/1"}, "validation did not choose"),
    ],
)
def test_wrong_input_is_named(tuned, arguments, message):
    with pytest.raises(lcx.UserError, match=message):
        lcx.compare("runs", **arguments)


def test_a_narrow_terminal_gets_every_cell_and_no_line_of_a_table_that_wraps(paper):
    comparison = compare(read_folders(["runs"]), Catalog())
    wide = as_text(comparison).plain
    narrow = as_text(comparison, 36).plain
    assert set(narrow.replace("-", "").split()) == set(wide.replace("-", "").split())
    assert max(len(line) for line in narrow.splitlines() if "  " in line) <= 36 < len(wide.splitlines()[3])


def test_swept_values_are_rounded_and_long_headings_keep_what_tells_methods_apart(cli, make_run):
    tuned = "model=dlinear trainer.max_epochs={} trainer.gradient_clip_val=0.{} optimizer.lr=0.0{}23456789012"
    for data in ("etth1", "etth2"):
        for typed in ("model=ridge", tuned.format(7, 3, 1), tuned.format(7, 3, 2), tuned.format(9, 4, 3)):
            make_run(f"data={data} {typed}", data_hash=data)
    overview, ranking, _ = markdown_tables(cli, "--metric", "mse", "--baseline", "optimizer.lr=0.02235")
    assert overview[0] == ["data", "ridge", *(f"dlinear optimizer.lr=0.0{digit}235" for digit in (1, 2, 3))]
    assert "also differ in trainer.gradient_clip_val, trainer.max_epochs" in Path("report.md").read_text()
    assert [row[ranking[0].index("optimizer.lr")] for row in ranking if "baseline" in row] == ["0.02235"]


def test_methods_that_round_alike_keep_their_own_columns(cli, make_run):
    for data in ("etth1", "etth2"):
        for digit in (1, 2):
            make_run(f"data={data} model=ridge model.penalty=1.00000000{digit}", digit, data_hash=data)
    header, first, *_ = markdown_tables(cli, "--metric", "mse")[0]
    assert header[1:] == ["model.penalty=1.000000001", "model.penalty=1.000000002"]
    assert first[1:] == ["**1.000**", "2.000"]


@pytest.mark.parametrize(
    ("scores", "shown"),
    [
        ((7_478_280, 24_924_240), ["7,478,280", "24,924,240"]),
        ((0.5, 3e12), ["5.000e-01", "3.000e+12"]),
        ((2e-5, 0.5), ["2.000e-05", "5.000e-01"]),
    ],
)
def test_a_column_has_one_format(cli, make_run, scores, shown):
    for mixer, score in zip(("dense", "mamba"), scores, strict=True):
        make_run(f"attention={mixer}", score)
    header, *rows = markdown_tables(cli)[0]
    assert [row[header.index("test/mse")] for row in rows] == shown


@pytest.mark.parametrize("scores", [[1.0], [1.0, 1.1]])
def test_the_closing_notes_are_short_and_explain_a_scores_margin_only_if_one_is_shown(cli, seeds, scores):
    seeds("attention=dense", scores, metrics={"baseline/mse": 3.0})
    seeds("attention=mamba", [2 * score for score in scores])
    lines = cli("report", "runs").out.splitlines()
    assert ("A score's ± is half of a 95% interval over seeds." in lines) == (len(scores) > 1)
    assert "For scale, the task's simple reference method scores 3.000." in lines
    assert max(len(line) for line in lines if line.endswith(".")) <= 120
