"""From demonstrations and queries to tokens: always those that the whole text would give, joined and tokenised."""

from collections.abc import Sequence
from itertools import accumulate, pairwise, takewhile
from typing import Any, NamedTuple

from lcx.core.errors import UserError
from lcx.generation.chat import ControlTokens, start_tokens
from lcx.generation.model import Tokens
from lcx.tasks.icl.template import Template

Demonstration = tuple[str, int]
Blocks = Sequence[Sequence[Demonstration]]
"""A prompt's demonstrations, in runs. Prompts that start with the same runs share their cache."""


class Prompt(NamedTuple):
    pieces: list[Tokens]
    """What all queries share, cut near the end of each block."""
    tails: list[Tokens]
    """For each query, the rest up to its label."""


class Prompter:
    """Writes demonstrations and queries into prompts, with one of transformers' tokenizers."""

    def __init__(self, tokenizer: Any, template: str, words: Sequence[str], in_chat: bool) -> None:
        self.tokenizer = tokenizer
        self.template = Template.parse(template).in_chat(tokenizer) if in_chat else Template.parse(template)
        self.control = ControlTokens(tokenizer)
        self.start = [] if in_chat else start_tokens(tokenizer)  # a chat template writes its own
        self.words = [self.control.escape(word) for word in words]
        self.ending, self.labels = self._label_tokens()

    def encode(self, text: str) -> Tokens:
        return self.encode_all([text])[0]

    def encode_all(self, texts: Sequence[str]) -> list[Tokens]:
        return self.tokenizer(list(texts), add_special_tokens=False, verbose=False)["input_ids"]

    def decode(self, tokens: Tokens) -> str:
        return self.tokenizer.decode(tokens, clean_up_tokenization_spaces=False)

    def text(self, demonstrations: Sequence[Demonstration]) -> str:
        return self.template.opening + "".join(map(self._written, demonstrations))

    def prompt(self, blocks: Blocks, queries: Sequence[str]) -> Prompt:
        """Tokens merge across the joints of a text, so each query is tokenised behind the last demonstration."""
        template = self.template
        demonstrations = [each for block in blocks for each in block]
        anchor = self._written(demonstrations[-1]) + template.before
        answer = template.ask + self.words[0] + self.ending
        label = self.labels[0]
        alone, *joined = self.encode_all([anchor, *(anchor + self.control.escape(query) + answer for query in queries)])
        shared = min(_shared([alone, *joined]), min(map(len, joined)) - len(label) - 1)  # no tail may be empty
        for query, tokens in zip(queries, joined, strict=True):
            if tokens[-len(label) :] != label:
                raise UserError(
                    f"The tokens of the text {query[-40:]!r} run into those of its label. Set the two further apart in "
                    r"data.template, as with {text}\nLabel: {label}."
                )
        whole = self.start + self.encode(self.text(demonstrations) + template.before)
        return Prompt(
            self._in_pieces(whole[: len(whole) - len(alone) + shared], blocks),
            [tokens[shared : -len(label)] for tokens in joined],
        )

    def probe_prompt(self, blocks: Blocks) -> list[Tokens]:
        """The pieces after which a model writes a text of its own. It writes the space before that itself."""
        text = self.text([each for block in blocks for each in block]) + self.template.before
        return self._in_pieces(self.start + self.encode(text.rstrip(" ")), blocks)

    def ends(self, written: Tokens) -> bool:
        return self.template.end_of_text in self.decode(written)

    def text_of(self, written: Tokens) -> str:
        """A probe's text. It is empty if the model did not end it, or went on to a demonstration or a control token."""
        text, end, _ = self.decode(written).partition(self.template.end_of_text)
        went_on = self.template.after + self.template.before.rstrip() in text or self.control.pattern.search(text)
        return text.strip() if end and not went_on else ""

    def _written(self, demonstration: Demonstration) -> str:
        return self.template.demonstration(self.control.escape(demonstration[0]), self.words[demonstration[1]])

    def _in_pieces(self, tokens: Tokens, blocks: Blocks) -> list[Tokens]:
        texts = [self.text(front) for front in accumulate(map(list, blocks[:-1]))]
        cuts = [0, *map(len, self.encode_all(texts) if texts else []), len(tokens)]
        return [tokens[first:last] for first, last in pairwise(cuts) if first < min(last, len(tokens))]

    def _label_tokens(self) -> tuple[str, list[Tokens]]:
        """What follows the labels, and their tokens from where they part ways.

        If one label begins another, all are scored with their end, or the shorter would take the other's chances too.
        """
        template = self.template
        for ending in ("", template.after[0], template.after):
            whole = self.encode_all([template.before + "a" + template.ask + word + ending for word in self.words])
            shared = _shared(whole)
            labels = [tokens[shared:] for tokens in whole]
            if not any(first == second[: len(first)] for first, second in pairwise(sorted(labels))):
                return ending, labels
        raise UserError("The model's tokenizer cannot tell two of the labels apart. Choose others in data.label_words.")


def _shared(sequences: Sequence[Tokens]) -> int:
    """How many tokens all begin with."""
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*sequences, strict=False))))
