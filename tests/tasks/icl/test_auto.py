"""Choosing a classifier, with a toy model whose answers are replaced where a test needs it to know something."""

import shutil
from contextlib import suppress
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import lcx
from lcx.core.errors import UserError
from lcx.models.pretrained import toy
from lcx.run import start
from lcx.tasks.icl import baselines, budget
from lcx.tasks.icl.reader import LanguageModelReader
from tests.helpers import assert_same_weights, config_of, job_of, scores

AUTO = ["task.method=auto", "data.val_items=96", "data.test_items=40"]
NUMBERS = pd.DataFrame({"text": [str(7919 * at) for at in range(700)], "label": [f"r{at % 3}" for at in range(700)]})
"""The label follows from the remainder by 3, which no n-gram tells."""


def answering(monkeypatch, log_p):
    """Replaces the model by a function of the prompts and a text. Returns the list of the texts that it is asked."""
    asked = []

    def ask(reader, prompts, texts, offsets=None):
        asked.extend(texts)
        return np.array([log_p(prompts, text) for text in texts])

    monkeypatch.setattr(LanguageModelReader, "ask", ask)
    return asked


def knowing(_, text):
    """The right label leads by 3, but the first has a bias of 5, which only calibration takes away."""
    return 3.0 * np.eye(3)[int(text) // 7919 % 3] + [5, 0, 0]


def test_a_useless_model_is_dropped_early_and_predict_uses_the_cheap_winner(monkeypatch):
    asked = answering(monkeypatch, lambda *_: np.zeros(3))
    rows = NUMBERS.assign(text=NUMBERS.text + NUMBERS.label.where(NUMBERS.index % 4 > 0, ""))
    result = lcx.launch("icl/tiny", [*AUTO, "task.families=[tfidf,drawn,averaged]"], data=rows)
    assert len(asked) == 4 + 64
    assert pd.read_csv(result.run_dir / "leaderboard.csv").outcome.str[:7].tolist() == [
        "chosen",
        "dropped",
        "dropped",
        "not tri",
    ]
    assert result.notes[:3] == [
        "The baseline is TF-IDF.",
        "Chosen, and used by predict: TF-IDF.",
        "It learned from 385 labelled texts, and was chosen on 96 other texts, the validation set.",
    ]
    assert result.notes[3].startswith("A cheap classifier wins")
    assert result.metrics["test/accuracy"] == result.metrics["baseline/tfidf"] > 0.7
    answers = pd.read_csv(result.run_dir / "tables" / "answers.csv", dtype={"text": str})
    predicted = lcx.load(result.run_dir).predict(answers[["text"]])
    pd.testing.assert_frame_equal(predicted, answers[["text", "prediction", "probability"]], atol=1e-5)
    assert len(asked) == 4 + 64


def test_cheap_families_load_no_language_model(cli):
    Path("no_model").mkdir()
    rows = NUMBERS.assign(text=NUMBERS.text + NUMBERS.label)
    result = lcx.launch("icl/tiny", [*AUTO, "task.families=[tfidf]", "model.name=no_model"], data=rows)
    assert (result.metrics["cost/parameters"], result.metrics["test/accuracy"]) == (0, 1)
    assert lcx.load(result.run_dir).predict(["5r2", "5r0"]).prediction.tolist() == ["r2", "r0"]
    assert cli("evaluate", result.run_dir).status == 0
    assert cli("export", result.run_dir, "--output", "exported").status == 0


def test_a_model_that_knows_what_the_cheap_classifiers_cannot_is_calibrated_and_chosen(monkeypatch):
    answering(monkeypatch, knowing)
    result = lcx.launch("icl/tiny", [*AUTO, "task.calibration_rows=32"], data=NUMBERS)
    assert "the language model behind drawn demonstrations" in result.notes[1]
    assert result.metrics["test/accuracy"] == 1 > 0.6 > result.metrics["baseline/tfidf"]
    assert lcx.load(result.run_dir).predict([str(7919 * 1001), str(7919 * 1002)]).prediction.tolist() == ["r2", "r0"]


def test_a_loaded_model_shows_each_text_its_nearest_rows_with_the_nearest_last(monkeypatch):
    shown = {}
    answering(monkeypatch, lambda prompts, text: shown.update({text: prompts[0][0]}) or knowing(prompts, text))
    options = ["task.method=auto", "task.families=[nearest]", "stages=[fit,validate]"]
    model = lcx.load(lcx.launch("icl/tiny", options, data=NUMBERS[:60]).run_dir)
    assert all(text not in dict(demonstrations) for text, demonstrations in shown.items())
    ((store,),) = model.task.fitted.choice.prompted.prompts
    model.predict([store[5][0]])
    assert shown[store[5][0]][-1] == store[5]
    assert len(shown[store[5][0]]) == 8 < len(store)


def test_the_time_limit_cuts_the_work_and_a_resumed_run_makes_the_same_cuts(monkeypatch):
    """Time passes only in embedding, at a minute for each batch, and not at all after the first crash."""
    asked = answering(monkeypatch, knowing)
    clock = [0]
    monkeypatch.setattr(budget, "work_clock", lambda: clock[0])
    monkeypatch.setattr(baselines, "ROWS_AT_ONCE", 50)
    NUMBERS.to_csv("own.csv", index=False)
    options = ["+experiment=icl/tiny", *AUTO, "data=labelled", "data.path=own.csv", "trainer.max_time=100"]

    def slowly(status):
        clock[0] += 60 * (status.stage == "embedding")

    def crashing(status):
        slowly(status)
        if status.stage == "scoring val":
            raise ConnectionAbortedError

    unbroken = start.carry_on(config_of(*options, "output_dir=unbroken"), slowly)
    assert (unbroken.metrics["cost/embedding_labels"], unbroken.metrics["cost/tfidf_labels"], asked) == (100, 385, [])
    assert "trainer.max_time left no time for these prompts: drawn, typical, nearest, averaged." in unbroken.notes
    with suppress(ConnectionAbortedError):
        start.carry_on(config_of(*options, "output_dir=broken"), crashing)
    resumed = start.carry_on(config_of(*options, "output_dir=broken"))
    assert_same_weights(resumed.run_dir, unbroken.run_dir, "best")
    assert scores(resumed) == scores(unbroken)


def test_texts_of_any_length_and_fewer_rows_than_a_prompt_has_are_classified():
    rows = pd.DataFrame({"text": [f"{at} " + "ab"[at % 2] * 3000 for at in range(14)], "label": [*"xy" * 7]})
    typed = ["task.method=auto", "task.shots=auto", "task.calibration_rows=2"]
    assert lcx.launch("icl/tiny", typed, data=rows).metrics["test/accuracy"] == 1
    short = lcx.launch("icl/tiny", [*typed, "task.shots=2", "task.families=[typical]"], data=rows)
    assert short.metrics["cost/prompt_tokens"] < 2 * 300


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("task.method=auto memory=streaming", "task.method=random"),
        ("task.method=auto task.families=[embedding] task.embedder=tfidf", "Add tfidf"),
        ("task.random_orders=1", "2 or more"),
    ],
)
def test_what_cannot_work_is_refused_before_the_fit(typed, message):
    with pytest.raises(UserError, match=message):
        job_of("+experiment=icl/tiny", *typed.split())


