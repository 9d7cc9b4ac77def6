"""Choosing one order of the demonstrations, by HIDO or by one of its baselines."""

import itertools
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from scipy.special import logsumexp

from lcx.core.data import Progress
from lcx.core.seeds import derive_seed
from lcx.data.labelled.spec import Examples, Texts
from lcx.tasks.icl import scores
from lcx.tasks.icl.evaluation import NoProbeError, ProbeLabel, PromptEvaluator
from lcx.tasks.icl.hido import Hido, Order
from lcx.tasks.icl.prompts import Blocks

log = logging.getLogger(__name__)

SCORED = ("hido", *scores.BASELINES)
Prior = Literal["mean", "blank"]
ProbesEvery = Literal["round", "step"]


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """The task's options of the same names."""

    hido: Hido
    clusters: int
    clustering: str
    probes: int
    probe_source: str
    probe_label: ProbeLabel
    probes_every: ProbesEvery
    temperature: float
    prior: Prior
    tau: float
    epvi: scores.Expectation


class OrderSearch:
    """Scores orders of the demonstrations on probes. The baselines score as many random orders as HIDO may score.

    Args:
        options: How to search.
        evaluator: It runs the model.
        shown: The demonstrations, whose places an order lists.
        pool: The training rows from which `probe_source=training` draws.
        seed: The run's.

    Attributes:
        scored: The orders that have been scored. One that is met again on the same probes counts once.
        labelled_probes: The probes that were drawn from `pool`, with their labels.
    """

    def __init__(
        self, options: SearchOptions, evaluator: PromptEvaluator, shown: Examples, pool: Texts, seed: int
    ) -> None:
        self.options = options
        self.evaluator = evaluator
        self.shown = shown
        self.pool = pool
        self.seed = seed
        self.scored = 0
        self.labelled_probes: dict[str, int] = {}

    def choose(self, method: str, find_clusters: Callable[[], list[int]], progress: Progress) -> Order:
        """The order that `method` finds. `find_clusters` gives each demonstration's cluster."""
        options = self.options
        hido = options.hido
        budget = max(1, hido.budget(options.clusters, same_probes=options.probes_every == "round"))
        steps = itertools.count()
        probes: dict[int, Examples] = {}
        known: dict[tuple[int, Order], float] = {}

        def rank(round_: int, writers: Sequence[Order], orders: Sequence[Order]) -> list[float]:
            batch = round_ if options.probes_every == "round" else next(steps)
            if batch not in probes:
                probes[batch] = self._probes(writers, batch)
            for order in orders:
                if (batch, order) not in known:
                    progress("searching", self.scored, budget)
                    known[batch, order] = self.score(method, order, probes[batch])
                    self.scored += 1
            found = [known[batch, order] for order in orders]
            log.info("Of %d orders, the first scores %.4f, and the best %.4f", len(found), found[0], max(found))
            return found

        if method == "hido":
            random = np.random.default_rng(derive_seed(self.seed, "search"))
            return hido.search(self._clustered(find_clusters), rank, random)
        orders = [self.random_order("search", number) for number in range(budget)]
        return orders[0 if method == "random" else int(np.argmax(rank(0, orders[: hido.keep], orders)))]

    def score(self, method: str, order: Order, probes: Examples) -> float:
        """An order's score in bits. Higher is better."""
        options = self.options
        blocks = self.blocks(order)
        log_p = self.evaluator.uncalibrated(blocks, probes.texts)
        if method != "hido":
            return scores.BASELINES[method](log_p)
        if options.prior == "blank":
            log_prior = self.evaluator.blank_answer(blocks)
        else:
            log_prior = logsumexp(log_p, 0) - math.log(len(log_p))
        return scores.icd_ovi(log_p, log_prior, np.array(probes.labels), options.tau, options.epvi)

    def all_scores(self, order: Order) -> dict[str, float]:
        """Each method's score of an order, on probes that do not depend on the run's own method."""
        writers = [self.random_order("test", each + 1) for each in range(self.options.hido.keep)]
        try:
            probes = self._probes(writers, "test")
        except NoProbeError:  # the accuracy does not need them
            return dict.fromkeys(SCORED, math.nan)
        return {method: self.score(method, order, probes) for method in SCORED}

    def blocks(self, order: Order) -> Blocks:
        return [[(self.shown.texts[at], self.shown.labels[at]) for at in block] for block in order]

    def random_order(self, purpose: str, number: int) -> Order:
        random = np.random.default_rng(derive_seed(self.seed, purpose, number))
        return (tuple(random.permutation(len(self.shown.texts)).tolist()),)

    def _clustered(self, find_clusters: Callable[[], list[int]]) -> Order:
        """The order to start from: the clusters, each shuffled."""
        (order,) = self.random_order("start", 0)
        if self.options.clusters == 1:
            return (order,)
        found = find_clusters()
        if self.options.clustering == "random":
            found = np.random.default_rng(derive_seed(self.seed, "clusters")).permutation(found).tolist()
        return tuple(tuple(at for at in order if found[at] == each) for each in sorted(set(found)))

    def _probes(self, writers: Sequence[Order], batch: int | str) -> Examples:
        options = self.options
        seed = derive_seed(self.seed, "probes", batch)
        if options.probe_source == "written":
            prompts = list(map(self.blocks, writers))
            return self.evaluator.write_probes(prompts, options.probes, options.temperature, options.probe_label, seed)
        shuffled = torch.randperm(len(self.pool), generator=torch.Generator().manual_seed(seed))
        probes = self.pool[shuffled[: options.probes]]
        self.labelled_probes.update(zip(*probes, strict=True))
        return probes
