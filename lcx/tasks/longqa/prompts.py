"""From a document to tokens: what is compressed, and what follows it for each question."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from lcx.core.errors import UserError
from lcx.generation.model import Tokens
from lcx.generation.prompt_format import PromptFormat
from lcx.tasks.longqa.questions import Document, Question


class EncodedQuestion(NamedTuple):
    question: Question
    tail: Tokens
    ideal: Tokens
    new_tokens: int


class Prompt(NamedTuple):
    shared: Tokens
    protected: int
    asks: list[EncodedQuestion]
    prompt_format: PromptFormat
    whole_length: int
    """The context's tokens, before any were cut."""
    is_truncated: bool

    @property
    def room(self) -> int:
        return max(len(ask.tail) + ask.new_tokens for ask in self.asks)


@dataclass(frozen=True)
class Prompter:
    format_for: Callable[[bool], PromptFormat]
    """The prompt format, by whether a document goes into a chat."""
    max_length: int | None
    new_tokens: int | None
    sees_question: bool

    def prompts(self, document: Document) -> Iterator[Prompt]:
        """One prompt for all of a document's questions or, if compression is to see them, one for each."""
        prompt_format = self.format_for(document.in_chat)
        head = prompt_format.opening + prompt_format.encode(document.lead)
        context = prompt_format.encode(document.context)
        asks = [self._encode(question, prompt_format, document.in_chat) for question in document.questions]
        kept = self._fitted(context, len(head), asks)
        facts = prompt_format, len(context), len(kept) < len(context)
        if not all(ask.tail for ask in asks):  # or the first token would come from full attention
            asks = [ask._replace(tail=kept[-1:] + ask.tail) for ask in asks]
            kept = kept[:-1]
        if not self.sees_question:
            yield Prompt(head + kept, len(head), asks, *facts)
            return
        for ask in asks:
            yield Prompt(head + kept + ask.tail[:-1], len(head), [ask._replace(tail=ask.tail[-1:])], *facts)

    def _encode(self, question: Question, prompt_format: PromptFormat, in_chat: bool) -> EncodedQuestion:
        """Tokens merge across a joint, so the ideal reply is tokenised behind its opening words."""
        generation_prompt = prompt_format.generation_prompt if in_chat else []
        opening = prompt_format.encode(question.opening)
        whole = prompt_format.encode(f"{question.opening} {question.ideal}".strip() if opening else question.ideal)
        given = max(count for count in range(len(opening) + 1) if whole[:count] == opening[:count])
        limit = self.new_tokens or question.new_tokens
        return EncodedQuestion(
            question,
            prompt_format.encode(question.text) + generation_prompt + whole[:given],
            whole[given:][:limit],
            limit,
        )

    def _fitted(self, context: Tokens, head: int, asks: list[EncodedQuestion]) -> Tokens:
        if self.max_length is None:
            return context
        tail = max(len(ask.tail) for ask in asks)
        reply = max(ask.new_tokens for ask in asks)
        if head + tail + reply + 2 > self.max_length:
            longest = max(asks, key=lambda ask: len(ask.tail)).question
            raise UserError(
                f"Question {longest.id} takes {head + tail + reply:,} tokens with its instruction and reply, which "
                f"leaves none of {self.max_length:,} for the context. See task.max_length and task.new_tokens."
            )
        return without_middle(context, self.max_length - reply, head, tail)


def without_middle(context: Tokens, max_tokens: int, head: int, tail: int) -> Tokens:
    """The context less its middle. With `head` and `tail`, it has half of `max_tokens` on each side of the cut."""
    if len(context) <= (room := max_tokens - head - tail):
        return context
    front = min(max(max_tokens // 2 - head, 0), room)
    return context[:front] + context[len(context) - room + front :]
