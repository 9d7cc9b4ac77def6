"""A stored run keeps its meaning when a key is added, and new runs get the new default."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from lcx.config import migration
from lcx.config.catalog import BUILT_IN, GROUPS, Catalog
from lcx.config.compose import as_in_format, changed_values, compose_in_format, recompose
from lcx.config.overrides import flat_config, flatten, parse
from lcx.config.yaml_files import read_yaml
from lcx.records.folder import RunFolder
from tests.helpers import config_of
from tests.run.guides import write

HERE = Path(__file__).parent


def keys_today(choice):
    node = Catalog().defaults(*choice.split("=")) if choice else read_yaml(BUILT_IN / "config.yaml")
    return {key for key, _ in flatten(node) if not key.startswith("_") and key != "defaults"}


def test_every_key_since_format_1_has_its_former_value():
    for choice, keys in read_yaml(HERE / "keys_of_format_1.yaml").items():
        added = {key for by_choice in migration.ADDED.values() for key in by_choice.get(choice, {})}
        assert keys_today(choice) == {*keys, *added}, f"{choice}: list its new keys in lcx/config/migration.py"


def test_the_migration_names_only_choices_that_exist():
    choices = {migration.RUNNER, *(f"{group}={name}" for group in GROUPS for name in Catalog().files(group))}
    assert all(by_choice.keys() <= choices for by_choice in migration.ADDED.values())


@pytest.mark.parametrize(("stored", "key"), [("lm-seer", "attention"), ("lm-hybrid", "attention.seer")])
def test_a_stored_run_gets_the_former_value_and_its_file_is_left_alone(stored, key):
    folder = RunFolder(HERE / "format_1" / stored)
    assert flat_config(folder.read_config())[f"{key}.lookahead"] == "always"
    as_in_mlflow = {name: str(value) for name, value in flat_config(read_yaml(folder.config_file)).items()}
    assert f"{key}.lookahead" not in as_in_mlflow
    assert migration.migrated_params(as_in_mlflow)[f"{key}.lookahead"] == "always"


def test_a_users_own_file_that_extends_a_built_in_choice_is_migrated_too():
    saved = read_yaml(HERE / "format_1/lm-seer/config.yaml")
    saved["choices"]["attention"] = "my_seer"
    saved["attention"]["_target_"] = Catalog().defaults("attention", "seer")["_target_"]
    Path("config.yaml").write_text(yaml.safe_dump(saved))
    config = recompose(RunFolder(".").read_config(), [], Catalog(), trust=False)
    assert config.components["attention"].options["lookahead"] == "always"


@pytest.mark.parametrize("stored", ["lm-seer", "lm-hybrid"])
def test_a_new_fit_from_a_stored_run_does_not_inherit_its_misleading_scores(stored):
    saved = RunFolder(HERE / "format_1" / stored)
    mixer = saved.read_config()["choices"]["attention"]
    config = flat_config(config_of("+experiment=lm/tiny", f"attention={mixer}", f"init_from={saved.path}").to_tree())
    assert [value for key, value in config.items() if key.endswith(".lookahead")] == ["prefill"]
    assert config["data.skip_repeats"] is True


def test_a_key_of_the_runner_is_migrated(monkeypatch):
    monkeypatch.setattr(migration, "ADDED", {2: {migration.RUNNER: {"optimizer.algorithm": "sgd"}}})
    assert RunFolder(HERE / "format_1/ltsf").read_config()["optimizer"]["algorithm"] == "sgd"  # it predates that key
    assert RunFolder(HERE / "format_1/lm").read_config()["optimizer"]["algorithm"] == "adamw"


def test_a_command_of_an_earlier_format_gets_the_former_value_unless_it_names_the_key():
    def lookahead(earlier_format, *overrides):
        config = as_in_format(config_of("+experiment=lm/tiny", "attention=seer", *overrides), earlier_format)
        return config.components["attention"].options["lookahead"]

    assert [lookahead(1), lookahead(2), lookahead(1, "attention.lookahead=prefill")] == ["always", "prefill", "prefill"]


def test_a_grid_of_an_earlier_format_goes_on_with_the_former_value(cli):
    shutil.copytree(HERE / "format_1/lm-seer", "grid/0")
    outcome = cli("-m", "+experiment=lm/tiny", "attention=seer", "seed=0,1", "output_dir=grid")
    assert (outcome.status, outcome.out.count("done already")) == (0, 1), outcome.err
    assert RunFolder("grid/1").read_config()["attention"]["lookahead"] == "always"


@pytest.mark.slow
def test_a_sweep_of_format_1_goes_on_with_the_defaults_of_any_built_in_experiment_or_task():
    """The file has what release 0.1.0 composed. A difference belongs in lcx/config/former_defaults.py."""
    changed = {}
    for line in (HERE / "configs_of_format_1.jsonl").read_text().splitlines():
        released = json.loads(line)
        today = compose_in_format(parse([released["command"]]), Catalog(), 1)
        if difference := changed_values(migration.migrated(released["config"]), today, ()):
            changed[released["command"]] = difference
    assert changed == {}


def test_a_sweep_of_format_1_keeps_its_model_and_what_its_own_experiment_sets():
    write("mine/experiment/fast.yaml", "# @package _global_\ndefaults: [override /task: pde]\noptimizer: {lr: 0.02}\n")
    config = flat_config(compose_in_format(parse(["+experiment=fast", "model.levels=2"]), Catalog("mine"), 1).to_tree())
    assert [config[key] for key in ("model", "optimizer.lr", "data.batch_size")] == ["unet", 0.02, 32]
