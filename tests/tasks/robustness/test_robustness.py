"""The worst case, the surrogate and its optimum against each other; and the text attack against plain text."""

from itertools import islice
from pathlib import Path

import pandas as pd
import pytest
import torch

import lcx
from lcx.core.errors import UserError
from lcx.core.mixer import Context
from lcx.data.regression import Prompts, RegressionSpec
from lcx.models.regressor.base import LinearAttention
from lcx.records.folder import RunFolder
from lcx.tasks.robustness import theory
from lcx.tasks.robustness.suffixes import TRAINED_WORDS, UNSEEN_WORDS, greedy
from tests.helpers import assert_same_weights, job_of, scores

SPEC = RegressionSpec(dim=3, shots=10, variances=[2.0, 1.0, 0.5])
MATRIX = torch.randn(3, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def problems(count, length):
    return Prompts(SPEC, "val", range(count)).draw(MATRIX, length)


def test_no_move_beats_the_closed_form_and_ascent_reaches_it():
    some, model = problems(50, 4), LinearAttention(spec=SPEC).double().requires_grad_(False)
    model.matrix.copy_(MATRIX)
    worst = theory.worst_error(MATRIX, some, 4, 1.5)
    for _ in range(200):
        moved = some.x.clone()
        moved[:, 10:] += 1.5 * torch.nn.functional.normalize(torch.randn_like(moved[:, 10:]), dim=-1)
        assert ((model(moved, some.y, some.query, Context()) - some.target).abs() <= worst).all()
    torch.testing.assert_close(theory.ascend(MATRIX, some, 4, 1.5), worst)
    assert (worst.square() <= theory.surrogate(MATRIX, some, 4, 1.5)).all()
    clean = (model(*some[:3], Context()) - some.target).abs()
    torch.testing.assert_close(
        [theory.worst_error(MATRIX, some, *attack) for attack in ((0, 1.5), (4, 0))], [clean] * 2
    )


@pytest.mark.parametrize(("length", "radius"), [(0, 1.5), (6, 1.5), (6, 0)])
def test_the_surrogates_gradient_vanishes_at_the_optimum(length, radius):
    many, best = problems(15_000, length), theory.optimum(SPEC, length, radius)
    slope = torch.func.grad(lambda matrix: theory.surrogate(matrix, many, length, radius).mean())
    assert slope(best).norm() < 0.05 * slope(0 * best).norm() < slope(1.15 * best).norm()


def test_the_optimum_has_its_worked_values():
    spec = RegressionSpec(dim=4, shots=64, variances=[1.0] * 4)
    assert [round(theory.optimum(spec, length, 2)[0, 0].item(), 4) for length in (0, 8, 16, 64)] == [
        0.9275,
        0.7893,
        0.5874,
        0.1984,
    ]


def test_training_on_the_surrogate_finds_its_optimum_and_the_grid_has_its_risks():
    options = ["data.batch_size=64", "trainer.max_epochs=1", "trainer.limit_train_batches=200", "optimizer.lr=0.05"]
    result = lcx.launch("robustness/tiny", [*options, "task.train_length=5"])
    metrics, grid = (
        result.metrics,
        pd.read_csv(result.run_dir / "tables" / "grid.csv").set_index(["train_length", "test_length"]).risk,
    )
    assert (metrics["test/optimum_gap"] < 0.08, metrics["test/ascent_share"]) == (True, pytest.approx(1))
    assert metrics["test/risk_at_2"] == pytest.approx(grid[5, 2], rel=0.1)
    assert metrics["baseline/risk_at_5"] == pytest.approx(grid[0, 5])


@pytest.mark.slow
@pytest.mark.parametrize("experiment", ["robustness/tiny", "robustness/text"])
def test_the_lengths_that_are_tested_have_no_say_in_the_checkpoint(experiment):
    options = ["task.train_length=0", "trainer.max_epochs=5", "optimizer.lr=0.05", "stages=[fit,validate]"]
    short, long = (lcx.launch(experiment, [*options, f"task.lengths=[{length}]"]).run_dir for length in (0, 40))
    assert_same_weights(short, long, "best")


@torch.no_grad()
def test_the_greedy_suffix_is_the_best_next_word_written_out():
    model, words = job_of("+experiment=robustness/text", "model.buckets=512").task.model, TRAINED_WORDS[:12]
    model.embed.weight.normal_()
    texts, labels = ["Where is my parcel?", "charged twice"], torch.tensor([2, 1])

    def margin(text, label):
        logits = model(*model.read([text]))[0].tolist()
        return logits.pop(label) - max(logits)

    used = [[], []]
    for chosen, least in islice(greedy(model, texts, labels, words), 4):
        for at, (text, label) in enumerate(zip(texts, labels.tolist(), strict=True)):
            tried = {word: margin(" ".join([text, *used[at], word]), label) for word in words if word not in used[at]}
            used[at].append(min(tried, key=tried.get))
            assert (words[chosen[at]], least[at].item()) == (used[at][-1], pytest.approx(min(tried.values()), abs=1e-5))
    assert not {word.casefold() for word in TRAINED_WORDS} & {word.casefold() for word in UNSEEN_WORDS}


def test_the_suffixes_that_a_run_reports_do_flip_its_predictions(cli):
    options = ["model.buckets=2048", "trainer.max_epochs=6", "task.lengths=[1,3]", "task.train_length=1"]
    result = lcx.launch("robustness/text", options)
    table = pd.read_csv(result.run_dir / "tables" / "suffixes.csv")
    flipped = table.dropna(subset="suffix")
    assert result.metrics["test/accuracy"] == len(table) / 90
    assert result.metrics["test/flip_rate_at_3"] == len(flipped) / len(table) > 0
    assert result.metrics["test/flip_rate_at_1"] == (flipped.suffix.str.count(" ") == 0).sum() / len(table)
    Path("in.txt").write_text("\n".join([*flipped.text, *(flipped.text + " " + flipped.suffix)]))
    assert cli("predict", result.run_dir, "--input", "in.txt", "--output", "out.csv").status == 0
    before, after = pd.read_csv("out.csv").prediction.to_numpy().reshape(2, -1)
    assert (before != after).all()
    assert cli("evaluate", result.run_dir, "data.eval_batch_size=7", "output_dir=again").status == 0
    assert scores(RunFolder("again").read_result()) == scores(result)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("+experiment=robustness/text task.radius=1", "task.radius does nothing"),
        ("+experiment=robustness/text data.template=x", "data.template does nothing"),
        ("+experiment=robustness/text task.lengths=[500]", "less than or equal to 94"),
        ("+experiment=robustness/tiny data=support", "model=word_classifier"),
    ],
)
def test_a_mistake_is_named(overrides, message):
    with pytest.raises(UserError, match=message):
        job_of(*overrides.split())
