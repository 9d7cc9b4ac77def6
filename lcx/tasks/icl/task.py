"""The task of ordering demonstrations."""

import itertools
import json
import logging
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from torch import Tensor

from lcx.core.data import Data, Progress, SplitName
from lcx.core.errors import UserError
from lcx.core.metrics import POLICY_COSTS
from lcx.core.mixer import Context
from lcx.core.options import Count, ForFit, ForPredict, NameOrFolder, Positive, Share
from lcx.core.result_cache import ResultCache
from lcx.core.scorer import Scorer
from lcx.core.seeds import derive_seed
from lcx.core.task import Task
from lcx.data.labelled.prediction import labelled_rows
from lcx.data.labelled.spec import Examples, LabelledSpec, Texts, Unlabelled
from lcx.memory.policy import Policy
from lcx.models.pretrained import Pretrained
from lcx.models.pretrained.embedder import Embedder, load_embedder
from lcx.models.pretrained.hub import Source
from lcx.tasks.icl import scores
from lcx.tasks.icl.clusters import cluster
from lcx.tasks.icl.evaluation import NoProbeError, OrderEvaluator
from lcx.tasks.icl.hido import Hido, Order
from lcx.tasks.icl.items import OrderSplit
from lcx.tasks.icl.prompts import Prompter
from lcx.tasks.icl.scoring import OrderResult, OrderScorer

log = logging.getLogger(__name__)

SCORED = ("hido", *scores.BASELINES)
COUNTS = ("orders_scored", "probes_written", "probes_dropped")
AT_ONCE = 1024
"""The texts that `predict` tokenises together."""


