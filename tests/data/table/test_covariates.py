"""Covariates, the rows of the future, and absent rows that mean 0."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from lcx.data.table import Covariate, TableFormat, read_table

NAN = np.nan
DAYS = pd.date_range("2024-01-01", periods=4)
SHOP = pd.DataFrame(
    {
        "time": DAYS,
        "sold": [3, 4, 5, None],
        "price": [1.5, None, 2.5, 3.5],
        "open": [True, False, True, True],
        "sky": ["rain", "clear", None, "None"],
        "town": [None, "Ulm", "Ulm", None],
    }
)
ROLES = {"known": ["price", "open"], "observed": ["sky"], "static": ["town"]}


@pytest.mark.parametrize("writer", ["to_csv", "to_parquet", "to_excel"])
def test_each_kind_of_covariate_in_each_kind_of_file(read, tmp_path, writer):
    path = tmp_path / {"to_csv": "t.csv", "to_parquet": "t.parquet", "to_excel": "t.xlsx"}[writer]
    getattr(SHOP, writer)(path, index=False)
    table = read(path, **ROLES)
    assert table.columns == ["sold"]
    assert table.covariates == [
        Covariate("price", "known"),
        Covariate("open", "known"),
        Covariate("sky", "observed", ["None", "clear", "rain"]),
        Covariate("town", "static", ["Ulm"]),
    ]
    (series,) = table.series
    assert_array_equal(series.values[:, 0], [3, 4, 5, NAN])
    assert_array_equal(series.covariates.T, [[1.5, NAN, 2.5, 3.5], [1, 0, 1, 1], [2, 1, NAN, 0], [0, 0, 0, 0]])


@pytest.mark.parametrize("words", [("TRUE", "FALSE"), ("true", "false"), ("Yes", " no")])
def test_yes_and_no_as_a_named_target(read, words):
    table = read(pd.DataFrame({"time": DAYS, "on": words * 2}), targets=["on"])
    assert table.series[0].values[:, 0].tolist() == [1, 0, 1, 0]


def test_codes_that_are_mostly_words_are_categories(read):
    table = read(pd.DataFrame({"time": DAYS, "v": 1, "holiday": ["0", "0", "a", "b"]}), known=["holiday"])
    assert table.covariates[0].categories == ["0", "a", "b"]


def test_numbers_can_be_read_as_the_categories_of_another_file(tmp_path):
    pd.DataFrame({"time": DAYS, "v": 1, "holiday": [0, None, 0, 7]}).to_csv(path := tmp_path / "t.csv")
    table = read_table(path, TableFormat(known=["holiday"]), categorical=["holiday"])
    assert table.covariates[0].categories == ["0", "7"]
    assert_array_equal(table.series[0].covariates[:, 0], [0, NAN, 0, 1])


def test_a_row_of_units_adds_no_category(read):
    table = read("time,v,sky\nUTC,kW,kind\n2024-01-01,1,rain\n2024-01-02,2,clear\n", known=["sky"])
    assert table.covariates[0].categories == ["clear", "rain"]


def test_a_word_among_a_covariates_numbers(read, refusal):
    frame = pd.DataFrame({"time": DAYS, "v": 1, "temp": [1, 2, "offline", 4]})
    assert "not numbers: 1, first at row 4, column 'temp'" in refusal(frame, known=["temp"])
    assert_array_equal(read(frame, known=["temp"], missing="mask").series[0].covariates[:, 0], [1, 2, NAN, 4])


def test_a_column_has_one_role_but_an_id_may_be_static(read, refusal):
    assert "'price' is named twice, in data.targets and data.known" in refusal(SHOP, targets=["price"], **ROLES)
    assert "data.observed: there is no column 'skye'. Did you mean sky?" in refusal(SHOP, observed=["skye"])
    table = read(SHOP.assign(town=["a", "a", "b", "b"]), id_column="town", **ROLES)
    assert [each.covariates[0, 3] for each in table.series] == [0, 1]


def test_a_static_column_must_not_change(refusal):
    message = refusal(SHOP.assign(town=["Ulm", None, "Bonn", "Ulm"]), **ROLES)
    assert "Static values that change: 1, first at row 4, column 'town': 'Bonn'. Row 2 of the same" in message


def test_only_blank_rows_after_the_last_value_are_the_future(read, refusal):
    assert "Blank cells: 1, first at row 3" in refusal(SHOP.assign(sold=[3, None, 5, None]), **ROLES)
    assert "not numbers: 1, first at row 5" in refusal(SHOP.assign(sold=[3, 4, 5, "closed"]), **ROLES)
    with_a_gap = SHOP.assign(sold=[3, 4, None, None]).drop(index=2)
    assert_array_equal(read(with_a_gap[::-1], **ROLES).series[0].values[:, 0], [3, 4, NAN, NAN])


def test_zeros_run_from_a_series_first_value_to_the_tables_last(read):
    text = "item,time,sold,price\n" + "".join(
        f"{item},2024-01-0{day},{sold},9\n"
        for item, day, sold in [
            *[("a", 1, 1), ("a", 2, ""), ("a", 4, 2), ("a", 5, 3), ("a", 6, "")],
            *[("b", 1, ""), ("b", 2, 7)],
            *[("c", 3, 8), ("c", 6, "")],
        ]
    )
    a, b, c = read(text, id_column="item", known=["price"], missing="zero").series
    assert_array_equal(a.values[:, 0], [1, 0, 0, 2, 3, NAN])
    assert_array_equal(a.covariates[:, 0], [9, 9, NAN, 9, 9, 9])
    assert_array_equal(b.values[:, 0], [NAN, 7, 0, 0, 0])
    assert_array_equal(c.values[:, 0], [8, 0, 0, NAN])


def test_a_word_is_not_taken_for_zero(refusal):
    assert "'offline'" in refusal(pd.DataFrame({"time": DAYS, "v": [1, "offline", 2, 3]}), missing="zero")


@pytest.mark.parametrize(
    ("rule", "expected"), [("first", [3, 1, 1]), ("last", [5, 2, 0]), ("mean", [4, 1.5, 0]), ("sum", [8, 1.5, 0])]
)
def test_repeated_rows_with_covariates(read, rule, expected):
    text = "time,v,price,sky\n2024-01-01,3,1,rain\n2024-01-01,5,2,clear\n2024-01-02,1,1,rain\n"
    (series,) = read(text, known=["price", "sky"], duplicates=rule).series
    assert [*series.values[0], *series.covariates[0]] == expected


def test_columns_that_go_on_past_the_others_are_suggested_as_known(read, refusal):
    shop = SHOP[["time", "sold", "price", "open"]].assign(sold=[3, 4, None, None], price=[1.5, 2, 2.5, 3.5])
    message = refusal(shop[::-1])
    assert "Blank cells in the last rows: 2, first at row 2, column 'sold'" in message
    assert "'data.known=[price,open]'" in message
    assert "Blank cells: " not in message
    assert "'data.known=[open,price]'" in refusal(shop, known=["open"])
    assert read(shop, known=["price", "open"]).columns == ["sold"]

    shops = pd.concat([shop.assign(shop="a"), shop.assign(shop="b", sold=[3, None, 5, 6])])
    message = refusal(shops, id_column="shop")
    assert "Blank cells in the last rows: 2, first at row 4" in message
    assert "Blank cells: 1, first at row 7" in message


def test_no_covariate_is_suggested_for_a_hole_or_among_named_targets(refusal):
    shop = SHOP[["time", "sold"]].assign(price=[1.5, 2, 2.5, 3.5])
    assert "data.known" not in refusal(shop.assign(sold=[3, None, 5, 6]))
    assert "data.known" not in refusal(shop, targets=["sold", "price"])
