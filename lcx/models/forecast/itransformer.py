"""iTransformer."""

from torch import Tensor, nn

from lcx.core.mixer import Context, MixerFactory
from lcx.core.options import Count, Probability
from lcx.models.dropout import Dropout
from lcx.models.encoder import Encoder
from lcx.models.forecast.base import Forecaster, History, WindowScale, WindowShape


class ITransformer(Forecaster):
    """Each channel's window is one token, and the mixer runs across channels (Liu et al., ICLR 2024, arXiv 2310.06625).

    The authors' code adds tokens of calendar features and drops out attention weights. This does neither.
    """

    def __init__(
        self,
        *,
        spec: WindowShape,
        mixer: MixerFactory,
        dim: Count,
        heads: Count,
        layers: Count,
        hidden: Count,
        dropout: Probability,
    ) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(spec.lookback, dim), Dropout(dropout))
        self.encoder = Encoder(
            mixer,
            dim=dim,
            heads=heads,
            layers=layers,
            length=len(spec.columns),
            hidden=hidden,
            dropout=dropout,
            norm="layer",
        )
        self.head = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, spec.horizon))

    def forward(self, history: History, ctx: Context) -> Tensor:
        scale = WindowScale(history.values)
        return scale.undo(self.head(self.encoder(self.embed(scale.series), ctx)))
