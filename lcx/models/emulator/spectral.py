"""A pseudo-spectral solver whose equation is learned."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.block import Block
from lcx.core.mixer import Context
from lcx.core.options import Count
from lcx.models.emulator.base import ConditionedEmulator, FieldShape, StepConditions
from lcx.models.emulator.filters import GAIN, Responses, Transform, stored
from lcx.models.emulator.runge_kutta import guarded_runge_kutta, runge_kutta
from lcx.models.unet.grids import resampled

EMBEDDING = 16
LIMIT = 2.0  # at which a factor saturates
SMALL = 0.1  # the scale of what changes the state directly, so that the first model is close to persistence


class Terms(NamedTuple):
    """What stays the same through a step. Fields have their channels first, so that one matrix product mixes them."""

    inputs: Tensor
    """The responses that make the features, [channels, filters, 1, *spectrum]."""
    outputs: Tensor
    """The responses through which the rate is summed, [channels, outputs, batch or 1, *spectrum]."""
    shifts: Sequence[Tensor]
    """What the conditions and the earlier frames add in each layer, [width, cells or 1]."""
    source: Tensor
    """The fixed source's spectrum, [channels, 1, *spectrum]."""
    is_free: Tensor | None
    """0 at the masked cells, and otherwise 1."""


class Rate(Block):
    """The state's rate of change: filters, then pointwise products, then filters again."""

    def __init__(self, transform: Transform, features: int, products: int, layers: int, outputs: int) -> None:
        super().__init__()
        self.transform = transform
        self.widths = [2 * products] * layers + [outputs]
        # Each layer reads the features and all the products so far.
        self.weights = nn.ParameterList(
            _matrix(width, features + layer * products, SMALL if layer == layers else 1)
            for layer, width in enumerate(self.widths)
        )

    def forward(self, state: Tensor, terms: Terms) -> Tensor:
        """The spectrum of the rate from that of the state, both [channels, batch, *spectrum]."""
        features = self.transform.to_fields((state[:, None] * terms.inputs).flatten(0, 1))
        x = features.flatten(1)
        *hidden, last = zip(self.weights, terms.shifts, strict=True)
        for weight, shift in hidden:
            first, second = torch.addmm(shift, weight, x, beta=1 / LIMIT, alpha=GAIN / LIMIT).tanh().chunk(2)
            x = torch.cat([x, LIMIT**2 * first * second])
        weight, shift = last
        outputs = torch.addmm(shift, weight, x, alpha=GAIN).unflatten(1, features.shape[1:])
        spectrum = self.transform.to_spectrum(outputs).unflatten(0, (len(state), -1)) * terms.outputs
        return self.transform.confined(spectrum.sum(1) + terms.source, terms.is_free)


