"""Results of costly work, kept as they come, so that a run that is killed repeats none of it."""

import hashlib
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lcx.core.errors import UserError
from lcx.core.files import append_line


class ResultCache:
    """Without a path it remembers nothing. A resumed run does all its steps again, and finds their results here."""

    def __init__(self, path: Path | None = None, rank: int = 0) -> None:
        """Each rank writes a file of its own, and reads those of all."""
        self.path, self.seconds_saved = path.with_stem(f"{path.stem}_{rank}") if path and rank else path, 0.0
        files = path.parent.glob(f"{path.stem}*{path.suffix}") if path else ()
        self._entries = {entry["key"]: entry for file in files for entry in _read(file, mend=file == self.path)}

    def get_or_compute(self, question: Any, work: Callable[[], Any]) -> Any:
        """`question` must say all that the answer depends on within one run. Both are plain JSON values."""
        if self.path is None:
            return work()
        key = hashlib.sha256(json.dumps(question).encode()).hexdigest()[:32]
        if key in self._entries:
            self.seconds_saved += self._entries[key].pop("seconds", 0)
        else:
            began = time.perf_counter()
            self._entries[key] = entry = {"key": key, "answer": work()}
            append_line(self.path, json.dumps(entry | {"seconds": round(time.perf_counter() - began, 4)}))
        return self._entries[key]["answer"]


def _read(path: Path, *, mend: bool) -> list[dict[str, Any]]:
    with path.open("rb+") as file:
        whole = [line for line in file if line.endswith(b"\n")]
        if mend:
            file.truncate(sum(map(len, whole)))  # a kill may have cut the last line short
    try:
        return [json.loads(line) for line in whole]
    except ValueError as error:
        raise UserError(f"{path} has a damaged line. Delete that line, or the file, and try again.") from error
