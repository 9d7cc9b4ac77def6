"""PatchTST, and with IBF and HTM switched on, PIH."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.errors import UserError
from lcx.core.mixer import Context, MixerFactory
from lcx.core.options import Auto, Count, NonNegative, Positive, Probability
from lcx.models.dropout import Dropout
from lcx.models.encoder import Encoder
from lcx.models.forecast.base import LEVELS, Forecaster, History, WindowScale, WindowShape
from lcx.models.forecast.covariates import CovariateLayers
from lcx.models.forecast.quantiles import around
from lcx.models.htm import InPieces, LongRange, Split
from lcx.models.ibf import IBF

USUAL_DROPOUT = 0.3
LARGE_TABLE = 1_000_000


class PatchTST(Forecaster):
    """A Transformer over patches of one channel at a time (Nie et al., ICLR 2023, arXiv 2211.14730).

    `htm` turns the first of the `layers` into Mamba and runs the others on `pieces` parts of the window. `ibf` gates
    the tokens before they reach those others. With both it is the PIH of Zhang et al., NeurIPS 2025. With patches of
    one step it is a plain point-wise Transformer encoder.

    Unlike the authors' code, it does not carry attention logits from layer to layer, so that any mixer fits the slot.
    Where the patches do not fill the window or the pieces evenly, the oldest end is padded, so no step is left out.

    The paper has no covariates, which come in through `CovariateLayers`, and no `quantiles`, for which a second head
    gives the distances between them.
    """

    uses_covariates = True

    def __init__(
        self,
        *,
        spec: WindowShape,
        mixer: MixerFactory,
        patch: Count,
        stride: Count,
        dim: Count,
        heads: Count,
        layers: Count,
        hidden: Count,
        dropout: Probability | Auto,
        norm: Literal["batch", "layer"],
        ibf: bool,
        beta: NonNegative,
        temperature: Positive,
        htm: bool,
        pieces: Count,
        split: Split,
        quantiles: bool,
    ) -> None:
        super().__init__()
        if stride > patch:
            raise UserError(f"model.stride={stride} would skip steps between patches. Keep it to model.patch={patch}.")
        if htm and layers < 2:
            raise UserError("model.htm=true makes the first layer Mamba, so it needs model.layers=2 or more.")
        if dropout == "auto":
            # Dropout shifts the statistics that batch norm learns, and a large table needs no such regulariser.
            dropout = USUAL_DROPOUT if spec.training_values <= LARGE_TABLE else 0.0
        self.patches = Patches(spec.lookback, patch, stride, multiple_of=pieces if htm else 1)
        self.embed = nn.Linear(patch, dim)
        self.position = nn.Parameter(torch.empty(self.patches.count, dim).uniform_(-0.02, 0.02))
        self.dropout = Dropout(dropout)
        self.long_range = LongRange(dim, dropout) if htm else None
        self.filter = IBF(dim, beta=beta, temperature=temperature) if ibf else None
        length = self.patches.count // (pieces if htm else 1)
        encoder = Encoder(
            mixer, dim=dim, heads=heads, layers=layers - htm, length=length, hidden=hidden, dropout=dropout, norm=norm
        )
        self.encoder = InPieces(encoder, pieces, split) if htm else encoder
        self.head = nn.Linear(self.patches.count * dim, spec.horizon)
        self.has_quantiles = quantiles
        self.spread_head = nn.Linear(dim, spec.horizon * (len(LEVELS) - 1)) if quantiles else None
        self.covariates = CovariateLayers(spec, dim) if CovariateLayers.are_needed(spec) else None

    def forward(self, history: History, ctx: Context) -> Tensor:
        median, _, scale = self._median(history, ctx)
        return scale.undo(median)

    def quantiles(self, history: History, ctx: Context) -> Tensor:
        assert self.spread_head is not None
        median, tokens, scale = self._median(history, ctx)
        gaps = self.spread_head(tokens.mean(1)).view(*median.shape, -1)
        return torch.stack([scale.undo(each) for each in around(median, gaps).unbind(-1)], -1)

    def _median(self, history: History, ctx: Context) -> tuple[Tensor, Tensor, WindowScale]:
        """The forecast [batch, channels, horizon] on the window's own scale, the encoded tokens, and that scale."""
        scale = WindowScale(history.values)
        tokens = self._tokens(history, scale.series, ctx)
        if self.filter is not None:
            tokens = self.filter(tokens, ctx)
        tokens = self.encoder(tokens, ctx)
        median = self.head(tokens.reshape(*scale.series.shape[:2], -1))
        return median if self.covariates is None else self.covariates.adjusted(median, history, scale), tokens, scale

    def kept_share(self, history: History) -> Tensor | None:
        """For each step of [batch, lookback, channels], how much IBF keeps of the patches that hold it."""
        if self.filter is None:
            return None
        series = WindowScale(history.values).series
        kept = self.filter.kept_share(self._tokens(history, series, Context()))[..., 0]
        return self.patches.mean_by_step(kept).view_as(series).mT

    def _tokens(self, history: History, series: Tensor, ctx: Context) -> Tensor:
        tokens = self.embed(self.patches(series))
        if self.covariates is not None:
            tokens = tokens + self.patches(self.covariates.past(history).mT).mean(-1).mT[:, None]
        tokens = self.dropout(tokens.flatten(0, 1) + self.position)
        return tokens if self.long_range is None else self.long_range(tokens, ctx)


class Patches(nn.Module):
    """Cuts [batch, channels, lookback] into [batch, channels, count, size], repeating the ends as needed."""

    def __init__(self, lookback: int, size: int, stride: int, *, multiple_of: int) -> None:
        super().__init__()
        self.lookback = lookback
        self.size = size
        self.stride = stride
        # Overlapping patches get one more at the newest end, as in the paper.
        after = stride if stride < size else 0
        needed = max(2, 1 - (size - lookback - after) // stride)
        self.count = needed + -needed % multiple_of
        self.padding = (self.count - 1) * stride + size - lookback - after, after

    def forward(self, series: Tensor) -> Tensor:
        return F.pad(series, self.padding, mode="replicate").unfold(-1, self.size, self.stride)

    def mean_by_step(self, by_patch: Tensor) -> Tensor:
        """[rows, count] to [rows, lookback]: the mean over the patches that hold each step."""
        steps = torch.arange(self.lookback, device=by_patch.device) + self.padding[0]
        offsets = steps - self.stride * torch.arange(self.count, device=by_patch.device)[:, None]
        holds = ((offsets >= 0) & (offsets < self.size)).to(by_patch.dtype)
        return by_patch @ (holds / holds.sum(0))
