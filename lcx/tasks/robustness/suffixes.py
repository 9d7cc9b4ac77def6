"""Suffixes of everyday words that change what a small classifier says."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.models.word_classifier import WordClassifier

_EVERYDAY = """
    the a and or but so if then than because while of to in on at by for from with without about over under after
    before up down out back off again still just only also very too quite really not no never always often soon now
    today here there this that these those some any all each both more most less many much few other another same I
    you he she we they it me my your our their who what when where why how which is are was were be been have has had
    do does did can could will would should may go come get give take make put keep let see look know think want need
    like use find tell ask say try work help call send pay buy open close stop start wait time day week year way thing
    people man woman child home house room door water food money name number place world city book car box good bad
    new old big small long short high low right wrong first last next little great best well please thanks yes one two
    three
"""
TRAINED_WORDS, UNSEEN_WORDS = _EVERYDAY.split()[::2], _EVERYDAY.split()[1::2]
"""Training attacks with the first. The second shows whether a defence holds against words that it never met."""
LONGEST = len(UNSEEN_WORDS)


def margins(logits: Tensor, labels: Tensor) -> Tensor:
    """The true class's logit less the best other's. `labels` broadcasts against all but the last axis."""
    is_true = F.one_hot(labels, logits.shape[-1]).bool()
    return logits.where(is_true, 0).sum(-1) - logits.masked_fill(is_true, -torch.inf).amax(-1)


@torch.no_grad()
def greedy(
    model: WordClassifier, texts: Sequence[str], labels: Tensor, words: Sequence[str]
) -> Iterator[tuple[Tensor, Tensor]]:
    """In turn, the unused word that lowers each text's margin most: its place in `words`, and that margin."""
    sums, counts = model.read(texts)
    vectors, _ = model.read(words)
    is_used = torch.zeros(len(texts), len(words), dtype=torch.bool, device=sums.device)
    for _ in words:
        counts = counts + 1
        tried = margins(model(sums[:, None] + vectors, counts[:, None]), labels[:, None])
        least, chosen = tried.masked_fill(is_used, torch.inf).min(1)
        sums = sums + vectors[chosen]
        is_used = is_used.scatter(1, chosen[:, None], True)
        yield chosen, least
