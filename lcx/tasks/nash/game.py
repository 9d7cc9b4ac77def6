"""The players' game, in closed form."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from lcx.tasks.nash.data import Noised
from lcx.tasks.nash.process import TIME_STEP, sigma

RESOLVED = 1e-12
"""A direction whose curvature is below this share of the greatest counts as flat."""


@dataclass(frozen=True)
class Game:
    """Player y's gradient in its own readout is `offset[y]` plus the sum over p of `coupling[y, p] @ readout[p]`.

    The loss is that of Das et al., "Principled Long-Tailed Generative Modeling via Diffusion Models", NeurIPS 2025,
    with its toy weights lambda(t) = sigma(t) and omega(t) = exp(t). A player's peer is any player with equal chance,
    itself included. The paper's bound on a readout's norm is left out. Leading axes hold many games at once.
    """

    coupling: Tensor
    """[..., players, players, m, m]"""
    offset: Tensor
    """[..., players, m]"""

    @classmethod
    def of(cls, classes: Sequence[Noised], features: Sequence[Tensor], betas: Tensor) -> Self:
        """A game for each beta. `features[y]`, [players, points, m], holds everyone's features of class y's points."""
        couplings = []
        offsets = []
        for player, (points, seen) in enumerate(zip(classes, features, strict=True)):
            own = seen[player]
            weight = TIME_STEP * len(points.time.unique()) / len(points.time)
            noise_scale = sigma(points.time)[:, None]
            pull = -weight / len(classes) * (points.time.exp()[:, None] * own).T @ seen
            pull[player] *= 1 - len(classes)
            coupling = betas[:, None, None, None] * pull
            coupling[:, player] += weight * (noise_scale * own).T @ (noise_scale * own)
            couplings.append(coupling)
            offsets.append((weight * points.noise @ (noise_scale * own)).expand(len(betas), -1))
        return cls(torch.stack(couplings, 1), torch.stack(offsets, 1))

    @classmethod
    def stack(cls, games: Sequence["Game"]) -> Self:
        return cls(torch.stack([game.coupling for game in games]), torch.stack([game.offset for game in games]))

    @property
    def hessians(self) -> Tensor:
        return self.coupling.diagonal(dim1=-4, dim2=-3).movedim(-1, -3)

    def gradients(self, readouts: Tensor) -> Tensor:
        return self.offset + (self.coupling @ readouts[..., None, :, :, None]).sum(-3)[..., 0]

    def gaps(self, readouts: Tensor) -> Tensor:
        """What each player would gain by its best response. The Nash gap is the greatest of them."""
        curvatures, directions = torch.linalg.eigh(self.hessians)
        slopes = (self.gradients(readouts)[..., None, :] @ directions)[..., 0, :]
        return (slopes.square() / (2 * curvatures)).where(curvatures > RESOLVED * curvatures[..., -1:], 0).sum(-1)

    def equilibrium(self) -> Tensor:
        system = self.coupling.transpose(-3, -2).flatten(-4, -3).flatten(-2)
        solved = torch.linalg.lstsq(system, -self.offset.flatten(-2)[..., None], rcond=RESOLVED / 100, driver="gelsd")
        return solved.solution.view_as(self.offset)

    def descend(self, rate: float, checks: Sequence[int]) -> Tensor:
        """The Nash gap, [..., checks], after these numbers of steps of individual gradient descent from zero.

        All players step at once. A step is `rate` over the greatest curvature that any of them has.
        """
        step = rate / torch.linalg.eigvalsh(self.hessians).amax((-2, -1), keepdim=True).clamp(min=RESOLVED)
        readouts = torch.zeros_like(self.offset)
        gaps = []
        for done in range(checks[-1] + 1):
            if done in checks:
                gaps.append(self.gaps(readouts).amax(-1))
            readouts = readouts - step * self.gradients(readouts)
        return torch.stack(gaps, -1)
