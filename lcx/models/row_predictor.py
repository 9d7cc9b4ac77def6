"""The network that forecasts a head's next row of attention."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from lcx.core.errors import UserError
from lcx.core.options import Positive

FILE = "predictor.json"


@dataclass(frozen=True)
class TraceSpec:
    history: int
    """The rows that a forecast is made from."""
    block: int
    """The keys in each of a row's entries."""


class RowPredictor(nn.Module):
    """Yang et al., "AttentionPredictor: Temporal Patterns Matter for KV Cache Compression", NeurIPS 2025,
    arXiv 2502.04077.

    Unlike theirs, it works on probabilities times `gain`, since most are too small to train on as they are.
    """

    def __init__(self, *, spec: TraceSpec, gain: Positive) -> None:
        super().__init__()
        self.history = spec.history
        self.block = spec.block
        self.gain = gain
        self.features = nn.Sequential(
            nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 32, 3, padding=1), nn.ReLU()
        )
        self.head = nn.Conv1d(32, 1, 1)

    def forward(self, rows: Tensor) -> Tensor:
        """The next row, [heads, blocks], from the latest `rows`, [heads, history, blocks]."""
        return self.head(self.features(self.gain * rows[:, None].to(self.head.weight)).mean(2))[:, 0] / self.gain

    def to_json(self) -> str:
        weights = {name: weight.tolist() for name, weight in self.state_dict().items()}
        return json.dumps({"history": self.history, "block": self.block, "gain": self.gain, "weights": weights}) + "\n"

    @classmethod
    def load(cls, run_dir: str) -> Self:
        try:
            saved = json.loads((Path(run_dir).expanduser() / FILE).read_bytes())
            predictor = cls(spec=TraceSpec(saved["history"], saved["block"]), gain=float(saved["gain"]))
            predictor.load_state_dict({name: torch.tensor(weight) for name, weight in saved["weights"].items()})
        except (OSError, ValueError, LookupError, TypeError, RuntimeError) as error:
            raise UserError(
                f"memory.predictor={run_dir} holds no whole {FILE}. Give the folder of a run of task=traces."
            ) from error
        return predictor.eval().requires_grad_(False)
