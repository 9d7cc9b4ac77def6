"""How a check fails, and how its failure is told."""

from collections.abc import Callable, Mapping

from torch import Tensor

from lcx.core.errors import RunError, UserError
from lcx.core.tracebacks import own_frames

Checks = Mapping[str, Callable[[], None]]
"""By name, with any details after a space. Each raises an AssertionError that says what is wrong."""


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise AssertionError(complaint)


def require_close(found: Tensor, expected: Tensor, complaint: str, tolerance: float = 1e-8) -> None:
    """`tolerance` is relative to the largest expected value, if that is above 1."""
    error = (found - expected).abs().max() / expected.abs().max().clamp(min=1)
    require(error <= tolerance, f"{complaint} (by {error:.1e})")


def failures_of(checks: Checks) -> list[str]:
    """Run the checks, and return a line for each that failed."""
    failures = []
    for label, check in checks.items():
        try:
            check()
        except (AssertionError, UserError, RunError) as error:
            failures.append(f"{label}: {str(error).strip() or _with_its_place(error)}")
        except Exception as error:
            failures.append(f"{label}: {_with_its_place(error)}")
    return failures


def _with_its_place(error: Exception) -> str:
    """The error, and the last line of the user's own code on the way to it."""
    frame = own_frames(error)[-1]
    return f"{error!r} at {frame.filename}:{frame.lineno}"
