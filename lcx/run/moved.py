"""Pointing a saved run at a model that has moved, and knowing it there by its content."""

from collections.abc import Collection, Sequence
from copy import deepcopy
from fnmatch import fnmatch

from lcx.config.catalog import Catalog
from lcx.config.components import keys_with_role
from lcx.config.compose import recompose
from lcx.config.overrides import Override, Tree, flat_config
from lcx.config.schema import Config
from lcx.core.errors import UserError
from lcx.core.options import Role
from lcx.models.pretrained.hub import Source, is_gone
from lcx.records.folder import RunFolder
from lcx.run.tuned import tuned_models


def movable_keys(config: Config) -> list[str]:
    """The keys that name a model or a data set, which may be a folder on this machine."""
    return keys_with_role(config, Role.NAME_OR_FOLDER)


def moved_keys(
    saved: Tree, overrides: Sequence[Override], allowed: Sequence[str], command: str, catalog: Catalog, *, trust: bool
) -> list[str]:
    """The overridden keys beyond those `allowed`. Each must name a model, which `require_same_content` then checks."""
    others = [each.key for each in overrides if not any(fnmatch(each.key, pattern) for pattern in allowed)]
    movable = movable_keys(recompose(deepcopy(saved), [], catalog, trust=trust)) if others else []
    for key in others:
        if key not in movable:
            follows = f" If a folder has moved, it can follow {', '.join(movable)}." * bool(movable)
            raise UserError(f"{command} cannot change {key}. It can change {', '.join(allowed)}.{follows}")
    return others


def named_hashes(config: Config, keys: Collection[str]) -> dict[str, str]:
    """The identity of the task's and the model's files under `keys`, found without loading a network."""
    hashes: dict[str, str] = {}
    for key in movable_keys(config):
        group, _, option = key.partition(".")
        if key not in keys or group not in ("task", "model"):
            continue
        options = config.components[group].options
        if group == "model" and (run := tuned_models(config).get(option)):
            hashes[key] = run.identity(run.read_weights())
        else:
            source = Source(key, options[option], options.get("revision"), options.get("trust_remote_code", False))
            hashes |= source.hashes(key)
    return hashes


def require_same_content(folder: RunFolder, config: Config, keys: Collection[str], command: str) -> None:
    """Refuse a new value under one of `keys` unless it holds what the run in `folder` recorded.

    Data and a policy's files are known only once they are read, so `require_same_inputs` compares those.
    """
    saved = folder.read_config()
    before = flat_config(saved)
    now = flat_config(config.to_tree())
    recorded = folder.read_result().source_hashes
    for key in keys:
        group = key.partition(".")[0]
        if now[key] == before.get(key) or group == "data":
            continue
        if not isinstance(now[key], str) or is_gone(now[key]):
            raise UserError(f"{key}={now[key]} is not a folder. Check its spelling.")
        if key not in recorded:
            if saved["format"] == 1 and group == "model":  # its checkpoints hold a fingerprint of the weights
                continue
            raise UserError(f"{command} cannot change {key}, since this run recorded no files under it.")
        if group != "memory" and named_hashes(config, [key]).get(key) != recorded[key]:
            raise UserError(
                f"{key}={now[key]} does not hold the files that this run found at {before[key]}. {command} can follow "
                "a folder that has moved, but another model needs a new run."
            )
