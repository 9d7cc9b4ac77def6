"""The key-value store on which the processes of a command meet.

Key "N" holds the command's Nth `Launch`, or its exit status. Under the prefix N are that run's own keys: "ready/RANK",
"failure", "over" and those of its process group. "left" says that an agent has gone.
"""

import math
import os
import pickle
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from torch import distributed as dist

from lcx.config.schema import Config

POLL_SECONDS = 0.05
TIMEOUT = timedelta(days=30)
"""A worker may wait for a whole search on rank 0. A dead peer shows by its sockets, and not by a timeout."""


@dataclass(frozen=True)
class Launch:
    """What the agents need to start the workers of one run."""

    config: Config
    work: Callable[[int, dist.Store], None]
    """What each worker calls, with its rank and the run's keys."""
    surroundings: tuple[Path, list[str], dict[str, str]] | None
    """Rank 0's current folder, `sys.path` and environment, which may have changed since its agent started."""

    def adopt_surroundings(self) -> None:
        if self.surroundings:
            folder, sys.path, environment = self.surroundings
            os.chdir(folder)
            os.environ.clear()
            os.environ.update(environment)


def connect(file: str) -> dist.Store:
    """Open a new connection to the store in `file`, or with "" to the one at torchrun's address."""
    store = dist.FileStore(file) if file else dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    store.set_timeout(TIMEOUT)
    return dist.PrefixStore(f"lcx/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store)


def put(store: dist.Store, key: str, value: Any = True) -> None:
    """Set a key, unless it is set already."""
    store.compare_set(key, "", pickle.dumps(value).hex())


def get(store: dist.Store, key: str) -> Any:
    """A key's value, or None. Like all of torch.distributed, this trusts whoever can reach the store."""
    return pickle.loads(bytes.fromhex(store.get(key).decode())) if store.check([key]) else None


def wait_until(condition: Callable[[], object], seconds: float = math.inf) -> bool:
    """Whether the condition comes true in time. A store's own waiting would hold back Python's signal handlers."""
    deadline = time.monotonic() + seconds
    while not (is_met := bool(condition())) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    return is_met
