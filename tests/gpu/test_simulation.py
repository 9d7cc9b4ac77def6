"""Controls: the simulation rejects what a GPU rejects, accepts what it accepts, and counts what it should."""

import pytest
import torch
from torch.nn import functional as F

from lcx.kernels.attention import attention
from tests.gpu.simulated import counting, uncounted


def cross_entropy_under_autocast(gpu, cpu):
    with torch.autocast("cuda", torch.bfloat16):
        F.binary_cross_entropy(gpu, gpu)


WRONG = {
    "add": lambda gpu, cpu: gpu + cpu,
    "cat": lambda gpu, cpu: torch.cat([gpu, cpu]),
    "numpy": lambda gpu, cpu: gpu.numpy(),
    "device index into a host tensor": lambda gpu, cpu: cpu[gpu.long()],
    "host generator": lambda gpu, cpu: torch.randn(3, device="cuda", generator=torch.Generator()),
    "device generator": lambda gpu, cpu: torch.randn(3, generator=torch.Generator("cuda")),
    "host weights": lambda gpu, cpu: torch.nn.Linear(3, 3)(gpu),
    "integer product": lambda gpu, cpu: gpu.long()[None] @ gpu.long()[:, None],
    "device scalar into a host tensor": lambda gpu, cpu: cpu.add_(gpu.sum()),
    "index_select": lambda gpu, cpu: gpu.index_select(0, cpu.long()),
    "where": lambda gpu, cpu: gpu.where(cpu > 0, 0),
    "unsafe under autocast": cross_entropy_under_autocast,
}
RIGHT = {  # and how often the host waits
    "add": (lambda gpu, cpu: gpu + gpu, 0),
    "host scalar": (lambda gpu, cpu: gpu * cpu.sum(), 0),
    "device generator": (lambda gpu, cpu: torch.randn(3, device="cuda", generator=torch.Generator("cuda")), 0),
    "pinned upload": (lambda gpu, cpu: cpu.pin_memory().to("cuda", non_blocking=True), 0),
    "upload": (lambda gpu, cpu: cpu.cuda(), 1),
    "literal": (lambda gpu, cpu: torch.tensor([1, 2], device="cuda"), 1),
    "host index": (lambda gpu, cpu: gpu[cpu.long()], 1),
    "mask": (lambda gpu, cpu: gpu[gpu > 0], 1),
    "item": (lambda gpu, cpu: gpu.sum().item(), 1),
    "download": (lambda gpu, cpu: gpu.cpu(), 1),
    "synchronize": (lambda gpu, cpu: torch.cuda.synchronize(), 1),
}


@pytest.fixture
def tensors():
    return torch.ones(3, device="cuda"), torch.ones(3)


@pytest.mark.parametrize("name", WRONG)
def test_a_mistake_is_rejected(name, tensors):
    with pytest.raises((RuntimeError, TypeError), match=r"(?i)cuda|cpu|device|autocast"):
        WRONG[name](*tensors)


@pytest.mark.parametrize("name", RIGHT)
def test_correct_code_runs_and_its_waits_are_counted(name, tensors):
    work, waits = RIGHT[name]
    with counting() as counts:
        work(*tensors)
    assert counts.waits.total() == waits


def test_launches_are_counted_by_name_and_views_are_free(tensors):
    gpu, cpu = tensors
    with counting() as outer:
        gpu[None].exp()
        cpu.exp()
        with counting() as inner:
            gpu.sin()
            with uncounted():
                gpu.cos()
    assert outer.kernels == {"exp": 1, "sin": 1}
    assert inner.launches == 1


def test_the_stand_in_for_triton_gives_the_references_numbers(triton_launches):
    results = []
    for device, backend in (("cpu", "reference"), ("cuda", "triton")):
        q = torch.randn(1, 2, 40, 16, generator=torch.Generator().manual_seed(0)).to(device).requires_grad_()
        out, _ = attention(q, q, q, causal=True, backend=backend)
        results.append([out.cpu(), torch.autograd.grad(out.square().sum(), q)[0].cpu()])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
    assert triton_launches
