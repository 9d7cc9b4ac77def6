"""The selective scan in plain PyTorch, a chunk of steps at a time, for devices that have no kernel of their own.

Within a chunk, the states of all steps are [batch, steps, state, width], and come from a parallel scan (Hillis and
Steele, 1986). It only multiplies decays and never divides by one, so a strong decay cannot overflow.
"""

import torch
from torch import Tensor

from lcx.kernels import scan

CHUNK = scan.CHUNK["chunked"]


def forward(
    x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, state: Tensor,
    y: Tensor, final: Tensor, checkpoints: Tensor,
) -> None:  # fmt: skip
    for index, steps in enumerate(_chunks(x)):
        checkpoints[:, index] = state
        states = _recur(*_decays_and_inputs(x, delta, A, B, steps), state)
        y[:, steps] = (states * C[:, steps, :, None]).sum(2)
        state = states[:, -1]
    y.addcmul_(x, D)
    final.copy_(state)


def backward(
    x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, checkpoints: Tensor,
    dy: Tensor, dfinal: Tensor,
) -> list[Tensor]:  # fmt: skip
    dx, ddelta, dA, dB, dC = (torch.zeros_like(like) for like in (x, delta, A, B, C))
    dstate = dfinal
    for index, steps in reversed(list(enumerate(_chunks(x)))):
        decays, inputs = _decays_and_inputs(x, delta, A, B, steps)
        states = _recur(decays, inputs, checkpoints[:, index])
        upstream = dy[:, steps, None]
        # The states' gradients obey the same recurrence backwards, each with the decay of the step after it.
        later_decays = torch.cat([decays[:, 1:], torch.ones_like(decays[:, :1])], 1)
        dstates = _recur(later_decays.flip(1), (upstream * C[:, steps, :, None]).flip(1), dstate).flip(1)
        dexponents = dstates * decays * torch.cat([checkpoints[:, index, None], states[:, :-1]], 1)
        dscaled = (dstates * B[:, steps, :, None]).sum(2)  # of delta x
        dx[:, steps] = dscaled * delta[:, steps]
        ddelta[:, steps] = dscaled * x[:, steps] + (dexponents * A).sum(2)
        dA += (dexponents * delta[:, steps, None]).sum((0, 1))
        dB[:, steps] = (dstates * (delta[:, steps] * x[:, steps])[:, :, None]).sum(3)
        dC[:, steps] = (states * upstream).sum(3)
        dstate = dstates[:, 0] * decays[:, 0]
    return [dx.addcmul_(dy, D), ddelta, dA, dB, dC, (dy * x).sum((0, 1)), dstate]


def _chunks(x: Tensor) -> list[slice]:
    return [slice(first, first + CHUNK) for first in range(0, x.shape[1], CHUNK)]


def _decays_and_inputs(x: Tensor, delta: Tensor, A: Tensor, B: Tensor, steps: slice) -> tuple[Tensor, Tensor]:
    delta = delta[:, steps, None]
    return (delta * A).exp_(), delta * x[:, steps, None] * B[:, steps, :, None]


def _recur(decays: Tensor, states: Tensor, start: Tensor) -> Tensor:
    """Turn the inputs in `states` into h_t = decay_t h_(t-1) + input_t along axis 1, in place, from h = `start`."""
    states[:, 0].addcmul_(decays[:, 0], start)
    reach = 1
    decays = decays[:, 1:]  # over the `reach` steps up to each step, from step `reach` on
    while reach < states.shape[1]:
        states[:, reach:].add_(decays * states[:, :-reach])
        decays = decays[:, reach:] * decays[:, :-reach]
        reach *= 2
    return states
