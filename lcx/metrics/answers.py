"""Finding an answer in a reply."""

import re

HAN = "\u3400-\u9fff"
TERM = re.compile(rf"[{HAN}]|(?:(?<!\w)-)?\d+(?:[.,]\d+)*(?![^\W{HAN}])|(?:[^\W{HAN}]|(?<=\w)'(?=\w))+[+#]*")


def terms(text: str) -> list[str]:
    """Words in lower case. Each Chinese character is one, a number keeps its sign and point, and C++ is not C."""
    found = TERM.findall(text.casefold().replace("\u2212", "-").replace("\u2019", "'"))
    return [re.sub(r",|'|(?<=\d)\.0+$", "", each) for each in found] or text.split()


def content(given: list[str]) -> list[str]:
    """An answer that is only an article, as the letter A is, keeps it."""
    return [word for word in given if word not in ("a", "an", "the")] or given


def occurs(answer: str, reply: str) -> bool:
    return f" {' '.join(content(terms(answer)))} " in f" {' '.join(content(terms(reply)))} "
