"""RULER's questions among passages, on made-up files in the layouts of SQuAD and HotpotQA."""

import json
import re
from pathlib import Path

import pytest

from lcx import UserError
from tests.tasks.longqa.test_data import everything, source


def paragraph(article, number):
    asked = {"question": f"Who won {article}.{number}?", "answers": [{"text": "Zoë"}, {"text": "Ms Ito"}]}
    unanswerable = {"question": "Who lost?", "answers": [], "is_impossible": True}
    return {"context": f"Zoë won {article}.{number} in the end, and all went home.", "qas": [asked, unanswerable]}


def hotpot_row(number):
    passages = [[f"Title {number}.{at}", ["One sentence.", " Another." * (1 + number % 4 * 9)]] for at in range(3)]
    return {"_id": str(number), "question": f"Who won {number}.0?", "answer": "yes", "context": passages}


SQUAD = {"version": "v2.0", "data": [{"paragraphs": [paragraph(one, at) for at in range(6)]} for one in range(10)]}
HOTPOTQA = [hotpot_row(number) for number in range(60)]


def passages(kind, *overrides, content=None):
    Path("file.json").write_text(
        json.dumps({"squad": SQUAD, "hotpotqa": HOTPOTQA}[kind] if content is None else content)
    )
    return source(f"data.kinds=[{kind}]", f"data.{kind}_path=file.json", "data.val_items=2", *overrides)


def asked_of(document):
    (question,) = document.questions
    return re.search(r"won (\d+\.\d+)", question.asked)[1]


@pytest.mark.parametrize(("kind", "own"), [("squad", "won {} in"), ("hotpotqa", "Title {}\nOne sentence. Another.")])
def test_a_context_fills_its_length_with_numbered_passages_among_which_are_the_questions_own(kind, own):
    documents = everything(passages(kind, "data.lengths=[2500]"))
    for document in documents:
        assert 1700 < len(document.context.encode()) <= 2500
        numbers, texts = zip(*(each.split(":\n") for each in document.context.split("\n\n")), strict=True)
        assert list(numbers) == [f"Passage {at + 1}" for at in range(len(set(texts)))]
        assert document.context.count(own.format(asked_of(document))) == 1
    assert len({asked_of(document) for document in documents}) == 22
    assert len({document.context.index(own.format(asked_of(document))) for document in documents}) > 10


def test_squad_adds_the_same_article_first_and_takes_any_of_its_answers():
    for document in everything(passages("squad", "data.lengths=[250]")):
        articles = re.findall(r"won (\d+)\.", document.context)
        assert len(articles) > 2
        assert set(articles) == {asked_of(document).split(".")[0]}
        (question,) = document.questions
        assert [question.grade(reply, question.answers) for reply in (question.ideal, "ms ito.", "Ito")] == [1, 1, 0]


def test_no_seed_tests_a_question_that_another_validates_on():
    sources = [passages("squad", f"seed={seed}", "data.test_items=60", "data.lengths=[200]") for seed in range(3)]
    val, test = ([[*map(asked_of, each.items(name))] for each in sources] for name in ("val", "test"))
    assert test[0] != test[1]
    assert not set().union(*val) & set().union(*test)
    assert len({each.fingerprint for each in sources}) == 1


def test_the_fingerprint_follows_the_files_content_and_not_its_order():
    files = HOTPOTQA, HOTPOTQA[::-1], [HOTPOTQA[0] | {"answer": "no"}, *HOTPOTQA[1:]]
    first, reordered, changed = (passages("hotpotqa", content=rows).fingerprint for rows in files)
    assert first == reordered != changed


def test_questions_whose_passages_are_too_long_are_passed_over_until_none_is_left():
    chosen = passages("hotpotqa", "data.lengths=[200]").items("test")
    assert {int(asked_of(document).split(".")[0]) % 4 for document in chosen} == {0}
    with pytest.raises(UserError, match=r"hotpotqa needs 1\d\d tokens. Raise data.lengths"):
        passages("hotpotqa", "data.lengths=[100]").fingerprint  # noqa: B018


@pytest.mark.parametrize(
    ("kind", "content", "told"),
    [
        ("squad", HOTPOTQA, "must be one object with the articles"),
        ("squad", {"data": [{"paragraphs": [{"qas": []}]}]}, r"'data\.1\.paragraphs\.1\.context' is missing"),
        ("squad", {"data": []}, "too few questions"),
        ("hotpotqa", SQUAD, "line 1: 'question' is missing"),
        ("hotpotqa", [HOTPOTQA[0], HOTPOTQA[1] | {"context": []}], "item 2: 'context' is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_of_another_layout_is_refused(kind, content, told):
    with pytest.raises(UserError, match=told):
        passages(kind, content=content).fingerprint  # noqa: B018
