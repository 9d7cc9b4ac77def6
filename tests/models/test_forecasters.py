from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge as PeerRidge

from lcx.core.mixer import Context
from lcx.models.forecast.base import History
from lcx.models.forecast.dlinear import DLinear
from lcx.models.forecast.patchtst import Patches
from lcx.models.forecast.ridge import Ridge
from lcx.run.build import Builder
from tests.helpers import config_of
from tests.models.forecast.inputs import Spec

SPEC = Spec(lookback=50, longest_lookback=50, horizon=7, seasons=[4], columns=["a", "b", "c"])
SWITCHED = [
    (f"model={model}", f"model.ibf={ibf}", f"model.htm={htm}")
    for model in ("patchtst", "transformer")
    for ibf in (False, True)
    for htm in (False, True)
]
WITH_A_SLOT = [*SWITCHED, ("model=itransformer",), ("model=pih", "attention=mamba", "model.split=block")]


def model_of(*overrides):
    torch.manual_seed(0)
    return Builder(config_of(*overrides))._model(SPEC)


def forecast(model, past):
    return model(History(past), Context())


@pytest.fixture
def past():
    torch.manual_seed(0)
    return torch.randn(4, 50, 3)


@pytest.mark.parametrize("overrides", WITH_A_SLOT, ids=" ".join)
def test_forecasts_follow_a_change_of_units_or_of_channel_order(overrides, past):
    model = model_of(*overrides).eval()
    plain = forecast(model, past)
    assert plain.shape == (4, 7, 3)
    torch.testing.assert_close(forecast(model, 30 * past + 5), 30 * plain + 5, rtol=1e-3, atol=1e-3)
    torch.testing.assert_close(forecast(model, past[..., [2, 0, 1]]), plain[..., [2, 0, 1]])


@pytest.mark.parametrize("overrides", WITH_A_SLOT, ids=" ".join)
def test_every_parameter_gets_a_finite_gradient_even_from_a_constant_channel(overrides, past):
    model, ctx = model_of(*overrides), Context()
    past[..., 0] = 2
    (model(History(past), ctx).square().mean() + sum(ctx.losses.values())).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize(("model", "mixes"), [("pih", False), ("dlinear", False), ("itransformer", True)])
def test_only_itransformer_mixes_channels(model, mixes, past):
    model, other = model_of(f"model={model}").eval(), past.clone()
    other[..., 0] = torch.randn(4, 50)
    assert torch.equal(forecast(model, past)[..., 1:], forecast(model, other)[..., 1:]) != mixes


def test_each_switch_changes_the_model(past):
    forecasts = {forecast(model_of(*overrides).eval(), past).sum().item() for overrides in SWITCHED}
    assert len(forecasts) == len(SWITCHED)


@pytest.mark.parametrize(("lookback", "count"), [(336, 42), (512, 64), (1024, 128)])
def test_patch_counts_are_the_papers(lookback, count):
    patches = Patches(lookback, 16, 8, multiple_of=2)
    assert (patches.count, patches.padding) == (count, (0, 8))


@pytest.mark.parametrize("lookback", [1, 5, 16, 17, 50, 100])
@pytest.mark.parametrize(("size", "stride", "pieces"), [(16, 8, 1), (16, 8, 4), (5, 5, 3), (1, 1, 2), (7, 3, 2)])
def test_patches_cover_every_step_and_fill_the_pieces(lookback, size, stride, pieces):
    patches = Patches(lookback, size, stride, multiple_of=pieces)
    cut = patches(torch.arange(float(lookback)).view(1, 1, -1))[0, 0]
    assert cut.unique().tolist() == list(range(lookback))
    assert len(cut) == patches.count
    assert patches.count % pieces == 0


def test_a_steps_share_is_the_mean_of_its_patches():
    by_step = Patches(8, 4, 2, multiple_of=1).mean_by_step(torch.tensor([[0.0, 2.0, 4.0, 8.0]]))
    assert by_step[0].tolist() == [0, 0, 1, 1, 3, 3, 6, 6]


def test_seasonal_repeats_the_last_season(past):
    assert torch.equal(forecast(model_of("model=seasonal"), past), past[:, [46, 47, 48, 49, 46, 47, 48]])


def test_dlinears_trend_is_a_moving_average_with_repeated_edges(past):
    model = DLinear(spec=SimpleNamespace(lookback=50, horizon=50), average_over=25).requires_grad_(False)
    for parameter in model.parameters():
        parameter.zero_()
    model.trend.weight.copy_(torch.eye(50))
    expected = np.convolve(np.pad(past[0, :, 0], 12, mode="edge"), np.ones(25) / 25, mode="valid")
    np.testing.assert_allclose(forecast(model, past)[0, :, 0], expected, atol=1e-6)


@pytest.mark.parametrize("missing", [0.0, 0.3])
def test_ridge_equals_scikit_learn_on_the_observed_targets(missing):
    torch.manual_seed(0)
    past, future = torch.randn(200, 50, 1) + 3, torch.randn(200, 7, 1)
    future[torch.rand_like(future) < missing] = torch.nan
    model = Ridge(spec=SPEC, penalty=2.5, center=True, max_windows=1000)
    batches = [*zip(map(History, past.split(64)), future.split(64), strict=True)]
    model.fit(SimpleNamespace(evenly=lambda budget: None, batches=lambda ids: batches), None)
    level = past.mean(1)
    for step in range(7):
        seen = future[:, step, 0].isfinite()
        peer = PeerRidge(alpha=2.5).fit((past[..., 0] - level)[seen].double(), (future[:, step] - level)[seen, 0])
        expected = peer.predict(past[..., 0] - level) + level[:, 0].numpy()
        np.testing.assert_allclose(forecast(model, past)[:, step, 0].detach(), expected, atol=1e-5)
