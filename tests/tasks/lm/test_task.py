import json
import math
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch.nn import functional as F

import lcx
from lcx.core.mixer import Cache, Context
from lcx.memory.memory import MixerMemory
from lcx.records.folder import RunFolder
from lcx.tasks.lm.examples import IGNORED
from lcx.tasks.lm.scoring import Guesses, Tally
from tests.helpers import job_of, load, save_tokenizer
from tests.kernels.paths import require_triton

TINY = "+experiment=lm/tiny"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return lcx.launch("lm/tiny", {"output_dir": tmp_path_factory.mktemp("lm")})


def continue_tokens(model, prompt, count, temperature, end):
    memory = MixerMemory(model, Cache(len(prompt) + count))
    return memory.generate(memory.feed(prompt), count, temperature, {end})


def trained_job(result, *overrides):
    job = job_of(TINY, *overrides)
    job.task.load_state_dict(load(result.run_dir, "best")["state_dict"])
    job.task.eval()
    return job


@torch.no_grad()
def test_the_scores_are_the_models_cross_entropy(finished):
    job = trained_job(finished)
    test = job.data.items("test")
    batch = test[torch.arange(len(test))]
    for name, examples in (("loss", batch.examples), ("loss_at_80", batch.probes[80])):
        logits = job.task.model(examples.inputs, Context())[:, -examples.targets.shape[1] :]
        assert finished.metrics[f"test/{name}"] == pytest.approx(F.cross_entropy(logits.mT, examples.targets).item())
    assert finished.metrics["test/bits_per_byte"] == pytest.approx(finished.metrics["test/loss"] / math.log(2))


def test_the_state_is_measured_and_drawn(finished):
    layers, dim = 2, 16
    assert finished.metrics["cost/state_bytes_at_80"] == layers * 80 * (2 * dim * 4 + 8)
    assert {path.stem for path in RunFolder(finished.run_dir).figures.iterdir()} == {
        "quality_by_length",
        "quality_by_state",
    }
    table = pd.read_csv(finished.run_dir / "tables/by_length.csv").set_index("length")
    assert table["loss"].to_dict() == pytest.approx({n: finished.metrics[f"test/loss_at_{n}"] for n in (32, 80)})


def test_an_answer_is_recalled_only_if_all_of_it_is():
    examples = (
        job_of(TINY, "data=recall", "data.pairs=2", "data.answer_length=2").data.items("val")[torch.arange(2)].examples
    )
    is_right = examples.targets != IGNORED
    is_right[0, -1] = False
    (tally := Tally(answer_length=2)).add(examples, Guesses(torch.zeros(is_right.shape), is_right))
    assert (tally.metrics()["recall"], tally.metrics(of_baseline=True)["recall"]) == pytest.approx((3 / 4, 26**-2))
    assert list(tally.item_scores()["recall"].values) == [1 / 2, 1]


@pytest.mark.parametrize("mixer", ["dense", "window", "hybrid", "titans_mac"])
@torch.no_grad()
def test_a_continuation_is_that_of_whole_passes(mixer):
    model, tokens = job_of(TINY, f"attention={mixer}").task.model.double().eval(), list(b"The for statement")
    cached = continue_tokens(model, torch.tensor(tokens), 20, 0, end=None)
    for _ in range(20):
        tokens.append(int(model(torch.tensor([tokens]), Context())[0, -1].argmax()))
    assert cached == tokens[-20:]


def test_predict_continues_each_prompt_of_a_file(cli, finished):
    prompts = ['A {name} "quoted"\nline', "Grüße"]
    Path("in.jsonl").write_text("".join(json.dumps({"text": prompt}) + "\n" for prompt in prompts))

    def predict(*overrides):
        assert cli("predict", finished.run_dir, "--input", "in.jsonl", "--output", "out.jsonl", *overrides).status == 0
        return [json.loads(line) for line in Path("out.jsonl").read_text().split("\n")[:-1]]

    greedy, model = predict("task.new_tokens=5"), trained_job(finished).task.model
    assert [row["prompt"] for row in greedy] == prompts
    expected = continue_tokens(model, torch.tensor([*prompts[1].encode()]), 5, 0, end=0)
    assert greedy[1]["continuation"] == bytes(expected).decode(errors="replace")
    assert predict("task.temperature=1") == predict("task.temperature=1") != predict("task.temperature=1", "seed=1")
    assert "cannot change task.length" in cli("predict", finished.run_dir, "--output", "x", "task.length=9").err
    assert "Leave out --refit" in cli("predict", finished.run_dir, "--output", "x", "--refit").err


