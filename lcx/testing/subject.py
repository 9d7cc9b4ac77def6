"""The mixer under test, built as a run would build it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from lcx.config import overrides
from lcx.config.catalog import Catalog
from lcx.config.compose import compose
from lcx.run.build import Builder

DIM, HEADS = 16, 2
LENGTH = 64  # that the mixer is told it trains on


@dataclass(frozen=True)
class Subject:
    name: str
    offers: list[str]
    builder: Builder
    layer: int

    @property
    def directions(self) -> list[bool]:
        """Whether causal. A mixer that offers only that runs both ways in an encoder, which is checked too."""
        return [True, False] if "causal" in self.offers else [False]

    def build(self, causal: bool, dtype: torch.dtype = torch.float64) -> nn.Module:
        """In evaluation mode, with its weights disturbed, since a layer that starts at zero would hide a fault."""
        torch.manual_seed(0)
        mixer = self.builder.mixer(
            dim=DIM, heads=HEADS, causal=causal, layer=self.layer, length=LENGTH, needs_positions=True
        )
        with torch.no_grad():
            for parameter in mixer.parameters():
                parameter.add_(0.05 * torch.randn_like(parameter))
        return mixer.to(dtype).eval()


def subjects(name: str, options: Sequence[str], config_dirs: Sequence[str | Path]) -> list[Subject]:
    """The mixer, or each member of a hybrid."""
    config = compose(overrides.parse(["+experiment=ltsf/tiny", f"attention={name}", *options]), Catalog(config_dirs))
    builder, parts = Builder(config), {key: config.buildable[key] for key in config.mixers}
    return [Subject(part.name, part.about.offers, builder, config.mixers.index(key)) for key, part in parts.items()]


def tokens(batch: int, length: int, dtype: torch.dtype = torch.float64) -> Tensor:
    return torch.randn(batch, length, DIM, dtype=dtype)
