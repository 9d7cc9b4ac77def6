"""The three inference-time methods."""

import pandas as pd

from tables.runs import Runs, Table, cells, choices, own_table

WAYS = {"Selected": "test/", "Uniform, at an equal window": "baseline/", "At equal tokens": "baseline/equal_tokens_"}


def routing(runs: Runs) -> pd.DataFrame:
    runs.show(result := runs.run("routing/smollm"), "quality", "routing")
    return pd.DataFrame(
        {
            "Rule": f"`{route.rule}`",
            "The large model's share": f"{route.large_share:.0%}",
            "Accuracy": f"{route.accuracy:.0%} ({100 * route.accuracy_low:.0f} to {100 * route.accuracy_high:.0f})",
        }
        for _, route in own_table(result, "routes").sort_values(["rule", "large_share"]).iterrows()
    )


def video(runs: Runs) -> pd.DataFrame:
    rows = choices("task.method", "dynamic_segment", "single_step", "hierarchical")
    results = {label: runs.run("video_qa/events", typed) for label, typed in rows.items()}
    results["`dynamic_segment`, by JSON"] = runs.run("video_qa/events", "task.selector=json task.max_parse_failures=1")
    runs.show(results["`dynamic_segment`"], "timeline", "timeline")

    def described(metrics: dict[str, float], prefix: str) -> str:
        accuracy, low, high = (100 * metrics[f"{prefix}accuracy{end}"] for end in ("", "_low", "_high"))
        return f"{accuracy:.0f}% ({low:.0f} to {high:.0f}); {metrics[f'{prefix}evidence_seen']:.0%}"

    return pd.DataFrame(
        {"Method": label}
        | {way: described(result.metrics, prefix) for way, prefix in WAYS.items()}
        | cells([result], {"Tokens": "test/tokens ,.0f", "Replies that do not parse": "test/parse_failures .0%"})
        for label, result in results.items()
    )


def chains(runs: Runs) -> pd.DataFrame:
    runs.show(runs.run("graph_reasoning/deeper", "task.strategy=dfs"), "scaling", "chains")
    columns = {
        "Greedy: evidence": "test/evidence .0%",
        "Its nodes": "test/chain_nodes .1f",
        "One sample: evidence": "test/evidence_sampled .0%",
        "That of a random search": "baseline/evidence_sampled .0%",
        "Majority of 16": "test/majority .0%",
        "Best of 16": "test/best_of_n .0%",
    }
    rows = choices("task.strategy", "dfs", "path", "shortest")
    return runs.compare("graph_reasoning/deeper", "Trained on", rows, columns, seeds=[0])


TABLES: list[Table] = [routing, video, chains]
