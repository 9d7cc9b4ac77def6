"""The choice among variants of the forward and backward pass, by timing them on the user's card.

A variant runs only after it has given the default's results, and in less time, on a call like the one at hand.
"""

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from lcx.kernels import gpu, tuning
from lcx.kernels.attention.triton import tilings
from lcx.kernels.attention.triton.backward import key_gradients, query_gradients
from lcx.kernels.attention.triton.call import Call
from lcx.kernels.attention.triton.forward import attend
from lcx.kernels.attention.triton.tilings import Backward, Tiling

Variant = TypeVar("Variant", Tiling, Backward)

FEWEST_PAIRS = 2**28  # of a query and a key. A smaller call is over too soon to repay the compilations
LONGEST = 2**14  # all greater lengths share one choice, since timing them takes long


def forward_variants(call: Call, k: Tensor, v: Tensor) -> list[Tiling]:
    """The default, and then the variants that suit this call."""
    default = call.default_tiling(attend)
    if not is_worth_timing(call):
        return [default]
    table = tilings.ROOMY_FORWARD_VARIANTS if gpu.is_roomy(k.device) else tilings.CRAMPED_FORWARD_VARIANTS
    others = [_suited(sizes, call, k, v) for sizes in tilings.for_width(table, k.shape[3])]
    return list(dict.fromkeys([call.fitted(default), *others]))


def backward_variants(call: Call, q: Tensor, k: Tensor, v: Tensor, dout: Tensor) -> list[Backward]:
    """The same for the backward pass. Atomic sums are left out where torch is set to deterministic algorithms."""
    default = Backward(call.default_tiling(key_gradients), call.default_tiling(query_gradients))
    if not is_worth_timing(call):
        return [default]
    table = tilings.ROOMY_BACKWARD_VARIANTS if gpu.is_roomy(k.device) else tilings.CRAMPED_BACKWARD_VARIANTS
    suited = (
        Backward(_suited(keys, call, q, dout), None if queries is None else _suited(queries, call, k, v))
        for keys, queries in (default, *tilings.for_width(table, k.shape[3]))
        if queries is not None or not torch.are_deterministic_algorithms_enabled()
    )
    return list(dict.fromkeys(suited))


def choose(
    call: Call,
    variants: Sequence[Variant],
    run: Callable[[Variant], None],
    results: Sequence[Tensor],
    run_to_check: Callable[[Variant], None] | None = None,
) -> Variant:
    """The fastest variant that agrees with the first. `results` are left with no meaningful values.

    Args:
        run: Does the call with a variant, and fills `results`.
        run_to_check: Takes the place of `run` in the comparison, where the call's own inputs might hide an error.
    """
    if len(variants) == 1:
        return variants[0]
    by_name = {str(variant): variant for variant in variants}

    def compute(variant: Variant) -> Sequence[Tensor]:
        for result in results:
            result.fill_(torch.nan)  # so that a cell which the variant leaves out shows
        (run_to_check or run)(variant)
        return results

    @functools.cache
    def expected() -> list[Tensor]:
        return [result.clone() for result in compute(variants[0])]

    def check(name: str) -> bool:
        return by_name[name] == variants[0] or all(map(_agrees, expected(), compute(by_name[name])))

    candidates = {name: functools.partial(run, variant) for name, variant in by_name.items()}
    return by_name[tuning.fastest(_kind(call), candidates, check)]


def is_worth_timing(call: Call) -> bool:
    keys_seen = min(call.problem.keys, call.rules.window or call.problem.keys)
    return call.q.itemsize == 2 and call.q.shape[:3].numel() * keys_seen >= FEWEST_PAIRS and tuning.can_time()


def _suited(sizes: Tiling, call: Call, *streamed: Tensor) -> Tiling:
    return call.fitted(sizes)._replace(tma=sizes.tma and all(map(gpu.can_describe, streamed)))


def _kind(call: Call) -> tuple[object, ...]:
    """What calls that share a choice have in common."""
    batch, heads, queries, d = call.q.shape
    rules = call.rules
    sizes = batch * heads, queries, call.problem.keys, rules.window or 0
    buckets = [tuning.bucket(min(size, LONGEST)) for size in sizes]
    options = rules.in_use(), rules.sinks > 0, rules.block_size
    return "triton attention", call.q.dtype, d, call.problem.group, *options, *buckets


def _agrees(expected: Tensor, actual: Tensor) -> bool:
    """Whether they differ by no more than rounding, in the norm. A NaN in either is a difference."""
    difference = (actual - expected).masked_fill_(actual == expected, 0)  # a log-sum-exp may be -inf
    error, size = (
        torch.linalg.vector_norm(x, dtype=torch.float32) for x in (difference, expected.nan_to_num(neginf=0))
    )
    return bool(error <= size * max(2 * torch.finfo(expected.dtype).eps, 1e-5))
