"""What `backend=auto` runs on a GPU: lcx's own kernel, or one of SDPA's where that is faster on this card."""

import functools
import logging
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from lcx.kernels import selfcheck, tuning
from lcx.kernels.attention import attention_output, sdpa
from lcx.kernels.backend import Workload, obstacle, use_backend
from lcx.kernels.peak_memory import left_out_of_peak
from lcx.kernels.selfcheck import Case

logger = logging.getLogger(__name__)

MOST_NUMBERS = 2**24  # in a timed q or k. A larger batch is cut to this, which is enough to fill a card


def choose(case: Case, device: torch.device, workload: Workload | None, compiled: bool) -> str:
    """The back end for a call.

    Args:
        case: The operator, and what decides which of its code runs.
        device: Where the tensors are.
        workload: The call's sizes, in their buckets. None if SDPA is not to be considered.
        compiled: Whether torch.compile is tracing the call.
    """
    backend = "chunked" if obstacle("triton", device, case.dtype, case.size) else "triton"
    if workload is not None and tuning.can_time():
        backend = _fastest(case, device, workload, (backend, *_sdpa_kernels(workload, compiled)))
    return "chunked" if backend == "triton" and not selfcheck.trusted(case, device) else backend


def _sdpa_kernels(workload: Workload, compiled: bool) -> tuple[str, ...]:
    must_repeat = workload.gradients and torch.are_deterministic_algorithms_enabled()
    if must_repeat and compiled and sdpa.only_warns_of_nondeterminism():  # a compiled graph cannot lift `warn_only`
        return ()
    # cuDNN has no deterministic backward pass. It also plans anew for each length, as a growing cache would make it do.
    if must_repeat or workload.queries != workload.keys:
        return "sdpa_flash", "sdpa_efficient"
    return "sdpa_flash", "sdpa_efficient", "sdpa_cudnn"


def _fastest(case: Case, device: torch.device, workload: Workload, names: tuple[str, ...]) -> str:
    with _current(device):
        known = tuning.decided((case, workload), names)
        if known is not None:
            return known
        # A new thread starts clear of the caller's inference mode, autocast, tracing and activation checkpointing.
        with left_out_of_peak(), ThreadPoolExecutor(1) as pool:
            return pool.submit(_measure, case, device, workload, names).result()


def _measure(case: Case, device: torch.device, workload: Workload, names: tuple[str, ...]) -> str:
    trial = _Trial(case, device, workload)
    candidates = {name: functools.partial(trial.run, name) for name in names}
    with (
        _current(device),
        use_backend("auto"),  # which keeps the trials out of the caller's record
        torch.autograd.set_multithreading_enabled(False),  # autograd's own thread may be the one that waits for this
        warnings.catch_warnings(action="ignore"),  # torch says why each of its kernels turns a call down
    ):
        return tuning.fastest((case, workload), candidates, trial.passes)


def _current(device: torch.device) -> torch.cuda.device:
    return torch.cuda.device(device if device.type == "cuda" else -1)


class _Trial:
    """A made-up call of a workload's sizes. It stands in for the real one, whose tensors a compiler does not have."""

    def __init__(self, case: Case, device: torch.device, workload: Workload) -> None:
        self.case = case
        self.device = device
        self.workload = workload

    def run(self, backend: str) -> list[Tensor]:
        inputs, call = self._problem
        out = call(*inputs, backend=backend)
        return [*torch.autograd.grad(out, inputs, inputs[0].detach())] if self.workload.gradients else [out]

    def passes(self, backend: str) -> bool:
        """Whether the back end agrees with the reference, and repeats itself exactly if torch is set to."""
        if backend == "triton":
            return selfcheck.trusted(self.case, self.device)
        if backend == "chunked":
            return True
        first = self.run(backend)  # this raises if the kernel does not take such calls, which is no fault
        verdict = selfcheck.judge(self._small_case(), backend, self.device)
        if not verdict.passed:
            logger.info(f"{backend} is not used, since it failed its check on {self.device} ({verdict.detail}).")
            return False
        return not torch.are_deterministic_algorithms_enabled() or all(map(torch.equal, first, self.run(backend)))

    def _small_case(self) -> Case:
        """A case that takes the same way through SDPA, and is small enough for the reference."""
        traits = {
            selfcheck.SQUARE: self.workload.queries == self.workload.keys,
            selfcheck.ONE_QUERY: self.workload.queries == 1 < self.workload.keys,
            selfcheck.NO_GRADIENTS: not self.workload.gradients,
        }
        options = *self.case.options, *(trait for trait, holds in traits.items() if holds)
        return self.case._replace(operator="attention_output", options=options)

    @functools.cached_property
    def _problem(self) -> tuple[list[Tensor], Callable[..., Tensor]]:
        batch, heads, key_heads, queries, keys, window, gradients, _ = self.workload
        d = self.case.size
        batch = max(min(batch, MOST_NUMBERS // (d * max(heads * queries, key_heads * keys))), 1)
        generator = torch.Generator(self.device).manual_seed(0)

        def draw(*shape: int) -> Tensor:
            return torch.randn(shape, generator=generator, device=self.device, dtype=self.case.dtype)

        shapes = (queries, heads), (keys, key_heads), (keys, key_heads)
        inputs = [draw(batch, *shape, d).transpose(1, 2).requires_grad_(gradients) for shape in shapes]
        rules = selfcheck.rules(self.case, draw, heads, queries, keys)
        rules["window"] = window or None
        return inputs, functools.partial(attention_output, **rules)
