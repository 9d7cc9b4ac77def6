"""LooGLE v2's graders. Each gives the number that the benchmark's own scorer does, oddities included.

They follow `answer_extractor.py` and `evaluator.py` of MuLabPKU/LooGLE-v2 (He et al., NeurIPS 2025).
"""

import re
from collections.abc import Sequence

from lcx.tasks.longqa.grading import best_of
from lcx.tasks.longqa.questions import Grader

MARKER = "[Tt]he correct answer is"
YEARS = r"\b\d{4}-\d{4}\b"
NUMBER = r"\d{1,6}(?:,\d{3})*(?:\.\d+)?[M%]?"
"""It has no sign, so LooGLE v2 reads every reply as positive."""
TOLERANCE = 0.05


def _same_label(label: str) -> Grader:
    """Grades the label behind the first marker that has one. Brackets may open between the two."""

    def compare(reply: str, answer: str) -> float:
        found = re.search(rf"{MARKER}[:\s]*[(<]*({label})", reply.replace("*", ""))
        return float(found is not None and found[1] == answer.strip("<>"))

    return best_of(compare)


stated_letter = _same_label("[A-D]")
stated_law = _same_label(r"LAW_\d+")
stated_case = _same_label(r"CASE_\d+")


@best_of
def stated_years(reply: str, answer: str) -> float:
    return float(_on_marked_line(YEARS, reply) == answer)


@best_of
def stated_number(reply: str, answer: str) -> float:
    """Right if within 5%. A gold answer that is 0, or is no number, must be met letter for letter."""
    stated = _on_marked_line(NUMBER, reply)
    if stated is None:
        return 0.0
    given = _value(stated)
    gold = _value(answer)
    if given is None or not gold:
        return float(stated == answer)
    return float(abs(given - gold) / abs(gold) < TOLERANCE)


def same_files(reply: str, answers: Sequence[str]) -> float:
    """Jaccard's index of the Python files that are named anywhere, to a hundredth of a percent."""
    given = set(re.findall(r"[\w/]+\.py", reply.replace("*", "")))
    gold = set(answers)
    return round(100 * (len(given & gold) / len(given | gold)), 2) / 100


def _on_marked_line(pattern: str, reply: str) -> str | None:
    """The first match in the line of text that follows the first marker."""
    line = re.search(rf"{MARKER}[:\s]+(.*)", reply.replace("*", ""))
    found = re.search(pattern, line[1]) if line else None
    return found[0] if found else None


def _value(text: str) -> float | None:
    """Commas, dollar signs and a final M or % are dropped, and scale nothing."""
    bare = re.sub("[$,]", "", text).strip()
    try:
        return float(re.sub("[M%]$", "", bare))
    except ValueError:
        return None
