"""The cache that grows in place, against whole passes."""

import random

import pytest
import torch

from lcx.attention.dense import Dense
from lcx.attention.scale_invariant import ScaleInvariant
from lcx.attention.window import Window
from lcx.core.mixer import Cache, Context, Host
from lcx.kernels.backend import backends_used, use_backend

SHAPE = {"dim": 16, "heads": 4, "kv_heads": 2, "causal": True, "length": 20, "needs_positions": True}
MIXERS = {
    "dense": lambda: Dense(**SHAPE),
    "window": lambda: Window(**SHAPE, window=5, sinks=2, positions="alibi"),
    "scale_invariant": lambda: ScaleInvariant(**SHAPE),
}


def tokens(count, batch=2):
    return torch.randn(batch, count, 16, dtype=torch.float64)


def after(mixer, x, pieces, planned=1000):
    cache = Cache(planned)
    for piece in x.split(pieces, 1):
        mixer(piece, Context(cache=cache))
    return cache


@pytest.mark.parametrize("name", MIXERS)
@pytest.mark.parametrize("seed", range(3))
@torch.no_grad()
def test_forks_that_go_on_in_any_order_each_give_their_own_whole_pass(name, seed):
    draw = random.Random(seed)
    mixer = MIXERS[name]().double()
    texts = [(Cache(60), tokens(0), torch.zeros(2, 0, dtype=torch.int64))]
    for _ in range(40):
        cache, x, positions = draw.choice(texts[-4:])
        cache = cache.fork()
        new = tokens(draw.choice([1, 1, 1, 1, 3, 17, 65] if x.shape[1] < 100 else [1]))
        gaps = torch.tensor([[0], [2]]) if draw.random() < 0.2 else None
        own = (positions[:, -1:] + 1 if x.shape[1] else 0) + torch.arange(new.shape[1]).expand(2, -1)
        own = own if gaps is None else own + gaps
        found = mixer(new, Context(cache=cache, positions=None if gaps is None else own))
        x = torch.cat([x, new], 1)
        positions = torch.cat([positions, own], 1)
        torch.testing.assert_close(found, mixer(x, Context(positions=positions))[:, -new.shape[1] :])
        texts.append((cache, x, positions))


@pytest.mark.parametrize(
    ("name", "backend", "used"),
    [
        ("dense", "auto", {"attention": ["sdpa"]}),
        ("dense", "cpu", {"decode": ["cpu"]}),
        ("dense", "reference", {"attention": ["reference"]}),
        ("scale_invariant", "auto", {"decode": ["cpu"]}),
    ],
)
@torch.no_grad()
def test_decoding_reads_the_cache_in_place_and_seldom_copies_it(name, backend, used):
    mixer = MIXERS[name]().double()
    x = tokens(200)
    cache = after(mixer, x[:, :160], [160])
    addresses = []
    with use_backend(backend):
        for token in x[:, 160:].split(1, 1):
            last = mixer(token, Context(cache=cache))
            addresses.append(cache.states[mixer].k.data_ptr())
        assert backends_used() == used
    torch.testing.assert_close(last, mixer(x, Context())[:, -1:])
    assert len(set(addresses[:20])) == len(set(addresses[20:])) == 1  # room for an eighth more, twice


@torch.no_grad()
def test_the_reported_bytes_include_the_room_which_ends_at_the_planned_length():
    mixer = MIXERS["dense"]().double()
    slot = 2 * (2 * 4 * 8 + 4)  # for each key head, a key, a value and a position
    for planned, slots in ((1000, 180), (165, 165)):
        held = after(mixer, tokens(161, batch=1), [160, 1], planned).nbytes
        tables = 2 + 2 * 8 + (slots - 160) * 3 * 8
        assert held == slots * slot + tables


@pytest.mark.parametrize("is_hosts", [False, True])
@torch.no_grad()
def test_a_window_bounds_the_cache_however_long_the_reply(is_hosts):
    shape = SHAPE | {"kv_heads": None, "host": Host(scale=None, window=5 if is_hosts else None)}
    mixer = Dense(**shape) if is_hosts else Window(**shape, window=5)
    qkv = torch.randn(3, 1, 4, 60, 4, dtype=torch.float64)
    ctx = Context(cache=Cache(60))
    outputs = []
    for token in qkv.split(1, 3):
        outputs.append(mixer.core(*token, ctx))
        assert ctx.recall(mixer).tokens <= 5 + 8
    torch.testing.assert_close(torch.cat(outputs, 2), mixer.core(*qkv, Context()))


def test_gradients_flow_through_decoding_whatever_is_decoded_afterwards():
    mixer = MIXERS["dense"]().double()
    x = tokens(9).requires_grad_()
    ctx = Context(cache=Cache(20))
    decoded = torch.cat([mixer(piece, ctx) for piece in x.split([6, 1, 1, 1], 1)], 1)
    with torch.no_grad():
        mixer(tokens(1), ctx)
    whole = mixer(x, Context())
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), x) for each in (decoded, whole)))


def test_a_cache_from_inference_mode_goes_on_outside_it():
    mixer = MIXERS["dense"]().double()
    x = tokens(8)
    with torch.inference_mode():
        cache = after(mixer, x[:, :7], [6, 1])
    with torch.no_grad():
        torch.testing.assert_close(mixer(x[:, 7:], Context(cache=cache)), mixer(x, Context())[:, 7:])