class Spectral(ConditionedEmulator):
    """Steps the field as a pseudo-spectral solver would, with a learned equation du/dt = L u + N(u).

    L is a filter for each channel. It is integrated exactly, for half a step before N and half after (Strang, 1968), so
    that a stiff term cannot limit the step. N filters the fields, multiplies the results pointwise, filters those, and
    adds a fixed source. It is integrated by the classical Runge-Kutta scheme. The factors saturate, so that a rollout
    recovers from a state more violent than any in training. Wan et al., "Spectral-inspired Neural Operator", 2025,
    learn an equation of a similar form.

    Outside training, a state that is too fast for the scheme takes its step in two halves.

    On a finer grid than it was trained on, it steps the waves that it knows, and drops the rest.

    Args:
        spec: The data's shape.
        history: The frames that it reads. Those before the present enter as conditions do.
        filters: The filters that read each channel. Half as many write to it.
        products: The products in each layer, for each channel.
        layers: Layers of products. Each doubles the degree of the terms that N can have.
        substeps: Runge-Kutta steps from one frame to the next.
    """

    takes_finer_grids = True
    edges: Tensor

    def __init__(
        self, *, spec: FieldShape, history: Count, filters: Count, products: Count, layers: Count, substeps: Count
    ) -> None:
        super().__init__()
        self.history = history
        self.substeps = substeps
        self.grid = spec.trained_grid
        self.wraps = spec.wraps
        self.transform = transform = Transform(self.grid, self.wraps)
        channels = len(spec.channels)
        half = (filters + 1) // 2
        self.linear = Responses(channels, transform, scale=0)
        self.inputs = Responses(channels * filters, transform)
        self.outputs = Responses(channels * half, transform)
        self.inputs.start_as_constants(slice(None, None, filters))  # for terms with no derivative, such as reactions
        self.outputs.start_as_constants(slice(None, None, half))
        self.rate = Rate(transform, channels * filters, channels * products, layers, channels * half)
        self.source = stored(torch.zeros(channels, 1, *self.grid))
        self.bias = stored(torch.zeros(sum(self.rate.widths), 1))

        self.register_buffer("edges", _edges(self.grid, self.wraps), persistent=False)
        fields = (history - 1) * channels + spec.condition_channels + len(self.edges)
        self.context = Responses(fields * half, transform, scale=0.3) if fields else None
        self.from_fields = _matrix(len(self.bias), fields * (1 + half), SMALL) if fields else None
        self.embedding = _matrix(EMBEDDING, len(spec.parameters) + 1, 0.5) if spec.parameters else None
        self.sizes = [len(self.bias), channels * half, channels]
        self.from_parameters = _matrix(sum(self.sizes), EMBEDDING, SMALL) if spec.parameters else None

    def forward(
        self, past: Tensor, drafts: Sequence[Tensor], mode: Tensor, ctx: Context, given: StepConditions | None = None
    ) -> list[Tensor]:
        with torch.autocast(past.device.type, enabled=False):  # 8 bits are too few for a derivative
            state = self.transform.to_spectrum(self._on_own_grid(past[:, -1]))
            terms, decay = self._terms(past, given)
            # The guard waits for a GPU, which a training step must not.
            integrate = runge_kutta if self.training else guarded_runge_kutta
            for _ in range(self.substeps):
                state = state + self.transform.confined(state * decay, terms.is_free)
                state = integrate(lambda values: self.rate(values, terms), state, 1 / self.substeps)
                state = state + self.transform.confined(state * decay, terms.is_free)
            return [resampled(self.transform.to_fields(state).transpose(0, 1), past.shape[3:], self.wraps)]

    def _terms(self, past: Tensor, given: StepConditions | None) -> tuple[Terms, Tensor]:
        """The terms of N, and the response that gives the change by L in half a substep."""
        channels = past.shape[2]
        ones = [1] * len(self.grid)
        linear = self.linear()
        outputs = self.outputs()
        shifts = GAIN * self.bias
        if self.from_fields is not None:
            shifts = torch.addmm(shifts, self.from_fields, self._context(past, given).flatten(1), alpha=GAIN)
        if given is not None and self.embedding is not None and self.from_parameters is not None:
            parameters = F.pad(given.parameters.to(shifts.dtype), [0, 1], value=1)
            embedded = F.silu(GAIN * self.embedding @ parameters.T)
            shift, output_gain, linear_gain = (GAIN * self.from_parameters @ embedded).split(self.sizes)
            shifts = shifts + shift.repeat_interleave(self.source[0].numel(), dim=1)
            outputs = outputs * (1 + output_gain).view(-1, len(past), *ones)
            linear = linear * (1 + linear_gain).view(-1, len(past), *ones)
        is_free = None
        if given is not None and given.mask is not None:
            is_free = (self._on_own_grid(given.mask.to(past.dtype)) < 0.5).to(past.dtype)
        terms = Terms(
            inputs=self.inputs().unflatten(0, (channels, -1)),
            outputs=outputs.unflatten(0, (channels, -1)),
            shifts=shifts.split(self.rate.widths),
            source=self.transform.to_spectrum(SMALL * GAIN * self.source),
            is_free=is_free,
        )
        return terms, torch.exp(linear * (SMALL / 2 / self.substeps)) - 1

    def _context(self, past: Tensor, given: StepConditions | None) -> Tensor:
        """The edges, the conditions and the earlier frames, as they are and filtered, [width, batch, *grid]."""
        assert self.context is not None
        parts = [past.diff(dim=1).flatten(1, 2), *([] if given is None else [given.fields.to(past.dtype)])]
        edges = self.edges.expand(-1, len(past), *self.grid)
        fields = torch.cat([edges, *(self._on_own_grid(part) for part in parts if part.numel())])
        spectrum = self.transform.to_spectrum(fields)[:, None] * self.context().unflatten(0, (len(fields), -1))
        return torch.cat([fields, self.transform.to_fields(spectrum.flatten(0, 1))])

    def _on_own_grid(self, fields: Tensor) -> Tensor:
        return resampled(fields, self.grid, self.wraps).transpose(0, 1)


def _matrix(outputs: int, inputs: int, scale: float) -> nn.Parameter:
    return stored(scale * torch.randn(outputs, inputs) / inputs**0.5)


def _edges(grid: Sequence[int], wraps: Sequence[bool]) -> Tensor:
    """For each edge of the domain, a field that is 1 in the cells along it, [edges, 1, *grid]."""
    places = [(axis, cell) for axis, flag in enumerate(wraps) if not flag for cell in (0, -1)]
    edges = torch.zeros(len(places), 1, *grid)
    for edge, (axis, cell) in zip(edges, places, strict=True):
        edge[0].select(axis, cell).fill_(1)
    return edges
