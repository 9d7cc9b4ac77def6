"""The kernels on a GPU, in bfloat16 unless a case says otherwise. The targets are for an H100."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import BlockMask, create_block_mask, flex_attention

from benchmarks.inputs import memory_rules, scan_inputs, sparse_blocks
from benchmarks.measure import Row, agree, race, timed_on_gpu, with_gradients
from lcx.kernels.attention import attention, attention_output
from lcx.kernels.decode import decode
from lcx.kernels.scan import selective_scan
from lcx.kernels.ssd import chunked_scan

DEVICE = "cuda"
K = 1024  # tokens
HEADS, D = 16, 128
TOLERANCE = 4e-2


def causal(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    return attention(q, k, v, causal=True, backend="triton", **options)[0]


def sdpa(backend: SDPBackend, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    with sdpa_kernel(backend):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)


flash, cudnn = partial(sdpa, SDPBackend.FLASH_ATTENTION), partial(sdpa, SDPBackend.CUDNN_ATTENTION)


def gpu_auto() -> Iterator[Row]:
    """What a mixer gets by default, beside what torch gives for free. `auto` takes 3% for a tie."""
    dtype = torch.bfloat16 if torch.cuda.get_device_capability()[0] >= 8 else torch.float16
    ours = partial(attention_output, causal=True, backend="auto")
    theirs = partial(F.scaled_dot_product_attention, is_causal=True)
    for length in (1, 4, 16):
        inputs = [tensor.to(dtype) for tensor in _qkv(length)]
        both_passes = with_gradients(ours, inputs), with_gradients(theirs, inputs)
        agree(both_passes[0](), both_passes[1](), TOLERANCE)
        yield _row(f"auto, causal, forward, {length}k", "SDPA", partial(ours, *inputs), partial(theirs, *inputs), 0.97)
        yield _row(f"auto, causal, forward and backward, {length}k", "SDPA", *both_passes, 0.97)


def gpu_dense() -> Iterator[Row]:
    for name, rival, target in (("SDPA flash", flash, 1), ("SDPA cuDNN", cudnn, None)):
        for length in (8, 16, 32):
            inputs = _qkv(length)
            ours, theirs = with_gradients(causal, inputs), with_gradients(rival, inputs)
            agree(ours(), theirs(), TOLERANCE)
            yield _row(f"causal, forward, {length}k", name, partial(causal, *inputs), partial(rival, *inputs), target)
            yield _row(f"causal, forward and backward, {length}k", name, ours, theirs, target)


def gpu_scale_invariant() -> Iterator[Row]:
    def transform(logit: Tensor, _b: Tensor, _h: Tensor, query: Tensor, key: Tensor) -> Tensor:
        f = torch.log1p((query - key).clamp(min=0) / 10)
        return (1 + 2 * f).sqrt() * logit - 2 * f

    inputs = _qkv(16)
    triangle = create_block_mask(_is_causal, None, None, 16 * K, 16 * K, DEVICE)
    flex: Callable[..., Any] = partial(torch.compile(flex_attention), score_mod=transform, block_mask=triangle)
    ours, theirs = with_gradients(partial(causal, tau=10.0), inputs), with_gradients(flex, inputs)
    agree(ours(), theirs(), TOLERANCE)
    yield _row("scale-invariant, forward and backward, 16k", "FlexAttention", ours, theirs, 1.2)


def gpu_sparse() -> Iterator[Row]:
    flex = partial(torch.compile(flex_attention, dynamic=False), kernel_options={"BLOCK_M": 64, "BLOCK_N": 64})
    for length in (32, 64):
        (q, k, v), mask = _qkv(length), sparse_blocks(HEADS, length * K // 64, 0.9, DEVICE)
        ours, case = partial(causal, q, k, v, block_mask=mask), f"90% sparse, forward, {length}k"
        last_rows = attention(q[:, :, -256:], k, v, causal=True, block_mask=mask[:, :, -4:], backend="reference")[0]
        agree([ours()[:, :, -256:]], [last_rows], TOLERANCE)
        yield _row(case, "SDPA flash", ours, partial(flash, q, k, v), 7.3)
        theirs: Callable[[], Any] = partial(flex, q, k, v, block_mask=_for_flex(mask))
        agree([ours()], [theirs()], TOLERANCE)
        yield _row(case, "FlexAttention", ours, theirs, 1)


def gpu_decoding() -> Iterator[Row]:
    """A plain copy reads half of the cache's bytes and writes as many, so the ratio is the share of its bandwidth."""
    with torch.device(DEVICE):
        q, cache = torch.randn(16, 32, 1, D).bfloat16(), torch.randn(2, 16, 8, 32 * K, D, dtype=torch.bfloat16)
        starts, lengths = 32 * K * torch.arange(16 * 8).view(16, 8), torch.full((16, 8), 32 * K)
    k, v = cache.view(2, -1, D)
    ours = partial(decode, q, k, v, causal=True, starts=starts, lengths=lengths, backend="triton")
    agree([ours()[0]], [F.scaled_dot_product_attention(q, cache[0], cache[1], enable_gqa=True)], TOLERANCE)
    yield _row(
        "decoding, 32k keys, batch 16, 32 heads on 8", "a copy", ours, partial(torch.empty_like(k).copy_, k), 0.7
    )


