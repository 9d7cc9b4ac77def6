"""The Fourier layers against what they must do to one wave."""

import math

import pytest
import torch

from lcx.models.emulator.fno import FourierLayer
from lcx.models.unet.layers import FourierFilter

X, Y = torch.meshgrid(torch.arange(12) * 2 * math.pi / 12, torch.arange(16) * 2 * math.pi / 16, indexing="ij")


@pytest.mark.parametrize(
    ("kx", "ky", "is_kept"), [(1, 2, True), (-2, 1, True), (3, 1, False), (-3, 1, False), (1, 3, False)]
)
def test_a_wave_is_scaled_and_shifted_by_its_own_weight_or_dropped(kx, ky, is_kept):
    phase, depthwise, mixing = kx * X + ky * Y, FourierFilter(1, [12, 16], 3), FourierLayer(1, [12, 16], 3)
    mixing.weight.data = depthwise.weight.data.normal_().view_as(mixing.weight)
    for parameter in mixing.local.parameters():
        parameter.data.zero_()
    real, imaginary = depthwise.weight[0, kx, ky] if is_kept else (0, 0)
    expected = (real * phase.cos() - imaginary * phase.sin())[None, None]
    torch.testing.assert_close(depthwise(phase.cos()[None, None]), expected)
    torch.testing.assert_close(mixing(phase.cos()[None, None]), torch.nn.functional.gelu(expected))
