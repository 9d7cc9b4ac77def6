"""Checks and measures lcx on a GPU, and fills in the table "On a GPU" of docs/results.md.

python tools/gpu_check.py [PART ...] [--write] [--json FILE]

Each part stops by itself within eight minutes, so parts can be run one by one, and --write keeps the rows of the
others. Every step has a process of its own, since a faulty kernel ruins its process's CUDA context. A step that fails
or runs out of time is reported, and the rest go on. Without a GPU it only shows the table.

The parts for kernels need only torch, Triton, Numba and pytest. `training` needs lcx's dependencies, and `pretrained`
its extras too. That one downloads small models, and may run out of time until they are in the cache.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import torch

import pages

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/results.md"
SECONDS = 460  # for a part
SECONDS_FOR_A_LATER_STEP = 30  # which a step that hangs must leave
MOST_SHARDS = 12
PYTEST = ("-m", "pytest", "tests/kernels", "--confcutdir=tests/kernels", "-p", "no:cacheprovider", "-q", "--tb=short")
NOT_MEASURED = "Not measured"


class Finding(NamedTuple):
    """How a step went, what it measured in words, and its figures in full."""

    outcome: str
    summary: str = ""
    figures: Any = None


class Step(NamedTuple):
    """A row of the table. `measure` takes the `time.monotonic()` by which it must end."""

    case: str
    target: str
    measure: Callable[[float], Finding]
    needs_triton: bool = False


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


def run_tests(keywords: str, deadline: float) -> Finding:
    """In shards side by side, since nearly all of their time goes to compiling, on one core each."""
    shards = min(len(os.sched_getaffinity(0)), MOST_SHARDS)

    def run_shard(index: int) -> str:
        variables = {"LCX_TEST_SHARD": f"{index}/{shards}", "OMP_NUM_THREADS": "1"}
        return run(f"tests {index + 1} of {shards}", *PYTEST, "-k", keywords, deadline=deadline, **variables)

    with ThreadPoolExecutor(shards) as pool:
        outcomes = list(pool.map(run_shard, range(shards)))
    worst = next(outcome for outcome in ("failed", "out of time", "passed") if outcome in outcomes)
    return Finding(worst, "All pass")


def run_benchmark(case: str, deadline: float) -> Finding:
    """A case of tools/bench.py."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "figures.json")
        outcome = run(case, "tools/bench.py", case, f"--json={file}", deadline=deadline)
        figures = json.loads(file.read_text()) if file.exists() else {"rows": []}
    return Finding(outcome, describe_ratios(figures["rows"]), figures)


def describe_ratios(rows: list[dict[str, Any]]) -> str:
    """For each rival, the range of its time over lcx's, and whether every row met its target."""
    phrases = []
    for rival in dict.fromkeys(row["rival"] for row in rows):
        ratios = [(row["theirs"] / row["ours"], row["target"]) for row in rows if row["rival"] == rival]
        ends = dict.fromkeys(f"{extreme(ratio for ratio, _ in ratios):.2f}" for extreme in (min, max))
        met = [ratio >= target for ratio, target in ratios if target is not None]
        verdict = "" if not met else " (met)" if all(met) else " (missed)"
        phrases.append(f"{' to '.join(ends)} times {rival}{verdict}")
    return "; ".join(phrases)


def run_experiment(experiment: str, deadline: float) -> Finding:
    """As a user would, with the defaults for the card."""
    with tempfile.TemporaryDirectory() as folder:
        run_dir = Path(folder, "run")
        overrides = f"+experiment={experiment}", "tracking.uri=none", f"output_dir={run_dir}"
        outcome = run(experiment, "-m", "lcx", *overrides, deadline=deadline)
        if outcome != "passed":
            return Finding(outcome)
        result = json.loads((run_dir / "result.json").read_text())
    metrics = result["metrics"]
    scores = [
        f"`test/{name}` {metrics[f'test/{name}']:.4g}" for name in result["headline"] if f"test/{name}" in metrics
    ]
    backends = sorted({f"`{backend}`" for used in result["backends"].values() for backend in used})
    summary = ", ".join([f"{result['ended'] - result['started']:.0f} s", *scores[:1], *backends])
    return Finding(outcome, summary, result)


def _benchmark(case: str, target: str, name: str, needs_triton: bool = True) -> Step:
    return Step(case, target, partial(run_benchmark, name), needs_triton)


def _experiments(*tasks: str) -> list[Step]:
    return [Step(f"`{task}/quick`", "Finishes", partial(run_experiment, f"{task}/quick")) for task in tasks]


