import itertools
import math
from pathlib import Path

import h5py
import numpy as np
import pooch
import pytest
import torch
from PIL import Image
from torch.multiprocessing.reductions import StorageWeakRef

import lcx
from lcx.core.errors import UserError
from lcx.core.mixer import Context
from lcx.models.emulator.base import Persistence
from lcx.records.folder import RunFolder
from lcx.tasks.pde import hierarchy
from lcx.tasks.pde.items import RolloutBatch
from lcx.tasks.pde.splits import Segment, divide
from lcx.training.ema import MovingAverage
from tests.helpers import job_of, load, scores, slow
from tests.kernels.paths import require_triton

TINY = "+experiment=pde/tiny"
UNTESTED = "stages=[fit,validate]"


def waves(count=6, frames=20, speed=0.1, path="waves.npy", first=0):
    """A wave of variance 2 about 5, which moves by `speed` radians a frame."""
    starts = 2**0.5 * np.arange(first, first + count)  # so that no two trajectories share a frame
    phase = starts[:, None, None] + speed * np.arange(frames)[:, None] + np.arange(16) * np.pi / 8
    np.save(path, 5 + 2 * np.sin(phase))
    return ["data=fields", f"data.path={path}", "data.axes=btx"]


def launch(*typed):
    return lcx.launch("pde/tiny", typed)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return launch(f"output_dir={tmp_path_factory.mktemp('trained')}")


@pytest.mark.parametrize("stride", [1, 2])
def test_persistence_on_a_moving_wave_has_its_closed_form(stride):
    result = launch(*waves(frames=40), "model=persistence", "task.horizon=12", f"data.frame_stride={stride}")
    errors = [2 - 2 * math.cos(0.1 * stride * lead) for lead in range(1, 13)]
    expected = {"mse_1": errors[0], "mse_10": errors[9], "mse_12": errors[11], "mse": np.mean(errors)}
    expected["correlation_time"] = math.floor(math.acos(0.8) / (0.1 * stride))
    for split in ("val", "test", "baseline"):
        assert {key: result.metrics[f"{split}/{key}"] for key in expected} == pytest.approx(expected, rel=1e-4)
    assert (result.metrics["test/spectrum_error"], result.metrics["test/long_motion"]) == pytest.approx(
        (0, 0), abs=1e-4
    )
    assert {path.name for path in (result.run_dir / "figures").iterdir()} == {
        *("snapshots.png", "error_by_lead.png", "spectra.png", "stability.png", "rollout.gif")
    }
    assert Image.open(result.run_dir / "figures/rollout.gif").n_frames == 12


def test_no_true_frame_after_the_first_reaches_a_rollout():
    job = job_of(TINY)
    starts = job.data.items("val").bundles[0]
    (index, present), *_ = starts.places

    def blind(trajectory, first, count):
        frames = starts.read(trajectory, first, count)
        return frames.where((torch.arange(first, first + count) == present).view(-1, 1, 1, 1), torch.nan)

    seen, unseen = (
        job.task.eval()._score(RolloutBatch([(index, present)], 1, read, starts.given, is_long=False), Context())
        for read in (starts.read, blind)
    )
    assert unseen.shown[2][0].isnan().all()
    assert all(torch.equal(seen.shown[lead][1], unseen.shown[lead][1]) for lead in (1, 2))


@pytest.mark.parametrize(
    ("factor", "blown_up", "stable_steps"), [(1.0, 0, 250), (1.001, 0, 100), (1e30, 1, 0), (math.nan, 1, 0)]
)
def test_a_rollout_that_drifts_or_blows_up_is_a_result(cli, monkeypatch, factor, blown_up, stable_steps):
    monkeypatch.setattr(Persistence, "forward", lambda self, past, *_: [factor * past[:, -1]])
    # Energies are 1 +- 0.07 of their mean, so the band is 1 +- 0.35. A factor of 1.001 gives 1.22 and then 1.49.
    amplitude = np.sqrt(1 + 0.07 * np.array([1, -1, 1, -1, 0, 0]))[:, None, None]
    np.save("still.npy", amplitude * np.sin(np.arange(16) * np.pi / 8) * np.ones((8, 1)))
    typed = ["data=fields", "data.path=still.npy", "data.axes=btx", "model=persistence", "task.long_steps=250"]
    metrics = (result := launch(*typed)).metrics
    assert [metrics[f"test/{key}"] for key in ("blown_up", "stable_steps", "stable")] == [
        blown_up,
        stable_steps,
        factor == 1,
    ]
    assert (metrics["test/mse"] == 100) == bool(blown_up)
    outcome = cli("predict", result.run_dir, "--output", "out.npy")
    assert (outcome.status, "blew up" in outcome.err, np.isnan(np.load("out.npy")).all()) == (0, blown_up, blown_up)


