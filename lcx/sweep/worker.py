"""Inside a worker's process: carry out requests until the sweep has no more."""

import errno
import gc
import logging
import os
import time
import traceback
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path

import torch

from lcx.config.catalog import Catalog
from lcx.config.compose import compose_in_format
from lcx.core.errors import Pruned, RunError, UserError
from lcx.run import start
from lcx.run.build import DataCache
from lcx.run.status import Status
from lcx.sweep.check import preflight
from lcx.sweep.inputs import InputsChanged, require_unchanged
from lcx.sweep.messages import CheckRequest, Outcome, RunRequest
from lcx.sweep.plan import MAY_DIFFER
from lcx.tracking.store import StoreError

REPORT_EVERY_SECONDS = 0.25


class Worker(logging.Handler):
    """A worker's loop, which sends the sweep statuses, warnings and one outcome for each request."""

    def __init__(self, pipe: Connection) -> None:
        super().__init__(logging.WARNING)
        self.pipe = pipe
        self.reported = 0.0
        self.data_cache = DataCache()

    def serve(self) -> None:
        logging.getLogger("lcx").addHandler(self)
        gc.freeze()  # so that the collections below need not walk the libraries
        with suppress(EOFError, OSError):
            while True:
                self.pipe.send(self._attempt(self.pipe.recv()))
                gc.collect()  # a trainer and its model refer to each other, and would hold memory into the next run

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            self.pipe.send(record.getMessage())

    def _attempt(self, request: CheckRequest | RunRequest) -> Outcome:
        try:
            if isinstance(request, CheckRequest):
                catalog = _catalog(request.plan.config_dirs)
                return Outcome("finished", preflight(request, catalog, self._watch, self.data_cache))
            stamps = request.stamps
            # Now, before a file that is half written can fail the trial, and again once the files have been read.
            require_unchanged(stamps)
            config = compose_in_format(request.overrides, _catalog(request.config_dirs), request.format)
            series = start.Series(
                tags=request.tags,
                may_differ=MAY_DIFFER,
                guard=lambda _: require_unchanged(stamps),
                data_cache=self.data_cache,
            )
            result = start.carry_on(config, self._watch, series)
            return Outcome("pruned" if result.status == "pruned" else "finished", result.metrics, result.error)
        except (StoreError, InputsChanged) as error:
            return Outcome("blocked", error=str(error))
        except (UserError, RunError) as error:
            return Outcome("refused" if isinstance(error, UserError) else "failed", error=str(error))
        except BaseException as error:
            if full := next(filter(_is_full_disk, (error, error.__context__)), None):  # torch.save wraps it
                return Outcome("blocked", error=str(full))
            # After a fault in a kernel, CUDA fails every later call of this process.
            return Outcome("failed", error=_explain(error, request), needs_new_worker=torch.cuda.is_initialized())

    def _watch(self, status: Status) -> None:
        if status.validated or time.monotonic() > self.reported + REPORT_EVERY_SECONDS:
            self.reported = time.monotonic()
            with suppress(EOFError, OSError):  # the sweep is stopping, and its signal will end the run in good order
                self.pipe.send(status)
                if status.validated and (reason := self.pipe.recv()):
                    raise Pruned(reason)


def limit_to_share(index: int, workers: int) -> None:
    """Limit this worker to its share of the cores and GPUs. With more workers than GPUs, they take them in turn."""
    torch.set_num_threads(max(1, torch.get_num_threads() // workers))
    if workers > 1 and (count := torch.cuda.device_count()):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = visible.split(",") if visible else [*map(str, range(count))]
        share = max(1, count // workers)
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(names[index * share % count :][:share])


@cache
def _catalog(config_dirs: tuple[Path, ...]) -> Catalog:
    return Catalog(config_dirs)


def _is_full_disk(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def _explain(error: BaseException, request: CheckRequest | RunRequest) -> str:
    if isinstance(request, CheckRequest):  # there is no run whose log could hold the traceback
        return "".join(traceback.format_exception(error))
    is_memory = isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error)
    return f"{'Out of memory. ' if is_memory else ''}{type(error).__name__}: {error}".removesuffix(": ")[:500]
