"""A small and a large pretrained model, and a router between them."""

import json
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from lcx.core.errors import UserError
from lcx.core.options import Count, NameOrFolder, Natural, Probability
from lcx.generation.thinking import with_thinking
from lcx.models.pretrained.frozen import load_frozen
from lcx.models.pretrained.hub import Source
from lcx.models.pretrained.loading import Precision, load_tokenizer
from lcx.models.pretrained.tuned import NOT_TUNED, Tuned, source_of
from lcx.models.router import TOP_LOGITS, Router
from lcx.models.thresholds import Thresholds


class Pair(nn.Module):
    """Two frozen models of one family, and the router that trains. Prompts take the large model's chat template."""

    def __init__(
        self,
        *,
        device: str,
        small: NameOrFolder,
        large: NameOrFolder,
        dtype: Precision,
        chat_template: bool,
        thinking: bool | None,
        width: Count,
        blocks: Natural,
        dropout: Probability,
        tuned: Mapping[str, Tuned] = NOT_TUNED,
    ) -> None:
        super().__init__()
        first = load_tokenizer(source_of("small", tuned, Source("model.small", small)))
        second = load_tokenizer(source_of("large", tuned, Source("model.large", large)))
        self.tokenizer = with_thinking(second, thinking)
        if _tokens_of(first) != _tokens_of(self.tokenizer):
            raise UserError(
                f"model.small={small} and model.large={large} have different tokenizers, so neither can continue the "
                "other's tokens. Choose two models of one family."
            )
        if chat_template and not self.tokenizer.chat_template:
            raise UserError(f"model.large={large} has no chat template. Set model.chat_template=false.")
        if len(self.tokenizer) < TOP_LOGITS:
            raise UserError(f"The router reads {TOP_LOGITS} logits, and model.small={small} has fewer tokens.")
        self.small = load_frozen("model.small", small, device, dtype, run=tuned.get("small"))
        self.small.require_packing("model.small", "routing")
        self.large = load_frozen("model.large", large, device, dtype, run=tuned.get("large"))
        self.large.require_packing("model.large", "routing")
        self.chat_template = chat_template
        network = self.small.base.network
        sizes = network.get_output_embeddings().in_features, network.get_input_embeddings().embedding_dim
        self.router = Router(*sizes, width, blocks, dropout)
        self.thresholds = Thresholds()

    def forward(self, token: Tensor, hidden: Tensor, top_logits: Tensor) -> Tensor:
        """The logit of each proposed token's being divergent, [tokens]."""
        features = hidden, self.small.base.network.get_input_embeddings()(token), top_logits
        return self.router(*(each.to(self.router.logits.weight.dtype) for each in features))

    @property
    def source_hashes(self) -> dict[str, str]:
        """The identity of each model's files."""
        models = {"small": self.small, "large": self.large}
        return {option: model.source_hashes["name"] for option, model in models.items() if model.source_hashes}

    @property
    def ends(self) -> set[int]:
        """The tokens that end a text for either model."""
        named = [model.base.network.generation_config.eos_token_id for model in (self.small, self.large)]
        listed = [each if isinstance(each, list) else [each] for each in (*named, self.tokenizer.eos_token_id)]
        return {token for tokens in listed for token in tokens if token is not None}


def _tokens_of(tokenizer: Any) -> Any:
    """What each token means. How a text is framed, and which token ends it, may differ within a family."""
    return tokenizer.get_vocab(), json.loads(tokenizer.backend_tokenizer.to_str())["model"].get("merges")
