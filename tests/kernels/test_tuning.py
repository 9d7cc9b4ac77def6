import shutil
import time

import pytest
import torch

from lcx.kernels import tuning
from lcx.kernels.compile_time import work_clock
from lcx.kernels.peak_memory import peak_device_bytes, reset_device_peak
from lcx.kernels.tuning import bucket, fastest, timed_by


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def choose(seconds, key=("case",), check=None, **candidates):
    """What a new process would choose, if the candidates took these times."""
    with timed_by(lambda name, _: seconds[name]):
        return fastest(key, {name: candidates.get(name, list) for name in seconds}, check)


def fail():
    raise RuntimeError("no kernel image")


def test_without_a_gpu_the_first_is_returned_and_nothing_runs(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    calls = []
    assert fastest((), {"a": lambda: calls.append("a"), "b": lambda: calls.append("b")}) == "a"
    assert not calls


@pytest.mark.parametrize(
    ("seconds", "winner"), [({"a": 3, "b": 1, "c": 2}, "b"), ({"a": 1, "b": 1}, "a"), ({"a": 1, "b": 0.99}, "a")]
)
def test_the_fastest_wins_and_the_first_wins_ties(seconds, winner):
    assert choose(seconds) == winner


def test_a_candidate_that_raises_or_fails_its_check_is_dropped():
    assert choose({"a": 1, "b": 2, "c": 4, "d": 3}, check=lambda name: name != "b", a=fail) == "d"


def test_if_all_are_dropped_the_first_is_returned_and_not_stored():
    assert choose({"a": 2, "b": 1}, a=fail, b=fail) == "a"
    assert choose({"a": 2, "b": 1}) == "b"


def test_a_choice_made_while_memory_was_short_is_not_stored():
    def exhaust():
        raise torch.OutOfMemoryError

    assert choose({"a": 2, "b": 1}, b=exhaust) == "a"
    assert choose({"a": 2, "b": 1}) == "b"


def test_a_choice_is_kept_for_its_key_and_its_setting(monkeypatch):
    assert choose({"a": 2, "b": 1}) == "b"
    assert choose({"a": 1, "b": 2}) == "b"
    assert choose({"a": 1, "b": 2}, key=("other",)) == "a"
    with monkeypatch.context() as patch:
        patch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: False)
        assert choose({"a": 1, "b": 2}) == "a"
    monkeypatch.setattr(tuning, "_software", lambda: "a newer torch")
    assert choose({"a": 1, "b": 2}) == "a"


@pytest.mark.parametrize("damage", [b"", b'{"choi', b"\xff\xfe", b"[]", b'{"choice": "gone"}', b'{"choice": []}'])
def test_a_damaged_file_is_measured_again_and_mended(damage):
    choose({"a": 1, "b": 2})
    (path,) = tuning.cache_folder().iterdir()
    path.write_bytes(damage)
    assert choose({"a": 2, "b": 1}) == "b"
    assert choose({"a": 1, "b": 2}) == "b"


def test_with_a_cache_that_cannot_be_written_a_process_times_once(tmp_path):
    (tmp_path / "lcx").write_text("a file in the folder's place")
    timed = []
    with timed_by(lambda name, _: timed.append(name) or {"a": 2, "b": 1}[name]):
        assert [fastest((), {"a": list, "b": list}) for _ in range(3)] == ["b"] * 3
    assert timed == ["a", "b"]


def test_a_rank_that_finishes_timing_second_takes_the_choice_of_the_first():
    assert choose({"a": 1, "b": 2}, a=lambda: choose({"a": 2, "b": 1})) == "b"


def test_timing_is_not_charged_as_work_and_draws_no_random_numbers():
    choose({"a": 1, "b": 2}, key=("imports",))
    state = torch.get_rng_state()
    began = work_clock()
    choose({"a": 1, "b": 2}, a=lambda: time.sleep(0.3), b=lambda: torch.rand(3))
    assert work_clock() - began < 0.3
    assert torch.equal(torch.get_rng_state(), state)


def test_the_real_timer_reports_the_time_of_one_call(monkeypatch):
    calls = []
    monkeypatch.setattr(time, "perf_counter", lambda: len(calls) * 1e-3)
    assert tuning._wall_seconds("a", lambda: calls.append(0)) == pytest.approx(1e-3)


def test_buckets_are_powers_of_two():
    assert [bucket(size) for size in (0, 1, 2, 3, 1024, 1025)] == [1, 1, 2, 4, 1024, 2048]


def test_a_run_keeps_its_choices_when_the_cache_is_lost(tmp_path):
    def in_run(seconds):
        with tuning.choices_kept_in(tmp_path / "run"):
            return choose(seconds)

    choose({"a": 2, "b": 1})
    assert in_run({"a": 1, "b": 2}) == "b"
    shutil.rmtree(tuning.cache_folder())
    assert choose({"a": 1, "b": 2}) == "a"
    assert in_run({"a": 1, "b": 2}) == "b"


def test_the_memory_that_timing_takes_is_not_in_the_peak(monkeypatch):
    peaks = [5]
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(tuning, "_on_real_gpu", lambda: False)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda: max(peaks, default=0))
    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", peaks.clear)
    choose({"a": 1, "b": 2}, a=lambda: peaks.append(99), b=lambda: choose({"c": 1, "d": 2}, key=("inner",)))
    assert peak_device_bytes() == 5
    reset_device_peak()
    assert peak_device_bytes() == 0
