"""From a source to a network whose weights are all there."""

from typing import Any, Literal, NamedTuple

import torch

from lcx.core.errors import UserError
from lcx.core.extras import library
from lcx.models.pretrained import toy
from lcx.models.pretrained.hub import Source
from lcx.models.pretrained.weights import load_config, load_weights

Precision = Literal["auto", "float32", "bfloat16", "float16"]


def load_tokenizer(source: Source) -> Any:
    return toy.tokenizer() if source.name in toy.LAYERS else source.tokenizer()


class Loaded(NamedTuple):
    """A network of transformers, and peft's wrapper around it if it has an adapter."""

    network: Any
    adapted: Any = None


def load_network(source: Source, dtype: str, device_map: Any, lora_rank: int | None) -> Loaded:
    """The causal language model of `source`. With an adapter, be it loaded or new, only the adapter can train."""
    if source.name in toy.LAYERS:
        network = toy.network(source.name).to(torch.float32 if dtype == "auto" else getattr(torch, dtype))
    elif base := source.base():
        if lora_rank:
            raise UserError(f"model.name={source.name} is an adapter already. Leave out model.lora_rank.")
        return with_adapter(load_network(base, dtype, device_map, None).network, source)
    else:
        network = load_weights(source, _auto_class(source), dtype=dtype, device_map=device_map)
    if not lora_rank:
        return Loaded(network.eval())
    peft = library("peft")
    config = peft.LoraConfig(r=lora_rank, lora_alpha=2 * lora_rank, target_modules="all-linear")
    adapted = peft.get_peft_model(network, config)
    return Loaded(adapted.get_base_model().eval(), adapted)


def with_adapter(network: Any, adapter: Source) -> Loaded:
    load = library("peft").PeftModel.from_pretrained
    adapted = adapter.load(lambda name, trust_remote_code, **how: load(network, name, is_trainable=True, **how))
    return Loaded(adapted.get_base_model().eval(), adapted)


def _auto_class(source: Source) -> Any:
    """Some language models, such as `mistral3`, are published only together with a vision tower."""
    transformers = library("transformers")
    kind = type(load_config(source))
    is_causal = kind in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    if not is_causal and kind in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM
