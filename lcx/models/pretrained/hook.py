"""The way from a transformers model's attention layers into lcx, through its `AttentionInterface`."""

from collections.abc import Callable
from typing import Any, Final, NamedTuple

from torch import Tensor, nn

from lcx.core.extras import library
from lcx.models.pretrained.rotation import Rotation

IMPLEMENTATION = "lcx"
LAYOUTS: Final = ("usual", "by_pair")


class Call(NamedTuple):
    """One layer's request. q and k are rotated already, and `options` are the layer's keyword arguments."""

    module: nn.Module
    q: Tensor
    k: Tensor
    v: Tensor
    mask: Tensor | None
    options: dict[str, Any]

    @property
    def sink_logits(self) -> Tensor | None:
        return self.options.get("s_aux")

    def rotation(self, layout: str) -> Rotation | None:
        """The layer's angles, taken to come for each channel (`usual`) or for each pair of them (`by_pair`)."""
        angles: Any = self.options.get("lcx_rotation")
        if layout not in LAYOUTS or not (isinstance(angles, tuple) and len(angles) == 2 and angles[0].ndim == 3):
            return None
        return Rotation(*angles).doubled() if layout == "by_pair" else Rotation(*angles)


Handler = Callable[[Call], Tensor]
"""A forward pass takes one as `lcx_handler`. It returns [batch, heads, length, head size]."""


class NotRoutedError(Exception):
    """The architecture does not pass a forward pass's keyword arguments on to its attention."""


def route_attention(network: Any, name: str = IMPLEMENTATION) -> None:
    """Send the network's attention to lcx. With no mask function of this `name`, transformers builds no masks."""
    library("transformers").AttentionInterface.register(name, _attend)
    network.set_attn_implementation(name)
    for module in network.modules():
        if type(module).__name__.endswith("Attention") and _pass_on_rotation not in module._forward_pre_hooks.values():
            module.register_forward_pre_hook(_pass_on_rotation, with_kwargs=True)


def _attend(module: nn.Module, q: Tensor, k: Tensor, v: Tensor, attention_mask: Any = None, **options: Any) -> Any:
    if "lcx_handler" not in options:
        raise NotRoutedError
    return options.pop("lcx_handler")(Call(module, q, k, v, attention_mask, options)).transpose(1, 2).contiguous(), None


def _pass_on_rotation(_module: nn.Module, arguments: Any, options: dict[str, Any]) -> Any:
    if "lcx_handler" in options and "position_embeddings" in options:
        return arguments, options | {"lcx_rotation": options["position_embeddings"]}
    return None
