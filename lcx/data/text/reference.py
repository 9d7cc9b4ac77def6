"""English prose that comes with every Python."""

from functools import cache
from pydoc_data.topics import topics


@cache
def python_reference() -> str:
    """Python's help topics. They quote each other at length, so a paragraph is kept only once, and in one split."""
    paragraphs = (paragraph for _, topic in sorted(topics.items()) for paragraph in topic.split("\n\n"))
    return "\n\n".join(dict.fromkeys(paragraphs))
