"""bench.py and compile_kernels.py write their own rows of docs/results.md, here from stand-in figures."""

import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/results.md").read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def tools(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")


def rows_of(page, name):
    return import_module("pages").rows_of(page, name)


def row(*fields):
    return import_module("benchmarks.measure").Row(*fields)


@pytest.fixture
def write(monkeypatch, tmp_path):
    """Runs `bench.py CASE --write` on a copy of the page, where the case yields these rows. Gives the new page."""
    bench = import_module("bench")
    monkeypatch.setattr(bench, "PAGE", tmp_path / "results.md")
    machine = {"processor": "Z80 (family 1, model 2)", "simd": "AVX2", "threads": 1}
    monkeypatch.setattr(bench, "describe_machine", lambda: machine)

    def write(case, rows, status=0):
        bench.PAGE.write_text(PAGE, encoding="utf-8")
        monkeypatch.setitem(bench.ON_CPU, case, lambda: iter(rows))
        monkeypatch.setattr(sys, "argv", ["bench.py", case, "--write"])
        assert bench.main() == status
        return bench.PAGE.read_text(encoding="utf-8")

    return write


def test_every_case_can_be_run_and_has_its_place_on_the_page():
    bench = import_module("bench")
    assert all(bench.ON_CPU[case.__name__] is case for case in bench.cpu.CASES)
    for name, cases in bench.layouts.SHARED.items():
        assert [cells["Case"] for cells in rows_of(PAGE, name) if cells["Machine"]] == [f"`{case}`" for case in cases]
    placed = [*bench.layouts.OWN, *(case for cases in bench.layouts.SHARED.values() for case in cases)]
    assert sorted(placed) == sorted(bench.ON_CPU)


def test_a_case_replaces_its_own_rows_and_nothing_else(write):
    rows = [
        row("Quick", "SDPA", 0.004, 0.03, 7),
        row("Slow", "SDPA", 6, 2, 1 / 2.5),
        row("Small", "whole", 3e6, 1e7, None, "B"),
        row("Bounded", "the limit", 67, 120, 1),
    ]
    fresh = (
        "| `sparse` | Quick | 4.0 ms | SDPA: 30 ms | 7.5 times as fast | 7 times as fast: met | Z80, AVX2, 1 thread |\n"
        "| `sparse` | Slow | 6.0 s | SDPA: 2.0 s | 3 times as long | 2.5 times as long: missed |  |\n"
        "| `sparse` | Small | 3.0 MB | whole: 10.0 MB | 30.0% of it |  |  |\n"
        "| `sparse` | Bounded | 67 s |  |  | Under 120 s: met |  |\n"
    )
    stale = "".join(line for line in PAGE.splitlines(keepends=True) if line.startswith("| `sparse` |"))
    assert write("sparse", rows) == PAGE.replace(stale, fresh)


def test_a_case_that_fails_midway_leaves_the_page_as_it_was(write):
    assert write("sparse", (row("Quick", "SDPA", 1 / rest, 1, None) for rest in (1, 0)), status=1) == PAGE


def test_the_growth_of_a_mixers_cost(write):
    rows = [row("dense: time", "longer", 0.025, 1, None), row("dense: memory", "longer", 6e6, 6e7, None, "bytes")]
    (cells,) = rows_of(write("mixers", rows), "mixer_growth")
    assert list(cells) == list(rows_of(PAGE, "mixer_growth")[0])
    assert list(cells.values())[:-1] == ["`dense`", "25 ms", "40.0 times", "6 MB", "10.0 times"]


def test_the_emulator_beside_the_fno(write):
    figures = {"MSE": (0.1, 0.2), "VRMSE": (0.3, 0.4), "a step": (5e-4, 6e-4)}
    rows = [row(f"Burgers, 10 s: {measure}", "rival", *pair, None) for measure, pair in figures.items()]
    (cells,) = rows_of(write("fno", rows), "fno")
    assert list(cells) == list(rows_of(PAGE, "fno")[0])
    assert list(cells.values())[:-1] == ["Burgers, 10 s", "0.1", "0.2", "0.3", "0.4", "0.50 ms", "0.60 ms"]


def test_the_forecasters_of_prices(write, monkeypatch):
    case = import_module("benchmarks.forecasting")

    def measured(forecaster, market):
        place = case.MARKETS.index(market)
        return {"MASE": 1 + place + (forecaster is case.nhits), "SQL": 0.5, "time": 10 + place}

    monkeypatch.setattr(case, "measured", measured)
    table, printed = rows_of(write("forecasting", case.prices()), "prices"), rows_of(PAGE, "prices")
    assert [(cells["Forecaster"], *cells) for cells in table] == [(cells["Forecaster"], *cells) for cells in printed]
    assert [cells["Mean"] for cells in table[:3]] == ["2.000", "3.000, 0.500", "2.000, 0.500"]
    assert [cells["Time for a market"] for cells in table[:2]] == ["", "10 to 12 s"]


def test_an_operators_rows_hold_the_worst_of_its_kernels():
    tool = import_module("kernel_table")
    reports = [
        {"operator": "decode", "kernel": kernel, "size": size}
        | {"registers": registers, "spilled_bytes": spills * size, "shared_bytes": 16 * size}
        for kernel, registers, spills in (("attend_to_split", 200, 0), ("merge_splits", 30, 4))
        for size in tool.SIZES
    ]
    (stale,) = (line for line in PAGE.splitlines() if line.startswith("| Decoding |"))
    assert tool.with_reports(PAGE, reports) == PAGE.replace(
        stale, "| Decoding | 200, 256 | 200, 512 | 200, 1,024 | 4 KB |"
    )
