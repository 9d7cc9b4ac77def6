"""Run folders as released versions wrote them. They must open, whole, in every later one."""

import json
import math
import platform
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lcx.records.folder import RunFolder
from tests.helpers import TASKS, job_of, scores, slow_except

STORED = sorted(Path(__file__).parent.glob("format_*/*"))
PREDICTIONS = {
    "pde": ["--output=out.npy"],
    "diffusion": ["--output=out.npz"],
    "icl": ["--output=out.csv", "--input=texts.txt"],
    "lm": ["--output=out.txt"],
    "routing": ["--output=out.csv", "--input=texts.txt"],
    "video_qa": ["--output=out.csv", "--input=questions.jsonl"],
    "robustness-text": ["--output=out.csv", "--input=texts.txt"],
}
"""By the folder's name, or else by the task. The others need only --output=out.csv."""
EXPONENTS = np.linspace(0, 10, 1000)
READ_PYTHONS_MANUAL = ("lm", "longqa", "traces")
"""Tasks whose tiny data is cut from it, and so differs between versions of Python."""


def task_of(stored):
    return RunFolder(stored).read_config()["choices"]["task"]


def own_data(folder):
    files = (Path(folder, name) for name in ("fields.npy", "table.csv", "questions.jsonl"))
    return [f"data.path={file}" for file in files if file.exists()]


def id_of(stored):
    return f"{stored.parent.name}/{stored.name}"


@pytest.fixture(params=STORED, ids=id_of)
def stored(request):
    """Its copy lies in `old`."""
    python = RunFolder(request.param).read_result().versions["python"]
    if task_of(request.param) in READ_PYTHONS_MANUAL and python != platform.python_version():
        pytest.skip(f"Its data is the manual of Python {python}.")
    if task_of(request.param) == "horizon" and ([math.pow(2, each) for each in EXPONENTS] != 2**EXPONENTS).any():
        pytest.skip(
            "With AVX-512, NumPy's powers differ in their last bit, and so does the hash of simulated attempts."
        )
    shutil.copytree(request.param, "old")
    return request.param


def test_every_task_has_a_stored_run():
    assert {task_of(stored) for stored in STORED} == set(TASKS)


def test_a_stored_run_evaluates_to_its_scores(cli, stored):
    before = RunFolder("old").read_result()
    outcome = cli("evaluate", "old", *own_data("old"), "output_dir=again")
    assert outcome.status == 0, outcome.err
    again = RunFolder("again").read_result()
    assert again.data_hash == before.data_hash
    expected = scores(before)
    if task_of(stored) == "horizon":  # which held nothing out, so its estimates are no longer called test scores
        estimates = {f"all/{name}": expected[f"test/{name}"] for name in ("doubling_days", "frontier", "fitted")}
        expected = estimates | {"val/log_loss": expected["val/log_loss"]}
    if task_of(stored) == "ltsf":  # whose intervals an evaluation calibrates anew
        del expected["test/coverage"]
    assert {name: again.metrics[name] for name in expected} == pytest.approx(expected, rel=1e-3)


def test_a_stored_run_on_written_questions_is_not_tested_on_those_that_it_validated_on(cli):
    stored = Path(__file__).parent / "format_1/longqa-questions"
    outcome = cli("evaluate", stored, *own_data(stored), "data.val_share=0.25")
    assert (outcome.status, "might be tested here" in outcome.err) == (2, True)


def test_a_stored_run_predicts(cli, stored):
    Path("texts.txt").write_text("Where is my parcel?\n")
    if task_of(stored) == "video_qa":
        write_a_question_on_a_video("questions.jsonl")
    arguments = PREDICTIONS.get(stored.name) or PREDICTIONS.get(task_of(stored), ["--output=out.csv"])
    outcome = cli("predict", "old", *own_data("old"), *arguments)
    assert outcome.status == 0, outcome.err
    assert next(Path().glob("out.*")).stat().st_size > 0
    if (stored / "forecast.csv").exists():
        pd.testing.assert_frame_equal(pd.read_csv("out.csv"), pd.read_csv(stored / "forecast.csv"), rtol=1e-4)


@pytest.mark.parametrize(
    "stored", slow_except([path for path in STORED if path.name in ("ltsf", "lm")], STORED), indirect=True, ids=id_of
)
def test_a_stored_run_syncs_and_goes_on_for_another_epoch(cli, stored, store_uri):
    before, config = RunFolder("old").read_result(), RunFolder("old").read_config()
    assert cli("sync", "old").status == 0
    if before.parent_run_id:  # an evaluation has nothing to go on with
        return
    epochs = config["trainer"]["max_epochs"]
    outcome = cli("resume", "old", *own_data("old"), f"trainer.max_epochs={epochs + 1}")
    assert outcome.status == 0, outcome.err
    assert RunFolder("old").read_result().metrics["cost/steps"] == before.metrics["cost/steps"] // epochs * (epochs + 1)


def test_stored_runs_go_into_one_report(cli):
    assert cli("report", *STORED, "--output=report.csv").status == 0
    table = pd.read_csv("report.csv")
    results = [RunFolder(stored).read_result() for stored in STORED]
    expected = [result.metrics[f"test/{result.headline[0]}"] for result in results]
    assert sorted(table["mean"]) == pytest.approx(sorted(expected))


def write_a_question_on_a_video(path):
    question = job_of("+experiment=video_qa/tiny").data.items("val").each[0]
    row = {"video": str(question.video), "question": question.text, "options": question.options}
    Path(path).write_text(json.dumps(row))
