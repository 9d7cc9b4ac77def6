"""Nothing that weights were trained or selected on is scored, whichever file holds it."""

import json
import random
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import lcx
from lcx.config import overrides
from lcx.config.catalog import Catalog
from lcx.core.errors import UserError
from lcx.data.marks import pack, unpack
from lcx.records.checkpoint import Checkpoint
from lcx.records.folder import RunFolder
from lcx.run import start
from lcx.run.initial import require_fair
from lcx.run.job import Job
from lcx.run.reopen import evaluation_config
from lcx.run.status import unwatched
from lcx.tasks.lm import seen as text_seen
from lcx.tasks.lm.examples import IGNORED
from lcx.tasks.ltsf.seen import find_rows
from tests.helpers import as_data, hourly, job_of, save_tokenizer, scores

SPLITS = ("train", "val", "test")
UNTRACKED = "tracking.uri=none"
BRIEFLY = ["trainer.max_steps=1", "stages=[fit,validate]"]


@pytest.fixture(autouse=True)
def _draw_nothing(monkeypatch):
    monkeypatch.setattr("lcx.run.stages._save_exhibits", lambda scorer, folder: None)


def launch(experiment, *typed):
    return lcx.launch(experiment, [*typed, UNTRACKED])


def evaluate(run, *typed):
    return start.evaluate(run.run_dir, overrides.parse(typed), Catalog(), trust=False)


def data_to_evaluate(run, *typed):
    """The data that `lcx evaluate` would score, without the scoring."""
    folder = RunFolder(run.run_dir)
    weights = Checkpoint.load(folder.best)
    config = evaluation_config(run.run_dir, overrides.parse(typed), Catalog(), trust=False)
    job = Job.build(config, unwatched, weights.spec)
    require_fair(folder, weights, job.data)
    assert job.adopted_spec["marks"] is not None, "or the other ranks would score other items"
    return job.data


def without_marks(run):
    """The run with the spec that format 1 gave it."""
    path = RunFolder(run.run_dir).best
    saved = Checkpoint.load(path)
    spec = {key: value for key, value in saved.spec.items() if key not in ("marks", "items_apart", "probe_source")}
    replace(saved, spec=spec).save(path)
    return run


def everything(split):
    return split[torch.arange(len(split))]


def test_a_record_survives_packing():
    record = {"any": np.random.default_rng(0).integers(-(2**63), 2**63 - 1, 99), "none": np.array([], np.int64)}
    np.testing.assert_equal(unpack(pack(record)), record)


# Forecasting. The run trains on hours 0 to 419 of `hourly()`, and validates on 420 to 479.


def fit_table(table, *typed):
    return launch("ltsf/tiny", "model=ridge", *as_data(table, "first.csv"), "data.eval_stride=1", *typed)


@pytest.fixture(scope="module")
def forecaster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forecaster")
    data = as_data(hourly(), folder / "first.csv")
    return launch("ltsf/tiny", "model=ridge", *data, "data.eval_stride=1", f"output_dir={folder / 'run'}")


def scored_rows(data, name):
    """For each series and channel, the rows that a split scores."""
    windows = data.items(name)
    batch, rows = everything(windows), {}
    for series, origin, observed in zip(*windows.locate(batch.ids), batch.counted, strict=True):
        for step, channel in observed.nonzero().tolist():
            rows.setdefault((int(series), channel), set()).add(int(origin) + step)
    return rows


def shifted(table, hours):
    return table.assign(time=table.time + pd.Timedelta(hours=hours))


def longer(table):
    return pd.concat([table, hourly(50, seed=9, start=table.time.iloc[-1] + pd.Timedelta(hours=1))])


