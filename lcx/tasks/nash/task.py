"""The task of solving the players' games."""

from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lcx.core.data import SplitName
from lcx.core.mixer import Context
from lcx.core.options import Count, ForFit, ForPredict, NonNegative, Share
from lcx.core.scorer import Scorer
from lcx.core.seeds import derive_seed
from lcx.core.task import Task
from lcx.models.random_features import RandomFeatures
from lcx.tasks.nash import process
from lcx.tasks.nash.data import GameBatch, Games, GameSpec, Noised
from lcx.tasks.nash.game import Game
from lcx.tasks.nash.scoring import GameScorer
from lcx.tasks.nash.solutions import Solutions

CHECKS = 40


class MutualGame(Task[RandomFeatures, Games]):
    """Each game is solved exactly at every beta, and also approached by descent. The equilibria are what is scored."""

    monitor = "val/score_error_worst"
    baseline_name = "the same game without mutual learning, at beta=0"
    prediction_suffixes = (".csv",)

    def __init__(
        self,
        *,
        model: RandomFeatures,
        spec: GameSpec,
        seed: int,
        beta: NonNegative,
        betas: ForFit[list[NonNegative]],
        iterations: ForFit[Count],
        rate: ForFit[Share],
        count: ForPredict[Count],
    ) -> None:
        super().__init__(model)
        self.spec = spec
        self.seed = seed
        self.beta = beta
        self.rate = rate
        self.count = count
        by_offset = (f"score_error_worst_at_{offset:g}" for offset in spec.offsets)
        self.headline = ("score_error_worst", *by_offset, "nash_gap_start", "nash_gap_descended", "nash_gap_solved")
        checks = np.unique(np.geomspace(1, iterations, CHECKS).round())
        self.solutions = Solutions(sorted({0, beta, *betas}), [0, *map(int, checks)], model.readout.shape)

    @torch.no_grad()
    def fit(self, train: Games) -> int:
        solutions = self.solutions
        games = []
        for game, classes in train[torch.arange(len(train))]:
            features = [self.model.features(game, points.x, points.time) for points in classes]
            games.append(Game.of(classes, features, solutions.betas))
        every = Game.stack(games)
        solutions.readouts = every.equilibrium()
        solutions.solved_gaps = every.gaps(solutions.readouts).amax(-1)
        solutions.descent = every.descend(self.rate, solutions.checks.tolist())
        self._choose_readout()
        return len(train) * sum(train.counts)

    def forward(self, batch: GameBatch, ctx: Context) -> Tensor:
        """The squared error against the true score, [games, betas, players]."""
        return torch.stack([self._errors(game, classes) for game, classes in batch])

    def scorer(self, name: SplitName, split: Games) -> Scorer:
        return GameScorer(name, self.spec, self.solutions, self.beta)

    @torch.inference_mode()
    def predict(self, inputs: Games, batch_size: int) -> pd.DataFrame:
        """Samples of each class, from the first game at each offset."""
        self._choose_readout()  # `evaluate` may have chosen another beta
        model = self.model.cpu()
        random = torch.Generator().manual_seed(derive_seed(self.seed, "predict"))
        parts = []

        def score(game: int, player: int, x: Tensor, time: Tensor) -> Tensor:
            return model(game, x, time)[player]

        for game in range(0, self.spec.games, self.spec.draws):
            for player in range(self.spec.players):
                x = process.sample(partial(score, game, player), self.count, random)
                parts.append(pd.DataFrame({"offset": self.spec.offset(game), "class": player, "x": x.numpy()}))
        return pd.concat(parts, ignore_index=True)

    def _choose_readout(self) -> None:
        self.model.readout.data.copy_(self.solutions.readouts[:, self.solutions.place(self.beta)])

    def _errors(self, game: int, classes: list[Noised]) -> Tensor:
        errors = []
        for player, (points, mean) in enumerate(zip(classes, self.spec.means(game), strict=True)):
            scores = (
                self.solutions.readouts[game, :, player] @ self.model.features(game, points.x, points.time)[player].T
            )
            errors.append((scores - process.gaussian_score(points.x, points.time, mean, self.spec.deviation)).square())
        return torch.stack(errors, 1).mean(-1)
