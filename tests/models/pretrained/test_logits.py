"""Pretrained models through lcx's attention, against stock transformers."""

import pytest
import torch
from transformers import AttentionInterface, AutoModelForCausalLM, AutoTokenizer

from lcx.core.errors import UserError
from lcx.core.mixer import Cache, Context
from lcx.kernels.attention import attention
from tests.helpers import job_of

PROMISED = ["llama", "qwen2", "qwen3", "mistral", "gemma3_text", "gpt2"]
TOKENS = torch.randint(258, (3, 21), generator=torch.Generator().manual_seed(0))


def ours(folder, *overrides):
    return job_of("+experiment=lm/tiny", "model=pretrained", f"model.name={folder}", *overrides).task.model.eval()


def stock(folder):
    return AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager", dtype=torch.float32).eval()


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("architecture", [*PROMISED, "gpt_neox", "cohere"])
@torch.no_grad()
def test_logits_are_stock_whole_padded_and_in_pieces(saved, architecture):
    model, theirs, calls = ours(saved(architecture)), stock(saved(architecture)), []
    expected = theirs(TOKENS).logits

    def counted(*tensors, **rules):
        calls.append(None)
        return attention(*tensors, **rules)

    assert_close(model(TOKENS, Context(attend=counted)), expected)
    assert len(calls) == 2
    assert_close(model(TOKENS, Context(), torch.tensor([3, 7])), expected[:, [3, 7]])

    ctx = Context(cache=Cache(21))
    assert_close(torch.cat([model(piece, ctx) for piece in TOKENS.split([9, 1, 11], 1)], 1), expected)

    mask = torch.ones_like(TOKENS, dtype=torch.bool)
    mask[0, :6], mask[1, -4:] = False, False
    padded = theirs(TOKENS, attention_mask=mask.long(), position_ids=(mask.cumsum(1) - 1).clamp(min=0)).logits
    assert_close(model(TOKENS, Context(mask=mask))[mask], padded[mask])


@pytest.mark.parametrize("checkpointing", [False, True])
def test_gradients_are_stock(saved, checkpointing):
    model = ours(saved("mistral"), f"trainer.activation_checkpointing={checkpointing}").train()
    model(TOKENS, Context()).square().mean().backward()
    (theirs := stock(saved("mistral")))(TOKENS).logits.square().mean().backward()
    assert model.recompute == checkpointing
    assert_close(*([weight.grad for weight in each.parameters()] for each in (model, theirs)))


@pytest.mark.parametrize("architecture", [*PROMISED, "gpt_neox"])
@torch.no_grad()
def test_a_mixer_that_needs_it_gets_queries_and_keys_from_before_their_rotation(saved, architecture):
    model, theirs = ours(saved(architecture), "attention=seer", "attention.sparsity=0"), stock(saved(architecture))
    seen = []
    model.mixers[0].gate.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[:2]))
    assert_close(model(TOKENS, Context()), theirs(TOKENS).logits)
    if architecture != "gpt2":  # in the first layer, a token's query and key then depend on the token alone
        model(TOKENS.flip(1), Context())
        assert_close([each.flip(2) for each in seen[1]], list(seen[0]))


@torch.no_grad()
def test_scale_invariant_attention_takes_the_place_of_the_rotation(saved):
    def by_the_formula(module, q, k, v, mask, **_):
        distance = (torch.arange(21)[:, None] - torch.arange(21)).double()
        f = (1 + distance.clamp(min=0) / 10).log()
        logits = (1 + 2 * f).sqrt() * (q @ k.repeat_interleave(2, 1).mT / 4) - 2 * f
        weights = logits.masked_fill(distance < 0, -torch.inf).softmax(-1).float()
        return (weights @ v.repeat_interleave(2, 1)).transpose(1, 2), None

    AttentionInterface.register("formula", by_the_formula)
    (theirs := stock(saved("qwen3"))).set_attn_implementation("formula")
    chosen = ["attention=scale_invariant", "attention.qk_norm=false"]
    unrotated = theirs(TOKENS, position_ids=0 * TOKENS).logits
    assert_close(ours(saved("qwen3"), *chosen, "attention.positions=none")(TOKENS, Context()), unrotated)
    assert_close(ours(saved("qwen3"), *chosen, "attention.positions=auto")(TOKENS, Context()), theirs(TOKENS).logits)


@torch.no_grad()
def test_a_window_of_ours_joins_the_models_own(saved):
    for window, reach in ((3, 3), (9, 5)):
        (theirs := stock(saved("mistral"))).config.sliding_window = reach
        model = ours(saved("mistral"), "attention=window", f"attention.window={window}")
        assert_close(model(TOKENS, Context()), theirs(TOKENS).logits)


@pytest.mark.parametrize(
    ("architecture", "overrides", "message"),
    [
        ("gemma2", [], "caps its logits"),
        ("bloom", [], "AttentionInterface"),
        ("roberta", [], "counts positions"),
        ("llama", ["model.dtype=float16"], "cannot be trained"),
        ("mamba", [], "architecture of model.name"),
        ("cohere", ["attention=seer"], "before their rotation"),
        ("llama", ["attention=mamba"], "It runs with attention=dense"),
        ("llama", ["attention=seer", "model.frozen=true"], "frozen.*its gate has to be trained"),
        ("llama", ["data=recall"], "tokenizer of its own"),
        ("llama", ["data.tokenizer=bytes"], "Leave out data.tokenizer"),
        ("llama", ["stages=[validate,test]"], "model.frozen=true"),
        ("gpt2", ["task.eval_lengths=[200]"], "has 128 positions"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_run_is_refused(saved, architecture, overrides, message):
    with pytest.raises(UserError, match=message):
        ours(saved(architecture), *overrides)


def test_a_prompt_may_not_cross_the_length_at_which_the_rotation_changes(saved):
    with pytest.raises(UserError, match="a window of 256"):
        job_of("+experiment=icl/tiny", f"model.name={saved('phi3')}")


@pytest.mark.slow
@pytest.mark.hub
@torch.no_grad()
def test_the_real_smollm2_gives_stock_logits():
    name = "HuggingFaceTB/SmolLM2-135M"
    tokens = AutoTokenizer.from_pretrained(name)("The capital of France is Paris. " * 30, return_tensors="pt").input_ids
    expected = stock(name)(tokens).logits
    for overrides in ([], ["attention=seer", "attention.sparsity=0"]):
        torch.testing.assert_close(ours(name, *overrides)(tokens, Context()), expected, rtol=0, atol=2e-3)
