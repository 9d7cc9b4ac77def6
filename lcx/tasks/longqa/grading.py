"""Scores from 0 to 1 for a reply to a generated question, or to a user's own."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

from rapidfuzz.distance import LCSseq

from lcx.metrics.answers import HAN, content, occurs, terms
from lcx.tasks.longqa.questions import Grader


def share_found(reply: str, answers: Sequence[str]) -> float:
    """RULER's score: the share of the answers that stand anywhere in the reply, in either case."""
    return sum(answer.lower() in reply.lower() for answer in answers) / len(answers)


def any_found(reply: str, answers: Sequence[str]) -> float:
    """RULER's score where the answers are alternatives: 1 if any stands in the reply, in either case."""
    return float(share_found(reply, answers) > 0)


def best_of(compare: Callable[[str, str], float]) -> Grader:
    return lambda reply, answers: max(compare(reply, answer) for answer in answers)


def f_measure(shared: int, first: Sequence[str], second: Sequence[str]) -> float:
    return 2 * shared / (len(first) + len(second)) if shared else 0.0


@best_of
def term_f1(reply: str, answer: str) -> float:
    given = content(terms(reply))
    gold = content(terms(answer))
    return f_measure((Counter(given) & Counter(gold)).total(), given, gold)


@best_of
def exact(reply: str, answer: str) -> float:
    return float(content(terms(reply)) == content(terms(answer)))


@best_of
def contains(reply: str, answer: str) -> float:
    return float(occurs(answer, reply))


@best_of
def rouge_l(reply: str, answer: str) -> float:
    """ROUGE-L (Lin, 2004) on each text as a whole."""
    given = _words(reply)
    gold = _words(answer)
    return f_measure(LCSseq.similarity(given, gold), given, gold)


def _words(text: str) -> list[str]:
    """The words in lower case and without punctuation. Each Chinese character is one."""
    kept = "".join(
        each for each in text.lower() if each not in string.punctuation and unicodedata.category(each)[0] != "P"
    )
    return re.findall(f"[{HAN}]|[^\\s{HAN}]+", kept)
