"""Keeping out of checkpoints the weights that are still as they were downloaded."""

import hashlib
from typing import Any

import torch
from torch import Tensor, nn

from lcx.core.errors import UserError

SAMPLED = 256
"""The values of each weight that go into a model's fingerprint."""


class Changes(nn.Module):
    """Around a pretrained network. Its `state_dict` has only the weights that have trained, here or in an earlier run.

    A fingerprint of the others shows when a name has come to stand for other weights.
    """

    def __init__(self, network: Any, name: str, has_new_adapter: bool) -> None:
        super().__init__()
        self.network = network
        self.name = name
        self.changed: set[str] = set()
        self.fingerprint: Tensor
        self.register_buffer("fingerprint", _fingerprint(network, has_new_adapter))
        self.register_state_dict_post_hook(_drop_unchanged)
        self.register_load_state_dict_pre_hook(_fill_in_unchanged)

    def start_from_here(self) -> None:
        """Count the present weights as unchanged. Whoever builds this model again will load them again."""
        self.changed.clear()
        self.fingerprint = _fingerprint(self.network, has_new_adapter=False)

    def train(self, mode: bool = True) -> "Changes":
        if mode:
            weights = self.network.named_parameters(remove_duplicate=False)
            self.changed |= {name for name, weight in weights if weight.requires_grad}
        return super().train(mode)


def _drop_unchanged(module: Changes, state: dict[str, Tensor], prefix: str, _metadata: Any) -> None:
    for name in module.network.state_dict().keys() - module.changed:
        del state[f"{prefix}network.{name}"]


def _fill_in_unchanged(module: Changes, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    saved = state.get(f"{prefix}fingerprint")
    if saved is not None and saved.any() and module.fingerprint.any() and saved.tolist() != module.fingerprint.tolist():
        raise UserError(
            f"model.name={module.name} no longer has the weights that the saved run started from. Put those back in "
            "its folder, or set model.revision to their commit, and keep model.dtype."
        )
    for name, weight in module.network.state_dict().items():
        if state.setdefault(f"{prefix}network.{name}", weight) is not weight:
            module.changed.add(name)


def _fingerprint(network: nn.Module, has_new_adapter: bool) -> Tensor:
    """A fingerprint of the weights in bfloat16, and so the same in float32. Zeros if weights are offloaded."""
    digest = hashlib.sha256()
    for name, weight in network.named_parameters():
        if weight.is_meta:
            return torch.zeros(digest.digest_size, dtype=torch.uint8)
        if not (has_new_adapter and "lora_" in name):
            digest.update(weight.detach().flatten()[:SAMPLED].bfloat16().float().cpu().numpy().tobytes())
    return torch.tensor(list(digest.digest()), dtype=torch.uint8)
