"""Choose among ways to compute the same thing, by timing them once on the user's GPU.

Each choice is a small file in the user's cache, under a name that covers the card, the versions of torch, CUDA, cuDNN
and Triton, and the kernels' source. The first process to write a choice decides it, so ranks that share a cache agree.
"""

import functools
import hashlib
import json
import logging
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from lcx.kernels.compile_time import compiling
from lcx.kernels.peak_memory import left_out_of_peak

logger = logging.getLogger(__name__)

Candidate = Callable[[], object]
Timer = Callable[[str, Candidate], float]  # from a candidate's name and the candidate to seconds
Record = dict[str, Any]  # a choice, with the times behind it

MARGIN = 0.03  # a candidate must beat an earlier one by this share, since less is noise
ROUNDS = 3
ROUND_SECONDS = 0.005
MOST_CALLS = 20  # in a round


@dataclass
class _State:
    timer: Timer | None = None
    run_folder: Path | None = None
    chosen: dict[tuple, str] = field(default_factory=dict)


_state = _State()  # one for the process: autograd's threads choose too


def fastest(key: tuple, candidates: Mapping[str, Candidate], check: Callable[[str], bool] | None = None) -> str:
    """The name of the fastest candidate on the current GPU. Once it is known, nothing runs and nothing waits.

    The time that choosing takes counts as compiling, and torch's random state is left as it was. Off a real GPU the
    answer is the first name, unless a test has injected a timer with `timed_by`.

    Args:
        key: What the choice depends on, as values with a stable `repr`. Pass lengths through `bucket`. The candidates'
            names, and whether torch is set to deterministic algorithms, are added to it.
        candidates: Each does the work once, and may be called many times. The first is the safe default: it wins
            ties, and is returned if all are dropped. One that raises is dropped.
        check: Whether the candidate of this name gives right results. One that does not is dropped.
    """
    names = tuple(candidates)
    known = decided(key, names)
    if known is not None:
        return known
    question = _question(key, names)
    name = hashlib.sha256(f"{_setting()} {question}".encode()).hexdigest()[:32] + ".json"
    places = [folder / name for folder in (_state.run_folder, cache_folder()) if folder is not None]
    record = next(filter(None, (_read(path, names) for path in places)), None)
    lasting = True
    if record is None:
        seconds, lasting = _measure(candidates, check)
        record = {"choice": _winner(seconds) or names[0], "seconds": seconds, "for": f"{question} on {_setting()}"}
    for path in reversed(places) if lasting else places[:-1]:  # a run keeps even a choice that the cache should not
        record = _stored(path, record, names)
    _state.chosen[question, _device()] = record["choice"]
    return record["choice"]


def decided(key: tuple, names: tuple[str, ...]) -> str | None:
    """What `fastest` would return at once for candidates of these names. None if it would have to read or time."""
    if len(names) == 1 or not can_time():
        return names[0]
    known = _state.chosen.get((_question(key, names), _device()))
    if known is None and _on_real_gpu() and torch.cuda.is_current_stream_capturing():  # a CUDA graph cannot wait
        return names[0]
    return known


def bucket(size: int) -> int:
    """`size` rounded up to a power of two, so that similar sizes share a choice."""
    return 1 << max(size - 1, 0).bit_length()


def can_time() -> bool:
    """Whether `fastest` would time its candidates."""
    return _state.timer is not None or _on_real_gpu()


@contextmanager
def timed_by(timer: Timer) -> Iterator[None]:
    """For tests: take times from `timer(name, candidate)` on any device, and start with no choices in the process."""
    outer = _state.timer, _state.chosen
    _state.timer = timer
    _state.chosen = {}
    try:
        yield
    finally:
        _state.timer, _state.chosen = outer


def cache_folder() -> Path:
    """Where the choices are kept. Deleting it makes lcx time everything again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lcx" / "tuning"


@contextmanager
def choices_kept_in(folder: Path) -> Iterator[None]:
    """Keep the block's choices in `folder` too, and prefer those, so that a resumed run needs no cache."""
    outer = _state.run_folder, _state.chosen
    _state.run_folder = folder
    _state.chosen = {}
    try:
        yield
    finally:
        _state.run_folder, _state.chosen = outer


def _question(key: tuple, names: tuple[str, ...]) -> tuple:
    return key, names, torch.are_deterministic_algorithms_enabled()


def _measure(candidates: Mapping[str, Candidate], check: Callable[[str], bool] | None) -> tuple[dict[str, float], bool]:
    """The seconds of each candidate that works, and whether the outcome is one to keep for other processes."""
    timer = _state.timer or _wall_seconds
    seconds = {}
    ran_out = False
    _synchronize()  # the work that is already queued belongs to the caller's time
    with compiling(), left_out_of_peak(), torch.random.fork_rng([_device()] if _on_real_gpu() else []):
        for name, candidate in candidates.items():
            try:
                if check is None or check(name):
                    candidate()  # the first call compiles
                    seconds[name] = timer(name, candidate)
            except torch.OutOfMemoryError:
                ran_out = True
            except Exception as error:  # whatever a compiler or a driver throws
                logger.debug(f"The candidate {name} was dropped: {error!r}")
    return seconds, bool(seconds) and not ran_out


def _winner(seconds: Mapping[str, float]) -> str | None:
    winner = None
    for name in seconds:
        if winner is None or seconds[name] < seconds[winner] * (1 - MARGIN):
            winner = name
    return winner


def _wall_seconds(_name: str, candidate: Candidate) -> float:
    """The time of a call, with the host's share of it, which is most of a small call's."""

    def mean_of(calls: int) -> float:
        _synchronize()
        began = time.perf_counter()
        for _ in range(calls):
            candidate()
        _synchronize()
        return (time.perf_counter() - began) / calls

    calls = min(max(int(ROUND_SECONDS / mean_of(1)), 1), MOST_CALLS)
    return min(mean_of(calls) for _ in range(ROUNDS))


def _read(path: Path, names: tuple[str, ...]) -> Record | None:
    """The stored record, or None if the file is missing or damaged."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        record = json.loads(path.read_text())
        if record["choice"] in names:
            return record
    return None


def _stored(path: Path, record: Record, names: tuple[str, ...]) -> Record:
    """Store a record whole, unless another process has stored a sound one first. Returns the one that holds."""
    if earlier := _read(path, names):
        return earlier
    with suppress(OSError):  # in a read-only folder, the choice lasts as long as the process
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder) / path.name
            draft.write_text(json.dumps(record, indent=1))
            try:
                path.hardlink_to(draft)  # unlike a rename, this fails if the file exists
            except OSError:
                if _read(path, names) is None:
                    draft.replace(path)
    return _read(path, names) or record


def _setting() -> str:
    """All that a timing depends on besides its question."""
    card = torch.cuda.get_device_name() if _on_real_gpu() else "no GPU"
    return f"{card}, {_software()}"


@functools.cache
def _software() -> str:
    triton = next((found.version for found in metadata.distributions(name="triton")), None)
    sources = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))))
    cudnn = torch.backends.cudnn.version()
    return f"torch {torch.__version__}, cuDNN {cudnn}, Triton {triton}, kernels {sources.hexdigest()[:12]}"


def _device() -> int:
    return torch.cuda.current_device() if _on_real_gpu() else -1


def _synchronize() -> None:
    if _on_real_gpu():
        torch.cuda.synchronize()


def _on_real_gpu() -> bool:
    """A simulated GPU lives in a build of torch without CUDA, and Triton's interpreter runs on the CPU."""
    return torch.backends.cuda.is_built() and torch.cuda.is_initialized() and os.environ.get("TRITON_INTERPRET") != "1"
