"""Statistics of scaled fields, [batch, channels, *grid], in float64."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from lcx.core.transfer import upload
from lcx.models.unet.fourier import transformed_grid
from lcx.models.unet.grids import mirrored
from lcx.tasks.pde.masks import centred, free_cells, free_mean, zeroed
from lcx.tasks.pde.spec import FieldSpec

FAINTEST = 1e-6  # of a spectrum's peak; below it lies round-off, which no model need match


@dataclass(frozen=True)
class Physics:
    spec: FieldSpec
    _tables: dict[torch.device, tuple[Tensor, Tensor]] = field(default_factory=dict, init=False, compare=False)

    def spectrum(self, fields: Tensor) -> Tensor:
        """The energy in each shell of wavenumbers, [batch, shells], which adds up to the whole.

        For vorticity it is the flow's kinetic energy, mean(u^2 + v^2) / 2. Otherwise it is half the mean square of the
        scaled fields, summed over the channels. The field is mirrored along an axis that is not periodic, as in a
        cosine transform, since the jump from one edge to the other would otherwise fill the high wavenumbers.
        """
        axes = tuple(range(2, fields.ndim))
        modes = torch.fft.fftn(mirrored(fields, self.spec.padded_axes).double(), dim=axes, norm="forward")
        shells, weights = self._tables_on(fields.device)
        energy = (modes.real.square() + modes.imag.square()).sum(1).flatten(1) * weights / 2
        return energy.new_zeros(len(fields), self._shell_count).index_add_(1, shells, energy)

    def spectrum_error(self, spectrum: Tensor, true: Tensor) -> float:
        """The mean distance in decades, over the shells that the grid holds whole."""
        shells = self.whole_shells
        floor = FAINTEST * true.max() + 1e-30
        return float(((spectrum[shells] + floor) / (true[shells] + floor)).log10().abs().mean())

    @property
    def whole_shells(self) -> slice:
        return slice(1, max(2, (min(self.spec.grid) + 1) // 2))

    @cached_property
    def _wavenumbers(self) -> Tensor:
        """Each mode's wavenumber, in waves across the domain. A mirrored field has half waves too."""
        sizes = zip(transformed_grid(self.spec.grid, self.spec.padded_axes), self.spec.grid, strict=True)
        axes = [torch.fft.fftfreq(whole, 1 / size, dtype=torch.float64) for whole, size in sizes]
        return torch.stack(torch.meshgrid(axes, indexing="ij")).norm(dim=0).flatten()

    @cached_property
    def _shells(self) -> Tensor:
        return (self._wavenumbers + 0.5 + 1e-9).long()  # a half goes up, whatever its round-off

    @cached_property
    def _shell_count(self) -> int:
        return int(self._shells.max()) + 1

    @cached_property
    def _weights(self) -> Tensor:
        if not self.spec.is_vorticity:
            return torch.ones((), dtype=torch.float64)
        return torch.where(self._wavenumbers > 0, (self.spec.std[0] / self._wavenumbers) ** 2, 0)

    def _tables_on(self, device: torch.device) -> tuple[Tensor, Tensor]:
        if device not in self._tables:
            self._tables[device] = upload(self._shells, device), upload(self._weights, device)
        return self._tables[device]


class Averages:
    """Running means over frames, in constant memory. They stay on the frames' device until `cpu` is called."""

    def __init__(self, physics: Physics) -> None:
        self.physics = physics
        self.count: int | Tensor = 0
        self.sums: dict[str, Tensor] = {}

    def add(self, fields: Tensor, before: Tensor, mask: Tensor | None = None, counted: Tensor | None = None) -> Tensor:
        """Takes in the frames, or those that are `counted`, each with the one before it. Returns the energy of all.

        In the spectrum, masked cells stand at their channel's mean over the training data, which is 0 when scaled.
        """
        fields = zeroed(fields.double(), mask)
        spectrum = self.physics.spectrum(fields)
        zonal = _zonal(fields)
        parts = {
            "spectrum": spectrum,
            "zonal": zonal,
            "zonal_share": torch.ones_like(zonal) if mask is None else _zonal((~mask).double()),
            "motion": free_mean((fields - before).square(), mask).mean(1),
        }
        if counted is not None:
            parts = {name: part.where(counted.view(-1, *[1] * (part.ndim - 1)), 0) for name, part in parts.items()}
        count = len(fields) if counted is None else counted.sum()
        self._add({name: part.sum(0) for name, part in parts.items()}, count)
        return spectrum.sum(1)

    def cpu(self) -> Self:
        self.sums = {name: total.cpu() for name, total in self.sums.items()}
        self.count = int(self.count)
        return self

    def merge(self, other: "Averages") -> None:
        self._add(other.sums, other.count)

    def mean(self, name: str) -> Tensor:
        return self.sums[name] / self.count

    def zonal_mean(self) -> Tensor:
        """The mean over time and all axes but the last, [channels, cells]. It is NaN where all cells are masked."""
        return self.sums["zonal"] / self.sums["zonal_share"]

    def errors(self, true: "Averages") -> dict[str, float]:
        """There are none if every rollout blew up at once."""
        if not self.count:
            return {}
        return {
            "spectrum_error": self.physics.spectrum_error(self.mean("spectrum"), true.mean("spectrum")),
            "zonal_error": float((self.zonal_mean() - true.zonal_mean()).square().nanmean()),
            "motion": float(self.mean("motion") / true.mean("motion").clamp(min=1e-30)),
        }

    def _add(self, sums: dict[str, Tensor], count: int | Tensor) -> None:
        self.sums |= {name: self.sums.get(name, 0) + part for name, part in sums.items()}
        self.count += count


def correlation(first: Tensor, second: Tensor, mask: Tensor | None = None) -> Tensor:
    """Pearson's correlation for each sample, about each channel's mean over space."""
    a, b = (centred(fields.double(), mask).flatten(1) for fields in (first, second))
    return (a * b).sum(1) / (a.norm(dim=1) * b.norm(dim=1))


def variance(fields: Tensor, mask: Tensor | None) -> Tensor:
    """Each channel's variance over space, with Bessel's correction, [batch, channels]."""
    squares = centred(fields.double(), mask).square()
    return squares.flatten(2).sum(2) / (free_cells(squares, mask) - 1).clamp(min=1)


def _zonal(fields: Tensor) -> Tensor:
    return fields.flatten(2, -2).mean(2) if fields.ndim > 3 else fields
