"""The language-model task."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.data import Data, SplitName
from lcx.core.errors import UserError
from lcx.core.metrics import POLICY_COSTS
from lcx.core.mixer import Cache, Context
from lcx.core.options import Count, ForPredict, NonNegative
from lcx.core.scorer import Scorer
from lcx.core.sequence import Part
from lcx.core.task import Task
from lcx.core.transfer import upload
from lcx.core.units import shown_bytes
from lcx.data.text.spec import TextSpec
from lcx.data.text.tokenizer import Tokenizer, restore
from lcx.generation.prompt_format import PromptFormat
from lcx.memory.costs import Costs
from lcx.memory.memory import Memory, MixerMemory
from lcx.memory.policy import Policy
from lcx.models.pretrained import Pretrained
from lcx.tasks.lm.examples import IGNORED, Batch, Examples, Sequences
from lcx.tasks.lm.generation import Prompts, write_continuations
from lcx.tasks.lm.scoring import Guesses, Output, TextScorer
from lcx.tasks.lm.source import TextSource


class LanguageModelling(Task[nn.Module, Sequences, Sequences, Prompts]):
    """Predict each next token, with a model that maps (tokens, ctx, n) to the logits after the last n of them."""

    monitor = "val/loss"
    fastest_format = "bfloat16"
    directions = TextScorer.directions
    costs: tuple[str, ...] = ("train_seconds", "state_bytes_at_*", "peak_memory_bytes", "parameters", "bytes_sent")
    prediction_suffixes = (".txt", ".jsonl", "")
    passes_once = True

    def __init__(
        self,
        *,
        model: nn.Module,
        spec: TextSpec,
        memory: Policy | None,
        new_tokens: ForPredict[Count | None],
        temperature: ForPredict[NonNegative],
        start_token: bool,
    ) -> None:
        super().__init__(model)
        if memory and spec.length < 2:
            raise UserError("A memory policy needs task.length=2 or more.")
        self.policy = memory
        if memory:
            self.costs = POLICY_COSTS
        self.spec = spec
        self.new_tokens = new_tokens or spec.answer_length or 200
        self.temperature = temperature
        self.headline = ("recall", "loss") if spec.answer_length else ("loss", "bits_per_byte")
        self.baseline_name = "chance" if spec.answer_length else "a bigram model of the training text"
        self.opening = self._prompt_format.opening if start_token else []
        """The tokens with which the model's tokenizer begins every text. Llama 3 and Gemma rely on theirs."""
        self._state_bytes: dict[int, int] = {}

    def loss(self, batch: Batch, ctx: Context) -> Tensor:
        examples = self._opened(batch.examples)
        part, logits, targets = self._read(examples, ctx)
        if not logits.requires_grad:  # a frozen model, of which only a mixer's own loss trains a part
            return torch.zeros((), device=self.device)
        return part.join(_losses(logits, targets)).sum() / (examples.targets != IGNORED).sum()

    def forward(self, batch: Batch, ctx: Context) -> Output:
        opened_probes = {length: self._opened(examples) for length, examples in batch.probes.items()}
        batch = Batch(self._opened(batch.examples), opened_probes)
        if self.is_fitting:  # the long sequences and the policy wait for the chosen weights
            return Output(self._guess(batch.examples, ctx), {}, {})
        guess = self._guess if self.policy is None else partial(self._guess_from_memory, self.policy)
        guesses = guess(batch.examples, ctx)
        tokens = batch.examples.inputs.numel()
        probes = {}
        for length, examples in batch.probes.items():  # in parts that take no more memory than the batch does
            parts = zip(*(field.split(max(1, tokens // length)) for field in examples), strict=True)
            each = [guess(Examples(*part), ctx.fresh()) for part in parts]
            probes[length] = Guesses(*map(torch.cat, zip(*each, strict=True)))
            if length not in self._state_bytes:
                self._state_bytes[length] = self._measure_state(examples.inputs[0])
        return Output(guesses, probes, self._state_bytes)

    def prepare(self, data: Data[TextSpec, Sequences], names: Sequence[SplitName]) -> None:
        if isinstance(data, TextSource) and len(data.lengths) > 1:
            metric = "recall" if self.spec.answer_length else "bits_per_byte"
            self.headline += tuple(f"{metric}_at_{length}" for length in data.lengths)
        if isinstance(self.model, Pretrained):
            self.model.require_room(max(self.spec.length, *data.items("val").lengths))

    def scorer(self, name: SplitName, split: Sequences) -> Scorer:
        return TextScorer(
            name, self.spec.length, self.spec.answer_length, split.left_out, has_policy=self.policy is not None
        )

    def notes(self, metrics: Mapping[str, float]) -> list[str]:
        lengths = [name.rpartition("_")[2] for name in metrics if name.startswith("cost/state_bytes_at_")]
        sizes = [f"{shown_bytes(metrics[f'cost/state_bytes_at_{at}'])} after {int(at):,} tokens" for at in lengths]
        return [f"The model's state takes {', '.join(sizes)}."] if sizes else []

    def predict(self, inputs: Prompts, batch_size: int) -> list[str]:
        """The continuation of each prompt."""
        return [self._continue(text, self._tokenizer) for text in inputs.texts]

    def example_output(self, example_input: list[str]) -> list[str]:
        return example_input

    def write_predictions(self, inputs: Prompts, output: Path, batch_size: int) -> None:
        write_continuations(zip(inputs.texts, self.predict(inputs, batch_size), strict=True), output)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return restore(self.spec.tokenizer)

    def _opened(self, examples: Examples) -> Examples:
        """The examples with the opening in place of their first inputs, so that lengths and targets stay the same."""
        if not self.opening:
            return examples
        inputs = examples.inputs.clone()
        inputs[:, : len(self.opening)] = upload(torch.tensor(self.opening), inputs.device)
        return examples._replace(inputs=inputs)

    def _guess(self, examples: Examples, ctx: Context) -> Guesses:
        part, logits, targets = self._read(examples, ctx)
        own = _losses(logits, targets), logits.argmax(-1) == targets
        return Guesses(*(part.join(each)[:, -examples.targets.shape[1] :] for each in own))

    def _guess_from_memory(self, policy: Policy, examples: Examples, ctx: Context) -> Guesses:
        """Targets in the first half of a sequence are what is compressed, and so are scored with full attention."""
        inputs, targets, *_ = examples
        costs = Costs()
        count = min(targets.shape[1], inputs.shape[1] // 2)

        def logits_of(tokens: Tensor) -> Tensor:
            memory = policy.read(self.model, tokens[:-count], costs, room=count, prompt_format=self._prompt_format)
            with costs.decoding(memory, steps=count):
                logits = memory.feed(tokens[-count:], count)
            costs.add_held(memory)
            return logits

        logits = torch.stack([logits_of(tokens) for tokens in inputs])
        if earlier := targets.shape[1] - count:
            logits = torch.cat([self.model(inputs, Context(), targets.shape[1])[:, :earlier], logits], 1)
        if ctx.measures is not None:
            ctx.measures.merge(costs)
        return Guesses(_losses(logits, targets), logits.argmax(-1) == targets)

    @cached_property
    def _prompt_format(self) -> PromptFormat:
        return PromptFormat.for_model(self.model, partial(restore, self.spec.tokenizer), chat=False)

    def _read(self, examples: Examples, ctx: Context) -> tuple[Part, Tensor, Tensor]:
        """This rank's part of the sequences, with its logits and their targets."""
        part = ctx.split_sequence(examples.inputs.shape[1], causal=True)
        targets = part.take(examples.targets, IGNORED)
        return part, self.model(part.take(examples.inputs), part.context(ctx), targets.shape[1]), targets

    def _measure_state(self, tokens: Tensor) -> int:
        memory, _ = self._remember(tokens, 0)
        return memory.held().kv + memory.held().index

    def _remember(self, tokens: Tensor, room: int) -> tuple[Memory, Tensor]:
        """The memory of `tokens`, and the logits after the last, which a policy is fed and does not compress."""
        if self.policy is None or len(tokens) == 1:
            memory: Memory = MixerMemory(self.model, Cache(len(tokens) + room))
            return memory, memory.feed(tokens)
        memory = self.policy.compress(
            self.policy.prefill(self.model, tokens[:-1], room=room + 1, prompt_format=self._prompt_format)
        )
        return memory, memory.feed(tokens[-1:])

    def _continue(self, text: str, tokenizer: Tokenizer) -> str:
        if not (prompt := tokenizer.encode([text])[0].ids.tolist()):
            raise UserError(f"The prompt {text[:40]!r} has no tokens. Give some text to continue.")
        tokens = torch.tensor([*self.opening, *prompt], device=self.device)
        memory, logits = self._remember(tokens, self.new_tokens)
        written = memory.generate(logits, self.new_tokens, self.temperature, {tokenizer.end})
        # Decoded together, since a tokenizer may drop the space that starts a text.
        return tokenizer.decode(prompt + written).removeprefix(tokenizer.decode(prompt))


def _losses(logits: Tensor, targets: Tensor) -> Tensor:
    flat = F.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=IGNORED, reduction="none")
    return flat.view_as(targets)
