"""The UNet as a denoiser."""

from typing import Annotated

from pydantic import Field
from torch import Tensor, nn

from lcx.core.errors import UserError
from lcx.core.mixer import Context, MixerFactory
from lcx.core.options import Count, Probability
from lcx.models.denoiser.base import Conditioning, Denoiser, ImageShape, zeroed
from lcx.models.unet.body import UNetBody
from lcx.models.unet.layers import Convolution, norm


class ImageUNet(Denoiser):
    """The UNet of Ho et al., "Denoising Diffusion Probabilistic Models", 2020, with the mixer at its lowest stage."""

    def __init__(
        self,
        *,
        spec: ImageShape,
        mixer: MixerFactory,
        widths: Annotated[list[Count], Field(min_length=1)],
        blocks: Count,
        heads: Count,
        layers: Count,
        dropout: Probability,
    ) -> None:
        super().__init__()
        channels, *grid = spec.shape
        embedding = 4 * widths[0]
        if len(widths) > (most := min(grid).bit_length()):
            raise UserError(f"model.widths={widths} halves images of {grid} too often. List at most {most} stages.")
        self.conditioning = Conditioning(len(spec.classes), embedding)
        self.stem = Convolution(2, channels, widths[0], periodic=False)
        self.body = UNetBody(
            grid=grid, periodic=False, widths=widths, blocks=blocks, modes=0, embedding=embedding, dropout=dropout,
            mixer=mixer, heads=heads, layers=layers,
        )  # fmt: skip
        self.head = nn.Sequential(
            norm(widths[0]), nn.SiLU(), zeroed(Convolution(2, widths[0], channels, periodic=False))
        )

    def forward(self, x: Tensor, time: Tensor, label: Tensor, ctx: Context) -> Tensor:
        return self.head(self.body(self.stem(x), self.conditioning(time, label), ctx, {})[0])
