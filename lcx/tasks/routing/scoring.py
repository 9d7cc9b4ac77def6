"""Each rule's quality and cost when it writes, and how well it tells the divergent tokens."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import binomtest, rankdata
from sklearn.metrics import roc_auc_score

from lcx.core.data import SplitName
from lcx.core.item_scores import ItemScores
from lcx.core.metrics import Directions
from lcx.core.scorer import Scorer
from lcx.models.pair import Pair
from lcx.tasks.routing import figures
from lcx.tasks.routing.decoding import Answer
from lcx.tasks.routing.items import Batch
from lcx.tasks.routing.labels import Kind
from lcx.tasks.routing.marking import marked, pieces
from lcx.tasks.routing.quality import is_right, overlap
from lcx.tasks.routing.rules import RoutingRules, Setting

BASELINES = {"entropy": "baseline/", **{rule: f"baseline/{rule}_" for rule in ("random", "small", "large")}}
"""How each one's metrics begin."""


class Outcome(NamedTuple):
    """The results for one prompt."""

    chances: np.ndarray
    """The router's probabilities, along the large model's answer."""
    answers: dict[Setting, tuple[Answer, float]]
    """Each setting's answer, with its share of the seconds that its batch took."""


@dataclass(kw_only=True)
class RouteScorer(Scorer[Batch, list[Outcome]]):
    directions: ClassVar[Directions] = {
        "identical": None,
        "neutral": None,
        "divergent": None,
        "threshold": None,
        "routed": None,
        "*large_share": None,
        "*accuracy": "higher",
        "*overlap": "higher",
        "recall": "higher",
        "auc": "higher",
    }

    name: SplitName
    pair: Pair
    rules: RoutingRules
    verifier: str
    calibrates: bool
    label_seconds: float
    tokens: list[pd.DataFrame] = field(default_factory=list)
    answers: list[dict[str, Any]] = field(default_factory=list)

    def add(self, batch: Batch, output: list[Outcome]) -> None:
        for case, (chances, answers) in zip(batch.cases, output, strict=True):
            kind = case.labels.kind.numpy()
            entropy = case.labels.proposals.entropy.double().numpy()
            self.tokens.append(pd.DataFrame({"kind": kind, "router": chances, "entropy": entropy}))
            for setting, (answer, seconds) in answers.items():
                written = pieces(self.pair.tokenizer, answer)
                text = "".join(piece.text for piece in written)
                self.answers.append(
                    setting._asdict()
                    | {"prompt": case.text, "written": marked(written)}
                    | ({"accuracy": is_right(text, case.answer)} if case.answer else {})
                    | {"overlap": overlap(answer.tokens, case.labels.answer.tolist()), "tokens": len(answer.tokens)}
                    | {"by_large": sum(answer.by_large), "large_read": answer.large_read, "seconds": seconds}
                )

    def finish(self) -> dict[str, float]:
        tokens = pd.concat(self.tokens)
        is_divergent = (tokens.kind == Kind.DIVERGENT).to_numpy()
        if self.calibrates:
            self.pair.thresholds.calibrate(tokens.router.to_numpy(), tokens.entropy.to_numpy(), is_divergent)
        own = self.rules.chosen("router")
        prefixes = {"router": f"{self.name}/", **BASELINES}
        metrics = {f"{self.name}/{kind.name.lower()}": (tokens.kind == kind).mean() for kind in Kind}
        metrics |= {f"{self.name}/threshold": own.threshold, "cost/label_seconds": self.label_seconds}
        for setting in (own, self.rules.chosen("entropy"))[: 1 + (self.name == "test")]:
            is_routed = (tokens[setting.rule] >= setting.threshold).to_numpy()
            prefix = prefixes[setting.rule]
            metrics[f"{prefix}routed"] = is_routed.mean()
            if 0 < is_divergent.mean() < 1:
                metrics[f"{prefix}recall"] = is_routed[is_divergent].mean()
                metrics[f"{prefix}auc"] = roc_auc_score(is_divergent, tokens[setting.rule])
        for route in self._routes().query("aim == 'chosen'").to_dict("records") if self.answers else ():
            is_mixed = route["rule"] not in ("small", "large")
            names = ("accuracy", "overlap", *["large_share", "activated_parameters"] * is_mixed)
            metrics |= {prefixes[route["rule"]] + name: route[name] for name in names if name in route}
            if self.name == "test":
                metrics[f"cost/{route['rule']}_seconds_per_token"] = route["seconds_per_token"]
        return {name: float(value) for name, value in metrics.items()}

    def item_scores(self) -> dict[str, ItemScores]:
        """An item is a prompt, since the tokens of one answer depend on each other."""
        tokens = pd.concat(self.tokens)
        prompts = np.repeat(np.arange(len(self.tokens)), [len(each) for each in self.tokens])
        is_divergent = (tokens.kind == Kind.DIVERGENT).to_numpy()
        is_routed = (tokens.router >= self.rules.chosen("router").threshold).to_numpy()
        scores = {"routed": ItemScores(is_routed, groups=prompts)}
        if 0 < is_divergent.mean() < 1:
            scores["recall"] = ItemScores(is_routed, is_divergent, groups=prompts)
            scores["auc"] = ItemScores(_auc_by_token(tokens.router.to_numpy(), is_divergent), groups=prompts)
        if self.answers:
            own = pd.DataFrame(self.answers).query("aim == 'chosen' and rule == 'router'")
            scores |= {name: ItemScores(own[name]) for name in ("accuracy", "overlap") if name in own}
            scores["large_share"] = ItemScores.of_sums(own.by_large, own.tokens)
        return scores

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"routes": self._routes().assign(verifier=self.verifier), "answers": pd.DataFrame(self.answers)}

    def figures(self) -> dict[str, Figure]:
        tokens = pd.concat(self.tokens)
        return {
            "quality": figures.quality(self._routes(), self.verifier),
            "recall": figures.recall(tokens, tokens.kind == Kind.DIVERGENT, self.verifier),
        }

    def _routes(self) -> pd.DataFrame:
        parts = {"small": self.pair.small, "large": self.pair.large, "router": self.pair.router}
        sizes = {name: sum(weight.numel() for weight in part.parameters()) for name, part in parts.items()}
        groups = pd.DataFrame(self.answers).groupby(list(Setting._fields), sort=False, dropna=False)
        return pd.DataFrame(_summary(answers, sizes) for _, answers in groups)


