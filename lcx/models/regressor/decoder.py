"""The language model's layers, on pairs of numbers."""

from torch import Tensor, nn

from lcx.core.mixer import Context, MixerFactory
from lcx.core.options import Count, Probability
from lcx.models.decoder import DecoderLayer
from lcx.models.regressor.base import PromptShape, Regressor, as_tokens


class RegressionDecoder(Regressor):
    """The pairs are in no order, so it does not ask its mixers for positions. It has no final norm."""

    def __init__(
        self,
        *,
        spec: PromptShape,
        mixer: MixerFactory,
        dim: Count,
        heads: Count,
        layers: Count,
        hidden: Count | None,
        dropout: Probability,
    ) -> None:
        super().__init__()
        self.embed = nn.Linear(spec.dim + 1, dim)
        self.head = nn.Linear(dim, 1)
        mixers = [mixer(dim=dim, heads=heads, causal=True, layer=at, length=spec.shots + 1) for at in range(layers)]
        self.layers = nn.ModuleList(DecoderLayer(each, dim, hidden or 4 * dim, dropout) for each in mixers)

    def forward(self, x: Tensor, y: Tensor, query: Tensor, ctx: Context) -> Tensor:
        hidden = self.embed(as_tokens(x, y, query))
        for layer in self.layers:
            hidden = layer(hidden, ctx)
        return self.head(hidden[:, -1])[:, 0]
