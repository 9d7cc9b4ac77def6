"""A model that needs no download, for trying out the plumbing. It knows nothing."""

from typing import Any

import torch

from lcx.core.extras import library

NAME = "toy"
LAYERS = {NAME: 2, "toy_small": 1}
CHAT = (
    "{% for turn in messages %}<|turn|>{{ turn.role }}\n{{ turn.content }}<|endoftext|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)
PICTURE_CHAT = CHAT.replace(
    "{{ turn.content }}", "{% for part in turn.content %}{{ part.text if part.text else '<image>' }}{% endfor %}"
)


def tokenizer() -> Any:
    """A tokenizer of bytes."""
    tokenizers = library("tokenizers")
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    inner = tokenizers.Tokenizer(tokenizers.models.BPE({symbol: at for at, symbol in enumerate(alphabet)}, []))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = tokenizers.decoders.ByteLevel()
    inner.add_special_tokens(["<|endoftext|>", "<|turn|>"])
    fast = library("transformers").PreTrainedTokenizerFast
    return fast(tokenizer_object=inner, eos_token="<|endoftext|>", chat_template=CHAT)


def network(name: str = NAME) -> Any:
    """A Llama of two narrow layers, or the first of them, with the same random weights every time."""
    transformers = library("transformers")
    config = transformers.LlamaConfig(
        vocab_size=258, hidden_size=32, intermediate_size=32, num_hidden_layers=2, num_attention_heads=4,
        num_key_value_heads=2, max_position_embeddings=2048,
    )  # fmt: skip
    model = _drawn(transformers.LlamaForCausalLM(config))
    model.config.num_hidden_layers = LAYERS[name]
    del model.model.layers[LAYERS[name] :]
    return model


def vision_language() -> tuple[Any, Any]:
    """A processor and an Idefics3, which turns a picture of 32 pixels a side into four tokens."""
    transformers = library("transformers")
    pictures = transformers.Idefics3ImageProcessorPil()
    processor = transformers.Idefics3Processor(pictures, tokenizer(), image_seq_len=4, chat_template=PICTURE_CHAT)
    narrow = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    ends = {"pad_token_id": processor.tokenizer.eos_token_id, "eos_token_id": processor.tokenizer.eos_token_id}
    config = transformers.Idefics3Config(
        text_config={"model_type": "llama", "vocab_size": len(processor.tokenizer), **narrow, **ends},
        vision_config={"image_size": 32, "patch_size": 8, **narrow},
        image_token_id=processor.image_token_id,
        pad_token_id=ends["pad_token_id"],
    )
    return processor, _drawn(transformers.Idefics3ForConditionalGeneration(config))


def _drawn(model: Any) -> Any:
    random = torch.Generator().manual_seed(0)
    for weight in model.parameters():
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=0.2, generator=random)
    return model
