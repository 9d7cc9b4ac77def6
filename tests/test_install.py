"""lcx works where it was installed, far from its checkout. These reuse the current environment's libraries."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
CHECKOUT = Path(__file__).parents[1]


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), "--quiet", "--no-deps"], check=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_quick_experiment(source, tmp_path):
    if source == "wheel":
        subprocess.run(["git", "clone", "--quiet", CHECKOUT, "clone"], check=True)
        pip("wheel", "./clone", "--wheel-dir", "dist")
    pip(
        "install", "--target", "site", next(Path("dist").iterdir()) if source == "wheel" else f"git+{CHECKOUT.as_uri()}"
    )
    assert {path.name.partition("-")[0] for path in Path("site").iterdir()} == {"bin", "lcx"}

    Path("elsewhere").mkdir()
    command = [tmp_path / "site/bin/lcx", "+experiment=ltsf/quick", "output_dir=run"]
    subprocess.run(command, cwd="elsewhere", env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}, check=True)
    result = json.loads(Path("elsewhere/run/result.json").read_text())
    assert result["status"] == "finished"
    assert (result["commit"] is None) == (source == "wheel")
    assert list(Path("site/lcx/kernels").rglob("*.nbi")), "the installed copy's kernels must be the ones that ran"