def gpu_scan() -> Iterator[Row]:
    """In float32, as the reference computes."""
    inputs = scan_inputs(4, 4 * K, 2 * K, DEVICE)
    ours, theirs = (with_gradients(partial(selective_scan, backend=name), inputs) for name in ("triton", "reference"))
    agree(ours(), theirs(), 1e-3)
    times = race(timed_on_gpu(ours), timed_on_gpu(theirs, repeats=1), 3)
    yield Row("selective scan, forward and backward, (4, 4k, 2k)", "the reference", *times, 20)


def gpu_memory_rules() -> Iterator[Row]:
    """In float32, as `chunked` computes."""
    for name, (rule, inputs) in memory_rules(4, 2 * K, HEADS, D // 2, DEVICE).items():
        ours, theirs = (with_gradients(partial(rule, backend=backend), inputs) for backend in ("triton", "chunked"))
        agree(ours(), theirs(), 1e-3)
        times = race(timed_on_gpu(ours, repeats=2), timed_on_gpu(theirs, repeats=1), 3)
        yield Row(f"{name}, forward and backward, (4, 2k)", "chunked", *times, 1)


def gpu_chunked_scans() -> Iterator[Row]:
    """What a card without Triton runs, in float32."""
    x, delta, A, B, C, *_ = mamba = scan_inputs(2, K, K, DEVICE)
    mamba_2 = x.unflatten(2, (HEADS, -1)), delta[..., :HEADS], A[:HEADS, 0], B[:, :, None], C[:, :, None]
    for name, scan, inputs in (("selective scan", selective_scan, mamba), ("Mamba-2 scan", chunked_scan, mamba_2)):
        ours, theirs = (with_gradients(partial(_y, scan, backend), inputs) for backend in ("chunked", "reference"))
        agree(ours(), theirs(), 1e-3)
        times = race(timed_on_gpu(ours, repeats=2), timed_on_gpu(theirs, repeats=1), 3)
        yield Row(f"chunked {name}, forward and backward, (2, 1k, 1k)", "the reference", *times, 1)


def _y(scan: Callable[..., Any], backend: str, *inputs: Tensor) -> Tensor:
    results = scan(*inputs, backend=backend)
    return results if isinstance(results, Tensor) else results[0]


def _qkv(length: int) -> tuple[Tensor, ...]:
    return torch.randn(3, max(1, 16 // length), HEADS, length * K, D, device=DEVICE, dtype=torch.bfloat16).unbind()


def _row(case: str, rival: str, ours: Callable[[], object], theirs: Callable[[], object], target: float | None) -> Row:
    return Row(case, rival, *race(timed_on_gpu(ours), timed_on_gpu(theirs), 5), target)


def _is_causal(_b: Tensor, _h: Tensor, query: Tensor, key: Tensor) -> Tensor:
    return query >= key


def _for_flex(mask: Tensor) -> BlockMask:
    """The same blocks, with those off the diagonal marked as full, so that FlexAttention need not mask them either."""
    diagonal = torch.eye(mask.shape[-1], dtype=torch.bool, device=mask.device)
    partial_blocks, full_blocks = (
        (blocks.sum(-1).int(), blocks.int().argsort(dim=-1, descending=True, stable=True).int())
        for blocks in (mask & diagonal, mask & ~diagonal)
    )
    return BlockMask.from_kv_blocks(*partial_blocks, *full_blocks, BLOCK_SIZE=64, mask_mod=_is_causal)


CASES = [
    gpu_auto,
    gpu_chunked_scans,
    gpu_dense,
    gpu_sparse,
    gpu_decoding,
    gpu_scan,
    gpu_memory_rules,
    gpu_scale_invariant,
]
