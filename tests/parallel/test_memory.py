import copy
from functools import cache

import pytest
import torch

from lcx.core.mixer import Context
from lcx.parallel.startrail import StarTrail
from lcx.parallel.ulysses import Ulysses
from tests.helpers import job_of
from tests.parallel.ranks import on_threads


def kept_for_backward(split_sequence, _traffic, task, batch):
    """The bytes of all that a training step's forward pass keeps, apart from the weights."""
    task, storages = copy.deepcopy(task), {}

    def note(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        _alive = task.training_step(batch, Context(split_sequence=split_sequence))
    weights = {weight.untyped_storage().data_ptr() for weight in task.parameters()}
    return sum(size for address, size in storages.items() if address not in weights)


@pytest.fixture(scope="module")
def most_kept():
    job = job_of("+experiment=lm/quick", "task.length=512", "task.eval_lengths=[]")
    batch = job.items("train")[torch.arange(2)]
    return cache(lambda parallelism: max(on_threads(parallelism, kept_for_backward, job.task, batch)))


@pytest.mark.parametrize(
    "parallelism",
    [StarTrail(ranks=2), StarTrail(ranks=4, team_size=2), StarTrail(ranks=8, team_size=2), Ulysses(ranks=2)],
    ids=repr,
)
def test_the_whole_models_activations_fall_with_the_ranks(most_kept, parallelism):
    assert most_kept(parallelism) * parallelism.ranks / most_kept(StarTrail(ranks=1)) == pytest.approx(1, abs=0.15)
