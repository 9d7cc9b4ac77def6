"""Generated tasks in the style of RULER (Hsieh et al., COLM 2024, arXiv 2404.06654).

There is a kind for each of its tasks. The filler and the wording are ours, and a context may have several questions. So
the scores are not RULER's own.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import islice
from random import Random
from string import ascii_lowercase, ascii_uppercase
from typing import Annotated, ClassVar, Literal, NamedTuple
from uuid import UUID

from pydantic import Field

from lcx.core.data import SplitName
from lcx.core.errors import UserError
from lcx.core.options import Count
from lcx.core.seeds import derive_seed, digest
from lcx.data.text import tokenizer as tokenizers
from lcx.data.text.reference import python_reference
from lcx.tasks.longqa.grading import any_found, share_found
from lcx.tasks.longqa.passages import PassageQuestion, PassageSet
from lcx.tasks.longqa.questions import Document, DocumentSplit, Question
from lcx.tasks.longqa.source import QuestionSource

Kind = Literal[
    "needle", "uuid", "keys", "many_keys", "many_uuids", "values", "queries", "tracing", "common_words",
    "frequent_words", "squad", "hotpotqa",
]  # fmt: skip
LEAD = "Read this text closely. A question on it follows.\n\n"
COLOURS = "amber black blue bronze brown golden green grey orange pink purple red silver white yellow".split()  # noqa: SIM905
THINGS = "anchor barn bridge castle garden harbour kettle ladder lantern meadow saddle tower wagon".split()  # noqa: SIM905
NOISE = ["The river runs on.", "The wind has dropped.", "Night follows day.", "Nothing else happens."]
GROUP = 4  # values of a key, or keys of a question
CHAIN = 5  # variables
COMMON = 10  # words to be named
FREQUENT = 3
WORDS_IN_A_NEEDLE = 7


class Query(NamedTuple):
    text: str
    opening: str
    answers: list[str]
    depth: float | None = None


class Draft(NamedTuple):
    context: str
    queries: list[Query]
    new_tokens: int


Maker = Callable[[Random, int], Draft]
"""From a source of randomness and an amount of filler, in words, to an item."""


@dataclass(frozen=True, kw_only=True)
class Generated(QuestionSource):
    """An item follows from the seed, its split and its number. It takes the lengths and the kinds in turn."""

    size_unit: ClassVar[str] = "documents"

    seed: int
    kinds: Annotated[list[Kind], Field(min_length=1)]
    lengths: Annotated[list[Count], Field(min_length=1)]
    questions: Annotated[int, Field(ge=1, le=len(COLOURS) * len(THINGS) // GROUP)]
    digits: Annotated[int, Field(ge=3, le=18)]
    filler: Literal["prose", "noise"]
    val_items: Count
    test_items: Count
    squad_path: str | None
    hotpotqa_path: str | None

    def prepare(self) -> None:
        self.inherited  # noqa: B018
        self._passage_sets  # noqa: B018

    @cached_property
    def fingerprint(self) -> str:
        """A hash that is the same for every seed, which draws another sample of the same task."""
        shortest = min(self.lengths)
        sample: list[object] = []
        for kind in self.kinds:
            if kind in self._passage_sets:
                self._question(kind, shortest, "test", 0)  # so that a length which fits none is refused now
                sample.append((kind, self._passage_sets[kind].fingerprint))
            else:
                sample.append(self._fitted(kind, self._maker(kind), shortest, 0))
        return digest((sample, self.lengths, python_reference()))

    def items(self, name: SplitName) -> DocumentSplit:
        return DocumentSplit(
            {"train": 0, "val": self.val_items, "test": self.test_items}[name], partial(self._document, name)
        )

    def _document(self, name: SplitName, number: int) -> Document:
        """A test item that repeats a question of validation, as a short one can by chance, is drawn again."""
        seed = derive_seed(self.seed, name, number)
        while True:
            document = self._drawn(name, number, seed)
            if name != "test" or self.validated.removed_from(document) == document:
                return document
            seed = derive_seed(seed, "again")

    def _drawn(self, name: SplitName, number: int, seed: int) -> Document:
        turn, place = divmod(number, len(self.lengths))
        kind = self.kinds[turn % len(self.kinds)]
        length = self.lengths[place]
        if kind in self._passage_sets:
            make = partial(self._among_passages, kind, self._question(kind, length, name, turn // len(self.kinds)))
            draft = self._fitted(kind, make, length, seed)
        else:
            draft = self._fitted(kind, self._maker(kind), length, seed)
        needs_all = kind not in self._passage_sets
        questions = [
            Question(
                id=f"{number}.{order}", asked=text, text=f"\n\n{text}", opening=opening, answers=answers,
                ideal=", ".join(answers) if needs_all else answers[0], grade=share_found if needs_all else any_found,
                new_tokens=draft.new_tokens, kind=kind, depth=depth,
            )
            for order, (text, opening, answers, depth) in enumerate(draft.queries, start=1)
        ]  # fmt: skip
        return Document(LEAD, draft.context, questions, nominal_length=length)

    def _maker(self, kind: Kind) -> Maker:
        makers: dict[Kind, Maker] = {
            "needle": partial(self._codes, questions=1, keys=1, values=1),
            "keys": partial(self._codes, questions=self.questions, keys=1, values=1),
            "uuid": self._uuid_needle,
            "many_keys": partial(self._among_needles, _word_pair, self._number, "number"),
            "many_uuids": partial(self._among_needles, _uuid, _uuid, "code"),
            "values": partial(self._codes, questions=self.questions, keys=1, values=GROUP),
            "queries": partial(self._codes, questions=self.questions, keys=GROUP, values=1),
            "tracing": self._tracing,
            "common_words": self._common_words,
            "frequent_words": self._frequent_words,
        }
        return makers[kind]

    def _fitted(self, kind: Kind, make: Maker, length: int, seed: int) -> Draft:
        """An item with about as much filler as fits in `length` tokens."""
        bare = self._size(make(Random(seed), 0))
        units = length
        if bare > length:
            raise UserError(
                f"An item of the kind {kind} needs {bare} tokens. Raise data.lengths, or lower data.questions."
            )
        while (size := self._size(draft := make(Random(seed), units))) > length:
            units = min(units - 1, units * (length - bare) // (size - bare))
        return draft

    def _size(self, draft: Draft) -> int:
        return len(self._tokenizer.encode([draft.context])[0].ids)

    @cached_property
    def _tokenizer(self) -> tokenizers.Tokenizer:
        return tokenizers.restore(self.inherited.tokenizer)

    def _codes(self, random: Random, units: int, questions: int, keys: int, values: int) -> Draft:
        """An item in which each question asks for so many keys, with so many values each."""
        names = random.sample([f"the {colour} {thing}" for colour in COLOURS for thing in THINGS], questions * keys)
        codes = map(str, random.sample(range(10 ** (self.digits - 1), 10**self.digits), len(names) * values))
        needles = []
        queries = []
        for asked in (names[at : at + keys] for at in range(0, len(names), keys)):
            own = [(random.random(), name, next(codes)) for name in asked for _ in range(values)]
            needles += [
                (depth, f"{'One' if values > 1 else 'The'} secret number of {name} is {code}.")
                for depth, name, code in own
            ]
            subject = " and ".join(asked)
            answers = [code for *_, code in own]
            if len(own) == 1:
                text = f"What is the secret number of {subject}?"
                queries.append(Query(text, f"The secret number of {subject} is", answers, depth=own[0][0]))
            else:
                text = f"What are all the secret numbers of {subject}?"
                queries.append(Query(text, f"The secret numbers of {subject} are", answers))
        return Draft(self._hidden(needles, random, units), queries, 128)

    def _uuid_needle(self, random: Random, units: int) -> Draft:
        name = f"the {random.choice(COLOURS)} {random.choice(THINGS)}"
        code = _uuid(random)
        depth = random.random()
        query = Query(f"What is the secret code of {name}?", f"The secret code of {name} is", [code], depth)
        return Draft(self._hidden([(depth, f"{query.opening} {code}.")], random, units), [query], 128)

    def _among_needles(
        self, draw_key: Callable[[Random], str], draw_value: Callable[[Random], str], noun: str, random: Random,
        units: int,
    ) -> Draft:  # fmt: skip
        """The filler is needles too, one on each line, and no two have the same key."""
        needles: dict[str, tuple[float, str]] = {}
        while len(needles) < self.questions + units // WORDS_IN_A_NEEDLE:
            needles.setdefault(draw_key(random), (random.random(), draw_value(random)))
        keys = sorted(needles, key=needles.__getitem__)
        queries = [
            Query(
                f"What is the secret {noun} of {key}?",
                f"The secret {noun} of {key} is",
                [needles[key][1]],
                depth=(keys.index(key) + 0.5) / len(keys),
            )
            for key in islice(needles, self.questions)
        ]
        return Draft("\n".join(f"The secret {noun} of {key} is {needles[key][1]}." for key in keys), queries, 128)

    def _number(self, random: Random) -> str:
        return str(random.randrange(10 ** (self.digits - 1), 10**self.digits))

    @cached_property
    def _passage_sets(self) -> dict[str, PassageSet]:
        paths = {"squad": self.squad_path, "hotpotqa": self.hotpotqa_path}
        return {kind: PassageSet(kind, path, self.encoding) for kind, path in paths.items() if kind in self.kinds}

    def _question(self, kind: Kind, length: int, name: SplitName, turn: int) -> PassageQuestion:
        """The split's questions whose own passages fit in `length` tokens are taken in turn, and then repeat."""
        questions = self._questions_for(kind, name)
        fitting = list(islice((each for each in questions if self._bare_size(kind, each) <= length), turn + 1))
        if not questions:
            raise UserError(f"data.{kind}_path has too few questions: none falls to the split {name}.")
        if not fitting:
            needed = min(self._bare_size(kind, each) for each in questions)
            raise UserError(f"An item of the kind {kind} needs {needed} tokens. Raise data.lengths.")
        return fitting[turn % len(fitting)]

    @cached_property
    def _questions_for(self) -> Callable[[Kind, SplitName], list[PassageQuestion]]:
        return cache(lambda kind, name: self._passage_sets[kind].questions_for(name, derive_seed(self.seed, kind)))

    @cached_property
    def _bare_size(self) -> Callable[[Kind, PassageQuestion], int]:
        return cache(lambda kind, question: self._size(self._among_passages(kind, question, Random(0), 0)))

    def _among_passages(self, kind: Kind, question: PassageQuestion, random: Random, units: int) -> Draft:
        context, depth = self._passage_sets[kind].context(question, random, units)
        text = f"Question: {question.text}\nAnswer from the passages, with no other words."
        return Draft(context, [Query(text, "Answer:", list(question.answers), depth)], 32)

    def _tracing(self, random: Random, units: int) -> Draft:
        names = _words(random, ascii_uppercase, CHAIN * self.questions)
        needles = list[tuple[float, str]]()
        queries = []
        for value in map(str, random.sample(range(10 ** (self.digits - 1), 10**self.digits), self.questions)):
            chain = [names.pop() for _ in range(CHAIN)]
            steps = (f"Let {name} = {source}." for name, source in zip(chain, [value, *chain], strict=False))
            needles += zip(sorted(random.random() for _ in chain), steps, strict=True)
            queries.append(Query(f"Which variables hold the value {value}?", f"The {CHAIN} that hold it are", chain))
        return Draft(self._hidden(needles, random, units), queries, 48)

    def _common_words(self, random: Random, units: int) -> Draft:
        """The common words stand 30 times and the rest 3 times. In a short list it is 6 times and once."""
        often, seldom = (30, 3) if units >= 300 else (6, 1)
        words = _words(random, ascii_lowercase, COMMON + units // seldom)
        listed = words[:COMMON] * often + words[COMMON:] * seldom
        query = Query(f"Which {COMMON} words stand most often in the list?", "The commonest words are", words[:COMMON])
        return Draft(" ".join(random.sample(listed, len(listed))), [query], 120)

    def _frequent_words(self, random: Random, units: int) -> Draft:
        """Counts fall with the square of the rank. The first rank is dots, which do not count."""
        top = 32 + units
        words = ["...", *_words(random, ascii_lowercase, int(top**0.5))]
        listed = [word for rank, word in enumerate(words, start=1) for _ in range(top // rank**2)]
        text = f"Leaving out the dots, which {FREQUENT} words stand most often in the list?"
        query = Query(text, "The commonest words are", words[1 : 1 + FREQUENT])
        return Draft(" ".join(random.sample(listed, len(listed))), [query], 50)

    def _hidden(self, needles: list[tuple[float, str]], random: Random, words: int) -> str:
        """A text with each needle between two sentences, at its depth in about so many words of filler."""
        sentences = _prose() if self.filler == "prose" else NOISE
        pieces = []
        written = 0
        at = random.randrange(len(sentences))
        while written + (size := len((sentence := sentences[at % len(sentences)]).split())) <= words:
            pieces.append(((written + size / 2) / words, sentence))
            at = at + 1
            written = written + size
        return " ".join(text for _, text in sorted(pieces + needles))


def _words(random: Random, letters: str, count: int) -> list[str]:
    """Words that are all different, and of one length, so that none is part of another."""
    numbers = random.sample(range(len(letters) ** 5), count)
    return [
        "".join(letters[number // len(letters) ** place % len(letters)] for place in range(5)) for number in numbers
    ]


def _uuid(random: Random) -> str:
    return str(UUID(int=random.getrandbits(128), version=4))


def _word_pair(random: Random) -> str:
    return "-".join(random.sample(_vocabulary(), 2))


@cache
def _vocabulary() -> list[str]:
    return sorted(set(re.findall(r"\b[a-z]{4,10}\b", python_reference())))


@cache
def _prose() -> list[str]:
    """The plain sentences of Python's reference: those with no code, and no digits."""
    sentences = re.split(r"(?<=\.) ", " ".join(python_reference().split()))
    return [each for each in sentences if re.fullmatch(r"[A-Z][A-Za-z ,;-]{20,160}\.", each)]
