"""The forward pass. A job is one tile of one head's queries."""

from lcx.kernels.attention.cpu import tile
from lcx.kernels.attention.cpu.plan import Plan
from lcx.kernels.cpu import Array, kernel, share
from lcx.kernels.products import copy_rows, multiply, scratch


@kernel
def attend(worker: int, workers: int, q: Array, k: Array, v: Array, plan: Plan, out: Array, lse: Array) -> None:
    (batch, heads, queries, d), size, rows = q.shape, plan.tile, plan.kinds.shape[2]
    lanes, mixed, softmax = scratch(d, size, q), scratch(d, size, q), scratch(2, size, q)
    keys, values = scratch(size, d, q), scratch(size, d, q)
    logits, gains = scratch(size, size, q), scratch(size, size, q)
    for job in share(worker, workers, batch * heads * rows):
        (b, h), turn = divmod(job // rows, heads), job % rows
        row = rows - 1 - turn // 2 if turn % 2 else turn // 2  # short and long causal rows by turns, for even shares
        query, kv = (plan.top + row) * size, h // (heads // k.shape[1])
        live = min(size, queries - query)
        tile.take_queries(q[b, h], query, live, plan.scale, lanes)
        tile.start_softmax(softmax, mixed, d, live)
        for column, kind in enumerate(plan.kinds[b, h, row]):
            if kind:
                key = column * size
                count = min(size, k.shape[2] - key)
                copy_rows(k[b, kv], key, count, keys, 0)
                copy_rows(v[b, kv], key, count, values, 0)
                multiply(keys, lanes, logits, count, d, live, False)
                if tile.needs_rules(plan, kind):
                    tile.apply_rules(logits, gains, plan, kind, b, h, query, live, key, count)
                tile.extend_softmax(softmax, mixed, d, live, logits, values, count)
        tile.finish_softmax(softmax, mixed, live, out[b, h, query:], lse[b, h, query:])
