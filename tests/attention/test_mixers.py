import pytest
import torch
from mambapy.mamba import MambaBlock, MambaConfig
from torch import nn
from torch.nn import functional as F

from lcx.attention.both_ways import BothWays
from lcx.attention.dense import Dense
from lcx.attention.mamba import Mamba
from lcx.core.mixer import Context
from lcx.kernels.attention import attention

CAUSAL = {"dense": lambda: Dense(dim=8, heads=2, causal=True), "mamba": lambda: Mamba(dim=8)}
BIDIRECTIONAL = {
    "dense": lambda: Dense(dim=8, heads=2, causal=False),
    "mamba": lambda: BothWays(Mamba(dim=8), Mamba(dim=8)),
}


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(3, 20, 8, dtype=torch.float64)


def reached_by_token_ten(mixer, x):
    changed = x.clone()
    changed[0, 10] += 1
    return (mixer(changed, Context()) != mixer(x, Context())).any(-1)


@pytest.mark.parametrize("name", CAUSAL)
def test_a_causal_mixer_changes_only_later_tokens_of_the_same_row(name, x):
    reached = reached_by_token_ten(CAUSAL[name]().double(), x)
    assert reached.nonzero().tolist() == [[0, position] for position in range(10, 20)]


@pytest.mark.parametrize("name", BIDIRECTIONAL)
def test_a_bidirectional_mixer_reaches_the_whole_row(name, x):
    assert reached_by_token_ten(BIDIRECTIONAL[name]().double(), x).sum(1).tolist() == [20, 0, 0]


@pytest.mark.parametrize("make", [*CAUSAL.values(), *BIDIRECTIONAL.values()])
def test_padding_at_either_end_changes_nothing(make, x):
    mixer, mask = make().double(), F.pad(torch.ones(3, 12, dtype=torch.bool), (5, 3))
    torch.testing.assert_close(mixer(x, Context(mask=mask))[:, 5:17], mixer(x[:, 5:17], Context()))


def test_dense_equals_torch(x):
    ours, peer = Dense(dim=8, heads=2, causal=False).double(), nn.MultiheadAttention(8, 2, batch_first=True).double()
    peer.in_proj_weight, peer.in_proj_bias, peer.out_proj = ours.qkv.weight, ours.qkv.bias, ours.out
    torch.testing.assert_close(ours(x, Context()), peer(x, x, x)[0])


def test_dense_goes_through_the_contexts_attend(x):
    def without_values(q, k, v, **options):
        return attention(q, k, 0 * v, **options)

    mixer = Dense(dim=8, heads=2, causal=False).double()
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
