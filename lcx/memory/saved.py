"""A compressed context in a file."""

import pickle
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import torch
from torch import Tensor

from lcx.core.errors import UserError
from lcx.core.tensor_files import load_tensors, save_tensors
from lcx.generation.model import LanguageModel
from lcx.memory.layer import CacheLayer, SlidingLayer, slides
from lcx.memory.memory import PolicyMemory
from lcx.memory.prefill import prefill
from lcx.memory.quantised_store import QuantisedKV
from lcx.memory.store import PackedKV

FORMAT = 2  # format 1 had no recurrent state, and no quantised stores
SAMPLE = 8  # the tokens whose values tell one model from another


def save(memory: PolicyMemory, tokens: Tensor, path: Path) -> None:
    """Write the memory of a context that nothing has followed yet."""
    if any(type(layer) not in (CacheLayer, SlidingLayer) for layer in memory.layers):
        raise UserError(
            "Only a cache that is compressed once and for all, as by KVzip or any ScoringPolicy, can be saved."
        )
    content = {
        "format": FORMAT,
        "tokens": tokens.clone(),
        "stores": [_fields_of(layer.store.context) for layer in memory.layers],
        "state": memory.state,
        "sample": prefill(memory.model, tokens[:SAMPLE], queries=0, room=0).stores[-1].v,
    }
    save_tensors(content, path)


def load(model: LanguageModel, path: Path, device: torch.device, room: int) -> tuple[PolicyMemory, Tensor]:
    """The memory and its tokens. The model reads the first few again, to show that it is the one that was used."""
    try:
        saved = load_tensors(path, device)
        if saved["format"] > FORMAT:
            raise UserError(f"{path} was saved by a later version of lcx. Upgrade.")
        stores = [QuantisedKV.from_tensors(**each) if "bits" in each else PackedKV(**each) for each in saved["stores"]]
        tokens = saved["tokens"]
        sample = saved["sample"]
        state = saved.get("state", {})
    except (OSError, EOFError, RuntimeError, LookupError, TypeError, pickle.UnpicklingError, BadZipFile) as error:
        raise UserError(f"{path} cannot be read as a context that lcx has saved.") from error
    seen = prefill(model, tokens[:SAMPLE], queries=0, room=0)
    own = seen.stores[-1].v
    layout = len(seen.stores), seen.state.keys(), own.shape, own.dtype
    is_alike = layout == (len(stores), state.keys(), sample.shape, sample.dtype)
    if not (is_alike and (own - sample).norm() <= (0.05 if own.itemsize == 2 else 1e-3) * sample.norm()):
        raise UserError(f"{path} was made with another model, or in another dtype. Compress the context again.")
    layers = [
        SlidingLayer(store.unpacked(), rules, len(tokens)) if slides(rules, len(tokens)) else CacheLayer(store, rules)
        for store, rules in zip(stores, seen.rules, strict=True)
    ]
    state = {name: each.to(seen.state[name].device) for name, each in state.items()}
    memory = PolicyMemory(model, layers, len(tokens), len(tokens) + room, state)
    memory.peak_bytes = memory.held().device
    return memory, tokens


def _fields_of(store: PackedKV | QuantisedKV) -> dict[str, Any]:
    if isinstance(store, PackedKV):
        return vars(store)
    return {"tensors": store.tensors, "bits": store.bits, "size": store.size, "dtype": store.dtype}
