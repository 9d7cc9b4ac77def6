"""A value means the same wherever it is written, and text stays as it was typed."""

import codecs
import shlex
from pathlib import Path

import pytest
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from lcx.config import overrides
from lcx.config.catalog import BUILT_IN, Catalog
from lcx.config.compose import compose
from lcx.config.override_grammar import to_paste
from lcx.config.scalars import plain, read_scalar
from lcx.config.yaml_files import read_user_yaml, read_yaml
from lcx.run.build import Builder
from lcx.sweep.plan import read_plan
from tests.helpers import TINY, config_of

HEAD = "# @package _global_\n"
LOOKALIKES = ["1.10", "1e5", "007", "2024_01", "+5", "1.", "0x1F", "1:30", "2024-01-05", "True", "no", "NaN", "Inf"]
CSV = ["data=csv", "data.path=table.csv"]


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())


def experiment(text, *typed):
    write("mine/experiment/mine.yaml", text)
    return config_of("+experiment=mine", *typed, config_dirs=["mine"])


def texts_of(config):
    data = Builder(config).options["data"]
    return [config.settings.tracking.experiment, Path(data["path"]).name, data["sheet"], *data["targets"]]


@pytest.mark.parametrize("text", LOOKALIKES)
def test_text_stays_as_typed_on_the_command_line_in_a_file_and_once_saved(text):
    keys = ["output_dir", "tracking.experiment", "data.path", "data.sheet"]
    typed = config_of("data=csv", *(f"{key}={text}" for key in keys), f"data.targets=[{text},null]")
    written = experiment(
        f"{HEAD}defaults: [override /data: csv]\noutput_dir: {text}\ntracking:\n  experiment: {text}\n"
        f"data:\n  path: {text}\n  sheet: {text}\n  targets:\n  - {text}\n  - null\n"
    )
    write("saved.yaml", typed.to_yaml())
    assert typed.settings.output_dir == written.settings.output_dir == text
    for config in (typed, written, config_of("+experiment=saved.yaml")):
        assert texts_of(config) == [text, text, text, text, "null"]


def test_a_run_is_written_to_and_started_from_the_folder_that_was_typed(cli):
    assert cli(TINY, "trainer.max_steps=1", "tracking.uri=none", "output_dir=1.10").status == 0
    assert not Path("1.1").exists()
    assert config_of(TINY, "init_from=1.10").settings.init_from == str(Path("1.10").absolute())


@pytest.mark.parametrize("values", ["1.10,1.1", "choice(1.10,1.1)", "sort(1.10,1.1)", "str(1.10,1.1)"])
def test_a_grid_keeps_text_and_numbers_apart(values):
    jobs = overrides.expand([*CSV, f"data.sheet={values}", "optimizer.lr=sort(1e-2,1e-3,0.5,reverse=false)"], Catalog())
    configs = [compose(job, Catalog()) for job in jobs]
    assert [(config.components["data"].options["sheet"], config.settings.optimizer.lr) for config in configs] == [
        (sheet, rate) for sheet in ("1.10", "1.1" if "str" in values else 1.1) for rate in (0.001, 0.01, 0.5)
    ]


def test_numbers_booleans_and_null_are_saved_as_such_however_they_are_spelt():
    typed = ["seed=1_0", "optimizer.lr=3e-4", "model.dropout=0.10", "model.ibf=no", "output_dir=NULL"]
    text = "seed: 1_0\noptimizer: {lr: 3e-4}\nmodel: {dropout: 0.10, ibf: no}\noutput_dir: NULL\n"
    written = experiment(f"{HEAD}defaults: [override /model: pih]\n{text}")
    for config in (config_of("model=pih", *typed), written):
        saved = yaml.safe_load(config.to_yaml())
        assert (saved["seed"], saved["optimizer"]["lr"], saved["output_dir"]) == (10, 0.0003, None)
        assert (saved["model"]["dropout"], saved["model"]["ibf"]) == (0.1, False)


def test_a_hubs_revision_and_an_option_of_sbatch_are_text():
    model = config_of("task=lm", "model=pretrained", "model.name=org/name", "model.revision=1e5").components["model"]
    launcher = config_of(TINY, "launcher=slurm", "+launcher.sbatch={comment:1.10,hold:true}").components["launcher"]
    assert (model.options["revision"], launcher.options["sbatch"]) == ("1e5", {"comment": "1.10", "hold": True})


def test_a_users_component_says_by_its_signature_what_is_text():
    write(
        "mine/typed_mixer.py",
        "class Mixer:\n    def __init__(self, tag: str, rate: float, names: dict[str, str], bare='', plain=0.0): ...\n",
    )
    write(
        "mine/attention/own.yaml",
        "{_target_: typed_mixer.Mixer, tag: 1.10, rate: 1.10, names: {1.10: no}, bare: 1.10, plain: 1.10}",
    )
    expected = {"tag": "1.10", "rate": 1.1, "names": {"1.10": "no"}, "bare": "1.10", "plain": 1.1}
    assert config_of(TINY, "attention=own", config_dirs=["mine"]).components["attention"].options == expected
    typed = ["attention=hybrid", "attention.pattern=[own]", "attention.own.tag=2.50", "attention.own.rate=2.50"]
    member = config_of(TINY, *typed, config_dirs=["mine"]).components["attention"].members["own"]
    assert member.options == expected | {"tag": "2.50", "rate": 2.5}


