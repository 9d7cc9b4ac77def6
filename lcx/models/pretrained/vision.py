"""A Hugging Face vision-language model, whose pictures are encoded apart from its prompts, and so only once."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from lcx.core.errors import RunError, UserError
from lcx.core.extras import library
from lcx.core.options import Count, NameOrFolder
from lcx.generation.chat import ControlTokens, render_chat
from lcx.generation.thinking import with_thinking
from lcx.models.pretrained import toy
from lcx.models.pretrained.changes import Changes
from lcx.models.pretrained.hub import Source
from lcx.models.pretrained.loading import Precision
from lcx.models.pretrained.weights import load_config, load_weights

ARCHITECTURES = ("idefics3", "smolvlm")

Turn = Sequence[str | Tensor]
"""What the user says: texts, and the features of pictures."""


class VisionLanguage(nn.Module):
    """A SmolVLM or Idefics3 model with its own attention. A picture is squeezed into one square, and never tiled."""

    def __init__(
        self,
        *,
        device: str,
        name: NameOrFolder,
        revision: str | None,
        dtype: Precision,
        image_size: Count | None,
    ) -> None:
        super().__init__()
        dtype = "float32" if dtype == "auto" and device == "cpu" else dtype
        source = Source("model.name", name, revision)
        processor, network = _load(source, dtype)
        self.processor = with_thinking(processor, False)  # an answer is read from the reply's first tokens
        self.source_hashes = source.hashes("name")
        self.base = Changes(network.requires_grad_(False).eval(), name, has_new_adapter=False)
        self.name = name
        self.tokenizer = self.processor.tokenizer
        config = network.config
        self.escape = ControlTokens(self.tokenizer).escape
        self.window = self.longest = config.text_config.max_position_embeddings
        cell = config.vision_config.patch_size * config.scale_factor
        largest = config.vision_config.image_size
        self.image_size = image_size or largest
        if self.image_size % cell or self.image_size > largest:
            raise UserError(f"model.image_size must be a multiple of {cell} for {name}, and at most {largest}.")
        self.picture_tokens = (self.image_size // cell) ** 2

    @property
    def identity(self) -> list[Any]:
        """All that a picture's features depend on."""
        return [self.source_hashes or self.name, str(self.base.network.dtype), self.image_size]

    @torch.no_grad()
    def encode(self, picture: Image.Image) -> Tensor:
        """A picture's features, [tokens, channels]."""
        network = self.base.network
        pixels = self.processor.image_processor([picture], return_tensors="pt", **self.image_options).pixel_values
        with torch.autocast(network.device.type, enabled=False):
            return network.get_image_features(pixels.to(network.device)).pooler_output[0]

    def tokens(self, turn: Turn, opening: str = "") -> list[int]:
        """The tokens of the chat, up to the `opening` of the model's reply."""
        content = [
            {"type": "text", "text": self.escape(it)} if isinstance(it, str) else {"type": "image"} for it in turn
        ]
        chat = render_chat(self.processor, content)
        return self.tokenizer.encode(chat.replace(self.processor.image_token, self._picture) + opening, verbose=False)

    @torch.no_grad()
    def choose(self, turn: Turn, opening: str, words: Sequence[str]) -> Tensor:
        """The log-chance of each word's coming next, among these. They are told apart by where they first differ."""
        spelt = [self.tokenizer.encode(opening + word, add_special_tokens=False) for word in words]
        shared = next(at for at, tokens in enumerate(zip(*spelt, strict=False)) if len(set(tokens)) > 1)
        network = self.base.network
        inputs = self._embedded(self.tokens(turn) + spelt[0][:shared], turn)
        state = network.model(inputs_embeds=inputs, use_cache=False).last_hidden_state[0, -1]
        rows = network.lm_head.weight[[tokens[shared] for tokens in spelt]]
        logits = rows.double() @ state.double()  # in bfloat16, many frames would tie
        if logits.isnan().any():
            raise RunError(f"The logits of {self.name} are not finite. Try model.dtype=float32 or bfloat16.")
        return logits.log_softmax(0).cpu()

    @torch.no_grad()
    def generate(self, turn: Turn, max_new_tokens: int) -> list[int]:
        """The greedy reply. The model has its own attention and cache, so transformers' loop writes it."""
        inputs = self._embedded(self.tokens(turn), turn)
        mask = torch.ones_like(inputs[..., 0], dtype=torch.int64)
        options = {"do_sample": False, "max_new_tokens": max_new_tokens}
        return self.base.network.generate(inputs_embeds=inputs, attention_mask=mask, **options)[0].tolist()

    @property
    def image_options(self) -> dict[str, Any]:
        return {"do_resize": False, "do_image_splitting": False, "max_image_size": {"longest_edge": self.image_size}}

    @cached_property
    def _picture(self) -> str:
        """The text that stands for a picture in a prompt, as the processor writes it."""
        slot = self.processor.image_token
        blank = Image.new("RGB", (self.image_size, self.image_size))
        (tokens,) = self.processor(text=slot, images=[blank], add_special_tokens=False, **self.image_options).input_ids
        return re.sub(f"({re.escape(slot)})+", slot * self.picture_tokens, self.tokenizer.decode(tokens))

    def _embedded(self, tokens: list[int], turn: Turn) -> Tensor:
        network = self.base.network
        ids = torch.tensor([tokens], device=network.device)
        inputs = network.get_input_embeddings()(ids)
        pictures = torch.cat([part for part in turn if isinstance(part, Tensor)])
        inputs[ids == network.config.image_token_id] = pictures.to(inputs)
        return inputs


def _load(source: Source, dtype: str) -> tuple[Any, Any]:
    if source.name == toy.NAME:
        processor, network = toy.vision_language()
        return processor, network if dtype == "auto" else network.to(getattr(torch, dtype))
    transformers = library("transformers")
    if (kind := load_config(source).model_type) not in ARCHITECTURES:
        raise UserError(f"model.name={source.name} is a {kind} model. lcx runs the SmolVLM and Idefics3 families.")
    network = load_weights(source, transformers.AutoModelForImageTextToText, dtype=dtype)
    return source.load(transformers.AutoProcessor.from_pretrained, backend="pil"), network
