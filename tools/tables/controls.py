"""Positive controls that feed generated queries and keys straight to a mechanism, with no model around it."""

from collections.abc import Callable
from typing import Any, cast

import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.memory import read_prose
from lcx.kernels.attention import attention
from lcx.memory import LRQK, Retrieval
from lcx.memory.lrqk import LowRankLayer
from lcx.memory.prefill import Prefill
from lcx.memory.store import PackedKV
from tables.runs import SEEDS, Runs, Table, over_seeds

HEAD_SIZE = 64
TAU = 10.0
RANK = 16


@torch.inference_mode()
def decades(runs: Runs) -> pd.DataFrame:
    """How attention's weight spreads over the decades of distance, where the logits are standard normal."""
    distances = torch.arange(10_000).flip(0)
    decade = F.one_hot(torch.bucketize(distances, torch.tensor([10, 100, 1000]), right=True), HEAD_SIZE).float()
    positions: dict[str, Any] = {"q_positions": torch.full([2048], 9_999), "k_positions": torch.arange(10_000)}
    headings = ["0 to 9 tokens back", "10 to 99", "100 to 999", "1,000 to 9,999"]

    def shares(tau: float | None, seed: int) -> Tensor:
        """Summed over queries before the softmax divides, since the theory is about the expected weights."""
        torch.manual_seed(seed)
        weights = torch.zeros(HEAD_SIZE)
        for _ in range(16):
            q = F.normalize(torch.randn(1, 1, 2048, HEAD_SIZE), dim=-1)
            k = torch.randn(1, 1, len(distances), HEAD_SIZE)
            out, lse = attention(q, k, decade[None, None], causal=True, scale=1, tau=tau, **positions)
            weights += lse[0, 0].exp() @ out[0, 0]
        return weights / weights.sum()

    expected = (1 / (1 + distances / TAU)) @ decade
    rows = {
        "Plain attention": [shares(None, seed) for seed in SEEDS],
        "Scale-invariant": [shares(TAU, seed) for seed in SEEDS],
        "The paper's closed form": [expected / expected.sum()],
    }
    return pd.DataFrame(
        {"Attention": label}
        | {
            heading: over_seeds([float(draw[place]) for draw in draws], ".1%", "interval")
            for place, heading in enumerate(headings)
        }
        for label, draws in rows.items()
    )


@torch.inference_mode()
def low_rank(runs: Runs) -> pd.DataFrame:
    """LRQK on keys whose rank its codes can hold, on keys whose rank they cannot, and on a real model's."""
    length = 2048 + 32

    def generated(rank: int, seed: int) -> tuple[Tensor, Tensor]:
        torch.manual_seed(seed)
        basis = torch.linalg.qr(torch.randn(4, HEAD_SIZE, rank)).Q.mT
        return torch.randn(4, length, rank) @ basis, torch.randn(4, length, rank) @ basis

    rows = {
        f"Generated, of rank {RANK}": [generated(RANK, seed) for seed in SEEDS],
        f"Generated, of rank {HEAD_SIZE}": [generated(HEAD_SIZE, seed) for seed in SEEDS],
        "SmolLM2-135M's, on prose": [(each.queries, each.keys) for each in read_prose(LRQK(), length).layers[2::5]],
    }
    table = []
    for label, inputs in rows.items():
        recalls = pd.DataFrame(_fetched_recalls(q, k, context=2048) for q, k in inputs)
        table.append(
            {"Queries and keys": label} | {way: over_seeds(list(recalls[way]), ".2f", "interval") for way in recalls}
        )
    return pd.DataFrame(table)


def _fetched_recalls(q: Tensor, k: Tensor, context: int, wanted: int = 128) -> dict[str, float]:
    """The share of each query's best keys that three ways of choosing find, while decoding after `context` tokens."""
    store = PackedKV.empty(k, k.shape[1]).appended(k[:, :context], k[:, :context], 0)
    prefill = Prefill(
        model=cast(Any, None), prompt_format=None, context=torch.zeros(context), start=0, end=context, protected=0,
        room=k.shape[1] - context, earlier=None, state={}, stores=[store], rules=[{"causal": True}],
        query_chunks=[[q[:, :context]]],
    )  # fmt: skip
    layer = LRQK(tokens=wanted + 1, rank=RANK, recent=1).make_layer(prefill.layers[0], None)
    assert isinstance(layer, LowRankLayer)
    first_choice = layer.tokens.clone()
    keys = k.repeat_interleave(len(q) // len(k), 0)
    steps = []
    for position in range(context, k.shape[1]):
        query, key = q[:, position, None], k[:, position, None]
        layer.step(query, key, key, position)
        products = query * keys[:, :position]
        best = products.sum(-1).topk(wanted).indices
        chosen = {
            "LRQK": layer.tokens,
            f"By the first {RANK} channels": products[..., :RANK].sum(-1).topk(wanted).indices,
            "Chosen once": first_choice,
        }
        steps.append({way: _recall(found, best) for way, found in chosen.items()})
    return {str(way): share for way, share in pd.DataFrame(steps).mean().items()}


@torch.inference_mode()
def shifted_queries(runs: Runs) -> pd.DataFrame:
    """Indexes of keys for queries that vary along the directions in which the keys vary least."""
    count, wanted, directions = 16_384, 32, 8
    builders: dict[str, Callable[[Tensor, Tensor], Any]] = {
        "`graph`": Retrieval(index="graph").index_for,
        "`graph`, built from the keys alone": lambda keys, _: Retrieval(index="graph").index_for(keys, keys[None]),
        "`hnsw`": Retrieval(index="hnsw").index_for,
        "`ivf`": Retrieval(index="ivf").index_for,
    }
    found = []
    for seed in SEEDS:
        torch.manual_seed(seed)
        is_asked = torch.arange(HEAD_SIZE) < directions
        keys = torch.randn(count, HEAD_SIZE) * torch.where(is_asked, 0.5, 1)
        earlier, later = (torch.randn(1, count + 128, HEAD_SIZE) * is_asked).split([count, 128], 1)
        best = (later @ keys.T).topk(wanted).indices
        for label, build in builders.items():
            index = build(keys, earlier)
            for effort in (1, 4, 16):
                index.products = 0
                recall = _recall(index.search(later, wanted, effort), best)
                found.append((label, effort, recall, index.products / later.shape[1] / count))
    measured = pd.DataFrame(found, columns=["Index", "effort", "recall", "scanned"])
    table: dict[Any, dict[str, str]] = {}
    for (name, tried), seeds in measured.groupby(["Index", "effort"], sort=False):
        cell = f"{over_seeds(list(seeds.recall), '.2f', 'interval')} at {seeds.scanned.mean():.1%}"
        table.setdefault(name, {"Index": str(name)})[f"`effort={tried}`"] = cell
    return pd.DataFrame(table.values())


def _recall(found: Tensor, best: Tensor) -> float:
    return float((best[..., None] == found[..., None, :]).any(-1).float().mean())


TABLES: list[Table] = [decades, low_rank, shifted_queries]
