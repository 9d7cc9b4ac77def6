"""The table of the kernels' registers and spills in docs/results.md, which compile_kernels.py fills in."""

from collections.abc import Sequence
from typing import Any

import torch

import pages
from lcx.kernels.selfcheck import Case

NAME = "registers"
ARCH = 90
SIZES = (64, 128, 256)
ROWS = {
    "Attention, forward": ("attention", {"attend"}),
    "Attention, query gradients": ("attention", {"query_gradients"}),
    "Attention, key and value gradients": ("attention", {"key_gradients"}),
    "Key weights and block maxima": ("key_weights block_maxima", {"summarise"}),
    "Decoding": ("decode", {"attend_to_split", "merge_splits"}),
    "Selective scan, forward": ("scan", {"scan_forward"}),
    "Selective scan, backward": ("scan", {"scan_backward"}),
    "Mamba-2 scan, forward": ("ssd", {"carry", "chunk_outputs"}),
    "Mamba-2 scan, backward": ("ssd", {"carry", "chunk_gradients"}),
    "Gated delta rule, forward": ("delta", {"delta_matrices", "delta_forward"}),
    "Gated delta rule, backward": ("delta", {"delta_backward", "delta_gradients"}),
    "Titans' writes, forward, in float32": ("titans", {"titans_forward"}),
    "Titans' writes, backward, in float32": ("titans", {"titans_backward"}),
}
"""By label, the operators that a row needs compiled, and the kernels that it sums up."""


def shows(case: Case) -> bool:
    return case.size in SIZES and (case.dtype == torch.bfloat16 or case.operator == "titans")


def with_reports(page: str, reports: Sequence[dict[str, Any]]) -> str:
    """The page with new figures in each row whose operators are all among the reports."""
    compiled = {report["operator"] for report in reports}
    table = {row["Kernel"]: list(row.values()) for row in pages.rows_of(page, NAME)}
    for label, (operators, kernels) in ROWS.items():
        if compiled >= set(operators.split()):
            own = [report for report in reports if report["kernel"] in kernels]
            by_size = [_worst([report for report in own if report["size"] == size]) for size in SIZES]
            table[label] = [label, *by_size, f"{max(report['shared_bytes'] for report in own) / 1024:.0f} KB"]
    header = ["Kernel", *(f"Size {size}" for size in SIZES), "Most shared memory"]
    return pages.with_table(page, NAME, pages.table(header, (table[label] for label in ROWS if label in table)))


def _worst(reports: Sequence[dict[str, Any]]) -> str:
    return ", ".join(f"{max(report[figure] for report in reports):,}" for figure in ("registers", "spilled_bytes"))
