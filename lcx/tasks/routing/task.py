"""The task of training a router between two models, and of writing with it."""

import logging
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from lcx.core.data import Data, Progress, SplitName
from lcx.core.errors import UserError
from lcx.core.mixer import Context
from lcx.core.options import Count, ForPredict, NameOrFolder, NonNegative, OpenFraction, Share
from lcx.core.result_cache import ResultCache
from lcx.core.scorer import Scorer
from lcx.core.task import Task
from lcx.data.export import joined, write_table
from lcx.generation.chat import encode_prompt
from lcx.generation.model import Tokens, require_fits
from lcx.kernels.compile_time import work_clock
from lcx.models.pair import Pair
from lcx.tasks.routing import verifiers
from lcx.tasks.routing.decoding import Answer, PairDecoder
from lcx.tasks.routing.items import Batch, Case, Cases, LabelledTokens, RouterBatch
from lcx.tasks.routing.labels import Kind, Labeller, Labels, cached
from lcx.tasks.routing.marking import marked, pieces
from lcx.tasks.routing.prompts import Prompts, PromptSpec
from lcx.tasks.routing.rules import LARGE, SMALL, RoutingRules, Setting
from lcx.tasks.routing.scoring import Outcome, RouteScorer

log = logging.getLogger(__name__)


