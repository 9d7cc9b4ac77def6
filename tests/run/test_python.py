"""`lcx.load`, and `lcx.launch` with data that is given in Python."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import lcx
from lcx.core.in_memory import as_array
from lcx.records.folder import RunFolder
from lcx.run.shaping import shaped_like
from tests.helpers import TASKS, as_data, assert_same_weights, hourly, scores, slow_except
from tests.run.inputs import TEXTS, assert_written, input_for, output_for

RIDGE = ["model=ridge", "tracking.uri=none"]
FIT_ONLY = ["stages=[fit,validate]", "tracking.uri=none"]


@pytest.fixture(scope="module")
def ridge(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ridge")
    return lcx.load(lcx.launch("ltsf/tiny", [*RIDGE, *FIT_ONLY, f"output_dir={folder}"], data=hourly()))


@pytest.mark.parametrize("task", slow_except(["ltsf", "lm", "pde", "icl"], TASKS))
def test_a_loaded_model_gives_what_the_command_writes_at_every_call(cli, task):
    result = lcx.launch(f"{task}/tiny", [*FIT_ONLY, "output_dir=first"])
    given, arguments = input_for(task)
    outcome = cli("predict", "first", *arguments, "--output", output_for(task))
    assert outcome.status == 0, outcome.err

    model = lcx.load(shutil.move("first", "moved"))
    shutil.rmtree("moved")
    for _ in range(2):
        assert_written(model.predict(given), output_for(task))
    assert (model.metrics, model.config["choices"]["task"]) == (result.metrics, task)
    assert isinstance(model.module, torch.nn.Module)
    assert not model.module.training


def test_a_table_gives_the_same_forecast_however_pandas_holds_it(ridge):
    table = hourly(100, seed=1)
    indexed = table.set_index("time")
    forms = [
        indexed,
        indexed.rename_axis(None),
        indexed.to_period("h"),
        table.set_index("time", drop=False),
        table.sample(frac=1, random_state=0),
        table.convert_dtypes(),
        table.convert_dtypes(dtype_backend="pyarrow"),
        table.astype({"time": str}),
        table.astype({"load": object}),
        table[["price", "load", "time"]],
    ]
    expected = ridge.predict(table)
    assert expected.time.tolist() == pd.date_range(table.time.iloc[-1], periods=13, freq="h")[1:].tolist()
    for form in forms:
        before = form.copy()
        pd.testing.assert_frame_equal(ridge.predict(form), expected)
        pd.testing.assert_frame_equal(form, before)


def test_a_naive_forecast_of_an_array_repeats_its_last_row():
    values = np.random.default_rng(0).normal(size=(600, 2)).cumsum(0)
    model = lcx.load(lcx.launch("ltsf/tiny", ["model=naive", *FIT_ONLY], data=values))
    forecast = model.predict(torch.from_numpy(values[:100]))
    assert forecast.step.tolist() == [*range(100, 112)]
    np.testing.assert_allclose(forecast[["series_0", "series_1"]], values[[99] * 12], atol=1e-4)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (hourly(100).drop(columns="price"), r"^the input: .*price"),
        (hourly(100).set_axis(["time", "load", "load"], axis=1), "two columns called 'load'"),
        (hourly(100).assign(load=[1.0] * 99 + ["broken"]), r"(?s)^the input: .*broken"),
        (hourly(0), "^the input: "),
        (hourly(100).set_index("time").rename_axis(None).assign(time=1.5), "index has no name, and 'time' is taken"),
        (pd.concat({1: hourly(100), 2: hourly(100, start="2025-01-01")}), "Level 0 of the index has no name"),
        ("table.csv", "Read the file first"),
        (np.zeros((2, 3, 4)), r"\[steps\] or \[steps, columns\]"),
    ],
)
def test_a_wrong_input_is_named_and_the_model_goes_on(ridge, given, expected):
    with pytest.raises(lcx.UserError, match=expected):
        ridge.predict(given)
    assert len(ridge.predict(hourly(100))) == 12


def test_threads_can_share_a_model(ridge):
    tables = [hourly(100, seed) for seed in range(6)]
    with ThreadPoolExecutor(3) as pool:
        for table, forecast in zip(tables, pool.map(ridge.predict, tables), strict=True):
            pd.testing.assert_frame_equal(forecast, ridge.predict(table))


def test_sampled_text_follows_the_seed_and_leaves_the_callers_random_numbers_alone():
    result = lcx.launch("lm/tiny", [*FIT_ONLY, "trainer.max_epochs=1"])
    torch.manual_seed(5)
    np.random.seed(5)
    first, second = (lcx.load(result, {"task.temperature": 1, "seed": seed}, device="cpu") for seed in (0, 1))
    text = first.predict("The")
    assert [text] == first.predict(["The"]) != second.predict(["The"])
    assert torch.rand(1) == torch.rand(1, generator=torch.Generator().manual_seed(5))
    assert np.random.rand() == np.random.RandomState(5).rand()
    with pytest.raises(lcx.UserError, match="device=cuda:99 cannot be used"):
        lcx.load(result, device="cuda:99")


def test_labels_come_back_beside_the_callers_own_rows():
    texts = [f"{word} number {number}" for number in range(30) for word in ("good", "bad")]
    table = pd.DataFrame({"text": texts, "label": ["yes", "no"] * 30})
    model = lcx.load(lcx.launch("icl/tiny", FIT_ONLY, data=table))
    rows = pd.DataFrame({"text": [TEXTS[0], None, TEXTS[1]], "when": pd.date_range("2024", periods=3)}, [7, 3, 3])
    labelled = model.predict(rows)
    pd.testing.assert_frame_equal(labelled[["text", "when"]], rows)
    assert labelled.prediction.isna().tolist() == [False, True, False]
    assert labelled.probability.dropna().tolist() == model.predict(TEXTS).probability.tolist()


def test_a_strangers_run_builds_no_class_of_its_own(ridge):
    Path("stranger.py").write_text("open('executed', 'w').close()")
    folder = RunFolder(shutil.copytree(ridge.run_dir, "theirs"))
    saved = folder.read_config()
    saved["model"]["_target_"] = "stranger.Model"
    folder.write_config(yaml.safe_dump(saved))
    with pytest.raises(lcx.UserError, match="trust"):
        lcx.load("theirs")
    assert not Path("executed").exists()


def test_a_run_on_a_dataframe_equals_one_on_its_file_and_resumes_after_a_move(cli):
    table = hourly().round({"load": 3, "price": 3})
    limits = ["trainer.max_epochs=1", "tracking.uri=none"]
    from_file = lcx.launch("ltsf/tiny", [*limits, *as_data(table), "output_dir=file"])
    given = lcx.launch("ltsf/tiny", [*limits, "output_dir=given"], data=table.set_index("time"))
    assert (given.data_hash, scores(given)) == (from_file.data_hash, scores(from_file))

    shutil.move("given", "moved")
    for folder in ("file", "moved"):
        assert cli("resume", folder, "trainer.max_epochs=2").status == 0
    assert_same_weights(Path("moved"), Path("file"))
    assert len(lcx.load(shutil.move("moved", "moved again")).predict()) == 12


def test_runs_on_one_dataframe_are_seeds_of_one_method(cli):
    for seed in (0, 1):
        lcx.launch("ltsf/tiny", [*RIDGE, f"seed={seed}"], data=hourly())
    assert cli("report", "runs", "--output=report.csv").status == 0
    assert len(pd.read_csv("report.csv")) == 1


@pytest.mark.parametrize("task", ["pde", "diffusion", "lm"])
def test_arrays_and_text_are_trained_on(task):
    random = np.random.default_rng(0)
    given = {
        "pde": random.normal(size=(10, 12, 1, 8, 8)),
        "diffusion": (torch.rand(80, 8, 8), ["cat", "dog"] * 40),
        "lm": "".join(random.choice([*"abcdef "], 20_000)),
    }[task]
    model = lcx.load(lcx.launch(f"{task}/tiny", [*FIT_ONLY, "trainer.max_epochs=1"], data=given))
    if task == "pde":
        assert model.predict(given[:2]).shape == (2, 3, 1, 8, 8)
    elif task == "diffusion":
        drawn = model.predict(["dog", "cat", "dog"])
        np.testing.assert_array_equal(drawn["images"], model.predict()["images"][[2, 0, 3]])
    else:
        assert isinstance(model.predict("abc"), str)


@pytest.mark.parametrize(
    ("experiment", "overrides", "expected"),
    [
        ("ltsf/tiny", [], "^data: Too few rows|^data: .*\n?.*Too few rows"),
        ("ltsf/tiny", ["data.path=other.csv"], "either data= or data.path"),
        ("ltsf/tiny", ["data=etth1"], "data=etth1 reads no file of yours"),
        ("nash/tiny", [], "no single source"),
    ],
)
def test_a_refused_launch_leaves_nothing_behind(experiment, overrides, expected):
    with pytest.raises(lcx.UserError, match=expected):
        lcx.launch(experiment, [*overrides, "output_dir=run"], data=hourly(5))
    assert not any(Path().iterdir())


def test_a_notebook_shows_the_scores_and_figures_with_text_as_text():
    result = lcx.launch("ltsf/tiny", RIDGE)
    page = replace(result, notes=["<script>"])._repr_html_()
    assert f"<td>{result.metrics[f'test/{result.headline[0]}']:.4f}</td>" in page
    assert page.count("<img") == len([*result.run_dir.glob("figures/*.png")]) > 0
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


def test_a_forecast_has_the_callers_ids_and_merges_with_their_table():
    table = pd.concat([hourly(300, seed).assign(store=seed) for seed in (7, 10)])
    model = lcx.load(lcx.launch("ltsf/tiny", ["model=naive", *FIT_ONLY], data=table))
    for kind in (int, float, str, "category", "Int32"):
        given = table.astype({"store": kind})
        last = given.groupby("store").tail(1)
        for form in (given, given.set_index(["store", "time"])):
            forecast = model.predict(form)
            assert forecast.store.dtype == given.store.dtype
            merged = forecast.merge(last, on="store")
            assert len(merged) == 24
            np.testing.assert_allclose(merged.load_x, merged.load_y, atol=1e-3)


def test_each_reply_has_the_index_of_its_question_when_contexts_alternate():
    model = lcx.load(lcx.launch("longqa/tiny", FIT_ONLY))
    rows = pd.DataFrame({"context": ["One.", "Two.", "One."], "question": ["Who?", "Why?", "How?"]}, [5, 6, 7])
    assert model.predict(rows).question.to_dict() == {5: "Who?", 6: "Why?", 7: "How?"}


@pytest.mark.parametrize("result", [[{"x": 1.0}, {"x": 2.0}], pd.DataFrame({"x": [1.0, 2.0]})])
def test_a_users_task_keeps_its_values_and_gets_the_callers_index(result):
    noisy = pd.DataFrame({"x": [1.1, np.nan]}, [40, 0])
    assert shaped_like(noisy, result, built_in=False).x.to_dict() == {40: 1.0, 0: 2.0}


def test_several_texts_for_one_text_are_all_returned():
    assert shaped_like("a b", ["a", "b"], built_in=False) == ["a", "b"]


def test_masked_values_are_missing_and_not_their_fill_value():
    masked = np.ma.masked_equal([1, -999, 3], -999)
    np.testing.assert_array_equal(as_array(masked), [1, np.nan, 3])
    np.testing.assert_array_equal(as_array([masked, masked]), [[1, np.nan, 3]] * 2)


def test_numpys_random_numbers_follow_the_seed_while_a_model_predicts(ridge):
    draws = []
    for _ in range(2):
        np.random.rand()
        with ridge.predicting():
            draws.append(np.random.rand())
    assert draws[0] == draws[1]


def test_two_models_take_turns(ridge):
    other = lcx.load(ridge.run_dir)
    with ThreadPoolExecutor(1) as pool:
        with ridge.predicting():
            waiting = pool.submit(other.predict, hourly(100))
            with pytest.raises(TimeoutError):
                waiting.result(timeout=0.5)
        assert len(waiting.result()) == 12
