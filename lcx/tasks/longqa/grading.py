"""Scores from 0 to 1 for a reply, by the rules of RULER, LongBench and LooGLE v2."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

from rapidfuzz import fuzz
from rapidfuzz.distance import LCSseq

from lcx.metrics.answers import HAN, content, occurs, terms
from lcx.tasks.longqa.questions import Grader

MARKER = re.compile(r"[Tt]he correct answer is[:\s]*(.*)")
NUMBER = re.compile(r"-?\$?(?:\d[\d,]*(?:\.\d+)?|\.\d+)")
TOLERANCE = 0.05


def share_found(reply: str, answers: Sequence[str]) -> float:
    return sum(answer.casefold() in reply.casefold() for answer in answers) / len(answers)


def best_of(compare: Callable[[str, str], float]) -> Grader:
    return lambda reply, answers: max(compare(reply, answer) for answer in answers)


def on_first_line(grade: Grader) -> Grader:
    return lambda reply, answers: grade(reply.lstrip("\n").partition("\n")[0], answers)


def words(text: str) -> list[str]:
    """In lower case and without punctuation. Each Chinese character is a word, where LongBench segments with jieba."""
    kept = "".join(
        each for each in text.lower() if each not in string.punctuation and unicodedata.category(each)[0] != "P"
    )
    return re.findall(f"[{HAN}]|[^\\s{HAN}]+", kept)


def _f_measure(shared: int, first: Sequence[str], second: Sequence[str]) -> float:
    return 2 * shared / (len(first) + len(second)) if shared else 0.0


def _f1_over(split: Callable[[str], list[str]]) -> Grader:
    def compare(reply: str, answer: str) -> float:
        given, gold = content(split(reply)), content(split(answer))
        return _f_measure((Counter(given) & Counter(gold)).total(), given, gold)

    return best_of(compare)


word_f1, term_f1 = _f1_over(words), _f1_over(terms)


@best_of
def exact(reply: str, answer: str) -> float:
    return float(content(terms(reply)) == content(terms(answer)))


@best_of
def contains(reply: str, answer: str) -> float:
    return float(occurs(answer, reply))


@best_of
def rouge_l(reply: str, answer: str) -> float:
    """Lin's, on each text as a whole. LongBench's library takes it sentence by sentence."""
    given, gold = words(reply), words(answer)
    return _f_measure(LCSseq.similarity(given, gold), given, gold)


@best_of
def right_numbers(reply: str, answer: str) -> float:
    given = re.findall(r"\d+", reply)
    return sum(each in re.findall(r"\d+", answer)[:1] for each in given) / max(1, len(given))


@best_of
def first_code_line(reply: str, answer: str) -> float:
    lines = (line for line in reply.lstrip("\n").split("\n") if not re.search("`|#|//", line))
    return round(fuzz.ratio(next(lines, ""), answer)) / 100


def among_classes(classes: Sequence[str]) -> Grader:
    """Naming several shares the point, but a class whose name is part of the right one's is not counted."""

    def compare(reply: str, answer: str) -> float:
        named = [name for name in classes if name in reply and (name == answer or name not in answer)]
        return 1 / len(named) if answer in named else 0.0

    return best_of(compare)


def stated(reply: str) -> str:
    """The rest of the line after the first "The correct answer is"."""
    return found[1] if (found := MARKER.search(reply.replace("*", ""))) else ""


def _same_stated(pattern: str) -> Grader:
    def first(text: str) -> str | None:
        return found[1].replace(" ", "") if (found := re.search(pattern, text)) else None

    return best_of(lambda reply, answer: float(first(stated(reply)) == (first(answer) or answer)))


stated_letter = _same_stated(r"^[(<]?([A-D])\b")
stated_label = _same_stated(r"^[(<]?((?:LAW|CASE)_\d+)")
stated_years = _same_stated(r"(\d{4} ?- ?\d{4})")


@best_of
def stated_number(reply: str, answer: str) -> float:
    """Within 5%. Unlike in LooGLE v2's code, a minus sign counts, and a gold of 0 can be met."""
    if not re.fullmatch(f"{NUMBER.pattern} ?[M%]?", answer.strip()):
        return float(stated(reply).strip(" .()<>").casefold() == answer.strip(" .").casefold())
    given, gold = (_first_number(text) for text in (stated(reply), answer))
    return float(given == gold or abs(given - gold) < TOLERANCE * abs(gold))


def _first_number(text: str) -> float:
    found = NUMBER.search(text.replace("\u2212", "-"))
    return float(re.sub("[$,]", "", found[0]) if found else "nan")


def same_files(reply: str, answers: Sequence[str]) -> float:
    """Jaccard's index of the Python files that are named."""
    given, gold = ({*re.findall(r"(?<![\w./-])[\w./-]+\.py\b", text)} for text in (reply, " ".join(answers)))
    return len(given & gold) / max(1, len(given | gold))
