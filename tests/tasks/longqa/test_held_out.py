"""No question that validation has used is tested."""

import json
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd
import pytest

import lcx
from lcx.run.build import Builder
from tests.helpers import config_of

ROWS = [{"context": f"Text {at}.", "question": "Signed?", "answer": "yes", "id": f"q{at}"} for at in range(10)]
ON_ONE_CONTEXT = [row | {"context": "One text.", "question": f"Is {row['id']} signed?"} for row in ROWS]


@pytest.fixture(autouse=True)
def _draw_nothing(monkeypatch):
    monkeypatch.setattr("lcx.tasks.longqa.figures.by_length_and_depth", lambda *given: NoFigure())
    monkeypatch.setattr("lcx.tasks.longqa.figures.by_bytes", lambda *given: NoFigure())


class NoFigure:
    def savefig(self, path, **options):
        Path(path).touch()


def save(rows, path="rows.jsonl"):
    Path(path).write_text("\n".join(map(json.dumps, rows)))
    return ["data=questions", f"data.path={path}"]


def source(*overrides, after=None):
    data = Builder(config_of("task=longqa", "model=decoder", *overrides)).data()
    if after:
        data.adopt(data.spec_type(**asdict(after.spec)))
    return data


def ids(data, name):
    return {question.id for document in data.items(name) for question in document.questions}


@pytest.mark.parametrize(("count", "sizes"), [(1, (1, 0)), (2, (1, 1)), (10, (3, 7))])
def test_the_questions_on_one_context_are_divided_whatever_their_order(count, sizes):
    data = source(*save(ON_ONE_CONTEXT[:count]), "data.val_share=0.3")
    val, test = ids(data, "val"), ids(data, "test")
    assert ((len(val), len(test)), val & test) == (sizes, set())
    assert ids(source(*save(ON_ONE_CONTEXT[:count][::-1]), "data.val_share=0.3"), "val") == val


def test_a_question_that_is_typed_twice_is_not_in_both_splits():
    for second in (ROWS[0] | {"question": " SIGNED? "}, ROWS[0] | {"context": "Text  0.\n"}):
        assert ids(source(*save([ROWS[0], second])), "test") == set()


def test_a_single_question_gets_no_test_score_and_the_summary_and_a_report_show_validation(cli):
    ran = cli("+experiment=longqa/tiny", *save(ROWS[:1]), "output_dir=run")
    metrics = json.loads(Path("run/result.json").read_text())["metrics"]
    assert (ran.status, {name.partition("/")[0] for name in metrics}) == (0, {"val", "cost"})
    assert "no test score" in ran.err + ran.out
    assert "val/score" in cli("report", "run").out


@pytest.mark.parametrize(
    "changed",
    [
        ROWS,
        ROWS + [row | {"context": f"More {row['id']}.", "id": f"new {row['id']}"} for row in ROWS],
        [row | {"context": f"{row['context']} An appendix."} for row in ROWS],
        [row | {"context": row["context"].replace(" ", "\r\n"), "answer": "Yes, it is"} for row in ROWS],
    ],
    ids=["same", "more contexts", "longer contexts", "spacing and answers"],
)
def test_a_later_test_leaves_out_exactly_what_validation_used(changed):
    first = source(*save(ROWS), "data.val_share=0.6", "data.val_items=5")
    later, fresh = source(*save(changed, "other.jsonl"), after=first), source(*save(changed, "other.jsonl"))
    assert ids(fresh, "test") & ids(first, "val")
    assert ids(later, "test") == ids(fresh, "test") - ids(first, "val")
    assert later.fingerprint != fresh.fingerprint  # so a report does not rank the two tests as one
    assert "the test leaves out" in later.summary


def test_a_longer_context_with_another_answer_is_another_question():
    first = source(*save(ROWS), "data.val_share=0.6")
    grown = save([row | {"context": f"{row['context']} Revoked.", "answer": "no"} for row in ROWS], "other.jsonl")
    assert len(ids(source(*grown, after=first), "test")) == 9


def test_a_resumed_run_has_the_test_and_the_hash_that_it_began_with():
    first = source(*save(ROWS), "data.val_share=0.6")
    for began in (source(*save(ROWS)), source(*save(ROWS), after=first)):
        resumed = source(*save(ROWS), after=began)
        assert (ids(resumed, "test"), resumed.fingerprint) == (ids(began, "test"), began.fingerprint)


def test_what_validation_used_is_remembered_down_a_line_of_evaluations(cli):
    lcx.launch("longqa/tiny", [*save(ROWS), "data.val_share=0.6", "stages=[fit,validate]", "output_dir=first"])
    assert cli("evaluate", "first", save(ON_ONE_CONTEXT, "other.jsonl")[1], "output_dir=second").status == 0
    assert cli("evaluate", "second", "data.path=rows.jsonl", "data.val_share=0.1", "output_dir=third").status == 0
    tested = set(pd.read_csv("third/tables/answers.csv")["id"])
    assert tested == ids(source(*save(ROWS), "data.val_share=0.6"), "test")


def test_generated_questions_are_known_in_a_file_and_a_files_among_generated_ones():
    def as_rows(documents):
        return [
            {"context": document.context, "question": question.asked, "answers": question.answers}
            for document in documents
            for question in document.questions
        ]

    generated = source("data.test_items=2")
    assert ids(source(*save(as_rows(generated.items("val"))), after=generated), "test") == set()

    written = source(*save(as_rows(generated.items("test"))))
    (used,) = written.items("val")
    redrawn = [document.context for document in source("data.test_items=2", after=written).items("test")]
    assert len(redrawn) == 2
    assert used.context not in redrawn


def test_a_run_that_kept_no_marks_is_scored_again_only_on_its_own_test():
    data = source(*save(ROWS), "data.val_share=0.3")
    unmarked = replace(data.spec, validated_questions=[], unmarked_val_share=0.3)
    data.require_like(unmarked, same_data=True)
    for later, same_data in ((data, False), (source(*save(ROWS), "data.val_share=0.1"), True)):
        with pytest.raises(lcx.UserError, match=r"Keep its data and data.val_share=0.3"):
            later.require_like(unmarked, same_data=same_data)
