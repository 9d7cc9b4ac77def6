"""Each training option has its effect, or, where it should only save time or memory, has none on the result."""

import shutil
from pathlib import Path

import pytest
import torch

import lcx
from lcx.core.files import atomically
from lcx.core.mixer import Context
from lcx.records.folder import RunFolder
from lcx.run import start
from tests.helpers import TINY, as_data, assert_same_weights, config_of, hourly, job_of, load, scores, slow
from tests.kernels.paths import require_triton


def run(*overrides):
    return lcx.launch("ltsf/tiny", ["stages=[fit,validate]", *overrides])


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return run(f"output_dir={tmp_path_factory.mktemp('plain')}", "tracking.uri=none")


@pytest.mark.parametrize(
    "override",
    [
        *("optimizer.lr=0.01", "trainer.precision=bf16-mixed", "data.batch_size=5", "task.loss=mae", "model.beta=1"),
        *map(slow, ["optimizer.weight_decay=0.5", "optimizer.betas=[0.5,0.9]", "optimizer.warmup=10"]),
        *map(slow, ["optimizer.schedule=constant", "trainer.gradient_clip_val=0.01", "trainer.precision=64-true"]),
        *map(slow, ["attention=mamba", "model.temperature=2", "model.pieces=3", "model.split=block"]),
        *map(slow, ["model.dropout=0", "model.norm=layer"]),
    ],
)
def test_the_option_changes_the_result(plain, override):
    assert run(override).metrics["val/mse"] != plain.metrics["val/mse"]


def test_activation_checkpointing_changes_nothing_but_what_is_stored(plain):
    def stored_bytes(*overrides):
        job, sizes = job_of(TINY, *overrides), []
        with torch.autograd.graph.saved_tensors_hooks(lambda tensor: sizes.append(tensor.nbytes), lambda _: None):
            job.task.training_step(job.data.items("train")[torch.arange(8)], Context())
        return sum(sizes)

    assert_same_weights(run("trainer.activation_checkpointing=true").run_dir, plain.run_dir)
    assert stored_bytes("trainer.activation_checkpointing=true") < stored_bytes() / 2


def test_the_reference_kernels_train_to_the_same_score(plain):
    reference = run("backend=reference")
    assert scores(reference) == pytest.approx(scores(plain), rel=1e-3)
    assert reference.backends == {"attention": ["reference"], "scan": ["reference"]}
    assert plain.backends == {"attention": ["cpu"], "scan": ["cpu"]}


@pytest.mark.slow
def test_the_triton_kernels_follow_the_references_losses():
    def losses(backend):
        small = "data.batch_size=1", "data.targets=[temperature]", "model.heads=1", "data.eval_stride=999"
        result = run(*small, f"backend={backend}", "trainer.max_steps=4", "trainer.log_every_n_steps=1")
        assert result.backends == {"attention": [backend], "scan": [backend]}
        rows, _ = RunFolder(result.run_dir).read_metrics()
        return [row["train/loss"] for row in rows if "train/loss" in row] + [result.metrics["val/mse"]]

    require_triton()
    assert losses("triton") == pytest.approx(losses("reference"), rel=1e-4)


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.parametrize("recompute", [False, True])
def test_a_compiled_model_trains_to_the_same_score(recompute):
    steady = "model.dropout=0", "model.ibf=false", f"trainer.activation_checkpointing={recompute}"
    compiled, eager = run(*steady, "trainer.compile=true"), run(*steady)
    assert scores(compiled) == pytest.approx(scores(eager), rel=1e-3)
    assert compiled.backends == eager.backends


def test_accumulated_batches_equal_one_large_batch():
    small = run(
        "model=dlinear", "data.batch_size=4", "trainer.limit_train_batches=12", "trainer.accumulate_grad_batches=3"
    )
    large = run("model=dlinear", "data.batch_size=12", "trainer.limit_train_batches=4")
    torch.testing.assert_close(load(small.run_dir)["state_dict"], load(large.run_dir)["state_dict"])


