"""The mixer under test, built as a run would build it."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from lcx.config.schema import Config
from lcx.run.build import Builder

DIM = 16
HEADS = 2
LENGTH = 64  # that the mixer is told it trains on


@dataclass(frozen=True)
class Subject:
    """One mixer, with the first layer that it fills."""

    name: str
    offers: list[str]
    builder: Builder
    layer: int

    @property
    def directions(self) -> list[bool]:
        """The values of `causal` to check. A causal mixer runs both ways in an encoder, so that is checked too."""
        return [True, False] if "causal" in self.offers else [False]

    def build(self, causal: bool) -> nn.Module:
        """The mixer in evaluation mode. Its weights are disturbed, since a layer that starts at zero hides faults."""
        torch.manual_seed(0)
        mixer = self.builder.mixer(
            dim=DIM, heads=HEADS, causal=causal, layer=self.layer, length=LENGTH, needs_positions=True
        )
        with torch.no_grad():
            for parameter in mixer.parameters():
                parameter.add_(0.05 * torch.randn_like(parameter))
        return mixer.to(torch.get_default_dtype()).eval()


def subjects(config: Config) -> list[Subject]:
    """The chosen mixer, or each member of a hybrid."""
    builder = Builder(config)
    parts = {key: config.buildable[key] for key in config.mixers}
    return [Subject(part.name, part.about.offers, builder, config.mixers.index(key)) for key, part in parts.items()]


def tokens(batch: int, length: int) -> Tensor:
    return torch.randn(batch, length, DIM)
