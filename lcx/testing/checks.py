"""Each check takes the subject and a direction, and raises an AssertionError that says what is wrong."""

import itertools
from collections.abc import Sequence
from unittest import mock

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.attention.replay import keeps_state, mix
from lcx.core.mixer import Cache, Context
from lcx.kernels.attention import attention
from lcx.testing.subject import LENGTH, Subject, tokens

# Pieces to decode in. They end on, just before and just after the multiples of 8 and 16 at which chunks do.
PIECES = (7, 1, 1, 2, 4, 1, 1, 14, 1, 1, 30, 1, 1, 2)


def shapes(subject: Subject, causal: bool) -> None:
    mixer = subject.build(causal)
    for batch, length in ((1, 1), (3, 7), (1, 2 * LENGTH + 1)):
        y = mixer(x := tokens(batch, length), Context())
        _require((y.shape, y.dtype) == (x.shape, x.dtype), f"{x.dtype} {[*x.shape]} became {y.dtype} {[*y.shape]}")
        _require(y.isfinite().all(), f"the output for {[*x.shape]} is not finite")


def mixed_precision(subject: Subject, causal: bool) -> None:
    mixer, x, ctx = subject.build(causal, torch.float32).train(), tokens(2, 21, torch.float32), Context()
    with torch.autocast("cpu", torch.bfloat16):
        y = mixer(x.requires_grad_(), ctx)
    (y.float().square().sum() + sum(ctx.losses.values())).backward()
    _require(y.isfinite().all() and x.grad is not None and x.grad.isfinite().all(), "not finite in bfloat16")


def gradients(subject: Subject, causal: bool) -> None:
    mixer, x, ctx = subject.build(causal), tokens(2, 37).requires_grad_(), Context()
    direction, weights = torch.randn(2, *x.shape, dtype=x.dtype)
    ahead, behind = ((mixer(x + step * direction, Context()) * weights).sum() for step in (1e-6, -1e-6))
    (slope,) = torch.autograd.grad((mixer(x, Context()) * weights).sum(), x)
    _same((slope * direction).sum(), (ahead - behind) / 2e-6, "the gradient is not the finite difference", 1e-5)

    ((mixer.train()(x, ctx) * weights).sum() + sum(ctx.losses.values())).backward()
    for name, parameter in mixer.named_parameters():
        if parameter.requires_grad and parameter.numel():
            gradient = parameter.grad
            _require(gradient is not None and gradient.isfinite().all() and gradient.any(), f"{name} gets no gradient")


def causality(subject: Subject, causal: bool) -> None:
    mixer, x = subject.build(causal), tokens(1, 50)
    reaches_back = reaches_on = False
    for token, training in itertools.product((1, 7, 8, 16, 21, 31, 49), (False, True)):
        changed = x.clone()
        changed[0, token] = 3 * tokens(1, 1)
        mixer.train(training)
        moved = ((_with_fixed_noise(mixer, changed) - _with_fixed_noise(mixer, x)).abs() > 1e-10).any(-1)[0]
        _require(not causal or not moved[:token].any(), f"token {token} changes an earlier output")
        reaches_back |= bool(moved[:token].any())
        reaches_on |= bool(moved[token + 1 :].any())
    _require(reaches_on, "no token changes a later output")
    _require(causal or reaches_back, "no token changes an earlier output, though the mixer is to look both ways")
    if causal:
        whole = mixer.eval()(x, Context())
        for stop in (1, 9, 16, 31):
            _same(mixer(x[:, :stop], Context()), whole[:, :stop], "an output depends on how many tokens follow it")


def padding(subject: Subject, causal: bool) -> None:
    mixer, x, spans = subject.build(causal), tokens(3, 45), ((0, 45), (0, 22), (5, 42))
    mask = torch.stack([F.pad(torch.ones(stop - start), (start, 45 - stop)) for start, stop in spans]).bool()
    padded = mixer(x, Context(mask=mask))
    _require(padded.isfinite().all(), "the output at padding is not finite")
    for row, (start, stop) in enumerate(spans):
        alone = mixer(x[row : row + 1, start:stop], Context())[0]
        _same(padded[row, start:stop], alone, f"padding around tokens {start} to {stop} changes them; see ctx.mask")


def independent_rows(subject: Subject, causal: bool) -> None:
    mixer, x = subject.build(causal), tokens(3, 37)
    _same(mixer(x, Context()), torch.cat([mixer(row, Context()) for row in x.split(1)]), "batch rows affect each other")


@torch.inference_mode()
def decoding(subject: Subject, causal: bool) -> None:
    if not causal:
        return
    mixer, x, first = subject.build(causal), tokens(2, sum(PIECES)), PIECES[0]
    decoded, ctx = _decode(mixer, x, PIECES)
    if "decoding" in subject.offers:
        mixer(x, probe := Context(cache=Cache(x.shape[1])))
        _require(keeps_state(mixer, probe), "it offers decoding, but never calls ctx.keep")
    if "dense_decoding" in subject.offers:  # only the first call is sparse, so the later ones cannot depend on its size
        _same(decoded[:, first:], _decode(mixer, x, [1] * x.shape[1])[0][:, first:], "decoding is not dense")
    else:
        _same(decoded, mixer(x, Context()), "decoding in pieces differs from the whole pass")
    _require(ctx.cache and ctx.cache.nbytes, "the state holds no tensor, so its size cannot be measured")


@torch.inference_mode()
def state_size(subject: Subject, causal: bool) -> None:
    """lcx reports the bytes in the cache. That is true if nothing else carries over from call to call."""
    if not causal:
        return
    mixer, x = subject.build(causal), tokens(1, 40)
    ctx = _decode(mixer, x[:, :30], [30], planned=40)[1]
    _decode(mixer, tokens(1, 23), [23])  # another sequence in between
    _same(mix(mixer, x[:, 30:], ctx), _decode(mixer, x, [30, 10])[0][:, 30:], "it keeps state outside the cache")
    if "constant_state" in subject.offers:
        short, long = (_decode(mixer, tokens(1, n * LENGTH), [n * LENGTH])[1].cache for n in (2, 8))
        _require(short and long and long.nbytes <= 1.5 * short.nbytes, "it offers constant_state, but its state grows")


def softmax(subject: Subject, causal: bool) -> None:
    if "softmax" in subject.offers:
        attend = mock.Mock(wraps=attention)
        subject.build(causal)(tokens(1, 9), Context(attend=attend))
        _require(attend.called, "it offers softmax, but never calls ctx.attend")


CHECKS = (shapes, mixed_precision, gradients, causality, padding, independent_rows, decoding, state_size, softmax)


def _with_fixed_noise(mixer: nn.Module, x: Tensor) -> Tensor:
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return mixer(x, Context())


def _decode(mixer: nn.Module, x: Tensor, pieces: Sequence[int], planned: int | None = None) -> tuple[Tensor, Context]:
    ctx = Context(cache=Cache(planned or x.shape[1]))
    return torch.cat([mix(mixer, piece, ctx) for piece in x.split(list(pieces), 1)], 1), ctx


def _require(holds: object, complaint: str) -> None:
    if not holds:
        raise AssertionError(complaint)


def _same(found: Tensor, expected: Tensor, complaint: str, tolerance: float = 1e-8) -> None:
    error = (found - expected).abs().max() / expected.abs().max().clamp(min=1)
    _require(error <= tolerance, f"{complaint} (by {error:.1e})")