PARTS = {
    "tests": [
        Step("The tests of `sdpa` and `chunked`", "All pass", partial(run_tests, "test_sdpa or chunked")),
        Step("The tests of the Triton kernels", "All pass", partial(run_tests, "triton"), needs_triton=True),
    ],
    "dense": [
        _benchmark(
            "`auto` on dense causal attention, 1k to 16k tokens, forward and with backward",
            "0.97 times SDPA as torch runs it",
            "gpu_auto",
            needs_triton=False,
        ),
        _benchmark(
            "Triton on dense causal attention, 8k to 32k tokens, forward and with backward",
            "At least SDPA's flash back end; cuDNN is reported too",
            "gpu_dense",
        ),
    ],
    "variants": [
        _benchmark(
            "Scale-invariant attention, forward and backward", "1.2 times compiled FlexAttention", "gpu_scale_invariant"
        ),
        _benchmark(
            "Block-sparse forward, 90% sparse, 32k and 64k tokens",
            "7.3 times SDPA's flash back end, and ahead of FlexAttention",
            "gpu_sparse",
        ),
        _benchmark("Decoding, 32k keys, batch 16", "70% of a copy's bandwidth", "gpu_decoding"),
        _benchmark("Selective scan, forward and backward, 4k tokens, in float32", "20 times the reference", "gpu_scan"),
        _benchmark(
            "The gated delta rule and Titans', forward and backward, 2k tokens, in float32",
            "At least `chunked`",
            "gpu_memory_rules",
        ),
        _benchmark(
            "Both scans in `chunked`, forward and backward, 1k tokens, in float32",
            "At least the reference",
            "gpu_chunked_scans",
            needs_triton=False,
        ),
    ],
    "training": _experiments(
        "ltsf", "pde", "diffusion", "lm", "graph_reasoning", "regression", "robustness", "horizon"
    ),
    "pretrained": _experiments("icl", "longqa", "traces", "video_qa", "routing"),
}


def run_part(steps: list[Step]) -> dict[str, Finding]:
    """The findings by case. Steps that need Triton are left out on a card that cannot run it."""
    if find_spec("triton") is None or torch.cuda.get_device_capability()[0] < 8:
        steps = [step for step in steps if not step.needs_triton]
    end = time.monotonic() + SECONDS
    return {
        step.case: step.measure(end - SECONDS_FOR_A_LATER_STEP * (len(steps) - 1 - index))
        for index, step in enumerate(steps)
    }


def table(page: str, findings: dict[str, Finding], machine: str) -> str:
    """The table, with these findings, and with what `page` says of the other cases."""
    lines = (line.strip("| ").split(" | ") for line in page.splitlines() if line.startswith("| "))
    measured = {cells[1]: cells[3] for cells in lines if len(cells) == 4 and cells[0].strip("`") in PARTS}
    for case, finding in findings.items():
        said = finding.summary if finding.outcome == "passed" else finding.outcome.capitalize()
        measured[case] = f"{said}. {machine}"
    rows = [
        (f"`{part}`", step.case, step.target, measured.get(step.case, NOT_MEASURED))
        for part, steps in PARTS.items()
        for step in steps
    ]
    return pages.table(["Part", "Case", "Target on an H100", "Measured"], rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all, in turn)")
    parser.add_argument("--write", action="store_true", help="put the rows into docs/results.md")
    parser.add_argument("--json", type=Path, help="also write the outcomes and all figures here")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"there is no part {unknown.pop()}. Choose from: {', '.join(PARTS)}")

    has_gpu = torch.cuda.is_available()
    machine = f"{torch.cuda.get_device_name()}, torch {torch.__version__}" if has_gpu else ""
    findings: dict[str, Finding] = {}
    for part in arguments.parts or PARTS:
        findings |= run_part(PARTS[part]) if has_gpu else {}
        page = PAGE.read_text(encoding="utf-8")
        rows = table(page, findings, machine)
        if arguments.write:  # after each part, so that a job's time limit loses no more than one
            PAGE.write_text(pages.with_table(page, "gpu", rows), encoding="utf-8")
        if arguments.json:
            arguments.json.write_text(json.dumps({case: each._asdict() for case, each in findings.items()}, indent=2))
    print(rows)
    if not has_gpu:
        print("torch sees no GPU, so nothing was measured. `make test` checks the kernels in Triton's interpreter.")
        return 2
    problems = [f"{case} ({finding.outcome})" for case, finding in findings.items() if finding.outcome != "passed"]
    print(f"These did not pass: {'; '.join(problems)}." if problems else "Every step that ran has passed.")
    return 1 if problems else 0


if __name__ == "__main__":
    raise SystemExit(main())
