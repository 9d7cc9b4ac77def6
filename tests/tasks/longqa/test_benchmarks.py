"""LongBench's and LooGLE v2's scores. The expected values are those that their own scorers give."""

import difflib
import json
import random
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lcx
from lcx.metrics.intervals import mean_interval
from lcx.run.build import Builder
from lcx.tasks.longqa import longbench_grading
from lcx.tasks.longqa.evaluation import PolicyEvaluator
from lcx.tasks.longqa.longbench import KINDS, LongBench
from lcx.tasks.longqa.loogle import GRADERS
from lcx.tasks.longqa.scoring import summary
from tests.helpers import config_of

CLASSES = ["Other", "place", "Other place", "Date"]


def save_longbench(name, answers, rows=1):
    row = {"input": "Which?", "answers": answers, "all_classes": CLASSES}
    lines = (json.dumps(row | {"_id": f"{name}{at}", "context": f"{name} {at}."}) for at in range(rows))
    Path(f"{name}.jsonl").write_text("\n".join(lines))


def longbench(*names):
    chosen = "data=longbench", "data.path=.", f"data.kinds=[{','.join(names)}]"
    return Builder(config_of("task=longqa", "model=decoder", *chosen)).data()


def only_document(name, answers):
    save_longbench(name, answers)
    (document,) = longbench(name).read()
    return document


@pytest.mark.parametrize(
    ("name", "reply", "answers", "score"),
    [
        ("hotpotqa", "The red fox!", ["a fox", "red hen house"], 2 / 3),
        ("hotpotqa", "A", ["a"], 0),  # nothing is left of an article
        ("narrativeqa", "\u201cIto\u201d", ["Ito"], 0),  # only ASCII punctuation goes
        ("triviaqa", "\nIto\nPassage: more", ["Ito"], 1),
        ("multifieldqa_zh", "我来到北京清华大学。", ["清华大学"], 0.4),  # one of four words
        ("multifieldqa_zh", "北京市。", ["北京"], 0),
        ("multifieldqa_zh", "《北京》", ["北京"], 2 / 3),  # the opening bracket stays as a word
        ("gov_report", "c d.a b", ["a b.c d"], 1),  # sentence by sentence
        ("multi_news", "a a a b", ["a b"], 1),  # each different word once
        ("qmsum", "Cats, dogs", ["cats dogs"], 0.5),  # case and commas count
        ("samsum", "a b\nDialogue: c", ["a c"], 0.5),
        ("gov_report", "", ["a"], 0),
        ("gov_report", "...", ["a"], 0),
        ("dureader", "我来到北京清华大学", ["清华大学"], 0.4),
        ("vcsum", "北京市", ["北京"], 0),
        ("trec", "Other, Date\nplace", ["Date"], 0.5),
        ("lsht", "Other place", ["Other place"], 0.5),  # "Other" is dropped, and "place" behind it is not
        ("passage_count", "7, or 17", ["7"], 0.5),
        ("passage_retrieval_en", "Paragraph 12 or 3", ["Paragraph 12"], 0.5),
        ("passage_retrieval_zh", "段落3", ["段落3"], 1),
        ("lcc", "\n# a comment\nx = 12\ny", ["x = 13"], 0.83),
        ("repobench-p", "tide", ["diet"], 0.25),  # an edit distance gives 0.5
    ],
)
def test_longbench_grades_as_its_scorer_does(name, reply, answers, score):
    (question,) = only_document(name, answers).questions
    assert question.grade(reply, answers) == pytest.approx(score, abs=1e-7)


@pytest.mark.filterwarnings("ignore:Using slow pure-python")
def test_code_is_graded_as_by_fuzzywuzzy_on_difflib(monkeypatch):
    from fuzzywuzzy import fuzz

    monkeypatch.setattr(fuzz, "SequenceMatcher", difflib.SequenceMatcher)
    draw = random.Random(0)
    for _ in range(500):
        reply, answer = ("".join(draw.choices("self.x_(), =", k=draw.choice([0, 3, 40, 250]))) for _ in range(2))
        for gold in (answer, reply):
            assert KINDS["lcc"].grade(reply, [gold]) == fuzz.ratio(reply, gold) / 100


@pytest.mark.parametrize(("limit", "depth"), [(1000, 0), (1000, 500), (5000, 0)])
def test_rouge_overflows_where_it_does_in_longbench_whatever_the_callers_stack(limit, depth):
    def grade(words, depth):
        return grade(words, depth - 1) if depth else KINDS["gov_report"].grade("x", ["x" + " y" * words])

    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(limit)
    try:
        assert [grade(980, depth), grade(1000, depth)] == pytest.approx([2 / 3, 0])
        assert sys.getrecursionlimit() == limit
    finally:
        sys.setrecursionlimit(usual)


def test_jieba_is_silent_and_keeps_out_of_the_temporary_folder(monkeypatch, caplog):
    Path("shared").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", "shared")
    longbench_grading._segmenter.cache_clear()
    assert KINDS["multifieldqa_zh"].grade("北京", ["北京"]) == 1
    assert (list(Path("shared").iterdir()), caplog.records) == ([], [])


