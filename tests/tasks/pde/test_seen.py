"""Frames that a run or its forerunners were trained or selected on are never tested, whichever file holds them."""

from dataclasses import asdict, replace
from pathlib import Path

import h5py
import numpy as np
import pytest

import lcx
from lcx.core.errors import UserError
from lcx.run.job import Job
from lcx.run.status import unwatched
from lcx.tasks.pde import seen
from tests.helpers import config_of

VALUES = np.random.default_rng(0).normal(size=(10, 40, 8)).astype(np.float32)
WHOLE = "data.split=[0,0,1]"
REFUSAL = "trained or selected on"


def job(*typed, after=None):
    """With `after`, it works with the weights of that spec, as evaluate, resume and init_from do."""
    config = config_of("+experiment=pde/tiny", "model=persistence", *typed)
    return Job.build(config, unwatched, after and asdict(after))


def stored(values, name="u.npy"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    np.save(name, values)
    return ["data=fields", f"data.path={name}", "data.axes=btx"]


COPIES = {
    "without its first frames": VALUES[:3, 5:],
    "every third frame": VALUES[:3, ::3],
    "backwards, in doubles": VALUES[8:9, ::-1].astype(float),
    "after new frames": np.concatenate([VALUES[9:], VALUES[:1]], axis=1),
}


@pytest.mark.parametrize("most_hashes", [seen.MOST_HASHES, 100])
@pytest.mark.parametrize("copy", COPIES)
def test_a_copy_of_seen_frames_is_refused(copy, most_hashes, monkeypatch):
    monkeypatch.setattr(seen, "MOST_HASHES", most_hashes)
    learned = job(*stored(VALUES)).data.spec
    assert len(seen.decoded(learned.seen_frames)) <= most_hashes
    assert len(job(*stored(VALUES[9:, 5:], "new.npy"), WHOLE, after=learned).data.tested) == 1
    with pytest.raises(UserError, match=REFUSAL):
        job(*stored(COPIES[copy], "copy.npy"), WHOLE, after=learned)


def test_the_unseen_end_of_one_trajectory_may_be_tested_and_no_more():
    learned = job(*stored(VALUES[:1])).data.spec
    assert len(job(*stored(VALUES[:1, 36:], "end.npy"), WHOLE, after=learned).data.tested) == 1
    with pytest.raises(UserError, match=REFUSAL):
        job(*stored(VALUES[:1, 30:], "more.npy"), WHOLE, after=learned)


def test_trajectories_that_start_and_end_alike_are_not_copies():
    values = VALUES.copy()
    values[:, :3], values[:, -3:] = 0, VALUES[0, 0]
    learned = job(*stored(values[:5])).data.spec
    assert len(job(*stored(values[5:], "new.npy"), WHOLE, after=learned).data.tested) == 5


def test_what_a_forerunner_saw_stays_seen(cli):
    def train(values, name, *typed):
        typed = (*stored(values, f"{name}.npy"), "model=persistence", "stages=[fit,validate]", *typed)
        lcx.launch("pde/tiny", [*typed, f"output_dir={name}"])

    train(VALUES[:1], "first")
    train(VALUES[:4, :10], "second", "init_from=first")  # which sees less of the same trajectory
    train(VALUES[4:], "third", "init_from=second")
    assert REFUSAL in cli("evaluate", "third", "data.path=first.npy", "data.split=[10,10,20]").err


def test_a_file_that_moves_from_training_to_the_test_is_refused():
    for index, folder in enumerate(["train", "train", "valid", "test"]):
        stored(VALUES[index : index + 1], f"data/{folder}/{index}.npy")
    typed = ["data=fields", "data.path=data", "data.axes=btx"]
    before = job(*typed).data
    Path("data/valid/2.npy").rename("data/test/2.npy")
    Path("data/train/1.npy").rename("data/valid/1.npy")
    assert job(*typed).data.fingerprint == before.fingerprint
    with pytest.raises(UserError, match=REFUSAL):
        job(*typed, after=before.spec)


def test_a_copy_within_the_data_is_left_out_of_the_test():
    typed = stored(VALUES[[0, 1, 2, 0, 3]])
    data = job(*typed, "data.split=[2,1,2]").data
    assert {index for bundle in data.items("test").bundles for index, _ in bundle.places} == {4}
    assert "1 left out of the test for repeating" in data.summary
    with pytest.raises(UserError, match="Every trajectory of the test repeats"):
        job(*typed, "data.split=[2,1,1]")


@pytest.mark.parametrize(
    "typed", ["data.spin_up=1.3", "data.spacing=0.2", "data.dt=0.025", "data.grid=16 data.coarsen=2"]
)
def test_a_generated_flow_is_known_however_it_is_sampled(typed):
    learned = job().data.spec
    with pytest.raises(UserError, match=REFUSAL):
        job(*typed.split(), WHOLE, after=learned)
    for new in ("data.flow_seed=1", "data.spin_up=3"):
        assert len(job(*typed.split(), new, WHOLE, after=learned).data.tested) == 5


def test_a_run_of_the_first_revision_keeps_its_boundary_its_units_and_its_guard():
    numbers = (100 * VALUES).astype(np.int16)
    for name, values in (("packed.h5", numbers), ("other.h5", -numbers)):
        with h5py.File(name, "w") as file:
            file.create_dataset("u", data=values).attrs["scale_factor"] = 0.01
    plain = job(*stored(numbers)).data
    marks = {seen.second_frame_mark(member): 40 for member in plain.trajectories.members[:9]}
    old = replace(plain.spec, periodic=True, seen=marks, seen_frames="", revision=1)

    typed = ["data=fields", "data.axes=btx", "data.path=packed.h5"]
    again = job(*typed, after=old).data
    assert (again.fingerprint, again.spec.periodic) == (plain.fingerprint, True)
    assert not any(job(*typed, after=replace(old, periodic=False)).data.spec.padded_axes)
    with pytest.raises(UserError, match=REFUSAL):
        job(*typed, "data.split=[5,1,4]", after=old)
    with pytest.raises(UserError, match="is packed with scale_factor"):
        job(*typed, "data.path=other.h5", after=old)


def test_a_run_of_the_first_revision_keeps_a_test_that_holds_a_copy(caplog):
    plain = job(*stored(VALUES[:3])).data
    marks = {seen.second_frame_mark(member): 40 for member in plain.trajectories.members[:2]}
    old = replace(plain.spec, seen=marks, seen_frames="", revision=1)
    data = job(*stored(VALUES[[0, 1, 0]], "copy.npy"), after=old).data
    assert (len(data.tested), "repeat frames that this run saw" in caplog.text) == (1, True)
    with pytest.raises(UserError, match=REFUSAL):
        data.require_like(old, same_data=False)
