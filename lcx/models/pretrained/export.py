"""Writing a `Pretrained` as a folder that stock transformers or peft loads to the same logits."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lcx.attention.base import SoftmaxMixer
from lcx.attention.dense import Dense
from lcx.attention.window import Window
from lcx.core.errors import RunError
from lcx.core.extras import library
from lcx.core.mixer import Context
from lcx.models.pretrained import Pretrained, toy
from lcx.models.pretrained.hub import Source
from lcx.models.pretrained.loading import load_network, load_tokenizer, with_adapter
from lcx.models.pretrained.survey import gap, noise, survey

ONE_WINDOW = ("mistral", "mixtral", "phi3")
"""The architectures whose config sets one window for all layers."""
WINDOW_BY_LAYER = ("qwen2", "qwen3")
"""Those whose config also says which layers have it."""
SAMPLE = "It's 12.5% of a naïve café's   bill,\n\n\tisn't it? 東京"


class NotStockError(Exception):
    """No config of transformers gives a model's attention. The message ends the sentence "Its mixer ..."."""


def stock_config(model: Pretrained) -> dict[str, Any]:
    """The changes to config.json under which stock transformers computes what the model's mixers do."""
    windows = _windows(model)
    if windows == [layer.host.window for layer in model.routed.layers]:
        return {}
    config = model.loaded.network.config
    sizes = {window for window in windows if window}
    changes: dict[str, Any] = {"sliding_window": max(sizes)}
    is_uniform = len(set(windows)) == 1
    if is_uniform and config.model_type in ONE_WINDOW:
        return changes
    if is_uniform and config.model_type == "llama" and not (config.attention_bias or config.mlp_bias):
        return changes | {"model_type": "mistral", "architectures": ["MistralForCausalLM"]}  # a Llama with a window
    if len(sizes) == 1 and config.model_type in WINDOW_BY_LAYER:
        kinds = ["sliding_attention" if window else "full_attention" for window in windows]
        return changes | {"use_sliding_window": True, "layer_types": kinds}
    raise NotStockError(f"has windows that the config of a {config.model_type} model cannot express")


def write_stock(model: Pretrained, folder: Path, *, merge: bool) -> list[str]:
    """Write the model and its tokenizer into `folder`, and check what loads from there. The model is used up.

    Args:
        model: One for which `stock_config` raises nothing.
        folder: An empty folder.
        merge: Whether an adapter is added into the weights. It is anyway where it could not be loaded by itself.

    Returns:
        Paragraphs that say what was written, and how to load it.
    """
    changes = stock_config(model)
    network, adapted = model.loaded
    base = _base_of(model.source)
    tokens = torch.arange(10, 26, device=network.device)[None]
    with torch.no_grad():
        expected = model(tokens, Context()).cpu()
    tolerance = noise(network.dtype)

    tokenizer = load_tokenizer(model.source)  # anew, since lcx writes `model.thinking` into the chat template
    tokenizer.save_pretrained(folder)
    written = Source("--output", str(folder), trust_remote_code=model.source.trust_remote_code)
    if adapted is None or merge or changes or base.name in toy.LAYERS:
        notes = _write_whole(network if adapted is None else _merged(adapted), folder, changes)
        if adapted is not None:
            notes.append("The adapter is merged into the weights" + _why_merged(merge, changes))
        loaded = load_network(written, "auto", None, None).network
        reloaded_tokenizer = load_tokenizer(written)
    else:
        notes = _write_adapter(adapted, folder, base)
        loaded = with_adapter(load_network(base, _name_of(network.dtype), None, None).network, written).network
        reloaded_tokenizer = written.load(library("transformers").AutoTokenizer.from_pretrained)

    _require_same_logits(loaded, tokens.cpu(), expected, tolerance)
    if changes and [layer.host.window for layer in survey(loaded)] != _windows(model):
        raise RunError("transformers does not give the written model the run's windows, so nothing was exported.")
    if reloaded_tokenizer.encode(SAMPLE) != tokenizer.encode(SAMPLE):
        raise RunError("The written tokenizer gives other tokens than the run's, so nothing was exported.")
    return notes


