"""Times lcx beside its rivals, on one machine. The rivals come with `pip install ".[bench]"`.

python tools/bench.py [CASE ...] [--write] [--json FILE]

--write puts each case's rows into docs/results.md, and keeps the rows of the others. The cases for a GPU get there
through gpu_check.py.

A case that fails is reported, the others still run, and the exit status is 1. A missed target is no failure.
"""

import argparse
import json
import platform
import re
import traceback
from collections.abc import Callable, Iterator
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

import torch

from benchmarks import cpu, gpu, layouts
from benchmarks.measure import Row
from benchmarks.startup import startup

PAGE = Path(__file__).parents[1] / "docs/results.md"


def training() -> Iterator[Row]:
    from benchmarks.training import run, step  # the kernels' cases must run without Lightning, Hydra and MLflow

    yield from step()
    yield from run()


def forecasting() -> Iterator[Row]:
    from benchmarks.forecasting import prices

    yield from prices()


def loaded() -> Iterator[Row]:
    from benchmarks.loaded import one_series

    yield from one_series()


def mixers() -> Iterator[Row]:
    from benchmarks.mixers import growth

    yield from growth()


def recurrent() -> Iterator[Row]:
    from benchmarks.recurrent import fits

    yield from fits()


def emulator() -> Iterator[Row]:
    from benchmarks.solver import against_exponax
    from benchmarks.training import levels

    yield from against_exponax()
    yield from levels()


def fno() -> Iterator[Row]:
    from benchmarks.emulator import against_fno

    yield from against_fno()


def horizon() -> Iterator[Row]:
    from benchmarks.horizon import bootstrap

    yield from bootstrap()


def peers() -> Iterator[Row]:
    from benchmarks.training import many_classes

    yield from many_classes()


def photos() -> Iterator[Row]:
    from benchmarks.photos import whole_run

    yield from whole_run()


def prompts() -> Iterator[Row]:
    from benchmarks.prompts import packed_against_plain, skipped_against_whole

    yield from packed_against_plain()
    yield from skipped_against_whole()


def memory() -> Iterator[Row]:
    from benchmarks.memory import graphs, kvzip

    yield from kvzip()
    yield from graphs()


def decoding() -> Iterator[Row]:
    from benchmarks.decoding import own_cache

    yield from own_cache()


def search() -> Iterator[Row]:
    from benchmarks.search import overhead, report

    yield from overhead()
    yield from report()


def processor() -> str:
    """Its name, with the family and model on Linux, since a virtual machine's name may not tell the generation."""
    info = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", info.read_text(), re.MULTILINE)) if info.exists() else {}
    if "model name" not in fields:
        return platform.processor() or platform.machine()
    return f"{fields['model name']} (family {fields.get('cpu family')}, model {fields.get('model')})"


def describe_machine() -> dict[str, object]:
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    return {
        "processor": processor(),
        "threads": torch.get_num_threads(),
        "simd": torch.backends.cpu.get_cpu_capability(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "python": platform.python_version(),
        **{name: installed.get(name) for name in ("lcx", "torch", "triton", "numba")},
    }


def in_a_cell(machine: dict[str, object]) -> str:
    name = str(machine["processor"]).partition(" (family")[0]
    return f"{name}, {machine['simd']}, {machine['threads']} thread{'s' * (machine['threads'] != 1)}"


ON_CPU: dict[str, Callable[[], Iterator[Row]]] = {
    case.__name__: case
    for case in (
        *cpu.CASES, startup, training, forecasting, loaded, mixers, recurrent, emulator, fno, horizon, peers, photos,
        prompts, memory, decoding, search,
    )
}  # fmt: skip


def main() -> int:
    cases = ON_CPU | {case.__name__: case for case in gpu.CASES}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(cases)} (default: all)")
    parser.add_argument("--write", action="store_true", help="put the rows into docs/results.md")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.cases) - cases.keys():
        parser.error(f"there is no case {unknown.pop()}")

    machine, failed, unmeasured = describe_machine(), [], []
    rows: list[dict[str, object]] = []
    print(", ".join(f"{key} {value}" for key, value in machine.items()))
    for name in arguments.cases or cases:
        if name not in ON_CPU and not torch.cuda.is_available():
            print(f"{name:58} not measured: there is no GPU")
            unmeasured.append(name)
            continue
        torch.manual_seed(0)
        own = []
        try:
            for row in cases[name]():
                print(row, flush=True)
                own.append(row)
        except Exception:
            print(f"{name:58} FAILED\n{traceback.format_exc()}", flush=True)
            failed.append(name)
        rows += map(asdict, own)
        if arguments.write and name in ON_CPU and name not in failed:
            page = layouts.with_case(PAGE.read_text(encoding="utf-8"), name, own, in_a_cell(machine))
            PAGE.write_text(page, encoding="utf-8")
    if arguments.json:
        report = machine | {"rows": rows, "failed": failed, "not_measured": unmeasured}
        arguments.json.write_text(json.dumps(report, indent=2))
    return 1 if failed else 0


if __name__ == "__main__":
    raise SystemExit(main())
