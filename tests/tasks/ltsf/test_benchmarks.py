from typing import get_args, get_type_hints

import numpy as np
import pytest

from lcx.data.table import TableFormat, read_table
from lcx.tasks.ltsf.benchmarks import FILES, Benchmark, M4Hourly


def m4_series():
    path = object.__new__(M4Hourly).locate()  # where the table lies depends on no option
    table = read_table(path, TableFormat(time_column="step", id_column="id", numbered=True))
    return {series.name: series.values[:, 0] for series in table.series}


def seasonal_naive_mase(series, origin, horizon):
    past = series[:origin]
    error = series[origin : origin + horizon] - np.resize(past[-24:], horizon)
    return np.abs(error).mean() / np.abs(past[24:] - past[:-24]).mean()


def test_every_name_has_a_file_of_its_own():
    assert set(get_args(get_type_hints(Benchmark)["name"])) <= FILES.keys()
    for field in ("name", "url", "sha256"):
        assert len({getattr(file, field) for file in FILES.values()}) == len(FILES)


def test_m4s_test_values_follow_the_last_training_value_of_their_own_series(monkeypatch, tmp_path):
    (tmp_path / "Hourly-train.csv").write_text('"V1","V2","V3","V4"\n"H1","1","2",\n"H2","5","6.5","7"\n')
    (tmp_path / "Hourly-test.csv").write_text('"V1","V2","V3"\n"H2","8","9"\n"H1","3","4"\n')
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("lcx.data.download.PublicFile.fetch", lambda file: tmp_path / file.name.rpartition("/")[2])
    series = {name: values.tolist() for name, values in m4_series().items()}
    assert series == {"H1": [1, 2, 3, 4], "H2": [5, 6.5, 7, 8, 9]}


@pytest.mark.slow
@pytest.mark.public_data
def test_seasonal_naive_has_the_competitions_score_on_m4_hourly():
    scores = [seasonal_naive_mase(series, len(series) - 48, 48) for series in m4_series().values()]
    assert len(scores) == 414
    assert np.mean(scores) == pytest.approx(1.193, abs=5e-4)


@pytest.mark.slow
@pytest.mark.public_data
@pytest.mark.parametrize(("name", "published"), [("epf_be", 1.027), ("epf_de", 1.709), ("epf_np", 1.761)])
def test_seasonal_naive_has_fev_benchs_score_on_the_prices(name, published):
    [series] = read_table(FILES[name].fetch(), TableFormat(targets=["OT"])).series
    prices = series.values[:, 0]
    scores = [seasonal_naive_mase(prices, len(prices) - 24 * days, 24) for days in range(1, 21)]
    assert np.mean(scores) == pytest.approx(published, abs=5e-4)