def _windows(model: Pretrained) -> list[int | None]:
    """Each layer's window, if that is all in which the mixers differ from the model's own attention."""
    windows = []
    for mixer, layer in zip(model.mixers, model.routed.layers, strict=True):
        assert isinstance(mixer, SoftmaxMixer)
        if type(mixer) not in (Dense, Window):
            raise NotStockError(f"is {type(mixer).__name__}, which transformers does not have")
        if mixer.positions != "auto" or mixer.qk_norm:
            raise NotStockError("changes the model's positions, or normalises its queries and keys")
        rules = mixer.rules()
        if rules.get("sinks"):
            raise NotStockError("has sink tokens, which the windows of transformers do not")
        windows.append(min(filter(None, (layer.host.window, rules.get("window"))), default=None))
    return windows


def _base_of(source: Source) -> Source:
    """The model that an adapter would be loaded onto."""
    return source if source.name in toy.LAYERS else source.base() or source


def _merged(adapted: Any) -> Any:
    """In 16 bits, most of a small adapter's effect would be rounded away."""
    if adapted.dtype.itemsize < 4:
        adapted.to(torch.float32)
    return adapted.merge_and_unload()


def _why_merged(is_asked: bool, changes: dict[str, Any]) -> str:
    if is_asked:
        return "."
    return ", since an adapter cannot set a window." if changes else ", since only lcx has the toy model."


def _write_whole(network: Any, folder: Path, changes: dict[str, Any]) -> list[str]:
    network.save_pretrained(folder)
    _update_json(folder / "config.json", changes)
    notes = [
        "This is a whole model for transformers, with its tokenizer:",
        f"    model = transformers.{_auto_class(network)}.from_pretrained(FOLDER)",
    ]
    if changes:
        notes.append(f"Its config sets the run's window of {changes['sliding_window']:,} tokens.")
    if "model_type" in changes:
        notes.append("Llama's config has no window, so the model is written as Mistral, which is otherwise the same.")
    return notes


def _write_adapter(adapted: Any, folder: Path, base: Source) -> list[str]:
    """A base on the Hub is named with its commit. A folder is not, since its path holds only on this machine."""
    adapted.save_pretrained(str(folder), save_embedding_layers=False)  # or peft would ask the Hub
    (folder / "README.md").unlink()  # a blank model card
    is_local = Path(base.name).is_dir()
    commit = None if is_local else base.hashes("name").get("name")
    named = {"base_model_name_or_path": None if is_local else base.name, "revision": commit}
    _update_json(folder / "adapter_config.json", named)

    network = adapted.get_base_model()
    where = "BASE" if is_local else f'"{base.name}", revision="{commit}"'
    notes = [
        "This is a LoRA adapter for peft, with its tokenizer:",
        f'    base = transformers.{_auto_class(network)}.from_pretrained({where}, dtype="{_name_of(network.dtype)}")\n'
        "    model = peft.PeftModel.from_pretrained(base, FOLDER)",
    ]
    if is_local:
        notes.append(
            f"BASE is the folder `{Path(base.name).name}` that it was trained on, wherever that lies. "
            "`lcx export --merge` writes a model that needs no other."
        )
    return notes


@torch.no_grad()
def _require_same_logits(network: Any, tokens: Tensor, expected: Tensor, tolerance: float) -> None:
    found = network(input_ids=tokens, use_cache=False).logits
    if not (distance := gap(expected, found.to(expected))) <= tolerance:
        raise RunError(f"The written model's logits differ from the run's by {distance:.1%}, so nothing was exported.")


def _update_json(file: Path, changes: dict[str, Any]) -> None:
    file.write_text(json.dumps(json.loads(file.read_bytes()) | changes, indent=2) + "\n", encoding="utf-8")


def _auto_class(network: Any) -> str:
    has_tower = network.config.get_text_config() is not network.config
    return "AutoModelForImageTextToText" if has_tower else "AutoModelForCausalLM"


def _name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
