import json
import re
import zipfile
from collections import Counter
from pathlib import Path
from typing import get_args

import pandas as pd
import pytest

from lcx import UserError
from lcx.data.text.tokenizer import Bytes
from lcx.generation.prompt_format import PromptFormat
from lcx.run.build import Builder
from lcx.tasks.longqa import grading
from lcx.tasks.longqa.generated import Kind
from lcx.tasks.longqa.longbench import KINDS
from lcx.tasks.longqa.prompts import Prompter, without_middle
from tests.helpers import config_of

UUID = "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"


def source(*overrides):
    return Builder(config_of("task=longqa", "model=decoder", *overrides)).data()


def everything(data):
    return [*data.items("val"), *data.items("test")]


def save(rows, path="rows.jsonl", **how):
    Path(path).write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), **how)
    return f"data.path={path}"


@pytest.mark.parametrize("kind", [kind for kind in get_args(Kind) if kind not in ("squad", "hotpotqa")])
def test_a_generated_item_follows_from_the_seed_fills_its_length_and_holds_its_answers(kind):
    def drawn(seed):
        chosen = f"data.kinds=[{kind}]", "data.lengths=[1500,9000]", "data.test_items=2", "data.val_items=1"
        return everything(source(*chosen, f"seed={seed}"))

    assert drawn(0) == drawn(0) != drawn(1)
    assert len({document.context for document in drawn(0)}) == 3
    for document in drawn(0):
        assert 0.85 * document.nominal_length < len(document.context) <= document.nominal_length
        for question in document.questions:
            assert set(question.answers) == solve(document.context, question.asked)
            assert (question.grade(question.ideal, question.answers), question.grade("", question.answers)) == (1, 0)
            if question.depth is not None:
                place = document.context.index(question.answers[0]) / len(document.context)
                assert place == pytest.approx(question.depth, abs=0.2)


def solve(context, asked):
    """From the text alone."""
    if count := re.search(r"(\d+) words", asked):
        *ranked, runner_up = Counter(context.replace("...", "").split()).most_common(int(count[1]) + 1)
        assert ranked[-1][1] > runner_up[1]
        return {word for word, _ in ranked}
    if value := re.search(r"value (\d+)", asked):
        holders = {value[1]}
        for name, source in re.findall(r"Let (\w+) = (\w+)\.", context):
            holders |= {name} if source in holders else set()
        return holders - {value[1]}
    needles = re.findall(r"secret \w+ of (the \w+ \w+|\S+) is ([\w-]+)\.", context)
    return {value for name, value in needles if name in re.findall(r"(?:of|and) (the \w+ \w+|[\w-]+)", asked)}


@pytest.mark.parametrize(
    ("kind", "needle"),
    [
        ("many_keys", r"The secret number of ([a-z]+-[a-z]+) is \d{7}\."),
        ("many_uuids", f"The secret code of ({UUID}) is {UUID}."),
    ],
    ids=["words", "uuids"],
)
def test_a_haystack_of_needles_has_no_key_twice(kind, needle):
    (document,) = source(f"data.kinds=[{kind}]", "data.lengths=[60000]", "data.val_items=1").items("val")
    keys = [re.fullmatch(needle, line)[1] for line in document.context.split("\n")]
    assert len(keys) == len(set(keys)) > 500


@pytest.mark.parametrize(
    ("grade", "reply", "answers", "score"),
    [
        (grading.share_found, "It is ABC, or 12", ["abc", "34"], 0.5),
        (grading.exact, "15", ["1.5"], 0),
        (grading.exact, "5", ["-5"], 0),
        (grading.exact, "C", ["C++"], 0),
        (grading.exact, "The 1,990.", ["1990.0"], 1),
        (grading.contains, "I don't know, in 2015", ["no", "5"], 0),
        (grading.contains, "It was Ms Ito, I think", ["ms. ito"], 1),
        (grading.contains, "在北京市", ["北京"], 1),
        (grading.term_f1, "about 2.5 km", ["25 km"], 0.4),
        (grading.exact, "a", ["A"], 1),
        (grading.exact, "", ["A", "?"], 0),
        (grading.rouge_l, "police kill the gunman", ["police killed the gunman"], 0.75),  # Lin's own example
        (grading.rouge_l, "the gunman kill police", ["police killed the gunman"], 0.5),
    ],
)
def test_grading(grade, reply, answers, score):
    assert grade(reply, answers) == pytest.approx(score)


@pytest.mark.parametrize(("head", "tail"), [(0, 0), (3, 8), (14, 1)])
def test_truncation_keeps_the_prompts_two_ends_and_leaves_what_fits(head, tail):
    context = [*range(100)]
    assert without_middle(context, 100 + head + tail, head, tail) == context
    front = max(0, 10 - head)
    assert without_middle(context, 20, head, tail) == context[:front] + context[100 - (20 - head - tail - front) :]


LOOGLE = {
    "id": 1, "source": "Game", "task": "Rule Understanding", "type": "MC", "context": "f({x}) {question} {{",
    "instruction": "Log: {context}\nQ: {question}\n{options}\nSay {{it}}.", "question": "Why {options}?",
    "options": "['A. one', 'B. two']", "answer": "B",
}  # fmt: skip


