"""Every task runs, resumes and predicts on a GPU, and its training steps never make the host wait."""

from contextlib import suppress
from pathlib import Path

import pytest
import torch

import lcx
from lcx.core.scorer import Scorer
from lcx.records.folder import RunFolder
from lcx.run import stages, start
from tests.gpu.steps import LOGGING, SHORT, assert_no_waits, counted_run
from tests.helpers import TASKS, assert_same_weights, config_of, load, scores
from tests.run.inputs import assert_written, input_for, output_for

BRIEF = ("trainer.max_epochs=2", "trainer.limit_train_batches=4", "checkpoint.every_n_steps=5", "tracking.uri=none")


@pytest.fixture(scope="module", params=TASKS)
def task(request):
    return request.param


@pytest.fixture(scope="module")
def finished(task, tmp_path_factory):
    """A whole run, whose figures are made but not rendered."""

    def make_exhibits(scorer: Scorer, folder):
        scorer.figures()
        scorer.tables()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stages, "_save_exhibits", make_exhibits)
        return counted_run(f"+experiment={task}/tiny", *BRIEF, f"output_dir={tmp_path_factory.mktemp(task)}")


def test_a_run_names_its_card_and_keeps_its_best_weights_on_the_host(finished):
    assert finished.result.status == "finished"
    assert finished.result.hardware["device"] == "Simulated H100"
    assert not any("cpu" in used for used in finished.result.backends.values())
    state = load(finished.result.run_dir, "best")["state_dict"]
    assert not any(isinstance(each, torch.Tensor) and each.is_cuda for each in state.values())


def test_a_training_step_makes_the_host_wait_for_nothing(task, finished):
    if config_of(f"+experiment={task}/tiny").trains_by_gradient:
        assert_no_waits(finished.step)
        assert any(name.startswith("_fused_adam") for name in finished.step.kernels)
    else:
        assert finished.step is None


def test_a_run_that_crashes_resumes_to_the_same_weights_and_curves(task, finished):
    crashes = [("training", 6) if finished.step else ("scoring val", 1)]

    def crash_once(status):
        if status[:2] in crashes:
            crashes.clear()
            raise ConnectionAbortedError

    config = config_of(f"+experiment={task}/tiny", *BRIEF, LOGGING, "output_dir=broken")
    with suppress(ConnectionAbortedError):
        start.carry_on(config, crash_once)
    assert RunFolder("broken").read_result().status == "failed"
    resumed = start.carry_on(config, crash_once)
    assert_same_weights(resumed.run_dir, finished.result.run_dir, "best")
    assert scores(resumed) == scores(finished.result)
    assert resumed.hardware == finished.result.hardware


def test_the_command_and_python_predict_alike(cli, task, finished):
    given, arguments = input_for(task)
    outcome = cli("predict", finished.result.run_dir, *arguments, "--output", output_for(task))
    assert outcome.status == 0, outcome.err
    model = lcx.load(finished.result)
    assert model.device.type == "cuda"
    assert_written(model.predict(given), Path(output_for(task)))


def test_a_run_predicts_in_bfloat16_too(task, finished):
    given, _ = input_for(task)
    assert len(lcx.load(finished.result, {"trainer.precision": "bf16-mixed"}).predict(given)) > 0


@pytest.mark.parametrize(
    "choices",
    [
        "ltsf/tiny model=patchtst model.quantiles=true",
        "ltsf/tiny model=dlinear",
        "ltsf/tiny model=itransformer",
        "pde/tiny model=fno",
        "pde/tiny task.pushforward=1 trainer.accumulate_grad_batches=2 trainer.limit_train_batches=8",
        "diffusion/tiny task.objective=cbdm",
        "diffusion/tiny task.networks=separate",
        "diffusion/tiny model=patch_mlp model.dim=16 task.target=image",
        "diffusion/tiny model=dit model.dim=16 model.heads=2 model.layers=1",
        "diffusion/tiny model=unet model.widths=[8,16] model.layers=1",
        "lm/tiny trainer.gradient_clip_val=1 trainer.activation_checkpointing=true",
        "lm/tiny model=pretrained model.name=toy model.frozen=false",
    ],
)
def test_other_models_and_objectives_make_the_host_wait_for_nothing(choices):
    experiment, *overrides = choices.split()
    short = [each for each in SHORT if each.partition("=")[0] not in choices]
    assert_no_waits(counted_run(f"+experiment={experiment}", *short, *overrides).step)


def test_forecastings_figures_are_drawn_on_the_gpu():
    pytest.importorskip("triton")
    result = lcx.launch("ltsf/tiny", ["backend=triton", "model=patchtst", "trainer.max_steps=2"])
    assert result.backends == {"attention": ["triton"]}
    assert [*RunFolder(result.run_dir).figures.glob("*.png")]


@pytest.mark.parametrize("model", ["ridge", "quantile_mlp model.steps=5", "dlinear"])
def test_a_backtest_refits_beside_a_model_that_is_on_the_gpu(model):
    backtest = ["data.test_windows=2", "task.refit_every=1", "trainer.max_steps=2"]
    on_gpu, on_cpu = (
        lcx.launch("ltsf/tiny", [*f"model={model}".split(), *backtest, f"trainer.accelerator={accelerator}"])
        for accelerator in ("cuda", "cpu")
    )
    assert scores(on_gpu) == pytest.approx(scores(on_cpu), rel=1e-3)
