"""What a run computes in on a GPU, and that the caller's flags come back."""

import pytest
import torch
from torch import nn
from torch.backends import cudnn

import lcx
from lcx.core.arithmetic import Arithmetic
from lcx.core.errors import Diverged
from lcx.records.folder import RunFolder
from lcx.run import start
from tests.gpu.steps import SHORT
from tests.helpers import ON_CPU, config_of, load

LM = ("data.eval_tokens=128", "task.probes=1")


def flags():
    return {
        "products": torch.backends.cuda.matmul.fp32_precision,
        "convolutions": cudnn.conv.fp32_precision,
        "fixed convolutions": cudnn.deterministic and not cudnn.benchmark,
        "deterministic": torch.are_deterministic_algorithms_enabled(),
    }


@pytest.fixture
def passes():
    """What the linear layers on the GPU have computed in: by "forward", "backward" and "scoring", a set of states."""
    seen = {"forward": set(), "backward": set(), "scoring": set()}

    def note(name, output):
        now = flags()
        number_format = "tf32" if now["products"] == "tf32" else str(output.dtype).removeprefix("torch.")
        assert (now["convolutions"] == "tf32") == (number_format == "tf32")
        seen[name].add((number_format, now["fixed convolutions"], now["deterministic"]))

    def hook(module, inputs, output):
        if isinstance(module, nn.Linear) and output.is_cuda:
            note("forward" if output.requires_grad else "scoring", output)
            if output.requires_grad:
                output.register_hook(lambda gradient: note("backward", gradient))

    with nn.modules.module.register_module_forward_hook(hook):
        yield seen


@pytest.mark.parametrize(
    ("run", "card", "training", "scoring"),
    [
        (["lm/tiny", *LM], "h100", "bfloat16", "float32"),
        (["lm/tiny", *LM], "t4", "float32", "float32"),
        (["lm/tiny", *LM, "trainer.precision=32-true"], "h100", "float32", "float32"),
        (["lm/tiny", *LM, "trainer.precision=16-mixed", "trainer.gradient_clip_val=1"], "t4", "float16", "float16"),
        (["ltsf/tiny", "model=dlinear"], "h100", "tf32", "float32"),
        (["ltsf/tiny", "model=dlinear", "trainer.precision=tf32"], "h100", "tf32", "tf32"),
        (["ltsf/tiny", "model=dlinear", "trainer.precision=bf16-mixed"], "h100", "bfloat16", "bfloat16"),
    ],
)
def test_a_run_trains_scores_and_predicts_in_the_formats_that_it_records(request, passes, run, card, training, scoring):
    if card == "t4":
        request.getfixturevalue("t4")
    before = flags()
    result = lcx.launch(run[0], [*SHORT, *run[1:]])
    assert (result.hardware["training"], result.hardware["scoring"]) == (training, scoring)
    assert passes["forward"] == passes["backward"] == {(training, True, True)}
    assert passes["scoring"] == {(scoring, True, False)}
    passes["scoring"].clear()
    lcx.load(result).predict("The" if run[0] == "lm/tiny" else None)
    assert passes["scoring"] == {(scoring, True, False)}
    assert flags() == before


def test_determinism_can_be_left_off(passes):
    lcx.launch("ltsf/tiny", [*SHORT, "model=dlinear", "trainer.deterministic=false"])
    assert passes["backward"] == {("tf32", False, False)}


@pytest.mark.parametrize("by", ["older flags", "newer flags"])
def test_a_callers_own_flags_come_back_after_an_error(by):
    arithmetic = Arithmetic.choose("32-true", "float32", torch.device("cuda"), deterministic=True)
    with arithmetic.scoring_flags():  # which puts back what this test sets
        cudnn.benchmark = True
        if by == "older flags":
            torch.set_float32_matmul_precision("medium")
        else:
            torch.backends.cuda.matmul.fp32_precision = cudnn.conv.fp32_precision = "tf32"
        before = flags()
        with pytest.raises(ZeroDivisionError), arithmetic.training_flags():
            1 / (torch.get_float32_matmul_precision() != "highest")
        assert flags() == before
        assert by == "newer flags" or torch.get_float32_matmul_precision() == "medium"


def test_a_run_resumes_on_another_device_with_that_devices_optimiser(cli):
    lcx.launch("ltsf/tiny", ["model=dlinear", "trainer.max_epochs=1", ON_CPU, "output_dir=run"])
    for epochs, accelerator in ((2, "cuda"), (3, "cpu")):
        outcome = cli("resume", "run", f"trainer.max_epochs={epochs}", f"trainer.accelerator={accelerator}")
        assert outcome.status == 0, outcome.err
        groups = load(RunFolder("run").path)["optimizer"]["param_groups"]
        assert {bool(group["fused"]) for group in groups} == {accelerator == "cuda"}
    assert RunFolder("run").read_result().hardware["training"] == "float32, then tf32, then float32"


def test_the_curves_are_those_of_the_cpu_though_the_losses_are_read_late():
    overrides = ["model=dlinear", "trainer.log_every_n_steps=3", "trainer.accumulate_grad_batches=2"]
    runs = (lcx.launch("ltsf/tiny", [*overrides, f"trainer.accelerator={each}"]) for each in ("cuda", "cpu"))
    late, at_once = (
        [row["train/loss"] for row in RunFolder(run.run_dir).read_metrics()[0] if "train/loss" in row] for run in runs
    )
    assert len(late) > 1
    assert late == pytest.approx(at_once, rel=1e-4)


def test_divergence_names_its_step_and_spoils_no_checkpoint():
    overrides = ["+experiment=ltsf/tiny", "model=dlinear", "optimizer.lr=1e30", "trainer.log_every_n_steps=100"]
    messages = []
    for accelerator in ("cuda", "cpu"):
        more = [f"trainer.accelerator={accelerator}", f"output_dir={accelerator}", "checkpoint.every_n_steps=4"]
        with pytest.raises(Diverged, match="at step") as raised:
            start.launch(config_of(*overrides, *more))
        messages.append(str(raised.value))
        assert not RunFolder(accelerator).last.exists()
    assert messages[0] == messages[1]
