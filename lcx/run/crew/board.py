"""The key-value store through which a run's processes meet."""

import os
import pickle
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from torch import distributed as dist

from lcx.config.schema import Config

POLL_SECONDS = 0.05
PATIENCE = timedelta(days=30)
"""A rank may wait for a whole search on the leader. A dead peer shows by its sockets, and not by a timeout."""
HOSTS = "LCX_HOSTS"
"""The variable that tells the leader, and a sweep's workers, how many hosts have joined."""


def count_hosts() -> int:
    return int(os.environ.get(HOSTS, 1))


@dataclass(frozen=True)
class Order:
    config: Config
    adopted_spec: dict[str, Any] | None
    data_hash: str


@dataclass(frozen=True)
class Board:
    """In a file, or else at torchrun's address. A board with a `run` number is that run's own section."""

    file: Path | None = None
    run: int | None = None

    @cached_property
    def store(self) -> dist.Store:
        whole: dist.Store
        if self.file:
            whole = dist.FileStore(str(self.file))
        else:
            whole = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]), is_master=False)
        whole.set_timeout(PATIENCE)
        return dist.PrefixStore(f"lcx/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{self.run}", whole)

    def section(self, run: int | None) -> Self:
        return type(self)(self.file, run)

    def post(self, key: str, value: Any = True) -> None:
        """The first value under a key stands."""
        self.store.compare_set(key, "", pickle.dumps(value).hex())

    def read(self, key: str) -> Any:
        """None if nothing is posted. Like all of torch.distributed, this trusts whoever can reach the store."""
        return pickle.loads(bytes.fromhex(self.store.get(key).decode())) if self.store.check([key]) else None

    def count(self, key: str, more: int = 0) -> int:
        return self.store.add(key, more)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.file, self.run)
