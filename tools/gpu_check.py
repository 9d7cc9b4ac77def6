"""Runs the Triton kernels' tests and benchmarks on a GPU, in under eight minutes.

python tools/gpu_check.py [--json FILE]

It runs from a checkout, and needs only torch, Triton, Numba and pytest. Each part has a process of its own, since a
faulty kernel ruins its process's CUDA context. A part that fails or runs out of time is reported, and the rest go on.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]
SECONDS, SECONDS_FOR_TESTS = 460, 220
MOST_SHARDS = 12
CASES = ("gpu_dense", "gpu_sparse", "gpu_decoding", "gpu_scan", "gpu_scale_invariant")
PYTEST = ("-m", "pytest", "tests/kernels", "--confcutdir=tests/kernels", "-p", "no:cacheprovider", "-q", "--tb=short")


def run(name: str, *arguments: str, deadline: float, **variables: str) -> str:
    """Run Python, print what it said, and return how it went."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path[1:]])} | variables
    environment.pop("TRITON_INTERPRET", None)
    with tempfile.TemporaryFile("w+") as log:
        command = [sys.executable, "-u", *arguments]
        with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=log, stderr=log) as process:
            try:
                outcome = "failed" if process.wait(max(0, deadline - time.monotonic())) else "passed"
            except subprocess.TimeoutExpired:
                outcome = "out of time"
                process.send_signal(signal.SIGINT)  # pytest then reports the failures so far
                with suppress(subprocess.TimeoutExpired):
                    process.wait(5)
                process.kill()
        log.seek(0)
        print(f"== {name}: {outcome}\n{log.read()}", flush=True)
    return outcome


def run_tests(deadline: float) -> dict[str, str]:
    """Side by side, since nearly all of their time goes to compiling, on one core each."""
    shards = min(len(os.sched_getaffinity(0)), MOST_SHARDS)

    def run_shard(index: int) -> tuple[str, str]:
        name, variables = (
            f"tests {index + 1} of {shards}",
            {"LCX_TEST_SHARD": f"{index}/{shards}", "OMP_NUM_THREADS": "1"},
        )
        return name, run(name, *PYTEST, "-k", "triton", deadline=deadline, **variables)

    with ThreadPoolExecutor(shards) as pool:
        return dict(pool.map(run_shard, range(shards)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", type=Path, help="also write the outcomes and figures here")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("torch sees no GPU. Without one, `make test` checks the kernels in Triton's interpreter.")

    began, benchmarks = time.monotonic(), {}
    outcomes = run_tests(began + SECONDS_FOR_TESTS)
    with tempfile.TemporaryDirectory() as folder:
        for index, case in enumerate(CASES):
            left, figures = began + SECONDS - time.monotonic(), Path(folder, f"{case}.json")
            allowed = left - 20 * (len(CASES) - 1 - index)  # one that hangs leaves the later ones some time
            outcomes[case] = run(case, "tools/bench.py", case, f"--json={figures}", deadline=time.monotonic() + allowed)
            if figures.exists():
                benchmarks[case] = json.loads(figures.read_text())
    if arguments.json:
        arguments.json.write_text(json.dumps({"outcomes": outcomes, "benchmarks": benchmarks}, indent=2))
    problems = [f"{name} ({outcome})" for name, outcome in outcomes.items() if outcome != "passed"]
    print(f"After {time.monotonic() - began:.0f} s, these did not pass: {', '.join(problems) or 'none'}.")
    return 1 if problems else 0


if __name__ == "__main__":
    raise SystemExit(main())
