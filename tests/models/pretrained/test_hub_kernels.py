"""No model that lcx loads makes transformers fetch code from the Hub, though transformers was imported first."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers.integrations import hub_kernels

from lcx.core.errors import UserError
from lcx.core.mixer import Context
from lcx.models.pretrained import toy
from lcx.models.pretrained.embedder import load_embedder
from lcx.models.pretrained.frozen import load_frozen
from lcx.models.pretrained.vision import VisionLanguage


@pytest.fixture
def fetched(monkeypatch):
    """What transformers asks for. `kernelize` is what fetches a model's kernels, once it lies on a GPU."""
    asked = []

    def get_kernel(name, **_):
        asked.append(name)
        raise ConnectionError

    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    monkeypatch.setattr(hub_kernels, "get_kernel_hub", get_kernel, raising=False)
    monkeypatch.setattr(transformers.modeling_utils, "kernelize", lambda model, **_: asked.append(type(model)))
    return asked


def with_config(folder, **changes):
    file = shutil.copytree(folder, Path("mine")) / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))
    return "mine"


def load(name):
    return load_frozen("model.name", str(name), "cpu")


def test_no_kind_of_model_is_given_kernels(saved, fetched):
    processor, network = toy.vision_language()
    network.save_pretrained("vision")
    processor.save_pretrained("vision")
    get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(saved("llama")), LoraConfig()).save_pretrained(
        "lora"
    )
    fetched.clear()
    load(saved("llama")).train().eval()
    load("lora").train().eval()
    load_embedder(str(saved("roberta")), "task.embedder")(["a text"])
    VisionLanguage(device="cpu", name="vision", revision=None, dtype="auto", image_size=None).train().eval()
    assert fetched == []


@pytest.mark.parametrize(
    "changes",
    [
        {"attn_implementation": "kernels-community/some-attention"},
        {"attn_implementation": "flash_attention_2"},
        {"experts_implementation": "sonicmoe"},
    ],
    ids=str,
)
def test_a_models_config_cannot_name_a_kernel(saved, fetched, changes):
    tokens = torch.arange(9)[None]
    found = load(with_config(saved("mixtral"), **changes))(tokens, Context())
    assert fetched == []
    assert torch.equal(found, load(saved("mixtral"))(tokens, Context()))


def test_weights_in_fp8_are_unpacked_even_where_a_kernel_could_run_them(saved, fetched, monkeypatch):
    quantization = {"quant_method": "fp8", "weight_block_size": [8, 8], "modules_to_not_convert": ["lm_head"]}
    weights = load_file(
        file := Path(with_config(saved("llama"), quantization_config=quantization), "model.safetensors")
    )
    for name in [name for name in weights if name.endswith("proj.weight")]:
        weights[f"{name}_scale_inv"] = torch.full([size // 8 for size in weights[name].shape], 0.5)
        weights[name] = weights[name].to(torch.float8_e4m3fn)
    save_file(weights, file, {"format": "pt"})
    quantizer = transformers.quantizers.auto.FineGrainedFP8HfQuantizer
    monkeypatch.setattr(quantizer, "validate_environment", lambda *_, **__: None)  # on a CPU it would unpack them
    unpacked = load("mine").base.network.model.layers[0].mlp.up_proj.weight
    assert torch.equal(unpacked, weights["model.layers.0.mlp.up_proj.weight"].float() / 2)
    assert fetched == []


def test_a_quantisation_that_runs_only_on_a_kernel_is_refused(saved, fetched):
    with pytest.raises(UserError, match="would fetch code from the Hub"):
        load(with_config(saved("llama"), quantization_config={"quant_method": "eetq"}))
