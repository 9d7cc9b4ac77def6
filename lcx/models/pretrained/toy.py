"""A model that needs no download, for trying out the plumbing. It knows nothing."""

from typing import Any

import torch

from lcx.models.pretrained.hub import library

NAME = "toy"
CHAT = (
    "{% for turn in messages %}<|turn|>{{ turn.role }}\n{{ turn.content }}<|endoftext|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)


def tokenizer() -> Any:
    """Of bytes."""
    tokenizers = library("tokenizers")
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    inner = tokenizers.Tokenizer(tokenizers.models.BPE({symbol: at for at, symbol in enumerate(alphabet)}, []))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = tokenizers.decoders.ByteLevel()
    inner.add_special_tokens(["<|endoftext|>", "<|turn|>"])
    fast = library("transformers").PreTrainedTokenizerFast
    return fast(tokenizer_object=inner, eos_token="<|endoftext|>", chat_template=CHAT)


def network() -> Any:
    """A Llama of two narrow layers, with the same random weights every time."""
    transformers = library("transformers")
    config = transformers.LlamaConfig(
        vocab_size=258, hidden_size=32, intermediate_size=32, num_hidden_layers=2, num_attention_heads=4,
        num_key_value_heads=2, max_position_embeddings=2048,
    )  # fmt: skip
    model, random = transformers.LlamaForCausalLM(config), torch.Generator().manual_seed(0)
    for weight in model.parameters():
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=0.2, generator=random)
    return model
