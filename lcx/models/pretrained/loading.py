"""From a source to a network whose weights are all there."""

from typing import Any, Literal

import torch

from lcx.core.errors import UserError
from lcx.core.extras import library
from lcx.models.pretrained import toy
from lcx.models.pretrained.hub import Source

Precision = Literal["auto", "float32", "bfloat16", "float16"]


def load_tokenizer(source: Source) -> Any:
    return toy.tokenizer() if source.name in toy.LAYERS else source.tokenizer()


def load_network(source: Source, dtype: str, device_map: Any, lora_rank: int | None) -> Any:
    """With an adapter, be it loaded or new, only the adapter can train."""
    if source.name in toy.LAYERS:
        network = toy.network(source.name).to(torch.float32 if dtype == "auto" else getattr(torch, dtype))
    elif base := source.base():
        if lora_rank:
            raise UserError(f"model.name={source.name} is an adapter already. Leave out model.lora_rank.")
        plain, adapted = load_network(base, dtype, device_map, None), library("peft").PeftModel.from_pretrained
        with_adapter = source.load(
            lambda name, trust_remote_code, **how: adapted(plain, name, is_trainable=True, **how)
        )
        return with_adapter.get_base_model().eval()
    else:
        loader = library("transformers").AutoModelForCausalLM.from_pretrained
        network, report = source.load(loader, dtype=dtype, device_map=device_map, output_loading_info=True)
        if missing := sorted(report["missing_keys"]):
            raise UserError(f"{source.key}={source.name} is no whole causal language model: it lacks {missing[0]}.")
    if lora_rank:
        peft = library("peft")
        config = peft.LoraConfig(r=lora_rank, lora_alpha=2 * lora_rank, target_modules="all-linear")
        network = peft.get_peft_model(network, config).get_base_model()
    return network.eval()
