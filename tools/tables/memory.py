"""Memory policies on SmolLM2-135M."""

import pandas as pd
import torch

from benchmarks.memory import read_prose
from lcx.memory import Retrieval
from tables.runs import Runs, Table, own_table

POLICIES = ("kvzip", "snapkv", "h2o", "streaming", "lrqk", "retrieval", "attention_predictor", "quest", "oracle")
BUDGETS = {"chosen": "0.3", "0.1": "0.1"}
KEYS, QUERIES, WANTED = 4096, 128, 32


def policies(runs: Runs) -> pd.DataFrame:
    typed = {name: f"memory={name}" for name in POLICIES}
    typed["attention_predictor"] += f" memory.predictor={runs.run('traces/quick').run_dir}"
    results = {name: runs.run("longqa/policies", chosen, name=name) for name, chosen in typed.items()}
    budgets = {name: own_table(result, "budgets").set_index("budget") for name, result in results.items()}
    runs.show(results["kvzip"], "quality_by_bytes", "memory")
    full = budgets["kvzip"].loc["full"].to_dict()
    rows = [{"Policy": "`full`", "`keep`": ""} | _described(full, full) | {"Against full": ""}]
    for budget, keep in BUDGETS.items():
        for name, table in budgets.items():
            rows.append({"Policy": f"`{name}`", "`keep`": keep} | _described(table.loc[budget].to_dict(), full))
    return pd.DataFrame(rows)


def _described(own: dict, full: dict) -> dict[str, str]:
    def share(*parts: str) -> str:
        return f"{total / full['kv_bytes']:.0%}" if (total := sum(own[f"{part}_bytes"] for part in parts)) else ""

    return {
        "Score": f"{own['score']:.0f} ({own['score_low']:.0f} to {own['score_high']:.0f})",
        "Against full": f"{own['difference']:+.0f} ± {(own['difference_high'] - own['difference_low']) / 2:.0f}",
        "Loss": f"{own['answer_loss']:.2f}",
        "Divergence": f"{own['divergence']:.3f}",
        "On the device": share("kv", "index"),
        "On the host": share("host", "host_index"),
        "MB moved a step": f"{own['bytes_moved_per_step'] / 1e6:.2f}" if own["bytes_moved_per_step"] else "",
    }


@torch.inference_mode()
def indexes(runs: Runs) -> pd.DataFrame:
    """Recall of the best keys and then the share scanned, for queries that come after those that built the graph."""
    layers, rows = read_prose(Retrieval(), KEYS + QUERIES).layers[2::5], []
    pairs = [
        (keys[16 : KEYS - 64], group)
        for layer in layers
        for keys, group in zip(layer.keys, layer.queries.chunk(len(layer.keys)), strict=True)
    ]
    for kind in ("graph", "hnsw", "ivf"):
        built, row = (
            [Retrieval(index=kind).index_for(keys, group[:, :KEYS]) for keys, group in pairs],
            {"Index": f"`{kind}`"},
        )
        for effort in (1, 2, 4, 8, 16, 32):
            recall = scanned = 0.0
            for index, (keys, group) in zip(built, pairs, strict=True):
                later, index.products = group[:, KEYS:], 0
                best, found = (later @ keys.T).topk(WANTED).indices, index.search(later, WANTED, effort)
                recall += float((best[..., None] == found[..., None, :]).any(-1).float().mean()) / len(pairs)
                scanned += index.products / later[..., 0].numel() / len(keys) / len(pairs)
            row[f"`effort={effort}`" if effort == 1 else str(effort)] = f"{recall:.2f} at {scanned:.0%}"
        rows.append(row)
    return pd.DataFrame(rows)


TABLES: list[Table] = [policies, indexes]
