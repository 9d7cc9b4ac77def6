import math
from functools import partial

import pytest
import torch
from mambapy.mamba import MambaBlock, MambaConfig
from torch import nn
from torch.nn import functional as F

from lcx.attention.dense import Dense
from lcx.attention.gated_deltanet import GatedDeltaNet
from lcx.attention.mamba import Mamba
from lcx.attention.mamba2 import Mamba2
from lcx.attention.positions import Positions
from lcx.attention.scale_invariant import ScaleInvariant
from lcx.attention.window import Window
from lcx.core.mixer import Cache, Context
from lcx.kernels.attention import attention

SHAPE = {"dim": 8, "heads": 2, "length": 20}


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(3, 20, 8, dtype=torch.float64)


def test_dense_equals_torch(x):
    ours, peer = Dense(**SHAPE, causal=False).double(), nn.MultiheadAttention(8, 2, batch_first=True).double()
    peer.in_proj_weight, peer.in_proj_bias, peer.out_proj = ours.qkv.weight, ours.qkv.bias, ours.out
    torch.testing.assert_close(ours(x, Context()), peer(x, x, x)[0])


def test_dense_goes_through_the_contexts_attend(x):
    def without_values(q, k, v, **options):
        return attention(q, k, 0 * v, **options)

    mixer = Dense(**SHAPE, causal=False).double()
    torch.testing.assert_close(mixer(x, Context(attend=without_values)), mixer.out.bias.expand_as(x))


def test_mamba_equals_mambapy(x):
    ours, peer = Mamba(dim=8), MambaBlock(MambaConfig(d_model=8, n_layers=1))
    peer.in_proj.weight = nn.Parameter(torch.cat([ours.x_proj.weight, ours.gate_proj.weight]))
    peer.conv1d.load_state_dict(ours.conv.state_dict())
    peer.x_proj, peer.dt_proj, peer.out_proj = ours.select, ours.delta_proj, ours.out
    torch.testing.assert_close(ours(x.float(), Context()), peer(x.float()))


def test_mambas_first_steps_lie_in_the_papers_range():
    steps = F.softplus(Mamba(dim=256).delta_proj.bias)
    assert 0.00099 < steps.min() < 0.002
    assert 0.05 < steps.max() < 0.101


def test_mamba2_is_mamba_with_its_step_and_decay_tied_within_each_head(x):
    mixer = Mamba2(dim=8, heads=2, state=3).double()
    mixed = F.conv1d(F.pad(mixer.x_proj(x).mT, (3, 0)), mixer.conv.weight, mixer.conv.bias, groups=22).mT
    values, B, C = F.silu(mixed).split([16, 3, 3], dim=-1)
    delta, A, D = (t.repeat_interleave(8, -1) for t in (F.softplus(mixer.delta_proj(x)), -mixer.A_log.exp(), mixer.D))
    peer = MambaBlock(MambaConfig(d_model=8, n_layers=1))
    gated = peer.selective_scan(values, delta, A[:, None].expand(-1, 3), B, C, D) * F.silu(mixer.gate_proj(x))
    expected = mixer.out(gated / (gated.square().mean(-1, keepdim=True) + 1e-5).sqrt())
    torch.testing.assert_close(mixer(x, Context()), expected)


@pytest.mark.parametrize("mixer", [Mamba, partial(Mamba2, heads=3), partial(GatedDeltaNet, heads=3)])
def test_the_slowest_first_decay_follows_the_training_length_and_the_fastest_stays(mixer):
    def rates(stretch):
        torch.manual_seed(0)
        return mixer(dim=6, length=100, stretch=stretch).A_log.exp()

    slowed = (rates(1) / rates("auto")).reshape(-1, rates(1).shape[-1])[0]
    torch.testing.assert_close(slowed, torch.logspace(2, 0, len(slowed)))


