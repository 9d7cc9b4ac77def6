import pytest
import torch

from lcx.attention.titans.lmm import MemoryAlone
from lcx.attention.titans.mac import MemoryAsContext
from lcx.attention.titans.mag import MemoryAsGate
from lcx.attention.titans.mal import MemoryAsLayer
from lcx.core.errors import UserError
from lcx.core.mixer import Cache, Context

VARIANTS = [MemoryAlone, MemoryAsContext, MemoryAsGate, MemoryAsLayer]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("harsh", [False, True])
@torch.inference_mode()
def test_4096_copies_of_one_token_leave_the_memory_bounded(variant, harsh):
    torch.manual_seed(0)
    mixer = variant(dim=16, heads=2, length=256, depth=4 if harsh else 2)
    if harsh:  # the largest step, strong momentum, no forgetting, and weights far larger than at first
        mixer.memory.gates.bias.copy_(torch.tensor([20.0, 2.0, -20.0]).repeat_interleave(2))
        for matrix in mixer.memory.first_weights:
            matrix.normal_()
    first = [matrix.clone() for matrix in mixer.memory.first_weights]
    y = mixer(3 * torch.randn(1, 1, 16).expand(1, 4096, 16), ctx := Context(cache=Cache(4096)))
    assert y.isfinite().all()
    assert max(matrix.abs().max() for matrix in ctx.recall(mixer.memory).state.weights) < 10
    torch.testing.assert_close(list(mixer.memory.first_weights), first, rtol=0, atol=0)


@pytest.mark.parametrize("variant", VARIANTS)
def test_only_the_memory_reaches_past_the_window(variant):
    def reach(step):
        torch.manual_seed(0)
        mixer, x = variant(dim=16, heads=2, length=64, step=step).double(), torch.randn(1, 60, 16, dtype=torch.float64)
        mixer.memory.forgetting = False
        return torch.autograd.grad(mixer(x.requires_grad_(), Context())[0, -1].sum(), x)[0][0, 3].abs().max()

    assert reach(step=0) == 0
    assert reach(step=1) > 1e-5


@pytest.mark.parametrize("variant", [MemoryAsContext, MemoryAsLayer])
@torch.no_grad()
def test_the_gain_acts_as_a_factor_on_the_output_weights_of_attention(variant):
    scaled, plain = (variant(dim=16, heads=2, length=64, gain=gain) for gain in (0.25, 1.0))
    plain.load_state_dict(scaled.state_dict())
    for weight in plain.attention.out.parameters():
        weight *= 0.25
    x = torch.randn(2, 40, 16)
    torch.testing.assert_close(scaled(x, Context()), plain(x, Context()))


def test_chunks_that_do_not_fill_a_segment_are_refused():
    with pytest.raises(UserError, match=r"window=31 to be a multiple of attention\.chunk=16"):
        MemoryAsContext(dim=8, heads=2, length=64, window=31)


@torch.inference_mode()
def test_two_replies_that_fork_within_a_segment_of_mac_do_not_see_each_other():
    mixer = MemoryAsContext(dim=16, heads=2, length=64, window=16)
    prompt, first, second = torch.randn(3, 1, 5, 16)
    ctx = Context(cache=Cache(10))
    for piece in prompt.split(4, 1):  # the last token leaves room in the cache, which both replies would write into
        mixer(piece, ctx)
    forks = [Context(cache=Cache(10, dict(ctx.cache.states))) for _ in range(2)]
    steps = [[mixer(reply[:, [t]], fork) for reply, fork in zip((first, second), forks, strict=True)] for t in range(5)]
    for reply, outputs in zip((first, second), zip(*steps, strict=True), strict=True):
        torch.testing.assert_close(torch.cat(outputs, 1), mixer(torch.cat([prompt, reply], 1), Context())[:, 5:])


@torch.inference_mode()
def test_mac_attends_with_only_the_new_token_and_what_it_retrieved_when_decoding():
    mixer = MemoryAsContext(dim=16, heads=2, length=64, window=16)
    projected = []
    mixer.attention.qkv.register_forward_pre_hook(lambda _, inputs: projected.append(inputs[0].shape[1]))
    ctx = Context(cache=Cache(18))
    for token in torch.randn(1, 18, 16).split(1, 1):
        mixer(token, ctx)
    assert projected == [mixer.persistent + 2, *[2] * 15, mixer.persistent + 2, 2]
