"""Reading a context once, and putting its questions to the full cache and to the policy at each budget."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.core.seeds import derive_seed
from lcx.generation.model import LanguageModel
from lcx.generation.thinking import without_thoughts
from lcx.memory.costs import Costs, clock
from lcx.memory.memory import Memory, MixerMemory
from lcx.memory.policy import FULL, Policy
from lcx.tasks.longqa.prompts import EncodedQuestion, Prompt

OF_FULL_CACHE = "full"
OF_POLICY = "chosen"
"""The names of two budgets. Any other is named by its share to keep."""


class BudgetResult(NamedTuple):
    """A prompt's answers and costs at one budget, in plain values for the result cache."""

    name: str
    answers: list[dict[str, Any]]
    costs: dict[str, tuple[float, float]]


@dataclass(frozen=True, kw_only=True)
class PolicyEvaluator:
    """Answers a prompt's questions under `policy`, and under the same policy at each `keep` in `curve`."""

    model: LanguageModel
    device: torch.device
    policy: Policy | None
    keeps_own_states: bool
    """Whether some mixer holds other than keys and values."""
    curve: Sequence[float]
    temperature: float
    seed: int

    @torch.inference_mode()
    def evaluate(self, prompt: Prompt) -> list[BudgetResult]:
        """The results of the full cache, and then of the policy at each budget."""
        done = []
        references = list[Tensor]()
        for name, memory, costs in self._memories(prompt):
            answers = []
            for place, ask in enumerate(prompt.asks):
                asked, logits = self._feed_question(ask, memory)
                log_p = self._ideal_log_probabilities(ask, asked.fork(), logits)
                references += [log_p] * (name == OF_FULL_CACHE)
                loss = F.nll_loss(log_p, self._tensor(ask.ideal), reduction="sum").item()
                divergence = F.kl_div(log_p, references[place], reduction="sum", log_target=True).item()
                reply = self._reply(ask, prompt, asked, logits, costs)
                answers.append({"reply": reply, "loss": loss, "divergence": divergence, "tokens": len(ask.ideal)})
            costs.add_held(memory)
            done.append(BudgetResult(name, answers, costs))
        return done

    @torch.inference_mode()
    def replies(self, prompt: Prompt) -> list[str]:
        *_, (_, memory, costs) = replace(self, curve=())._memories(prompt)
        return [self._reply(ask, prompt, *self._feed_question(ask, memory), costs) for ask in prompt.asks]

    def _memories(self, prompt: Prompt) -> Iterator[tuple[str, Memory, Costs]]:
        tokens = self._tensor(prompt.shared)
        costs = Costs()
        with costs.prefilling(len(tokens)):
            if self.policy is None and self.keeps_own_states:
                full: Memory = MixerMemory.after(self.model, tokens, prompt.room)
            else:
                options: Any = {
                    "room": prompt.room,
                    "protected": prompt.protected,
                    "prompt_format": prompt.prompt_format,
                }
                prefill = (self.policy or FULL).prefill(self.model, tokens, **options)
                full = FULL.compress(prefill)
        yield OF_FULL_CACHE, full, Costs(costs)
        if self.policy is None:
            return
        began = clock()
        analyses = self.policy.analyse(prefill)
        analysis_seconds = clock() - began
        budgets = {OF_POLICY: self.policy} | {f"{keep:g}": self.policy.with_keep(keep) for keep in self.curve}
        for name, policy in budgets.items():
            with (own := Costs(costs)).compressing(already=analysis_seconds):
                memory = policy.compress(prefill, analyses)
            yield name, memory, own

    def _feed_question(self, ask: EncodedQuestion, memory: Memory) -> tuple[Memory, Tensor]:
        asked = memory.fork()
        return asked, asked.feed(self._tensor(ask.tail))

    def _ideal_log_probabilities(self, ask: EncodedQuestion, asked: Memory, logits: Tensor) -> Tensor:
        if len(ask.ideal) > 1:
            logits = torch.cat([logits, asked.feed(self._tensor(ask.ideal[:-1]), len(ask.ideal) - 1)])
        return logits[: len(ask.ideal)].to(torch.promote_types(logits.dtype, torch.float32)).log_softmax(-1)

    def _reply(self, ask: EncodedQuestion, prompt: Prompt, asked: Memory, logits: Tensor, costs: Costs) -> str:
        torch.manual_seed(derive_seed(self.seed, "reply", ask.question.text, len(prompt.shared)))
        began = clock()
        moved = asked.bytes_moved
        written = asked.generate(logits, ask.new_tokens, self.temperature, prompt.prompt_format.end_tokens)
        if steps := min(len(written), ask.new_tokens - 1):
            costs.add_decoding(steps, clock() - began, asked.bytes_moved - moved)
        return without_thoughts(prompt.prompt_format.decode(written))

    def _tensor(self, tokens: list[int]) -> Tensor:
        return torch.tensor(tokens, dtype=torch.int64, device=self.device)
