"""`lcx export` of a model that is no pretrained one."""

import json
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file

import lcx
from lcx.config import overrides
from lcx.config.catalog import Catalog
from lcx.config.compose import compose
from lcx.run import export
from lcx.run.build import Builder
from tests.helpers import TASKS, as_data, hourly, load
from tests.run.guides import own_imports, write_files  # noqa: F401

UNTESTED = "stages=[fit,validate]"
QUICK = {
    "lm": ["model.tie_embeddings=true", "trainer.max_steps=2", "task.eval_lengths=[]"],
    "diffusion": ["trainer.max_steps=2"],  # which is scored with an average of its weights
}


def state_in(stem):
    extra = Path(f"{stem}.extra.json")
    return load_file(f"{stem}.safetensors") | (json.loads(extra.read_text()) if extra.exists() else {})


def rebuilt(folder):
    """An untrained task, from nothing but the export's config and spec."""
    builder = Builder(compose(overrides.parse([f"+experiment={folder}/config.yaml"]), Catalog()))
    return builder.task(builder.data().spec_type(**json.loads(Path(folder, "spec.json").read_text())))


@pytest.mark.parametrize(
    "task", [task if task in QUICK else pytest.param(task, marks=pytest.mark.slow) for task in TASKS]
)
def test_the_scored_weights_load_into_a_new_model(cli, task):
    run = lcx.launch(f"{task}/tiny", [UNTESTED, *QUICK.get(task, [])]).run_dir
    outcome = cli("export", run, "--output=out")
    assert outcome.status == 0, outcome.err
    if Path("out/config.json").exists():  # a model for transformers
        assert task in ("icl", "longqa")
        return
    spec = json.loads(Path("out/spec.json").read_text())
    hashes_of_data = ("marks", "seen", "seen_sketches", "seen_frames", "validated", "validated_questions")
    assert not any(spec.get(key) for key in hashes_of_data)
    new = rebuilt("out")
    module = new.get_submodule(new.scored_model)
    module.load_state_dict(state_in("out/model"))
    saved = load(run, "best")["state_dict"]
    for name, weight in module.state_dict().items():
        torch.testing.assert_close(weight, saved[f"{new.scored_model}.{name}"], rtol=0, atol=0, equal_nan=True)


def test_a_forecaster_keeps_its_trees_its_calibration_and_its_scaling(cli):
    table = hourly(400)
    chosen = ["model=auto", "model.families=[ridge,trees]", *as_data(table), UNTESTED]
    run = lcx.launch("ltsf/tiny", chosen).run_dir
    assert cli("export", run, "--output=out").status == 0
    assert not any(str(Path.cwd()) in file.read_text(errors="ignore") for file in Path("out").iterdir())

    new = rebuilt("out")
    new.load_state_dict({f"model.{name}": each for name, each in state_in("out/model").items()} | state_in("out/task"))
    model = lcx.load(run)
    expected = model.predict(table)
    model.task = new.eval()
    assert model.predict(table).equals(expected)


def test_a_plain_lightning_module_loads_its_own_weights(cli):
    write_files("lightning")
    run = lcx.launch("classify", ["trainer.max_epochs=1", UNTESTED], config_dirs=["mine"]).run_dir
    refused = cli("export", run, "--output=out")
    assert (refused.status, "--trust" in refused.err, Path("out").exists()) == (2, True, False)
    assert cli("export", run, "--output=out", "--config-dir=mine").status == 0

    from digit_classifier import Classifier

    module = Classifier(optimizer=None, width=yaml.safe_load(Path("out/config.yaml").read_text())["model"]["width"])
    module.load_state_dict(load_file("out/model.safetensors"))
    saved = {name.removeprefix("model."): weight for name, weight in load(run, "best")["state_dict"].items()}
    torch.testing.assert_close(module.state_dict(), saved, rtol=0, atol=0)


def test_nothing_is_overwritten_and_a_failure_leaves_nothing(cli, monkeypatch):
    run = lcx.launch("ltsf/tiny", ["model=ridge", UNTESTED, "output_dir=run"]).run_dir
    Path("taken").mkdir()
    Path("taken/notes.txt").write_text("mine")
    Path("empty").mkdir()
    before = set(Path().rglob("*"))
    for options in (["--output=taken"], ["--output=taken/notes.txt"], ["--output=run"], ["--output=new", "--merge"]):
        assert cli("export", run, *options).status == 2

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(export, "_write_module", full_disk)
        for output in ("new", "empty"):
            assert "No space left" in cli("export", run, f"--output={output}").err
    assert (set(Path().rglob("*")), Path("taken/notes.txt").read_text()) == (before, "mine")
    assert cli("export", run, "--output=empty").status == 0
    assert Path("empty/model.safetensors").stat().st_mode == Path("taken/notes.txt").stat().st_mode
