"""Prompts, and the files of their continuations."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from lcx.core.files import atomically


@dataclass(frozen=True)
class Prompts:
    texts: list[str]


def write_continuations(pairs: Iterable[tuple[str, str]], output: Path) -> None:
    """JSON lines keep each prompt apart from its continuation. Plain text joins them, with a blank line between two."""
    with atomically(output) as draft, draft.open("w", encoding="utf-8") as file:
        for number, (prompt, continuation) in enumerate(pairs):
            if output.suffix.lower() == ".jsonl":
                file.write(json.dumps({"prompt": prompt, "continuation": continuation}, ensure_ascii=False) + "\n")
            else:
                file.write("\n\n" * bool(number) + prompt + continuation)
