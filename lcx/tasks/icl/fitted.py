"""What a run has chosen and fitted, and how a checkpoint holds it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter, ValidationError
from torch import nn

from lcx.core.errors import UserError, first_line
from lcx.data.labelled.spec import Examples
from lcx.tasks.icl.calibration import Calibration
from lcx.tasks.icl.cheap import Linear, Tfidf
from lcx.tasks.icl.hido import Order
from lcx.tasks.icl.prompts import Demonstration

CHEAP = ("tfidf", "embedding")


@dataclass(frozen=True, kw_only=True)
class Prompted:
    """The language model as a classifier."""

    prompts: list[list[list[Demonstration]]]
    """Each is in blocks. Their log-probabilities are averaged."""
    calibration: Calibration
    nearest: int = 0
    """If not 0, the one prompt is a store, of which a query is shown only this many that are most like it."""


@dataclass(frozen=True, kw_only=True)
class Trial:
    """A line of the leaderboard of `method=auto`."""

    candidate: str
    texts: int = 0
    """The validation texts that it was scored on."""
    accuracy: float | None = None
    log_loss: float | None = None
    outcome: str = ""


@dataclass(frozen=True, kw_only=True)
class Choice:
    """All that a run has chosen, apart from arrays."""

    weights: dict[str, float] = field(default_factory=dict)
    """The logits are the weighted sum of these members' scores. One that is not in `CHEAP` is `prompted`."""
    prompted: Prompted | None = None
    order: Order = ()
    """The places in the spec of the demonstrations that a search has ordered."""
    calibration_rows: Examples = field(default_factory=lambda: Examples([], []))
    """With these, the test calibrates its random orders too."""
    counts: dict[str, int] = field(default_factory=dict)
    """What the fit has used, by the names of the `cost/` metrics."""
    trials: list[Trial] = field(default_factory=list)
    embedder_hash: str | None = None


class Fitted(nn.Module):
    """A `Choice` with its arrays. They stay on the host, and their sizes are known only after a fit.

    In a `state_dict` each array is a tensor, and the choice is the bytes of its JSON.
    """

    def __init__(self) -> None:
        super().__init__()
        self.choice = Choice()
        self.tfidf: Tfidf | None = None
        self.embedding: Linear | None = None
        self.store: np.ndarray | None = None
        """The embeddings of the demonstrations among which `Prompted.nearest` looks, [demonstrations, size]."""

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        arrays = {"choice": np.frombuffer(bytearray(_CHOICE.dump_json(self.choice)), np.uint8)}
        for name, classifier in (("tfidf", self.tfidf), ("embedding", self.embedding)):
            if classifier is not None:
                arrays |= {f"{name}_{part}": array for part, array in classifier._asdict().items()}
        if self.store is not None:
            arrays["store"] = self.store
        destination.update({prefix + name: torch.from_numpy(array) for name, array in arrays.items()})

    def _load_from_state_dict(self, state_dict: Mapping[str, Any], prefix: str, *_: Any, **__: Any) -> None:
        own = [name for name in state_dict if name.startswith(prefix)]
        arrays = {name.removeprefix(prefix): state_dict[name].cpu().numpy() for name in own}

        def parts(name: str, fields: tuple[str, ...]) -> list[np.ndarray]:
            return [arrays[f"{name}_{part}"] for part in fields]

        try:
            self.choice = _CHOICE.validate_json(arrays["choice"].tobytes())
            self.tfidf = Tfidf(*parts("tfidf", Tfidf._fields)) if "tfidf_bias" in arrays else None
            self.embedding = Linear(*parts("embedding", Linear._fields)) if "embedding_bias" in arrays else None
        except (KeyError, ValidationError) as error:
            raise UserError(f"The checkpoint holds no classifier of task=icl: {first_line(error)}") from error
        self.store = arrays.get("store")


_CHOICE = TypeAdapter(Choice)
