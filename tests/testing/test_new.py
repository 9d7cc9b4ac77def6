"""`lcx new` writes components that pass their own tests and run, and it never overwrites a file."""

import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from lcx.cli.new import KINDS
from lcx.records.folder import RunFolder
from tests.helpers import slow_except

SHORT = ["tracking.uri=none", "output_dir=run", "stages=[fit,validate]"]


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def printed_run(outcome):
    """The arguments of the run that it suggests, in the experiment's smallest form."""
    return shlex.split(outcome.out.splitlines()[-1].replace("/quick", "/tiny"))[1:]


@pytest.mark.parametrize("kind", slow_except(["mixer", "policy"], KINDS))
def test_what_it_writes_passes_its_tests_and_runs(cli, kind):
    outcome = cli("new", kind, f"fresh_{kind}", "--dir", "my work")
    assert f"pytest 'my work/test_fresh_{kind}.py'" in outcome.out
    tests = [test for name, test in runpy.run_path(f"my work/test_fresh_{kind}.py").items() if name[:5] == "test_"]
    assert len(tests) == len(KINDS[kind].groups)
    for test in tests:
        test()

    run = cli(*printed_run(outcome), *SHORT)
    assert run.status == 0, run.err
    assert RunFolder("run").read_config()["choices"][KINDS[kind].groups[0]] == f"fresh_{kind}"
    if kind in ("task", "data"):
        assert RunFolder("run").read_result().metrics["val/accuracy"] > 0.8


@pytest.mark.parametrize(
    ("row", "complaint"), [("up,1,", "Row 2 of"), ("up,1,x", "text in place of a number"), (",1,2", "an empty cell")]
)
def test_the_data_source_names_a_faulty_row(cli, row, complaint):
    outcome = cli("new", "data", "rows_of_mine")
    Path("own.csv").write_text(f"label,a,b\ndown,2,1\n{row}\n")
    refusal = cli("check", *printed_run(outcome), "data.path=own.csv")
    sys.modules.pop("rows_of_mine")
    assert refusal.status == 2
    assert complaint in refusal.err


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("mixr idea", "Did you mean mixer?"),
        ("mixer My-Idea", "lower-case letters"),
        ("mixer ../idea", "lower-case letters"),
        ("mixer 2fast", "Begin with a letter"),
        ("mixer lambda", "Python keyword"),
        ("mixer null", "read as a value"),
        ("mixer dense", "attention=dense exists already"),
        ("task ridge", "model=ridge exists already"),
        ("mixer random", "Python module random"),
        ("mixer torch", "Python module torch"),
        ("mixer helper", "Python module helper"),
        ("mixer taken", "mine/taken.py exists already"),
        ("task half", "mine/model/half.yaml exists already"),
        ("mixer idea --dir helper.py", "helper.py is not a folder"),
    ],
)
def test_a_bad_or_taken_name_is_refused_and_nothing_is_written(cli, arguments, complaint):
    Path("mine/model").mkdir(parents=True)
    for path in ("helper.py", "mine/taken.py", "mine/model/half.yaml"):
        Path(path).write_text("# mine")
    before = files()
    outcome = cli("new", *arguments.split())
    assert outcome.status == 2
    assert complaint in outcome.err
    assert files() == before


def test_it_imports_no_torch_and_takes_no_folder_for_a_module():
    Path("idea").mkdir()
    script = (
        "import sys; from lcx.cli.main import main; sys.exit(main(['new', 'task', 'idea']) or 'torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert Path("mine/idea.py").is_file()
