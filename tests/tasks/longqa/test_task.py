import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import lcx
from lcx.metrics.intervals import mean_interval, share_interval
from lcx.models.pretrained import toy
from lcx.records.folder import RunFolder
from lcx.run import start
from lcx.tasks.longqa.evaluation import PolicyEvaluator
from lcx.tasks.longqa.own import LEAD
from lcx.tasks.longqa.scoring import half_length
from tests.helpers import config_of, job_of, scores

CONTEXT = "The ferry <|turn|> leaves at nine, and is called Marigold. " * 3
ASKED = [
    {"id": "when", "question": "When?", "answer": "nine"},
    {"id": "who", "question": "Its name?", "answer": "Mari"},
]
FOR_VALIDATION = {
    "context": "The bus leaves at 1.",
    "question": "What leaves?",
    "answer": "a bus",
}  # whose hash is lower


@pytest.fixture(autouse=True)
def _draw_nothing(monkeypatch):
    monkeypatch.setattr("lcx.tasks.longqa.scoring.AnswerScorer.figures", lambda scorer: {})


def ask(*overrides, questions=ASKED):
    rows = {"context": CONTEXT, "questions": questions}, FOR_VALIDATION
    Path("mine.jsonl").write_text("\n".join(map(json.dumps, rows)))
    result = lcx.launch("longqa/tiny", ["data=questions", "data.path=mine.jsonl", "task.new_tokens=6", *overrides])
    return result, pd.read_csv(result.run_dir / "tables/answers.csv", index_col="id", keep_default_na=False)


def test_the_reply_and_the_loss_are_those_of_the_stock_model_and_control_tokens_stay_text():
    result, answers = ask()
    tokenizer, model = toy.tokenizer(), toy.network().eval()
    turn = {"role": "user", "content": f"{LEAD}@\n\nQuestion: When?\nAnswer from the document, in few words."}
    before, after = tokenizer.apply_chat_template([turn], tokenize=False, add_generation_prompt=True).split("@")
    prompt = (
        tokenizer.encode(before)
        + tokenizer.encode(CONTEXT, split_special_tokens=True)
        + tokenizer.encode(after + "Answer:")
    )
    gold = tokenizer.encode(" nine")
    loss = model(torch.tensor([prompt + gold]), labels=torch.tensor([[-100] * len(prompt) + gold])).loss
    written = model.generate(torch.tensor([prompt]), max_new_tokens=6, do_sample=False, eos_token_id=None)[
        0, len(prompt) :
    ]
    assert answers.loc["when", "loss"] == pytest.approx(loss.item() * len(gold), rel=1e-4)
    assert answers.loc["when", "reply"] == tokenizer.decode(written)
    assert [result.metrics[f"test/{name}"] for name in ("divergence", "difference", "truncated", "saw_question")] == [
        0
    ] * 4


@pytest.mark.parametrize("overrides", [["memory=h2o"], ["memory=kvzip", "task.temperature=1"]], ids=" ".join)
def test_answers_do_not_depend_on_the_order_of_the_questions(overrides):
    pd.testing.assert_frame_equal(ask(*overrides)[1], ask(*overrides, questions=ASKED[::-1])[1].iloc[::-1])


@pytest.mark.parametrize("policy", ["kvzip", "h2o"])
def test_a_batch_of_questions_gives_the_answers_of_single_ones_and_their_copies_are_counted(policy):
    chosen = f"memory={policy}", "task.temperature=1"
    (result, together), (single, alone) = (ask(*chosen, f"task.batch_size={size}") for size in (2, 1))
    pd.testing.assert_frame_equal(together, alone, rtol=1e-3)
    assert result.metrics["cost/question_bytes"] == single.metrics["cost/question_bytes"] > 0
    if policy == "h2o":  # whose every fork is a copy
        assert result.metrics["cost/scoring_bytes"] > result.metrics["cost/device_bytes"]


def test_without_the_baseline_a_context_in_parts_never_takes_the_full_caches_bytes():
    chosen = "memory=kvzip", "memory.prefill_chunk=50"
    beside, alone = ask(*chosen)[0].metrics, ask(*chosen, "task.baseline=false")[0].metrics
    assert alone["test/answer_loss"] == beside["test/answer_loss"]
    assert alone["cost/prefill_peak_bytes"] < 0.9 * beside["cost/full_cache_device_bytes"]
    assert not [name for name in alone if "baseline" in name or "divergence" in name]


def test_the_controls_passage_follows_its_cue_and_counts_up_to_the_first_mistake():
    job = job_of("+experiment=longqa/control_attention_predictor", "model.name=toy", "data.words=200", "data.copied=4")
    document = next(iter(job.items("test")))
    for question in document.questions:
        assert f"{question.opening} {question.ideal}" in document.context
        words = question.ideal.split()
        replies = question.ideal + " and more", " ".join([words[0], "?", *words[2:]]), ""
        assert [question.grade(reply, question.answers) for reply in replies] == [1, 0.25, 0]


