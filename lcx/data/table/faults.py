"""Collects everything that is wrong with a table, so that the user hears of it all at once."""

import json
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from textwrap import shorten

import numpy as np

from lcx.core.errors import UserError

UNREADABLE_REMEDY = "Set data.missing=mask to leave them out, or data.missing=fill to fill them from the past."
MISSING_REMEDY = (
    "Set data.missing=mask to leave them out, data.missing=fill to fill them from the past, "
    "or data.missing=zero if they mean 0, as days without sales do."
)


@dataclass
class Faults:
    row_numbers: Sequence[int] | np.ndarray  # as the user's editor shows them
    _counts: dict[str, int] = field(default_factory=dict)
    _earliest: dict[str, tuple[int, str]] = field(default_factory=dict)
    _notes: list[str] = field(default_factory=list)

    def add(self, kind: str, count: int, index: int, column: str, value: object, remedy: str) -> None:
        """Records `count` faults of one kind, the first of them in the data row at `index`."""
        self._counts[kind] = self._counts.get(kind, 0) + int(count)
        if kind not in self._earliest or index < self._earliest[kind][0]:
            shown = shorten("" if value is None else str(value)[:1000], 60)
            self._earliest[kind] = index, f"row {self.row_numbers[index]}, column {column!r}: {shown!r}. {remedy}"

    def note(self, sentence: str) -> None:
        """Records a fault that belongs to no one row."""
        self._notes.append(sentence)

    def raise_if_any(self) -> None:
        lines = [f"{kind}: {self._counts[kind]:,}, first at {where}" for kind, (_, where) in self._earliest.items()]
        if lines := lines + self._notes:
            raise UserError("the table has faults." + "".join(f"\n- {line}" for line in lines))


def override(key: str, value: str | list[str]) -> str:
    """`data.<key>=<value>`, quoted for Hydra's grammar and then for a shell."""

    def quoted(word: str) -> str:
        is_plain = re.fullmatch(r"(?!(?i:null|true|false|inf|nan)$)[A-Za-z_][\w/-]*", word, re.ASCII)
        return word if is_plain else json.dumps(word, ensure_ascii=False)

    text = quoted(value) if isinstance(value, str) else f"[{','.join(map(quoted, value))}]"
    return shlex.quote(f"data.{key}={text}")
