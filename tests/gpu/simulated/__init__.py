"""A simulated GPU: a CPU build of torch gets a `cuda:0` whose memory is the host's.

Each operator checks its tensors' devices by CUDA's rules, runs on the CPU, and is counted. CUDA's autocast and
Lightning's path for a GPU are the real ones. It shows nothing of speed, streams, several ranks, `torch.compile`,
Triton's arithmetic, or the numbers of cuFFT and cuDNN.

It must be in place before torch is imported, so it is a plugin of pytest, and its tests have a process of their own:

    python -m pytest -p tests.gpu.simulated tests/gpu

A test there uses `device="cuda"` as on a real card, and `counting()` to learn what a block of code asked of it.
"""

from tests.gpu.simulated import device
from tests.gpu.simulated.counts import Counts, counting, uncounted

__all__ = ["Counts", "counting", "uncounted"]


def pytest_load_initial_conftests():
    device.install()
