"""How to put words to a model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from lcx.data.text.tokenizer import Tokenizer, restore
from lcx.models.pretrained import Pretrained
from lcx.models.pretrained.thinking import THOUGHTS

MARK = "\ue000"  # of private use, so that no template holds it


@dataclass(frozen=True)
class Voice:
    encode: Callable[[str], list[int]]
    """Whatever it is given stays text, even the name of a control token."""
    decode: Callable[[list[int]], str]
    opening: list[int] = field(default_factory=list)
    """What stands before a user's words: a chat's header, or the token that begins a text."""
    handover: list[int] = field(default_factory=list)
    """What ends them, and begins the reply."""
    ends: frozenset[int] = frozenset()
    """The tokens that end a reply."""

    @classmethod
    def for_model(cls, model: object, definition: str, *, chat: bool) -> Self:
        """By the model's own tokenizer, or else by the one that it was built for."""
        return cls.of(model.tokenizer, chat=chat) if isinstance(model, Pretrained) else cls.plain(restore(definition))

    @classmethod
    def plain(cls, tokenizer: Tokenizer) -> Self:
        def encode(text: str) -> list[int]:
            return tokenizer.encode([text])[0].ids.tolist()

        return cls(
            encode, tokenizer.decode, [], encode("\n"), frozenset(() if tokenizer.end is None else [tokenizer.end])
        )

    @classmethod
    def of(cls, tokenizer: Any, *, chat: bool) -> Self:
        """From one of transformers' tokenizers. `chat` uses its template, if it has one."""
        with_controls = partial(tokenizer.encode, add_special_tokens=False, verbose=False)
        encode = partial(with_controls, split_special_tokens=True)
        decode = partial(tokenizer.decode, clean_up_tokenization_spaces=False)
        special = {token.content: number for number, token in tokenizer.added_tokens_decoder.items() if token.special}
        ends = frozenset(number for name, number in special.items() if name not in (*THOUGHTS, *THOUGHTS.values()))
        if chat and tokenizer.chat_template:
            turn = {"role": "user", "content": MARK}
            before, _, after = tokenizer.apply_chat_template(
                [turn], tokenize=False, add_generation_prompt=True
            ).partition(MARK)
            return cls(encode, decode, with_controls(before), with_controls(after), ends)
        marked = tokenizer.encode("a")
        return cls(encode, decode, marked[: marked.index(encode("a")[0])], encode("\n"), ends)
