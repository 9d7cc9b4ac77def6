"""A compressed context in a file."""

import pickle
from pathlib import Path
from zipfile import BadZipFile

import torch
from torch import Tensor

from lcx.core.errors import UserError
from lcx.core.tensor_files import load_tensors, save_tensors
from lcx.generation.model import LanguageModel
from lcx.memory.layer import CacheLayer, SlidingLayer, slides
from lcx.memory.memory import PolicyMemory
from lcx.memory.prefill import prefill
from lcx.memory.store import PackedKV

FORMAT = 1
SAMPLE = 8  # the tokens whose values tell one model from another


def save(memory: PolicyMemory, tokens: Tensor, path: Path) -> None:
    if any(type(layer) not in (CacheLayer, SlidingLayer) for layer in memory.layers):
        raise UserError(
            "Only a cache that is compressed once and for all, as by KVzip or any ScoringPolicy, can be saved."
        )
    stores = [vars(layer.store.keeping(None, 0)) for layer in memory.layers]  # without what questions have left
    sample = prefill(memory.model, tokens[:SAMPLE], queries=0, room=0).layers[-1].store.v
    save_tensors({"format": FORMAT, "tokens": tokens.clone(), "stores": stores, "sample": sample}, path)


def load(model: LanguageModel, path: Path, device: torch.device, room: int) -> tuple[PolicyMemory, Tensor]:
    """The memory and its tokens. The model reads the first few again, to show that it is the one that was used."""
    try:
        saved = load_tensors(path, device)
        stores = [PackedKV(**each).keeping(None, room) for each in saved["stores"]]
        tokens = saved["tokens"]
        sample = saved["sample"]
        is_newer = saved["format"] > FORMAT
    except (OSError, EOFError, RuntimeError, LookupError, TypeError, pickle.UnpicklingError, BadZipFile) as error:
        raise UserError(f"{path} cannot be read as a context that lcx has saved.") from error
    if is_newer:
        raise UserError(f"{path} was saved by a later version of lcx. Upgrade.")
    seen = prefill(model, tokens[:SAMPLE], queries=0, room=0).layers
    own = seen[-1].store.v
    is_alike = (len(seen), own.shape, own.dtype) == (len(stores), sample.shape, sample.dtype)
    if not (is_alike and (own - sample).norm() <= (0.05 if own.itemsize == 2 else 1e-3) * sample.norm()):
        raise UserError(f"{path} was made with another model, or in another dtype. Compress the context again.")
    layers = [
        SlidingLayer(store, each.rules, len(tokens), room)
        if slides(each.rules, len(tokens))
        else CacheLayer(store, each.rules)
        for store, each in zip(stores, seen, strict=True)
    ]
    return PolicyMemory(model, layers, len(tokens), len(tokens) + room), tokens
