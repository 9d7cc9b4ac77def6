"""Scale-invariant attention."""

from dataclasses import dataclass
from typing import Any

from lcx.attention.base import SoftmaxMixer
from lcx.attention.positions import Scheme
from lcx.core.options import Auto, Positive


@dataclass(eq=False, repr=False, kw_only=True)
class ScaleInvariant(SoftmaxMixer):
    """Logits are scaled and shifted by distance, so that each decade of it gets about the same total weight.

    From Anson, Wang and Aitchison, "Scale-invariant attention", NeurIPS 2025, arXiv 2505.17083. The theory assumes
    logits of unit variance, hence `qk_norm`. The paper is causal only; in an encoder, later keys count by distance too.
    """

    tau: Positive = 10.0
    positions: Scheme | Auto = "p_rope"
    qk_norm: bool = True

    def rules(self) -> dict[str, Any]:
        return {"tau": self.tau}