def test_an_exact_model_of_a_decay_is_not_faulted_for_outliving_the_data(monkeypatch):
    monkeypatch.setattr(Persistence, "forward", lambda self, past, *_: [0.9 * past[:, -1]])
    waves(speed=0)
    np.save("decay.npy", (np.load("waves.npy") - 5) * 0.9 ** np.arange(20)[:, None])
    metrics = launch("data=fields", "data.path=decay.npy", "data.axes=btx", "model=persistence").metrics
    assert (metrics["test/mse"], metrics["test/stable"]) == pytest.approx((0, 1), abs=1e-9)
    assert [name for name in metrics if "long_" in name] == ["test/long_drift/field"]


def test_a_long_rollout_holds_no_frames():
    job, states, most_alive = job_of(TINY, "task.long_steps=40"), [], 0

    def note(module, arguments):
        nonlocal most_alive
        states.append(StorageWeakRef(arguments[0].untyped_storage()))
        most_alive = max(most_alive, sum(not state.expired() for state in states))

    job.task.average.module.register_forward_pre_hook(note)
    kept = job.task.eval()._score(job.data.items("test").bundles[-1], Context())
    assert (kept.averages.count, most_alive <= 4) == (40, True)


@pytest.mark.parametrize(
    "typed",
    [
        "model=spectral model.layers=1 model.history=2 optimizer.lr=0.005",
        "model.levels=1 task.pushforward=2",
        slow("model.levels=2 model.draft_blocks=1 model.residual=false data.periodic=false"),
        slow("model.levels=3 trainer.activation_checkpointing=true"),
        "model=fno model.history=2",
    ],
)
def test_each_method_learns_a_moving_wave(typed):
    training = [
        "trainer.max_epochs=1",
        "trainer.limit_train_batches=70",
        "optimizer.lr=0.02",
        "task.horizon=1",
        UNTESTED,
    ]
    size = ["model.widths=[8]", "model.layers=1", "model.dropout=0"] * ("model=" not in typed)
    metrics = launch(*waves(count=20, speed=0.5), *training, *size, *typed.split()).metrics
    assert metrics["val/mse_1"] < (2 - 2 * math.cos(0.5)) / 3


def test_half_precision_trains():
    for model in ("spectral", "unet", "fno"):
        assert (
            launch(f"model={model}", "trainer.precision=bf16-mixed", "trainer.max_steps=2", UNTESTED).status
            == "finished"
        )


def test_the_moving_average_is_the_weighted_mean_and_is_what_is_scored(trained):
    model = torch.nn.Linear(1, 1)
    average, expected = MovingAverage(model, 0.5), 0.0
    for step in range(30):
        model.bias.data.fill_(step)
        average.update_parameters(model)
        expected += (1 - min(0.5, (1 + step) / (10 + step))) * (step - expected)
    assert average.module.bias.item() == pytest.approx(expected)
    assert load(trained.run_dir)["state_dict"]["average.n_averaged"] == trained.metrics["cost/steps"]
    assert launch("task.ema=0", UNTESTED).metrics["val/mse"] != trained.metrics["val/mse"]


def test_splits_never_share_a_frame():
    assert divide([5] * 10, [0.8, 0.1, 0.1])["val"] == [Segment(8, 0, 5)]
    assert divide([5] * 10, [2, 3, 1])["test"] == [Segment(5, 0, 5)]
    assert list(itertools.chain(*divide([100], [0.8, 0.1, 0.1]).values())) == [(0, 0, 80), (0, 80, 90), (0, 90, 100)]