class Ordering(Task[Pretrained, Texts, OrderSplit, Unlabelled]):
    """Choose one order of the demonstrations for all queries, with no training and no held-out text.

    The baselines score as many random orders as HIDO would score with the same settings, all on one set of probes.
    """

    monitor = "val/accuracy"
    directions = OrderScorer.directions
    costs: tuple[str, ...] = ("train_seconds", "prompt_tokens", "orders_scored", "eval_seconds")
    headline = ("accuracy", "accuracy_low", "accuracy_high", "log_loss")
    prediction_suffixes = (".csv", ".jsonl")
    artifact_names = ("order.json", "prompt.txt")

    chosen: Tensor
    """The demonstrations' numbers in the chosen order, and below them the block that each stands in."""
    counts: Tensor

    def __init__(
        self,
        *,
        model: Pretrained,
        spec: LabelledSpec,
        seed: int,
        device: str,
        memory: Policy | None,
        cache: ResultCache,
        progress: Progress,
        method: ForFit[Literal["hido", "random", "global_entropy", "local_entropy", "pdo"]],
        random_orders: Annotated[int, Field(ge=2)],
        clusters: ForFit[Annotated[int, Field(ge=1, le=5)]],
        clustering: ForFit[Literal["kmeans", "random"]],
        embedder: ForFit[NameOrFolder],
        rounds: ForFit[Count],
        candidates: ForFit[Count],
        keep: ForFit[Count],
        shuffled_share: ForFit[Share],
        search_within: ForFit[bool],
        search_between: ForFit[bool],
        probes: ForFit[Count],
        temperature: ForFit[Positive],
        tau: ForFit[Annotated[float, Field(ge=-math.inf)]],
        epvi: ForFit[scores.Expectation],
        pack: ForPredict[Count],
    ) -> None:
        super().__init__(model.requires_grad_(False).eval())
        self.spec = spec
        self.seed = seed
        self.method = method
        self.pack = pack
        self.search_device = device
        self.policy = memory
        if memory:
            self.costs = POLICY_COSTS
        self.cache = cache
        self.progress = progress
        self.clusters = clusters
        self.clustering = clustering
        self.embedder = embedder
        self.probes = probes
        self.probe_source = spec.probe_source
        self.temperature = temperature
        self.tau = tau
        self.epvi = epvi
        self.random_orders = random_orders
        if keep > candidates:
            raise UserError(f"task.keep={keep} leaves no new order among task.candidates={candidates}. Lower it.")
        self.hido = Hido(
            rounds=rounds, candidates=candidates, keep=keep, shuffled_share=shuffled_share,
            within=search_within, between=search_between,
        )  # fmt: skip
        self.prompter = Prompter(model.tokenizer, spec.template, spec.words, model.chat_template)
        self.register_buffer("chosen", torch.zeros(2, len(spec.texts), dtype=torch.int64))
        self.register_buffer("counts", torch.zeros(len(COUNTS), dtype=torch.int64))

    @property
    def order(self) -> Order:
        numbers, blocks = self.chosen
        return tuple(tuple(numbers[blocks == block].tolist()) for block in blocks.unique())

    @cached_property
    def embed(self) -> Embedder:
        return load_embedder(self.embedder, "task.embedder")

    @property
    def source_hashes(self) -> dict[str, str]:
        """The identity of the embedder's files, where the search clusters by them."""
        has_embedder = self.method == "hido" and self.clusters > 1 and self.embedder != "tfidf"
        return Source("task.embedder", self.embedder).hashes("embedder") if has_embedder else {}

    def prepare(self, data: Data[LabelledSpec, Texts], names: Sequence[SplitName]) -> None:
        texts = [text for name in names if name != "train" for text in data.items(name).examples.texts]
        if self.probe_source == "training":
            if not (pool := data.items("train").examples.texts):
                raise UserError("task.probe_source=training needs texts beside the demonstrations. Lower task.shots.")
            texts += pool
        self._evaluator().require_room(texts + self.spec.texts)  # a written probe is as long as a demonstration
        self.prompter.prompt([[("", 0)]], ["", *texts[:AT_ONCE]])  # which refuses a template that does not suit them
        if "train" in names and self.method == "hido" and self.clusters > 1:
            self.embed  # noqa: B018  (it may have to be downloaded)

    def items(self, data: Data[LabelledSpec, Texts], name: SplitName) -> Texts | OrderSplit:
        texts = data.items(name)
        pool = data.items("train")
        return pool if name == "train" else OrderSplit(texts, self.random_orders * (name == "test"), pool)

    def fit(self, train: Texts) -> int:
        self.to(self.search_device)
        evaluator = self._evaluator()
        steps = itertools.count()
        scored = 0
        budget = max(1, self.hido.budget(self.clusters))

        def rank(writers: Sequence[Order], orders: Sequence[Order]) -> list[float]:
            nonlocal scored
            probes = self._probes(evaluator, writers, train, next(steps))
            found = []
            for order in orders:
                self.progress("searching", scored, budget)
                found.append(self._score(evaluator, self.method, order, probes))
                scored += 1
            log.info(
                "%d orders on %d probes: %.4f, and at best %.4f", len(found), len(probes.texts), found[0], max(found)
            )
            return found

        if self.method == "hido":
            order = self.hido.search(self._clustered(), rank, np.random.default_rng(derive_seed(self.seed, "search")))
        else:
            orders = [self._random_order("search", number) for number in range(budget)]
            order = orders[0 if self.method == "random" else int(np.argmax(rank(orders[: self.hido.keep], orders)))]
        self.chosen.copy_(torch.tensor([(at, place) for place, block in enumerate(order) for at in block]).T)
        self.counts.copy_(torch.tensor([scored, evaluator.probes_begun, evaluator.probes_dropped]))
        return len(self.spec.texts)

    def forward(self, batch: tuple[list[int], OrderSplit], ctx: Context) -> list[OrderResult]:
        numbers, split = batch
        evaluator = self._evaluator()
        results = []
        for number in numbers:
            order = self._random_order("test", number) if number else self.order
            found = self._all_scores(evaluator, order, split.pool) if number else {}
            results.append(OrderResult(self._answers(evaluator, order, split.examples.texts, ctx), found))
        return results

    def scorer(self, name: SplitName, split: OrderSplit) -> Scorer:
        costs = dict(zip(COUNTS, self.counts.tolist(), strict=True)) | {"prompt_tokens": len(self._prompt()[1])}
        if self.policy is None:  # a policy measures its own
            costs["device_bytes"] = self._evaluator().full_cache_bytes(self.order, split.examples.texts)
        return OrderScorer(name, split, self.spec, self.method, costs)

    def artifacts(self) -> dict[str, str]:
        text, tokens = self._prompt()
        spec = self.spec
        template = self.prompter.template
        described = {
            "model": self.model.name,
            "chat_template": self.model.chat_template,
            "method": self.method,
            "order": self.chosen[0].tolist(),
            "demonstrations": [
                {"text": spec.texts[at], "label": spec.classes[spec.labels[at]], "cluster": block}
                for at, block in self.chosen.T.tolist()
            ],
            "before_query": template.before,
            "after_query": template.ask,
            "label_words": dict(zip(spec.classes, self.prompter.words, strict=True)),
            "prompt_tokens": tokens,
        }
        return {"order.json": json.dumps(described, indent=2, ensure_ascii=False) + "\n", "prompt.txt": text}

    def predict(self, inputs: Unlabelled, batch_size: int) -> list[dict[str, Any]]:
        evaluator = self._evaluator()
        if not (texts := list(dict.fromkeys(filter(None, inputs.texts)))):
            raise UserError("The input holds no text to label.")
        evaluator.require_room(texts)
        answers = (
            row
            for at in range(0, len(texts), AT_ONCE)
            for row in self._answers(evaluator, self.order, texts[at : at + AT_ONCE], Context())
        )
        return labelled_rows(inputs, zip(texts, answers, strict=True), self.spec.classes)

    def example_output(self, example_input: pd.DataFrame) -> pd.DataFrame:
        return example_input.assign(prediction="", probability=1.0)

    def _evaluator(self) -> OrderEvaluator:
        return OrderEvaluator(self.model, self.spec, self.prompter, self.cache, self.pack)

    def _answers(self, evaluator: OrderEvaluator, order: Order, texts: Sequence[str], ctx: Context) -> np.ndarray:
        """The log-probabilities, [texts, labels]. A memory policy acts here alone: the search has the full cache."""
        if self.policy is None:
            return evaluator.answers(order, texts)
        log_p, costs = evaluator.answers_from_memory(order, texts, self.policy)
        if ctx.measures is not None:
            ctx.measures.merge(costs)
        return log_p

    def _prompt(self) -> tuple[str, list[int]]:
        text = self.prompter.text([(self.spec.texts[at], self.spec.labels[at]) for at in self.chosen[0].tolist()])
        return text, self.prompter.start + self.prompter.encode(text)

    def _random_order(self, purpose: str, number: int) -> Order:
        random = np.random.default_rng(derive_seed(self.seed, purpose, number))
        return (tuple(random.permutation(len(self.spec.texts)).tolist()),)

    def _clustered(self) -> Order:
        """The order to start from: the clusters, each shuffled."""
        (order,) = self._random_order("start", 0)
        random = np.random.default_rng(derive_seed(self.seed, "clusters"))
        if self.clusters == 1:
            return (order,)
        found = self.cache.get_or_compute(
            "clusters", lambda: cluster(self.embed(self.spec.texts), self.clusters, self.seed)
        )
        found = random.permutation(found).tolist() if self.clustering == "random" else found
        return tuple(tuple(at for at in order if found[at] == each) for each in sorted(set(found)))

    def _probes(self, evaluator: OrderEvaluator, writers: Sequence[Order], pool: Texts, step: int | str) -> Examples:
        seed = derive_seed(self.seed, "probes", step)
        if self.probe_source == "written":
            return evaluator.write_probes(writers, self.probes, self.temperature, seed)
        return pool[torch.randperm(len(pool), generator=torch.Generator().manual_seed(seed))[: self.probes]]

    def _all_scores(self, evaluator: OrderEvaluator, order: Order, pool: Texts) -> dict[str, float]:
        """Each method's score of an order, on probes that do not depend on the run's own method."""
        writers = [self._random_order("test", each + 1) for each in range(self.hido.keep)]
        try:
            probes = self._probes(evaluator, writers, pool, "test")
        except NoProbeError:  # the accuracy does not need them
            return dict.fromkeys(SCORED, math.nan)
        return {method: self._score(evaluator, method, order, probes) for method in SCORED}

    def _score(self, evaluator: OrderEvaluator, method: str, order: Order, probes: Examples) -> float:
        log_p = evaluator.answers(order, probes.texts)
        if method != "hido":
            return scores.BASELINES[method](log_p)
        return scores.icd_ovi(log_p, evaluator.prior(order), np.array(probes.labels), self.tau, self.epvi)
