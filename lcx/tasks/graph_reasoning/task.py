"""The task of deciding which target a start is connected to, with a chain of thought."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from lcx.core.data import Data, SplitName
from lcx.core.mixer import Context
from lcx.core.options import Count, ForPredict, Positive
from lcx.core.scorer import Scorer
from lcx.core.seeds import derive_seed
from lcx.core.task import Task
from lcx.core.transfer import upload
from lcx.generation.batched import Request, generate_batched
from lcx.generation.model import PretrainedModel, require_fits
from lcx.models.random_search import RandomSearch
from lcx.tasks.graph_reasoning.notation import Notation, Prose, Reply, Symbols
from lcx.tasks.graph_reasoning.scoring import Attempt, ChainScorer, random_searches
from lcx.tasks.graph_reasoning.sources import Example, Examples, GraphSpec
from lcx.training.sampling import Loader

IGNORED = -100


class GraphReasoning(Task[nn.Module, Examples]):
    """Sequential against parallel scaling, after Mirtaheri et al., "Let Me Think!" (arXiv 2505.21825).

    Departures: the model is lcx's decoder where the paper has a Mistral, and a chain that outruns its budget guesses.
    """

    monitor = "val/loss"
    fastest_format = "bfloat16"
    directions = ChainScorer.directions
    costs = ("train_seconds", "peak_memory_bytes", "eval_seconds", "parameters", "bytes_sent")
    baseline_name = "a random search with the same budget"
    prediction_suffixes = (".jsonl", ".csv")

    def __init__(
        self,
        *,
        model: nn.Module,
        spec: GraphSpec,
        seed: int,
        budget: ForPredict[Count | None],
        chains: Count,
        temperature: Positive,
        pack: ForPredict[Count],
    ) -> None:
        super().__init__(model)
        self.spec = spec
        self.seed = seed
        self.chosen_budget = budget
        self.chains = chains
        self.temperature = temperature
        self.pack = pack
        self.searches = isinstance(model, RandomSearch)
        self.headline = ("evidence", "decision", "majority", "best_of_n", *["loss"] * (not self.searches))

    @property
    def budget(self) -> int:
        return self.chosen_budget or self.spec.longest_chain

    @cached_property
    def notation(self) -> Notation:
        if isinstance(self.model, PretrainedModel):
            return Prose(self.model.tokenizer, self.spec.shots)
        return Symbols(self.spec.commas)

    def prepare(self, data: Data[GraphSpec, Examples], names: Sequence[SplitName]) -> None:
        if isinstance(self.model, PretrainedModel):
            (example,) = data.items("val")[torch.tensor([0])]
            needed = len(self.notation.prompt(example.puzzle)) + self._max_new_tokens
            remedy = "Lower task.shots or task.budget, or choose a smaller graph."
            require_fits(self.model, needed, "A puzzle with its chain", remedy)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        """A batch holds no tensor, and Lightning would look for one in every edge."""
        return batch

    def loss(self, batch: Sequence[Example], ctx: Context) -> Tensor:
        total = tokens = torch.zeros((), device=self.device)
        for size in sorted({len(each.puzzle.edges) for each in batch}):  # so that easy puzzles are not padded
            alike = [each for each in batch if len(each.puzzle.edges) == size]
            losses, is_scored = self._losses(alike, own := ctx.fresh())
            total = total + losses.sum()
            tokens = tokens + is_scored.sum()
            for name, auxiliary in own.losses.items():
                ctx.add_loss(name, auxiliary * len(alike) / len(batch))
        return total / tokens

    def forward(self, batch: Sequence[Example], ctx: Context) -> list[Attempt]:
        sampled = 0 if self.is_fitting else self.chains  # they wait for the chosen weights
        replies = self._replies(batch, sampled)
        if self.searches:
            return [Attempt(each, []) for each in replies]
        rows = zip(replies, *self._losses(batch, ctx), strict=True)
        return [Attempt(each, losses[is_scored].tolist()) for each, losses, is_scored in rows]

    def scorer(self, name: SplitName, split: Examples) -> Scorer:
        return ChainScorer(name, self.spec, self.budget)

    def predict(self, inputs: Examples, batch_size: int) -> list[dict[str, Any]]:
        self.spec = inputs.source.spec  # its graphs may be larger than those of training
        rows = []
        for batch in Loader.in_order(inputs, batch_size):
            for (puzzle, *_), (reply,) in zip(batch, self._replies(batch, 0), strict=True):
                evidence = len(reply.chain) <= self.budget and puzzle.is_proved_by(reply.chain)
                rows.append(asdict(puzzle) | reply._asdict() | {"evidence": evidence})
        return rows

    @property
    def _max_new_tokens(self) -> int:
        """A reply's limit. It has room for one node too many, by which a chain shows that it has outrun the budget."""
        return len(self.notation.solution([self.spec.names - 1] * (self.budget + 1), self.spec.names - 1))

    def _replies(self, batch: Sequence[Example], sampled: int) -> list[list[Reply]]:
        if self.searches:
            return [random_searches(example, 1 + sampled, self.seed) for example in batch]
        requests = [
            Request(prompt, self.temperature if chain else 0, derive_seed(self.seed, example.seed, chain))
            for example in batch
            for prompt in [self.notation.prompt(example.puzzle)]
            for chain in range(1 + sampled)
        ]
        written = iter(generate_batched(self.model, requests, self._max_new_tokens, self.notation.is_done, self.pack))
        return [[self.notation.parse(next(written)) for _ in range(1 + sampled)] for _ in batch]

    def _losses(self, batch: Sequence[Example], ctx: Context) -> tuple[Tensor, Tensor]:
        """The losses at each row's last places, and a mask of those that belong to its solution. Padding follows."""
        prompt_of = self.notation.prompt
        solution_of = self.notation.solution
        pairs = [(prompt_of(puzzle), solution_of(chain, puzzle.answer)) for puzzle, chain, _ in batch]
        tokens = pad_sequence([torch.tensor(prompt + solution) for prompt, solution in pairs], batch_first=True)
        first = min(len(prompt) for prompt, _ in pairs)
        targets = [torch.tensor([IGNORED] * (len(prompt) - first) + solution) for prompt, solution in pairs]
        padded = upload(pad_sequence(targets, batch_first=True, padding_value=IGNORED), self.device)
        logits = self.model(upload(tokens[:, :-1], self.device), ctx, padded.shape[1])
        losses = F.cross_entropy(logits.flatten(0, 1), padded.flatten(), ignore_index=IGNORED, reduction="none")
        return losses.view_as(padded), padded != IGNORED
