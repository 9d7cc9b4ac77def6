"""Hybrids: an `attention` choice whose `pattern` names a mixer for each layer, with their options under their names."""

from collections.abc import Callable
from dataclasses import replace

from lcx.config.catalog import About
from lcx.config.overrides import Tree
from lcx.core.errors import UserError


def members(node: Tree) -> list[str]:
    """The distinct mixers of a hybrid. Any other mixer has none."""
    if "pattern" not in node or node.get("_target_"):
        return []
    pattern = node["pattern"]
    if not (isinstance(pattern, list) and pattern and all(isinstance(name, str) for name in pattern)):
        raise UserError(f"attention.pattern={pattern} must be a list of mixers, such as [mamba,mamba,mamba,dense].")
    return list(dict.fromkeys(pattern))


def layers(name: str, node: Tree) -> list[tuple[str, Tree]]:
    """The names and options of the saved mixers that the layers take in turn."""
    return [(member, node[member]) for member in node["pattern"]] if members(node) else [(name, node)]


def forget_others(node: Tree, former: list[str]) -> None:
    for name in set(former) - set(members(node)):
        node.pop(name, None)


def fill_in(node: Tree, defaults_of: Callable[[str, Tree], Tree]) -> None:
    """Put each member's defaults under what the hybrid sets for it."""
    for name in members(node):
        if not isinstance(own := node.get(name, {}), dict):
            raise UserError(f"attention.{name} must hold that mixer's options.")
        node[name] = defaults_of(name, own) | own
        if members(node[name]):
            raise UserError(f"attention.pattern names {name}, which is a hybrid itself. List its mixers instead.")


def combined(about: About, node: Tree) -> About:
    """A hybrid offers what all of its members do, and needs what any of them does."""
    if not (parts := [About.of("attention", name, node[name]) for name in members(node)]):
        return about
    offers = [offer for offer in parts[0].offers if all(offer in part.offers for part in parts)]
    return replace(about, offers=offers, needs={need: why for part in parts for need, why in part.needs.items()})