class Routing(Task[Pair, LabelledTokens, Cases, Prompts]):
    """R2R, after Fu et al., "Efficiently Navigating Divergent Reasoning Paths with Small-Large Model Token Routing"
    (arXiv 2505.21600).

    Departures: the verifier is a choice, and the best weights are those that rank validation's tokens best.
    """

    monitor = "val/auc"
    fastest_format = "tf32"
    directions = RouteScorer.directions
    costs = ("router_seconds_per_token", "label_seconds", "train_seconds")
    baseline_name = "routing by the small model's entropy"
    prediction_suffixes = (".jsonl", ".csv")

    def __init__(
        self,
        *,
        model: Pair,
        spec: PromptSpec,
        seed: int,
        device: str,
        cache: ResultCache,
        progress: Progress,
        new_tokens: ForPredict[Count],
        sentence_tokens: Count,
        label_batch: Count,
        verifier: str,
        verifier_model: NameOrFolder,
        similarity: Annotated[float, Field(ge=-1, le=1)],
        recall: ForPredict[Share],
        threshold: ForPredict[NonNegative | None],
        shares: list[OpenFraction],
    ) -> None:
        super().__init__(model)
        self.cache = cache
        self.progress = progress
        self.decoder = PairDecoder(model, new_tokens)
        self.rules = RoutingRules(pair=model, recall=recall, threshold=threshold, shares=shares, seed=seed)
        self.sentence_tokens = sentence_tokens
        self.label_batch = label_batch
        self.verifier = verifier
        self.options = verifiers.Options(model=verifier_model, similarity=similarity, device=device)
        self.headline = (*["accuracy"] * spec.has_answers, "overlap", "large_share", "recall", "auc")
        self.label_seconds: dict[SplitName, float] = {}

    @cached_property
    def labeller(self) -> Labeller:
        verify = verifiers.find(self.verifier)(self.options)
        return Labeller(decoder=self.decoder, verify=verify, sentence_tokens=self.sentence_tokens)

    @cached_property
    def source_hashes(self) -> dict[str, str]:
        """The identity of a plugin verifier's source code, and of the verifier's model."""
        self.labeller  # noqa: B018  (its verifier may have to be downloaded)
        return verifiers.source_hashes(self.verifier, self.options)

    def prepare(self, data: Data[PromptSpec, Prompts], names: Sequence[SplitName]) -> None:
        for name in names:
            self._encode(data.items(name))
        self.source_hashes  # noqa: B018  (this loads the verifier, and notes which one it was)

    def items(self, data: Data[PromptSpec, Prompts], name: SplitName) -> LabelledTokens | Cases:
        prompts = data.items(name)
        labels = self._label(encoded := self._encode(prompts), name)
        if name == "train":
            self._require_both_kinds(labels, name)
            self._require_both_kinds(self._label(self._encode(data.items("val")), "val"), "val")
            return LabelledTokens(labels)
        rows = zip(prompts.each, encoded, labels, strict=True)
        return Cases([Case(it.text, it.answer, tokens, found) for it, tokens, found in rows], is_test=name == "test")

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        """A scored batch stays on the CPU, where the scorer reads most of it."""
        return batch if isinstance(batch, Batch) else super().transfer_batch_to_device(batch, device, dataloader_idx)

    def loss(self, batch: RouterBatch, ctx: Context) -> Tensor:
        logits = self.model(batch.proposals.token, batch.proposals.hidden, batch.proposals.top_logits)
        weight = logits.new_full((), batch.divergent_weight)
        return F.binary_cross_entropy_with_logits(logits, batch.is_divergent.to(logits), pos_weight=weight)

    def forward(self, batch: Batch, ctx: Context) -> list[Outcome]:
        settings = self.rules.to_compare() if batch.is_test else [self.rules.chosen("router")] * (not self.is_fitting)
        written = {setting: self._timed(setting, [case.prompt for case in batch.cases]) for setting in settings}
        return [
            Outcome(
                self.rules.chances(case.labels.proposals.to(self.device)).cpu().numpy(),
                {setting: (answers[at], seconds / len(answers)) for setting, (answers, seconds) in written.items()},
            )
            for at, case in enumerate(batch.cases)
        ]

    def scorer(self, name: SplitName, split: Cases) -> Scorer:
        return RouteScorer(
            name=name, pair=self.model, rules=self.rules, calibrates=self.is_fitting,
            verifier=verifiers.describe(self.verifier, self.options), label_seconds=sum(self.label_seconds.values()),
        )  # fmt: skip

    def predict(self, inputs: Prompts, batch_size: int) -> list[dict[str, Any]]:
        return joined([prompt.cells for prompt in inputs.each], self._completions(inputs, batch_size))

    def write_predictions(self, inputs: Prompts, output: Path, batch_size: int) -> None:
        results = self._completions(inputs, batch_size)
        if output.suffix.lower() == ".csv":  # a cell cannot hold a list
            for result in results:
                del result["tokens"]
        write_table(joined([prompt.cells for prompt in inputs.each], results), output)

    def _completions(self, inputs: Prompts, batch_size: int) -> list[dict[str, Any]]:
        setting = self.rules.chosen("router")
        results = []
        encoded = self._encode(inputs)
        for at in range(0, len(encoded), batch_size):
            for answer in self._write(setting, encoded[at : at + batch_size]):
                written = pieces(self.model.tokenizer, answer)
                result: dict[str, Any] = {
                    "completion": "".join(piece.text for piece in written),
                    "marked": marked(written),
                }
                tokens = {"tokens": [piece._asdict() for piece in written]}
                results.append(result | {"large_share": sum(answer.by_large) / len(written)} | tokens)
        return results

    def _write(self, setting: Setting, prompts: Sequence[Tokens]) -> list[Answer]:
        if setting in (SMALL, LARGE):
            return self.decoder.alone(self.model.small if setting == SMALL else self.model.large, prompts)
        return self.decoder.routed(partial(self.rules.route, setting), prompts)

    def _timed(self, setting: Setting, prompts: Sequence[Tokens]) -> tuple[list[Answer], float]:
        def write() -> tuple[list[Answer], float]:
            began = work_clock()
            return self._write(setting, prompts), work_clock() - began

        weights = self.model.thresholds.router.sum().item()  # which differs once a resumed run has trained further
        answers, seconds = self.cache.get_or_compute([setting, weights, prompts], write)
        return [Answer(*answer) for answer in answers], seconds

    def _encode(self, prompts: Prompts) -> list[Tokens]:
        encoded = [
            encode_prompt(self.model.tokenizer, prompt.text, self.model.chat_template) for prompt in prompts.each
        ]
        length, text = max((len(tokens), prompt.text) for tokens, prompt in zip(encoded, prompts.each, strict=True))
        subject = f"With task.new_tokens={self.decoder.new_tokens}, the prompt that begins {text[:40]!r}"
        for model in (self.model.small, self.model.large):
            require_fits(model, length + self.decoder.new_tokens, subject, "Shorten the prompt or the reply.")
        return encoded

    def _label(self, prompts: Sequence[Tokens], name: SplitName) -> list[Labels]:
        self.to(self.options.device)
        models = (self.model.small, self.model.large)
        labels = list[Labels]()
        identity = {
            "models": [(each.source_hashes or each.name, str(each.base.network.dtype)) for each in models],
            "lengths": (self.decoder.new_tokens, self.sentence_tokens),
            "verifier": (self.verifier, self.options.model, self.options.similarity, self.source_hashes),
            "device": self.options.device,  # which decides a judge's dtype
        }
        for at in range(0, len(prompts), self.label_batch):
            self.progress(f"labelling {name}", at, len(prompts))
            labels += cached(identity, prompts[at : at + self.label_batch], self.labeller.label)
        self.label_seconds[name] = sum(each.seconds for each in labels)
        return labels

    def _require_both_kinds(self, labels: Sequence[Labels], name: SplitName) -> None:
        counts = torch.cat([each.kind for each in labels]).bincount(minlength=len(Kind)).tolist()
        found = ", ".join(f"{count:,} {kind.name.lower()}" for kind, count in zip(Kind, counts, strict=True))
        log.info("The %s labels, by %s: %s", name, verifiers.describe(self.verifier, self.options), found)
        if counts[Kind.DIVERGENT] in (0, sum(counts)):
            raise UserError(
                f"A router needs tokens that diverge and tokens that do not, and the {name} split has {found}. "
                "Give more prompts, another pair of models, or another task.verifier."
            )