COPIES = {
    "the same": lambda table: table,
    "a row more": lambda table: longer(table)[:601],
    "truncated": lambda table: table[:560],
    "reversed": lambda table: table[::-1],
    "renamed": lambda table: table.rename(columns={"load": "a", "price": "b", "time": "when"}),
    "one column": lambda table: table[["time", "price"]],
    "swapped": lambda table: table.rename(columns={"load": "price", "price": "load"}),
    "long": lambda table: table.melt("time", var_name="site", value_name="value"),
    "rounded": lambda table: table.round({"load": 0, "price": 4}).rename(columns=str.upper),
    "other units": lambda table: table.assign(load=table.load / 1000, price=table.price * 9 / 5 + 32),
    "another zone": lambda table: shifted(table, -7),
    "corrected": lambda table: table.assign(load=table.load.where(table.index % 100 > 0, 5000)),
}


@pytest.mark.parametrize("copy", COPIES)
def test_a_copy_of_the_table_is_scored_only_on_its_new_rows(forecaster, copy):
    table = COPIES[copy](hourly())
    split = "data.split=[0.66,0.1,0.24]" if len(table) > 560 else "data.split=[400,50,110]"
    data = data_to_evaluate(forecaster, *as_data(table), split)
    assert {min(rows) for rows in scored_rows(data, "val").values()} == {420}
    assert {min(rows) for rows in scored_rows(data, "test").values()} == {480}


def test_a_table_of_seen_rows_is_refused(forecaster):
    with pytest.raises(UserError, match="Nothing is left to score in the test split without the 60 values"):
        data_to_evaluate(forecaster, *as_data(hourly()[:480]), "data.split=[410,40,30]")
    with pytest.raises(UserError, match="Nothing is left to score in the val split"):
        data_to_evaluate(forecaster, "data.split=[200,100,300]")


@pytest.mark.parametrize("table", [hourly(seed=1), hourly(start="2024-01-26"), hourly(start="2023-01-01")])
def test_other_series_and_other_periods_are_scored_whole(forecaster, table):
    data = data_to_evaluate(forecaster, *as_data(table), "data.split=[200,100,300]")
    assert scored_rows(data, "val") == {(0, channel): {*range(200, 300)} for channel in (0, 1)}
    assert scored_rows(data, "test") == {(0, channel): {*range(300, 600)} for channel in (0, 1)}


def test_the_score_is_that_of_the_new_values_and_the_rest_are_counted(forecaster):
    mixed = hourly().assign(price=hourly(seed=1).price)[100:]
    metrics = evaluate(forecaster, *as_data(mixed), "data.split=[200,100,200]").metrics
    assert (metrics["val/left_out"], metrics["test/left_out"]) == (100, 80)
    # Without the price, the original's test has the same load in its original units.
    alone = evaluate(forecaster, *as_data(hourly()[["time", "load"]]), "data.split=[400,50,150]").metrics
    whole = evaluate(forecaster, *as_data(hourly()[["time", "load"]])).metrics
    assert alone["test/left_out"] == 30
    assert alone["test/mae_original"] == pytest.approx(whole["test/mae_original"], rel=1e-4)
    assert "test/left_out" not in whole


def test_a_lagged_column_and_a_flat_one_change_nothing_on_the_same_table():
    table = hourly().assign(lagged=hourly(603).load[3:].to_numpy(), flat=1.0)
    table["load"] = hourly(603).load[:600]
    run = fit_table(table)
    assert scores(evaluate(run)) == pytest.approx(scores(run))
    assert min(scored_rows(data_to_evaluate(run, "data.split=[400,50,150]"), "test")[0, 3]) == 480


@pytest.mark.slow
def test_sparse_counts_are_told_apart_and_recognised():
    def sales(seed, prefix):
        counts = np.random.default_rng(seed).poisson(0.1, (600, 40))
        wide = pd.DataFrame(counts).add_prefix(prefix).assign(time=hourly().time)
        return wide.melt("time", var_name="item", value_name="sold")

    run, split = fit_table(sales(0, "a")), "data.split=[0.66,0.1,0.24]"
    assert data_to_evaluate(run, *as_data(sales(1, "a")), split).items("test").left_out == 0
    assert data_to_evaluate(run, *as_data(sales(0, "b")), split).items("test").left_out == 40 * 24


