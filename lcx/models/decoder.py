"""The causal language model, with a slot for the token mixer."""

from typing import Protocol

from torch import Tensor, nn

from lcx.attention.replay import mix
from lcx.core.block import Block
from lcx.core.mixer import Context, MixerFactory
from lcx.core.options import Count, Probability
from lcx.models.dropout import Dropout


class TokenShape(Protocol):
    @property
    def vocabulary(self) -> int: ...

    @property
    def length(self) -> int: ...


class DecoderLayer(Block):
    def __init__(self, mixer: nn.Module, dim: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.mixer_norm = nn.LayerNorm(dim)
        self.mixer = mixer
        self.mlp = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, hidden), nn.GELU(), nn.Linear(hidden, dim))
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, ctx: Context) -> Tensor:
        x = x + self.dropout(mix(self.mixer, self.mixer_norm(x), ctx))
        return x + self.dropout(self.mlp(x))


class Decoder(nn.Module):
    """A pre-norm Transformer decoder, as in GPT-2 (Radford et al., 2019).

    It has no position embeddings, so that it runs at any length. Order is left to the mixer.
    """

    def __init__(
        self,
        *,
        spec: TokenShape,
        mixer: MixerFactory,
        dim: Count,
        heads: Count,
        layers: Count,
        hidden: Count | None,
        dropout: Probability,
        tie_embeddings: bool,
    ) -> None:
        super().__init__()
        self.embed = nn.Embedding(spec.vocabulary, dim)
        mixers = [
            mixer(dim=dim, heads=heads, causal=True, layer=layer, length=spec.length, needs_positions=True)
            for layer in range(layers)
        ]
        self.layers = nn.ModuleList(DecoderLayer(each, dim, hidden or 4 * dim, dropout) for each in mixers)
        self.norm = nn.LayerNorm(dim)
        self.head = nn.Linear(dim, spec.vocabulary, bias=False)
        # Embeddings keep torch's unit variance. With smaller ones, attention is far slower to learn recall.
        if tie_embeddings:
            self.head.weight = self.embed.weight
            nn.init.constant_(self.norm.weight, 1 / dim)  # so that the logits start small all the same

    @property
    def mixers(self) -> list[nn.Module]:
        return [layer.get_submodule("mixer") for layer in self.layers]

    def forward(self, tokens: Tensor, ctx: Context, last: int | None = None) -> Tensor:
        """The logits of the token after each of [batch, length], or after the `last` of them only."""
        x = self.embed(tokens)
        for layer in self.layers:
            x = layer(x, ctx)
        return self.head(self.norm(x if last is None else x[:, -last:]))
