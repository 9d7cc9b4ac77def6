import pytest
import torch
from torch.nn import functional as F

from lcx.attention.dense import Dense
from lcx.attention.seer import Seer, blocks
from lcx.attention.seer.gate import distillation_loss
from lcx.core.mixer import Cache, Context, Measures
from lcx.kernels.attention import attention

SHAPE = {"dim": 16, "heads": 2, "causal": True, "length": 64, "positions": "rope"}


def pair(**options):
    torch.manual_seed(0)
    seer, dense = Seer(**SHAPE, layer=0, block=4, **options).double().eval(), Dense(**SHAPE).double()
    dense.load_state_dict(seer.state_dict(), strict=False)
    return seer, dense, 2 * torch.randn(2, 62, 16, dtype=torch.float64)


def watched(seer, x, **context):
    """The mask that the mixer chose, and the dense attention map of its queries and keys."""
    seen = {}

    def attend(q, k, v, **options):
        eye = torch.eye(k.shape[2], dtype=q.dtype).expand(*q.shape[:2], -1, -1)
        seen.update(mask=options.get("block_mask"), map=F.scaled_dot_product_attention(q, k, eye, is_causal=True))
        return attention(q, k, v, **options)

    seer(x, Context(attend=attend, **context))
    return seen["mask"], seen["map"]


def test_with_no_sparsity_it_is_dense_and_with_some_it_is_not():
    seer, dense, x = pair(sparsity=0)
    torch.testing.assert_close(seer(x, Context()), dense(x, Context()))
    assert not torch.allclose(pair()[0](x, Context()), dense(x, Context()), atol=1e-3)


def test_it_decodes_as_dense_attention_does():
    seer, dense, x = pair(sparsity=0.9)
    seer(x[:, :40], ctx := Context(cache=Cache(62)))
    torch.testing.assert_close(seer(x[:, 40:], ctx), dense(x, Context())[:, 40:])


@pytest.mark.parametrize("select", ["gate", "oracle", "local", "random"])
def test_the_reported_sparsity_and_mass_are_those_of_the_mask(select):
    seer, _, x = pair(sparsity=0.6, select=select, measure_mass=True)
    mask, table = watched(seer, x, measures=(measures := Measures()))
    by_token = mask.repeat_interleave(4, 2).repeat_interleave(4, 3)[:, :, :62, :62]
    assert (mask.sum(-1) == torch.arange(1, 17).clamp(max=3)).all()  # floor((1 - sqrt(0.6)) * 16)
    assert measures.ratios() == pytest.approx(
        {"sparsity": 1 - 45 / 136, "attention_mass": (table * by_token).sum(-1).mean().item()}
    )


def test_the_local_baseline_keeps_the_nearest_blocks_and_the_first():
    seer, _, x = pair(sparsity=0.5, select="local")
    assert watched(seer, x)[0][0, 0, 9].nonzero()[:, 0].tolist() == [0, 7, 8, 9]


@pytest.mark.parametrize("lookahead", ["never", "always"])
def test_the_oracle_keeps_the_blocks_with_the_largest_probabilities(lookahead):
    seer, _, x = pair(sparsity=0.7, select="oracle", lookahead=lookahead)
    mask, table = watched(seer, x)
    if lookahead == "never":
        table = table * (torch.arange(62) % 4 == 0)[:, None]
    best_off_the_diagonal = F.max_pool2d(table, 4, ceil_mode=True).tril(-1).argmax(-1)
    assert mask.gather(-1, best_off_the_diagonal[..., None]).all()


@pytest.mark.parametrize("select", ["gate", "oracle", "random"])
def test_a_prefill_has_the_papers_form_unless_lookahead_is_off(select):
    def mask(lookahead, **context):
        seer, _, x = pair(select=select, lookahead=lookahead)
        return watched(seer, x, **context)[0]

    assert not torch.equal(mask("always"), mask("never"))
    assert torch.equal(mask("prefill", cache=Cache(62)), mask("always"))
    assert torch.equal(mask("prefill"), mask("never"))
    assert torch.equal(mask("never", cache=Cache(62)), mask("never"))


@pytest.mark.parametrize("sparsity", [0.25, 0.5, 0.75])
def test_the_sparsity_holds_past_the_training_length(sparsity):
    seer = pair(sparsity=sparsity)[0]
    seer(torch.randn(1, 400, 16, dtype=torch.float64), Context(measures=(measures := Measures())))
    assert measures.ratios()["sparsity"] == pytest.approx(sparsity, abs=0.01)


def best(scores, allowed, sparsity):
    return blocks.top_k(scores, allowed, blocks.even_counts(allowed, sparsity, causal=True))


@pytest.mark.parametrize("choose", [blocks.above_threshold, best])
def test_a_stricter_setting_keeps_a_subset_and_always_the_diagonal(choose):
    scores, allowed = torch.rand(2, 3, 20, 20), torch.ones(1, 1, 20, 20, dtype=torch.bool).tril()
    loose, strict, strictest = (choose(scores, allowed, setting) for setting in (0.2, 0.6, 1 - 1e-9))
    assert (loose >= strict).all()
    assert loose.sum() > strict.sum()
    assert (strictest == torch.eye(20, dtype=torch.bool)).all()


@pytest.mark.parametrize(("lookahead", "forms"), [("never", 1), ("prefill", 2), ("always", 1)])
def test_the_loss_is_the_divergence_from_the_max_pooled_map_and_trains_only_the_gate(lookahead, forms):
    seer, dense, x = pair(distill=True, lookahead=lookahead)
    pooled = F.max_pool2d(watched(seer, x)[1], 4, ceil_mode=True)
    scores = []
    seer.gate.register_forward_hook(lambda _, __, output: scores.append(output))
    target = pooled / pooled.sum(-1, keepdim=True)
    torch.testing.assert_close(seer.train()(x, ctx := Context()), dense(x, Context()))
    assert len(scores) == forms
    torch.testing.assert_close(ctx.losses["seer"], (target.xlogy(target) - target * torch.stack(scores)).sum(-1).mean())
    ctx.losses["seer"].backward()
    assert {name for name, weight in seer.named_parameters() if weight.grad is not None} == {"gate.q_map", "gate.k_map"}
    assert distillation_loss(target.log().clamp(min=-1e30), target).item() == pytest.approx(0, abs=1e-12)


def test_moving_all_positions_leaves_the_mask_alone():
    seer, _, x = pair()
    assert torch.equal(watched(seer, x)[0], watched(seer, x, positions=torch.arange(62)[None] + 1001)[0])
