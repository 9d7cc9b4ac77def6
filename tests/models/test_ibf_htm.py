import pytest
import torch
from torch.distributions import Normal, kl_divergence

from lcx.attention.dense import Dense
from lcx.core.mixer import Context
from lcx.models.dropout import Dropout
from lcx.models.encoder import Encoder
from lcx.models.htm import InPieces
from lcx.models.ibf import IBF, blend, compression_loss, sample_gate


@pytest.fixture
def z():
    torch.manual_seed(0)
    return torch.randn(3, 12, 8) * 2 + 1


def standardised(z):
    return (z - z.mean(1, keepdim=True)) / z.std(1, keepdim=True, correction=0)


@pytest.mark.parametrize(("gate", "expected"), [(0.0, 0.0), (0.5, 0.318147)])
def test_compression_loss_of_an_even_gate(z, gate, expected):
    assert compression_loss(standardised(z), torch.full((3, 12, 1), gate)) == pytest.approx(expected, abs=1e-6)


def test_compression_loss_is_the_divergence_of_the_pooled_tokens_from_noise(z):
    gate, mean, std = torch.rand(3, 12, 1), z.mean(1, keepdim=True), z.std(1, correction=0)
    gated = Normal(blend(z, mean, gate).sum(1), std * (1 - gate).square().sum(1).sqrt())
    noise = Normal(12 * mean[:, 0], std * 12**0.5)
    torch.testing.assert_close(compression_loss(standardised(z), gate), kl_divergence(gated, noise).mean())


@pytest.mark.parametrize("temperature", [0.1, 2.0])
def test_the_gate_opens_with_its_probability_at_any_temperature(temperature):
    torch.manual_seed(0)
    gates = sample_gate(torch.full((200_000,), 0.3).logit(), temperature)
    assert (gates > 0.5).float().mean() == pytest.approx(0.3, abs=0.005)


@pytest.mark.parametrize("training", [False, True])
def test_an_open_gate_passes_tokens_unchanged(z, training):
    ibf, ctx = IBF(8, beta=1, temperature=1).train(training), Context()
    torch.nn.init.constant_(ibf.score[-1].bias, 100)
    torch.testing.assert_close(ibf(z, ctx), z)
    assert [loss.isfinite().item() for loss in ctx.losses.values()] == [True] * training


def test_a_shut_gate_gives_the_tokens_own_noise_in_training_and_their_mean_after():
    torch.manual_seed(0)
    z, ibf = torch.randn(1, 50_000, 2) * 3 + 5, IBF(2, beta=1, temperature=1)
    torch.nn.init.constant_(ibf.score[-1].bias, -100)
    noise = ibf(z, Context())
    assert [noise.mean().item(), noise.std().item()] == pytest.approx([5, 3], abs=0.05)
    assert abs(torch.corrcoef(torch.stack([z.flatten(), noise.flatten()]))[0, 1]) < 0.02
    torch.testing.assert_close(ibf.eval()(z, Context()), z.mean(1, keepdim=True).expand_as(z))


@pytest.mark.parametrize("pieces", [1, 2, 4])
@pytest.mark.parametrize("split", ["block", "interval"])
def test_attention_in_pieces_is_full_attention_under_a_mask(z, pieces, split):
    piece = torch.arange(12) % pieces if split == "interval" else torch.arange(12) // (12 // pieces)

    def masked(q, k, v, **_):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, piece[:, None] == piece), None

    encoder = Encoder(
        lambda layer, **shape: Dense(**shape), dim=8, heads=2, layers=2, length=4, hidden=16, dropout=0.1, norm="batch"
    ).eval()
    torch.testing.assert_close(InPieces(encoder, pieces, split)(z, Context()), encoder(z, Context(attend=masked)))


@pytest.mark.parametrize("p", [0.001, 0.1, 0.3, 0.9])
def test_dropout_drops_its_share_and_keeps_the_mean(p):
    torch.manual_seed(0)
    dropped = Dropout(p)(torch.ones(125_001, 8))
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([p] * 8, abs=0.006)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
    assert Dropout(p).eval()(torch.ones(99)).eq(1).all()
