"""No question that validation has used is tested."""

import json
from pathlib import Path

import pytest

from lcx import UserError
from lcx.run.build import Builder
from lcx.tasks.video_qa.questions import VideoSpec
from tests.helpers import config_of


def source(*overrides):
    return Builder(config_of("+experiment=video_qa/tiny", *overrides)).data()


def asked(data, name):
    return {question.text for question in data.items(name).each}


def test_a_later_test_leaves_out_what_validation_used():
    video = str(source().items("val").each[0].video)
    rows = [{"video": video, "question": f"Is it {at}?", "options": ["yes", "no"], "answer": "no"} for at in range(10)]
    Path("own.jsonl").write_text("\n".join(map(json.dumps, rows)))
    own = "data=videos", "data.path=own.jsonl", "data.val_items=null", "data.test_items=null"
    first = source(*own, "data.val_share=0.6")
    second = source(*own, "data.val_share=0.1")
    second.adopt(first.spec)
    third = source(*own, "data.val_share=0.2")
    third.adopt(second.spec)
    assert asked(second, "test") == asked(third, "test") == asked(first, "test")
    with pytest.raises(UserError, match="before lcx kept track"):
        third.require_like(VideoSpec(), same_data=False)
