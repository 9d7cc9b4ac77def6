"""The kernels on a CPU, in float32."""

import math
import resource
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.inputs import scan_inputs, sparse_blocks
from benchmarks.measure import LIMIT, Row, agree, race, timed, with_gradients
from lcx.kernels.attention import attention
from lcx.kernels.decode import decode as decode_kernel
from lcx.kernels.scan import selective_scan
from lcx.kernels.ssd import chunked_scan

TOLERANCE = 1e-4
sdpa = partial(F.scaled_dot_product_attention, is_causal=True)


def causal(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    return attention(q, k, v, causal=True, **options)[0]


def dense() -> Iterator[Row]:
    for shape in ((896, 4, 42, 4), (32, 4, 128, 32), (1, 4, 4096, 64), (1, 4, 4096, 128)):
        inputs = torch.randn(3, *shape).unbind()
        ours, theirs = with_gradients(causal, inputs), with_gradients(sdpa, inputs)
        agree(ours(), theirs(), TOLERANCE)
        times = race(timed(ours), timed(theirs), 9)
        yield Row(f"Causal attention, forward and backward, {shape}", "SDPA", *times, None)


def sparse() -> Iterator[Row]:
    """Under a random mask, at a length that whole blocks fill and at one that they do not."""
    for length in (16384, 17001):
        q, k, v = torch.randn(3, 1, 4, length, 64)
        blocks = math.ceil(length / 64)
        mask = sparse_blocks(4, blocks, 0.9, "cpu")
        ours = partial(causal, q, k, v, block_mask=mask)
        last = slice((blocks - 8) * 64, None)
        expected = causal(q[:, :, last], k, v, block_mask=mask[:, :, -8:], backend="reference")
        agree([ours()[:, :, last]], [expected], TOLERANCE)
        times = race(timed(ours), timed(partial(sdpa, q, k, v)), 9)
        yield Row(f"Attention under a random 90% sparse block mask, forward, {tuple(q.shape)}", "dense SDPA", *times, 7)


def scale_invariant() -> Iterator[Row]:
    inputs = torch.randn(3, 1, 4, 4096, 64).unbind()
    ours = with_gradients(partial(causal, tau=10.0), inputs)
    agree(ours(), with_gradients(partial(causal, tau=10.0, backend="reference"), inputs)(), TOLERANCE)
    times = race(timed(ours), timed(with_gradients(sdpa, inputs)), 9)
    yield Row("Scale-invariant attention, forward and backward, (1, 4, 4096, 64)", "plain SDPA", *times, 1 / 2.5)
    with ProcessPoolExecutor(1, get_context("forkserver")) as fresh:
        peak = fresh.submit(_peak_bytes_at_32k).result()
    yield Row("The process's peak memory for that at 32,768 tokens", LIMIT, peak, 1e9, 1, "bytes")


def _peak_bytes_at_32k() -> int:
    with_gradients(partial(causal, tau=10.0), torch.randn(3, 1, 4, 32768, 64).unbind())()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def decode() -> Iterator[Row]:
    q, (k, v) = torch.randn(1, 9, 1, 64), torch.randn(2, 1, 3, 32768, 64)
    spans: dict[str, Any] = {"starts": 32768 * torch.arange(3)[None], "lengths": torch.full((1, 3), 32768)}
    ours = partial(decode_kernel, q, k.view(-1, 64), v.view(-1, 64), causal=True, **spans)
    theirs = partial(F.scaled_dot_product_attention, q, k, v, enable_gqa=True)
    agree([ours()[0]], [theirs()], TOLERANCE)
    case = "Decoding one token from 32,768 keys, with 9 query heads and 3 key-value heads of size 64"
    yield Row(case, "SDPA", *race(timed(ours), timed(theirs), 31), None)


def scan() -> Iterator[Row]:
    from mambapy.mamba import MambaBlock, MambaConfig

    for shape in ((224, 64, 32), (4, 1024, 128)):
        inputs, rival = scan_inputs(*shape, "cpu"), MambaBlock(MambaConfig(d_model=shape[2] // 2, n_layers=1))
        ours, theirs = with_gradients(selective_scan, inputs), with_gradients(rival.selective_scan, inputs)
        agree(ours(), theirs(), TOLERANCE)
        yield Row(f"Selective scan, forward and backward, {shape}", "mambapy", *race(timed(ours), timed(theirs), 11), 8)


def ssd() -> Iterator[Row]:
    inputs = [torch.randn(4, 1024, 4, 32), torch.rand(4, 1024, 4) / 10, -torch.rand(4), *torch.randn(2, 4, 1024, 1, 64)]
    ours = with_gradients(lambda *tensors: chunked_scan(*tensors)[0], inputs)
    theirs = with_gradients(lambda *tensors: chunked_scan(*tensors, backend="reference")[0], inputs)
    agree(ours(), theirs(), TOLERANCE)
    times = race(timed(ours), timed(theirs), 7)
    yield Row("Mamba-2's scan, forward and backward, (4, 1024, 4, 32)", "lcx's reference", *times, None)


CASES = [dense, sparse, scale_invariant, decode, scan, ssd]
