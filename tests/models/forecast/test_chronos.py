import sys
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch

from lcx.core.errors import UserError
from lcx.core.mixer import Context
from lcx.models.forecast import chronos
from lcx.models.forecast.base import LEVELS
from lcx.models.forecast.chronos import Chronos
from tests.models.forecast.inputs import Spec, history_of, select, tiny_chronos

SPEC = Spec(known=[0, 3], observed=[0])
CLOSE = {"rtol": 1e-4, "atol": 1e-4}


@pytest.fixture(scope="module")
def name(tmp_path_factory):
    return tiny_chronos(tmp_path_factory.mktemp("chronos"))


def random_history(channels, horizon=6):
    torch.manual_seed(0)
    known = torch.stack([torch.randn(3, 48 + horizon), torch.randint(3, (3, 48 + horizon))], -1)
    return history_of(torch.randn(3, 48, channels), horizon, known=known, observed=torch.randn(3, 48, 1))


def quantiles(name, history, spec=SPEC, **options):
    return Chronos(spec=spec, name=name, **options).quantiles(history, Context())


@pytest.mark.parametrize("channels", [1, 2])
def test_it_gives_what_the_package_does_for_a_late_start_a_hole_and_covariates(name, channels):
    from chronos import Chronos2Pipeline

    history = random_history(channels)
    history.present[1, :11] = False
    history.present[1, 30:33, 0] = False
    target = history.values[1, 11:].T.clone()
    target[0, 19:22] = torch.nan
    price = history.known[1, 11:, 0].numpy()
    sky = np.array(["clear", "mist", "rain"])[history.known[1, 11:, 1].long()]
    item = {
        "target": target,
        "past_covariates": {"price": price[:-6], "sky": sky[:-6], "visits": history.observed[1, 11:, 0].numpy()},
        "future_covariates": {"price": price[-6:], "sky": sky[-6:]},
    }
    [expected], _ = Chronos2Pipeline.from_pretrained(name).predict_quantiles([item], 6, list(LEVELS))
    torch.testing.assert_close(quantiles(name, history)[1], expected.transpose(0, 1), **CLOSE)


def test_a_forecast_does_not_depend_on_its_batch(name):
    history = random_history(channels=2)
    history.present[0, :20] = False
    history.known[2, :, 1].clamp_(min=1)  # a window that lacks a category
    alone = torch.cat([quantiles(name, select(history, [window])) for window in range(3)])
    torch.testing.assert_close(quantiles(name, history), alone, **CLOSE)


@pytest.mark.parametrize(
    ("field", "where"),
    [
        ("values", np.s_[:, -9:, 1]),
        ("known", np.s_[:, -6:, 0]),
        ("known", np.s_[:, -6:, 1]),
        ("observed", np.s_[:, -9:]),
    ],
)
def test_other_channels_and_each_covariate_reach_the_forecast(name, field, where):
    history = random_history(channels=2)
    before = quantiles(name, history)[:, :, 0]
    getattr(history, field)[where] = 2
    assert (quantiles(name, history)[:, :, 0] - before).abs().max() > 0.01


def test_a_covariate_with_a_constant_past_is_left_out(name):
    history = history_of(random_history(channels=1).values, 6)
    first_holiday = torch.full((3, 54, 1), -0.17)
    first_holiday[:, 50] = 5.9
    with_it = quantiles(name, replace(history, known=first_holiday), Spec(known=[0]))
    torch.testing.assert_close(with_it, quantiles(name, history, Spec()))


def test_a_wide_table_is_forecast_in_groups_of_channels(name, monkeypatch):
    monkeypatch.setattr(chronos, "JOINT_CHANNELS", 3)
    history = random_history(channels=5)
    last_two = replace(history, values=history.values[..., 3:], present=history.present[..., 3:])
    torch.testing.assert_close(quantiles(name, history)[:, :, 3:], quantiles(name, last_two), **CLOSE)


def test_context_limits_what_is_read(name):
    history = random_history(channels=1)
    assert [Chronos(spec=SPEC, name=name, context=steps).context_length for steps in (20, 99)] == [20, 48]
    torch.testing.assert_close(quantiles(name, history, context=20), quantiles(name, history.last(20)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("present", [0, 1, 48])
def test_a_constant_stays_constant_even_past_the_models_longest_horizon(name, present):
    history = history_of(torch.full((1, 48, 1), 3.0), 40)
    history.present[:, : 48 - present] = False
    expected = torch.full((1, 40, 1, len(LEVELS)), 3.0)
    torch.testing.assert_close(quantiles(name, history, Spec(horizon=40)), expected, rtol=0, atol=0.02)


def test_the_weights_stay_out_of_checkpoints_and_training(name):
    model, history = Chronos(spec=SPEC, name=name), random_history(channels=1)
    before = model(history, Context())
    assert not model.state_dict()
    assert torch.equal(model.train()(history, Context()), before)


def test_copies_share_the_weights_whether_made_before_or_after_loading(name):
    model = Chronos(spec=SPEC, name=name)
    assert deepcopy(model).load() is model.load()
    assert deepcopy(model).load() is model.load()


def test_building_it_reads_nothing(tmp_path):
    model = Chronos(spec=SPEC, name=str(tmp_path))
    with pytest.raises(UserError, match="Cannot load"):
        model.load()


def test_a_missing_package_names_the_extra(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "chronos", None)
    with pytest.raises(UserError, match=r"lcx\[chronos\]"):
        Chronos(spec=SPEC, name=name).load()


def test_another_kind_of_model_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "t5", "architectures": ["T5Model"]}')
    with pytest.raises(UserError, match="not a Chronos-2 model"):
        Chronos(spec=SPEC, name=str(tmp_path)).load()


@pytest.mark.slow
@pytest.mark.hub
def test_the_real_model_follows_a_known_covariate_that_the_past_cannot_predict():
    torch.manual_seed(0)
    driver = torch.randn(4, 536, 1)
    series = torch.sin(torch.arange(536) * torch.pi / 12)[:, None] + driver + 0.05 * torch.randn(4, 536, 1)
    model = Chronos(spec=Spec(longest_lookback=512, horizon=24, known=[0]))
    forecast = model(history_of(series[:, :512], 24, known=driver), Context())
    assert (forecast - series[:, 512:]).abs().mean() < 0.25  # without the covariate, 0.8 at best
    assert model.source.hashes("model.name") == {"model.name": chronos.REVISION}
