"""The post-norm Transformer encoder, with a slot for the token mixer."""

from typing import Literal

from torch import Tensor, nn

from lcx.core.block import Block
from lcx.core.mixer import Context, MixerFactory
from lcx.models.dropout import Dropout


class TokenBatchNorm(nn.BatchNorm1d):
    """Batch norm over all tokens of [batch, length, dim]."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(0, -2)).view_as(x)


class EncoderLayer(Block):
    def __init__(self, mixer: nn.Module, dim: int, hidden: int, dropout: float, norm: type[nn.Module]) -> None:
        super().__init__()
        self.mixer = mixer
        self.mixer_norm = norm(dim)
        self.mlp = nn.Sequential(nn.Linear(dim, hidden), nn.GELU(), Dropout(dropout), nn.Linear(hidden, dim))
        self.mlp_norm = norm(dim)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, ctx: Context) -> Tensor:
        x = self.mixer_norm(x + self.dropout(self.mixer(x, ctx)))
        return self.mlp_norm(x + self.dropout(self.mlp(x)))


class Encoder(nn.Module):
    """Maps [batch, length, dim] to the same shape. Every token may see every other."""

    def __init__(
        self,
        mixer: MixerFactory,
        *,
        dim: int,
        heads: int,
        layers: int,
        length: int,
        hidden: int,
        dropout: float,
        norm: Literal["batch", "layer"],
    ) -> None:
        super().__init__()
        norm_type = TokenBatchNorm if norm == "batch" else nn.LayerNorm
        self.layers = nn.ModuleList(
            EncoderLayer(
                mixer(dim=dim, heads=heads, causal=False, layer=layer, length=length), dim, hidden, dropout, norm_type
            )
            for layer in range(layers)
        )

    def forward(self, x: Tensor, ctx: Context) -> Tensor:
        for layer in self.layers:
            x = layer(x, ctx)
        return x
