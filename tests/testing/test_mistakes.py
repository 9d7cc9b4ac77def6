"""A component that cannot be imported or built is reported by the user's own lines."""

import sys
import traceback
from pathlib import Path

import pytest

import lcx
from lcx.cli.main import main as command
from lcx.testing.__main__ import main

BROKEN = """
import lcx

def width():
    return {{}}["width"]

class Part({base}):
    def __init__(self, {arguments}):
        width()

    def forward(self, history, ctx): ...
    def score(self, layer): ...
    def items(self, name): ...

class Idle(lcx.Task):
    def forward(self, batch, ctx): ...
"""


def write_component(group, source):
    """The class lies in a package, as in lightning-hydra-template."""
    for folder in ("newcomer", group):
        Path("mine", folder).mkdir(parents=True)
    Path("mine/newcomer/parts.py").write_text(source)
    Path(f"mine/{group}/part.yaml").write_text("_target_: newcomer.parts.Part")


@pytest.fixture(autouse=True)
def _forget_the_package():
    yield
    for name in ("newcomer", "newcomer.parts"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("group", "base", "arguments"),
    [
        ("model", "lcx.Forecaster", "spec"),
        ("memory", "lcx.memory.ScoringPolicy", ""),
        ("data", "lcx.Data", ""),
    ],
)
def test_a_constructor_that_raises_is_shown_without_the_frames_of_lcx(capsys, group, base, arguments):
    write_component(group, BROKEN.format(base=base, arguments=arguments))
    Path("mine/task").mkdir()
    Path("mine/task/idle.yaml").write_text("_target_: newcomer.parts.Idle")
    rest = ["task=idle", "model=dlinear"] if group == "data" else []
    assert main([f"{group}=part", *rest, "--config-dir=mine"]) in (1, 2)
    shown = capsys.readouterr().err
    assert "KeyError" in shown
    assert 'parts.py", line 5' in shown or "parts.py:5" in shown
    assert str(Path(lcx.__file__).parent) not in shown


def test_the_traceback_of_a_run_goes_from_the_command_to_the_users_code():
    write_component("model", BROKEN.format(base="lcx.Forecaster", arguments="spec"))
    with pytest.raises(KeyError) as caught:
        command(["+experiment=ltsf/tiny", "model=part", "--config-dir=mine", "tracking.uri=none"])
    assert [frame.name for frame in traceback.extract_tb(caught.tb)][1:] == ["main", "__init__", "width"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import nunpy", "Its module imports nunpy"),
        ("raise ModuleNotFoundError(name='lightning')", "import from that in place of lightning"),
        ("class PART: ...", "Did you mean PART?"),
        ("import lcx\nclass Part(lcx.Forcaster): ...", "Did you mean Forecaster?"),
        ("class Part(Base): ...", "line 1, in <module>"),
    ],
)
def test_a_failed_import_is_named_by_its_cause(capsys, source, expected):
    write_component("model", source)
    assert main(["model=part", "--config-dir=mine"]) == 2
    assert expected in capsys.readouterr().err


def test_one_folder_needs_no_list():
    write_component("model", "import nunpy")
    with pytest.raises(lcx.UserError, match="imports nunpy"):
        lcx.launch("ltsf/tiny", ["model=part"], config_dirs="mine")


def test_data_that_no_experiment_chooses_says_where_it_was_tried(capsys):
    write_component("data", BROKEN.format(base="lcx.Data", arguments=""))
    assert main(["data=part", "--config-dir=mine"]) == 2
    assert "was tried with experiment=ltsf/tiny. For another, add +experiment=NAME" in capsys.readouterr().err
