"""The task of answering questions on long contexts."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from torch import nn

from lcx.attention.dense import Dense
from lcx.attention.scale_invariant import ScaleInvariant
from lcx.attention.window import Window
from lcx.core.data import Data, SplitName
from lcx.core.metrics import POLICY_COSTS
from lcx.core.mixer import Context
from lcx.core.options import Auto, Count, ForPredict, NonNegative, Share
from lcx.core.result_cache import ResultCache
from lcx.core.scorer import Scorer
from lcx.core.task import Task
from lcx.core.units import shown_bytes
from lcx.data.text.spec import TextSpec
from lcx.data.text.tokenizer import restore
from lcx.generation.prompt_format import PromptFormat
from lcx.memory.costs import Costs
from lcx.memory.policy import Policy
from lcx.models.decoder import Decoder
from lcx.models.pretrained import Pretrained
from lcx.tasks.longqa.evaluation import OF_POLICY, BudgetResult, Budgets, PolicyEvaluator
from lcx.tasks.longqa.prompts import Prompt, Prompter
from lcx.tasks.longqa.questions import Document, DocumentSplit, Question
from lcx.tasks.longqa.scoring import AnswerScorer, DocumentResult
from lcx.tasks.longqa.source import Written

log = logging.getLogger(__name__)


class LongQuestions(Task[nn.Module, DocumentSplit]):
    """Questions on long contexts, with no training. The baseline is the full cache, from the same prefill."""

    monitor = "val/score"
    directions = AnswerScorer.directions
    costs = POLICY_COSTS
    headline = ("score", "score_low", "score_high", "answer_loss", "divergence")
    baseline_name = "the same model with its full cache"
    prediction_suffixes = (".jsonl", ".csv")

    def __init__(
        self,
        *,
        model: nn.Module,
        spec: TextSpec,
        seed: int,
        memory: Policy | None,
        cache: ResultCache,
        curve: list[Share],
        baseline: bool,
        batch_size: ForPredict[Count | Auto],
        sees_question: ForPredict[bool],
        chat_template: ForPredict[bool],
        max_length: ForPredict[Count | None],
        new_tokens: ForPredict[Count | None],
        temperature: ForPredict[NonNegative],
    ) -> None:
        super().__init__(model.requires_grad_(False).eval())
        if curve and memory is None:
            log.info("task.curve does nothing with memory=full.")
        self.seed = seed
        self.policy = memory
        self.curve = curve
        self.baseline = baseline
        self.batch_size = batch_size
        self.temperature = temperature
        self.cache = cache
        window = model.longest if isinstance(model, Pretrained) else None
        if isinstance(model, Pretrained) and max_length and window and max_length > window:
            model.require_room(max_length)
            log.warning("task.max_length=%d is beyond the %d tokens that the model was trained on.", max_length, window)
        usual = window and window - (memory.headroom if memory else 0)
        format_for = lru_cache(partial(PromptFormat.for_model, model, partial(restore, spec.tokenizer)))
        self.prompter = Prompter(
            lambda chat: format_for(chat=chat and chat_template), max_length or usual, new_tokens, sees_question
        )

    def prepare(self, data: Data[TextSpec, DocumentSplit], names: Sequence[SplitName]) -> None:
        """A question that leaves no room for its context is refused now, and not hours into the run."""
        for name in names:
            documents = data.items(name)
            if name == "test" and not len(documents):
                log.warning("Validation has used every question, so there will be no test score. Add other questions.")
            for document in documents if isinstance(data, Written) else islice(documents, 1):
                next(self.prompter.prompts(replace(document, context=".")))

    def forward(self, batch: Iterable[Document], ctx: Context) -> list[DocumentResult]:
        return [self._evaluate(document) for document in batch]

    def scorer(self, name: SplitName, split: DocumentSplit) -> Scorer:
        return AnswerScorer(name, type(self.policy).__name__, self.prompter.sees_question)

    def notes(self, metrics: Mapping[str, float]) -> list[str]:
        if (held := metrics.get("cost/device_bytes")) is None:
            return []
        line = f"The cache of a context takes {shown_bytes(held)} on the device"
        if self.policy and (full := metrics.get("cost/full_cache_device_bytes")):
            line += f", which is {held / full:.0%} of the full cache's {shown_bytes(full)}"
        if on_host := metrics.get("cost/host_bytes"):
            line += f". It also takes {shown_bytes(on_host)} on the host"
        return [f"{line}."]

    def predict(self, inputs: DocumentSplit, batch_size: int) -> list[dict[str, Any]]:
        """A row for each question, in the order of the input, though those on one context are answered together."""
        answered = [
            (ask.question, reply.strip(), prompt.is_truncated)
            for document in inputs
            for prompt in self.prompter.prompts(document)
            for ask, reply in zip(prompt.asks, self._evaluator(with_baseline=False).replies(prompt), strict=True)
        ]
        answered.sort(key=lambda each: each[0].row)
        return [
            {"id": question.id, "question": question.asked, "reply": reply, "truncated": is_truncated}
            for question, reply, is_truncated in answered
        ]

    def _evaluator(self, *, with_baseline: bool) -> PolicyEvaluator:
        policies: list[Budgets] = []
        if self.policy is not None:
            policies = [{OF_POLICY: self.policy} | {f"{keep:g}": self.policy.with_keep(keep) for keep in self.curve}]
        mixers = self.model.mixers if isinstance(self.model, Decoder | Pretrained) else [None]
        return PolicyEvaluator(
            model=self.model,
            device=next(self.model.parameters()).device,
            policies=policies,
            with_full_cache=with_baseline or not policies,
            keeps_own_states=any(type(each) not in (Dense, ScaleInvariant, Window) for each in mixers),
            batch_size=self.batch_size,
            temperature=self.temperature,
            seed=self.seed,
        )

    def _evaluate(self, document: Document) -> DocumentResult:
        result = DocumentResult({}, {})
        for prompt in self.prompter.prompts(document):
            asked = [prompt.shared, [(ask.tail, ask.ideal, ask.new_tokens) for ask in prompt.asks]]
            evaluator = self._evaluator(with_baseline=self.baseline)
            by_budget = self.cache.get_or_compute(asked, partial(evaluator.evaluate, prompt))
            add_results(result, document, prompt, by_budget)
        return result


def add_results(result: DocumentResult, document: Document, prompt: Prompt, by_budget: Iterable[Any]) -> None:
    """Grade what `PolicyEvaluator.evaluate` has returned for one of a document's prompts, and add it to `result`."""
    for name, answers, costs in map(BudgetResult._make, by_budget):
        result.costs.setdefault(name, Costs()).merge(costs)
        result.rows.setdefault(name, []).extend(
            _row(ask.question, answer, prompt, document.nominal_length)
            for ask, answer in zip(prompt.asks, answers, strict=True)
        )


def _row(question: Question, answer: dict[str, Any], prompt: Prompt, nominal_length: int | None) -> dict[str, Any]:
    return {
        "id": question.id,
        "kind": question.kind,
        "domain": question.domain,
        **question.classes,
        "length": prompt.whole_length,
        "length_up_to": nominal_length or 1 << (prompt.whole_length - 1).bit_length(),
        "depth": question.depth,
        "weight": question.weight,
        "truncated": prompt.is_truncated,
        "question": question.asked,
        "answers": " | ".join(question.answers),
        **answer,
        "score": 100 * question.grade(answer["reply"], question.answers),
    }
