"""The language-model task."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

import torch
from pytorch_lightning.trainer.states import TrainerFn
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.data import Data, Split, SplitName
from lcx.core.errors import UserError
from lcx.core.mixer import Cache, Context
from lcx.core.options import Count, NonNegative
from lcx.core.task import Scorer, Selection, Task
from lcx.data.text.tokenizer import Tokenizer, restore
from lcx.models.pretrained import Pretrained
from lcx.tasks.lm.examples import IGNORED, Batch, Examples, Sequences, TextSpec
from lcx.tasks.lm.generation import Prompts, continue_tokens, write_continuations
from lcx.tasks.lm.scoring import Guesses, Output, TextScorer


class LanguageModelling(Task):
    """Predict each next token, with a model that maps (tokens, ctx, n) to the logits after the last n of them."""

    selection = Selection("val/loss", "minimize")
    prediction_suffixes = (".txt", ".jsonl", "")
    can_refit = False

    def __init__(self, *, model: nn.Module, spec: TextSpec, new_tokens: Count | None, temperature: NonNegative) -> None:
        super().__init__(model)
        self.spec, self.new_tokens, self.temperature = spec, new_tokens or spec.answer_length or 200, temperature
        self.headline = ("recall", "loss") if spec.answer_length else ("loss", "bits_per_byte")
        self._state_bytes: dict[int, int] = {}

    def loss(self, batch: Batch) -> Tensor:
        examples, ctx = batch.examples, Context()
        logits = self.model(examples.inputs, ctx, examples.targets.shape[1])
        if not logits.requires_grad:  # a frozen model, of which only a mixer's own loss trains a part
            return torch.stack([*ctx.losses.values()]).sum()
        loss = F.cross_entropy(logits.flatten(0, 1), examples.targets.flatten(), ignore_index=IGNORED)
        return loss + sum(ctx.losses.values())

    def forward(self, batch: Batch) -> Output:
        guesses = self._guess(batch.examples, Context(measures=self.measures))
        if self.trainer.state.fn == TrainerFn.FITTING:  # the long sequences wait for the weights that are chosen
            return Output(guesses, {}, {})
        tokens, probes = batch.examples.inputs.numel(), {}
        for length, examples in batch.probes.items():  # in parts that take no more memory than the batch does
            parts = zip(*(field.split(max(1, tokens // length)) for field in examples), strict=True)
            each = [self._guess(Examples(*part), Context()) for part in parts]
            probes[length] = Guesses(*map(torch.cat, zip(*each, strict=True)))
            if length not in self._state_bytes:
                self._state_bytes[length] = self._measure_state(examples.inputs[:1])
        return Output(guesses, probes, self._state_bytes)

    def get_ready(self, data: Data, names: Sequence[SplitName]) -> None:
        if isinstance(self.model, Pretrained):
            self.model.require_room(max(self.spec.length, *cast(Sequences, data.items("val")).lengths))

    def scorer(self, name: SplitName, split: Split) -> Scorer:
        return TextScorer(name, self.spec.length, self.spec.answer_length)

    def write_predictions(self, inputs: Split, output: Path, batch_size: int) -> None:
        tokenizer = restore(self.spec.tokenizer)
        write_continuations(((text, self._continue(text, tokenizer)) for text in cast(Prompts, inputs).texts), output)

    def _guess(self, examples: Examples, ctx: Context) -> Guesses:
        logits = self.model(examples.inputs, ctx, examples.targets.shape[1])
        loss = F.cross_entropy(logits.flatten(0, 1), examples.targets.flatten(), ignore_index=IGNORED, reduction="none")
        return Guesses(loss.view_as(examples.targets), logits.argmax(-1) == examples.targets)

    def _measure_state(self, inputs: Tensor) -> int:
        cache = Cache(inputs.shape[1])
        self.model(inputs, Context(cache=cache), 1)
        return cache.nbytes

    def _continue(self, text: str, tokenizer: Tokenizer) -> str:
        if not (prompt := tokenizer.encode([text])[0].ids.tolist()):
            raise UserError(f"The prompt {text[:40]!r} has no tokens. Give some text to continue.")
        tokens = torch.tensor(prompt, device=self.device)
        written = continue_tokens(self.model, tokens, self.new_tokens, self.temperature, tokenizer.end)
        # Decoded together, since a tokenizer may drop the space that starts a text.
        return tokenizer.decode(prompt + written).removeprefix(tokenizer.decode(prompt))