def test_months_are_recognised_by_their_first_or_last_day():
    values = np.random.default_rng(0).normal(size=200)
    first, last = (pd.DataFrame({"time": pd.date_range("2000", periods=200, freq=f), f: values}) for f in ("MS", "ME"))
    run = fit_table(first, "task.lookback=12", "task.horizon=2")
    record = unpack(Checkpoint.load(RunFolder(run.run_dir).best).spec["marks"]["train"][0])
    table = job_of("+experiment=ltsf/tiny", *as_data(last), "task.lookback=12", "task.horizon=2").data._table
    assert {each.rows.stop for each in find_rows(table, record)} == {140}


@pytest.mark.slow
def test_marks_pass_down_through_evaluations_and_fits():
    first = launch("ltsf/tiny", "model=dlinear", *as_data(hourly(), "first.csv"), *BRIEFLY)
    other = evaluate(first, *as_data(hourly(seed=1), "second.csv"))
    tuned = launch("ltsf/tiny", f"init_from={other.run_dir}", *as_data(hourly(seed=2), "third.csv"), *BRIEFLY)

    def first_rows(seed):
        data = data_to_evaluate(tuned, *as_data(hourly(seed=seed)), "data.split=[400,50,150]", "data.eval_stride=1")
        return [min(scored_rows(data, name)[0, 0]) for name in ("val", "test")]

    # The second table was validated on, but never trained on.
    assert [first_rows(seed) for seed in range(4)] == [[420, 480], [400, 480], [420, 480], [400, 450]]
    with pytest.raises(UserError, match="Nothing is left to score"):
        job_of("+experiment=ltsf/tiny", f"init_from={tuned.run_dir}", *as_data(hourly()[:450]))


def test_a_forecaster_of_format_1_is_judged_by_its_table_or_else_by_its_dates():
    run, split = without_marks(fit_table(hourly())), "data.split=[400,50,150]"

    def first_test_row(table):
        return min(scored_rows(data_to_evaluate(run, *as_data(table), split), "test")[0, 0])

    copy = hourly().rename(columns=str.upper)
    assert (first_test_row(copy), first_test_row(hourly(seed=1))) == (480, 450)
    Path("first.csv").unlink()
    assert (first_test_row(copy), first_test_row(hourly(seed=1))) == (480, 480)
    assert min(scored_rows(data_to_evaluate(run, *as_data(hourly()), split), "val")[0, 0]) == 420


@pytest.mark.slow
def test_an_evaluation_of_format_1_takes_its_parents_marks_or_repeats_only_its_own_test():
    parent = without_marks(fit_table(hourly(), "output_dir=runs/parent"))
    child = without_marks(evaluate(parent, *as_data(hourly(seed=1), "second.csv"), "output_dir=runs/child"))
    copy = [*as_data(hourly()), "data.split=[400,50,150]"]
    assert min(scored_rows(data_to_evaluate(child, *copy), "test")[0, 0]) == 480
    shutil.rmtree("runs/parent")
    again = evaluate(child)
    assert scores(again) == pytest.approx(scores(child))
    for run in (child, again):
        with pytest.raises(UserError, match="is gone or has moved"):
            data_to_evaluate(run, *copy)


# Labelled texts and prompts


def labelled(path, numbers, form="text {}"):
    pd.DataFrame({"text": [*map(form.format, numbers)], "label": [at % 2 for at in numbers]}).to_csv(path, index=False)
    return path


def fit_texts(*typed):
    return launch("robustness/text", "data=labelled", f"data.path={labelled('first.csv', range(200))}", *typed)


def texts(data, name):
    return {text.casefold() for text in data.items(name).examples.texts}