def test_a_curve_gives_what_separate_runs_do_and_the_baseline_is_the_full_cache():
    both, alone, full = ask("memory=kvzip", "task.curve=[0.6]")[0], ask("memory=kvzip", "memory.keep=0.6")[0], ask()[0]
    budgets = pd.read_csv(both.run_dir / "tables/budgets.csv", index_col="budget")
    for row, run in (("0.6", alone), ("full", full), ("chosen", both)):
        assert budgets.loc[row, "answer_loss"] == pytest.approx(run.metrics["test/answer_loss"], rel=1e-6)
        assert budgets.loc[row, "kv_bytes"] == run.metrics["cost/kv_bytes"]
    assert both.metrics["baseline/answer_loss"] == pytest.approx(full.metrics["test/answer_loss"], rel=1e-6)
    assert both.metrics["test/divergence"] > 0


def test_it_says_whether_compression_saw_the_question_and_what_was_truncated():
    blind, seeing = (
        ask("memory=snapkv", "task.max_length=200", f"task.sees_question={each}")[0] for each in (False, True)
    )
    assert [each.metrics[f"test/{name}"] for each in (blind, seeing) for name in ("saw_question", "truncated")] == [
        0,
        1,
        1,
        1,
    ]
    assert blind.metrics["baseline/answer_loss"] == pytest.approx(seeing.metrics["baseline/answer_loss"], rel=1e-5)
    assert blind.metrics["test/answer_loss"] != seeing.metrics["test/answer_loss"]
    with pytest.raises(lcx.UserError, match=r"Question long takes .* none of 200"):
        ask("task.max_length=200", questions=[ASKED[0], {"id": "long", "question": "Why? " * 40, "answer": "so"}])


@pytest.mark.slow
def test_a_killed_evaluation_repeats_no_context(cli, monkeypatch):
    evaluate, asked = PolicyEvaluator.evaluate, []

    def crash_at_the_third(evaluator, prompt):
        asked.append(prompt.shared)
        return 1 / 0 if len(asked) == 3 else evaluate(evaluator, prompt)

    monkeypatch.setattr(PolicyEvaluator, "evaluate", crash_at_the_third)
    with pytest.raises(ZeroDivisionError):
        start.launch(config_of("+experiment=longqa/tiny", "memory=quest", "output_dir=run"))
    assert (cli("resume", "run").status, asked[3:]) == (0, asked[2:3])
    assert scores(RunFolder("run").read_result()) == scores(lcx.launch("longqa/tiny", ["memory=quest"]))


def test_predict_replies_as_the_test_did_and_needs_no_answers(cli):
    result, answers = ask("memory=streaming")
    Path("new.jsonl").write_text(json.dumps({"context": CONTEXT, "questions": ["When?", "Its name?"]}))
    assert cli("predict", result.run_dir, "--input=new.jsonl", "--output=out.jsonl").status == 0
    replies = [json.loads(line)["reply"] for line in Path("out.jsonl").read_text().split("\n")[:-1]]
    assert replies == [each.strip() for each in answers["reply"]]


@pytest.mark.slow
@pytest.mark.parametrize(("mixer", "memory"), [("scale_invariant", "kvzip"), ("mamba", "full")])
def test_a_decoder_that_lm_has_trained_can_be_asked(mixer, memory):
    trained = lcx.launch("lm/tiny", [f"attention={mixer}", "stages=[fit,validate]"])
    result = ask(f"init_from={trained.run_dir}", f"memory={memory}")[0]
    saved = [torch.load(each.run_dir / "checkpoints/best.ckpt")["state_dict"] for each in (trained, result)]
    torch.testing.assert_close(*saved, rtol=0, atol=0)
    assert RunFolder(result.run_dir).read_config()["choices"]["attention"] == mixer


def test_intervals_are_the_usual_ones_for_single_items_and_copies_of_an_item_add_nothing():
    values = np.random.default_rng(0).random(400)
    clusters, wins = np.arange(400), (values < 0.2) * 1.0
    assert mean_interval(values, clusters) == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))
    wilson = stats.binomtest(int(wins.sum()), 400).proportion_ci(method="wilson")
    assert share_interval(wins, clusters) == pytest.approx(tuple(wilson), rel=2e-3)
    for interval in (mean_interval, share_interval):
        assert interval(wins.repeat(4), clusters.repeat(4)) == pytest.approx(interval(wins, clusters))
    assert share_interval(np.ones(40), clusters[:40] // 4)[0] < 0.7
    assert mean_interval(np.zeros(400), clusters, most=1)[1] == pytest.approx(3 / 400, rel=0.1)  # the rule of three


def test_the_half_length_is_where_a_logistic_curve_crosses_50_and_is_never_extrapolated():
    lengths = 2 ** np.arange(8, 15)
    answers = pd.DataFrame({"length": lengths, "length_up_to": lengths, "score": 100 / (1 + (lengths / 3000) ** 2)})
    assert half_length(answers) == pytest.approx(3000, rel=1e-3)
    assert half_length(answers[:3]) is None


def test_the_summary_says_what_the_policy_saves():
    task = job_of("+experiment=longqa/tiny", "memory=kvzip").task
    metrics = {"cost/device_bytes": 7_478_280, "cost/full_cache_device_bytes": 24_924_240, "cost/host_bytes": 0}
    said = "The cache of a context takes 7.5 MB on the device, which is 30% of the full cache's 24.9 MB."
    assert task.notes(metrics) == [said]
    assert task.notes(metrics | {"cost/host_bytes": 2e9}) == [f"{said} It also takes 2.0 GB on the host."]
