"""Compiles the Triton kernels for a GPU that need not be there, and reports what each takes of it.

python tools/compile_kernels.py [OPERATOR ...] [--arch 80 90] [--all | --variants | --write] [--json FILE]

The operators' own host code runs on CPU tensors, and each launch becomes a compilation. The exit status is
1 if a kernel wants more shared memory than the card has. --write compiles what the table in docs/results.md needs, and
replaces the rows of these operators there.

`wgmma` is Hopper's matrix product, and `tma` its copying of tiles. --variants also reads the machine code for `atomic`
sums, for `overlap` (exponentials while a product is in flight) and for `serialised` (a wait after each of its steps).
"""

import argparse
import itertools
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from unittest import mock

os.environ.pop("TRITON_INTERPRET", None)  # Triton reads it on import

import torch
import triton
from triton.backends.compiler import GPUTarget

import kernel_table
from lcx.kernels import backend, gpu, selfcheck
from lcx.kernels.attention.triton import variants
from lcx.kernels.selfcheck import EVERY_DECODING_RULE, EVERY_RULE, Case

PAGE = Path(__file__).parents[1] / "docs/results.md"
# For one program. sm_80 has more, but its code also runs on sm_86 and sm_89, which have this much.
SHARED_BYTES = {80: 101_376, 90: 232_448}


