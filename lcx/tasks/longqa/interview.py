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
from lcx.tasks.longqa.prompts import Ask, Prompt

OF_FULL_CACHE, OF_POLICY = "full", "chosen"
"""The names of two sittings. Any other is named by its share to keep."""


class Sitting(NamedTuple):
    """In plain values, for the cache."""

    name: str
    answers: list[dict[str, Any]]
    costs: dict[str, tuple[float, float]]


@dataclass(frozen=True, kw_only=True)
class Interviewer:
    model: LanguageModel
    device: torch.device
    policy: Policy | None
    keeps_own_states: bool
    """Whether some mixer holds other than keys and values."""
    curve: Sequence[float]
    temperature: float
    seed: int

    @torch.inference_mode()
    def sittings(self, prompt: Prompt) -> list[Sitting]:
        """The full cache's is the first."""
        done, references = [], list[Tensor]()
        for name, memory, costs in self._memories(prompt):
            answers = []
            for place, ask in enumerate(prompt.asks):
                asked, logits = self._put(ask, memory)
                log_p = self._follow_ideal(ask, asked.fork(), logits)
                references += [log_p] * (name == OF_FULL_CACHE)
                loss = F.nll_loss(log_p, self._tensor(ask.ideal), reduction="sum").item()
                divergence = F.kl_div(log_p, references[place], reduction="sum", log_target=True).item()
                reply = self._reply(ask, prompt, asked, logits, costs)
                answers.append({"reply": reply, "loss": loss, "divergence": divergence, "tokens": len(ask.ideal)})
            costs.add_held(memory)
            done.append(Sitting(name, answers, costs))
        return done

    @torch.inference_mode()
    def replies(self, prompt: Prompt) -> list[str]:
        *_, (_, memory, costs) = replace(self, curve=())._memories(prompt)
        return [self._reply(ask, prompt, *self._put(ask, memory), costs) for ask in prompt.asks]

    def _memories(self, prompt: Prompt) -> Iterator[tuple[str, Memory, Costs]]:
        tokens, costs = self._tensor(prompt.shared), Costs()
        with costs.prefilling(len(tokens)):
            if self.policy is None and self.keeps_own_states:
                full: Memory = MixerMemory.after(self.model, tokens, prompt.room)
            else:
                how: Any = {"room": prompt.room, "protected": prompt.protected, "prompt_format": prompt.prompt_format}
                full = FULL.compress(read := (self.policy or FULL).prefill(self.model, tokens, **how))
        yield OF_FULL_CACHE, full, Costs(costs)
        if self.policy is None:
            return
        began = clock()
        findings, studied = self.policy.analyse(read), clock() - began
        budgets = {OF_POLICY: self.policy} | {f"{keep:g}": self.policy.with_keep(keep) for keep in self.curve}
        for name, policy in budgets.items():
            with (own := Costs(costs)).compressing(already=studied):
                memory = policy.compress(read, findings)
            yield name, memory, own

    def _put(self, ask: Ask, memory: Memory) -> tuple[Memory, Tensor]:
        asked = memory.fork()
        return asked, asked.feed(self._tensor(ask.tail))

    def _follow_ideal(self, ask: Ask, asked: Memory, logits: Tensor) -> Tensor:
        if len(ask.ideal) > 1:
            logits = torch.cat([logits, asked.feed(self._tensor(ask.ideal[:-1]), len(ask.ideal) - 1)])
        return logits[: len(ask.ideal)].to(torch.promote_types(logits.dtype, torch.float32)).log_softmax(-1)

    def _reply(self, ask: Ask, prompt: Prompt, asked: Memory, logits: Tensor, costs: Costs) -> str:
        torch.manual_seed(derive_seed(self.seed, "reply", ask.question.text, len(prompt.shared)))
        began, moved = clock(), asked.bytes_moved
        written = asked.generate(logits, ask.new_tokens, self.temperature, prompt.prompt_format.end_tokens)
        if steps := min(len(written), ask.new_tokens - 1):
            costs.add_decoding(steps, clock() - began, asked.bytes_moved - moved)
        return without_thoughts(prompt.prompt_format.decode(written))

    def _tensor(self, tokens: list[int]) -> Tensor:
        return torch.tensor(tokens, dtype=torch.int64, device=self.device)