def test_clips_and_the_scale_stay_inside_the_training_frames():
    np.save("one.npy", np.arange(100.0)[:, None] * np.ones(16))
    data = job_of(TINY, "data=fields", "data.path=one.npy", "data.frame_stride=2").data
    assert data.spec.mean == [39.5]
    train = data.items("train")
    clips = data.spec.unscaled(train[torch.arange(len(train))].frames(1, 3))[:, :, 0, 0].round()
    assert (clips.min(), clips.max(), clips.diff().unique().tolist()) == (0, 79, [2])


def test_the_wells_own_splits_are_kept():
    for name, count in (("train", 4), ("valid", 2), ("test", 3)):
        Path(name).mkdir()
        waves(count, path=f"{name}/part.npy", first=10 * count)
    assert [
        len(part) for part in job_of(TINY, "data=fields", "data.path=.", "data.axes=btx").data.segments.values()
    ] == [4, 2, 3]


def test_generated_data_is_cached_by_its_settings_and_an_unstable_step_is_not(cli, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").absolute()))
    cache = Path(pooch.os_cache("lcx"), "turbulence")
    assert (cli("check", "+experiment=pde/jets").status, cache.exists()) == (0, False)
    outcome = cli(TINY, "data.dt=0.5", "data.spacing=0.5", "data.spin_up=10", "output_dir=run")
    assert (outcome.status, "data.dt=0.5 is unstable" in outcome.err) == (2, True)
    assert (list(cache.glob("*.npy")), Path("run").exists()) == ([], False)

    hashes = [
        job_of(TINY, typed).data.fingerprint for typed in ("seed=0", "seed=1", "data.frame_stride=2", "data.beta=1")
    ]
    assert (len(set(hashes[:3])), len(set(hashes)), len(list(cache.glob("*.npy")))) == (1, 2, 2)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("model.ratios=[4,2]", "each a multiple"),
        ("model.levels=5", "needs 4 model.ratios"),
        ("model.history=5", "Add data.history=5"),
        ("task.conserve=[heat]", r"Choose among \['vorticity'\]"),
        ("data.coarsen=3", r"data.crop=\[6, 6\]"),
        ("task.horizon=11", "need 13 frames"),
        ("task.pushforward=9", "clip needs 13 frames"),
        ("data.split=[0.5,0.1,0.1]", "add up to 1"),
        ("data.split=[5,1,1]", "does not fit the 5 trajectories"),
        ("data.spacing=0.12", "multiple of data.dt"),
    ],
)
def test_a_setting_that_does_not_fit_has_a_remedy(typed, message):
    with pytest.raises(UserError, match=message):
        job_of(TINY, *typed.split())


def test_predict_gives_the_scored_models_rollout_from_a_state_in_any_form(cli, trained):
    task = job_of(TINY).task
    task.load_state_dict(load(trained.run_dir, "best")["state_dict"])
    state = np.random.default_rng(0).normal(size=(8, 8)).astype(np.float32)
    frames = hierarchy.roll_out(task.eval().average.module, torch.from_numpy(state).view(1, 1, 1, 8, 8) / 4)
    expected = 4 * torch.stack(list(itertools.islice(frames, 5)), 1).numpy()
    for form in (state, state[None], state[..., None], np.stack([0 * state, state])[None, :, None]):
        np.save("state.npy", form)
        assert (
            cli("predict", trained.run_dir, "--input", "state.npy", "--output", "out.npy", "task.steps=5").status == 0
        )
        np.testing.assert_allclose(np.load("out.npy"), expected, atol=1e-6)

    assert cli("predict", trained.run_dir, "--input", "state.npy", "--output", "out.h5", "task.steps=5").status == 0
    with h5py.File("out.h5") as file:
        assert np.array_equal(file["rollout"], np.load("out.npy"))
    assert cli("predict", trained.run_dir, "--input", "out.h5", "--output", "on.npy").status == 0


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (np.zeros((9, 9)), "grid of [8, 8]"),
        (np.zeros((5, 8, 8)), "data.axes=bxy or data.axes=txy"),
        (np.full((8, 8), np.nan), "has nan"),
    ],
)
def test_a_wrong_state_is_named_and_nothing_is_written(cli, trained, state, message):
    np.save("state.npy", state)
    outcome = cli("predict", trained.run_dir, "--input", "state.npy", "--output", "out.npy")
    assert (outcome.status, message in outcome.err, Path("out.npy").exists()) == (2, True, False), outcome.err


