"""Lightning's own DDP over the process group that lcx has opened, for a plain LightningModule."""

from typing import Any

from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy

from lcx.parallel.ranks import Ranks


class _OpenGroup(LightningEnvironment):
    """Tells Lightning that the ranks are running already, and which one this is."""

    def __init__(self, rank: int, devices: int) -> None:
        super().__init__()
        self.node, self.local = divmod(rank, devices)

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return self.local

    def node_rank(self) -> int:
        return self.node


def plain_ddp(ranks: Ranks, devices: int) -> dict[str, Any]:
    """The arguments that put a `Trainer` on these ranks, of which each node has `devices`."""
    return {
        "strategy": DDPStrategy(find_unused_parameters=True),
        "plugins": [_OpenGroup(ranks.rank, devices)],
        "devices": devices,
        "num_nodes": ranks.count // devices,
    }
