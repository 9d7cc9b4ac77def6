"""Attention in Triton: the launches that make up each operator."""

import torch
import triton
from torch import Tensor

from lcx.kernels import gpu
from lcx.kernels.attention.rules import Rules, cuts_tiles
from lcx.kernels.attention.triton import variants
from lcx.kernels.attention.triton.backward import Rows, key_gradients, prepare_rows, query_gradients
from lcx.kernels.attention.triton.call import Call
from lcx.kernels.attention.triton.forward import attend
from lcx.kernels.attention.triton.logits import whole_tiles
from lcx.kernels.attention.triton.tilings import Backward, Tiling
from lcx.kernels.attention.triton.weights import summarise
from lcx.kernels.gpu import dense, strided

PREPARED_QUERIES = 32  # that a program of `prepare_rows` takes


def attention(q: Tensor, k: Tensor, v: Tensor, rules: Rules, out: Tensor, lse: Tensor) -> None:
    q, k, v = map(dense, (q, k, v))
    call = Call(q, k, rules)

    def run(sizes: Tiling) -> None:
        arguments = strided(q), call.streamed(k, sizes), call.streamed(v, sizes), strided(out), lse
        call.for_each_query_tile(attend, sizes, *arguments, OVERLAP=sizes.overlap)

    run(variants.choose(call, variants.forward_variants(call, k, v), run, [out, lse]))


def attention_backward(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, dout: Tensor, dlse: Tensor, rules: Rules,
    dq: Tensor, dk: Tensor, dv: Tensor,
) -> None:  # fmt: skip
    q, k, v, out, dout = map(dense, (q, k, v, out, dout))
    lse, dlse = lse.contiguous(), dlse.contiguous()
    call = Call(q, k, rules)

    def run(variant: Backward) -> None:
        _backward(call, variant, v, out, lse, dout, dlse, dq, dk, dv)

    def run_on_noise(variant: Backward) -> None:  # the first `dout` is zero behind a layer that starts from zero
        noise = torch.empty_like(dout).normal_(generator=torch.Generator(q.device).manual_seed(0))
        _backward(call, variant, v, out, lse, noise, torch.ones_like(dlse), dq, dk, dv)

    run(variants.choose(call, variants.backward_variants(call, q, k, v, dout), run, [dq, dk, dv], run_on_noise))


def key_weights(q: Tensor, k: Tensor, lse: Tensor, rules: Rules, largest: Tensor, total: Tensor) -> None:
    call = Call(q, k, rules)
    arguments = strided(q), strided(k), lse.contiguous(), largest, total, None, False
    call.for_each_key_tile(summarise, call.default_tiling(summarise), q.shape[1], *arguments)


def block_maxima(q: Tensor, k: Tensor, lse: Tensor, rules: Rules, maxima: Tensor) -> None:
    call = Call(q, k, rules, pools_blocks=True)
    arguments = strided(q), strided(k), lse.contiguous(), None, None, maxima, cuts_tiles(rules.block_size)
    call.for_each_key_tile(summarise, call.default_tiling(summarise), q.shape[1], *arguments)


def _backward(
    call: Call, variant: Backward, v: Tensor, out: Tensor, lse: Tensor, dout: Tensor, dlse: Tensor,
    dq: Tensor, dk: Tensor, dv: Tensor,
) -> None:  # fmt: skip
    q, k = call.q, call.k
    batch, heads, queries, d = q.shape
    rows = Rows(*lse.new_empty(2, batch, heads, whole_tiles(queries)))
    for_rows = strided(out), lse, strided(dout), dlse, rows
    dq_sums = None
    if variant.queries is None:
        dq_sums = lse.new_zeros(*rows.levels.shape, gpu.padded(d))
        programs = batch * heads * triton.cdiv(queries, PREPARED_QUERIES)
        gpu.launch(prepare_rows, programs, q.device, *for_rows, queries, heads, d, gpu.padded(d), PREPARED_QUERIES)
    else:
        inputs = strided(q), call.streamed(k, variant.queries), call.streamed(v, variant.queries)
        call.for_each_query_tile(query_gradients, variant.queries, *inputs, *for_rows, strided(dq))
    call.for_each_key_tile(
        key_gradients, variant.keys, k.shape[1], call.streamed(q, variant.keys), strided(k), strided(v),
        call.streamed(dout, variant.keys), rows, strided(dk), strided(dv), dq_sums,
    )  # fmt: skip
    if dq_sums is not None:
        torch.mul(dq_sums[:, :, :queries, :d], call.problem.scale, out=dq)
