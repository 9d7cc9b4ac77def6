"""Rotary embeddings whose frequencies depend on the sequence's length: transformers' `longrope` and `dynamic`."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


def stretching(network: Any) -> list[dict[str, Any]]:
    """The parameters of the network's rotations of these kinds. Each type of layer may have its own."""
    rope = getattr(network.config.get_text_config(), "rope_parameters", None) or {}
    rotations = [rope, *(each for each in rope.values() if isinstance(each, dict))]
    return [each for each in rotations if each.get("rope_type") in ("dynamic", "longrope")]


def windows(network: Any) -> tuple[int | None, int | None]:
    """The most tokens that the network reads with its first rotation, and the most that it was trained on."""
    config = network.config.get_text_config()
    longest = getattr(config, "max_position_embeddings", None)
    for rope in stretching(network):
        if rope["rope_type"] == "longrope":
            return rope.get("original_max_position_embeddings") or config.original_max_position_embeddings, longest
    return longest, longest


def rotary_modules(network: Any) -> list[nn.Module]:
    """The modules that turn a text's positions into angles. A vision tower's take none."""
    rotary = [module for module in network.modules() if "Rotary" in type(module).__name__]
    return [module for module in rotary if "position_ids" in inspect.signature(module.forward).parameters]


@contextmanager
def rotated_for(length: int, modules: list[nn.Module]) -> Iterator[None]:
    """Inside, the rotary `modules` use the frequencies of a sequence of `length`, whichever of its tokens they get.

    By themselves they go by the highest position in each pass, so keys cached earlier would not fit later queries.
    """
    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(partial(_angles_for, length), with_kwargs=True))
        yield


def _angles_for(length: int, module: nn.Module, arguments: Any, options: Any, _angles: Any) -> tuple[Tensor, Tensor]:
    call = inspect.signature(module.forward).bind(*arguments, **options)
    positions = call.arguments["position_ids"]
    last = torch.full_like(positions[..., :1], length - 1)

    def at(forward: Callable[..., Any], where: Tensor) -> Any:
        call.arguments["position_ids"] = where
        return forward(*call.args, **call.kwargs)

    at(module.forward, torch.zeros_like(last))  # `dynamic` keeps an earlier sequence's frequencies until a short one
    at(module.forward, last)
    without_update = partial(inspect.unwrap(type(module).forward), module)
    cos, sin = at(without_update, torch.cat([positions, last], -1))  # some also scale by the highest position
    return cos[..., :-1, :], sin[..., :-1, :]
