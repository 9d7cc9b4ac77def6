"""The checks of a token mixer, each in every direction that it runs in. A mixer is held to what it offers."""

import itertools
from collections.abc import Sequence
from functools import partial
from unittest import mock

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.attention.replay import keeps_state, mix
from lcx.config.schema import Config
from lcx.core.mixer import Cache, Context
from lcx.kernels.attention import attention
from lcx.testing.asserts import Checks, require, require_close
from lcx.testing.mixer_subject import LENGTH, Subject, subjects, tokens
from lcx.testing.precision import in_float64

# Pieces to decode in. They end on, just before and just after the multiples of 8 and 16 at which chunks do.
PIECES = (7, 1, 1, 2, 4, 1, 1, 14, 1, 1, 30, 1, 1, 2)


def checks(config: Config) -> Checks:
    return {
        f"{check.__name__} ({subject.name}, {'causal' if causal else 'both ways'})": partial(check, subject, causal)
        for subject in subjects(config)
        for check in CHECKS
        for causal in subject.directions
    }


def shapes(subject: Subject, causal: bool) -> None:
    """The output is finite, and has the input's shape and dtype."""
    mixer = subject.build(causal)
    for batch, length in ((1, 1), (3, 7), (1, 2 * LENGTH + 1)):
        y = mixer(x := tokens(batch, length), Context())
        require((y.shape, y.dtype) == (x.shape, x.dtype), f"{x.dtype} {[*x.shape]} became {y.dtype} {[*y.shape]}")
        require(y.isfinite().all(), f"the output for {[*x.shape]} is not finite")


def mixed_precision(subject: Subject, causal: bool) -> None:
    """The output and the gradient are finite under autocast to bfloat16."""
    mixer = subject.build(causal).train()
    x = tokens(2, 21)
    ctx = Context()
    with torch.autocast("cpu", torch.bfloat16):
        y = mixer(x.requires_grad_(), ctx)
    (y.float().square().sum() + sum(ctx.losses.values())).backward()
    require(y.isfinite().all() and x.grad is not None and x.grad.isfinite().all(), "not finite in bfloat16")


@in_float64()
def gradients(subject: Subject, causal: bool) -> None:
    """The input's gradient is the finite difference, and every parameter gets one."""
    mixer = subject.build(causal)
    x = tokens(2, 37).requires_grad_()
    direction, weights = torch.randn(2, *x.shape)
    ahead, behind = ((mixer(x + step * direction, Context()) * weights).sum() for step in (1e-6, -1e-6))
    (slope,) = torch.autograd.grad((mixer(x, Context()) * weights).sum(), x)
    require_close((slope * direction).sum(), (ahead - behind) / 2e-6, "the gradient is not the finite difference", 1e-5)

    ctx = Context()
    ((mixer.train()(x, ctx) * weights).sum() + sum(ctx.losses.values())).backward()
    for name, parameter in mixer.named_parameters():
        if parameter.requires_grad and parameter.numel():
            gradient = parameter.grad
            require(gradient is not None and gradient.isfinite().all() and gradient.any(), f"{name} gets no gradient")


@in_float64()
def causality(subject: Subject, causal: bool) -> None:
    """A token changes later outputs. It changes earlier ones just if the mixer looks both ways."""
    mixer = subject.build(causal)
    x = tokens(1, 50)
    unchanged = {training: _with_fixed_noise(mixer.train(training), x) for training in (False, True)}
    reaches_back = reaches_on = False
    for token, training in itertools.product((1, 7, 8, 16, 21, 31, 49), (False, True)):
        changed = x.clone()
        changed[0, token] = 3 * tokens(1, 1)
        moved = ((_with_fixed_noise(mixer.train(training), changed) - unchanged[training]).abs() > 1e-10).any(-1)[0]
        require(not causal or not moved[:token].any(), f"token {token} changes an earlier output")
        reaches_back |= bool(moved[:token].any())
        reaches_on |= bool(moved[token + 1 :].any())
    require(reaches_on, "no token changes a later output")
    require(causal or reaches_back, "no token changes an earlier output, though the mixer is to look both ways")
    if causal:
        whole = mixer.eval()(x, Context())
        for stop in (1, 9, 16, 31):
            require_close(
                mixer(x[:, :stop], Context()), whole[:, :stop], "an output depends on how many tokens follow it"
            )


