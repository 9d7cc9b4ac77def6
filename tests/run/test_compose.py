from pathlib import Path

import hydra
import pytest
from hydra.core.global_hydra import GlobalHydra

from lcx import UserError
from lcx.config import overrides
from lcx.config.catalog import Catalog
from lcx.config.compose import recompose
from lcx.run.build import Builder
from tests.helpers import TINY, config_of


def options(config, group):
    return config.components[group].options


@pytest.mark.parametrize("experiment", Catalog().files("experiment"))
def test_every_experiment_has_valid_options(experiment):
    own_data = (
        "ltsf/auto",
        "ltsf/best",
        "diffusion/auto",
        "lm/paper_scale",
        "horizon/published",
        "routing/paper_scale",
        "video_qa/paper_scale",
    )
    needed = ["data.path=FILE"] * (experiment in own_data)
    assert Builder(config_of(f"+experiment={experiment}", *needed)).config.name == experiment


def test_an_experiments_values_do_not_reach_a_swapped_component():
    assert options(config_of(TINY, "model=pih"), "model")["dim"] == 8
    assert options(config_of(TINY, "model=itransformer"), "model")["dim"] == 128
    swapped = config_of(TINY, "model=ridge", "data=etth1", "model.penalty=3")
    assert options(swapped, "model") == {"penalty": 3, "center": True, "max_windows": 500_000}
    assert (options(swapped, "data")["eval_stride"], swapped.settings.data.batch_size) == (1, 8)


