"""Attention in Triton."""

from torch import Tensor

from lcx.kernels.attention.rules import Rules, cuts_tiles
from lcx.kernels.attention.triton.backward import Rows, key_gradients, query_gradients
from lcx.kernels.attention.triton.call import Call
from lcx.kernels.attention.triton.forward import attend
from lcx.kernels.attention.triton.logits import whole_tiles
from lcx.kernels.attention.triton.weights import summarise
from lcx.kernels.gpu import strided


def attention(q: Tensor, k: Tensor, v: Tensor, rules: Rules, out: Tensor, lse: Tensor) -> None:
    call = Call(q, k, rules)
    call.for_each_query_tile(attend, call.default_tiling(attend), *map(strided, (q, k, v, out)), lse)


def attention_backward(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, dout: Tensor, dlse: Tensor, rules: Rules,
    dq: Tensor, dk: Tensor, dv: Tensor,
) -> None:  # fmt: skip
    call = Call(q, k, rules)
    inputs = [strided(x) for x in (q, k, v)]
    upstream = strided(dout)
    rows = Rows(*lse.new_empty(2, *q.shape[:2], whole_tiles(q.shape[2])))
    arguments = *inputs, strided(out), lse.contiguous(), upstream, dlse.contiguous(), rows, strided(dq)
    call.for_each_query_tile(query_gradients, call.default_tiling(query_gradients), *arguments)
    arguments = *inputs, upstream, rows, strided(dk), strided(dv)
    call.for_each_key_tile(key_gradients, call.default_tiling(key_gradients), k.shape[1], *arguments)


def key_weights(q: Tensor, k: Tensor, lse: Tensor, rules: Rules, largest: Tensor, total: Tensor) -> None:
    call = Call(q, k, rules)
    arguments = strided(q), strided(k), lse.contiguous(), largest, total, None, False
    call.for_each_key_tile(summarise, call.default_tiling(summarise), q.shape[1], *arguments)


def block_maxima(q: Tensor, k: Tensor, lse: Tensor, rules: Rules, maxima: Tensor) -> None:
    call = Call(q, k, rules, pools_blocks=True)
    arguments = strided(q), strided(k), lse.contiguous(), None, None, maxima, cuts_tiles(rules.block_size)
    call.for_each_key_tile(summarise, call.default_tiling(summarise), q.shape[1], *arguments)
