"""Whole runs, with the toy models."""

import json
from importlib.metadata import EntryPoint, EntryPoints
from pathlib import Path

import pandas as pd
import pytest
import torch

import lcx
from lcx.core.mixer import Context
from lcx.models.pretrained import toy
from lcx.tasks.routing import verifiers
from lcx.tasks.routing.labels import Kind, Labeller
from lcx.tasks.routing.verifiers import Fork
from tests.helpers import job_of, save_tokenizer

TINY = "+experiment=routing/tiny"
NO_TEST = "stages=[fit,validate]"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "prompts.txt").write_text("".join(f"=Tell me {number}, ü\n\n" for number in range(20)))
    options = ["data=prompts", f"data.path={folder / 'prompts.txt'}", "task.shares=[0.3]", "trainer.max_epochs=1"]
    return lcx.launch("routing/tiny", [*options, f"output_dir={folder / 'run'}"])


def test_the_tables_count_as_the_paper_does_and_name_the_verifier(finished):
    routes = pd.read_csv(finished.run_dir / "tables" / "routes.csv").set_index(["rule", "aim"])
    answers = pd.read_csv(finished.run_dir / "tables" / "answers.csv").query("rule == 'router' and aim == 'chosen'")
    small, large = (toy.network(name).num_parameters() for name in ("toy_small", "toy"))
    share, metrics = answers.by_large.sum() / answers.tokens.sum(), finished.metrics
    assert metrics["test/large_share"] == pytest.approx(share)
    assert metrics["test/activated_parameters"] == pytest.approx((1 - share) * small + share * large)
    assert routes.loc["large", "chosen"][["overlap", "large_share", "called_parameters"]].tolist() == [1, 1, large]
    assert (len(routes), set(routes.verifier), finished.headline[0]) == (8, {"the mismatch verifier"}, "overlap")
    assert sum(metrics[f"test/{kind.name.lower()}"] for kind in Kind) == pytest.approx(1)
    assert 0.5 <= metrics["val/recall"] < 0.6


@pytest.mark.parametrize(("threshold", "name", "model"), [(0, "toy", "large"), (2, "toy_small", "small")])
def test_predict_marks_who_wrote_and_at_either_end_equals_generate(cli, finished, threshold, name, model):
    Path("new.csv").write_text("id;Prompt\n7;Hello there\n")
    options = ["--input", "new.csv", "--output", "out.jsonl", f"task.threshold={threshold}", "task.new_tokens=12"]
    assert cli("predict", finished.run_dir, *options).status == 0
    row, prompt = json.loads(Path("out.jsonl").read_text()), toy.tokenizer().encode("Hello there")
    stock = toy.network(name).generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=12, eos_token_id=256)
    assert row["completion"] == toy.tokenizer().decode(stock[0, len(prompt) :])
    assert (row["id"], [token["model"] for token in row["tokens"]]) == ("7", [model] * 12)
    assert row["marked"] == (f"⟦{row['completion']}⟧" if model == "large" else row["completion"])


def test_labelling_goes_on_from_where_it_broke_off_and_starts_afresh_for_other_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    label, batches = Labeller.label, []

    def fails_once(labeller, prompts):
        batches.append(prompts)
        if len(batches) == 2:
            raise MemoryError
        return label(labeller, prompts)

    monkeypatch.setattr(Labeller, "label", fails_once)
    job = job_of(TINY, "task.label_batch=2")
    with pytest.raises(MemoryError):
        job.items("val")
    job.items("val")
    job_of(TINY, "task.label_batch=2", "seed=1", "model.width=4").items("val")
    assert batches == [batches[0], batches[1], batches[1]]
    job_of(TINY, "task.label_batch=2", "task.sentence_tokens=3").items("val")
    assert batches[3:] == batches[:2]


def test_a_batch_pairs_each_tokens_features_with_its_label_and_the_classes_weigh_the_same():
    job = job_of(TINY)
    tokens, task = job.items("train"), job.task.eval()
    lesson, ids = tokens[torch.tensor([47, 0, 13, 12])], [0, 12, 13, 47]
    assert torch.equal(lesson.proposals.hidden, torch.cat([each.proposals.hidden for each in tokens.labels])[ids])
    assert torch.equal(lesson.is_divergent, torch.cat([each.kind for each in tokens.labels])[ids] == Kind.DIVERGENT)
    whole = tokens[torch.arange(len(tokens))]
    chances, is_so = task.rules.chances(whole.proposals), whole.is_divergent
    balanced = -(chances[is_so].log().mean() + (1 - chances[~is_so]).log().mean()) * (~is_so).double().mean()
    assert task.training_step(whole, Context()).item() == pytest.approx(balanced.item(), rel=1e-5)


