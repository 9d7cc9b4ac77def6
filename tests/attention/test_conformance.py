"""Every mixer in conf/ passes the suite that ships with lcx, and the suite catches what it says it does."""

import sys
from pathlib import Path

import pytest
import torch

from lcx.config.catalog import Catalog
from lcx.testing import check_mixer
from tests.helpers import slow

SLOW_TO_COMPILE = ("gated_deltanet", "mamba2", "titans")
"""Checking their gradients needs backward kernels in float64, which take Numba half a minute."""


@pytest.mark.parametrize(
    "name", [slow(name) if name.startswith(SLOW_TO_COMPILE) else name for name in Catalog().files("attention")]
)
def test_with_its_defaults(name):
    check_mixer(name)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(("dense", f"positions={scheme}") for scheme in ("none", "ntk", "alibi", "logn")),
        ("window", "sinks=3 window=5 positions=alibi"),
        ("seer", "threshold=0.1 block=3"),
        ("seer", "select=oracle positions=alibi"),
        ("seer", "lookahead=never"),
        ("mamba", "conv=1"),
        slow("titans_lmm", "depth=1 persistent=0 momentum=false"),
        slow("titans_mac", "depth=3 chunk=4 window=12"),
    ],
)
def test_with_other_options(name, options):
    check_mixer(name, [f"attention.{option}" for option in options.split()])


def test_seer_in_the_papers_form_is_not_causal():
    with pytest.raises(AssertionError, match=r"causality .* changes an earlier output"):
        check_mixer("seer", ["attention.lookahead=always"])


SOURCE = """
import torch
from torch import nn

class Faulty(nn.Module):
    def __init__(self, dim, fault, upcast):
        super().__init__()
        self.fault = fault
        self.upcast = upcast
        self.project = nn.Linear(dim, dim)
        self.hidden = 0
        self.spare = nn.Linear(1, 1) if fault == "spare weights" else None

    def sum(self, x):
        if self.upcast == "there and back":
            return x.float().cumsum(1).to(x.dtype)
        if self.upcast == "by dtype":
            return x.cumsum(1, dtype=torch.float32)
        if self.upcast == "by a float32 matrix":
            return torch.ones(x.shape[1], x.shape[1]).tril() @ x.to(torch.float32)
        return x.cumsum(1)

    def forward(self, x, ctx):
        if ctx.mask is not None and self.fault != "reads padding":
            x = x * ctx.mask[..., None]
        before = ctx.recall(self)
        sums = self.sum(x) + (0 if before is None or self.fault == "forgets" else before)
        if self.fault == "hides its state" and before is not None:
            sums = x.cumsum(1) + self.hidden
        self.hidden = sums[:, -1:].detach()
        if self.fault != "keeps nothing":
            ctx.keep(self, sums[:, -1:] if self.fault == "keeps a view" else sums[:, -1:].clone())
        if self.fault == "peeks":
            sums = sums + x.roll(-1, 1)
        if self.fault == "peeks a little":
            sums = sums + 1e-8 * x.roll(-1, 1)
        if self.fault == "peeks in training" and self.training:
            sums = sums - sums.mean(1, keepdim=True)
        if self.fault == "counts ahead":
            sums = sums / x.shape[1]
        if self.fault == "mixes rows":
            sums = sums - sums.mean(0)
        if self.fault == "detaches":
            sums = sums + x.detach()
        y = self.project(sums)
        return y[..., 1:] if self.fault == "narrows" else y
"""


@pytest.fixture
def faulty(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("mine/attention").mkdir(parents=True)
    Path("mine/faulty.py").write_text(SOURCE)
    about = "_about_: {offers: [causal, decoding, constant_state]}"
    Path("mine/attention/faulty.yaml").write_text(f"_target_: faulty.Faulty\n{about}\nfault: none\nupcast: none\n")
    yield lambda fault, *others: check_mixer("faulty", [f"attention.fault={fault}", *others], config_dirs=["mine"])
    sys.modules.pop("faulty", None)


def test_without_a_fault_it_passes_unless_it_offers_too_much(faulty):
    faulty("none")
    (declared := Path("mine/attention/faulty.yaml")).write_text(
        declared.read_text().replace("causal,", "causal, softmax,")
    )
    with pytest.raises(AssertionError, match=r"never calls ctx\.attend"):
        faulty("none")


@pytest.mark.parametrize("upcast", ["there and back", "by dtype", "by a float32 matrix"])
def test_a_mixer_may_upcast_and_a_tiny_leak_is_still_caught(faulty, upcast):
    faulty("none", f"attention.upcast={upcast}")
    with pytest.raises(AssertionError, match="changes an earlier output"):
        faulty("peeks a little", f"attention.upcast={upcast}")
    assert torch.get_default_dtype() == torch.float32


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ("narrows", r"shapes .* became torch.float32 \[1, 1, 15\]"),
        ("spare weights", "gradients .* spare.weight gets no gradient"),
        ("detaches", "gradients .* not the finite difference"),
        ("peeks", "causality .* changes an earlier output"),
        ("peeks in training", "causality .* changes an earlier output"),
        ("counts ahead", "causality .* how many tokens follow"),
        ("reads padding", "padding .* tokens 5 to 42"),
        ("mixes rows", "independent_rows"),
        ("forgets", "decoding .* differs from the whole pass"),
        ("keeps nothing", "decoding .* never calls ctx.keep"),
        ("hides its state", "state_size .* outside the cache"),
        ("keeps a view", "state_size .* its state grows"),
    ],
)
def test_a_fault_is_caught(faulty, fault, complaint):
    with pytest.raises(AssertionError, match=complaint):
        faulty(fault)
