"""The checks that a token mixer must pass, lcx's own and yours alike. Each mixer is held to what it declares.

In a test:

    from lcx.testing import check_mixer

    def test_my_mixer():
        check_mixer("running_mean", config_dirs=["mine"])

Or in a shell: python -m lcx.testing running_mean --config-dir mine
"""

import itertools
from collections.abc import Sequence
from pathlib import Path

from lcx.testing.checks import CHECKS
from lcx.testing.subject import subjects

__all__ = ["check_mixer"]


def check_mixer(name: str, overrides: Sequence[str] = (), *, config_dirs: Sequence[str | Path] = ()) -> None:
    """Run every check on `attention=name`, and raise an AssertionError that names each one that failed.

    `overrides` set its options, as in "attention.window=5".
    """
    failures = []
    for subject, check in itertools.product(subjects(name, overrides, config_dirs), CHECKS):
        for causal in subject.directions:
            try:
                check(subject, causal)
            except Exception as error:
                reason = str(error).strip() if isinstance(error, AssertionError) else repr(error)
                failures.append(f"{check.__name__} ({subject.name}, {'causal' if causal else 'both ways'}): {reason}")
    if failures:
        raise AssertionError(f"attention={name} fails these checks:\n" + "\n".join(failures))
