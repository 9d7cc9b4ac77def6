import io
from copy import deepcopy
from dataclasses import dataclass, field

import pytest
import torch

from lcx.core.errors import UserError
from lcx.core.mixer import Context
from lcx.models.forecast import trees
from lcx.models.forecast.base import History
from lcx.models.forecast.trees import BoostedTrees
from tests.models.forecast.inputs import Spec, history_of, select


@dataclass
class Windows:
    history: History
    future: torch.Tensor
    requests: list[int] = field(default_factory=list)

    def __len__(self):
        return len(self.future)

    def __getitem__(self, ids):
        self.requests.append(len(ids))
        return select(self.history, ids), self.future[ids]


def splits(series, horizon=6, **given):
    """Training, validation and test windows from independent `series` [windows, lookback + horizon, channels]."""
    every = Windows(history_of(series[:, :-horizon], horizon, **given), series[:, -horizon:])
    count = len(series)
    return [Windows(*every[ids]) for ids in torch.arange(count).tensor_split([count * 6 // 10, count * 8 // 10])]


def fitted(spec, train, val, **options):
    model = BoostedTrees(spec=spec, **{"max_rounds": 60, "learning_rate": 0.2} | options)
    model.fit(train, val)
    return model


def error(model, windows):
    return (model(windows.history, Context()) - windows.future).abs().mean()


def waves(windows=400, channels=1):
    phases = torch.randint(12, (windows, 1, channels))
    return torch.sin((torch.arange(54)[:, None] + phases) * torch.pi / 6) + 0.1 * torch.randn(windows, 54, channels)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_a_season_and_a_trend_are_followed_to_levels_that_training_never_saw():
    train, val, test = splits(waves(channels=2) + 0.05 * torch.randn(400, 1, 2) * torch.arange(54)[:, None])
    test.history.values.add_(50)
    test.future.add_(50)
    assert error(fitted(Spec(columns=["a", "b"]), train, val), test) < 0.13  # the noise alone gives 0.08


@pytest.mark.parametrize("role", ["known", "observed", "static", "calendar"])
@pytest.mark.parametrize("categories", [0, 3], ids=["numeric", "categorical"])
def test_each_kind_of_covariate_explains_a_jump_that_the_past_does_not_show(role, categories):
    codes = torch.randint(3, (1000, 1, 1))
    series = 0.1 * torch.randn(1000, 54, 1)
    series[:, 48:] += codes == 1
    covariate = {
        "known": torch.cat([torch.zeros(1000, 48, 1), codes.expand(-1, 6, -1)], 1),
        "observed": codes.expand(-1, 48, -1).float(),
        "static": codes[:, 0].float(),
        "calendar": codes.expand(-1, 54, -1),
    }[role]
    train, val, test = splits(series, **{role: covariate})
    spec = Spec(**{role: [3 if role == "calendar" else categories]})
    assert error(fitted(spec, train, val), test) < 0.15  # over 0.35 without it


def test_a_covariate_whose_effect_differs_between_series_is_learnt_from_the_window():
    price = torch.randn(400, 54, 1)
    train, val, test = splits(waves() + torch.randn(400, 1, 1) * price, known=price)
    assert error(fitted(Spec(known=[0]), train, val), test) < 0.16  # about 0.7 with one effect for all


def test_sparse_sales_get_their_median():
    train, val, test = splits(torch.poisson(torch.full((400, 54, 1), 0.2)))
    assert fitted(Spec(), train, val)(test.history, Context()).abs().mean() < 0.02  # their mean is 0.2


def test_holes_are_not_learnt_and_do_not_use_up_the_sample():
    train, val, test = splits(waves(channels=4))
    train.future[:, :, 1:] = torch.nan
    train.future[::2, 1:] = torch.nan
    assert error(fitted(Spec(columns=list("abcd")), train, val, max_rows=960), test) < 0.11


def test_validation_chooses_the_rounds_and_a_refit_of_a_saved_model_repeats_them():
    train, val, test = splits(waves().square())
    model = fitted(Spec(), train, val, max_rounds=300)
    assert 1 < model.rounds < 300
    saved = io.BytesIO()
    torch.save(model.state_dict(), saved)
    saved.seek(0)
    loaded = BoostedTrees(spec=Spec(), learning_rate=0.2)
    loaded.load_state_dict(torch.load(saved, weights_only=True))
    expected = model(test.history, Context())
    assert torch.equal(loaded(test.history, Context()), expected)

    refitted = deepcopy(loaded)
    refitted.fit(val, None)
    assert not torch.equal(refitted(test.history, Context()), expected)
    assert torch.equal(loaded(test.history, Context()), expected)
    refitted.fit(train, None)
    assert torch.equal(refitted(test.history, Context()), expected)


def test_the_fit_depends_on_neither_the_global_seed_nor_the_threads():
    train, val, test = splits(waves().square())
    threads = torch.get_num_threads()
    forecasts = []
    try:
        for count in (1, 2):
            torch.manual_seed(count)
            torch.set_num_threads(count)
            forecasts.append(fitted(Spec(), train, val, max_rows=500, max_rounds=5)(test.history, Context()))
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(*forecasts)


def test_a_forecast_does_not_depend_on_its_batch(monkeypatch):
    known = torch.cat([torch.randn(400, 54, 1), torch.randint(-1, 3, (400, 54, 1))], -1)
    train, val, test = splits(waves(channels=2) + known[..., :1].abs(), known=known)
    model = fitted(Spec(columns=["a", "b"], known=[0, 3]), train, val)
    together = model(test.history, Context())
    monkeypatch.setattr(trees, "VALUES_AT_ONCE", 1)
    torch.testing.assert_close(model(select(test.history, [7, 2]), Context()), together[[7, 2]])


def test_a_wide_table_is_read_a_few_windows_at_a_time_and_not_to_its_end(monkeypatch):
    monkeypatch.setattr(trees, "VALUES_AT_ONCE", 54 * 50 * 8)
    monkeypatch.setattr(trees, "VALUES_READ", 54 * 50 * 20)
    train, _, test = splits(waves(100, channels=50))
    model = fitted(Spec(columns=[str(number) for number in range(50)]), train, None, max_rows=2000)
    assert train.requests == [8, 8, 4]
    assert error(model, test) < 0.11


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("lookback", [1, 2, 12, 13])
@pytest.mark.parametrize("windows", [2, 100])
def test_a_constant_stays_constant_with_any_lookback_and_few_windows(lookback, windows, capfd):
    given = {"known": torch.zeros(windows, lookback + 6, 2), "observed": torch.zeros(windows, lookback, 1)}
    train, val, test = splits(torch.full((windows, lookback + 6, 1), 3.0), **given)
    spec = Spec(lookback=lookback, longest_lookback=lookback, known=[0, 2], observed=[0])
    assert error(fitted(spec, train, val), test) < 1e-6
    assert capfd.readouterr() == ("", "")


def test_training_with_nothing_to_forecast_is_refused():
    train, val, _ = splits(waves(10))
    train.future.fill_(torch.nan)
    with pytest.raises(UserError, match="need a training window"):
        fitted(Spec(), train, val)
