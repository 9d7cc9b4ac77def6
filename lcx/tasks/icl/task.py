"""The task of classifying texts from labelled examples."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from scipy.special import log_softmax
from torch import nn

from lcx.core.data import Data, Progress, SplitName
from lcx.core.errors import UserError
from lcx.core.metrics import POLICY_COSTS
from lcx.core.mixer import Context
from lcx.core.options import Count, ForFit, ForPredict, NameOrFolder, Natural, Positive, Share
from lcx.core.result_cache import ResultCache
from lcx.core.scorer import Scorer
from lcx.core.task import Task
from lcx.data.labelled.prediction import labelled_rows
from lcx.data.labelled.spec import Examples, LabelledSpec, Texts, Unlabelled
from lcx.memory.policy import Policy
from lcx.models.planted_order import PlantedOrder
from lcx.models.pretrained import Pretrained
from lcx.models.pretrained.embedder import TFIDF, Embedder, load_embedder
from lcx.models.pretrained.hub import Source
from lcx.tasks.icl import describe, scores
from lcx.tasks.icl.auto import Family, Selection
from lcx.tasks.icl.baselines import CheapFit, fit_cheap
from lcx.tasks.icl.budget import TimeBudget
from lcx.tasks.icl.calibration import Calibration
from lcx.tasks.icl.classifier import Answers
from lcx.tasks.icl.clusters import cluster
from lcx.tasks.icl.evaluation import ProbeLabel, PromptEvaluator
from lcx.tasks.icl.fitted import CHEAP, Choice, Fitted, Prompted
from lcx.tasks.icl.hido import Hido
from lcx.tasks.icl.items import OrderSplit
from lcx.tasks.icl.prompts import Blocks, Prompter
from lcx.tasks.icl.reader import LanguageModelReader, PlantedReader
from lcx.tasks.icl.rows import divide, joined, taken
from lcx.tasks.icl.scoring import OrderResult, OrderScorer
from lcx.tasks.icl.search import OrderSearch, Prior, ProbesEvery, SearchOptions

AT_ONCE = 1024
"""The texts that `predict` tokenises together."""

Method = Literal["auto", "hido", "random", "global_entropy", "local_entropy", "pdo"]


class Ordering(Task[Pretrained | PlantedOrder | nn.Identity, Texts, OrderSplit, Unlabelled]):
    """Classify texts with the best classifier that validation finds, or with one prompt whose order is searched for.

    Either way, TF-IDF and sentence embeddings are fitted to the same labelled rows.
    docs/guides/classification.md and docs/explanations/hido.md explain the options.
    """

    monitor = "val/accuracy"
    directions = OrderScorer.directions
    costs: tuple[str, ...] = ("train_seconds", "prompt_tokens", "labels", "orders_scored", "eval_seconds")
    headline = ("accuracy", "accuracy_low", "accuracy_high", "log_loss")
    prediction_suffixes = (".csv", ".jsonl")
    artifact_names = ("order.json", "prompt.txt", "leaderboard.csv")

    def __init__(
        self,
        *,
        model: Pretrained | PlantedOrder | nn.Identity,
        spec: LabelledSpec,
        seed: int,
        device: str,
        memory: Policy | None,
        cache: ResultCache,
        progress: Progress,
        max_time: float | None,
        method: ForFit[Method],
        families: ForFit[Annotated[list[Family], Field(min_length=1)]],
        calibration_rows: ForFit[Natural],
        embedder: ForFit[NameOrFolder],
        random_orders: Natural,
        correlations: bool,
        clusters: ForFit[Annotated[int, Field(ge=1, le=5)]],
        clustering: ForFit[Literal["kmeans", "random"]],
        rounds: ForFit[Count],
        candidates: ForFit[Count],
        keep: ForFit[Count],
        shuffled_share: ForFit[Share],
        search_within: ForFit[bool],
        search_between: ForFit[bool],
        probes: ForFit[Count],
        probe_label: ForFit[ProbeLabel],
        probes_every: ForFit[ProbesEvery],
        temperature: ForFit[Positive],
        prior: ForFit[Prior],
        tau: ForFit[Annotated[float, Field(ge=-math.inf)]],
        epvi: ForFit[scores.Expectation],
        skip_labels: ForPredict[bool],
        pack: ForPredict[Count],
    ) -> None:
        super().__init__(model.requires_grad_(False).eval())
        if isinstance(model, Pretrained):
            model.require_packing("model.name", "icl")
        if keep > candidates:
            raise UserError(f"task.keep={keep} leaves no new order among task.candidates={candidates}. Lower it.")
        if random_orders == 1:
            raise UserError("One random order has no spread. Set task.random_orders to 0, or to 2 or more.")
        if method == "auto" and memory:
            raise UserError(
                "A memory policy compresses one prompt, and task.method=auto may choose a classifier that has none. "
                "Use a run with task.method=random, or with a search such as hido."
            )
        if method == "auto" and embedder == TFIDF and set(families) <= {"embedding", "typical", "nearest"}:
            raise UserError("These task.families need a sentence encoder. Add tfidf to them, or set task.embedder.")
        if isinstance(model, PlantedOrder) and (method == "auto" or memory):
            raise UserError("model=planted_order only tests a search. Set task.method=hido and memory=full.")
        self.spec = spec
        self.seed = seed
        self.search_device = device
        self.policy = memory
        if memory:
            self.costs = POLICY_COSTS
        self.cache = cache
        self.progress = progress
        self.max_time = max_time
        self.method = method
        self.families = families
        self.calibration_rows = calibration_rows
        self.embedder = embedder
        self.random_orders = 0 if method == "auto" else random_orders
        self.correlations = correlations
        self.skip_labels = skip_labels
        self.pack = pack
        hido = Hido(
            rounds=rounds, candidates=candidates, keep=keep, shuffled_share=shuffled_share,
            within=search_within, between=search_between,
        )  # fmt: skip
        self.search_options = SearchOptions(
            hido=hido, clusters=clusters, clustering=clustering, probes=probes, probe_source=spec.probe_source,
            probe_label=probe_label, probes_every=probes_every, temperature=temperature, prior=prior, tau=tau,
            epvi=epvi,
        )  # fmt: skip
        self.baseline_name = "TF-IDF" if method == "auto" else "the mean over random orders of the same demonstrations"
        self.drawn = Examples(spec.texts, spec.labels)
        self.fitted = Fitted()
        self.fit_seconds: dict[str, float] = {}
        """The cheap classifiers' times, if this process has fitted them."""
        self.val = Examples([], [])
        self.test_texts = 0
        self._evaluators: dict[torch.device, PromptEvaluator] = {}

    @classmethod
    def uses_model(cls, options: Mapping[str, Any]) -> bool:
        return options["method"] != "auto" or not set(options["families"]) <= set(CHEAP)

    @cached_property
    def prompter(self) -> Prompter:
        model = self._language_model
        return Prompter(model.tokenizer, self.spec.template, self.spec.words, model.chat_template)

    @property
    def source_hashes(self) -> dict[str, str]:
        """The identity of the embedder's files."""
        return {} if self.embedder == TFIDF else Source("task.embedder", self.embedder).hashes("embedder")

    def prepare(self, data: Data[LabelledSpec, Texts], names: Sequence[SplitName]) -> None:
        texts = [text for name in names if name != "train" for text in data.items(name).examples.texts]
        if self.method == "auto":
            self.val = data.items("val").examples
            self.test_texts = len(data.items("test")) if "test" in names else 0
        else:
            self._require_room_for_search(data.items("train"), texts)
        if not isinstance(self.model, nn.Identity):
            self.prompter.prompt([[("", 0)]], ["", *texts[:AT_ONCE]])  # which refuses a template that does not suit
        if "train" in names or "test" in names:
            self._embedder  # noqa: B018  (it may have to be downloaded)

    def items(self, data: Data[LabelledSpec, Texts], name: SplitName) -> Texts | OrderSplit:
        pool = data.items("train")
        if name == "train":
            return pool
        is_test = name == "test"
        return OrderSplit(data.items(name), pool, self.random_orders * is_test, is_test=is_test)

    def fit(self, train: Texts) -> int:
        self.to(self.search_device)
        rows = joined(self.drawn, train.spare)
        choice, cheap = self._select(rows) if self.method == "auto" else self._search(rows, train)
        embedder_hash = self.source_hashes.get("embedder")
        self.fitted.choice = replace(choice, counts=choice.counts | cheap.counts, embedder_hash=embedder_hash)
        self.fit_seconds = cheap.seconds
        return choice.counts["labels"]

    def forward(self, batch: tuple[list[int], OrderSplit], ctx: Context) -> list[OrderResult]:
        numbers, split = batch
        return [self._random_result(at, split, ctx) if at else self._own_result(split, ctx) for at in numbers]

    def scorer(self, name: SplitName, split: OrderSplit) -> Scorer:
        choice = self.fitted.choice
        tokens = describe.prompt_tokens(choice.prompted, self.prompter) if choice.prompted else 0
        costs = choice.counts | self.fit_seconds | {"prompt_tokens": tokens}
        return OrderScorer(name, split, self.spec, self.method, costs)

    def artifacts(self) -> dict[str, str]:
        if self.method == "auto":
            return {"leaderboard.csv": describe.leaderboard(self.fitted.choice)}
        return describe.prompt_files(self.fitted.choice, self.spec, self.prompter, self._language_model, self.method)

    def notes(self, metrics: Mapping[str, float]) -> list[str]:
        return describe.notes(self.fitted.choice, metrics)

    def predict(self, inputs: Unlabelled, batch_size: int) -> list[dict[str, Any]]:
        if not (texts := list(dict.fromkeys(filter(None, inputs.texts)))):
            raise UserError("The input holds no text to label.")
        if self.method != "auto" and isinstance(reader := self._scoring_evaluator.reader, LanguageModelReader):
            reader.require_room([each for block in self._prompted.prompts[0] for each in block], texts)
        parts = (Answers(self.fitted, texts[at : at + AT_ONCE], self._embed) for at in range(0, len(texts), AT_ONCE))
        log_p = (row for part in parts for row in self._answer(part, Context()).log_p)
        return labelled_rows(inputs, zip(texts, log_p, strict=True), self.spec.classes)

    def example_output(self, example_input: pd.DataFrame) -> pd.DataFrame:
        return example_input.assign(prediction="", probability=1.0)

    def _select(self, rows: Examples) -> tuple[Choice, CheapFit]:
        """The fit of `method=auto`."""
        budget = TimeBudget(self.max_time, self.cache)
        cheap = self._fit_cheap(rows, budget)
        selection = Selection(
            families=self.families,
            rows=rows,
            embeddings=cheap.embeddings,
            shots=len(self.drawn.texts),
            calibration_rows=self.calibration_rows,
            val=self.val,
            answers=Answers(self.fitted, self.val.texts, self._embed),
            test_texts=self.test_texts,
            make_evaluator=self._evaluator,
            budget=budget,
            progress=self.progress,
            seed=self.seed,
        )
        choice, self.fitted.store = selection.choose()
        return choice, cheap

    def _search(self, rows: Examples, train: Texts) -> tuple[Choice, CheapFit]:
        """The fit of the methods that order one prompt."""
        shown, calibrating = divide(rows, len(self.drawn.texts), self.calibration_rows)
        evaluator = self._evaluator()
        search = OrderSearch(self.search_options, evaluator, taken(rows, shown), train, self.seed)

        def find_clusters() -> list[int]:
            return cluster(self._embed(search.shown.texts), self.search_options.clusters, self.seed)

        clusters = partial(self.cache.get_or_compute, ["clusters", shown], find_clusters)
        order = search.choose(self.method, clusters, self.progress)
        blocks = list(map(list, search.blocks(order)))
        calibration_rows = taken(rows, calibrating)
        used = dict(zip(*taken(rows, sorted(shown + calibrating)), strict=True)) | search.labelled_probes
        choice = Choice(
            weights={"prompt": 1.0},
            prompted=Prompted(prompts=[blocks], calibration=evaluator.calibration([blocks], calibration_rows)),
            order=tuple(tuple(shown[at] for at in block) for block in order),
            calibration_rows=calibration_rows,
            counts={
                "labels": len(used),
                "orders_scored": search.scored,
                "probes_written": evaluator.probes_begun,
                "probes_dropped": evaluator.probes_dropped,
            },
        )
        return choice, self._fit_cheap(Examples(list(used), list(used.values())), TimeBudget(None, self.cache))

    def _fit_cheap(self, rows: Examples, budget: TimeBudget) -> CheapFit:
        embed = None if self.embedder == TFIDF else self._embed
        return fit_cheap(self.fitted, rows, len(self.spec.classes), embed, budget, self.progress)

    def _own_result(self, split: OrderSplit, ctx: Context) -> OrderResult:
        answers = Answers(self.fitted, split.examples.texts, self._embed)
        result = self._answer(answers, ctx)
        if self.method != "auto" and self.policy is None:  # a policy measures its own
            held = self._scoring_evaluator.full_cache_bytes(self._prompted.prompts[0], split.examples.texts)
            result = replace(result, device_bytes=held)
        if not split.is_test:
            return result
        if self.fitted.tfidf is None:  # a run of format 1 has saved no baselines
            self._fit_cheap(self.drawn, TimeBudget(None, self.cache))
        names = ["tfidf", "embedding"] if self.fitted.embedding else ["tfidf"]
        return replace(result, cheap={name: answers.cheap(name) for name in names})

    def _random_result(self, number: int, split: OrderSplit, ctx: Context) -> OrderResult:
        evaluator = self._scoring_evaluator
        choice = self.fitted.choice
        shown = taken(self.drawn, sorted(at for block in choice.order for at in block))
        search = OrderSearch(self.search_options, evaluator, shown, split.pool, self.seed)
        order = search.random_order("test", number)
        found = search.all_scores(order) if self.correlations else {}
        blocks = search.blocks(order)
        calibration = evaluator.calibration([blocks], choice.calibration_rows)
        return replace(self._answer_behind(evaluator, blocks, calibration, split.examples.texts, ctx), scores=found)

    def _answer(self, answers: Answers, ctx: Context) -> OrderResult:
        if self.fitted.choice.prompted is None:
            return OrderResult(log_p=log_softmax(answers.cheap_sum(len(self.spec.classes)), 1))
        evaluator = self._scoring_evaluator
        if self.method == "auto":
            return OrderResult(log_p=answers.combined(evaluator, self.prompter))
        prompted = self._prompted
        return self._answer_behind(evaluator, prompted.prompts[0], prompted.calibration, answers.texts, ctx)

    def _answer_behind(
        self, evaluator: PromptEvaluator, blocks: Blocks, calibration: Calibration, texts: Sequence[str], ctx: Context
    ) -> OrderResult:
        """A memory policy acts here alone: the search and the calibration have the full cache."""
        if self.policy is None:
            log_p = evaluator.answers([blocks], texts, np.array(calibration.offsets))
        else:
            log_p, costs = evaluator.answers_from_memory(blocks, texts, self.policy)
            if ctx.measures is not None:
                ctx.measures.merge(costs)
        is_calibrated = bool(self.fitted.choice.calibration_rows.texts)
        return OrderResult(log_p=calibration(log_p), uncalibrated=log_p if is_calibrated else None)

    def _require_room_for_search(self, train: Texts, texts: list[str]) -> None:
        pool = train.examples.texts if self.spec.probe_source == "training" else []
        if self.spec.probe_source == "training" and not pool:
            raise UserError("task.probe_source=training needs texts beside the demonstrations. Lower task.shots.")
        if isinstance(reader := self._reader(), LanguageModelReader):
            # A written probe is as long as a demonstration.
            queries = [*texts, *pool, *train.spare.texts[: self.calibration_rows], *self.drawn.texts]
            reader.require_room(list(zip(*self.drawn, strict=True)), queries)

    @property
    def _prompted(self) -> Prompted:
        assert self.fitted.choice.prompted is not None
        return self.fitted.choice.prompted

    @property
    def _language_model(self) -> Pretrained | PlantedOrder:
        assert not isinstance(self.model, nn.Identity)
        return self.model

    def _reader(self) -> LanguageModelReader | PlantedReader:
        model = self._language_model
        if isinstance(model, PlantedOrder):
            return PlantedReader(model)
        return LanguageModelReader(
            model, self.prompter, length=self.spec.length, pack=self.pack, skip_labels=self.skip_labels
        )

    def _evaluator(self) -> PromptEvaluator:
        return PromptEvaluator(self._reader(), len(self.spec.classes), self.cache)

    @property
    def _scoring_evaluator(self) -> PromptEvaluator:
        """It keeps the prompt's cache from validation to the test, and from one call of `predict` to the next."""
        if self.device not in self._evaluators:
            self._evaluators = {self.device: self._evaluator()}
        return self._evaluators[self.device]

    def _embed(self, texts: Sequence[str]) -> np.ndarray:
        embed = self._embedder
        if self.fitted.choice.embedder_hash not in (None, self._embedder_hash):
            raise UserError(
                f"task.embedder={self.embedder} has changed since this run fitted a classifier to its embeddings. "
                "Restore it, or start a new run."
            )
        return embed(texts)

    @cached_property
    def _embedder(self) -> Embedder:
        return load_embedder(self.embedder, "task.embedder", self.search_device)

    @cached_property
    def _embedder_hash(self) -> str | None:
        return self.source_hashes.get("embedder")
