import pytest
import torch

from lcx.memory import LRQK
from lcx.memory.lrqk import refitted
from tests.memory.subjects import HEADS, KEY_HEADS, LENGTH, SIZE, TOKENS, decoder, dense_pass, follow, read


def draw(*shapes):
    random = torch.Generator().manual_seed(0)
    return [torch.randn(2, *shape, generator=random, dtype=torch.float64) for shape in shapes]


def assert_stationary(objective, at):
    at = at.clone().requires_grad_()
    assert torch.autograd.grad(objective(at), at)[0].abs().max() < 1e-7


def test_each_update_of_the_factors_is_the_minimum_of_the_papers_objective():
    q, k, a_q, a_k = draw((50, 8), (50, 8), (50, 3), (50, 3))

    def objective(a_q, a_k, b_q, b_k):
        fits = (q - a_q @ b_q).square().sum() + (k - a_k @ b_k).square().sum()
        return (q @ k.mT - a_q @ a_k.mT).square().sum() + 2.5 * fits

    new = LRQK(basis_weight=2.5).sweep(q, k, a_q, a_k)
    assert_stationary(lambda x: objective(a_q, a_k, x, new.b_k), new.b_q)
    assert_stationary(lambda x: objective(a_q, a_k, new.b_q, x), new.b_k)
    assert_stationary(lambda x: objective(x, a_k, *new[2:]), new.a_q)
    assert_stationary(lambda x: objective(new.a_q, x, *new[2:]), new.a_k)
    assert objective(*LRQK(basis_weight=2.5).sweep(q, k, *new[:2])) < objective(*new) < objective(a_q, a_k, *new[2:])


@pytest.mark.parametrize("rank", [4, 16])
def test_the_factors_are_exact_at_full_rank_and_never_beat_the_svd(rank):
    q, k, *codes = draw((200, 16), (200, 16), (200, rank), (200, rank))
    for _ in range(2):
        codes = LRQK().sweep(q, k, *codes[:2])
    errors, logits = torch.linalg.matrix_norm(q @ k.mT - codes.a_q @ codes.a_k.mT), q @ k.mT
    assert (errors >= torch.linalg.svdvals(logits)[:, rank:].norm(dim=1) - 1e-9).all()
    assert (errors < 1e-6 * torch.linalg.matrix_norm(logits)).all() == (rank == 16)


def test_a_new_tokens_codes_minimise_their_objective_and_the_bases_then_fit_them():
    q, k, b_q, b_k, keys, a = draw((1, 8), (1, 8), (3, 8), (3, 8), (9, 8), (9, 3))

    def objective(q_code, k_code):
        logits = (q_code @ k_code.mT - q @ k.mT).square().sum() + (q_code @ a.mT - q @ keys.mT).square().sum()
        return (q_code @ b_q - q).square().sum() + (k_code @ b_k - k).square().sum() + 0.7 * logits

    q_code, k_code = LRQK(logit_weight=0.7, iterations=300).codes(q, k, b_q, b_k, keys, a)
    assert_stationary(lambda x: objective(x, k_code), q_code)
    assert_stationary(lambda x: objective(q_code, x), k_code)
    torch.testing.assert_close(q_code @ refitted(b_q, q_code, q), q)


def test_only_misses_are_copied_and_each_slot_holds_the_row_that_it_claims(monkeypatch):
    model, policies = decoder(), [LRQK(tokens=20, recent=3, reuse=reuse) for reuse in (True, False)]
    reusing, copying = (policy.compress(read(policy, model)) for policy in policies)
    held = torch.zeros(len(reusing.layers), HEADS, len(TOKENS), dtype=torch.bool)
    for marks, layer in zip(held, reusing.layers, strict=True):
        marks.scatter_(1, layer.tokens[:, :19].long(), True)
    before = reusing.bytes_moved, copying.bytes_moved
    (logits, visible), (same, _) = follow(reusing, monkeypatch), follow(copying, monkeypatch)
    torch.testing.assert_close(logits, same)

    sets = torch.cat([held[:, :, None], visible[:, :, LENGTH:]], 2)
    steps, row = sets[:, :, 1:, 0].numel(), 2 * SIZE * 8
    misses, written = int((sets[:, :, 1:] & ~sets[:, :, :-1]).sum()) - steps, steps * KEY_HEADS // HEADS
    assert (reusing.bytes_moved - before[0], copying.bytes_moved - before[1]) == (
        (misses + written) * row,
        (19 * steps + written) * row,
    )
    assert sets[:, :, -1, -3:].all()
    for layer in reusing.layers:
        keys = layer.store.even()[0].repeat_interleave(HEADS // KEY_HEADS, 0)
        on_host = keys.take_along_dim(layer.tokens.long().clamp(min=0)[..., None], 1)
        assert torch.equal(layer.kv[0][layer.tokens >= 0], on_host[layer.tokens >= 0])


def test_at_full_rank_it_reads_the_true_top_keys(monkeypatch):
    model, policy = decoder(), LRQK(tokens=10, recent=1, rank=SIZE)
    visible, weights = follow(policy.compress(read(policy, model)), monkeypatch)[1][0], dense_pass(model)[1][0].weights
    assert visible[:, -1].gather(1, weights[:, -1, :-1].topk(9).indices).all()
