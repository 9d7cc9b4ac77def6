"""RULER's two tasks with real questions, whose passages are hidden among others of the same data set.

The data are the development sets of SQuAD 2.0 (Rajpurkar, Jia and Liang, ACL 2018, arXiv 1806.03822) and of HotpotQA
with distractors (Yang et al., EMNLP 2018, arXiv 1809.09600).
"""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from random import Random
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from lcx.core.data import SplitName
from lcx.core.errors import UserError
from lcx.core.seeds import derive_seed, digest
from lcx.data.download import PublicFile
from lcx.data.text.objects import json_lines_or_list, parsed
from lcx.data.text.opening import read_text
from lcx.tasks.longqa.rows import Row, Text, checked

FILES = {
    "squad": PublicFile(
        "questions/dev-v2.0.json",
        "https://rajpurkar.github.io/SQuAD-explorer/dataset/dev-v2.0.json",
        "80a5225e94905956a6446d296ca1093975c4d3b3260f1d6c8f68bc2ab77182d8",
    ),
    "hotpotqa": PublicFile(
        "questions/hotpot_dev_distractor_v1.json",
        "http://curtis.ml.cmu.edu/datasets/hotpot/hotpot_dev_distractor_v1.json",
        "4e9ecb5c8d3b719f624d66b60f8d56bf227f03914f5f0753d6fa1b359d7104ea",
    ),
}
VALIDATION_ONE_IN = 10


class PassageQuestion(NamedTuple):
    text: str
    answers: tuple[str, ...]
    passages: tuple[str, ...]
    """Those that every context for this question holds."""
    related: tuple[str, ...] = ()
    """The passages of the same article, which are the first to be added."""


class PassageSet:
    """A data set's questions, and all of its passages. Neither depends on the order of the file."""

    def __init__(self, kind: str, path: str | None, encoding: str) -> None:
        file = Path(path) if path else FILES[kind].fetch()
        text = read_text(file, encoding if path else "utf-8")
        read = _read_squad if kind == "squad" else _read_hotpotqa
        self.questions = sorted(set(read(text, file)))
        self.passages = sorted({each for question in self.questions for each in question.passages + question.related})
        self.fingerprint = digest((self.passages, [question[:3] for question in self.questions]))

    def questions_for(self, name: SplitName, seed: int) -> list[PassageQuestion]:
        """A split's questions, in an order that the seed draws. Their passages decide the split, whatever the seed."""
        chosen = [
            question
            for question in self.questions
            if (derive_seed(0, *question.passages) % VALIDATION_ONE_IN == 0) == (name == "val")
        ]
        return Random(seed).sample(chosen, len(chosen))

    def context(self, question: PassageQuestion, random: Random, words: int) -> tuple[str, float | None]:
        """The question's passages, shuffled among others of up to so many words, and their depth if there is one.

        Where the data set has too few, the others repeat.
        """
        listed = list(question.passages)
        if words:
            for passage in cycle(self._others(question, random)):
                if (words := words - len(passage.split())) < 0:
                    break
                listed.append(passage)
            random.shuffle(listed)
        context = "\n\n".join(f"Passage {number}:\n{passage}" for number, passage in enumerate(listed, start=1))
        if len(question.passages) > 1:
            return context, None
        own = question.passages[0]
        return context, (context.index(own) + len(own) / 2) / len(context)

    def _others(self, question: PassageQuestion, random: Random) -> list[str]:
        related = [passage for passage in question.related if passage not in question.passages]
        taken = {*question.passages, *related}
        unrelated = [passage for passage in self.passages if passage not in taken]
        return random.sample(related, len(related)) + random.sample(unrelated, len(unrelated))


class _SquadAnswer(Row):
    text: str


class _SquadQuestion(Row):
    question: Text
    answers: list[_SquadAnswer]
    is_impossible: bool = False


class _SquadParagraph(Row):
    context: Text
    qas: list[_SquadQuestion]


class _SquadArticle(Row):
    paragraphs: list[_SquadParagraph]


class _SquadFile(Row):
    data: list[_SquadArticle]


class _HotpotRow(Row):
    question: Text
    answer: Text
    context: Annotated[list[tuple[Text, list[str]]], Field(min_length=1)]


def _read_squad(text: str, file: Path) -> Iterator[PassageQuestion]:
    """Only the questions that have an answer."""
    whole: Any = parsed(text, str(file))
    if not isinstance(whole, dict):
        raise UserError(f"{file} must be one object with the articles under 'data', as SQuAD's dev-v2.0.json is.")
    for article in checked(_SquadFile, whole, str(file)).data:
        related = tuple(sorted({paragraph.context for paragraph in article.paragraphs}))
        for paragraph in article.paragraphs:
            for asked in paragraph.qas:
                answers = tuple(dict.fromkeys(answer.text for answer in asked.answers if answer.text.strip()))
                if answers and not asked.is_impossible:
                    yield PassageQuestion(asked.question.strip(), answers, (paragraph.context,), related)


def _read_hotpotqa(text: str, file: Path) -> Iterator[PassageQuestion]:
    """A question keeps all of its ten passages, of which two hold the answer."""
    for place, cells in json_lines_or_list(text, file):
        row = checked(_HotpotRow, cells, place)
        passages = tuple(sorted(f"{title}\n{''.join(sentences)}" for title, sentences in row.context))
        yield PassageQuestion(row.question.strip(), (row.answer,), passages)
