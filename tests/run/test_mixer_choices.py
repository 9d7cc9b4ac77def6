"""Mixers as the runner builds them: in another task, as hybrids, and on top of a saved run."""

from pathlib import Path

import pytest
import torch

import lcx
from lcx.config.catalog import Catalog
from lcx.core.errors import UserError
from lcx.core.mixer import Context
from lcx.records.folder import RunFolder
from lcx.run import start
from tests.helpers import assert_same_weights, config_of, job_of, load

LM = "+experiment=lm/tiny"


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in Catalog().files("attention") if name != "dense"])
def test_every_mixer_is_more_than_dense_attention_in_the_quick_forecaster(name):
    """It gets dense attention's weights wherever they fit, so that only the method can make a difference."""
    dense, other = (job_of("+experiment=ltsf/quick", f"attention={choice}") for choice in ("dense", name))
    own = other.task.state_dict()
    other.task.load_state_dict(
        {
            k: v
            for k, v in dense.task.state_dict().items()
            if k.startswith("model.") and k in own and own[k].shape == v.shape
        },
        strict=False,
    )
    batch = dense.data.items("train")[torch.arange(2)]
    other.task.training_step(batch, Context()).backward()
    assert all(weight.grad.isfinite().all() for weight in other.task.parameters())
    dense.task.training_step(batch, Context())
    assert not torch.allclose(other.task.eval()(batch, Context()), dense.task.eval()(batch, Context()), atol=1e-3)


def mixers_of(job):
    return [type(layer.mixer).__name__ for layer in job.task.model.layers]


def test_a_pattern_repeats_and_its_members_take_options(cli):
    hybrid = [
        "attention=hybrid",
        "attention.window.window=5",
        "attention.pattern=[mamba,mamba,window]",
        "model.layers=4",
    ]
    job = job_of(LM, *hybrid)
    assert mixers_of(job) == ["Mamba", "Mamba", "Window", "Mamba"]
    assert job.task.model.layers[2].mixer.reach == 5
    assert mixers_of(job_of(LM, "attention=hybrid", "attention={pattern:[window,dense]}")) == ["Window", "Dense"]

    result = lcx.launch("lm/tiny", [*hybrid, "trainer.max_steps=2"])
    saved = RunFolder(result.run_dir).read_config()["attention"]
    assert (saved["window"]["window"], saved["mamba"]) == (5, {"state": 16, "conv": 4, "expand": 2, "stretch": "auto"})
    assert cli("evaluate", result.run_dir, "output_dir=again").status == 0
    assert RunFolder("again").read_result().metrics["test/loss"] == result.metrics["test/loss"]


@pytest.mark.slow
def test_a_hybrid_can_be_a_file_of_its_own(cli):
    Path("mine/attention").mkdir(parents=True)
    Path("mine/attention/jamba.yaml").write_text("pattern: [mamba2, dense]\ndense: {positions: none}\n")
    job = start.check(config_of(LM, "attention=jamba", config_dirs=["mine"]))
    assert mixers_of(job) == ["Mamba2", "Dense"]
    assert job.task.model.layers[1].mixer.order.scheme == "none"
    assert cli("-cd", "mine", LM, "attention=jamba", "trainer.max_steps=1", "output_dir=run").status == 0
    assert cli("evaluate", "run", "attention.pattern=[mamba2,window]", "stages=[validate]").status == 0


