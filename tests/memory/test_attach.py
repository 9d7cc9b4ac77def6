"""A policy around transformers' own `generate`."""

from pathlib import Path

import pytest
import torch
from transformers import Qwen2Config, Qwen2ForCausalLM

from lcx import UserError
from lcx.memory import LRQK, KVzip, SnapKV, Streaming, attached
from lcx.models.pretrained import toy
from tests.memory.subjects import TOKENS
from tests.memory.test_policies import POLICIES, make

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


def padded(prompts):
    width = max(map(len, prompts))
    mask = torch.tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts])
    return {"input_ids": torch.zeros_like(mask).masked_scatter(mask.bool(), torch.cat(prompts)), "attention_mask": mask}


def logits_of(model, prompts, **options):
    output = model.generate(
        **padded(prompts), max_new_tokens=3, eos_token_id=None, return_dict_in_generate=True, output_logits=True,
        **options,
    )  # fmt: skip
    return torch.stack(output.logits, 1), output.sequences[:, -3:]


@pytest.mark.parametrize("name", POLICIES)
def test_each_row_of_a_padded_batch_equals_its_single_run(model, name):
    prompts = [torch.cat([CONTEXT[:40], TOKENS[90:93]]), TOKENS[50:75], torch.cat([CONTEXT[:40], TOKENS[95:96]])]
    with attached(model.double(), make(name), toy.tokenizer()) as memory:
        memory.read(CONTEXT[:40])
        alone = [logits_of(model, [prompt])[0] for prompt in prompts]
        torch.testing.assert_close(logits_of(model, prompts)[0], torch.cat(alone))


@pytest.mark.parametrize("options", [{"do_sample": True, "num_return_sequences": 3}, {"num_beams": 3}], ids=str)
def test_samples_and_beams_are_the_stock_models_at_full_budget_and_each_prompt_is_read_once(model, options):
    prompts, read = [TOKENS[:30], TOKENS[40:60]], []

    class Counted(Streaming):
        def analyse(self, prefill):
            read.append(prefill.length)
            return super().analyse(prefill)

    torch.manual_seed(0)
    stock = logits_of(model, prompts, **options)
    with attached(model, Counted(keep=1)):
        torch.manual_seed(0)
        torch.testing.assert_close(logits_of(model, prompts, **options), stock, rtol=1e-4, atol=1e-4)
    assert sorted(read) == [19, 29]


def test_a_batch_adds_only_its_own_tokens_to_the_context_that_it_shares(model):
    with attached(model, SnapKV()) as memory:
        memory.read(CONTEXT)
        context = memory.held().device
        logits_of(model, [torch.cat([CONTEXT, question]) for question in QUESTIONS])
        tokens = sum(map(len, QUESTIONS)) + 2 * 2
        assert memory.held().device - context == tokens * 2 * 2 * (2 * 8 * 4)  # layers, heads, and a key and a value


def test_a_context_that_the_first_release_saved_still_opens(model):
    with attached(model, SnapKV(keep=0.3)) as memory:
        memory.read(CONTEXT[:30])
        expected = logits_of(model, [TOKENS[:35]])
        memory.load(Path(__file__).with_name("context_of_format_1.pt"))
        torch.testing.assert_close(logits_of(model, [TOKENS[:35]]), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "told"),
    [({"attention_mask": torch.arange(90)[None] < 89}, "padded on the left"), ({"use_cache": True}, "use_cache")],
)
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
