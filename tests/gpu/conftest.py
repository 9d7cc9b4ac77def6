"""Every test here runs on the simulated GPU, or is skipped with the reason why there is none."""

from importlib.util import find_spec

import pytest

from tests.gpu.simulated import device


def pytest_runtest_setup():
    if device.absence:
        pytest.skip(device.absence)


@pytest.fixture(scope="package", autouse=True)
def _triton_has_a_stand_in():
    with pytest.MonkeyPatch.context() as patch:
        if find_spec("triton"):
            from tests.gpu.simulated import triton_standin

            triton_standin.install(patch)
        yield


@pytest.fixture
def triton_launches(monkeypatch):
    """A list that gains each launch of a Triton kernel, with its arguments and constants."""
    pytest.importorskip("triton")
    from tests.gpu.simulated import triton_standin

    return triton_standin.keep_launches(monkeypatch)


@pytest.fixture
def t4(monkeypatch):
    """The card is one from before Ampere: it has no bfloat16, no TF32 and no Triton."""
    for name, value in {"name": "Simulated T4", "major": 7, "minor": 5}.items():
        monkeypatch.setattr(device.card, name, value)
