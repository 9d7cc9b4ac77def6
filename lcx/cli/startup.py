"""Importing torch and Lightning quickly, for a command that is about to need them."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module, metadata, util
from typing import Any

TESTED_TORCHMETRICS = "1.9."
"""The releases whose import tests/test_startup.py shows can be put off. Any other is imported as usual."""


def import_runner() -> None:
    """Import the runner and its libraries, unless this process has them already."""
    if "torchmetrics" in sys.modules:
        return
    version = metadata.version("torchmetrics")
    atexit.register(_close_stderr)  # before the libraries' own handlers, so that it runs after them
    # Imports make a million lasting objects. The collector would search them again and again, and free them at exit.
    gc.disable()
    try:
        with _torchmetrics_put_off(version) if version.startswith(TESTED_TORCHMETRICS) else nullcontext():
            import_module("pytorch_lightning")
        import_module("lcx.run.start")
    finally:
        gc.freeze()
        gc.enable()


def _close_stderr() -> None:
    """Triton's bindings would list the frozen objects as leaks while the interpreter shuts down."""
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


@contextmanager
def _torchmetrics_put_off(version: str) -> Iterator[None]:
    """Within the block, the package torchmetrics has only its two base classes, which are all that Lightning takes.

    The package's `__init__` imports every metric, and for them scipy.signal and transformers. It still runs, unchanged
    and in the same module object, as soon as any code imports from the package after the block.
    """
    spec = util.find_spec("torchmetrics")
    assert spec
    package = sys.modules["torchmetrics"] = util.module_from_spec(spec)
    names = vars(package)

    def finish_import(name: str) -> Any:
        assert spec.loader
        del names["__getattr__"]
        names["__path__"] = spec.submodule_search_locations
        spec.loader.exec_module(package)
        return getattr(package, name)

    # The base classes need these three, in the order that `__init__` has.
    names["__version__"] = version
    names["_logger"] = logging.getLogger("torchmetrics")
    import_module("torchmetrics.utilities")
    names["Metric"] = import_module("torchmetrics.metric").Metric
    names["MetricCollection"] = import_module("torchmetrics.collections").MetricCollection
    yield
    del names["__path__"]  # Python asks for this before it imports anything from a package
    names["__getattr__"] = finish_import
