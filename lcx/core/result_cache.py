"""Results of costly work, kept as they come, so that a run that is killed repeats none of it."""

import hashlib
import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from lcx.core.errors import UserError
from lcx.core.files import append_line
from lcx.kernels.compile_time import work_clock


class ResultCache:
    """A resumed run does all its steps again, and finds their results here.

    Args:
        path: A JSON Lines file, which is first read when a result is asked for. Without one, nothing is kept.
        rank: Each rank writes a file of its own, and reads those of all.
    """

    def __init__(self, path: Path | None = None, rank: int = 0) -> None:
        self.path = path
        self.rank = rank
        self.seconds_saved = 0.0
        """How long the results that were found here took to compute."""

    def get_or_compute(self, key: Any, compute: Callable[[], Any]) -> Any:
        """The result of `compute`. `key` must say all that it depends on within one run. Both are plain JSON values."""
        if self.path is None:
            return compute()
        hashed = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]
        if hashed in self._entries:
            self.seconds_saved += self._entries[hashed].pop("seconds", 0)
        else:
            began = work_clock()
            self._entries[hashed] = entry = {"key": hashed, "answer": compute()}
            append_line(self._own_file, json.dumps(entry | {"seconds": round(work_clock() - began, 4)}))
        return self._entries[hashed]["answer"]

    @property
    def _own_file(self) -> Path:
        assert self.path is not None
        return self.path.with_stem(f"{self.path.stem}_{self.rank}") if self.rank else self.path

    @cached_property
    def _entries(self) -> dict[str, dict[str, Any]]:
        assert self.path is not None
        files = self.path.parent.glob(f"{self.path.stem}*{self.path.suffix}")
        return {entry["key"]: entry for file in files for entry in _read(file, mend=file == self._own_file)}


def _read(path: Path, *, mend: bool) -> list[dict[str, Any]]:
    with path.open("rb+") as file:
        whole = [line for line in file if line.endswith(b"\n")]
        if mend:
            file.truncate(sum(map(len, whole)))  # a kill may have cut the last line short
    try:
        return [json.loads(line) for line in whole]
    except ValueError as error:
        raise UserError(f"{path} has a damaged line. Delete that line, or the file, and try again.") from error