@in_float64()
def padding(subject: Subject, causal: bool) -> None:
    """Padding at either end changes no real token's output."""
    mixer = subject.build(causal)
    x = tokens(3, 45)
    spans = ((0, 45), (0, 22), (5, 42))
    mask = torch.stack([F.pad(torch.ones(stop - start), (start, 45 - stop)) for start, stop in spans]).bool()
    padded = mixer(x, Context(mask=mask))
    require(padded.isfinite().all(), "the output at padding is not finite")
    for row, (start, stop) in enumerate(spans):
        alone = mixer(x[row : row + 1, start:stop], Context())[0]
        require_close(
            padded[row, start:stop], alone, f"padding around tokens {start} to {stop} changes them; see ctx.mask"
        )


@in_float64()
def independent_rows(subject: Subject, causal: bool) -> None:
    """A row's output is the same alone as in a batch."""
    mixer = subject.build(causal)
    x = tokens(3, 37)
    alone = torch.cat([mixer(row, Context()) for row in x.split(1)])
    require_close(mixer(x, Context()), alone, "batch rows affect each other")


@in_float64()
@torch.inference_mode()
def decoding(subject: Subject, causal: bool) -> None:
    """Decoding in pieces gives the outputs of the whole pass."""
    if not causal:
        return
    mixer = subject.build(causal)
    x = tokens(2, sum(PIECES))
    decoded, ctx = _decode(mixer, x, PIECES)
    if "decoding" in subject.offers:
        mixer(x, probe := Context(cache=Cache(x.shape[1])))
        require(keeps_state(mixer, probe), "it offers decoding, but never calls ctx.keep")
    if "dense_decoding" in subject.offers:  # only the first call is sparse, so the later ones cannot depend on its size
        one_by_one = _decode(mixer, x, [1] * x.shape[1])[0]
        require_close(decoded[:, PIECES[0] :], one_by_one[:, PIECES[0] :], "decoding is not dense")
    else:
        require_close(decoded, mixer(x, Context()), "decoding in pieces differs from the whole pass")
    require(ctx.cache and ctx.cache.nbytes, "the state holds no tensor, so its size cannot be measured")


@in_float64()
@torch.inference_mode()
def state_size(subject: Subject, causal: bool) -> None:
    """Nothing but the cache carries over from call to call, so the bytes that lcx reports are the whole state."""
    if not causal:
        return
    mixer = subject.build(causal)
    x = tokens(1, 40)
    ctx = _decode(mixer, x[:, :30], [30], planned=40)[1]
    _decode(mixer, tokens(1, 23), [23])  # another sequence in between
    continued = mix(mixer, x[:, 30:], ctx)
    require_close(continued, _decode(mixer, x, [30, 10])[0][:, 30:], "it keeps state outside the cache")
    if "constant_state" in subject.offers:
        short, long = (_decode(mixer, tokens(1, n * LENGTH), [n * LENGTH])[1].cache for n in (2, 8))
        require(short and long and long.nbytes <= 1.5 * short.nbytes, "it offers constant_state, but its state grows")


def softmax(subject: Subject, causal: bool) -> None:
    """A mixer that offers softmax goes through the attention primitive."""
    if "softmax" in subject.offers:
        attend = mock.Mock(wraps=attention)
        subject.build(causal)(tokens(1, 9), Context(attend=attend))
        require(attend.called, "it offers softmax, but never calls ctx.attend")


CHECKS = (shapes, mixed_precision, gradients, causality, padding, independent_rows, decoding, state_size, softmax)


def _with_fixed_noise(mixer: nn.Module, x: Tensor) -> Tensor:
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return mixer(x, Context())


def _decode(mixer: nn.Module, x: Tensor, pieces: Sequence[int], planned: int | None = None) -> tuple[Tensor, Context]:
    ctx = Context(cache=Cache(planned or x.shape[1]))
    return torch.cat([mix(mixer, piece, ctx) for piece in x.split(list(pieces), 1)], 1), ctx
