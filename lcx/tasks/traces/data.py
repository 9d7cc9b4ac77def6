"""Recordings of a pretrained model's attention as it reads a text."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lcx.core.data import SPLIT_NAMES, Progress, SplitName
from lcx.core.errors import UserError
from lcx.core.in_memory import save_records
from lcx.core.options import Count, NameOrFolder, Natural
from lcx.data.marks import MarkedData, MarkedSplit, Record, Remainder, ScoredSplit, splitmix, unpack
from lcx.data.text.files import find_files, read_pieces
from lcx.data.text.reference import python_reference
from lcx.generation.prompt_format import PromptFormat
from lcx.memory.attention_predictor import last_rows
from lcx.memory.prefill import prefill
from lcx.models.pretrained import Pretrained
from lcx.models.pretrained.frozen import load_frozen
from lcx.models.row_predictor import TraceSpec

MOST_BYTES = 4 * 10**9
PHRASE = 32  # tokens in a mark
PHRASE_STRIDE = 8


@dataclass(frozen=True)
class PassageSpec(TraceSpec):
    opening: str = ""
    tokens_seen: int = 0
    """Only checkpoints of format 1 fill these two, and nothing reads them."""
    marks: dict[str, Any] | None = None
    """Marks of all that the weights were trained or selected on, as `lcx.data.marks.Marks`."""


class Samples(NamedTuple):
    history: Tensor
    """The earlier rows of attention, [batch, rows, blocks]."""
    following: Tensor
    layer: Tensor


class Recordings:
    """An item is one row of one head in one passage, with the rows before it, on the blocks between the margins."""

    def __init__(self, rows: Tensor, source: "Traces") -> None:
        """`rows` is [passages, layers, heads, rows, blocks]."""
        self.rows = rows
        self.source = source
        self.shape = (*rows.shape[:3], source.rows)

    def __len__(self) -> int:
        return torch.Size(self.shape).numel()

    def __getitem__(self, ids: Tensor) -> Samples:
        source = self.source
        passage, layer, head, row = torch.unravel_index(ids, self.shape)
        steps = row[:, None] + torch.arange(source.history + 1)
        blocks = source.last_block(row)[:, None] + torch.arange(-source.width, 0)
        lead = (each[:, None, None] for each in (passage, layer, head))
        cut = self.rows[*lead, steps[:, :, None], blocks[:, None]]
        return Samples(cut[:, :-1], cut[:, -1], layer)


@dataclass(frozen=True, kw_only=True)
class Traces(MarkedData[PassageSpec, Recordings]):
    """The text is cut into passages, and the last rows of each are recorded. Whole passages are held out."""

    spec_type: ClassVar[type] = PassageSpec
    size_unit: ClassVar[str] = "passages"

    device: str
    progress: Progress
    name: NameOrFolder
    revision: str | None
    path: str | None
    encoding: str
    field: str
    length: Count
    passages: tuple[Count, Count, Count]
    rows: Count
    history: Count
    block: Count
    margin: Natural

    def __post_init__(self) -> None:
        if self.width < 2 or self.rows + self.history > self.length:
            raise UserError(f"data.length={self.length} leaves no blocks to choose between the margins. Raise it.")

    @property
    def width(self) -> int:
        return self.last_block(0) - self.margin // self.block

    def last_block(self, row: Any) -> Any:
        return (self.length - self.rows + row - self.margin) // self.block

    def prepare(self) -> None:
        self._passages  # noqa: B018

    @property
    def spec(self) -> PassageSpec:
        return PassageSpec(self.history, self.block, marks=self.marks)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(
            self._passages.numpy().tobytes() + self._model.base.fingerprint.cpu().numpy().tobytes()
        ).hexdigest()

    def items(self, name: SplitName) -> Recordings:
        if name == "train":
            return self._recordings(self._numbers(name))
        self.require_remainder(name)
        return self._recordings(self._unseen(name))

    def split_size(self, name: SplitName) -> int:
        return len(self._numbers(name) if name == "train" else self._unseen(name))

    def mark(self, name: MarkedSplit) -> Record:
        numbers = self._numbers(name)
        phrases = _phrases(self._text[numbers.start : numbers.stop].ravel())
        return {"phrases": np.union1d(phrases[::PHRASE_STRIDE], phrases[-1:])}

    def remainder(self, name: ScoredSplit) -> Remainder:
        kept = len(self._unseen(name))
        return Remainder(len(self._numbers(name)) - kept, kept > 0)

    def require_like(self, spec: PassageSpec, *, same_data: bool) -> None:
        self._require_shape(spec)

    def save_input(self, given: Any, stem: Path) -> Path:
        return save_records(given, stem, self.encoding, self.field)

    def example_input(self) -> list[str]:
        return ["Each of these words is a token or more. " * math.ceil(self.length / 9)]

    def new_input(self, spec: TraceSpec, source: Path | None) -> Recordings:
        self._require_shape(spec)
        if source is None:
            return self._recordings(self._numbers("val"))
        return self._record(self._cut(str(source), 1, sum(self.passages)))

    def _numbers(self, name: SplitName) -> range:
        """The passages of a split."""
        place = SPLIT_NAMES.index(name)
        return range(sum(self.passages[:place]), sum(self.passages[: place + 1]))

    def _unseen(self, name: ScoredSplit) -> list[int]:
        """A passage counts as seen if the marks cover most of its tokens, or any of those whose rows are scored."""
        phrases = _phrases(self._text.ravel())
        is_covered = np.zeros(self._text.size, bool)
        for record in self.barred_records(name):
            starts = np.flatnonzero(np.isin(phrases, unpack(record)["phrases"]))
            is_covered[starts[:, None] + np.arange(PHRASE)] = True
        by_passage = is_covered.reshape(self._text.shape)
        is_seen = (by_passage.mean(1) > 0.5) | by_passage[:, -self.rows :].any(1)
        return [number for number in self._numbers(name) if not is_seen[number]]

    def _recordings(self, numbers: Sequence[int]) -> Recordings:
        key = tuple(numbers)
        if key not in self._recorded:
            self._recorded[key] = self._record(self._passages[list(numbers)])
        return self._recorded[key]

    def _require_shape(self, spec: TraceSpec) -> None:
        if (spec.history, spec.block) != (self.history, self.block):
            raise UserError(f"The saved predictor needs data.history={spec.history} and data.block={spec.block}.")

    @cached_property
    def _recorded(self) -> dict[tuple[int, ...], Recordings]:
        return {}

    @cached_property
    def _model(self) -> Pretrained:
        with torch.random.fork_rng([]), torch.inference_mode(False):
            model = load_frozen("data.name", self.name, self.device, revision=self.revision)
        model.require_room(self.length)
        return model.to(self.device)

    @cached_property
    def _passages(self) -> Tensor:
        return self._cut(self.path, sum(self.passages), sum(self.passages))

    @cached_property
    def _text(self) -> np.ndarray:
        """The passages without the tokens that open each."""
        return self._passages[:, len(PromptFormat.of(self._model.tokenizer, chat=False).opening) :].numpy()

    def _cut(self, path: str | None, least: int, most: int) -> Tensor:
        """The tokens, [passages, length], from the start of the text."""
        prompt_format = PromptFormat.of(self._model.tokenizer, chat=False)
        tokens = list[int]()
        size = self.length - len(prompt_format.opening)
        for text in self._texts(path):
            if len(tokens := tokens + prompt_format.encode(text)) >= most * size:
                break
        if (count := min(most, len(tokens) // size)) < least:
            raise UserError(
                f"The text has {len(tokens):,} tokens, and data.passages of data.length need {least * size:,}."
            )
        return torch.tensor([prompt_format.opening + tokens[at * size : (at + 1) * size] for at in range(count)])

    def _texts(self, path: str | None) -> Iterator[str]:
        if path is None:
            reference = python_reference()
            return (reference[at : at + 2**14] for at in range(0, len(reference), 2**14))
        files = find_files(path)
        return (piece.text for file in files for piece in read_pieces(file, encoding=self.encoding, field=self.field))

    @torch.no_grad()
    def _record(self, passages: Tensor) -> Recordings:
        recorded = list[Tensor]()
        count = self.history + self.rows
        for done, tokens in enumerate(passages.to(self.device)):
            self.progress("recording", done, len(passages))
            layers = prefill(self._model, tokens, queries=count, room=0).layers
            recorded.append(torch.stack([last_rows(seen, count, self.block).float().cpu() for seen in layers]))
            if recorded[0].nbytes * len(passages) > MOST_BYTES:
                raise UserError(
                    f"The recordings would pass the limit of {MOST_BYTES / 1e9:g} GB. Lower data.passages or data.rows."
                )
        return Recordings(torch.stack(recorded), self)


def _phrases(tokens: np.ndarray) -> np.ndarray:
    """A 40-bit hash of the PHRASE tokens from each place on."""
    count = max(0, len(tokens) - PHRASE + 1)
    hashes = np.zeros(count, np.uint64)
    for offset in range(PHRASE):
        hashes = splitmix(hashes + tokens[offset : offset + count].astype(np.uint64))
    return (hashes >> np.uint64(24)).astype(np.int64)
