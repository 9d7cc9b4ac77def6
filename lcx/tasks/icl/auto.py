"""Choosing a classifier on validation: a cheap one, the language model behind some prompt, or a weighted sum."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
from scipy.special import log_softmax

from lcx.core.data import Progress
from lcx.core.errors import UserError
from lcx.core.seeds import derive_seed
from lcx.data.labelled.spec import Examples
from lcx.kernels.compile_time import work_clock
from lcx.tasks.icl.budget import TimeBudget
from lcx.tasks.icl.calibration import Calibration, fit_weights
from lcx.tasks.icl.classifier import LONGEST_TEXT, TEXTS_AT_ONCE, Answers, ask, shortened
from lcx.tasks.icl.clusters import typical
from lcx.tasks.icl.evaluation import PromptEvaluator
from lcx.tasks.icl.fitted import CHEAP, Choice, Prompted, Trial
from lcx.tasks.icl.prompts import Demonstration
from lcx.tasks.icl.reader import LanguageModelReader
from lcx.tasks.icl.rows import divide, taken

Family = Literal["tfidf", "embedding", "drawn", "typical", "nearest", "averaged"]
PROMPTED = ("drawn", "typical", "nearest", "averaged")
"""In the order in which they are tried."""
AVERAGED_ORDERS = 3
NEAREST = 8
NEEDED_GAIN = 2.0
"""The nats by which a prompt must lower the validation's summed log loss: a likelihood-ratio test at about 2%."""
HOPELESS = 0.25
"""A prompt is dropped once its gain is below this share of what it needs on the texts so far."""
MIN_WEIGHT = 1e-3
LABELS_READ = 0.2
"""Roughly the share of the labels' tokens that are not skipped, to foresee a prompt's time."""
TIMED_TOKENS = 256
DOUBLING_PROMPT = 2048
"""Roughly the prompt behind which a token takes twice as long as with none."""


@dataclass(frozen=True)
class Mixture:
    """A weighted sum of classifiers, and how it does on the validation texts that the weights were fitted to."""

    weights: dict[str, float]
    texts: int
    accuracy: float
    total_loss: float

    @classmethod
    def fit(cls, scores: dict[str, np.ndarray], labels: np.ndarray) -> "Mixture":
        """`scores` has each member's logits, of which those of the first len(`labels`) texts count."""
        members = [each[: len(labels)] for each in scores.values()]
        # The cheap classifiers start as equals, and a prompt beside them has to earn its weight.
        expected = np.array([name in CHEAP or len(scores) == 1 for name in scores])
        weights = fit_weights(members, labels, expected / expected.sum()).clip(MIN_WEIGHT)
        log_p = log_softmax(np.tensordot(weights, members, 1), 1)
        return cls(
            weights=dict(zip(scores, weights.tolist(), strict=True)),
            texts=len(labels),
            accuracy=float(np.mean(log_p.argmax(1) == labels)),
            total_loss=float(-log_p[np.arange(len(labels)), labels].sum()),
        )

    @property
    def name(self) -> str:
        return " + ".join(self.weights)

    def trial(self, outcome: str = "") -> Trial:
        log_loss = self.total_loss / self.texts
        return Trial(candidate=self.name, texts=self.texts, accuracy=self.accuracy, log_loss=log_loss, outcome=outcome)


