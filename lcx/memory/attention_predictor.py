"""AttentionPredictor."""

from functools import cached_property
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.core.errors import UserError
from lcx.core.options import Auto, Count, NameOrFolder, Natural, Share
from lcx.core.seeds import digest
from lcx.kernels.attention import attention_output
from lcx.kernels.inputs import accumulator
from lcx.memory.layer import CacheLayer
from lcx.memory.offload import NewToken, OffloadedLayer, slot_bytes
from lcx.memory.policy import SinksAndRecent
from lcx.memory.prefill import LayerPrefill, Prefill
from lcx.memory.rows import attention_rows, best, in_blocks, tokens_of
from lcx.memory.storage import Storage
from lcx.memory.transfer import download, upload
from lcx.models.row_predictor import RowPredictor, TraceSpec


class AttentionPredictor(SinksAndRecent):
    """Yang et al., "AttentionPredictor: Temporal Patterns Matter for KV Cache Compression", NeurIPS 2025,
    arXiv 2502.04077.

    The KV cache is held in host memory. A head's latest attention weights predict those of its next token, so the
    blocks that it needs can be fetched one token ahead. The authors' code masks a dense attention map and does not
    prefetch, while lcx follows the paper's description. With `protocol="authors"`, a question is read with full
    attention, which provides the first weights to predict from, and the sinks are whole blocks.
    """

    keep: Share | Auto = "auto"
    protocol: Literal["authors", "sparse"] = "authors"
    selector: Literal["network", "previous", "average"] = "network"
    predictor: NameOrFolder | None = None
    history: Count | Auto = "auto"
    block: Count | Auto = "auto"
    calibrate_every: Count | None = 5
    prefetch: bool = True
    dense_layers: Natural = 2

    paper_ends = (64, 64)

    def __post_init__(self) -> None:
        if self.selector == "network" and self.predictor is None:
            raise UserError(
                "memory.selector=network needs memory.predictor=RUN_DIR. Train one with +experiment=traces/quick, or "
                "choose memory.selector=average, which needs no training."
            )
        if self.selector != "network" and self.predictor is not None:
            raise UserError(f"memory.selector={self.selector} takes no predictor. Set memory.predictor=null.")
        self.shape  # noqa: B018  (so that a missing file is told of now)

    @cached_property
    def network(self) -> RowPredictor | None:
        return None if self.predictor is None else RowPredictor.load(self.predictor)

    @property
    def source_hashes(self) -> dict[str, str]:
        """The identity of the predictor's weights, for the run's record."""
        return {} if self.network is None else {"predictor": digest(self.network.to_json())}

    @cached_property
    def shape(self) -> TraceSpec:
        usual = self.network or TraceSpec(history=8, block=16)
        history = usual.history if self.history == "auto" else self.history
        return TraceSpec(
            1 if self.selector == "previous" else history, usual.block if self.block == "auto" else self.block
        )

    def queries_needed(self, length: int) -> int:
        return self.shape.history

    def analyse(self, prefill: Prefill) -> list[Tensor]:
        return [last_rows(layer, self.shape.history, self.shape.block) for layer in prefill.layers]

    def acts_on(self, layer: LayerPrefill) -> bool:
        return not layer.is_among_first(self.dense_layers)

    def make_layer(self, layer: LayerPrefill, analysis: Tensor) -> CacheLayer:
        return ForecastingLayer(self, layer, analysis)

    def device_bytes(self, layer: LayerPrefill) -> int:
        length = layer.prefill.length
        rows = layer.query_heads * min(self.shape.history, length) * -(-length // self.shape.block)
        return slot_bytes(layer, self.budget(length + 1)) + rows * accumulator(layer.store.k).itemsize

    def ends(self, length: int) -> tuple[int, int]:
        sinks, recent = super().ends(length)
        if self.protocol == "authors" and self.sinks == "auto":
            # Or the forecast would see the sinks' weight in its first block, and spend a choice on that block's rest.
            on_grid = max(1, sinks // self.shape.block) * self.shape.block
            sinks = min(on_grid, (self.tokens or self.budget(length)) - recent)
        return sinks, recent

    def forecast(self, rows: Tensor) -> Tensor:
        return rows.mean(1) if self.network is None else self.network.to(rows.device)(rows)


def last_rows(layer: LayerPrefill, count: int, block: int) -> Tensor:
    """The attention of the context's last queries to each block of keys, [query heads, count, blocks]."""
    q = layer.last_queries(count)
    k, _, positions = layer.store.even()
    return in_blocks(attention_rows(q, k.shape[1] - q.shape[1], k, positions, layer.rules), block)


class ForecastingLayer(OffloadedLayer):
    def __init__(self, policy: AttentionPredictor, layer: LayerPrefill, rows: Tensor) -> None:
        self.start = layer.prefill.length
        super().__init__(layer, policy.budget(self.start + 1))
        self.policy = policy
        self.rows = rows
        self.ends = policy.ends(self.start)
        if policy.prefetch:
            self.fetch(self.wanted(self.start))

    def attend_to_question(self, q: Tensor, k: Tensor, v: Tensor, first: int) -> Tensor:
        """Under the authors' protocol all of this layer's keys and values cross to the device, for a moment."""
        if self.policy.protocol == "sparse":
            return self.attend(q, k, v, first)
        self.arrive()
        keys, values = (torch.cat([self._uploaded(part), own], 1) for part, own in enumerate((k, v)))
        k, v = download(k.contiguous(), v.contiguous())
        self.store = self.store.appended(k, v, first)
        self.transfers.count(k, v)
        self.start = first + q.shape[1]
        latest = q[:, -self.policy.shape.history :]
        self._remember(self._rows_over(keys, latest))
        if self.policy.prefetch:
            self.fetch(self.wanted(self.start))
        return attention_output(q[None], keys[None], values[None], **self.rules)[0]

    def step(self, q: Tensor, k: Tensor, v: Tensor, position: int) -> Tensor:
        new = NewToken(k, v, position)
        period = self.policy.calibrate_every
        calibrates = period is not None and (position + 1 - self.start) % period == 0
        if not self.policy.prefetch:
            self.fetch(self.wanted(position), new)
        elif calibrates:  # for which the host's keys must be complete now
            self.write(new)
        out = self.read(q, new)
        self._remember(self._rows_over(self._uploaded(0), q) if calibrates else self._sparse_row(q, position))
        if self.policy.prefetch:
            self.fetch(self.wanted(position + 1), None if calibrates else new)
        return out

    def wanted(self, position: int) -> Tensor:
        """The earlier tokens that the query at this position will read, whatever it is."""
        sinks, recent = self.ends
        budget = self.policy.budget(position + 1)
        size = self.policy.shape.block
        everything = torch.arange(position, device=self.rows.device).expand(len(self.rows), -1)
        if budget > position:
            return everything
        first_recent = position + 1 - recent
        chosen = [everything[:, :sinks], everything[:, first_recent:]]
        if count := (budget - sinks - recent) // size:
            candidates = self.rows[..., sinks // size : -(-first_recent // size)]
            tokens = tokens_of(sinks // size + best(self.policy.forecast(candidates), count), size)
            chosen.append(tokens.where((tokens >= sinks) & (tokens < first_recent), -1))
        return torch.cat(chosen, 1)

    def storage(self) -> Storage:
        return {**super().storage(), "index": [self.rows]}

    def _remember(self, probabilities: Tensor) -> None:
        """Add rows of attention, [query heads, rows, tokens], to the history."""
        rows = in_blocks(probabilities, self.policy.shape.block)
        earlier = F.pad(self.rows, (0, rows.shape[2] - self.rows.shape[2]))
        self.rows = torch.cat([earlier, rows], 1)[:, -self.policy.shape.history :].clone()

    def _uploaded(self, part: int) -> Tensor:
        """All keys (part 0) or all values (part 1) on the device, [key heads, tokens, head size]."""
        on_host = [self.store.context.unpacked().even()[part]]
        if self.store.later is not None:
            on_host.append(self.store.later[part])
        self.transfers.count(*on_host)
        return torch.cat(upload(on_host, self.kv.device), 1)

    def _rows_over(self, keys: Tensor, q: Tensor) -> Tensor:
        """The probabilities of full attention, for the queries of the last tokens among these keys."""
        positions = torch.arange(keys.shape[1], device=q.device).expand(len(keys), -1)
        return attention_rows(q, keys.shape[1] - q.shape[1], keys, positions, self.rules)

    def _sparse_row(self, q: Tensor, position: int) -> Tensor:
        """This step's own probabilities, with 0 for the tokens that it did not read."""
        sparse = attention_rows(q, position, self.kv[0], self.tokens, self.rules)
        places = self.tokens.long().clamp(min=0)[:, None]
        return sparse.new_zeros(len(q), 1, position + 1).scatter_add_(2, places, sparse)
