"""The manual's commands print what it shows. CONTRIBUTING.md says how to write such a page."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from lcx.cli.main import main
from tests.transcripts import Step, differences, steps_of

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
    if any(step.kind != "file" for step in steps_of(page.read_text()))
]


def run_in_a_shell(command):
    """The exit status. A plain `lcx` command runs in this process, which saves seconds of imports."""
    program, *arguments = shlex.split(command, comments=True)
    needs_a_shell = re.search(r"[|&;<>*$]", re.sub(r"'[^']*'|\"[^\"]*\"| #.*", "", command))
    if program == "lcx" and not needs_a_shell:
        return main(arguments)
    if program == "cd" and not needs_a_shell:
        os.chdir(*arguments)
        return 0
    if program == "make":  # with the environment that runs the tests, in place of a new one
        settings = [f"--file={ROOT}/Makefile", "--assume-old=.venv/.installed", f"BIN={Path(sys.executable).parent}"]
        return subprocess.run(["make", *settings, *arguments]).returncode
    return subprocess.run(["bash", "-c", command.replace("python tools/", f"python {ROOT}/tools/")]).returncode


@pytest.fixture
def follow(capfd, figures, monkeypatch, tmp_path):
    """Carries out a page's steps under a new user's settings, and fails at the first that differs from the page."""
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])

    def follow(markdown):
        names = {"__name__": "__main__"}
        for kind, source, shown, name in steps_of(markdown):
            if kind == "file":
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                Path(name).write_text(source)
                continue
            capfd.readouterr()
            status = run_in_a_shell(source) if kind == "sh" else exec(source, names)
            out, err = capfd.readouterr()
            problems = [] if shown is None else differences(shown, out, err)
            if status and not re.search("^lcx: ", shown, re.MULTILINE):
                problems.append(f"exit status {status}, though the page shows no error")
            assert not problems, "\n".join([source, *problems, "--- stdout", out, "--- stderr", err])

    yield follow
    for name, module in list(sys.modules.items()):  # the next page may have a module of the same name
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_a_pages_commands_print_what_it_shows(follow, page):
    follow(page.read_text())


PAGE = """\
```python
raise SystemExit("only a marked block runs")
```

<!-- test -->
```python
print("error: 0.25", file=open("scores.txt", "w", buffering=1))
print("written")
```

```text
written
```

```console
$ cat scores.txt
error: 0.31
$ lcx list \\
    launcher
launcher=local ...
...
$ lcx lost
lcx: There is no command lost. ...
```

```yaml
# mine/notes.yaml
size: small
```

```console
$ tail -n 1 mine/notes.yaml
size: small
```
"""


def test_a_page_is_split_into_its_steps():
    steps = steps_of(PAGE)
    assert [step.kind for step in steps] == ["python", "sh", "sh", "sh", "file", "sh"]
    assert steps[1] == Step("sh", "cat scores.txt", "error: 0.31\n")


def test_a_true_page_passes(follow):
    follow(PAGE)


@pytest.mark.parametrize(
    ("true", "false", "complaint"),
    [
        ("error: 0.31", "loss: 0.31", "on the page, but not printed: loss"),
        ("text\nwritten", "text\nsaved", "on the page, but not printed: saved"),
        ("...\n...\n", "...\n", "printed, but not on the page: launcher=slurm"),
        ("lcx: There is no command lost. ...", "...", "exit status 2"),
    ],
)
def test_a_false_page_fails(follow, true, false, complaint):
    with pytest.raises(AssertionError, match=complaint):
        follow(PAGE.replace(true, false))


@pytest.mark.parametrize(
    ("shown", "printed"),
    [
        ("dense  0.8 baseline\nmamba  +0.02   worse", "mamba -1.0e-04 within noise\ndense 0.81 baseline"),
        ("Against the baseline: 1 worse.", "Every difference is within noise: these runs do not show a thing."),
        (
            "Over seeds.",
            'Over seeds.\n"Same" is within 0.1% of the score.\nSome differences are within noise for want.',
        ),
        ("results  runs/2026-01-02_03-04-05_1b32", "results  runs/2027-11-12_13-14-15_aaaa"),
        ("4,326 parameters, 855 MB", "980 parameters, 1.02 GB"),
        ("2024-01-01,12,345.5", "2024-01-01,12.5,-3.5"),
    ],
)
def test_what_another_processor_may_change_is_masked(shown, printed):
    assert differences(shown, printed) == []


@pytest.mark.parametrize(
    ("shown", "printed"),
    [
        ("mse 0.8 0.9", "mse 0.8"),
        ("mse 0.8", "mse nan"),
        ("data=etth1", "data=etth2"),
        ("lower is better", "higher is better"),
        ("ridge 0.8\nridge 0.9", "ridge 0.8"),
        ("mamba worse", "mamba too few seeds"),
    ],
)
def test_other_changes_are_noticed(shown, printed):
    assert differences(shown, printed)
