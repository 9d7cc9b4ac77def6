"""In a language model with any mixer in conf/, no logit and no token's loss depends on the tokens that follow."""

import functools

import pytest
import torch
from torch.nn import functional as F

from lcx.config.catalog import Catalog
from lcx.core.mixer import Context, Measures
from lcx.run.build import DataCache
from lcx.run.job import Job
from lcx.run.status import unwatched
from tests.helpers import config_of

LENGTH = 48
DATA = DataCache()
SEER_OPTIONS = [
    *(f"select={select}" for select in ("gate", "oracle", "local", "random")),
    "threshold=0.15",
    "threshold=0.15 select=oracle",
    "distill=true",
    "measure_mass=true kv_heads=1",
]
MIXERS = [
    *(f"attention={name}" for name in Catalog().files("attention")),
    *(f"attention=seer attention.block=5 attention.{options.replace(' ', ' attention.')}" for options in SEER_OPTIONS),
    "attention=hybrid attention.pattern=[seer,mamba2] attention.seer.block=5",
]


@functools.cache
def model_with(mixer):
    torch.manual_seed(0)
    options = f"task.length={LENGTH} model.layers=2 model.dropout=0 {mixer}"
    model = Job.build(config_of("+experiment=lm/tiny", *options.split()), unwatched, data_cache=DATA).task.model
    model.double().requires_grad_(False)
    for weight in model.parameters():  # a layer that starts at zero would hide a leak
        weight.add_(0.2 * torch.randn_like(weight))
    return model


def leaks(mixer, training):
    """The changes to the later tokens that move an earlier logit or loss."""
    model = model_with(mixer).train(training)
    tokens, others = torch.randint(20, (2, 4, LENGTH), generator=torch.Generator().manual_seed(0))

    def before(stop, sequence, mask=None):
        logits = model(sequence, Context(mask=mask, measures=Measures()), sequence.shape[1])[:, :stop]
        losses = F.cross_entropy(logits.mT, tokens[:, 1 : stop + 1], reduction="none")
        return torch.cat([logits, losses[..., None]], -1)

    found, whole = [], before(LENGTH - 1, tokens)
    for stop in (16, 21, 37):
        is_kept = (torch.arange(LENGTH) < stop).expand_as(tokens)
        changes = {
            "replaced": before(stop, tokens.where(is_kept, others)),
            "padding": before(stop, tokens, is_kept),
            "cut off": before(stop, tokens[:, :stop]),
        }
        found += [name for name, each in changes.items() if not torch.allclose(each, whole[:, :stop], atol=1e-8)]
    return set(found)


@pytest.mark.parametrize("training", [False, True], ids=["eval", "train"])
@pytest.mark.parametrize("mixer", MIXERS)
def test_later_tokens_change_no_earlier_logit_or_loss(mixer, training):
    assert not leaks(mixer, training)


def test_the_papers_form_of_seer_is_found_out():
    found = leaks("attention=seer attention.block=5 attention.lookahead=always", training=False)
    assert found == {"replaced", "padding", "cut off"}