def test_a_run_with_a_tokenizer_predicts_without_it_and_keeps_to_it(cli):
    result = lcx.launch("lm/tiny", [f"data.tokenizer={save_tokenizer()}", "trainer.max_steps=2"])
    assert result.metrics["test/bits_per_byte"] < 0.95 * result.metrics["test/loss"] / math.log(2)
    assert "reads the tokens of data.tokenizer" in cli("evaluate", result.run_dir, "data.tokenizer=bytes").err
    Path("tokenizer.json").unlink()
    assert cli("evaluate", result.run_dir, "stages=[validate]").status == 0
    Path("prompt.txt").write_text("the name\n")
    assert cli("predict", result.run_dir, "--input", "prompt.txt", "--output", "out.jsonl").status == 0
    assert json.loads(Path("out.jsonl").read_text())["prompt"] == "the name"


def test_evaluate_takes_new_lengths_but_no_text_that_the_run_has_seen(cli, finished):
    assert (
        cli("evaluate", finished.run_dir, "task.eval_lengths=[500]", "attention.positions=ntk", "output_dir=far").status
        == 0
    )
    metrics = RunFolder("far").read_result().metrics
    assert metrics["test/loss_at_32"] == pytest.approx(finished.metrics["test/loss_at_32"])
    assert "test/loss_at_500" in metrics
    assert "task.eval_lengths=[64]" in cli("evaluate", finished.run_dir, "task.length=64").err
    assert "is trained on" in cli("evaluate", finished.run_dir, "data.split=[0.5,0.25,0.25]").err


@pytest.mark.parametrize("path", ["notes", "notes/*.txt"])
def test_a_corpus_is_never_overwritten_nor_scored_on_its_training_text(cli, path):
    Path("notes").mkdir()
    for name in "ab":
        Path(f"notes/{name}.txt").write_text("".join(f"{name} is for this, {number}.\n" for number in range(99)))
    run = lcx.launch(
        "lm/tiny", ["data=text", f"data.path={path}", "trainer.max_steps=1", "stages=[fit,validate]"]
    ).run_dir
    assert "would overwrite the data" in cli("predict", run, "--output", "notes/b.txt").err
    Path("prompts.jsonl").write_text('{"text": "a"}\n{"text": ""}\n')
    assert "Prompt 2 of" in cli("predict", run, "--input", "prompts.jsonl", "--output", "out.txt").err
    Path("notes/b.txt").unlink()
    assert "Nothing is left to score" in cli("evaluate", run).err


@pytest.mark.slow
def test_the_triton_kernels_follow_the_references_losses():
    def losses(backend):
        mixers = "attention=hybrid", "attention.pattern=[scale_invariant,mamba2,seer]", "attention.seer.block=16"
        small = "model.layers=3", "model.heads=1", "data.batch_size=1", "data.eval_tokens=32", "task.eval_lengths=[]"
        steps = "trainer.max_steps=3", "trainer.log_every_n_steps=1", "stages=[fit,validate]"
        result = lcx.launch("lm/tiny", [*mixers, *small, *steps, f"backend={backend}"])
        assert result.backends == {operator: [backend] for operator in ("attention", "block_maxima", "ssd")}
        rows, _ = RunFolder(result.run_dir).read_metrics()
        return [row["train/loss"] for row in rows if "train/loss" in row] + [result.metrics["val/loss"]]

    require_triton()
    assert losses("triton") == pytest.approx(losses("reference"), rel=1e-4)


def test_the_summary_has_the_baseline_and_each_lengths_score_and_state(finished):
    table = pd.read_csv(finished.run_dir / "tables/by_length.csv")
    assert finished.headline[2:] == [f"bits_per_byte_at_{length}" for length in table.length]
    assert finished.notes[0] == "The baseline is a bigram model of the training text."
    assert finished.notes[1].startswith("This run loses to it: its loss on the test is")
    assert finished.notes[2].endswith(f", {table.state_bytes.iloc[-1] / 1000:.1f} kB after 80 tokens.")