def _auc_by_token(chances: np.ndarray, is_divergent: np.ndarray) -> np.ndarray:
    """Values whose mean is the area under the ROC curve, and varies as that does (DeLong et al., 1988)."""
    ranks = rankdata(chances)
    above = (ranks[is_divergent] - rankdata(chances[is_divergent])) / (~is_divergent).sum()
    below = 1 - (ranks[~is_divergent] - rankdata(chances[~is_divergent])) / is_divergent.sum()
    auc = above.mean()
    values = np.empty(len(chances))
    values[is_divergent] = auc + (above - auc) / is_divergent.mean()
    values[~is_divergent] = auc + (below - auc) / (1 - is_divergent.mean())
    return values


def _summary(answers: pd.DataFrame, sizes: Mapping[str, int]) -> dict[str, Any]:
    """One setting's row. The paper's activated parameters leave out the router, and the proposals that are dropped."""
    row = {name: answers[name].iloc[0] for name in Setting._fields}
    share = answers.by_large.sum() / answers.tokens.sum()
    if "accuracy" in answers:
        low, high = binomtest(int(answers.accuracy.sum()), len(answers)).proportion_ci(method="wilson")
        row |= {"accuracy": answers.accuracy.mean(), "accuracy_low": low, "accuracy_high": high}
    always = sizes["small"] * (row["rule"] != "large") + sizes["router"] * (row["rule"] == "router")
    return row | {
        "overlap": answers.overlap.mean(),
        "large_share": share,
        "activated_parameters": (1 - share) * sizes["small"] + share * sizes["large"],
        "called_parameters": always + share * sizes["large"],
        "tokens": answers.tokens.mean(),
        "large_read": answers.large_read.mean(),
        "seconds_per_token": answers.seconds.sum() / answers.tokens.sum(),
    }
