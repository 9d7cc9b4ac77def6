"""A user's own mixer, in a folder of their own or in an installed package."""

import os
import re
import sys
from pathlib import Path

import pytest

from lcx.records.folder import RunFolder
from tests.helpers import TINY, load, spawn

SOURCE = """
from torch import nn

class Pool(nn.Module):
    def __init__(self, dim, heads, causal, layer, gain: float):
        super().__init__()
        self.gain, self.project = gain, nn.Linear(dim, dim)

    def forward(self, x, ctx):
        return self.gain * self.project(x.cumsum(1))
"""
CONFIG = "_target_: {}.Pool\n_about_: {{summary: Running sums, offers: [causal]}}\ngain: 0.1\n"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.fixture(autouse=True)
def _forget_the_users_module(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("my_pool", None)


def test_a_mixer_in_a_config_dir_trains_and_reopens_only_with_consent(cli):
    write({"mine/my_pool.py": SOURCE, "mine/attention/pool.yaml": CONFIG.format("my_pool")})
    assert cli("--config-dir", "mine", TINY, "attention=pool", "output_dir=first").status == 0
    assert any(".backward.project" in name for name in load(Path("first"))["state_dict"])
    assert (
        "attention.gain=much should be a valid number"
        in cli("-cd", "mine", TINY, "attention=pool", "attention.gain=much").err
    )

    assert cli("evaluate", "first").status == 2
    assert cli("evaluate", "first", "--trust", "output_dir=trusted").status == 0
    write({"mine/my_pool.py": SOURCE + "# edited\n"})
    assert cli("evaluate", "first", "--config-dir", "mine", "output_dir=edited").status == 0
    first, trusted, edited = (RunFolder(name).read_result() for name in ("first", "trusted", "edited"))
    assert first.metrics["test/mse"] == trusted.metrics["test/mse"] == edited.metrics["test/mse"]
    assert trusted.config_hash != edited.config_hash


@pytest.mark.slow
def test_an_installed_plugin_is_listed_and_trusted():
    write(
        {
            "site/pools/__init__.py": SOURCE,
            "site/pools/conf/attention/pool.yaml": CONFIG.format("pools"),
            "site/pools-1.dist-info/METADATA": "Name: pools\nVersion: 1\n",
            "site/pools-1.dist-info/entry_points.txt": "[lcx.plugins]\npools = pools.conf\n",
        }
    )

    def succeed(*arguments):
        with spawn(*arguments, env=os.environ | {"PYTHONPATH": str(Path("site").absolute())}) as process:
            out, err = process.communicate()
        assert process.returncode == 0, err
        return out

    assert "Running sums" in succeed("list", "attention")
    succeed(TINY, "attention=pool", "output_dir=run", "stages=[fit,validate]")
    assert "Wrote" in succeed("predict", "run", "--output", "out.csv")


def test_the_manuals_mixer_trains_and_continues_a_prompt(cli):
    manual = (Path(__file__).parents[2] / "docs/extending/mixer.md").read_text()
    write({name: code for code, name in re.findall(r"```\w+\n(# (mine/\S+)\n.*?)```", manual, re.DOTALL)})
    assert cli("-cd", "mine", "+experiment=lm/tiny", "attention=running_mean", "output_dir=run").status == 0
    assert RunFolder("run").read_result().metrics["cost/state_bytes_at_80"] == 2 * 80 * 16 * 4  # each layer's inputs
    assert cli("predict", "run", "-cd", "mine", "--output", "out.txt").status == 0