def test_a_missing_library_is_named_before_any_data_is_read_and_only_if_it_is_needed(monkeypatch):
    monkeypatch.setitem(sys.modules, "rouge", None)
    with pytest.raises(lcx.UserError, match=r"needs rouge.*lcx\[longbench\]"):
        longbench("lcc", "samsum").prepare()
    assert only_document("lcc", ["x"]).context == "lcc 0."


def test_prompts_ask_for_what_the_graders_expect():
    prompts = {name: kind.prompt for name, kind in KINDS.items()}
    assert all(f'"{word}"' in prompts["qasper"] for word in ("unanswerable", "yes", "no"))
    assert "Paragraph" in prompts["passage_retrieval_en"]
    chinese = {name for name, prompt in prompts.items() if not prompt.isascii()}
    assert chinese == {"multifieldqa_zh", "dureader", "vcsum", "lsht", "passage_retrieval_zh"}
    without_input = {name for name, prompt in prompts.items() if "{input}" not in prompt}
    assert without_input == {"gov_report", "multi_news", "vcsum", "passage_count"}


def test_longbenchs_score_is_the_mean_of_its_domains_and_each_of_those_of_its_tasks(monkeypatch):
    monkeypatch.setattr("lcx.tasks.longqa.scoring.AnswerScorer.figures", lambda scorer: {})
    monkeypatch.setattr(PolicyEvaluator, "_replies", lambda evaluator, asks, *others: ["x"] * len(asks))
    save_longbench("lcc", ["x"], rows=5)
    save_longbench("repobench-p", ["y"], rows=2)
    save_longbench("hotpotqa", ["x"], rows=2)
    chosen = ["data=longbench", "data.path=.", "data.kinds=[lcc,repobench-p,hotpotqa]"]
    metrics = lcx.launch("longqa/tiny", chosen).metrics
    names = "test/score", "baseline/score", "test/score_in_code", "test/score_in_several_documents"
    assert [metrics[name] for name in names] == pytest.approx([75, 75, 50, 100])


def test_the_interval_of_a_weighted_score_narrows_only_with_the_questions_that_count():
    differences = np.random.default_rng(0).normal(0, 30, 4000)
    answers = pd.DataFrame({"difference": differences, "context": range(4000), "weight": [1, 0] * 2000})
    found = summary(answers.assign(score=50.0, tokens=1, loss=0, divergence=0))
    expected = mean_interval(differences[::2], np.arange(2000))
    assert (found["difference_low"], found["difference_high"]) == pytest.approx(expected, abs=0.01)


def test_scores_of_another_grader_version_have_another_data_hash(monkeypatch):
    save_longbench("lcc", ["x"], rows=2)
    current = longbench("lcc").fingerprint
    monkeypatch.setattr(LongBench, "grader_version", 1)
    assert longbench("lcc").fingerprint != current


@pytest.mark.parametrize(
    ("task", "reply", "answers", "score"),
    [
        ("Legal Case Retrieval", "The correct answer is (<CASE_3>)", ["CASE_3"], 1),
        ("Legal Case Retrieval", "The correct answer is unclear. The correct answer is CASE_3", ["CASE_3"], 1),
        ("Legal Case Retrieval", "The correct answer is LAW_1, the correct answer is CASE_3", ["CASE_3"], 1),
        ("Legal Article Extraction", "the correct answer is <LAW_12>", ["LAW_1"], 0),
        ("Rule Understanding", "A is wrong. **The correct answer is:** (B)", ["B"], 1),
        ("Rule Understanding", "I ask what the correct answer is.\nThe correct answer is B", ["B"], 1),
        ("Rule Understanding", "The correct answer is Absent", ["A"], 1),
        ("Call Graph Analysis", "B", ["B"], 0),
        ("Trend Analysis", "The correct answer is:\nfrom 2019-2021.", ["2019-2021"], 1),
        ("Trend Analysis", "The correct answer is 2019 - 2021.", ["2019-2021"], 0),
        ("Metric Calculation", "The correct answer is $1,040.5M", ["1000"], 1),
        ("Metric Calculation", "So the correct answer is.\nThe correct answer is 12%", ["12.1%"], 1),
        ("Metric Calculation", "The correct answer is 105", ["100"], 0),
        ("Metric Calculation", "The correct answer is -4.9%", ["4.9%"], 1),
        ("Metric Calculation", "The correct answer is -4.9%", ["-4.9%"], 0),
        ("Cross-Company Comparison", "The correct answer is 0", ["0"], 1),
        ("Cross-Company Comparison", "The correct answer is Acme", ["Acme"], 0),
        ("Version Control", "a.py and **src/b**.py", ["src/b.py", "c.py"], 0.3333),
        ("Version Control", "./my-app/b.py", ["app/b.py"], 1),
    ],
)
def test_loogle_grades_as_its_scorer_does(task, reply, answers, score):
    assert GRADERS[task](reply, answers) == pytest.approx(score)
