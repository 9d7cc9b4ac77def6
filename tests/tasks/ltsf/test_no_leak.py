"""No forecast depends on what happens after its origin, other than the known covariates of its horizon."""

import numpy as np
import pandas as pd
import pytest

from lcx.config.catalog import Catalog
from tests.helpers import slow_except
from tests.models.forecast.inputs import tiny_chronos
from tests.tasks.ltsf.tables import promoted, run, saved

FORECASTERS = [name for name, about in Catalog().describe("model").items() if "forecaster" in about.offers]
ROLES = "data.targets=[sales]", "data.known=[promo]", "data.observed=[price,sky]", "data.static=[size]"


def shops():
    parts = [promoted(120, seed).assign(shop=f"s{seed}", size=seed + 2) for seed in range(2)]
    table = pd.concat([*parts, promoted(120, 2)[-20:].assign(shop="new", size=9)], ignore_index=True)
    table["sky"] = np.where(table["rumour"] > 0.5, "sun", "rain")
    return table.assign(sales=table["sales"].mask(table["rumour"] < 0.03))


@pytest.mark.parametrize("model", slow_except(["ridge", "trees", "pih"], FORECASTERS))
def test_changing_what_follows_an_origin_does_not_change_its_forecast(model, tmp_path):
    random = np.random.default_rng(FORECASTERS.index(model))
    options = [*ROLES, "data.test_windows=3", "data.missing=fill", "task.lookback=21"]
    options += {
        "chronos": [f"model.name={tiny_chronos(tmp_path / 'tiny') if model == 'chronos' else ''}"],
        "quantile_mlp": ["model.steps=20"],
        "patchtst": ["trainer.limit_train_batches=5", "model.quantiles=true"],
        "ridge": ["task.refit_every=1"],
    }.get(model, [])
    table = shops()
    cutoff = table["day"].max() - pd.Timedelta(days=7 * random.integers(2, 4))
    later = table["day"] > cutoff
    changed = table.copy()
    changed.loc[later, ["sales", "price"]] = random.normal(0, 1000, (later.sum(), 2))
    changed.loc[later, "sky"] = "hail"
    changed["promo"] ^= table["day"] > cutoff + pd.Timedelta(days=7)

    before, after = (saved(run(each, *options, model=model), "predictions") for each in (table, changed))
    both = before.merge(after, on=["shop", "day", "cutoff"])
    is_blind = pd.to_datetime(both["cutoff"]) <= cutoff
    assert is_blind.sum() >= 12
    for column in ("forecast", "lower", "upper", "q0.3", "baseline"):
        np.testing.assert_allclose(both[f"{column}_x"][is_blind], both[f"{column}_y"][is_blind], rtol=1e-5)
    assert not np.allclose(both["forecast_x"][~is_blind], both["forecast_y"][~is_blind])
