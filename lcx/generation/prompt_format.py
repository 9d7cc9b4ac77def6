"""The tokens that stand around a user's text in a prompt."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from lcx.generation.chat import ControlTokens, render_chat, start_tokens
from lcx.generation.model import PretrainedModel, Tokens
from lcx.generation.thinking import THOUGHTS

MARK = "\ue000"  # of private use, so that no template holds it


@dataclass(frozen=True)
class PromptFormat:
    """A prompt is `opening + encode(text) + generation_prompt`, so that its parts can be cached apart."""

    encode: Callable[[str], Tokens]
    """Whatever it is given stays text, even the name of a control token."""
    decode: Callable[[Tokens], str]
    opening: Tokens
    """A chat's header, or the token that begins a text."""
    generation_prompt: Tokens
    """What ends the user's turn, and begins the reply."""
    end_tokens: frozenset[int]
    """The tokens that end a reply."""

    @classmethod
    def for_model(cls, model: object, load_tokenizer: Callable[[], Any], *, chat: bool) -> Self:
        """The format of a pretrained model's own tokenizer, or else of the data's, which `load_tokenizer` returns."""
        if isinstance(model, PretrainedModel):
            return cls.of(model.tokenizer, chat=chat)
        return cls.plain(load_tokenizer())

    @classmethod
    def plain(cls, tokenizer: Any) -> Self:
        """The format of a data source's `Tokenizer`, which has no chat template."""

        def encode(text: str) -> Tokens:
            return tokenizer.encode([text])[0].ids.tolist()

        return cls(encode, tokenizer.decode, [], encode("\n"), frozenset({tokenizer.end} - {None}))

    @classmethod
    def of(cls, tokenizer: Any, *, chat: bool) -> Self:
        """The format of one of transformers' tokenizers. `chat` uses its template, if it has one."""
        with_controls = partial(tokenizer.encode, add_special_tokens=False, verbose=False)
        encode = partial(with_controls, split_special_tokens=True)
        decode = partial(tokenizer.decode, clean_up_tokenization_spaces=False)
        thought_marks = {*THOUGHTS, *THOUGHTS.values()}
        ends = frozenset(id_ for name, id_ in ControlTokens(tokenizer).ids.items() if name not in thought_marks)
        if chat and tokenizer.chat_template:
            before, _, after = render_chat(tokenizer, MARK).partition(MARK)
            return cls(encode, decode, with_controls(before), with_controls(after), ends)
        return cls(encode, decode, start_tokens(tokenizer), encode("\n"), ends)
