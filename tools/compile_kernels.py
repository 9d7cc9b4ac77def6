"""Compiles the Triton kernels for a GPU that need not be there, and reports what each takes of it.

python tools/compile_kernels.py [OPERATOR ...] [--arch 80 90] [--all] [--json FILE]

The operators' own host code runs on CPU tensors, and each launch becomes a compilation. The exit status is
1 if a kernel wants more shared memory than the card has.
"""

import argparse
import itertools
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from unittest import mock

os.environ.pop("TRITON_INTERPRET", None)  # Triton reads it on import

import torch
import triton
from triton.backends.compiler import GPUTarget

from lcx.kernels import backend, gpu, selfcheck
from lcx.kernels.selfcheck import EVERY_RULE, Case

# For one program. sm_80 has more, but its code also runs on sm_86 and sm_89, which have this much.
SHARED_BYTES = {80: 101_376, 90: 232_448}


@dataclass(frozen=True)
class Report:
    kernel: str
    arch: int
    dtype: str
    size: int
    options: str
    registers: int
    spilled_bytes: int
    shared_bytes: int
    wgmma: bool

    @property
    def fits(self) -> bool:
        return self.shared_bytes <= SHARED_BYTES[self.arch]

    def __str__(self) -> str:
        return (
            f"sm_{self.arch} {self.kernel:16} {self.dtype:9} {self.size:3} {self.options:22} "
            f"{self.registers:3} registers {self.spilled_bytes:5} B spilled {self.shared_bytes / 1024:4.0f} KB shared"
            f"{'  wgmma' * self.wgmma}{'  TOO LARGE' * (not self.fits)}"
        )


class AbsentCard:
    """As much of a Triton driver as compiling needs."""

    def __init__(self, arch: int) -> None:
        self.arch = arch

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", self.arch, 32)

    def get_current_device(self) -> int:
        return self.arch  # Triton keeps its compiled kernels by device

    def get_current_stream(self, _device: int) -> None:
        return None


def every_case() -> Iterator[Case]:
    """Each size of tile in each dtype, with no option and with all of them."""
    every_decoding_rule = ("causal", "q_positions", "window", "alibi", "tau", "slots")
    for dtype, size in itertools.product((torch.bfloat16, torch.float16, torch.float32), (4, 32, 64, 128, 256)):
        for options in (("causal",), ("causal", "tau"), ("causal", "block_mask"), EVERY_RULE):
            yield Case("attention", dtype, size, options)
        yield Case("key_weights", dtype, size, EVERY_RULE)
        yield from (
            Case("block_maxima", dtype, size, options) for options in (("causal",), ("block_mask", "fine_blocks"))
        )
        yield from (Case("decode", dtype, size, options) for options in (("causal",), every_decoding_rule))
        yield from (Case(operator, dtype, size) for operator in ("scan", "ssd"))


def compile_case(case: Case, arch: int) -> list[Report]:
    reports, run = [], triton.JITFunction.run

    def compile_instead(kernel: Any, *arguments: Any, **keywords: Any) -> None:
        compiled = run(kernel, *arguments, **keywords | {"warmup": True})
        dtype, wgmma = str(case.dtype).removeprefix("torch."), "wgmma.mma_async" in compiled.asm["ptx"]
        options = "every rule" if len(case.options) > 2 else " ".join(case.options)
        usage = *_registers_and_spills(compiled.asm["cubin"]), compiled.metadata.shared
        reports.append(Report(kernel.__name__, arch, dtype, case.size, options, *usage, wgmma))

    triton.runtime.driver.set_active(AbsentCard(arch))
    with (
        mock.patch.object(triton.JITFunction, "run", compile_instead),
        mock.patch.object(gpu, "is_roomy", return_value=arch == 90),
        mock.patch.object(backend, "obstacle", return_value=None),
    ):
        selfcheck.run(case, "triton", torch.device("cpu"), case.dtype)
    return reports


def _registers_and_spills(cubin: bytes) -> tuple[int, int]:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    registers, stack = re.findall(r"REG:(\d+) STACK:(\d+)", usage)[0]
    return int(registers), int(stack)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("operators", nargs="*", metavar="OPERATOR", help="default: all")
    parser.add_argument("--arch", type=int, nargs="+", choices=SHARED_BYTES, default=[90])
    parser.add_argument("--all", action="store_true", help="every dtype and size, and not just bfloat16's usual ones")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    arguments = parser.parse_args()
    cases = list(every_case() if arguments.all else selfcheck.cases(torch.bfloat16))
    if unknown := set(arguments.operators) - {case.operator for case in cases}:
        parser.error(f"there is no operator {unknown.pop()}")

    reports = []
    for arch, case in itertools.product(arguments.arch, cases):
        if case.operator in arguments.operators or not arguments.operators:
            for report in compile_case(case, arch):
                print(report, flush=True)
                reports.append(report)
    if arguments.json:
        arguments.json.write_text(json.dumps([asdict(report) for report in reports], indent=2))
    return 0 if all(report.fits for report in reports) else 1


if __name__ == "__main__":
    raise SystemExit(main())