def lenient(options):
    return lambda forks: [False] * len(forks)


def test_a_plugins_verifier_is_used_and_labels_of_one_kind_are_refused(cli, monkeypatch):
    plugin = EntryPoint("lenient", f"{__name__}:lenient", "lcx.verifiers")
    monkeypatch.setattr(verifiers, "entry_points", lambda group: EntryPoints([plugin]))
    outcome = cli(TINY, "task.verifier=lenient", NO_TEST)
    assert (outcome.status, "0 divergent" in outcome.err) == (2, True)


def test_the_judge_compares_yes_with_no():
    judge = verifiers.judge(verifiers.Options(model="toy", similarity=0, device="cpu"))
    forks, tokenizer, expected = [Fork(f"{n}", "a" * n, "b") for n in range(1, 7)], toy.tokenizer(), []
    for fork in forks:
        turn = {"role": "user", "content": verifiers.QUESTION.format(**fork._asdict())}
        logits = toy.network()(**tokenizer.apply_chat_template([turn], add_generation_prompt=True, return_tensors="pt"))
        yes, no = logits.logits[0, -1, tokenizer.encode("YN")]
        expected.append(bool(yes > no))
    assert judge([*forks, Fork("", "same", "same")]) == [*expected, False]


@pytest.mark.slow
@pytest.mark.hub
def test_the_embedding_verifier_tells_wording_from_meaning():
    verify = job_of(TINY, "task.verifier=embedding").task.labeller.verify
    others = ["So Ada has 17 apples now.", "Ada now has 18 apples.", "Let us count the 17 steps of the stair.", ""]
    assert verify([Fork("", "Ada now has 17 apples.", other) for other in others]) == [False, True, True, True]


@pytest.mark.slow
@pytest.mark.hub
@pytest.mark.parametrize(("threshold", "size"), [(0, "360M"), (1.01, "135M")])
def test_smollm_at_either_end_writes_what_generate_does(threshold, size):
    from transformers import AutoModelForCausalLM

    job, name = job_of("+experiment=routing/quick", f"task.threshold={threshold}", "task.new_tokens=16"), size
    prompts = job.task._encode(job.data.items("val"))[:2]
    stock = AutoModelForCausalLM.from_pretrained(f"HuggingFaceTB/SmolLM2-{name}-Instruct", dtype=torch.float32)
    for prompt, answer in zip(prompts, job.task.eval()._write(job.task.rules.chosen("router"), prompts), strict=True):
        assert (
            prompt + answer.tokens
            == stock.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=16)[0].tolist()
        )


def test_a_judge_that_is_no_chat_model_is_refused_before_its_weights_are_read(cli):
    tokenizer = toy.tokenizer()
    tokenizer.chat_template = None
    tokenizer.save_pretrained("encoder")
    outcome = cli("check", TINY, "task.verifier=judge", "task.verifier_model=encoder")
    assert (outcome.status, "instruction-tuned" in outcome.err) == (2, True)


def test_models_with_different_tokenizers_are_refused(cli):
    from transformers import PreTrainedTokenizerFast

    toy.network().save_pretrained("other")
    PreTrainedTokenizerFast(tokenizer_file=save_tokenizer()).save_pretrained("other")
    outcome = cli("check", TINY, "model.large=other")
    assert (outcome.status, "different tokenizers" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("prompt\na\nb\n", [], "too few different prompts"),
        ("question\na\n", [], "data.prompt_column"),
        ("prompt,answer\na,1\nb,\n", ["data.answer_column=answer"], "line 3 has no answer"),
        ("prompt\n" + "".join(f"{'x' * 2100}{n}\n" for n in range(9)), [], "has a window of"),
        ("prompt\n" + "\n".join("abcdefghi"), ["task.verifier=judg"], "Did you mean judge?"),
    ],
    ids=range(5),
)
def test_bad_prompts_are_refused_before_any_work(cli, text, options, expected):
    Path("own.csv").write_text(text)
    outcome = cli("check", TINY, "data=prompts", "data.path=own.csv", *options)
    assert (outcome.status, expected in outcome.err) == (2, True)