@dataclass(kw_only=True)
class Selection:
    """One search for the best classifier. Candidates are compared by log loss, which is steadier than accuracy.

    The cheap classifiers come first. Each kind of prompt is then calibrated and added to the best of them, a few
    validation texts at a time, and is dropped as soon as it looks hopeless.
    """

    families: Sequence[Family]
    rows: Examples
    """All labelled training rows: the drawn demonstrations, and then the spare ones."""
    embeddings: np.ndarray | None
    """Those of the first rows, [rows, size]."""
    shots: int
    calibration_rows: int
    val: Examples
    answers: Answers
    """The fitted cheap classifiers, on the validation texts."""
    test_texts: int
    """How many texts the choice will have to label within the time limit, after validation."""
    make_evaluator: Callable[[], PromptEvaluator]
    """It is called only if a prompt is tried, since there may be no language model otherwise."""
    budget: TimeBudget
    progress: Progress
    seed: int

    def choose(self) -> tuple[Choice, np.ndarray | None]:
        """The choice, and the embeddings of its store of demonstrations if it has one."""
        labels = np.array(self.val.labels)
        usable = [name for name in CHEAP if name in self.families and (name == "tfidf" or self.embeddings is not None)]
        scores = {name: self.answers.cheap(name) for name in usable}
        subsets = [names for size in (1, 2) for names in itertools.combinations(usable, size)]
        mixtures = [Mixture.fit({name: scores[name] for name in names}, labels) for names in subsets]
        trials = [mixture.trial() for mixture in mixtures]
        best = min(mixtures, key=lambda mixture: mixture.total_loss, default=None)
        cheap = {name: scores[name] for name in best.weights} if best else {}

        winner = None
        is_promising = True
        for family in (family for family in PROMPTED if family in self.families):
            prompted = self._uncalibrated(family)
            if reason := self._reason_to_skip(family, prompted, best, is_promising=is_promising):
                trials.append(Trial(candidate=family, outcome=f"not tried: {reason}"))
                continue
            assert prompted is not None
            prompted = self._calibrated(prompted)
            own, dropped = self._race(family, prompted, cheap, may_drop=best is not None)
            mixture = Mixture.fit(cheap | {family: own}, labels[: len(own)])
            if cheap:
                trials.append(Mixture.fit({family: own}, labels[: len(own)]).trial(dropped))
            trials.append(mixture.trial(dropped))
            if family == "drawn" and cheap:
                is_promising = not _is_hopeless(cheap, own, labels)
            if not dropped and (best is None or mixture.total_loss < best.total_loss - NEEDED_GAIN):
                best = mixture
                winner = prompted
        if best is None:
            raise UserError(f"task.families: {trials[0].candidate} was {trials[0].outcome}. Add tfidf to them.")
        trials = [replace(trial, outcome="chosen") if trial.candidate == best.name else trial for trial in trials]
        store = self._store if winner and winner.nearest else None
        counts = {"labels": max(map(self._labels_used, best.weights))}
        return Choice(weights=best.weights, prompted=winner, counts=counts, trials=trials), store

    @cached_property
    def evaluator(self) -> PromptEvaluator:
        return self.make_evaluator()

    @property
    def reader(self) -> LanguageModelReader:
        assert isinstance(self.evaluator.reader, LanguageModelReader)
        return self.evaluator.reader

    def _labels_used(self, family: str) -> int:
        if family in ("drawn", "averaged"):
            return sum(map(len, self._divided))
        return len(self.rows.texts if family == "tfidf" or self.embeddings is None else self.embeddings)

    def _reason_to_skip(
        self, family: str, prompted: Prompted | None, best: Mixture | None, *, is_promising: bool
    ) -> str:
        if prompted is None:
            return "it needs a sentence embedder" if self.embeddings is None else "there are no rows to choose among"
        if self._tokens_in_window(prompted) > (self.reader.model.window or np.inf):
            return "it does not fit the model's window"
        if best is None:
            return ""
        if best.total_loss <= NEEDED_GAIN:
            return "nothing is left to gain"
        if family == "averaged" and not is_promising:
            return "one order of the same demonstrations adds nothing"
        if self.budget.is_limited and not self.budget.allows(family, self._foreseen_seconds(prompted)):
            return "no time"
        return ""

    def _uncalibrated(self, family: str) -> Prompted | None:
        """The family's prompts, or None if it has nothing to choose from."""
        random = np.random.default_rng(derive_seed(self.seed, "auto", "typical" if family == "typical" else "drawn"))
        none = Calibration.none(self.evaluator.classes)
        shown = self._divided[0]
        if family in ("typical", "nearest") and self.embeddings is None:
            return None
        if family == "nearest":
            store = self._demonstrations(self._choosable)
            return Prompted(prompts=[[store]], calibration=none, nearest=min(NEAREST, len(store)))
        if family == "typical":
            if len(self._choosable) <= len(shown):
                return None
            labels = np.array(self.rows.labels)
            chosen = typical(self._store, labels[self._choosable], labels[shown], self.seed)
            shown = [self._choosable[at] for at in chosen]
        orders = [random.permutation(shown).tolist() for _ in range(AVERAGED_ORDERS if family == "averaged" else 1)]
        return Prompted(prompts=[[self._demonstrations(order)] for order in orders], calibration=none)

    def _calibrated(self, prompted: Prompted) -> Prompted:
        places = self._divided[1]
        if not places:
            return prompted
        rows = taken(self.rows, places)
        texts = shortened(self.reader.prompter, rows.texts)
        log_p = ask(self.evaluator, prompted, texts, None, lambda: self.answers.embed(rows.texts) @ self._store.T)
        return replace(prompted, calibration=Calibration.fit(log_p, np.array(rows.labels)))

    def _race(
        self, family: str, prompted: Prompted, cheap: dict[str, np.ndarray], *, may_drop: bool
    ) -> tuple[np.ndarray, str]:
        """The calibrated log-probabilities of the first validation texts, and why it was dropped, if it was."""
        labels = np.array(self.val.labels)
        offsets = np.array(prompted.calibration.offsets)
        found = np.zeros((0, self.evaluator.classes))
        began = self.budget.clock()
        for first in range(0, len(labels), TEXTS_AT_ONCE):
            if may_drop and first:
                seconds_a_text = (self.budget.clock() - began) / first
                if not self.budget.allows([family, first], seconds_a_text * (self._texts_to_score - first)):
                    return found, "dropped: no time"
                # On the first few texts, the cheap classifiers often leave nothing to gain.
                if cheap and first > TEXTS_AT_ONCE and _is_hopeless(cheap, found, labels):
                    return found, "dropped: it adds nothing"
            self.progress(f"trying the {family} prompt", first, len(labels))
            part = slice(first, first + TEXTS_AT_ONCE)
            texts = shortened(self.reader.prompter, self.val.texts[part])
            log_p = ask(self.evaluator, prompted, texts, offsets, partial(self._similarities, part))
            found = np.concatenate([found, prompted.calibration(log_p)])
        return found, ""

    def _demonstrations(self, places: list[int]) -> list[Demonstration]:
        texts, labels = taken(self.rows, places)
        return list(zip(shortened(self.reader.prompter, texts), labels, strict=True))

    def _tokens_in_window(self, prompted: Prompted) -> int:
        """With the longest query that there may be, and for a store with its longest demonstrations."""
        (shown,) = prompted.prompts[0]
        if prompted.nearest:
            shown = sorted(shown, key=lambda each: len(each[0].encode()))[-prompted.nearest :]
        return self.reader.tokens_needed(shown, "") + LONGEST_TEXT

    def _foreseen_seconds(self, prompted: Prompted) -> float:
        """To calibrate and try a prompt, and then to score it on validation and the test."""
        reader = self.reader
        shown = prompted.prompts[0][0][: prompted.nearest or None]
        prompt = reader.tokens_needed(shown, "")
        query = np.mean([len(tail) for tail in reader.prompter.prompt([shown[:1]], self._some_texts).tails])
        all_labels = reader.tree.tokens_to_read
        calibrating = len(self._divided[1])
        scored = self._texts_to_score
        tokens = calibrating * (query + all_labels)
        tokens += scored * (query + all_labels * (LABELS_READ if reader.skips_labels else 1))
        tokens += prompt * (calibrating + scored if prompted.nearest else 2)
        return float(len(prompted.prompts) * tokens * self._seconds_a_token * (1 + prompt / DOUBLING_PROMPT))

    @property
    def _texts_to_score(self) -> int:
        """Where labels are skipped, validation is scored anew, since the weights decide which of them can win."""
        return len(self.val.texts) * (2 if self.reader.skips_labels else 1) + self.test_texts

    @cached_property
    def _seconds_a_token(self) -> float:
        """Measured on one pass, after a shorter one that warms the model up."""
        prefixes = self.reader.prefixes[0]
        tokens = self.reader.tree.vocabulary * TIMED_TOKENS
        prefixes.read([tokens[:2]])
        began = work_clock()
        prefixes.read([tokens[:TIMED_TOKENS]])
        return (work_clock() - began) / TIMED_TOKENS

    @cached_property
    def _some_texts(self) -> list[str]:
        return shortened(self.reader.prompter, self.val.texts[:TEXTS_AT_ONCE])

    @cached_property
    def _divided(self) -> tuple[list[int], list[int]]:
        return divide(self.rows, self.shots, self.calibration_rows)

    @cached_property
    def _choosable(self) -> list[int]:
        """The rows that have embeddings, less those that calibrate."""
        assert self.embeddings is not None
        calibrating = set(self._divided[1])
        return [at for at in range(len(self.embeddings)) if at not in calibrating]

    @cached_property
    def _store(self) -> np.ndarray:
        assert self.embeddings is not None
        return self.embeddings[self._choosable]

    def _similarities(self, part: slice) -> np.ndarray:
        """Of some validation texts to the store."""
        return self.answers.embeddings[part] @ self._store.T


def _is_hopeless(cheap: dict[str, np.ndarray], own: np.ndarray, labels: np.ndarray) -> bool:
    """Whether a prompt's scores of the first texts add far less to the cheap classifiers than it needs to."""
    so_far = labels[: len(own)]
    gain = Mixture.fit(cheap, so_far).total_loss - Mixture.fit(cheap | {"prompt": own}, so_far).total_loss
    return gain < HOPELESS * NEEDED_GAIN * len(own) / len(labels)