@pytest.mark.slow
def test_the_mlflow_model_answers_as_the_test_did(mlflow_client):
    result = lcx.launch("icl/tiny", ["task.method=auto", "task.families=[tfidf,embedding]"])
    answers = pd.read_csv(result.run_dir / "tables" / "answers.csv")
    predicted = mlflow.pyfunc.load_model(f"runs:/{result.run_id}/model").predict(answers[["text"]])
    pd.testing.assert_frame_equal(predicted, answers[["text", "prediction", "probability"]], atol=1e-5)


@pytest.mark.slow
def test_predict_refuses_an_embedder_that_has_changed():
    network = toy.network()
    network.save_pretrained("mine")
    toy.tokenizer().save_pretrained("mine")
    run = lcx.launch("icl/tiny", ["task.method=auto", "task.families=[embedding]", "task.embedder=mine"]).run_dir
    expected = lcx.load(run).predict(["a text"])
    shutil.move("mine", "moved")
    pd.testing.assert_frame_equal(lcx.load(run, {"task.embedder": "moved"}).predict(["a text"]), expected)
    shutil.move("moved", "mine")
    network.model.norm.weight.data[0] = 2
    network.save_pretrained("mine")
    with pytest.raises(UserError, match="has changed since"):
        lcx.load(run).predict(["a text"])
