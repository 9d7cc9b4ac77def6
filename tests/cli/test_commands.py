import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import lcx
from lcx.records.folder import RunFolder
from tests.helpers import TINY, as_data, hourly


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--help"], "resume"),
        ([], "usage"),
        (["--version"], lcx.__version__),
        (["list"], "model=pih"),
        (["list", "sweep"], "ltsf/pih"),
        (["list", "matrix"], "mamba"),
    ],
)
def test_the_light_commands_import_nothing_heavy(arguments, expected):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "lcx", *arguments], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert expected in done.stdout
    assert "lcx.cli.main" in imported
    assert not imported & {"torch", "numpy", "hydra", "mlflow"}


def test_a_run_prints_a_small_table_and_leaves_a_whole_folder(cli, store_uri, figures):
    outcome = cli(TINY, "output_dir=run")
    metrics = RunFolder("run").read_result().metrics
    assert outcome.status == 0
    assert outcome.out.splitlines()[1].split() == [
        "mse",
        *(f"{metrics[f'{split}/mse']:.4f}" for split in ("test", "baseline", "val")),
    ]
    assert len((outcome.out + outcome.err).splitlines()) < 20
    held = {path.relative_to("run").as_posix() for path in Path("run").rglob("*")}
    assert held >= {
        "config.yaml",
        "result.json",
        "metrics.jsonl",
        "run.log",
        "checkpoints/last.ckpt",
        "checkpoints/best.ckpt",
    }


def test_a_folder_that_holds_a_run_or_is_in_use_is_left_alone(cli):
    assert cli(TINY, "model=naive", "output_dir=run").status == 0
    before = Path("run/result.json").read_bytes()
    assert "already holds a run" in cli(TINY, "output_dir=run").err
    with RunFolder("run").locked():
        assert "Another process" in cli("resume", "run", "trainer.max_epochs=9").err
    assert Path("run/result.json").read_bytes() == before


def test_a_users_own_files_are_not_overwritten(cli):
    Path("config.yaml").write_text("mine")
    assert "would overwrite config.yaml" in cli(TINY, "output_dir=.").err


def test_check_prepare_and_cfg_write_nothing(cli, store_uri):
    assert "6,132 train" in cli("check", TINY).out  # 70% of a year's hours
    assert cli("prepare", TINY).out == "ready: data=weather\n"
    assert yaml.safe_load(cli(TINY, "seed=3", "--cfg", "job").out)["seed"] == 3
    assert not list(Path().iterdir())


def test_check_reads_the_data(cli):
    outcome = cli("check", TINY, *as_data(hourly().drop(index=9)))
    assert (outcome.status, "data.missing" in outcome.err) == (2, True)


def test_evaluate_makes_a_new_run_that_can_use_other_data(cli):
    parent = lcx.launch("ltsf/tiny")
    assert cli("evaluate", parent.run_dir, *as_data(hourly()), "output_dir=child").status == 0
    child = RunFolder("child").read_result()
    assert (child.parent_run_id, "test/mase/load" in child.metrics) == (parent.run_id, True)
    assert child.metrics["cost/samples_seen"] == parent.metrics["cost/samples_seen"]
    assert RunFolder(parent.run_dir).read_result() == parent
    assert "do not fit the model" in cli("evaluate", parent.run_dir, "task.horizon=5").err
    assert "cannot change model.dropout" in cli("evaluate", parent.run_dir, "model.dropout=0").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["chek"], "Did you mean check"),
        (["list", "modle"], "Did you mean model"),
        (["resume", "nowhere"], "not a run folder"),
        (["--config-dir", ".", "resume", "nowhere"], "not a run folder"),
        (["sync", "."], "not a run folder"),
        (["ui", "tracking.uri=nowhere"], "There is no store"),
        ([TINY, "--config-dir", "nowhere"], "is not a folder"),
        ([TINY, "data=csv", "data.path=[/b].csv"], "Write key=value"),
        ([TINY, "data=csv", "data.path=nowhere.csv"], "no such file"),
        ([TINY, "model.heads=3"], "does not divide"),
        ([TINY, "stages=[test]"], "stages must be"),
    ],
)
def test_wrong_input_exits_with_2_and_leaves_nothing(cli, arguments, message):
    outcome = cli(*arguments)
    assert outcome.status == 2
    assert message in outcome.err
    assert not list(Path().iterdir())


def test_a_newer_format_is_refused(cli):
    run_dir = lcx.launch("ltsf/tiny", ["model=naive"]).run_dir
    (run_dir / "config.yaml").write_text("format: 99")
    assert "Upgrade lcx" in cli("evaluate", run_dir).err


def test_a_back_end_that_cannot_do_a_mixers_call_is_refused_with_the_remedy(cli):
    refused = cli("+experiment=lm/tiny", "attention=scale_invariant", "backend=sdpa")
    assert refused.status == 2
    assert "no tau. Use backend=auto." in " ".join(refused.err.split())


@pytest.mark.slow
def test_doctor_checks_each_kernel_and_names_one_that_is_wrong(cli, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    healthy = cli("doctor")
    checked = {line.split()[1] for line in healthy.out.splitlines() if line.startswith("  ok")}
    assert healthy.status == 0
    recurrences = "scan", "ssd", "delta", "titans"
    assert checked == {"attention", "attention_output", "key_weights", "block_maxima", "decode", *recurrences}
    assert "chunked kernels on the CPU" in healthy.out

    monkeypatch.setattr("lcx.kernels.scan.cpu.forward", lambda *tensors: [result.zero_() for result in tensors[-3:]])
    ailing = cli("doctor")
    assert (ailing.status, [line.split()[1] for line in ailing.out.splitlines() if "FAILED" in line]) == (1, ["scan"])
