"""One network for each class."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from lcx.core.mixer import Context
from lcx.core.transfer import upload
from lcx.models.denoiser.base import Denoiser


class Players(Denoiser):
    """Copies of one network, of which the label picks one. Each runs once, on all the images that are its own."""

    def __init__(self, network: Denoiser, count: int) -> None:
        super().__init__()
        self.networks = nn.ModuleList(deepcopy(network) for _ in range(count))

    def forward(self, x: Tensor, time: Tensor, label: Tensor, ctx: Context) -> Tensor:
        """`label` may lie on the host, which then need not wait for the device to learn who plays."""
        in_order, order = label.sort(stable=True)
        present, sizes = (each.tolist() for each in in_order.unique_consecutive(return_counts=True))
        order = upload(order, x.device)
        sorted_inputs = x[order], time[order], upload(in_order, x.device)
        shares = zip(present, *(each.split(sizes) for each in sorted_inputs), strict=True)
        return torch.cat([self.networks[player](*inputs, ctx) for player, *inputs in shares])[order.argsort()]