def test_a_classifier_is_tested_only_on_texts_that_it_has_not_seen():
    run = fit_texts("task.lengths=[1]", "trainer.max_steps=30")
    again = evaluate(run, "data.test_path=first.csv")
    assert again.metrics["test/accuracy"] == run.metrics["test/accuracy"]
    assert again.metrics["test/left_out"] == 140

    first = data_to_evaluate(run)
    held_out, new = texts(first, "test"), {f"text {number}" for number in range(200, 300)}
    grown = labelled("grown.csv", range(299, -1, -1), "TEXT {}")
    assert texts(data_to_evaluate(run, f"data.test_path={grown}"), "test") == held_out | new
    resplit = data_to_evaluate(again, f"data.path={grown}", "data.test_path=null", "data.split_seed=1")
    assert set() < texts(resplit, "test") < held_out | new
    assert set() < texts(resplit, "val") < held_out | new | texts(first, "val")
    assert b"text 1" not in RunFolder(run.run_dir).best.read_bytes()


def test_a_test_file_that_overlaps_the_training_file_is_cut_down_in_a_first_run():
    own = ["+experiment=robustness/text", "data=labelled", f"data.path={labelled('first.csv', range(200))}"]
    data = job_of(*own, f"data.test_path={labelled('test.csv', range(150, 250))}").data
    assert texts(data, "test") == {f"text {number}" for number in range(200, 250)}
    assert "Left out of the test split: 50 texts" in data.summary
    with pytest.raises(UserError, match="Nothing is left to score in the test split without the 200 texts"):
        job_of(*own, "data.test_path=first.csv")


@pytest.mark.parametrize(
    ("source", "spare", "left_out"),
    [("written", 0, 6 + 8), ("written", 5, 6 + 5 + 8), ("written", "null", 170 + 8), ("training", 0, 170 + 8)],
)
def test_a_prompt_has_seen_its_demonstrations_its_spare_rows_its_probes_and_what_was_validated(source, spare, left_out):
    own = ["data=labelled", f"data.path={labelled('first.csv', range(200))}", "data.test_path=first.csv"]
    typed = ["data.val_items=8", f"task.spare_rows={spare}", f"task.probe_source={source}"]
    data = job_of("+experiment=icl/tiny", *own, *typed).data
    assert data.items("test").left_out == left_out


def test_a_classifier_of_format_1_needs_its_training_file_to_be_tested_on_another():
    run = without_marks(fit_texts(*BRIEFLY))
    held_out = texts(data_to_evaluate(run), "test")
    shutil.move("first.csv", "moved.csv")
    assert texts(data_to_evaluate(run, "data.path=moved.csv", "data.test_path=moved.csv"), "test") == held_out
    grown = f"data.path={labelled('grown.csv', range(201))}"
    with pytest.raises(UserError, match="its data is gone or has changed"):
        data_to_evaluate(run, grown)
    validated = evaluate(run, grown, "stages=[validate]")
    with pytest.raises(UserError, match="its data is gone or has changed"):
        data_to_evaluate(validated)
    with pytest.raises(UserError, match="its data is gone or has changed"):
        start.resume(validated.run_dir, overrides.parse(["stages=[validate,test]"]), Catalog(), trust=False)


def test_a_router_is_tested_only_on_prompts_that_it_has_not_seen():
    def prompts(data, *names):
        return {prompt.text for name in names for prompt in data.items(name).each}

    lines = [f"What follows {number}?" for number in range(30)]
    Path("first.txt").write_text("\n".join(lines[:20]))
    Path("grown.txt").write_text("\n".join(lines))
    own = ["data=prompts", "data.path=first.txt", "data.train_items=null"]
    run, seen = launch("routing/tiny", *own, *BRIEFLY), job_of("+experiment=routing/tiny", *own).data
    resplit = ["data.path=grown.txt", "data.split_seed=1", "data.test_share=0.6", "data.test_items=null"]
    data = data_to_evaluate(run, *resplit)
    assert prompts(data, "test")
    assert not prompts(data, "test") & prompts(seen, "train", "val")
    assert not prompts(data, "val") & prompts(seen, "train")


