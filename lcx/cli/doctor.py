"""`lcx doctor`: what is installed, and whether each kernel is right on this hardware."""

from collections.abc import Iterator

import torch

from lcx.cli import display
from lcx.kernels import backend, selfcheck, tuning
from lcx.records import provenance


def examine() -> int:
    display.say(", ".join(f"{name} {version}" for name, version in provenance.versions().items()))
    failures = 0
    for name, device, dtypes in _paths():
        display.say(f"\n{name} kernels on {_describe(device)}", style="bold")
        if reason := backend.obstacle(name, device, dtypes[0]):
            display.say(f"  not checked. {reason}")
            continue
        for case in (case for dtype in dtypes for case in selfcheck.cases(dtype, name)):
            passed, detail = selfcheck.judge(case, name, device)
            display.say(f"  {'ok' if passed else 'FAILED':8}{case!s:60}{detail}", style=None if passed else "bold red")
            failures += not passed
    if torch.cuda.is_available():
        display.say(f"\nbackend=auto keeps its timings in {tuning.cache_folder()}. Delete that to time again.")
    if failures:
        display.say(f"\n{failures} of the checks failed. Until that is mended, run with backend=reference.")
        return 1
    display.say("\nEach kernel that was checked agrees with its float64 reference, gradients included.")
    return 0


def _paths() -> Iterator[tuple[str, torch.device, list[torch.dtype]]]:
    yield "cpu", torch.device("cpu"), [torch.float32]
    if not torch.cuda.is_available():
        for name in ("chunked", "sdpa", "triton"):
            yield name, torch.device("cpu"), [torch.float32]
    for index in range(torch.cuda.device_count()):
        has_bfloat16 = torch.cuda.get_device_capability(index)[0] >= 8 and not backend.interpreted()
        dtypes = [torch.float32, torch.bfloat16 if has_bfloat16 else torch.float16]
        for name in ("triton", "sdpa", "chunked"):
            yield name, torch.device("cuda", index), dtypes


def _describe(device: torch.device) -> str:
    if device.type == "cpu":
        return f"the CPU ({torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads)"
    card = torch.cuda.get_device_properties(device)
    return f"{device} ({card.name}, sm_{card.major}{card.minor}, {card.total_memory / 2**30:.0f} GiB)"
