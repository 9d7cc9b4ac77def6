"""Memory policies at equal bytes on SmolLM2-360M, and a positive control and indexes on SmolLM2-135M."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, cast

import pandas as pd
import torch

from benchmarks.memory import read_prose
from benchmarks.training import build
from lcx import memory
from lcx.core.result_cache import ResultCache
from lcx.memory import Retrieval
from lcx.memory.policy import Policy
from lcx.tasks.longqa.evaluation import OF_FULL_CACHE, Budgets, PolicyEvaluator
from lcx.tasks.longqa.prompts import Prompt
from lcx.tasks.longqa.questions import DocumentSplit
from lcx.tasks.longqa.scoring import AnswerScorer, DocumentResult
from lcx.tasks.longqa.task import LongQuestions, add_results
from tables.runs import Runs, Table

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
THIRD, TENTH = 0.33, 0.1  # of the full cache's bytes
CONTROL_BUDGET = 512  # tokens
KEYS, QUERIES, WANTED = 4096, 128, 32


def _rivals(predictor: str) -> Iterator[Budgets]:
    """Each policy at each budget. Those that evict by one score share it, with and without quantisation."""

    def at(name: str, policy: Policy, *shares: float) -> Budgets:
        return {f"{name}@{share}": policy.with_options(bytes=share) for share in shares}

    yield {
        **at("`kvzip`", memory.KVzip(), THIRD, TENTH),
        **at("`kvzip bits=4`", memory.KVzip(bits=4), TENTH),
    }
    yield at("`quantised`", memory.Quantised(), THIRD)
    yield at("`expected_attention`", memory.ExpectedAttention(), THIRD)
    yield at("`snapkv`", memory.SnapKV(), THIRD)
    yield at("`knorm`", memory.KeyNorm(), THIRD)
    yield at("`random`", memory.Random(), THIRD)
    yield at("`h2o`", memory.H2O(), THIRD)
    yield at("`streaming`", memory.Streaming(), THIRD)
    yield at("`quest`", memory.Quest(), THIRD)
    yield at("`attention_predictor`", memory.AttentionPredictor(predictor=predictor), THIRD)
    yield at("`lrqk`", memory.LRQK(), THIRD)
    yield at("`retrieval index=flat keep=0.1`", Retrieval(index="flat", keep=0.1), TENTH)


def policies(runs: Runs) -> pd.DataFrame:
    predictor = runs.run("traces/quick", f"data.name={MODEL}").run_dir
    budgets = _scored(runs, "longqa/equal_bytes", list(_rivals(str(predictor))))
    full = budgets.loc[OF_FULL_CACHE].to_dict()
    rows = [{"Policy": "`full`", "`bytes`": ""} | _scores(full) | _bytes(full, full) | {"Against full": ""}]
    for share in (THIRD, TENTH):
        for name in (name for name in budgets.index if name.endswith(f"@{share}")):
            own = budgets.loc[name].to_dict()
            rows.append({"Policy": name.partition("@")[0], "`bytes`": str(share)} | _scores(own) | _bytes(own, full))
    return pd.DataFrame(rows)


def copying(runs: Runs) -> pd.DataFrame:
    """AttentionPredictor's positive control, beside a policy that cannot follow attention along the passage."""
    forecasting = partial(memory.AttentionPredictor, tokens=CONTROL_BUDGET)
    predictor = str(runs.run("traces/quick").run_dir)
    rivals = {
        "`attention_predictor`": forecasting(predictor=predictor),
        "With `selector=previous`": forecasting(selector="previous"),
        "With `selector=average history=64`": forecasting(selector="average", history=64),
        "`snapkv`": memory.SnapKV(tokens=CONTROL_BUDGET),
    }
    budgets = _scored(runs, "longqa/control_attention_predictor", [{name: each} for name, each in rivals.items()])
    rows = [{"Policy": "`full`"} | _scores(budgets.loc[OF_FULL_CACHE].to_dict()) | {"Against full": ""}]
    return pd.DataFrame(rows + [{"Policy": name} | _scores(budgets.loc[name].to_dict()) for name in rivals])


def _scored(runs: Runs, experiment: str, rivals: list[Budgets]) -> pd.DataFrame:
    """A row for each budget. All share each context's prefill, which separate runs could not."""
    job = build(f"+experiment={experiment}", "trainer.accelerator=cpu")
    task = cast(LongQuestions, job.task)
    evaluator = PolicyEvaluator(
        model=task.model, device=torch.device("cpu"), policies=rivals, with_full_cache=True, keeps_own_states=False,
        batch_size=8, temperature=0, seed=0,
    )  # fmt: skip
    (folder := runs.folder / experiment).mkdir(parents=True, exist_ok=True)
    cache = ResultCache(folder / "answers.jsonl")
    scorer = AnswerScorer("test", "", saw_question=False)
    for done, document in enumerate(cast(DocumentSplit, job.items("test")), 1):
        (prompt,) = task.prompter.prompts(document)
        result = DocumentResult({}, {})
        add_results(result, document, prompt, _evaluated(evaluator, prompt, cache))
        scorer.add(None, [result])
        print(f"{experiment}: context {done} is done", flush=True)
    return scorer.budgets().set_index("budget")


def _evaluated(evaluator: PolicyEvaluator, prompt: Prompt, cache: ResultCache) -> Iterator[Any]:
    """Each budget's result. The policies are run from the first whose result is missing, so a new one can join last."""
    fresh: dict[str, Any] = {}

    def compute(name: str, place: int) -> Any:
        if name not in fresh:
            remaining = replace(evaluator, policies=evaluator.policies[place:])
            fresh.update((result.name, result) for result in remaining.evaluate(prompt))
        return fresh[name]

    yield cache.get_or_compute([prompt.shared, OF_FULL_CACHE], partial(compute, OF_FULL_CACHE, 0))
    for place, budgets in enumerate(evaluator.policies):
        for name in budgets:
            yield cache.get_or_compute([prompt.shared, name], partial(compute, name, place))


def _scores(own: dict) -> dict[str, str]:
    return {
        "Score": f"{own['score']:.0f} ({own['score_low']:.0f} to {own['score_high']:.0f})",
        "Against full": f"{own['difference']:+.0f} ± {(own['difference_high'] - own['difference_low']) / 2:.0f}",
        "Loss": f"{own['answer_loss']:.2f}",
        "Divergence": f"{own['divergence']:.3f}",
    }


def _bytes(own: dict, full: dict) -> dict[str, str]:
    def share(*parts: str) -> str:
        return f"{total / full['kv_bytes']:.0%}" if (total := sum(own[f"{part}_bytes"] for part in parts)) else ""

    return {
        "On the device": share("device"),
        "A question adds": share("question"),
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


TABLES: list[Table] = [policies, copying, indexes]
