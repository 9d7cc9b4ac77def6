"""The ways in which a run can end early, and the wording that their messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class UserError(Exception):
    """The input is wrong. The message names the key, file, row or column at fault, and the remedy."""


class RunError(Exception):
    """The input was fine but the run could not finish, for a reason that needs no traceback."""


class Diverged(RunError):
    """A loss or a score is not a finite number."""


class Interrupted(BaseException):
    """Ctrl-C or SIGTERM stopped the run. Like KeyboardInterrupt, it passes through `except Exception`."""


class Pruned(BaseException):
    """Whoever watches the run has given up on it."""


def exit_status(error: BaseException) -> int:
    return 2 if isinstance(error, UserError) else 1


def some(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists the first few."""
    words = list(known)
    by_folded = {candidate.casefold(): candidate for candidate in words}
    if nearest := get_close_matches(word.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]}?"
    return f"Choose from: {', '.join(words[:20])}{', ...' if len(words) > 20 else ''}."


def first_line(error: BaseException) -> str:
    """The first line of a library's message, which may go on for pages."""
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__
