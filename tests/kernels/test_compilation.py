"""The interpreter checks arithmetic. Only the compiler can tell whether a kernel builds, and fits the card."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
WITHOUT_PRODUCTS = {"mark_tokens", "fill_lists", "merge_splits", "scan_forward", "scan_backward"}


def compile_kernels(tmp_path, *arguments):
    pytest.importorskip("triton")
    command = [sys.executable, ROOT / "tools/compile_kernels.py", *arguments, "--json", tmp_path / "reports.json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads((tmp_path / "reports.json").read_text())


@pytest.mark.slow
def test_every_kernel_fits_an_h100_and_uses_its_tensor_cores(tmp_path):
    reports = compile_kernels(tmp_path)
    source = "".join(path.read_text() for path in (ROOT / "kernels").rglob("*.py"))
    launched = set(re.findall(r"@triton.jit.*\ndef ([a-z]\w+)\([^)]*\) -> None", source)) - {
        "store_tile",
        "prepare_rows",
    }
    assert {report["kernel"] for report in reports} == launched  # prepare_rows is among the variants
    assert {report["kernel"] for report in reports if "wgmma" not in report["features"]} == WITHOUT_PRODUCTS
    assert max(report["shared_bytes"] for report in reports) <= 232_448


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.parametrize(("arch", "limit"), [("80", 101_376), ("90", 232_448)])
def test_every_configuration_fits(tmp_path, arch, limit):
    assert max(report["shared_bytes"] for report in compile_kernels(tmp_path, "--all", "--arch", arch)) <= limit


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_variants_fit_and_have_the_instructions_that_they_are_for(tmp_path):
    reports = compile_kernels(tmp_path, "--variants", "--arch", "80", "90")
    assert max(report["shared_bytes"] for report in reports if report["arch"] == 80) <= 101_376
    assert max(report["shared_bytes"] for report in reports) <= 232_448
    assert max(report["spilled_bytes"] for report in reports) <= 512
    hopper = [report for report in reports if report["arch"] == 90 and report["variant"] and report["size"] < 256]
    assert all({"wgmma", "tma"} <= set(report["features"]) for report in hopper)
    assert not [report for report in hopper if "serialised" in report["features"]]
    found = {(report["kernel"], report["size"], feature) for report in hopper for feature in report["features"]}
    assert {("attend", 64, "overlap"), ("attend", 128, "overlap")} <= found
    assert {("key_gradients", 64, "atomic"), ("key_gradients", 128, "atomic")} <= found