def test_a_loogle_row_makes_its_own_prompt_and_braces_survive():
    second = LOOGLE | {"options": ["A. one", "B. two"], "id": "b"}
    (document,) = source("data=loogle_v2", save([LOOGLE, second])).items("val")
    (prompt,) = Prompter(lambda chat: PromptFormat.plain(Bytes()), None, None, False).prompts(document)
    filled = LOOGLE["instruction"].format(
        context=LOOGLE["context"], question=LOOGLE["question"], options="A. one\nB. two"
    )
    assert [bytes(prompt.shared + ask.tail).decode() for ask in prompt.asks] == [filled + "\n"] * 2
    assert [each.grade(each.ideal, each.answers) for each in document.questions] == [1, 1]


def test_longbench_is_read_from_its_zip_and_gold_answers_score_full_marks():
    with zipfile.ZipFile("data.zip", "w") as archive:
        for name in KINDS:
            row = {"_id": name, "input": "Which {context}?", "context": f"About {name}", "answers": ["Paragraph 7"]}
            archive.writestr(
                f"data/{name}.jsonl",
                json.dumps(row | {"all_classes": ["Paragraph 7"] if name in ("trec", "lsht") else None}),
            )
    documents = everything(source("data=longbench", "data.path=data.zip"))
    assert len(documents) == 21
    assert [each.questions[0].grade("Paragraph 7", ["Paragraph 7"]) for each in documents] == pytest.approx([1] * 21)
    plain = {each.questions[0].kind for each in documents if not each.in_chat}
    assert plain == {"trec", "triviaqa", "samsum", "lsht", "lcc", "repobench-p"}

    Path("prompts.json").write_text(json.dumps({"lcc": "Before {context} after {input}"}))
    (own,) = source("data=longbench", "data.path=data.zip", "data.kinds=[lcc]", "data.prompts_path=prompts.json").items(
        "val"
    )
    assert (own.lead, own.questions[0].text) == ("Before ", " after Which {context}?")


ROWS = [{"context": f"Zoë's text {at // 2}", "question": f"Which {at}?", "answer": at} for at in range(20)]


def test_own_questions_are_the_same_in_any_order_or_form_and_no_context_is_in_both_splits():
    clean = source("data=questions", save(ROWS))
    nested = [{"Context": ROWS[at]["context"], "Questions": ROWS[at : at + 2]} for at in range(0, 20, 2)]
    Path("rows.csv").write_text(
        "Our questions\ncontext;question;answer\n" + "\n".join(";".join(map(str, row.values())) for row in ROWS)
    )
    Path("list.json").write_text(json.dumps(ROWS, indent=2))
    forms = save(ROWS[::-1], "a.jsonl", encoding="utf-8-sig", newline="\r\n"), save(nested, "b.jsonl")
    for form in (*forms, "data.path=rows.csv", "data.path=list.json"):
        assert source("data=questions", form).fingerprint == clean.fingerprint
    val, test = ({each.context for each in clean.items(name)} for name in ("val", "test"))
    assert (len(val), len(test), val & test) == (1, 9, set())


def test_answers_as_pandas_writes_them():
    pd.DataFrame({"context": "c", "question": ["a", "b"], "answers": [["Ito", "Ms Ito"], "[1] Intro"]}).to_csv("a.csv")
    for form, answers in (
        ("data.path=a.csv", [["Ito", "Ms Ito"], ["[1] Intro"]]),
        (save([ROWS[0] | {"answer": 1990.0}]), [["1990"]]),
    ):
        (document,) = source("data=questions", form).read()
        assert [question.answers for question in document.questions] == answers


@pytest.mark.parametrize(
    ("data", "row", "told"),
    [
        ("questions", {"question": "q", "answer": "a"}, "line 2: 'context' is missing"),
        ("questions", {"context": " ", "question": "q", "answer": "a"}, "line 2: 'context' is empty"),
        ("questions", {"context": "c", "question": "q", "answer": float("nan")}, "line 2 has no 'answer'"),
        ("questions", {"context": "c", "question": "q"}, "line 2 has no 'answer'"),
        (
            "questions",
            {"context": "c", "question": "q", "answers": [{}]},
            "line 2: 'answers.1' should be a valid string",
        ),
        ("questions", {"context": "c", "questions": [ROWS[0], {"answer": 1}]}, "line 2, question 2: 'question' is"),
        ("questions", {"context": "c", "questions": "q"}, "line 2: 'questions' should be a valid list"),
        ("loogle_v2", LOOGLE | {"source": "Law", "task": "Trend analysis"}, "line 2 has the task .* Did you mean"),
        ("loogle_v2", LOOGLE | {"instruction": "None"}, "line 2: 'instruction' must hold"),
        ("loogle_v2", LOOGLE | {"answer": None}, "line 2: 'answer' is empty"),
    ],
)
def test_a_malformed_row_is_named(data, row, told):
    with pytest.raises(UserError, match=told):
        source(f"data={data}", save([ROWS[0] if data == "questions" else LOOGLE, row])).prepare()
