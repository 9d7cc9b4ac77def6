"""How much each covariate matters, by permutation (Breiman, 2001)."""

from collections.abc import Callable, Iterable

import pandas as pd
import torch

from lcx.models.forecast.quantiles import DECILES, pinball
from lcx.tasks.ltsf.forecast import Forecast
from lcx.tasks.ltsf.windows import Batch, Windows

MAX_WINDOWS = 256
BATCH_SIZE = 32


def importance(windows: Windows, forecast: Callable[[Batch], Forecast]) -> pd.DataFrame:
    """For each covariate, the share by which the quantile loss rises when it is taken from another window.

    A covariate whose information another one repeats can seem to matter little.
    """
    spec = windows.panel.spec
    # All passes together forecast no more windows than the test may have.
    affordable = windows.panel.rules.eval_windows // (1 + len(spec.covariates)) // len(spec.columns)
    ids = windows.evenly(max(8, min(MAX_WINDOWS, affordable)) * len(spec.columns))
    order = torch.randperm(len(ids), generator=torch.Generator().manual_seed(0))
    others = torch.empty_like(ids).index_copy(0, order, ids[order.roll(1)])

    def loss(batches: Iterable[Batch]) -> float:
        losses = (pinball(forecast(batch).quantiles(DECILES), batch.truth, DECILES) for batch in batches)
        return sum(float(each.nansum()) for each in losses)

    def swapped(own: Batch, other: Batch, role: str, index: int) -> Batch:
        covariates = getattr(own, role).clone()
        covariates[..., index] = getattr(other, role)[..., index]
        return own._replace(**{role: covariates})

    unchanged = loss(windows.batches(ids, BATCH_SIZE)) or 1
    rows = []
    for role in ("known", "observed", "static"):
        for index, name in enumerate(spec.names(role)):
            pairs = zip(windows.batches(ids, BATCH_SIZE), windows.batches(others, BATCH_SIZE), strict=True)
            rise = loss(swapped(own, other, role, index) for own, other in pairs) / unchanged - 1
            rows.append({"covariate": name, "role": role, "rise_in_loss": rise})
    return pd.DataFrame(rows).sort_values("rise_in_loss", ascending=False, ignore_index=True)