# Corpora. Each document is written in the digits of its own number, so a scored target names its document.


def document(number, lines=3):
    letters = random.Random(number)
    return "\n".join(f"{number:05}:" + "".join(letters.choices("abcdefgh ", k=40)) for _ in range(lines))


def corpus(path, numbers, lines=3):
    if path.endswith(".txt"):
        Path(path).write_text("".join(document(number, lines) + "\n" for number in numbers))
    else:
        Path(path).write_text("".join(json.dumps({"text": document(number, lines)}) + "\n" for number in numbers))
    return ["data=text", f"data.path={path}", "data.eval_tokens=1000000"]


def scored_documents(data, name):
    examples = everything(data.items(name)).examples
    text = data._tokenizer.decode(examples.targets[examples.targets != IGNORED].tolist())
    return {int(number) for number in re.findall(r"(\d{5}):", text)}


def shuffled(numbers):
    return random.Random(0).sample(list(numbers), len(numbers))


@pytest.mark.parametrize("tokenizer", ["bytes", "tokenizer.json"])
def test_a_language_model_is_scored_only_on_documents_that_it_has_not_seen(tokenizer):
    save_tokenizer()
    run = launch("lm/tiny", *corpus("first.jsonl", range(200)), f"data.tokenizer={tokenizer}", *BRIEFLY)
    numbers = shuffled(range(400))
    data = data_to_evaluate(run, *corpus("grown.jsonl", numbers), "data.split=[0.2,0.3,0.5]")
    for name, first_new, part in (("val", 179, numbers[81:199]), ("test", 189, numbers[201:])):
        scored = scored_documents(data, name)
        assert min(scored) >= first_new
        assert scored >= {number for number in part if number > first_new + 2}
    with pytest.raises(UserError, match="Nothing is left to score"):
        data_to_evaluate(run, *corpus("cut.jsonl", range(150)))
    assert data_to_evaluate(run, *corpus("new.jsonl", range(500, 700))).items("test").left_out == 0


def test_lines_and_one_long_line_are_recognised_in_plain_text():
    run = launch("lm/tiny", *corpus("first.txt", range(600), lines=1), *BRIEFLY)
    with pytest.raises(UserError, match="Nothing is left to score"):
        data_to_evaluate(run, *corpus("mixed.txt", shuffled(range(500)), lines=1))
    line = Path("first.txt").read_text().replace("\n", " ")
    Path("line.txt").write_text(line)
    run = launch("lm/tiny", "data=text", "data.path=line.txt", "data.eval_tokens=1000000", *BRIEFLY)
    Path("later.txt").write_text(line[777:])
    tested = scored_documents(data_to_evaluate(run, "data.path=later.txt", "data.split=[0.5,0.43,0.07]"), "test")
    assert {*range(585, 600)} <= tested <= {*range(570, 600)}


def test_copies_within_a_corpus_are_left_out_of_a_first_run():
    data_keys = corpus("copies.jsonl", [*range(180), *range(180, 185), *range(5), *range(180, 185), *range(190, 195)])
    data = job_of("+experiment=lm/tiny", *data_keys).data
    assert scored_documents(data, "val") == {*range(180, 185)}
    assert scored_documents(data, "test") == {*range(190, 195)}
    for split in (data.items("val"), data.items("test")):
        probes = everything(split).probes
        assert torch.equal(probes[32].targets, probes[80].targets)
    run = launch("lm/tiny", *data_keys, "trainer.max_steps=1")
    size = len(document(0)) + 1
    assert 5 * size <= run.metrics["test/left_out"] <= 5 * size + 50
    assert scores(evaluate(run)) == pytest.approx(scores(run))


