"""Whole runs and single calls, with the toy model."""

import json
import shutil
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import lcx
from lcx.core.mixer import Context
from lcx.models.pretrained.vision import VisionLanguage
from lcx.records.folder import RunFolder
from lcx.tasks.video_qa import events
from lcx.tasks.video_qa.frames import Features
from lcx.tasks.video_qa.video import read_frames
from tests.helpers import job_of

TINY = "+experiment=video_qa/tiny"
SCENE = events.Scene(seed=0, seconds=12, event=(3, 5), colour="blue")
ROW = {"video": "clips/a.mp4", "question": "Which?", "options": ["=red", "blue", 7], "answer": "B", "when": [3, 5]}


def as_data(*changes):
    Path("own/clips").mkdir(parents=True, exist_ok=True)
    shutil.copy(SCENE.filmed(), "own/clips/a.mp4")
    rows = (ROW | {"question": f"{ROW['question']} ({at})"} | change for at, change in enumerate(changes))
    Path("own/questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return ["data=videos", "data.path=own/questions.jsonl", "data.evidence_column=when"]


def test_the_event_shows_in_its_seconds_and_in_no_others():
    pictures = read_frames(SCENE.filmed(), np.arange(12) + 0.5)
    is_blue = [(np.abs(np.array(it) - np.array(events.COLOURS["blue"])).max(-1) < 20).sum() > 1000 for it in pictures]
    assert np.flatnonzero(is_blue).tolist() == [3, 4]


@pytest.mark.parametrize(
    "name", ["toy", pytest.param("HuggingFaceTB/SmolVLM-256M-Instruct", marks=[pytest.mark.slow, pytest.mark.hub])]
)
@torch.no_grad()
def test_cached_features_give_what_stock_transformers_does_from_the_pictures(name):
    model = VisionLanguage(device="cpu", name=name, revision=None, dtype="auto", image_size=None)
    pictures, processor = [SCENE.picture(0).crop((0, 0, 256, 99)), SCENE.picture(4)], model.processor
    turn = ["One:", model.encode(pictures[0]), "Two:", model.encode(pictures[1]), "Is it blue?"]
    content = [{"type": "text", "text": part} if isinstance(part, str) else {"type": "image"} for part in turn]
    chat = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    inputs = processor(text=chat, images=pictures, return_tensors="pt", **model.image_options)
    options = {"do_sample": False, "max_new_tokens": 4, "return_dict_in_generate": True, "output_logits": True}
    stock = model.base.network.generate(**inputs, **options)
    assert model.tokens(turn) + model.generate(turn, 4) == stock.sequences[0].tolist()
    expected = stock.logits[0][0, model.tokenizer.convert_tokens_to_ids(["A", "B"])].double().log_softmax(0)
    torch.testing.assert_close(model.choose(turn, "", ["A", "B"]), expected, atol=1e-4, rtol=0)
    assert model.tokens(["<image>"]).count(model.base.network.config.image_token_id) == 0


def test_replies_are_mapped_to_frames_and_a_broken_one_keeps_its_segment(monkeypatch):
    replies = iter(['{"frame_ids": [2, 0, 9]}', "I cannot", '{"frame_ids": []}'] * 2)
    monkeypatch.setattr(VisionLanguage, "generate", lambda model, *_: model.tokenizer.encode(next(replies)))
    options = ["task.selector=json", "task.segments=3", "task.uniform=0", "data.val_items=1", "data.test_items=1"]
    result = lcx.launch("video_qa/tiny", options)
    own, window, tokens = pd.read_csv(result.run_dir / "tables" / "answers.csv").itertuples()
    assert (own.times, own.calls, window.times) == ("3.5 5.5 7.5", 4, "2.5 6.5 10.5")
    assert (result.metrics["test/parse_failures"], result.metrics["test/selected_share"]) == (1 / 3, 1 / 2)
    assert (tokens.frames, tokens.evidence_seen) == (12, 1)


def test_a_run_whose_replies_mostly_do_not_parse_gives_no_score_and_no_predictions(cli, monkeypatch):
    replies = cycle(['{"frame_ids": [1]}', "I cannot", "A."])
    monkeypatch.setattr(VisionLanguage, "generate", lambda model, *_: model.tokenizer.encode(next(replies)))
    select_by_json = ["task.selector=json", "task.segments=3"]
    outcome = cli(TINY, *select_by_json, "output_dir=failed")
    assert (outcome.status, "4 of 6 selection replies" in outcome.err) == (1, True)
    assert not any("accuracy" in name for name in RunFolder("failed").read_result().metrics)

    assert cli(TINY, *as_data({}, {"question": "And now?"}), "stages=[fit,validate]", "output_dir=run").status == 0
    outcome = cli("predict", "run", "--input=own/questions.jsonl", "--output=out.csv", *select_by_json)
    assert (outcome.status, Path("out.csv").exists()) == (1, False)


@pytest.mark.parametrize("method", ["dynamic_segment", "single_step", "hierarchical"])
def test_by_default_a_frame_is_selected_that_stands_out_at_a_chance_below_a_half(monkeypatch, method):
    def choose(model, turn, opening, words):
        yes = 0.4 if turn[0] == 6.5 else 0.25
        return torch.tensor([yes, 1 - yes] if " Yes" in words else [1 / len(words)] * len(words)).log()

    monkeypatch.setattr(Features, "of", lambda features, frames: [*torch.tensor(features.times_of(frames))])
    monkeypatch.setattr(VisionLanguage, "choose", choose)
    job = job_of(TINY, f"task.method={method}", "task.segments=1", "task.segment_frames=3")
    (attempt,) = job.task(job.items("val")[torch.tensor([0])], Context())[0].values()
    assert attempt.selected == [6.5]
    assert (5.5 in attempt.shown) == (method == "hierarchical")


@pytest.mark.slow
@pytest.mark.hub
def test_the_default_selector_finds_the_event_with_the_default_model():
    job = job_of("task=video_qa", "data.seconds=12", "data.event_seconds=1", "data.val_items=1", "data.test_items=1")
    (question,), _ = batch = job.items("val")[torch.tensor([0])]
    (attempt,) = job.task(batch, Context())[0].values()
    assert question.evidence[0][0] + 0.5 in attempt.selected
    assert question.evidence[0][0] + 0.5 in attempt.context
    assert attempt.unparsed == 0


def test_a_model_that_sees_the_colour_answers_right_only_from_the_event(monkeypatch):
    """Under any order of the options. The scripted model's feature is the picture's most vivid pixel."""
    colours = np.array([(128, 128, 128), *events.COLOURS.values()])

    def encode(model, picture):
        pixels = np.array(picture)[::8, ::8].reshape(-1, 3).astype(int)
        vivid = pixels[np.ptp(pixels, axis=1).argmax()]
        return torch.tensor(np.abs(colours - vivid).sum(1).argmin() * (np.ptp(vivid) > 50))

    def choose(model, turn, opening, words):
        seen = ["nothing", *events.COLOURS][max(turn[:-1])]
        is_so = (
            [seen != "nothing", seen == "nothing"]
            if " Yes" in words
            else [f"{it[1]}. {seen}" in turn[-1] for it in words]
        )
        return (9.0 * torch.tensor(is_so)).log_softmax(0)

    monkeypatch.setattr(VisionLanguage, "encode", encode)
    monkeypatch.setattr(VisionLanguage, "choose", choose)
    options = ["task.segments=3", "task.keep_features=false"]
    result = lcx.launch("video_qa/tiny", [*options, "data.test_items=6"])
    answers = pd.read_csv(result.run_dir / "tables" / "answers.csv")
    assert (result.metrics["test/accuracy"], result.metrics["test/calls"]) == (1, 7)
    assert (answers.log_loss < 0.01).tolist() == (answers.evidence_seen == 1).tolist()
    assert 0 < result.metrics["baseline/evidence_seen"] < 1
    assert answers.way[0] == "dynamic_segment (yes-or-no variant)"


def test_the_baseline_at_equal_tokens_has_as_many_frames_as_fit():
    job = job_of(TINY, "data.seconds=200", "data.test_items=1", "data.val_items=1")
    (attempts,) = job.task(job.items("test")[torch.tensor([0])], Context())
    own, few, many = attempts.values()
    for_a_frame = (many.tokens - few.tokens) / (len(many.context) - len(few.context))
    assert 0 <= own.tokens - many.tokens < for_a_frame


def test_a_frame_is_encoded_once_until_its_file_changes():
    def encoded(*options):
        job = job_of(TINY, *data, "task.method=uniform", *options)
        return job.task(job.items("val")[torch.tensor([0])], Context())[0]["uniform"].encoded

    data = as_data({}, {"question": "And now?"})
    assert [encoded(), encoded(), encoded("task.keep_features=false"), encoded("model.image_size=16")] == [3, 0, 3, 3]
    as_data({}, {"question": "And now?"})
    assert encoded() == 3


def test_own_questions_are_scored_and_predicted(cli):
    data = as_data({}, {"answer": " Blue", "when": None}, {"answer": 7, "when": [[0, 1], [3, 5]]}, {"answer": "(a)"})
    job = job_of(TINY, *data)
    found = [(each.answer, each.evidence) for name in ("val", "test") for each in job.data.items(name).each]
    assert sorted(found) == [(0, [(3, 5)]), (1, []), (1, [(3, 5)]), (2, [(0, 1), (3, 5)])]
    assert cli(TINY, *data, "output_dir=run", "stages=[fit,validate]").status == 0
    assert (
        cli("predict", "run", "--input", "own/questions.jsonl", "--output", "out.csv", "task.method=uniform").status
        == 0
    )
    rows = pd.read_csv("out.csv")
    assert (len(rows), rows.times[0], rows.prediction[0] in ("'=red", "blue", "7", 7)) == (4, "[2.5, 6.5, 10.5]", True)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"video": "gone.mp4"}, "line 2 names the video gone.mp4"),
        ({"video": "questions.jsonl"}, "questions.jsonl"),
        ({"answer": 1}, "line 2: the answer 1 is neither"),
        ({"options": ["b", "a"]}, "either of two"),
        ({"options": "red, blue"}, "list of 2 to 26"),
        ({"when": [5, 3]}, "[start, end]"),
        ({"question": "why " * 600}, "Lower task.window"),
    ],
    ids=range(7),
)
def test_a_bad_question_is_named_before_any_work(cli, change, expected):
    outcome = cli("check", TINY, *as_data({}, change))
    assert (outcome.status, expected in " ".join(outcome.err.split())) == (2, True)


@pytest.mark.parametrize(
    ("change", "message"), [({"when": [3000, 5000]}, "lasts 12 seconds"), ({"video": "~draft.mp4"}, "there is no file")]
)
def test_evidence_in_milliseconds_and_a_name_with_a_tilde_are_explained(cli, change, message):
    outcome = cli("check", TINY, *as_data({}, change))
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err
