"""Whole runs, with the toy model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import spearmanr

import lcx
from lcx.config.catalog import Catalog
from lcx.core.errors import UserError
from lcx.models.pretrained import toy
from lcx.records.folder import RunFolder
from lcx.run import start
from lcx.run.build import Builder
from lcx.tasks.icl.cheap import Tfidf
from lcx.tasks.icl.prefix_cache import PackedQueries, PrefixCache
from lcx.tasks.icl.scoring import OrderResult
from lcx.tasks.icl.search import OrderSearch
from tests.helpers import config_of, job_of, scores

TINY = "+experiment=icl/tiny"
NO_TEST = "stages=[fit,validate]"


def order_of(result):
    return json.loads((result.run_dir / "order.json").read_text())


def as_data(rows, path="own.csv", key="data.path"):
    pd.DataFrame(rows, columns=["text", "label"]).to_csv(path, index=False)
    return ["data=labelled", f"{key}={path}"]


def awkward(count, first=0):
    return [(f'={number} {{text}}\n{{0}} "ü"', "ab"[number % 2]) for number in range(first, first + count)]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    options = [*as_data(awkward(60), folder / "own.csv"), "data.label_words=[yes,no]", "task.random_orders=6"]
    return lcx.launch("icl/tiny", [*options, f"output_dir={folder / 'run'}"])


@torch.no_grad()
def test_stock_transformers_repeats_the_answers_from_the_prompt_file(finished):
    order, prompt = order_of(finished), (finished.run_dir / "prompt.txt").read_text()
    model, tokenizer, words = toy.network(), toy.tokenizer(), {"a": "yes", "b": "no"}
    assert prompt == "".join(
        f"Input: {each['text']}\nLabel: {words[each['label']]}\n\n" for each in order["demonstrations"]
    )
    assert (tokenizer.encode(prompt), sorted(order["order"])) == (order["prompt_tokens"], list(range(6)))
    answers = pd.read_csv(finished.run_dir / "tables" / "answers.csv")
    for answer in answers[:4].itertuples():
        log_p, asked = [], prompt + order["before_query"] + answer.text.removeprefix("'") + order["after_query"]
        for word in words.values():
            tokens = torch.tensor(tokenizer.encode(asked + word))
            log_p.append(
                model(tokens[None, :-1]).logits[0].log_softmax(-1)[range(-len(word), 0), tokens[-len(word) :]].sum()
            )
        offsets = torch.tensor(list(order["label_offsets"].values()))
        best = (order["scale"] * (torch.stack(log_p) + offsets)).softmax(0).max(0)
        assert (answer.prediction, answer.probability) == (
            "ab"[best.indices],
            pytest.approx(best.values.item(), abs=1e-4),
        )
    assert finished.metrics["test/accuracy"] == (answers.prediction == answers.label).mean()


def test_the_baseline_the_interval_and_the_correlations_follow_from_the_orders():
    job = job_of(TINY, "data.test_items=20")
    scorer, rights, worth = job.task.scorer("test", job.items("test")), [15, 4, 12, 8, 8], [0, 1, 9, 2, 3]
    for right, score in zip(rights, worth, strict=True):
        guesses = (scorer.labels + (np.arange(20) >= right)) % 6
        log_p = np.log(0.1 + 0.4 * np.eye(6)[guesses])
        scorer.add(None, [OrderResult(log_p=log_p, scores={"hido": score, "pdo": 1} if score else {})])
    metrics = scorer.finish()
    assert [metrics[f"baseline/accuracy{part}"] for part in ("", "_min", "_max")] == pytest.approx([0.4, 0.2, 0.6])
    assert metrics["test/log_loss"] == pytest.approx(-0.75 * np.log(0.5) - 0.25 * np.log(0.1))
    assert metrics["test/correlation_icd_ovi"] == pytest.approx(spearmanr(worth[1:], rights[1:])[0])
    assert "test/correlation_pdo" not in metrics
    ends = np.array([metrics["test/accuracy_low"], metrics["test/accuracy_high"]])
    assert np.square(ends - 0.75) == pytest.approx(1.96**2 * ends * (1 - ends) / 20, rel=1e-3)


@pytest.mark.parametrize("method", ["global_entropy", "local_entropy", "pdo", "random"])
def test_a_baseline_scores_as_many_orders_as_hido_and_takes_its_best(method, monkeypatch):
    job, found = job_of(TINY, f"task.method={method}"), {}
    score = OrderSearch.score
    monkeypatch.setattr(OrderSearch, "score", lambda *asked: found.setdefault(asked[2], score(*asked)))
    job.task.fit(job.data.items("train"))
    assert len(found) == (method != "random") * (1 + 2 + 2)  # the first, one for each cluster, and their orders
    assert method == "random" or found[job.task.fitted.choice.order] == max(found.values())


def test_random_clusters_have_the_sizes_of_the_real_ones():
    real, random = (
        lcx.launch("icl/tiny", [NO_TEST, "task.shots=12", f"task.clustering={how}"]) for how in ("kmeans", "random")
    )
    members = [
        sorted(map(sorted, pd.DataFrame(order_of(each)["demonstrations"]).groupby("cluster").text.agg(list)))
        for each in (real, random)
    ]
    assert members[0] != members[1]
    assert sorted(map(len, members[0])) == sorted(map(len, members[1]))


def test_a_search_that_is_killed_at_every_order_reads_nothing_twice(monkeypatch):
    options, asked, crashed_at = [NO_TEST, "task.probe_source=written", "data.template='{text}:{label}'"], [], set()
    score, write = PackedQueries.read, PrefixCache.generate
    monkeypatch.setattr(PackedQueries, "read", lambda *given: asked.append("score") or score(*given))

    def write_and_end(prefixes, prefix, count, most, choose, is_done):
        asked.append("write")
        return [
            [*(65 + token % 26 for token in tokens), 25]
            for tokens in write(prefixes, prefix, count, 3, choose, is_done)
        ]

    monkeypatch.setattr(PrefixCache, "generate", write_and_end)
    unbroken, once = lcx.launch("icl/tiny", options), asked.copy()
    asked.clear()

    def crash(status):
        if status.stage == "searching" and status.done not in crashed_at:
            crashed_at.add(status.done)
            raise ConnectionAbortedError

    for _ in range(int(unbroken.metrics["cost/orders_scored"])):
        with pytest.raises(ConnectionAbortedError):
            start.carry_on(config_of(TINY, *options, "output_dir=broken"), crash)
        with RunFolder("broken").result_cache.open("a") as journal:
            journal.write('{"key": "cut sh')
    resumed = start.resume("broken", [], Catalog(), trust=False)
    assert "write" in once
    assert (asked, order_of(resumed), scores(resumed)) == (once, order_of(unbroken), scores(unbroken))


def test_the_tests_labels_reach_nothing_and_the_training_texts_among_its_own_are_left_out(cli):
    train, runs = awkward(30), []
    for test in (awkward(9, 100), [(text, "ba"[label == "b"]) for text, label in awkward(9, 100)] + [("?", "c")]):
        copies = [(f" {text.upper()}", label) for text, label in train]
        data = [*as_data(train), as_data(test + copies, "test.csv", "data.test_path")[1]]
        outcome = cli(TINY, *data, f"output_dir={len(runs)}")
        assert "Left out of the test split: 30 texts" in outcome.err
        runs.append(RunFolder(str(len(runs))).read_result())
    assert order_of(runs[0]) == order_of(runs[1])
    assert (runs[0].metrics["test/left_out"], runs[0].metrics["test/texts"]) == (30, 9)
    assert "no such class: the rows labelled c" in outcome.err
    assert "would overwrite the data" in cli("predict", "1", "--input", "own.csv", "--output", "test.csv").err
    assert runs[0].metrics["test/log_loss"] != runs[1].metrics["test/log_loss"]


def test_too_many_shots_are_refused_with_the_number_that_fits():
    data = as_data([(f"{number:03}" + "x" * 81, "ab"[number % 2]) for number in range(99)])
    data.append(as_data([("y" * 300, "a")], "test.csv", "data.test_path")[1])
    for shots in (40, 17):  # of 102 bytes each, before a query of 316
        with pytest.raises(UserError, match=r"longest query \('yyy.* window of 2,048\. At most 16 shots fit"):
            job_of(TINY, *data, f"task.shots={shots}")
    assert job_of(TINY, *data, "task.shots=16")


def test_predict_keeps_the_inputs_columns_and_agrees_with_the_test(cli, finished):
    answers = pd.read_csv(finished.run_dir / "tables" / "answers.csv")[:3]
    rows = [
        {"id": f"00{at}", "Text": text.removeprefix("'"), "prediction": 1}
        for at, text in enumerate([*answers.text, ""])
    ]
    Path("new.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for output in ("out.jsonl", "out.csv"):
        assert cli("predict", finished.run_dir, "--input", "new.jsonl", "--output", output).status == 0
    written = list(map(json.loads, Path("out.jsonl").read_text().splitlines()))
    assert [{key: row[key] for key in rows[0]} for row in written] == rows
    assert [row["new_prediction"] for row in written] == [*answers.prediction, None]
    assert [row["new_probability"] for row in written[:3]] == pytest.approx(answers.probability.tolist(), abs=1e-4)
    assert pd.read_csv("out.csv", dtype=str).iloc[0, :2].tolist() == ["000", answers.text[0]]
    Path("one column.csv").write_text('text\nHello, you\n"Hello, you"\n')
    assert cli("predict", finished.run_dir, "--input", "one column.csv", "--output", "out.csv").status == 0
    assert pd.read_csv("out.csv").text.tolist() == ["Hello, you"] * 2
    assert "--input FILE" in cli("predict", finished.run_dir, "--output", "out.csv").err


def test_evaluate_keeps_the_saved_demonstrations_on_other_data_and_refuses_another_prompt(cli, finished):
    assert (
        cli("evaluate", finished.run_dir, as_data(awkward(30, 200))[1], "stages=[validate]", "output_dir=again").status
        == 0
    )
    assert order_of(RunFolder("again").read_result()) == order_of(finished)
    for override in ("task.shots=4", "data.template='{text} is {label}'", "data.label_words=[no,yes]"):
        assert f"{override.partition('=')[0]}, or start a new run" in cli("evaluate", finished.run_dir, override).err


def test_the_cheap_classifiers_are_given_the_very_rows_that_the_prompt_used(monkeypatch):
    given = []
    fit = Tfidf.fit
    monkeypatch.setattr(Tfidf, "fit", lambda *rows: given.append(set(rows[0])) or fit(*rows))
    job = job_of(TINY, "task.method=pdo")
    train = job.data.items("train")
    job.task.fit(train)
    choice = job.task.fitted.choice
    in_prompt_or_calibration = {*job.task.spec.texts, *choice.calibration_rows.texts}
    assert len(in_prompt_or_calibration) == 6 + 4
    assert in_prompt_or_calibration < given[0] <= in_prompt_or_calibration | set(train.examples.texts)
    assert len(given[0]) == choice.counts["labels"] == choice.counts["embedding_labels"] == 6 + 4 + 2  # with probes


def test_with_no_spare_rows_the_calibration_holds_demonstrations_out_and_the_summary_says_who_wins():
    options = ["task.method=random", "task.shots=18", "task.spare_rows=0", "task.random_orders=2", "data.test_items=30"]
    result = lcx.launch("icl/tiny", [*options, "task.correlations=false"])
    summary = "\n".join(result.notes)
    assert len(order_of(result)["demonstrations"]) == 14
    assert "18 labels: 14 as demonstrations, 4 to calibrate it" in summary
    assert f"With TF-IDF alone: {result.metrics['baseline/tfidf']:.1%}, from 18 labels, fitted in" in summary
    assert "A cheap classifier wins: with TF-IDF" in summary
    answers = pd.read_csv(result.run_dir / "tables" / "answers.csv")
    for name in ("tfidf", "embedding"):
        assert result.metrics[f"baseline/{name}"] == (answers[name] == answers.label).mean()


def test_by_default_every_class_has_a_demonstration():
    rows = [(f"{number}", f"c{number % 60}") for number in range(900)]
    spec = Builder(config_of("task=icl", *as_data(rows))).data().spec
    assert sorted(spec.labels) == list(range(60))


def test_a_run_of_format_1_predicts_what_it_answered_then():
    stored = Path(__file__).parents[2] / "run/format_1/icl-random"
    then = pd.read_csv(stored / "tables" / "answers.csv")
    now = lcx.load(stored).predict(then.text.tolist())
    pd.testing.assert_frame_equal(now, then.drop(columns="label"), atol=1e-4)


def test_evaluate_cannot_pass_an_order_off_as_another_methods(cli, finished):
    assert "task.method takes effect only in a fit" in cli("evaluate", finished.run_dir, "task.method=pdo").err


def test_a_model_that_writes_no_probe_still_has_an_accuracy(monkeypatch):
    monkeypatch.setattr(PrefixCache, "generate", lambda prefixes, prefix, count, *_: [[65]] * count)
    metrics = lcx.launch("icl/tiny", ["task.method=random", "task.probe_source=written"]).metrics
    assert "test/accuracy" in metrics
    assert not any("correlation" in name for name in metrics)


def test_the_chat_template_is_applied_and_recorded_and_a_users_prompt_file_is_safe(cli):
    result = lcx.launch("icl/tiny", [NO_TEST, "task.method=random", "model.chat_template=true"])
    assert order_of(result)["chat_template"] is True
    assert (result.run_dir / "prompt.txt").read_text().count("Topic:<|endoftext|>\n<|turn|>assistant\n") == 6
    Path("prompt.txt").write_text("mine")
    assert "would overwrite prompt.txt" in cli(TINY, "output_dir=.").err
