"""Builds and loads `shim.cpp`, and makes `torch.cuda` answer as it would with one H100."""

import ctypes
import hashlib
import os
import shutil
import subprocess
import sys
from contextlib import nullcontext
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

from tests.gpu.simulated import counts

TORCH = "2.13"
"""The shim reaches into torch's own classes, which change between versions."""
SOURCE = Path(__file__).with_name("shim.cpp")
CACHE = Path(counts.ROOT, ".simulated_cache")

card = SimpleNamespace(name="Simulated H100", major=9, minor=0, total_memory=80 << 30, multi_processor_count=132)
"""A test may patch these, to have another card."""
absence = "the simulated GPU needs a process of its own: make test-gpu, or pytest -p tests.gpu.simulated tests/gpu"
"""Why this process has no simulated GPU. None if it has."""


def install():
    global absence
    absence = _obstacle()
    if absence:
        return
    assert "torch" not in sys.modules, "torch was imported before the simulated GPU"
    shim = ctypes.CDLL(_built())
    ctypes.c_void_p.in_dll(shim, "report").value = ctypes.cast(counts.record_from_shim, ctypes.c_void_p).value
    _answer_for_cuda()


def _torch_folder():
    return Path(find_spec("torch").origin).parent


def _obstacle():
    if sys.platform != "linux" or not shutil.which("g++"):
        return "the simulated GPU needs Linux and g++"
    if not version("torch").startswith(f"{TORCH}."):
        return f"the simulated GPU needs torch {TORCH}, not {version('torch')}"
    if _is_built_for_a_gpu():
        return "the simulated GPU needs a CPU build of torch"
    return None


def _is_built_for_a_gpu():
    return any((_torch_folder() / f"lib/libtorch_{kind}.so").exists() for kind in ("cuda", "hip", "xpu"))


def _built():
    """The shim's library. It takes ten seconds to build, so it is kept."""
    torch = _torch_folder()
    digest = hashlib.sha256(f"{torch} {version('torch')} {SOURCE.read_text()}".encode()).hexdigest()
    library = CACHE / f"{digest[:16]}.so"
    if not library.exists():
        CACHE.mkdir(exist_ok=True)
        partial = library.with_suffix(f".{os.getpid()}")
        compiling = ["g++", "-std=c++20", "-O0", "-shared", "-fPIC", f"-I{torch}/include", SOURCE]
        linking = [f"-L{torch}/lib", f"-Wl,-rpath,{torch}/lib", "-lc10", "-ltorch_cpu"]
        subprocess.run([*compiling, *linking, "-o", partial], check=True)
        partial.replace(library)
    return library


class _Stream:
    def __init__(self, *_, **__): ...

    record_event = wait_event = wait_stream = __init__

    def synchronize(self):
        counts.record("sync", "Stream.synchronize")


class _Device(nullcontext):
    idx = 0


def _answer_for_cuda():
    import torch

    answers = {
        "is_available": True,
        "is_initialized": True,
        "_is_in_bad_fork": False,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "get_device_properties": card,
        "max_memory_allocated": 0,
        "memory_allocated": 0,
        "current_stream": _Stream(),
        "stream": nullcontext(),
        "get_rng_state": torch.zeros(1, dtype=torch.uint8),
        "get_rng_state_all": [],
    }
    actions = ["_lazy_init", "init", "set_device", "empty_cache", "reset_peak_memory_stats"]
    actions += ["manual_seed", "manual_seed_all", "set_rng_state", "set_rng_state_all"]
    for name, answer in (answers | dict.fromkeys(actions)).items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.cuda.get_device_name = lambda *_, **__: card.name
    torch.cuda.get_device_capability = lambda *_, **__: (card.major, card.minor)
    torch.cuda.is_bf16_supported = lambda including_emulation=True: including_emulation or card.major >= 8
    torch.cuda.synchronize = lambda *_, **__: counts.record("sync", "synchronize")
    torch.cuda.Stream = _Stream
    torch.cuda.device = _Device
    torch.Tensor.record_stream = lambda *_: None

    def move_storage(storage, device, non_blocking=False):
        """A CPU build cannot make a bare CUDA storage, which `torch.load` asks for."""
        return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage).to(device).untyped_storage()

    torch.storage._to = move_storage
