"""What `lcx check` counts: the user's own things, and not the items of an epoch."""

import json
from pathlib import Path

import numpy as np
import pytest

from lcx.run.build import Builder
from tests.helpers import config_of

SIZES = [
    ("diffusion data.head=20 data.imbalance=1", (10 * 20, 10 * 3, 10 * 3), "images"),
    ("pde data.split=[3,1,1]", (3 * 12, 12, 12), "frames"),
    ("horizon", (3 * 10 * 32, 3 * 8 * 32, 3 * 2 * 32), "attempts"),  # models, families, and the runs in a family
    ("horizon data=horizons data.path=horizons.csv", (2, 0, 0), "models"),
    ("nash", (9, 9, 9), "games"),
    ("regression data.train_items=5", (5, 9, 20), "prompts"),
    ("lm data=text data.path=text.txt", (1799, 100, 100), "tokens"),  # the first token is no target
    ("lm data=needle data.train_items=7 task.length=64", (7, 512, 512), "sequences"),
    ("longqa", (0, 1, 2), "documents"),
    ("longqa data=questions data.path=questions.jsonl data.val_share=0.25", (0, 3, 9), "questions"),
    ("icl", (165 - 6, 8, 8), "texts"),  # less the demonstrations
    ("routing", (8, 4, 2), "prompts"),
    ("traces", (2, 1, 1), "passages"),
    ("video_qa", (0, 2, 3), "questions"),
    ("graph_reasoning data.train_items=1", (1, 8, 8), "puzzles"),
]


@pytest.mark.parametrize(("words", "sizes", "unit"), SIZES, ids=[words for words, _, _ in SIZES])
def test_a_split_is_counted_in_the_users_units(words, sizes, unit):
    Path("text.txt").write_text("".join(np.random.default_rng(0).choice(list("abcdefgh "), 1999)))
    Path("horizons.csv").write_text("model,p50_minutes,release_date\nold,2,2023-01-01\nnew,8,2024-01-01\n")
    rows = [{"context": f"Text {at % 4}", "question": f"Which {at}?", "answer": "a"} for at in range(12)]
    Path("questions.jsonl").write_text("\n".join(map(json.dumps, rows)))
    task, *overrides = words.split()
    data = Builder(config_of(f"+experiment={task}/tiny", *overrides)).data()
    assert (tuple(map(data.split_size, ("train", "val", "test"))), data.size_unit) == (sizes, unit)