def test_max_steps_can_end_a_run_inside_an_epoch():
    result = run("trainer.max_steps=10")
    rows, _ = RunFolder(result.run_dir).read_metrics()
    assert [row["step"] for row in rows if "val/mse" in row] == [7, 10, 11]
    assert (load(result.run_dir)["global_step"], result.metrics["cost/samples_seen"]) == (10, 80)


def test_a_run_out_of_time_is_still_scored(caplog):
    result = run("trainer.max_time=1e-9", "trainer.accumulate_grad_batches=2")
    assert (result.status, result.metrics["cost/steps"], result.metrics["cost/samples_seen"]) == ("finished", 1, 16)
    assert "Time ran out at step 1 of 12" in caplog.text


def test_early_stopping_waits_for_its_patience():
    assert (
        run("trainer.max_epochs=50", "early_stopping.patience=2", "early_stopping.min_delta=9").metrics["cost/steps"]
        == 21
    )


def test_the_best_epoch_is_scored_and_not_the_last():
    result = run("model=dlinear", "optimizer.lr=0.3", "optimizer.warmup=21")
    *epochs, _ = (row["val/mse"] for row in RunFolder(result.run_dir).read_metrics()[0] if "val/mse" in row)
    assert result.metrics["val/mse"] == min(epochs) < epochs[-1]


@pytest.mark.slow
def test_a_finished_run_can_be_given_more_epochs(cli):
    steady = "optimizer.schedule=constant", "optimizer.warmup=0"
    short = run(*steady, "trainer.max_epochs=1")
    assert cli("resume", short.run_dir).status == 0
    assert RunFolder(short.run_dir).read_result() == short
    assert cli("resume", short.run_dir, "trainer.max_epochs=3").status == 0
    assert_same_weights(short.run_dir, run(*steady).run_dir)


def test_a_run_resumed_past_its_new_limit_is_scored_as_it_stands(cli):
    def crash(status):
        if status.done == 4:
            raise ConnectionAbortedError

    with pytest.raises(ConnectionAbortedError):
        start.launch(config_of(TINY, "checkpoint.every_n_steps=1", "output_dir=run"), crash)
    assert cli("resume", "run", "trainer.max_steps=2").status == 0
    last, best = load(Path("run"), "last"), load(Path("run"), "best")
    assert best["global_step"] == last["global_step"] == 3
    assert torch.equal(best["state_dict"]["model.head.weight"], last["state_dict"]["model.head.weight"])


def test_resume_never_retrains_over_a_finished_run(cli, plain):
    folder = RunFolder(shutil.copytree(plain.run_dir, "run"))
    folder.last.unlink()
    best = folder.best.read_bytes()
    assert "nothing to go on from" in cli("resume", folder.path, "trainer.max_epochs=1").err
    assert folder.best.read_bytes() == best


def test_resume_refuses_other_data_or_another_model(cli):
    run_dir = run(*as_data(hourly())).run_dir
    assert "cannot change model.dim" in cli("resume", run_dir, "model.dim=4").err
    as_data(hourly(seed=1))
    assert "The data has changed" in cli("resume", run_dir, "trainer.max_epochs=9").err
    assert RunFolder(run_dir).read_result().status == "finished"


@pytest.mark.parametrize("damage", [lambda whole: whole[:2000], lambda _: b"", lambda _: b"title\n"])
def test_a_damaged_checkpoint_is_named(cli, plain, damage):
    best = RunFolder(shutil.copytree(plain.run_dir, "run")).best
    best.write_bytes(damage(best.read_bytes()))
    outcome = cli("evaluate", best.parents[1])
    assert (outcome.status, "best.ckpt is damaged" in outcome.err) == (2, True)


def test_a_failed_write_leaves_the_old_file():
    def write_half(path):
        with atomically(path) as draft:
            draft.write_text("half")
            raise OSError("disk full")

    Path("last.ckpt").write_text("whole")
    with pytest.raises(OSError, match="disk full"):
        write_half(Path("last.ckpt"))
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"last.ckpt": "whole"}