def test_gated_deltanet_equals_qwen3_nexts_layer(x):
    qwen = pytest.importorskip("transformers.models.qwen3_next.modeling_qwen3_next")
    heads = {"linear_num_key_heads": 2, "linear_num_value_heads": 2}
    config = qwen.Qwen3NextConfig(
        hidden_size=8, linear_key_head_dim=4, linear_value_head_dim=8, rms_norm_eps=1e-5, **heads
    )
    ours, peer = GatedDeltaNet(dim=8, heads=2), qwen.Qwen3NextGatedDeltaNet(config, 0)
    nn.init.zeros_(ours.conv.bias)
    by_head = [part.unflatten(0, (2, -1)) for part in (*ours.qkv.weight.split([8, 8, 16]), ours.gate_proj.weight)]
    weights = {
        "in_proj_qkvz.weight": torch.cat(by_head, 1).flatten(0, 1),
        "in_proj_ba.weight": torch.stack([ours.beta_proj.weight, ours.delta_proj.weight], 1).flatten(0, 1),
        "conv1d.weight": ours.conv.weight,
        "dt_bias": ours.delta_proj.bias,
        "A_log": ours.A_log,
        "norm.weight": ours.norm.weight,
        "out_proj.weight": ours.out.weight,
    }
    peer.load_state_dict(weights)
    torch.testing.assert_close(ours(x.float(), Context()), peer(x.float()))


def test_a_window_reaches_as_far_as_it_says_and_its_sinks_reach_everything(x):
    mixer = Window(**SHAPE, causal=True, window=3, sinks=2).double()
    reach = torch.autograd.functional.jacobian(lambda x: mixer(x, Context())[0, 12].sum(), x)[0].any(-1)
    assert reach.nonzero()[:, 0].tolist() == [0, 1, 10, 11, 12]


def test_the_cache_holds_a_key_a_value_and_a_position_for_each_visible_token(x):
    for mixer, tokens in ((Dense(**SHAPE, causal=True), 20), (Window(**SHAPE, causal=True, window=4, sinks=1), 5)):
        mixer(x[:1].float(), Context(cache=(cache := Cache(20))))
        assert cache.nbytes == tokens * (2 * 8 * 4 + 8)


def test_scale_invariant_attention_with_an_endless_tau_is_plain_attention(x):
    ours = ScaleInvariant(**SHAPE, causal=True, tau=1e15).double()
    plain = Dense(**SHAPE, causal=True, positions="p_rope", qk_norm=True).double()
    plain.load_state_dict(ours.state_dict())
    torch.testing.assert_close(ours(x, Context()), plain(x, Context()))
    ours.tau = 10
    assert not torch.allclose(ours(x, Context()), plain(x, Context()), atol=1e-3)


@pytest.mark.parametrize("scheme", ["rope", "p_rope", "alibi"])
def test_moving_all_positions_changes_nothing_even_in_float32(scheme, x):
    mixer = ScaleInvariant(**SHAPE, causal=True, positions=scheme)
    far_on = Context(positions=torch.arange(20)[None] + 10**7)
    torch.testing.assert_close(mixer(x.float(), far_on), mixer(x.float(), Context()))


def turned(scheme, position, whole=4096, **options):
    """Each pair of channels starts at 1 + 0i."""
    order = Positions(scheme, heads=1, size=16, length=4096, **{"base": None, "fraction": None} | options)
    x = torch.zeros(1, 1, 1, 16, dtype=torch.float64)
    x[..., : order.pairs], x[..., 2 * order.pairs :] = 1, 0.3
    q, _ = order.double()(x, x, torch.tensor([[position]]), whole, True)
    return torch.complex(q[..., : order.pairs], q[..., order.pairs : 2 * order.pairs]).flatten(), q.flatten()


@pytest.mark.parametrize(
    ("scheme", "whole", "frequencies"),
    [
        ("rope", 4096, [10_000 ** (-i / 8) for i in range(8)]),
        ("p_rope", 4096, [256 ** (-i / 3) for i in range(4)]),
        ("ntk", 100, [10_000 ** (-i / 8) for i in range(8)]),
        ("ntk", 16384, [(10_000 * 4 ** (16 / 14)) ** (-i / 8) for i in range(8)]),
    ],
)
def test_the_rotations_have_their_frequencies(scheme, whole, frequencies):
    pairs, channels = turned(scheme, 77, whole)
    torch.testing.assert_close(pairs, torch.exp(77j * torch.tensor(frequencies, dtype=torch.float64)))
    assert (channels[2 * len(frequencies) :] == 0.3).all()


def test_logn_scales_a_query_by_the_logarithm_of_the_keys_that_it_sees():
    assert turned("logn", 63)[0].abs().tolist() == pytest.approx([math.log(64) / math.log(4096)] * 4)


def test_alibis_slopes_halve_for_eight_heads():
    slopes = Positions("alibi", heads=8, size=4, length=9, base=None, fraction=None).slopes(torch.device("cpu"))
    assert slopes.tolist() == [2.0**-head for head in range(1, 9)]