def test_other_data_is_scored_on_the_learned_scale_and_seen_frames_are_refused(cli):
    run = launch(*waves(), "model=persistence", UNTESTED)
    np.save("double.npy", 2 * np.load("waves.npy"))
    assert cli("evaluate", run.run_dir, "data.path=double.npy", "stages=[validate]", "output_dir=double").status == 0
    assert scores(RunFolder("double").read_result())["val/mse"] == pytest.approx(4 * run.metrics["val/mse"], rel=1e-4)
    assert "trained or selected on" in cli("evaluate", run.run_dir, "data.split=[2,1,3]").err
    np.save("part.npy", np.load("waves.npy")[:4])
    assert "trained or selected on" in cli("evaluate", run.run_dir, "data.path=part.npy").err
    assert (
        "data.coarsen=1"
        in cli(
            "evaluate",
            launch(*waves(), "model=persistence", "data.crop=[8]", UNTESTED).run_dir,
            "data.crop=null",
            "data.coarsen=2",
        ).err
    )

    whole = ["data.path=double.npy", "data.split=[0,0,1]", "task.rollouts=1000", "task.together=1000"]
    assert cli("evaluate", run.run_dir, *whole, "output_dir=whole").status == 0
    assert RunFolder("whole").read_result().metrics["test/rollouts"] == 6 * (20 - 5)


def test_fewer_generated_trajectories_do_not_move_the_test_onto_trained_ones(cli, trained):
    assert "trained or selected on" in cli("evaluate", trained.run_dir, "data.count=3").err


def test_init_from_takes_the_weights_that_were_scored(trained):
    saved = load(trained.run_dir, "best")["state_dict"]
    for name, weight in job_of(TINY, f"init_from={trained.run_dir}").task.model.state_dict().items():
        assert torch.equal(weight, saved[f"average.module.{name}"])
    with pytest.raises(UserError, match="nothing to train on"):
        launch(f"init_from={trained.run_dir}", "data.flow_seed=1", "data.split=[0,0,1]")


def test_a_state_is_read_as_the_training_data_was(cli):
    values = np.random.default_rng(0).normal(size=(4, 6, 8, 8, 3)).astype(np.float32)
    np.savez("flow.npz", velocity=values[..., :2], pressure=values[..., 2:])
    typed = ["data=fields", "data.path=flow.npz", "data.fields=[velocity,pressure]", "data.axes=btyxc"]
    assert "2/1/1 trajectories of velocity_0, velocity_1, pressure" in cli("check", TINY, *typed).out
    run = launch(*typed, "model=persistence", UNTESTED).run_dir
    np.save("state.npy", values[-1, -1])
    np.save("first.npy", values[-1, -1].transpose(2, 0, 1))
    for source in ("flow.npz", "state.npy", "first.npy", "first.npy.h5"):
        assert cli("predict", run, "--input", source, "--output", f"{source}.h5").status == 0
        with h5py.File(f"{source}.h5") as file:
            np.testing.assert_allclose(file["rollout"][-1, -1], values[-1, -1].T, atol=1e-6)
    assert "must have an x" in cli("predict", run, "--input", "state.npy", "--output", "out.npy", "data.axes=qq").err


@pytest.mark.slow
def test_training_on_triton_follows_the_reference():
    def score(backend):
        return launch(
            f"backend={backend}", "trainer.max_steps=2", "task.rollouts=1", "data.batch_size=1", UNTESTED
        ).metrics["val/mse"]

    require_triton()
    assert score("triton") == pytest.approx(score("reference"), rel=1e-4)


@pytest.mark.parametrize(("frames", "steps"), [(12, 3), (5, 1), (4, 0)])
def test_pushforward_goes_as_far_as_the_trajectories_allow(frames, steps):
    assert job_of(TINY, *waves(frames=frames), "task.pushforward=auto").task.pushforward == steps