def test_a_sample_of_marks_finds_long_passages_and_refuses_a_mixture(monkeypatch):
    monkeypatch.setattr(text_seen, "MOST_HASHES", 1000)
    run = launch("lm/tiny", *corpus("first.jsonl", [*range(2850), 7, *range(2850, 2999)]), *BRIEFLY)
    marks = Checkpoint.load(RunFolder(run.run_dir).best).spec["marks"]
    assert len(unpack(marks["train"][0])["hashes"]) <= 1000
    assert 7 not in scored_documents(data_to_evaluate(run), "test")
    grown = data_to_evaluate(run, *corpus("grown.jsonl", range(4000)), "data.split=[0.6,0.1,0.3]")
    assert {*range(2900, 4000)} <= scored_documents(grown, "test") <= {*range(2849, 4000)}
    assert min(scored_documents(grown, "val")) >= 2699
    with pytest.raises(UserError, match="Nothing is left to score"):
        data_to_evaluate(run, *corpus("mixed.jsonl", shuffled(range(4000))), "data.split=[0.6,0.1,0.3]")


def test_a_language_model_of_format_1_is_judged_by_its_corpus():
    run = without_marks(launch("lm/tiny", *corpus("first.jsonl", range(200)), *BRIEFLY))
    with pytest.raises(UserError, match="Nothing is left to score"):
        data_to_evaluate(run, *corpus("cut.jsonl", range(150)))
    new = corpus("new.jsonl", range(500, 700))
    assert data_to_evaluate(run, *new).items("test").left_out == 0
    Path("first.jsonl").unlink()
    with pytest.raises(UserError, match="its data is gone or has changed"):
        data_to_evaluate(run, *new)


def test_recorded_passages_are_recognised_in_a_text_that_begins_elsewhere():
    text = "".join(random.Random(0).choices("abcdefgh ", k=3000))
    Path("first.txt").write_text(text)
    run = launch("traces/tiny", "data.path=first.txt", "data.passages=[4,1,1]", *BRIEFLY)
    Path("later.txt").write_text(text[5:])
    data = data_to_evaluate(run, "data.path=later.txt", "data.passages=[3,2,3]")
    assert (data._unseen("val"), data._unseen("test")) == ([4], [5, 6, 7])
    assert len(data.items("val").rows) == 1
    with pytest.raises(UserError, match="Nothing is left to score"):
        data_to_evaluate(run, "data.path=later.txt", "data.passages=[1,1,1]")


# Generated data

FEW_PUZZLES = ["data=two_path", "data.length=1", "data.train_items=2000", "data.eval_items=99"]
FEW_RECALLS = ["data=recall", "data.pairs=1", "task.length=4", "data.train_items=2000", "data.eval_items=99"]


def test_few_puzzles_are_shared_out_among_the_splits():
    data = job_of("+experiment=graph_reasoning/quick", *FEW_PUZZLES).data
    train, val, test = ({repr(each.puzzle) for each in everything(data.items(name))} for name in SPLITS)
    assert len(train | val | test) == len(train) + len(val) + len(test) <= data._different_puzzles(data.shape) == 384


def test_few_sequences_are_shared_out_among_the_splits():
    data = job_of("+experiment=lm/tiny", *FEW_RECALLS).data
    train, val, test = ({*map(tuple, everything(data.items(name)).examples.inputs.tolist())} for name in SPLITS)
    assert len(train | val | test) == len(train) + len(val) + len(test)


@pytest.mark.parametrize(("experiment", "few"), [("lm/tiny", FEW_RECALLS), ("graph_reasoning/tiny", FEW_PUZZLES)])
def test_a_run_of_format_1_on_few_items_is_not_tested(experiment, few):
    run = launch(experiment, *few, *BRIEFLY)
    assert evaluate(run, "data.eval_items=2").status == "finished"
    with pytest.raises(UserError, match="so few different items"):
        evaluate(without_marks(run))
