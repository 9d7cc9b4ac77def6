import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import binom, chisquare

import lcx
from lcx.core.mixer import Context
from lcx.generation.batched import Request, generate_batched
from lcx.records.folder import RunFolder
from lcx.run.job import Job
from lcx.run.status import unwatched
from lcx.tasks.graph_reasoning.graphs import Puzzle
from tests.helpers import config_of, job_of

TINY = "+experiment=graph_reasoning/tiny"
PAPERS = ["data.short=3", "data.long=5", "data.dead_end=3"]


def test_a_run_of_the_random_search_matches_the_closed_forms():
    options = ["model=random_search", *PAPERS, "data.depth=2", "task.chains=15", "data.eval_items=400"]
    table = pd.read_csv(lcx.launch("graph_reasoning/tiny", options).run_dir / "tables" / "scaling.csv")
    table, valid = table[table.reasoner == "model"].set_index(["budget", "chains"]), 1 / 12
    assert table.evidence[7, 1] == pytest.approx(valid, abs=0.012)
    for count in (1, 2, 8, 15):
        assert table.best_of_n[7, count] == pytest.approx(1 - (1 - valid) ** count / 2, abs=0.035)
    assert table.majority[7, 15] == pytest.approx(binom.sf(7, 15, (1 + valid) / 2), abs=0.02)
    assert table.evidence.xs(1, level="chains").is_monotonic_increasing
    assert (table.evidence[6, 1], table.evidence[19, 1], table.majority[19, 1]) == (0, 1, 1)


@torch.no_grad()
def test_writing_is_greedy_at_0_and_else_follows_the_softmax():
    model, prompts = job_of(TINY).task.model.double().eval(), [[0, 5, 14], [0, 15], [0, 13, 14]]
    written = generate_batched(model, [Request(prompt, 0, 0) for prompt in prompts], 5, lambda _: False, pack=16)
    for prompt, tokens in zip(prompts, written, strict=True):
        assert model(torch.tensor([prompt + tokens[:-1]]), Context(), 5)[0].argmax(-1).tolist() == tokens
    chances = (model(torch.tensor(prompts[:1]), Context())[0, -1] / 0.5).softmax(-1).numpy()
    drawn = generate_batched(
        model, [Request(prompts[0], 0.5, seed) for seed in range(2000)], 1, lambda _: False, pack=10**4
    )
    assert chisquare(np.bincount(np.ravel(drawn), minlength=len(chances)), 2000 * chances).pvalue > 0.001


@pytest.mark.parametrize("model", [[], ["model=pretrained", "model.name=toy"]], ids=["decoder", "pretrained"])
def test_the_loss_covers_each_solution_and_nothing_else(model):
    job = job_of(TINY, *model, "task.easy_share=0.5")
    task, batch, losses = job.task.eval(), job.items("train")[torch.arange(6)], []
    assert len({len(each.puzzle.edges) for each in batch}) == 2
    for puzzle, chain, _ in batch:
        prompt, solution = task.notation.prompt(puzzle), task.notation.solution(chain, puzzle.answer)
        log_p = task.model(torch.tensor([prompt + solution]), Context())[0].log_softmax(-1)
        losses += [-log_p[len(prompt) - 1 + at, token].item() for at, token in enumerate(solution)]
    assert task.training_step(batch, Context()).item() == pytest.approx(np.mean(losses), rel=1e-5)
    assert {len(each.puzzle.edges) for each in job.items("val")[torch.arange(8)]} == {8}


def test_every_strategy_trains_on_as_many_tokens_and_is_tested_on_the_same_puzzles():
    tokens, tests = [], []
    for strategy in ("shortest", "path", "dfs", "walk"):
        job = job_of(TINY, *PAPERS, f"task.strategy={strategy}", "data.train_items=100")
        examples = job.items("train")[torch.arange(len(job.items("train")))]
        tokens.append(sum(57 + 10 + len(each.chain) for each in examples))
        tests.append(([each.puzzle for each in job.items("test")[torch.arange(8)]], job.data.fingerprint))
    assert tokens == pytest.approx([100 * 71] * 4, rel=0.02)
    assert tests == tests[:1] * 4


def test_predict_writes_each_puzzle_with_its_chain(cli):
    assert cli(TINY, "model=random_search", "output_dir=run", "stages=[fit,validate]").status == 0
    assert cli("predict", "run", "--output", "chains.jsonl").status == 0
    rows = [json.loads(line) for line in Path("chains.jsonl").read_text().splitlines()]
    assert len(rows) == 8
    for row in rows:
        assert Puzzle(row["edges"], row["start"], row["targets"], row["answer"]).is_proved_by(row["chain"])
        assert (row["decision"], row["evidence"]) == (row["answer"], True)


def test_a_pretrained_model_whose_replies_do_not_parse_fails_without_an_error(cli):
    frozen = ["model=pretrained", "model.name=toy", "model.frozen=true", "task.shots=1", "stages=[fit,validate]"]
    assert cli(TINY, *frozen, "output_dir=run").status == 0
    metrics = RunFolder("run").read_result().metrics
    assert [metrics[f"val/{name}"] for name in ("evidence", "decision", "undecided", "best_of_n")] == [0, 0, 1, 0.5]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["data.pool=7"], "all 8 nodes"),
        (["data.short=2"], "more than data.short"),
        (["data.depth=3", "task.walk_steps=2"], "3 steps away"),
        (["model=pretrained", "model.name=toy", "task.shots=40"], "Lower task.shots"),
    ],
)
def test_what_cannot_work_is_refused(cli, options, expected):
    outcome = cli("check", TINY, *options)
    assert (outcome.status, expected in outcome.err) == (2, True)


def test_on_a_deeper_graph_the_mixers_keep_their_sizes_and_chains_get_room(cli):
    saved = job_of(TINY, "data.pool=30", "attention=window")
    deeper = config_of(TINY, "data.pool=30", "attention=window", "data.depth=3")
    windows = [
        job.task.model.layers[0].mixer.reach
        for job in (saved, Job.build(deeper, unwatched, asdict(saved.data.spec)), Job.build(deeper, unwatched))
    ]
    assert windows[0] == windows[1] != windows[2]
    assert cli(TINY, "model=random_search", "data.pool=30", "output_dir=run", "stages=[fit,validate]").status == 0
    for budget, expected in (("null", True), ("3", False)):
        assert cli("predict", "run", "data.depth=3", f"task.budget={budget}", f"--output={budget}.csv").status == 0
        assert set(pd.read_csv(f"{budget}.csv").evidence) == {expected}