@pytest.mark.parametrize(("text", "seconds"), [("1:00:00:00", 86_400), ("1:30:00", 5400), ("010", 10)])
def test_a_duration_is_the_same_in_every_file_and_on_the_command_line(text, seconds):
    write("sweep.yaml", f"experiment: ltsf/tiny\nobjective: {{val/mse: minimize}}\nmax_time: {text}\nspace: {{a: 1}}")
    write("saved.yaml", config_of(TINY).to_yaml().replace("max_time: null", f"max_time: {text}"))
    configs = [
        config_of(TINY, f"trainer.max_time={text}"),
        experiment(f"{HEAD}trainer:\n  max_time: {text}"),
        config_of("+experiment=saved.yaml"),
    ]
    assert [config.settings.trainer.max_time for config in configs] == [seconds] * 3
    assert read_plan("sweep.yaml", [], Catalog()).file.max_time == seconds


def test_a_sweep_keeps_text_and_numbers_apart():
    write(
        "sweep.yaml",
        """
experiment: ltsf/tiny
objective: {val/mse: minimize}
sampler: grid
overrides: {tracking.experiment: 1.10, trainer.max_time: 1:00:00:00, model.dropout: 0.10}
space:
  optimizer.lr: [1e-3, 1.0e-2]
  optimizer.weight_decay: {low: 0.0, high: 1e-1, step: 5e-2}
  data:
    choices:
      etth1: null
      csv:
        data.targets: [[01, 1.10], [no]]
        data.sheet: {choices: {1.10: null, 1e5: {model.dim: [1_6]}}}
""",
    )
    plan = read_plan("sweep.yaml", [], Catalog())
    rate, decay, data = plan.studies[0].space
    targets, sheet = data.spaces[1]
    assert [override.value for override in plan.overrides[1:]] == ["1.10", "1:00:00:00", 0.1]
    assert (rate.values, decay.high, decay.step) == ([0.001, 0.01], 0.1, 0.05)
    assert (targets.values, sheet.values) == ([["01", "1.10"], ["no"]], ["1.10", "1e5"])
    assert sheet.spaces[1][0].values == [16]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.text("0123456789_.eE+-", min_size=1, max_size=6) | st.sampled_from(["inf", "-Inf", "NAN", "TRUE", "Null"]))
def test_a_file_reads_a_value_as_hydras_grammar_does(text):
    expected = OverridesParser.create().parse_override(f"key={text}").value()
    assert repr(plain(read_scalar(text))) == repr(expected)


SCALARS = st.sampled_from(LOOKALIKES) | st.text(max_size=5) | st.integers() | st.floats() | st.booleans() | st.none()


@pytest.mark.slow
def test_what_was_saved_opens_with_the_values_that_were_saved():
    @settings(derandomize=True, max_examples=100, deadline=None, database=None)
    @given(st.lists(SCALARS))
    def check(values):
        write("saved.yaml", yaml.safe_dump(values, allow_unicode=True))
        assert repr(read_yaml(Path("saved.yaml"))) == repr(yaml.safe_load(Path("saved.yaml").read_bytes()))

    check()


def test_the_built_in_files_mean_to_hydra_what_they_would_as_a_users():
    for path in BUILT_IN.rglob("*.yaml"):
        assert plain(read_user_yaml(path)) == OmegaConf.to_container(OmegaConf.load(path)), path


BODY = "defaults:\n  - override /model: pih\nseed: 3\ntracking: {experiment: Läufe}\n"
SAVED_AS = {
    "dashes": f"---\n{HEAD}{BODY}",
    "dashes below": f"{HEAD}---\n{BODY}...\n",
    "a directive": f"%YAML 1.1\n--- {HEAD}{BODY}",
    "comments": f"# {'A long note. ' * 60}\n\n# @author A. N. Other\n#@package _global_  # needed\n{BODY}",
    "a BOM": codecs.BOM_UTF8 + f"{HEAD}{BODY}".encode(),
    "CRLF": f"---\n{HEAD}{BODY}".replace("\n", "\r\n"),
    "UTF-16": f"{HEAD}{BODY}".encode("utf-16"),
    "Hydra's own keys": f"{HEAD}{BODY}hydra:\n  job: {{chdir: false}}\n  run:\n    dir: out/${{now:%Y}}\n",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_an_experiment_runs_however_its_file_was_saved(form):
    assert experiment(SAVED_AS[form]).to_tree() == experiment(HEAD + BODY).to_tree()


@pytest.mark.parametrize("folder", ["50%20off", "${seed} it's, [here]"])
def test_a_config_dir_may_have_any_name(folder):
    write(f"{folder}/experiment/1.10.yaml", f"{HEAD}seed: 3")
    assert config_of("+experiment=1.10", config_dirs=[folder]).settings.seed == 3


@pytest.mark.parametrize("text", ["runs/a", "1.10", "null", "my runs/it's, (new) $HOME", "a\\", "Läufe"])
def test_a_printed_override_reads_back_as_its_text_through_a_shell(text):
    (override,) = overrides.parse(shlex.split(to_paste("output_dir", text)))
    assert override.value == text
