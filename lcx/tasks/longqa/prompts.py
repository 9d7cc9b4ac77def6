"""From a document to tokens: what is compressed, and what follows it for each question."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from lcx.core.errors import UserError
from lcx.generation.prompt_format import PromptFormat
from lcx.tasks.longqa.questions import Document, Question

Tokens = list[int]


class Ask(NamedTuple):
    question: Question
    tail: Tokens
    ideal: Tokens
    new_tokens: int


class Prompt(NamedTuple):
    shared: Tokens
    protected: int
    asks: list[Ask]
    prompt_format: PromptFormat
    whole_length: int
    """Of the context, before any was cut."""
    is_truncated: bool

    @property
    def room(self) -> int:
        return max(len(ask.tail) + ask.new_tokens for ask in self.asks)


@dataclass(frozen=True)
class Prompter:
    format_for: Callable[[bool], PromptFormat]
    """By whether a document goes into a chat."""
    max_length: int | None
    new_tokens: int | None
    sees_question: bool

    def prompts(self, document: Document) -> Iterator[Prompt]:
        """One for all of its questions or, if compression is to see them, one for each."""
        prompt_format = self.format_for(document.in_chat)
        head, context = (
            prompt_format.opening + prompt_format.encode(document.lead),
            prompt_format.encode(document.context),
        )
        asks = [self._ask(question, prompt_format, document.in_chat) for question in document.questions]
        kept = self._fitted(context, len(head), asks)
        facts = prompt_format, len(context), len(kept) < len(context)
        if not all(ask.tail for ask in asks):  # or the first token would come from full attention
            kept, asks = kept[:-1], [ask._replace(tail=kept[-1:] + ask.tail) for ask in asks]
        if not self.sees_question:
            yield Prompt(head + kept, len(head), asks, *facts)
            return
        for ask in asks:
            yield Prompt(head + kept + ask.tail[:-1], len(head), [ask._replace(tail=ask.tail[-1:])], *facts)

    def _ask(self, question: Question, prompt_format: PromptFormat, in_chat: bool) -> Ask:
        """Tokens merge across a joint, so the ideal reply is tokenised behind its opening words."""
        generation_prompt = prompt_format.generation_prompt if in_chat else []
        opening = prompt_format.encode(question.opening)
        whole = prompt_format.encode(f"{question.opening} {question.ideal}".strip() if opening else question.ideal)
        given = max(count for count in range(len(opening) + 1) if whole[:count] == opening[:count])
        limit = self.new_tokens or question.new_tokens
        return Ask(
            question,
            prompt_format.encode(question.text) + generation_prompt + whole[:given],
            whole[given:][:limit],
            limit,
        )

    def _fitted(self, context: Tokens, head: int, asks: list[Ask]) -> Tokens:
        if self.max_length is None:
            return context
        tail, reply = max(len(ask.tail) for ask in asks), max(ask.new_tokens for ask in asks)
        if head + tail + reply + 2 > self.max_length:
            longest = max(asks, key=lambda ask: len(ask.tail)).question
            raise UserError(
                f"Question {longest.id} takes {head + tail + reply:,} tokens with its instruction and reply, which "
                f"leaves none of {self.max_length:,} for the context. See task.max_length and task.new_tokens."
            )
        return without_middle(context, self.max_length - reply, head, tail)


def without_middle(context: Tokens, most: int, head: int, tail: int) -> Tokens:
    """So that a prompt of `head`, the context and `tail` keeps the two halves of `most` tokens at its ends."""
    if len(context) <= (room := most - head - tail):
        return context
    front = min(max(most // 2 - head, 0), room)
    return context[:front] + context[len(context) - room + front :]
