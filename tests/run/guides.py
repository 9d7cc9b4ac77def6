"""The files and commands of a guide in docs/extending."""

import re
import shlex
import sys
from pathlib import Path

import pytest

GUIDES = Path(__file__).parents[2] / "docs/extending"


def write_files(guide):
    """Write each block of code whose first lines name its file, and return the guide's commands."""
    commands = []
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (GUIDES / f"{guide}.md").read_text(), re.DOTALL):
        if language == "sh":
            commands += [shlex.split(line)[1:] for line in code.splitlines()]
        else:
            write(re.search(r"^# (mine/\S+)", code, re.MULTILINE)[1], code)
    return commands


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@pytest.fixture(autouse=True)
def own_imports(monkeypatch, tmp_path):
    """Each test writes modules of the same names, so those of the last one must be forgotten."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for file in tmp_path.glob("mine/*.py"):
        sys.modules.pop(file.stem, None)
