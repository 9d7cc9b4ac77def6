"""A policy around transformers' own `generate`."""

from pathlib import Path

import pytest
import torch
from transformers import Qwen2Config, Qwen2ForCausalLM

from lcx import UserError
from lcx.memory import LRQK, KVzip, SnapKV, Streaming, attached
from lcx.models.pretrained import toy
from tests.memory.subjects import TOKENS

CONTEXT, QUESTIONS = TOKENS[:80], (TOKENS[80:90], TOKENS[90:])


@pytest.fixture
def model():
    return toy.network().eval()


def reply(model, question, **options):
    prompt = torch.cat([CONTEXT, question])[None]
    return model.generate(prompt, max_new_tokens=8, do_sample=False, eos_token_id=None, **options)[0, -8:].tolist()


@pytest.mark.parametrize("policy", [KVzip(keep=1), LRQK(keep=1)], ids=["kvzip", "lrqk"])
def test_at_full_budget_it_writes_what_the_stock_model_does_and_leaves_the_model_as_it_was(model, policy):
    stock = [reply(model, question) for question in QUESTIONS]
    with attached(model, policy, toy.tokenizer()) as memory:
        assert reply(model, QUESTIONS[0]) == stock[0]
        memory.read(CONTEXT)
        assert [reply(model, question) for question in QUESTIONS] == stock
    assert reply(model, QUESTIONS[1]) == stock[1]


def test_a_context_is_compressed_once_saved_and_asked_in_any_order(model, monkeypatch):
    stock = [reply(model, question) for question in QUESTIONS]
    with attached(model, KVzip(keep=0.2), toy.tokenizer()) as memory:
        memory.read(CONTEXT.tolist(), protected=2)
        monkeypatch.delattr("lcx.memory.kvzip.score_chunk")
        replies = [reply(model, question) for question in QUESTIONS]
        memory.save("context.pt")
    assert replies != stock
    with attached(model, KVzip()) as memory:
        memory.load("context.pt")
        assert [reply(model, question) for question in QUESTIONS[::-1]] == replies[::-1]


def test_a_prompt_that_extends_the_one_before_is_compressed_afresh(model):
    with attached(model, SnapKV(keep=0.2)) as memory:
        alone = reply(model, QUESTIONS[0]), memory.held()
        model.generate(CONTEXT[None, :20], max_new_tokens=1)
        assert (reply(model, QUESTIONS[0]), memory.held()) == alone


def test_a_file_of_another_model_or_a_broken_one_is_refused(model):
    with attached(model, SnapKV()) as memory:
        memory.read(CONTEXT)
        memory.save("context.pt")
    model.model.layers[0].mlp.up_proj.weight.data *= 2
    Path("cut.pt").write_bytes(Path("context.pt").read_bytes()[:2000])
    with attached(model, Streaming()) as memory:
        for file, told in (
            ("context.pt", "another model"),
            ("cut.pt", "cannot be read"),
            ("none.pt", "cannot be read"),
        ):
            with pytest.raises(UserError, match=told):
                memory.load(file)
        memory.read(CONTEXT)
        with pytest.raises(UserError, match="once and for all"):
            memory.save("other.pt")


@pytest.mark.parametrize(("options", "told"), [({"num_beams": 2}, "one sequence"), ({"use_cache": True}, "use_cache")])
def test_what_it_cannot_follow_is_refused(model, options, told):
    with attached(model, Streaming()), pytest.raises(UserError, match=told):
        reply(model, QUESTIONS[0], **options)


@pytest.mark.parametrize("options", [{"keep": 30}, {"keep": 0}, {"ratio": 0.5}])
def test_options_are_checked_in_plain_python_too(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        KVzip(**options)


def test_a_context_longer_than_a_layers_window_is_saved_too():
    options = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1}
    layers = {"use_sliding_window": True, "sliding_window": 12, "max_window_layers": 1}
    model = Qwen2ForCausalLM(Qwen2Config(vocab_size=260, intermediate_size=16, **options, **layers)).eval()
    with attached(model, SnapKV(keep=0.3)) as memory:
        memory.read(CONTEXT)
        expected, held = reply(model, QUESTIONS[0]), memory.held()
        memory.save("context.pt")
        memory.load("context.pt")
        assert (reply(model, QUESTIONS[0]), memory.held()) == (expected, held)
