"""LongBench's graders. Each gives the number that the benchmark's own scorer does, oddities included.

They follow `metrics.py` and `eval.py` of THUDM/LongBench (Bai et al., ACL 2024).
"""

import re
import string
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from difflib import SequenceMatcher
from functools import cache
from typing import Any

from lcx.core.extras import library
from lcx.tasks.longqa.grading import best_of, f_measure
from lcx.tasks.longqa.questions import Grader

EXTRA = "longbench"
ARTICLE = re.compile(r"\b(?:an?|the)\b")
ASCII_MARKS = re.escape(string.punctuation)
CHINESE_MARKS = (
    r"\u2013\u2014\u2018\u2019\u201b-\u201f\u2026\u2027"  # dashes, quotes and the ellipsis
    r"\u3001-\u3003\u300b-\u3011\u3014-\u301f\u3030\u303e\u303f\ufe4f"  # the bracket U+300A is not among them
    r"\uff01-\uff0d\uff0f\uff1a-\uff20\uff3b-\uff40\uff5b-\uff64"  # full-width and half-width forms
)
ROUGE_RECURSION_LIMIT = 1001
"""In a worker thread, this leaves `rouge` as much depth as Python's usual 1,000 does under LongBench's script."""


def on_first_line(grade: Grader) -> Grader:
    return lambda reply, answers: grade(reply.lstrip("\n").partition("\n")[0], answers)


@best_of
def english_f1(reply: str, answer: str) -> float:
    """F1 over words in lower case, without ASCII punctuation or articles."""
    return _f1(_english_words(reply), _english_words(answer))


@best_of
def chinese_f1(reply: str, answer: str) -> float:
    """F1 over jieba's words in lower case, without punctuation."""
    return _f1(_chinese_words(reply), _chinese_words(answer))


@best_of
def english_rouge(reply: str, answer: str) -> float:
    return _rouge_l(reply, answer)


@best_of
def chinese_rouge(reply: str, answer: str) -> float:
    cut = _segmenter().cut
    return _rouge_l(" ".join(cut(reply)), " ".join(cut(answer)))


@best_of
def right_numbers(reply: str, answer: str) -> float:
    """The share of the reply's numbers that are the answer's number."""
    given = re.findall(r"\d+", reply)
    gold = re.findall(r"\d+", answer)[:1]
    return sum(number in gold for number in given) / max(1, len(given))


@best_of
def first_code_line(reply: str, answer: str) -> float:
    """The similarity of the first line without a comment or a backtick, in whole percent.

    LongBench calls fuzzywuzzy, which rounds difflib's ratio unless python-Levenshtein happens to be installed.
    """
    lines = (line for line in reply.lstrip("\n").split("\n") if not re.search("`|#|//", line))
    return round(100 * SequenceMatcher(None, next(lines, ""), answer).ratio()) / 100


def among_classes(classes: Sequence[str]) -> Grader:
    """The classes that a reply names share the point. One whose name is part of the right one's is not counted."""

    def compare(reply: str, answer: str) -> float:
        counted = []
        follows_a_dropped_class = False
        for name in (name for name in classes if name in reply):
            # LongBench drops classes from the list that it is going through, and so never checks the next one.
            is_dropped = name in answer and name != answer and not follows_a_dropped_class
            if not is_dropped:
                counted.append(name)
            follows_a_dropped_class = is_dropped
        return 1 / len(counted) if answer in counted else 0.0

    return best_of(compare)


def require_libraries(grade: Grader) -> None:
    """Raise `UserError` now, and not after the first reply, if this grader needs a library that is missing."""
    grade("word", ["word"])


def _f1(given: list[str], gold: list[str]) -> float:
    return f_measure((Counter(given) & Counter(gold)).total(), given, gold)


def _english_words(text: str) -> list[str]:
    return ARTICLE.sub(" ", re.sub(f"[{ASCII_MARKS}]", "", text.lower())).split()


def _chinese_words(text: str) -> list[str]:
    words = (re.sub(rf"[\s{ASCII_MARKS}{CHINESE_MARKS}]", "", word.lower()) for word in _segmenter().cut(text))
    return [word for word in words if word]


@cache
def _segmenter() -> Any:
    """jieba's tokenizer, built in memory.

    Left to initialise itself, it logs to stderr and trusts whatever `jieba.cache` lies in the shared temporary folder.
    """
    with warnings.catch_warnings(action="ignore"):  # of its old escapes, and of pkg_resources
        segmenter = library("jieba", EXTRA).Tokenizer()
    segmenter.FREQ, segmenter.total = segmenter.gen_pfdict(segmenter.get_dict_file())
    segmenter.initialized = True
    return segmenter


def _rouge_l(reply: str, answer: str) -> float:
    """The `rouge` package's ROUGE-L, which goes by sentences and counts each different word once.

    It raises on a text with no sentence, and recurses once for each word of two sentences that it aligns. LongBench
    scores either failure as 0. A thread starts with an empty stack, so the caller's depth cannot change the score.
    """
    scorer = library("rouge", EXTRA).Rouge(metrics=["rouge-l"])
    usual_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(ROUGE_RECURSION_LIMIT)
    try:
        with ThreadPoolExecutor(max_workers=1) as thread:
            (scores,) = thread.submit(scorer.get_scores, reply, answer).result()
    except (ValueError, RecursionError):
        return 0.0
    finally:
        sys.setrecursionlimit(usual_limit)
    return float(scores["rouge-l"]["f"])
