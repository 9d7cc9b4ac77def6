"""Every shipped experiment passes `lcx check`, with stand-ins only for what is too large to fetch or generate."""

import json
from pathlib import Path

import pytest

from lcx.config.catalog import Catalog

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = {
    "corpus.txt": "One word after another. " * 20_000,
    "horizons.csv": "model,release_date,p50_minutes\na,2023-01-01,1\nb,2024-01-01,4\nc,2025-01-01,15\n",
    "problems.csv": "prompt,answer\n" + "".join(f"What is {number} + 1?,{number + 1}\n" for number in range(20)),
    "lcc.jsonl": [{"_id": str(at), "input": "", "context": f"x = {at}", "answers": ["y"], "all_classes": None}
                  for at in range(20)],
    "choices.jsonl": [{"_id": at, "domain": "d", "sub_domain": "s", "difficulty": "easy", "length": "short",
                       "question": "Why?", **{f"choice_{letter}": letter for letter in "ABCD"}, "answer": "B",
                       "context": f"Text {at}"} for at in range(20)],
    "loogle.jsonl": [{"id": at, "source": "Game", "task": "Rule Understanding", "type": "MC", "context": f"Log {at}",
                      "instruction": "{context} {question} {options}", "question": "Why?", "options": ["A. x", "B. y"],
                      "answer": "B"} for at in range(20)],
}  # fmt: skip
STAND_INS = {
    "diffusion/auto": "data=digits",
    "diffusion/cifar10_lt": "data=digits task.fid=false",
    "horizon/published": "data.path=horizons.csv",
    "icl/trec_7b": f"model.name={SMALL}",
    "lm/paper_scale": "data.path=corpus.txt data.split=[0.6,0.2,0.2] task.eval_lengths=[16384]",
    "lm/seer_distill": "init_from=teacher",
    "longqa/longbench": f"model.name={SMALL} task.max_length=4096 data.path=. data.kinds=[lcc]",
    "longqa/longbench_v2": f"model.name={SMALL} task.max_length=4096 data.path=choices.jsonl",
    "longqa/loogle_v2": f"model.name={SMALL} task.max_length=4096 data.path=loogle.jsonl",
    "longqa/ruler": f"model.name={SMALL} data.kinds=[many_keys] data.lengths=[4096] data.val_items=7 data.test_items=7",
    "ltsf/auto": "data=weather",
    "ltsf/best": "data=weather",
    "pde/jets": "data.spin_up=0.001 data.spacing=0.0005 data.count=3 data.split=[1,1,1] data.frames=8 task.horizon=4",
    "routing/paper_scale": f"model.small={SMALL} model.large={SMALL} task.verifier_model={SMALL} task.new_tokens=64 "
    "data.path=problems.csv",
    "video_qa/paper_scale": "model.name=HuggingFaceTB/SmolVLM-256M-Instruct data=brief_events data.seconds=8 "
    "data.val_items=1 data.test_items=1",
}


@pytest.mark.slow
@pytest.mark.hub
@pytest.mark.parametrize("experiment", Catalog().files("experiment"))
def test_each_shipped_experiment_passes_its_check(cli, experiment):
    for name, content in FILES.items():
        Path(name).write_text(content if isinstance(content, str) else "\n".join(map(json.dumps, content)))
    if "init_from" in (typed := STAND_INS.get(experiment, "")):
        assert cli("+experiment=lm/tiny", "attention=dense", "output_dir=teacher").status == 0
    outcome = cli("check", f"+experiment={experiment}", *typed.split())
    assert (outcome.status, outcome.out[:3]) == (0, "ok:"), outcome.err
