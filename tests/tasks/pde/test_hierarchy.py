"""Frame n is the constant n here, so that every input and target can be read off."""

import itertools

import pytest
import torch

from lcx.core.mixer import Context
from lcx.models.emulator.base import ConditionedEmulator, Emulator
from lcx.models.unet.grids import pool
from lcx.tasks.pde import hierarchy
from lcx.tasks.pde.conditions import Conditions
from tests.helpers import job_of


def frames(*numbers):
    return torch.tensor(numbers, dtype=torch.float32).view(1, -1, 1, 1, 1).expand(-1, -1, 1, 16, 16)


class Oracle(Emulator):
    """It knows the future, but only from what it is given, and it notes what that was."""

    def __init__(self, ratios, history=1):
        super().__init__()
        self.ratios, self.history, self.calls = ratios, history, []
        self.offsets = torch.nn.Parameter(torch.zeros(len(ratios) + 1))

    def forward(self, past, drafts, mode, ctx):
        mode = int(mode)
        self.calls.append((mode, past.mean((0, 2, 3, 4)).tolist(), [float(draft.mean()) for draft in drafts]))
        levels = [past[:, -1], *drafts]
        assert [level.shape[-1] for level in levels] == [16 // ratio for ratio in (1, *self.ratios)]
        if mode == len(drafts):
            return [level + 1 + offset for level, offset in zip(levels, self.offsets, strict=True)]
        wanted = levels[mode].mean() + 1
        return [
            0 * level + (wanted if index == mode + 1 else -50) + self.offsets[index]
            for index, level in enumerate(levels)
        ]


@pytest.mark.parametrize(
    ("mode", "drafts", "taught"), [(0, [0, 0], [0, 1, 0]), (1, [11, 0], [0, 0, 1]), (2, [11, 12], [2, 1, 1])]
)
def test_each_mode_has_the_papers_inputs_targets_and_weights(mode, drafts, taught):
    model, clip = Oracle([2, 8]), frames(10, 11, 12, 13)
    assert hierarchy.loss(model, clip, torch.tensor([mode]), Context()) == 0
    assert model.calls == [(mode, [10], drafts)]

    model.offsets.data += 3
    (loss := hierarchy.loss(model, clip, torch.tensor([mode]), Context())).backward()
    assert (loss.item(), model.offsets.grad.tolist()) == (
        (9 + 3) * sum(taught),
        [(2 * 3 + 1) * weight for weight in taught],
    )


@pytest.mark.parametrize("ratios", [[], [4], [2, 8], [1, 2, 4, 16]])
@pytest.mark.parametrize("history", [1, 2])
def test_a_perfect_model_rolls_out_exactly_with_one_more_pass_a_level(ratios, history):
    model = Oracle(ratios, history)
    with torch.no_grad():
        rollout = list(itertools.islice(hierarchy.roll_out(model, frames(*range(11 - history, 11))), 6))
    assert torch.equal(torch.stack(rollout, 1), frames(*range(11, 17)))
    assert len(model.calls) == 6 + len(ratios)
    assert model.calls[-1][1:] == (list(range(16 - history, 16)), list(range(16, 16 + len(ratios))))


def test_pushforward_trains_on_its_own_output_with_no_gradient_through_it():
    model = Oracle([])
    model.offsets.data += 3
    (loss := hierarchy.loss(model, frames(10, 11, 12), torch.tensor([0]), Context())).backward()
    assert [call[1] for call in model.calls] == [[10], [14]]
    assert (loss.item(), model.offsets.grad.item()) == (2 * (36 + 6), 2 * (2 * 6 + 1))


def test_modes_come_in_their_shares():
    torch.manual_seed(0)
    assert (hierarchy.draw_modes(100_000, 2, 0.075).bincount() / 1e5).tolist() == pytest.approx(
        [0.075, 0.075, 0.85], abs=0.005
    )


@pytest.mark.parametrize("shape", [(2, 3, 64), (2, 3, 64, 32)])
def test_pooling_composes_and_keeps_the_mean(shape):
    x = torch.randn(shape, dtype=torch.float64)
    torch.testing.assert_close(pool(pool(x, 8), 4), pool(x, 32))
    torch.testing.assert_close(pool(x, 8).mean(), x.mean())


@pytest.mark.parametrize(
    "typed", ["model=unet", "model.modes=2", "model=fno", "model=fno model.modes=2", "model=spectral"]
)
def test_a_shifted_periodic_field_gives_a_shifted_step(typed):
    model = job_of("+experiment=pde/tiny", "trainer.precision=64-true", *typed.split()).task.model.eval()
    past = torch.randn(2, 1, 1, 8, 8, dtype=torch.float64)
    plain, shifted = (next(hierarchy.roll_out(model, each)) for each in (past, past.roll((4, -4), (3, 4))))
    torch.testing.assert_close(shifted, plain.roll((4, -4), (2, 3)))
    assert not torch.allclose(plain, past[:, 0])


def test_every_weight_learns_and_every_draft_reaches_the_field():
    job = job_of("+experiment=pde/tiny", "model.levels=4", "model.draft_blocks=1", "task.start_up=0.2")
    torch.manual_seed(0)
    job.task.training_step(job.data.items("train")[torch.arange(30)], Context()).backward()
    assert [name for name, weight in job.task.model.named_parameters() if not weight.grad.any()] == []

    drafts = [torch.randn(1, 1, size, size, requires_grad=True) for size in (4, 2, 1)]
    job.task.model(torch.randn(1, 1, 1, 8, 8), drafts, torch.tensor([3]), Context())[0].square().sum().backward()
    assert all(draft.grad.any() for draft in drafts)


def masked(*steps):
    """The conditions of some steps, each with its number as a parameter, and the first four rows masked."""
    mask = (torch.arange(16) < 4).view(1, 1, 16, 1).expand(-1, -1, -1, 16)
    return (Conditions(torch.empty(1, 0, 16, 16), torch.tensor([[float(step)]]), mask) for step in steps)


class Forced(ConditionedEmulator):
    """It adds the step's parameter to each level."""

    def __init__(self, ratios=()):
        super().__init__()
        self.ratios = ratios

    def forward(self, past, drafts, mode, ctx, given=None):
        return [pool(past[:, -1], ratio) + given.parameters for ratio in (1, *self.ratios)]


@pytest.mark.parametrize("ratios", [[], [2, 8]])
def test_each_step_has_its_own_conditions_and_masked_cells_stay(ratios):
    rollout = torch.stack(list(hierarchy.roll_out(Forced(ratios), frames(10), masked(1, 2, 4))), dim=1)
    assert torch.equal(rollout[..., 4:, :], frames(11, 13, 17)[..., 4:, :])
    assert torch.equal(rollout[..., :4, :], frames(10, 10, 10)[..., :4, :])


def test_masked_cells_are_out_of_the_loss():
    clip = frames(10, 11, 15).clone()
    clip[..., :4, :] = 99
    assert hierarchy.loss(Forced(), clip, torch.tensor([0]), Context(), masked(1, 2)) == 2 * (4 + 2)
    with_a_draft = hierarchy.loss(Forced([4]), clip, torch.tensor([1]), Context(), masked(1))
    assert with_a_draft == 16 + 4


def test_a_conserved_channel_keeps_the_mean_of_its_free_cells():
    past = torch.randn(1, 1, 1, 16, 16)
    *_, last = hierarchy.roll_out(Forced(), past, masked(1, 2), conserved=torch.tensor([True]))
    torch.testing.assert_close(last, past[:, 0])


def test_a_drafts_error_stands_beside_that_of_the_pooled_field_for_the_same_frame():
    model = Oracle([2, 8]).requires_grad_(False)
    model.offsets.data = torch.tensor([1.0, 3.0, 0.0])
    errors = hierarchy.draft_errors(model, frames(10), frames(11, 12, 13).unbind(1), hierarchy.NOTHING_GIVEN)
    # The field gains 1 a step. The first draft gains 3 at start-up, which the second inherits, and 3 in the step.
    assert errors[..., 0].tolist() == [[6**2, 2**2], [3**2, 3**2]]
