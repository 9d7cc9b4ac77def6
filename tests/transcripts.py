"""Finds the commands of a page of the manual, and compares what they print with what the page shows."""

import doctest
import re
from typing import NamedTuple

LEFT_OUT = "..."

STEP = re.compile(
    r"^```console\n(?P<session>.*?)^```$"
    r"|^<!-- test -->\s*```python\n(?P<code>.*?)^```$(?:\s*```text\n(?P<output>.*?)^```$)?"
    r"|^```\w+\n(?P<file>(?:# @package _global_\n)?# (?P<name>mine/\S+)\n.*?)^```$",
    re.DOTALL | re.MULTILINE,
)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)

# What differs between two runs or two processors, and what stands in for it. They apply in this order.
MASKS = {
    r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d_[0-9a-f]+": "FOLDER",
    r"\b(?=[a-f]*\d)[0-9a-f]{12,}\b": "HASH",
    r"^(Against the baseline: |Every difference is within noise).*": "FINDING",
    r"(helps a classifier (more|less) than|shows no clear gain over) .*?(choices?)( does| do)?": "ANSWER",
    r"\b(better than|worse than|within noise of|better|worse|within noise|same|higher|lower)\b(?! is )": "VERDICT",
    r"(?<![A-Za-z_\d])[-+]?\d+(,\d{3}\b)*(\.\d+)?(e[-+]?\d+)?": "#",
    r"#(,#)+": "#",  # a CSV file's row, whose commas may pass for those of thousands
    r"# (GB|MB|kB)\b": "# BYTES",
    r"# (ms|s|min)\b": "# TIME",
}
# Lines that come and go with a verdict.
OPTIONAL = ("Some differences are within noise", '"Same" is within', "This run loses to it")


class Step(NamedTuple):
    kind: str
    """`sh`, `python`, or `file` for a block that is saved under `name`."""
    source: str
    shown: str | None
    """The output on the page. A Python block may show none, and then any output passes."""
    name: str = ""


def steps_of(markdown):
    steps = []
    for block in STEP.finditer(markdown):
        if block["code"]:
            steps.append(Step("python", block["code"], block["output"]))
            continue
        if block["file"]:
            steps.append(Step("file", block["file"], None, block["name"]))
            continue
        before, *parts = COMMAND.split(block["session"])
        assert not before, "A console block begins with `$ `."
        for command, shown in zip(parts[::2], parts[1::2], strict=True):
            steps.append(Step("sh", command.replace("\\\n", " "), shown))
    return steps


def masked(line):
    line = " ".join(line.split())
    for pattern, mask in MASKS.items():
        line = re.sub(pattern, mask, line)
    return line


def differences(shown, out, err=""):
    """What is wrong with the output `shown` on a page, for a command that wrote `out` and `err`.

    Each line on the page must match a line of its own in the output. Their order is free, since rounding may reorder
    a ranking. Unless the page has a line of `...`, it must also show all of `out`. It need not show `err`, which holds
    progress and warnings. Within a line, `...` matches any text.
    """
    wanted = _lines(shown)
    unmatched = [(line, True) for line in _lines(out)] + [(line, False) for line in _lines(err)]
    problems = []
    for line in sorted((line for line in wanted if line != LEFT_OUT), key=lambda line: LEFT_OUT in line):
        if match := next((each for each in unmatched if _matches(line, each[0])), None):
            unmatched.remove(match)
        else:
            problems.append(f"on the page, but not printed: {line}")
    if LEFT_OUT not in wanted:
        problems += [f"printed, but not on the page: {line}" for line, is_required in unmatched if is_required]
    return problems


def _lines(text):
    return [line.strip() for line in text.splitlines() if line.strip() and not line.startswith(OPTIONAL)]


def _matches(shown, printed):
    return doctest.OutputChecker().check_output(masked(shown), masked(printed), doctest.ELLIPSIS)