def test_a_strangers_hybrid_builds_no_class_of_its_own(cli):
    folder = RunFolder(lcx.launch("lm/tiny", ["attention=hybrid", "trainer.max_steps=1"]).run_dir)
    folder.config_file.write_text(
        folder.config_file.read_text().replace("  mamba:\n", "  mamba:\n    _target_: stranger.Mixer\n")
    )
    assert "--trust" in cli("evaluate", folder.path).err


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["attention=hybrid", "attention.pattern=[mamba,dens]"], "Did you mean dense"),
        (["attention=hybrid", "attention.pattern=mamba"], "must be a list"),
        (["attention=hybrid", "attention.pattern=[hybrid]"], "a hybrid itself"),
        (["attention=hybrid", "attention.pattern=[mamba,mamba,dense]"], "3 entries, but the model has only 2"),
        (["attention=hybrid", "attention.mamba.state=0"], "attention.mamba.state=0 should be greater"),
        (["attention=hybrid", "+attention.window.sinks=1"], "attention.window"),
        (["attention=hybrid", "attention.positions=alibi"], "Did you mean attention.dense.positions"),
        (["attention=seer", "attention.select=local", "attention.threshold=0.1"], "no scores for a threshold"),
        (["attention.positions=prope"], "Did you mean p_rope"),
        (["attention=seer", "attention.distill=true"], "Add init_from=RUN_DIR"),
        (["init_from=nowhere"], "not a run folder"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_mistake_is_named(overrides, message):
    with pytest.raises(UserError, match=message):
        job_of(LM, *overrides)


@pytest.fixture(scope="module", params=["lm", "ltsf"])
def teacher(request, tmp_path_factory):
    options = {"output_dir": tmp_path_factory.mktemp("teacher"), "attention.positions": "alibi", "model.dim": 12}
    return lcx.launch(f"{request.param}/tiny", options | {"stages": ["fit", "validate"]})


def test_distilling_trains_the_gates_alone_on_the_saved_model(teacher):
    steps = [f"init_from={teacher.run_dir}", "trainer.max_steps=4", "stages=[fit,validate]"]
    student = lcx.launch("lm/seer_distill", [*steps, "attention.sparsity=0"])
    before, after = (load(run.run_dir, "best")["state_dict"] for run in (teacher, student))
    torch.testing.assert_close(
        {k: after[k] for k in before if "model" in k}, {k: v for k, v in before.items() if "model" in k}, rtol=0, atol=0
    )
    fresh = job_of("+experiment=lm/seer_distill", *steps).task.state_dict()
    gates = after.keys() - before.keys()
    assert gates
    assert all(".gate." in name and not torch.equal(after[name], fresh[name]) for name in gates)
    score = f"val/{teacher.headline[0]}"
    assert student.metrics[score] == pytest.approx(teacher.metrics[score], rel=1e-5)
    assert (student.metrics["val/sparsity"], student.metrics["val/attention_mass"]) == pytest.approx((0, 1))


def test_a_run_that_dies_before_its_first_checkpoint_starts_from_the_saved_run_again(teacher):
    def crash(status):
        if status.stage == "training":
            raise ConnectionAbortedError

    steps = [f"init_from={teacher.run_dir}", "trainer.max_steps=3", "stages=[fit,validate]"]
    with pytest.raises(ConnectionAbortedError):
        start.launch(config_of("+experiment=lm/seer_distill", *steps, "output_dir=broken"), crash)
    resumed = start.resume("broken", [], Catalog(), trust=False)
    assert_same_weights(resumed.run_dir, lcx.launch("lm/seer_distill", steps).run_dir)


def test_weights_that_do_not_fit_are_refused(teacher):
    with pytest.raises(UserError, match="has no place"):
        job_of(f"init_from={teacher.run_dir}", "attention=mamba")
    with pytest.raises(UserError, match="which cannot be changed"):
        job_of("+experiment=icl/tiny", f"init_from={teacher.run_dir}")


def test_a_saved_mixers_rules_carry_over_or_the_run_is_refused():
    saved = ["attention=hybrid", "attention.pattern=[window,dense]", "attention.window.window=3"]
    run = lcx.launch("lm/tiny", [*saved, "attention.dense.positions=alibi", "trainer.max_steps=1"]).run_dir
    gated = ["attention=hybrid", "attention.pattern=[window,seer]", "attention.seer.distill=true"]
    first, second = (layer.mixer for layer in job_of(LM, f"init_from={run}", *gated).task.model.layers)
    assert (first.reach, first.order.scheme, second.order.scheme) == (3, "rope", "alibi")
    with pytest.raises(UserError, match="trained with window where this run has seer"):
        job_of("+experiment=lm/seer_distill", f"init_from={run}")
    with pytest.raises(UserError, match="has no place"):
        job_of(LM, f"init_from={run}", "attention=hybrid", "model.tie_embeddings=true")
