import pytest
import torch

from lcx.attention.mamba import Mamba
from lcx.training.optimizer import OptimizerSettings
from lcx.training.sampling import Epochs


def settings(**changes):
    return OptimizerSettings(
        **{"lr": 1.0, "weight_decay": 0.1, "betas": (0.9, 0.99), "schedule": "cosine", "warmup": 0} | changes
    )


def test_cosine_equals_torchs_scheduler():
    optimizer = torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))], lr=1.0)
    peer = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 20)
    for step in range(20):
        assert settings().rate_at(step, 20) == pytest.approx(peer.get_last_lr()[0])
        optimizer.step()
        peer.step()


@pytest.mark.parametrize("warmup", [4, 0.5])
def test_warmup_is_in_steps_or_a_share(warmup):
    rates = [settings(schedule="linear", warmup=warmup).rate_at(step, 8) for step in range(8)]
    assert rates == [0.25, 0.5, 0.75, 1, 1, 0.75, 0.5, 0.25]


def test_biases_and_mambas_decay_rates_are_not_decayed():
    mamba = Mamba(dim=4)
    _, exempt = settings().build(mamba).param_groups
    names = {
        name for name, parameter in mamba.named_parameters() if any(parameter is other for other in exempt["params"])
    }
    assert (names, exempt["weight_decay"]) == ({"A_log", "D", "conv.bias", "delta_proj.bias"}, 0)


def test_an_epoch_holds_every_item_once_in_a_fresh_order():
    epochs = Epochs(items=23, batch_size=5, accumulate=2, limit=None, seed=0)
    first, second = (torch.cat(epochs.remaining(step, 99)).tolist() for step in (0, 3))
    assert (epochs.batches, epochs.steps) == (5, 3)
    assert sorted(first) == sorted(second) == list(range(23))
    assert first != second
    assert torch.cat(epochs.remaining(4, 5)).tolist() == second[10:20]


@pytest.mark.parametrize(("limit", "batches"), [(3, 3), (1, 1), (99, 10), (0.5, 5), (1.0, 10)])
def test_the_limit_is_a_count_or_a_share(limit, batches):
    assert len(Epochs(items=100, batch_size=10, accumulate=1, limit=limit, seed=0).remaining(0, 99)) == batches
