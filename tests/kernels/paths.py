"""The fast paths under test, and how each is held to the float64 reference."""

import dataclasses
import functools
import os
from typing import NamedTuple

import pytest
import torch
from torch.utils._pytree import tree_map_only

GPU = torch.cuda.is_available()
needs_gpu = pytest.mark.skipif(not GPU, reason="needs a GPU")

# Of the largest error, as a share of the result's largest value, or of 1 if that is less.
TOLERANCE = {torch.float64: 1e-11, torch.float32: 4e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def use_the_interpreter_without_a_gpu():
    """Triton reads this when it is imported."""
    if not GPU:
        os.environ["TRITON_INTERPRET"] = "1"


@functools.cache
def _why_triton_cannot_run():
    try:
        from tests.kernels.probe import count_to
    except ModuleNotFoundError:
        return "Triton is not installed"
    if not GPU:
        _spare_the_interpreter_idle_work()
    try:
        count_to[(1,)](torch.zeros(1, device="cuda" if GPU else "cpu"), 3)
    except Exception as error:
        if GPU:
            raise
        return f"this Triton's interpreter cannot run a loop: {error}"
    return None


def _spare_the_interpreter_idle_work():
    """Half of the interpreter's time goes on two things that change no result."""
    from triton.runtime import interpreter

    # It computes each integer operation again in int64, for an assertion that it then drops unless debugging.
    builder = interpreter.interpreter_builder
    builder.options = dataclasses.replace(builder.options, sanitize_overflow=builder.options.debug)

    # At each call of a helper, it walks triton.language to patch what the launch has patched already.
    patch_language, launch = interpreter._patch_lang, interpreter.GridExecutor.__call__
    patches = {}

    def patch_once(function):
        if function.__module__ not in patches:
            patches[function.__module__] = patch_language(function)
        return patches[function.__module__]

    def launch_afresh(*arguments, **options):
        patches.clear()
        return launch(*arguments, **options)

    interpreter._patch_lang, interpreter.GridExecutor.__call__ = patch_once, launch_afresh


def require_triton():
    if reason := _why_triton_cannot_run():
        pytest.skip(reason)


class Path(NamedTuple):
    backend: str
    dtype: torch.dtype

    def __str__(self):
        return f"{self.backend}-{str(self.dtype).removeprefix('torch.')}"

    @property
    def device(self):
        if self.backend in ("cpu", "reference"):
            return "cpu"
        if self.backend == "triton":
            require_triton()
        return "cuda" if GPU else "cpu"

    def place(self, tree):
        return tree_map_only(
            torch.Tensor, lambda x: x.to(self.device, self.dtype if x.is_floating_point() else None), tree
        )

    def check(self, operator, inputs, differentiate=True, arrange=None, **options):
        """Compare the results, and the gradients of all inputs, with the reference's for the same rounded inputs."""
        inputs, options = tree_map_only(torch.Tensor, self._rounded, (inputs, options))
        placed = (arrange or in_guard_zones)(self.place(inputs))
        fast = _evaluate(operator, placed, differentiate, backend=self.backend, **self.place(options))
        exact = _evaluate(operator, inputs, differentiate, backend="reference", **options)
        assert fast[0].dtype == self.dtype or not differentiate
        for index, (ours, theirs) in enumerate(zip(fast, exact, strict=True)):
            size = max(1, theirs.nan_to_num(neginf=0).abs().max().item())
            atol = TOLERANCE[self.dtype] * size
            torch.testing.assert_close(
                ours.cpu().double(), theirs, rtol=0, atol=atol, msg=f"result {index}: {{}}".format
            )

    def _rounded(self, tensor):
        return tensor.to(self.dtype).double() if tensor.is_floating_point() else tensor


CPU, TRITON = Path("cpu", torch.float32), Path("triton", torch.float32)
CHUNKED, SDPA = Path("chunked", torch.float32), Path("sdpa", torch.float32)
# The interpreter gets bfloat16 wrong, so only a GPU can test it.
HALF = Path("triton", torch.bfloat16 if GPU else torch.float16)
EVERY_DTYPE = list(
    dict.fromkeys(
        [CPU, Path("cpu", torch.float64), Path("cpu", torch.bfloat16), TRITON, Path("triton", torch.float16), HALF]
    )
)


def slow_without_a_gpu(*values):
    """A case that `make test` leaves to .ci/run. On a GPU it stays quick, so that tools/gpu_check.py runs it."""
    return pytest.param(*values, marks=[] if GPU else [pytest.mark.slow])


EVERY_DTYPE_WITH_FLOAT64_SLOW = [
    slow_without_a_gpu(path) if path.dtype == torch.float64 else path for path in EVERY_DTYPE
]
"""For the kernels that take Numba longest to compile."""


def on(*paths):
    return pytest.mark.parametrize("path", paths, ids=str)


def in_guard_zones(tensors):
    """Views with NaN on every side of every axis, which a read out of bounds would bring into the result."""
    views = []
    for tensor in tensors:
        margins = [1] * (tensor.ndim - 1) + [16]
        sides = [size + 2 * margin for size, margin in zip(tensor.shape, margins, strict=True)]
        inside = tuple(slice(margin, -margin) for margin in margins)
        views.append(tensor.new_full(sides, torch.nan)[inside].copy_(tensor))
    return views


def _evaluate(operator, inputs, differentiate, **options):
    inputs = [tensor.detach().requires_grad_(differentiate) for tensor in inputs]
    results = operator(*inputs, **options)
    results = [results] if isinstance(results, torch.Tensor) else list(results)
    if not differentiate:
        return results
    # Eighths, which every dtype holds exactly.
    generator = torch.Generator().manual_seed(1)
    upstream = [(torch.randint(-8, 9, result.shape, generator=generator) / 8).to(result) for result in results]
    return [*(result.detach() for result in results), *torch.autograd.grad(results, inputs, upstream)]
