"""What `auto` runs on a GPU, and that the paths in plain PyTorch keep a GPU's rules."""

import shutil

import pytest
import torch
from torch.nn.attention import SDPBackend

import lcx
from lcx.kernels import selfcheck, tuning
from lcx.kernels.attention import attention_output, sdpa
from lcx.kernels.backend import backends_used, use_backend
from lcx.kernels.decode import decode
from lcx.records.folder import RunFolder
from tests.gpu.simulated import counting
from tests.kernels.test_operators import OPERATORS, everything, with_gradient

CUDA = torch.device("cuda")


def test_on_a_t4_every_operator_runs_in_chunks_and_never_waits(t4):
    x = torch.randn(1, 2, 70, 8, dtype=torch.float64)
    on_gpu = x.to(CUDA)
    with use_backend("auto"), counting() as counts:
        results = with_gradient(everything, on_gpu)
        assert backends_used() == {operator: ["chunked"] for operator in OPERATORS}
    assert not counts.waits
    with use_backend("reference"):
        torch.testing.assert_close(results, with_gradient(everything, x), check_device=False)


def test_decoding_runs_of_slots_in_chunks_waits_once(t4):
    q, pool = torch.randn(1, 2, 1, 8, device=CUDA), torch.randn(30, 8, device=CUDA)
    starts, lengths = torch.tensor([[[0, 20]], [[20, 10]]], device=CUDA)
    with counting() as counts:
        decode(q, pool, pool, causal=True, starts=starts, lengths=lengths)
    assert counts.waits.total() == 1


@pytest.mark.parametrize("backend", ["chunked", "sdpa"])
def test_the_doctors_cases_pass(backend):
    verdicts = [selfcheck.judge(case, backend, CUDA) for case in selfcheck.cases(torch.float32, backend)]
    assert [verdict.detail for verdict in verdicts if not verdict.passed] == []


@pytest.mark.parametrize(("deterministic", "fastest"), [(False, "sdpa_cudnn"), (True, "sdpa_efficient")])
def test_a_choice_once_made_costs_no_wait_and_determinism_keeps_cudnn_out_of_training(
    t4, monkeypatch, tmp_path, deterministic, fastest
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(sdpa, "KERNELS", dict.fromkeys(sdpa.KERNELS, SDPBackend.MATH))  # the simulation has no other
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: deterministic)
    monkeypatch.setattr(sdpa, "only_warns_of_nondeterminism", lambda: False)
    seconds = {"sdpa_cudnn": 1, "sdpa_efficient": 2, "sdpa_flash": 3, "chunked": 4}
    q, k = (torch.randn(2, heads, 30, 8, device=CUDA, dtype=torch.float16, requires_grad=True) for heads in (4, 2))
    with use_backend("auto"), tuning.timed_by(lambda name, _: seconds[name]):
        attention_output(q, k, k, causal=True, window=9)
        with counting() as counts:
            attention_output(q, k, k, causal=True, window=9).sum().backward()
        assert backends_used() == {"attention": [fastest]}
    assert not counts.waits


def test_a_run_records_its_choice_and_resumes_with_it_when_the_cache_is_gone(t4, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(sdpa, "KERNELS", dict.fromkeys(sdpa.KERNELS, SDPBackend.MATH))
    with tuning.timed_by(lambda name, _: 1 if name == "sdpa_efficient" else 2):
        first = lcx.launch("lm/tiny", ["trainer.max_steps=2", "trainer.precision=32-true"])
    shutil.rmtree(tuning.cache_folder())
    with tuning.timed_by(lambda name, _: 1 if name == "chunked" else 2):
        assert cli("resume", first.run_dir, "trainer.max_steps=4").status == 0
    resumed = RunFolder(first.run_dir).read_result()
    assert "sdpa_efficient" in first.backends["attention"]
    assert resumed.metrics["cost/steps"] == 4
    assert resumed.backends == first.backends
