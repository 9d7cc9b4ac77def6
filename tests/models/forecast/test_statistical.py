import numpy as np
import pytest
import torch
from statsmodels.tsa.exponential_smoothing.ets import ETSModel
from statsmodels.tsa.forecasting.theta import ThetaModel

from lcx.core.mixer import Context
from lcx.models.forecast.statistical import DAMPING, Statistical
from tests.models.forecast.inputs import Spec, history_of, select

SPEC = Spec(horizon=12)
MONTHS = torch.arange(60.0)
WAVE = torch.sin(MONTHS * torch.pi / 6)


def forecast(history, spec=SPEC):
    return Statistical(spec=spec)(history, Context())


def of_series(series, **given):
    return history_of(series[None, :, None].clone(), 12, **given)


@pytest.mark.filterwarnings("ignore")
def test_without_a_season_it_is_the_mean_of_two_other_implementations():
    noise = np.random.default_rng(0).normal(size=(2, 48))
    series = 50 + 0.5 * np.arange(48) + noise[0].cumsum() + noise[1]
    theta = ThetaModel(series, deseasonalize=False).fit().forecast(12).to_numpy()
    damped = ETSModel(series, trend="add", damped_trend=True).fit_constrained({"damping_trend": DAMPING}, disp=False)
    result = forecast(of_series(torch.tensor(series)), Spec(horizon=12, seasons=[1]))
    np.testing.assert_allclose(result.flatten(), (theta + damped.forecast(12)) / 2, atol=0.1)


@pytest.mark.parametrize("level", [0, 10], ids=["additive", "multiplicative"])
def test_a_season_keeps_its_phase_through_a_late_start_and_holes(level):
    history = of_series(level + WAVE[:48])
    for hole in (np.s_[:7], np.s_[20:22], np.s_[-3:]):
        history.present[0, hole] = False
        history.values[0, hole] = 99
    torch.testing.assert_close(forecast(history).flatten(), level + WAVE[48:], rtol=0, atol=0.06)


def test_a_season_grows_with_the_level_of_a_positive_series():
    series = (20 + MONTHS) * (1 + 0.3 * WAVE)
    result = forecast(of_series(series[:48])).flatten()
    assert (result / series[48:] - 1).abs().max() < 0.08


def test_a_day_and_a_week_are_both_followed():
    steps = torch.arange(28 * 5 + 12)
    series = torch.tensor([0.0, 2, 1, -3])[steps % 4] + 2 * (steps % 28 < 8)
    result = forecast(of_series(series[:-12]), Spec(longest_lookback=140, horizon=12, seasons=[4, 28]))
    torch.testing.assert_close(result.flatten(), series[-12:], rtol=0, atol=0.2)


def test_noise_is_not_taken_for_a_season():
    torch.manual_seed(0)
    result = forecast(history_of(torch.randn(20, 24, 1), 12))
    assert result.std(1).mean() < 0.3  # the plain means of two seasons would spread by 0.7


def test_each_window_and_channel_is_forecast_alone_and_in_the_tables_units():
    torch.manual_seed(0)
    values = 10 + WAVE[:48, None] + 0.3 * torch.randn(2, 48, 3)
    together = forecast(history_of(values, 12))
    alone = select(history_of((values[..., 2:] - 10) / 4, 12, zero=torch.full((2, 1), -2.5)), [1])
    torch.testing.assert_close(4 * forecast(alone) + 10, together[1:, :, 2:], rtol=0, atol=0.01)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("present", [1, 3])
def test_the_last_of_very_few_values_is_repeated(present):
    history = of_series(MONTHS[:48])
    history.present[:, :-present] = False
    assert forecast(history).flatten().tolist() == [47] * 12


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(4))
def test_sparse_counts_with_any_holes_give_a_forecast_of_their_size(seed):
    torch.manual_seed(seed)
    history = history_of(torch.poisson(2 * torch.rand(12, 1, 1).expand(-1, 48, -1)), 12)
    history.present[:] = torch.rand(12, 48, 1) < torch.linspace(0, 1, 12)[:, None, None]
    assert forecast(history).abs().max() < 2 * history.values.max()
