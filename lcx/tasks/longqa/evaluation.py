"""Reading a context once, and putting its questions to the full cache and to a policy at each budget."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.core.options import Auto
from lcx.core.seeds import derive_seed
from lcx.generation.model import LanguageModel
from lcx.generation.thinking import without_thoughts
from lcx.memory.costs import Costs, clock
from lcx.memory.memory import Memory, MixerMemory, PolicyMemory
from lcx.memory.policy import FULL, Policy
from lcx.memory.prefill import prefill
from lcx.memory.storage import added_on_device
from lcx.tasks.longqa.prompts import EncodedQuestion, Prompt

OF_FULL_CACHE = "full"
OF_POLICY = "chosen"
"""The names of two budgets. Any other is named by its share to keep."""

USUAL_BATCH = 8  # questions

Budgets = Mapping[str, Policy]
"""By their names, policies that differ only in their budgets, and so can share what `analyse` finds."""


class BudgetResult(NamedTuple):
    """A prompt's answers and costs at one budget, in plain values for the result cache."""

    name: str
    answers: list[dict[str, Any]]
    costs: dict[str, tuple[float, float]]


@dataclass(frozen=True, kw_only=True)
class PolicyEvaluator:
    """Answers a prompt's questions from the full cache, and under each of the `policies` at each of its budgets."""

    model: LanguageModel
    device: torch.device
    policies: Sequence[Budgets]
    with_full_cache: bool
    keeps_own_states: bool
    """Whether some mixer holds other than keys and values."""
    batch_size: int | Auto
    temperature: float
    seed: int

    @torch.inference_mode()
    def evaluate(self, prompt: Prompt) -> list[BudgetResult]:
        """The results of the full cache, and then of each budget."""
        done = []
        references: dict[int, Tensor] = {}
        for name, memory, costs in self._memories(prompt):
            answers = []
            for places in self._batches(prompt, memory):
                asks = [prompt.asks[place] for place in places]
                asked, logits = self._feed_questions(asks, memory)
                chances = self._ideal_log_probabilities(asks, memory, asked, logits, costs)
                replies = self._replies(asks, prompt, asked, logits, costs)
                costs.add("cost/question_bytes", _added_bytes(asked, memory), len(asks))
                for place, ask, log_p, reply in zip(places, asks, chances, replies, strict=True):
                    if name == OF_FULL_CACHE:
                        references[place] = log_p
                    answers.append({"reply": reply} | self._losses(ask, log_p, references.get(place)))
                del asked  # before the next batch makes its copies
            costs.add_held(memory)
            done.append(BudgetResult(name, answers, costs))
            del memory  # before the next is made
        return done

    @torch.inference_mode()
    def replies(self, prompt: Prompt) -> list[str]:
        """The replies from the first memory alone."""
        memories = self._memories(prompt)
        _, memory, costs = next(memories)
        del memories  # and the full cache with it
        replies = []
        for places in self._batches(prompt, memory):
            asks = [prompt.asks[place] for place in places]
            replies += self._replies(asks, prompt, *self._feed_questions(asks, memory), costs)
        return replies

    def _memories(self, prompt: Prompt) -> Iterator[tuple[str, Memory, Costs]]:
        """All share one prefill, except those that compress as they read."""
        tokens = self._tensor(prompt.shared)
        options: Any = {"room": prompt.room, "protected": prompt.protected, "prompt_format": prompt.prompt_format}
        costs = Costs()
        if self.keeps_own_states and not self.policies:
            with costs.prefilling(len(tokens)):
                full = MixerMemory.after(self.model, tokens, prompt.room)
            yield OF_FULL_CACHE, full, costs
            return
        at_once = [budgets for budgets in self.policies if len(_first(budgets).part_ends(len(tokens))) == 1]
        if at_once or self.with_full_cache:
            yield from self._from_one_prefill(tokens, at_once, options)
        for budgets in (budgets for budgets in self.policies if budgets not in at_once):
            for name, policy in budgets.items():
                costs = Costs()
                yield name, policy.read(self.model, tokens, costs, **options), costs

    def _from_one_prefill(
        self, tokens: Tensor, policies: Sequence[Budgets], options: Mapping[str, Any]
    ) -> Iterator[tuple[str, Memory, Costs]]:
        costs = Costs()
        queries = max((_first(budgets).queries_needed(len(tokens)) for budgets in policies), default=0)
        with costs.prefilling(len(tokens)):
            read = prefill(self.model, tokens, queries=queries, **options)
        if self.with_full_cache:
            yield OF_FULL_CACHE, FULL.compress(read), Costs(costs)
        for budgets in policies:
            began = clock()
            analyses = _first(budgets).analyse(read)
            analysis_seconds = clock() - began
            for name, policy in budgets.items():
                with (own := Costs(costs)).compressing(already=analysis_seconds):
                    memory = policy.compress(read, analyses)
                yield name, memory, own
                del memory

    def _batches(self, prompt: Prompt, memory: Memory) -> list[range]:
        """The places of the questions in each batch."""
        count = len(prompt.asks)
        size = _affordable_batch(memory) if self.batch_size == "auto" else self.batch_size
        return [range(start, min(start + size, count)) for start in range(0, count, size)]

    def _feed_questions(self, asks: Sequence[EncodedQuestion], memory: Memory) -> tuple[list[Memory], list[Tensor]]:
        asked = [memory.fork() for _ in asks]
        return asked, memory.feed_batch(asked, [self._tensor(ask.tail) for ask in asks], is_question=True)

    def _ideal_log_probabilities(
        self, asks: Sequence[EncodedQuestion], memory: Memory, asked: Sequence[Memory], logits: Sequence[Tensor],
        costs: Costs,
    ) -> list[Tensor]:  # fmt: skip
        """For each question, [tokens of its ideal reply, vocabulary]. A second fork of the context reads that reply."""
        rows = [row for row, ask in enumerate(asks) if len(ask.ideal) > 1]
        forks = [asked[row].fork() for row in rows]
        ideals = [self._tensor(asks[row].ideal[:-1]) for row in rows]
        later = dict(zip(rows, memory.feed_batch(forks, ideals, max(map(len, ideals), default=1)), strict=True))
        costs.add("cost/scoring_bytes", _added_bytes(forks, memory, *asked), len(asks))
        wholes = [torch.cat([own, later[row]]) if row in later else own for row, own in enumerate(logits)]
        return [
            whole[: len(ask.ideal)].to(torch.promote_types(whole.dtype, torch.float32)).log_softmax(-1)
            for whole, ask in zip(wholes, asks, strict=True)
        ]

    def _losses(self, ask: EncodedQuestion, log_p: Tensor, reference: Tensor | None) -> dict[str, float]:
        losses = {"loss": F.nll_loss(log_p, self._tensor(ask.ideal), reduction="sum").item()}
        if reference is not None:
            losses["divergence"] = F.kl_div(log_p, reference, reduction="sum", log_target=True).item()
        return losses | {"tokens": len(ask.ideal)}

    def _replies(
        self, asks: Sequence[EncodedQuestion], prompt: Prompt, asked: Sequence[Memory], logits: Sequence[Tensor],
        costs: Costs,
    ) -> list[str]:  # fmt: skip
        seeds = (derive_seed(self.seed, "reply", ask.question.text, len(prompt.shared)) for ask in asks)
        generators = [torch.Generator(self.device).manual_seed(seed) if self.temperature else None for seed in seeds]
        limits = [ask.new_tokens for ask in asks]
        form = prompt.prompt_format
        began = clock()
        moved = asked[0].bytes_moved
        written = asked[0].generate_batch(asked, logits, limits, self.temperature, form.end_tokens, generators)
        if steps := sum(min(len(reply), limit - 1) for reply, limit in zip(written, limits, strict=True)):
            costs.add_decoding(steps, clock() - began, asked[0].bytes_moved - moved)
        return [without_thoughts(form.decode(reply)) for reply in written]

    def _tensor(self, tokens: list[int]) -> Tensor:
        return torch.tensor(tokens, dtype=torch.int64, device=self.device)


def _first(budgets: Budgets) -> Policy:
    return next(iter(budgets.values()))


def _added_bytes(forks: Sequence[Memory], *others: Memory) -> int:
    """What the forks hold on the device, beyond what they share with the `others`."""
    beside = [part for memory in others for part in memory.storage()]
    return added_on_device((part for memory in forks for part in memory.storage()), beside)


def _affordable_batch(memory: Memory) -> int:
    """As many questions as keep their two copies each within the bytes that the prefill took anyway."""
    if not isinstance(memory, PolicyMemory):
        return 1
    copy = _added_bytes([memory.fork()], memory) + sum(each.nbytes for each in memory.state.values())
    return min(USUAL_BATCH, max(1, memory.peak_bytes // (2 * copy))) if copy else USUAL_BATCH