def test_defaults_that_do_not_apply_are_dropped():
    assert {"attention", "optimizer"} & config_of(TINY, "model=ridge").to_tree().keys() == set()


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["+experiment=ltsf/quik"], "Did you mean ltsf/quick"),
        (["attention=mambo"], "Did you mean mamba"),
        (["modle=ridge"], "Did you mean model"),
        (["trainer.max_epoch=3"], "Did you mean trainer.max_epochs"),
        (["lr=0.1"], "Did you mean optimizer.lr"),
        (["model.dropuot=0"], "Did you mean dropout"),
        (["+model.dropuot=0"], "Did you mean dropout"),
        (["+trainer.max_epoch=3"], "Did you mean max_epochs"),
        (["model.split=blok"], "Did you mean block"),
        (["optimizer.schedule=cosin"], "Did you mean cosine"),
        (["model.dim=0"], "model.dim=0 should be greater than 0"),
        (["task.horizon=soon"], "task.horizon=soon should be a valid integer"),
        (["data.batch_size=-1"], "data.batch_size=-1 should be greater than 0"),
        (["data.targets=load"], r"such as \[load\]"),
        (["trainer.max_time=10:00"], "HH:MM:SS"),
        (["trainer.max_epochs=null"], "needs an end"),
        (["data.path=mine.csv"], "It belongs to data=csv"),
        (["data=csv"], "needs a value for data.path"),
        (["seed=1,2"], "Add -m"),
        (["seed"], "Write key=value"),
        (["seed=${nowhere}"], "nowhere"),
        (
            ["model=ridge", "attention=mamba"],
            "(?s)attention=mamba cannot run with model=ridge.*runs with model=itransformer",
        ),
        (["model=ridge", "attention=dense"], "has to sit in a backbone's slot"),
        (["model=ridge", "model.dim=3"], "model=ridge has no option dim"),
        (["model=ridge", "optimizer.lr=1"], "not trained by gradient"),
        (["trainer.devices=2"], "parallel=single runs on one device"),
        (["backend=triton", "trainer.precision=64"], "backend=triton: .* Use backend=auto"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_mistake_is_named_with_its_remedy(texts, message):
    with pytest.raises(UserError, match=message):
        Builder(config_of(TINY, *texts))


@pytest.mark.parametrize(
    ("text", "read", "expected"),
    [
        ("hydra.run.dir=here", lambda config: config.settings.output_dir, "here"),
        ("output_dir=Läufe (neu)/it's=1", lambda config: config.settings.output_dir, "Läufe (neu)/it's=1"),
        ("output_dir=2024", lambda config: config.settings.output_dir, "2024"),
        ("trainer.max_time=00:01:10:05", lambda config: config.settings.trainer.max_time, 4205),
        ("trainer.max_steps=-1", lambda config: config.settings.trainer.max_steps, None),
        ("trainer.precision=64", lambda config: config.settings.trainer.precision, "64-true"),
        ("trainer={max_epochs:7}", lambda config: config.settings.trainer.max_epochs, 7),
        ("++seed=4", lambda config: config.settings.seed, 4),
        ("task.horizon=${task.lookback}", lambda config: options(config, "task")["horizon"], 48),
        ("data.targets=['a (b)',c]", lambda config: options(config, "data")["targets"], ["a (b)", "c"]),
    ],
)
def test_overrides_as_people_type_them(text, read, expected):
    assert read(config_of(TINY, text)) == expected


def test_a_grid_is_the_product_of_its_keys():
    jobs = overrides.expand(["attention=glob(*)", "seed=range(1,3)", "data.split=[1,2,3]"], Catalog())
    assert [[override.value for override in job] for job in jobs] == [
        [mixer, seed, [1, 2, 3]] for mixer in Catalog().files("attention") for seed in (1, 2)
    ]
    with pytest.raises(UserError, match="at most 10,000 jobs"):
        overrides.expand(["seed=range(0,1000000000000)"], Catalog())


def test_a_saved_config_names_no_built_in_class_and_comes_back_whole():
    config = config_of(TINY, "attention=mamba", "attention.state=4", "trainer.max_time=90")
    assert "lcx." not in config.to_yaml()
    assert recompose(config.to_tree(), [], Catalog(), trust=False).to_tree() == config.to_tree()


def test_a_saved_config_gets_defaults_for_keys_that_came_later():
    saved = config_of(TINY).to_tree()
    del saved["model"]["norm"], saved["trainer"]["compile"], saved["checkpoint"]
    assert recompose(saved, [], Catalog(), trust=False).to_tree() == config_of(TINY).to_tree()


def test_a_saved_config_cannot_read_the_environment():
    saved = config_of(TINY).to_tree()
    saved["tracking"]["experiment"] = "${oc.env:HOME}"
    assert recompose(saved, [], Catalog(), trust=False).settings.tracking.experiment == "${oc.env:HOME}"


def test_composing_leaves_a_callers_hydra_in_place(tmp_path):
    Path("theirs.yaml").write_text("answer: 42")
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        config_of(TINY)
        assert hydra.compose("theirs").answer == 42
    assert not GlobalHydra.instance().is_initialized()


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("experiment/mine.yaml", "seed: 1", "must begin with the line"),
        ("experiment/mine.yaml", "# @package _global_\nseed: [1", "not valid YAML"),
        ("experiment/mine.yaml", "# @package _global_\ntrainer: {max_epoch: 1}", "Did you mean max_epochs"),
        ("experiment/mine.yaml", "# @package _global_\nmodel: ridge", "override /model: ridge"),
        ("experiment/mine.yaml", "# @package _global_\ndefaults: [override /model: rigde]", "rigde"),
        ("experiment/mine.yaml", "# @package _global_\nseed: 1\nseed: 2", "duplicate key seed"),
        ("experiment/mine.yaml", "# @package _global_\n[1, 2]", "must hold keys and values"),
        ("experiment/mine.yaml", "# @package _global_\ntrainer: {max_time: 10:00}", "HH:MM:SS"),
        ("experiment/ltsf/quick.yaml", "", "defined by both"),
    ],
)
def test_a_mistake_in_a_users_file_is_named(file, text, message):
    Path(file).parent.mkdir(parents=True)
    Path(file).write_text(text)
    with pytest.raises(UserError, match=message):
        config_of("+experiment=mine", config_dirs=["."])


@pytest.mark.parametrize(
    ("task", "option", "setting"),
    [("diffusion", "task.beta=0.3", "task.objective=plain"), ("icl", "task.rounds=3", "task.method=auto")],
)
def test_an_option_that_a_default_makes_idle_is_refused_unless_that_setting_is_typed(task, option, setting):
    with pytest.raises(UserError, match=f"would do nothing under {setting}"):
        Builder(config_of(f"task={task}", option))
    assert Builder(config_of(f"task={task}", option, setting)).config.name == task
