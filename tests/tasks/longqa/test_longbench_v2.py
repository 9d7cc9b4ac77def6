"""LongBench v2, on made-up rows in its published layout."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import lcx
from lcx import UserError
from lcx.tasks.longqa import longbench_v2
from lcx.tasks.longqa.longbench_v2 import LongBenchV2, chosen_letter
from tests.tasks.longqa.test_data import save, source

ROW = {
    "_id": "66f", "domain": "Single-Document QA", "sub_domain": "Legal", "difficulty": "easy", "length": "short",
    "question": " Who signed? ", "choice_A": "Ito", "choice_B": "Zoë ", "choice_C": "$Q$", "choice_D": "{none}",
    "answer": "B", "context": "\nZoë signed for $C_A$.\n",
}  # fmt: skip
READER = LongBenchV2(
    own_tokenizer=None, tokenizer="bytes", encoding="utf-8-sig", val_share=0.1, val_items=None, test_items=None,
    path="rows.json", kinds=None, prompt_path=None,
)  # fmt: skip
SEEDED = settings(derandomize=True, max_examples=30, deadline=None, suppress_health_check=list(HealthCheck))
TEXTS = st.text(st.one_of(st.sampled_from('$Q{}\\,"\n '), st.characters(categories=["L", "N", "S"]))).map("a{}z".format)


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("The correct answer is (B)", 1),
        ("So: **The correct answer is** **B**.", 1),
        ("The correct answer is A. No: The correct answer is (B).", 1),
        ("The correct answer is Both", 1),
        ("The correct answer is (C). The correct answer is (B).", 0),
        ("the correct answer is (B)", 0),
        ("The correct answer is: (B)", 0),
        ("B", 0),
        ("", 0),
    ],
)
def test_a_reply_is_graded_as_the_official_script_does(reply, score):
    assert chosen_letter(reply, ["B"]) == score


def test_a_prompt_from_a_file_is_filled_once_with_stripped_fields():
    Path("prompt.txt").write_text("Before $DOC$ after $Q$: $C_A$|$C_B$|$C_C$|$C_D$")
    (document,) = source("data=longbench_v2", save([ROW]), "data.prompt_path=prompt.txt").read()
    (question,) = document.questions
    whole = document.lead + document.context + question.text
    assert whole == "Before Zoë signed for $C_A$. after Who signed?: Ito|Zoë|$Q$|{none}"
    assert (question.grade(question.ideal, question.answers), question.new_tokens) == (1, 128)


def test_scores_go_by_difficulty_length_and_domain(monkeypatch):
    """Only the easy questions, and the hard ones that are long, get marks."""
    classes = [("easy", "short", "A"), ("hard", "short", "B"), ("hard", "medium", "B"), ("hard", "long", "A")] * 3
    rows = [
        ROW | {"context": f"Text {at}", "difficulty": difficulty, "length": length, "answer": answer}
        for at, (difficulty, length, answer) in enumerate(classes)
    ]
    monkeypatch.setattr(longbench_v2, "chosen_letter", lambda _, answers: float(answers == ["A"]))
    save(rows)
    chosen = {"data.path": "rows.jsonl", "model.name": "toy", "task.max_length": 1024}
    result = lcx.launch("longqa/longbench_v2", chosen | {"task.new_tokens": 1, "output_dir": "run"})
    answers = pd.read_csv("run/tables/answers.csv")
    assert len(answers) == 11
    hard = answers[answers["difficulty"] == "hard"]
    expected = {"easy": 100, "hard": 100 * (hard["length_class"] == "long").mean(), "medium": 0, "long": 100}
    assert {name: result.metrics[f"test/score_{name}"] for name in expected} == pytest.approx(expected)
    assert result.metrics["test/score_in_Single-Document QA"] == result.metrics["test/score"]
    assert pd.read_csv("run/tables/by_difficulty.csv")["questions"].tolist() == [11 - len(hard), len(hard)]


def test_kinds_are_domains_or_sub_domains():
    path = save([ROW, ROW | {"_id": "b", "sub_domain": "Financial"}, ROW | {"_id": "c", "domain": "Code"}])
    for kinds, ids in (("[Legal]", ["66f", "c"]), ("[Single-Document QA]", ["66f", "b"])):
        assert [each.questions[0].id for each in source("data=longbench_v2", path, f"data.kinds={kinds}").read()] == ids
    with pytest.raises(UserError, match=r"no domain or sub-domain legal .* Did you mean Legal"):
        source("data=longbench_v2", path, "data.kinds=[legal]").prepare()


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"answer": "E"}, "line 2: 'answer' should be 'A', 'B', 'C' or 'D'"),
        ({"length": 5000}, "line 2: 'length' should be 'short', 'medium' or 'long'"),
        ({"choice_D": None}, "line 2: 'choice_d' should be a valid string"),
        ({"context": " "}, "line 2: 'context' is empty"),
    ],
)
def test_a_malformed_row_is_named(change, told):
    with pytest.raises(UserError, match=told):
        source("data=longbench_v2", save([ROW, ROW | change])).prepare()


def test_a_prompt_without_the_choices_is_refused():
    Path("prompt.txt").write_text("$DOC$ $Q$")
    with pytest.raises(UserError, match=r"must hold .DOC. once"):
        source("data=longbench_v2", save([ROW]), "data.prompt_path=prompt.txt").prepare()


@SEEDED
@given(context=TEXTS, question=TEXTS, choice=TEXTS, form=st.sampled_from(["list", "lines", "csv", "parquet"]))
def test_any_text_comes_back_from_any_form_of_file(context, question, choice, form):
    rows = pd.DataFrame([ROW | {"context": context, "question": question, "choice_C": choice}])
    path = f"rows.{'json' if form in ('list', 'lines') else form}"
    if path == "rows.json":
        rows.to_json(path, orient="records", lines=form == "lines")
    else:
        getattr(rows, f"to_{form}")(path, index=False)
    (document,) = replace(READER, path=path).read()
    assert document.context == context
    assert f"Question: {question}\n(A) Ito\n(B) Zoë\n(C) {choice}\n(D) " in document.questions[0].text


@SEEDED
@given(place=st.integers(0, 250), cut=st.integers(0, 40), junk=st.binary(max_size=4))
def test_a_damaged_file_never_gives_a_traceback(place, cut, junk):
    whole = json.dumps([ROW]).encode()
    Path("rows.json").write_bytes(whole[:place] + junk + whole[place + cut :])
    with suppress(UserError):
        assert [each.questions[0].answers[0] in "ABCD" for each in READER.read()] == [True]
