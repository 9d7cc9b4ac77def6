"""Hybrids, capped logits and learned sinks under memory policies, against stock transformers."""

import pytest
import torch

from lcx.generation.prompt_format import PromptFormat
from lcx.memory import KeyNorm, KVzip, attached
from lcx.memory.kvzip import REPEAT
from lcx.memory.policy import FULL
from lcx.memory.rows import attention_rows
from lcx.models.pretrained import toy
from lcx.models.pretrained.routed import Routed
from tests.memory.test_attach import logits_of
from tests.memory.test_policies import POLICIES, make
from tests.models.pretrained.test_logits import assert_close, stock

HYBRIDS = ["qwen3_5_text", "granitemoehybrid"]
ARCHITECTURES = [*HYBRIDS, "gemma2", "gpt_oss"]
TOKENS = torch.randint(1, 256, (50,), generator=torch.Generator().manual_seed(0))
CONTEXT, QUESTIONS = TOKENS[:40], [TOKENS[40:43], TOKENS[43:48]]
PROMPTS = [torch.cat([CONTEXT, question]) for question in QUESTIONS]
FORMAT = PromptFormat.of(toy.tokenizer(), chat=False)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@torch.no_grad()
def test_at_full_budget_every_policy_gives_stock_logits_to_a_batch_of_questions(saved, architecture):
    network = stock(saved(architecture))
    expected = [network(prompt[None]).logits[0, -3:] for prompt in PROMPTS]
    model = Routed(network)
    in_parts = [make(name, keep=1, prefill_chunk=15) for name in ("kvzip", "h2o")]
    for policy in [*(make(name, keep=1) for name in POLICIES), *in_parts]:
        memory = policy.read(model, CONTEXT, room=5, prompt_format=FORMAT)
        assert_close(memory.feed_batch([memory.fork(), memory.fork()], QUESTIONS, 3), expected)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@torch.no_grad()
def test_kvzips_scores_and_rows_of_attention_are_those_of_the_stock_map(saved, architecture):
    network = stock(saved(architecture))
    repetition = torch.tensor(FORMAT.encode(REPEAT) + FORMAT.generation_prompt + CONTEXT.tolist())
    weights = network(torch.cat([CONTEXT, repetition])[None], output_attentions=True).attentions[-1][0]
    read = make("h2o").prefill(Routed(network), CONTEXT, room=0, prompt_format=FORMAT)
    layer = read.layers[-1]
    assert_close(KVzip().score(layer), weights[:, 40:, :40].unflatten(0, (2, -1)).amax((1, 2)))
    assert_close(attention_rows(layer.queries, 0, layer.keys, layer.positions, layer.rules), weights[:, :40, :40])


@pytest.mark.parametrize("architecture", HYBRIDS)
def test_a_hybrids_state_is_counted_and_outlasts_questions_and_a_file(saved, architecture):
    network = stock(saved(architecture))
    with attached(network, KVzip(bits=8), toy.tokenizer()) as memory:
        memory.read(CONTEXT)
        alone = torch.cat([logits_of(network, [prompt])[0] for prompt in PROMPTS])
        memory.save("context.pt")
        memory.load("context.pt")
        assert_close(logits_of(network, PROMPTS)[0], alone)
    model = Routed(network)
    full, evicted = (policy.read(model, CONTEXT, room=0) for policy in (FULL, KeyNorm(tokens=1)))
    assert sum(each.nbytes for each in full.state.values()) < evicted.held().kv < full.held().kv