@dataclass(frozen=True)
class Report:
    operator: str
    kernel: str
    arch: int
    dtype: str
    size: int
    options: str
    registers: int
    spilled_bytes: int
    shared_bytes: int
    variant: str
    features: list[str]

    @property
    def fits(self) -> bool:
        return self.shared_bytes <= SHARED_BYTES[self.arch]

    def __str__(self) -> str:
        return (
            f"sm_{self.arch} {self.kernel:16} {self.dtype:9} {self.size:3} {self.options:22} "
            f"{self.registers:3} registers {self.spilled_bytes:5} B spilled {self.shared_bytes / 1024:4.0f} KB shared"
            f"  {self.variant:22} {' '.join(self.features)}{'  TOO LARGE' * (not self.fits)}"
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
    for dtype, size in itertools.product((torch.bfloat16, torch.float16, torch.float32), (4, 32, 64, 128, 256)):
        for options in (("causal",), ("causal", "tau"), ("causal", "block_mask"), EVERY_RULE):
            yield Case("attention", dtype, size, options)
        yield Case("key_weights", dtype, size, EVERY_RULE)
        yield from (
            Case("block_maxima", dtype, size, options) for options in (("causal",), ("block_mask", "fine_blocks"))
        )
        yield from (Case("decode", dtype, size, options) for options in (("causal",), EVERY_DECODING_RULE))
        yield from (Case(operator, dtype, size) for operator in ("scan", "ssd", "delta"))
        if dtype == torch.float32:  # which Titans always computes in
            yield Case("titans", dtype, size)


def variant_cases() -> Iterator[Case]:
    """Each size of head that has variants of its own, with no option and with all of them."""
    yield from (Case("attention", torch.bfloat16, size, ("causal",)) for size in (64, 128, 256))
    yield Case("attention", torch.bfloat16, 128, EVERY_RULE)


def compile_case(case: Case, arch: int, with_variants: bool = False) -> list[Report]:
    """With `with_variants`, attention compiles the variants that a GPU would time, in place of the default."""
    reports = {}
    run = triton.JITFunction.run

    def compile_instead(kernel: Any, *arguments: Any, **keywords: Any) -> None:
        compiled = run(kernel, *arguments, **keywords | {"warmup": True})
        if compiled.hash in reports:
            return
        usage = _dump(compiled.asm["cubin"], triton.knobs.nvidia.cuobjdump.path, "-res-usage")
        registers, stack = re.findall(r"REG:(\d+) STACK:(\d+)", usage)[0]
        reports[compiled.hash] = Report(
            operator=case.operator,
            kernel=kernel.__name__,
            arch=arch,
            dtype=str(case.dtype).removeprefix("torch."),
            size=case.size,
            options="every rule" if len(case.options) > 2 else " ".join(case.options),
            registers=int(registers),
            spilled_bytes=int(stack),
            shared_bytes=compiled.metadata.shared,
            variant=_variant(keywords),
            features=_features(compiled, with_variants and arch == 90),
        )

    def run_the_others(_call: Any, offered: list[Any], run_one: Any, *_: Any) -> Any:
        for variant in offered[1:]:
            run_one(variant)
        return offered[-1]

    triton.runtime.driver.set_active(AbsentCard(arch))
    with ExitStack() as patches:
        patches.enter_context(mock.patch.object(triton.JITFunction, "run", compile_instead))
        patches.enter_context(mock.patch.object(gpu, "is_roomy", return_value=arch == 90))
        patches.enter_context(mock.patch.object(backend, "obstacle", return_value=None))
        if with_variants:
            patches.enter_context(mock.patch.object(variants, "is_worth_timing", return_value=True))
            patches.enter_context(mock.patch.object(variants, "choose", run_the_others))
        selfcheck.run(case, "triton", torch.device("cpu"), case.dtype)
    return list(reports.values())


def _variant(keywords: dict[str, Any]) -> str:
    if "num_stages" not in keywords or not {"QUERIES", "KEYS"} <= keywords.keys():
        return ""
    return "{QUERIES}q {KEYS}k w{num_warps} s{num_stages}".format(**keywords)


def _dump(cubin: bytes, *command: str) -> str:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        return subprocess.check_output([*command, file.name], text=True)


def _features(compiled: Any, from_machine_code: bool) -> list[str]:
    """Disassembling is slow, so without `from_machine_code` only what PTX shows is found."""
    marks = {"wgmma": "wgmma.mma_async", "tma": "cp.async.bulk.tensor"}
    if not from_machine_code:
        return [name for name, mark in marks.items() if mark in compiled.asm["ptx"]]
    letters = {"HGMMA": "p", "WARPGROUP.DEPBAR": "w", "MUFU.EX2": "e", "UTMALDG": "", "REDG": ""}
    found = re.findall("|".join(letters), _dump(compiled.asm["cubin"], triton.knobs.nvidia.nvdisasm.path, "-c"))
    order = "".join(letters[name] for name in found)  # products, waits for them, and exponentials
    present = {
        "wgmma": "HGMMA" in found,
        "tma": "UTMALDG" in found,
        "atomic": "REDG" in found,
        "overlap": re.search("(p+e+){4}|pe{16}", order) is not None,
        "serialised": "pw" * 4 in order,
    }
    return [name for name, is_present in present.items() if is_present]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("operators", nargs="*", metavar="OPERATOR", help="default: all")
    parser.add_argument("--arch", type=int, nargs="+", choices=SHARED_BYTES, default=[90])
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--variants", action="store_true", help="the variants of attention that a GPU would time")
    which.add_argument("--all", action="store_true", help="every dtype and size, and not just bfloat16's usual ones")
    which.add_argument("--write", action="store_true", help="put the rows into docs/results.md")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    arguments = parser.parse_args()
    cases = list(every_case() if arguments.all else selfcheck.cases(torch.bfloat16))
    if arguments.variants:
        cases = list(variant_cases())
    if arguments.write:
        if arguments.arch != [kernel_table.ARCH]:
            parser.error(f"the table is for --arch {kernel_table.ARCH}")
        cases = [case for case in every_case() if kernel_table.shows(case)]
    if unknown := set(arguments.operators) - {case.operator for case in cases}:
        parser.error(f"there is no operator {unknown.pop()}")

    reports = []
    for arch, case in itertools.product(arguments.arch, cases):
        if case.operator in arguments.operators or not arguments.operators:
            for report in compile_case(case, arch, arguments.variants):
                print(report, flush=True)
                reports.append(report)
    figures = [asdict(report) for report in reports]
    if arguments.json:
        arguments.json.write_text(json.dumps(figures, indent=2))
    if arguments.write:
        PAGE.write_text(kernel_table.with_reports(PAGE.read_text(encoding="utf-8"), figures), encoding="utf-8")
    return 0 if all(report.fits for report in reports) else 1


if __name__ == "__main__":
    raise SystemExit(main())
