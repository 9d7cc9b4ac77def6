"""Recordings of a pretrained model's attention as it reads a text."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, get_args

import torch
from torch import Tensor

from lcx.core.data import Data, Progress, SplitName
from lcx.core.errors import UserError
from lcx.core.options import Count, Natural
from lcx.core.seeds import digest
from lcx.data.text.files import find_files, read_pieces
from lcx.data.text.reference import python_reference
from lcx.memory.attention_predictor import last_rows
from lcx.memory.prefill import prefill
from lcx.memory.voice import Voice
from lcx.models.pretrained import Pretrained
from lcx.models.pretrained.frozen import load_frozen
from lcx.models.row_predictor import TraceSpec

MOST_BYTES = 4 * 10**9
SPLITS, OPENING = get_args(SplitName), 16


@dataclass(frozen=True)
class PassageSpec(TraceSpec):
    opening: str
    """A hash of the text's first tokens, by which it is known again."""
    tokens_seen: int
    """In training and validation."""


class Samples(NamedTuple):
    history: Tensor
    """[batch, rows, blocks]"""
    following: Tensor
    layer: Tensor


class Recordings:
    """An item is one row of one head in one passage, with the rows before it, on the blocks between the margins."""

    def __init__(self, rows: Tensor, source: "Traces") -> None:
        """`rows` is [passages, layers, heads, rows, blocks]."""
        self.rows, self.source, self.shape = rows, source, (*rows.shape[:3], source.rows)

    def __len__(self) -> int:
        return torch.Size(self.shape).numel()

    def __getitem__(self, ids: Tensor) -> Samples:
        source, (passage, layer, head, row) = self.source, torch.unravel_index(ids, self.shape)
        steps = row[:, None] + torch.arange(source.history + 1)
        blocks = source.last_block(row)[:, None] + torch.arange(-source.width, 0)
        lead = (each[:, None, None] for each in (passage, layer, head))
        cut = self.rows[*lead, steps[:, :, None], blocks[:, None]]
        return Samples(cut[:, :-1], cut[:, -1], layer)


@dataclass(frozen=True, kw_only=True)
class Traces(Data):
    """The text is cut into passages, and the last rows of each are recorded. Whole passages are held out."""

    spec_type: ClassVar[type] = PassageSpec

    device: str
    progress: Progress
    name: str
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
        opening = digest(self._passages[0, :OPENING].tolist())
        return PassageSpec(self.history, self.block, opening, self._passages[: -self.passages[-1]].numel())

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(
            self._passages.numpy().tobytes() + self._model.base.fingerprint.cpu().numpy().tobytes()
        ).hexdigest()

    def items(self, name: SplitName) -> Recordings:
        if name not in self._recorded:
            self._recorded[name] = self._record(self._passages.split(list(self.passages))[SPLITS.index(name)])
        return self._recorded[name]

    def require_like(self, spec: PassageSpec, *, same_data: bool) -> None:
        self._require_shape(spec)
        if self.spec.opening == spec.opening and self.spec.tokens_seen < spec.tokens_seen:
            raise UserError("The test would fall on text that the saved run has seen. Keep its data.passages.")

    def new_input(self, spec: TraceSpec, source: Path | None) -> Recordings:
        self._require_shape(spec)
        return self.items("val") if source is None else self._record(self._cut(str(source), 1, sum(self.passages)))

    def _require_shape(self, spec: TraceSpec) -> None:
        if (spec.history, spec.block) != (self.history, self.block):
            raise UserError(f"The saved predictor needs data.history={spec.history} and data.block={spec.block}.")

    @cached_property
    def _recorded(self) -> dict[str, Recordings]:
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

    def _cut(self, path: str | None, least: int, most: int) -> Tensor:
        """[passages, length], from the start of the text."""
        voice, tokens = Voice.of(self._model.tokenizer, chat=False), list[int]()
        size = self.length - len(voice.opening)
        for text in self._texts(path):
            if len(tokens := tokens + voice.encode(text)) >= most * size:
                break
        if (count := min(most, len(tokens) // size)) < least:
            raise UserError(
                f"The text has {len(tokens):,} tokens, and data.passages of data.length need {least * size:,}."
            )
        return torch.tensor([voice.opening + tokens[at * size : (at + 1) * size] for at in range(count)])

    def _texts(self, path: str | None) -> Iterator[str]:
        if path is None:
            reference = python_reference()
            return (reference[at : at + 2**14] for at in range(0, len(reference), 2**14))
        files = find_files(path)
        return (piece.text for file in files for piece in read_pieces(file, encoding=self.encoding, field=self.field))

    @torch.no_grad()
    def _record(self, passages: Tensor) -> Recordings:
        recorded, count = list[Tensor](), self.history + self.rows
        for done, tokens in enumerate(passages.to(self.device)):
            self.progress("recording", done, len(passages))
            layers = prefill(self._model, tokens, queries=count, room=0).layers
            recorded.append(torch.stack([last_rows(seen, count, self.block).float().cpu() for seen in layers]))
            if recorded[0].nbytes * len(passages) > MOST_BYTES:
                raise UserError(
                    f"The recordings would pass the limit of {MOST_BYTES / 1e9:g} GB. Lower data.passages or data.rows."
                )
        return Recordings(torch.stack(recorded), self)
