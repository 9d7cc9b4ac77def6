"""Which costs a table shows, and how each is headed and written."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from lcx.core.files import naturally
from lcx.core.units import byte_unit
from lcx.report.cells import ABSENT, decimals
from lcx.report.grouping import Group
from lcx.report.settings import has_policy

ON_HOST = "cost/peak_memory_bytes"
ON_GPU = "cost/peak_device_bytes"
HEADINGS = {
    "train_seconds": "fit",
    "eval_seconds": "scoring",
    "peak_memory_bytes": "memory",
    "peak_device_bytes": "GPU memory",
    "device_bytes": "device cache",
    "host_bytes": "host cache",
    "decode_tokens_per_second": "decoding",
    "prefill_tokens_per_second": "prefill",
    "compress_seconds": "compress",
    "router_seconds_per_token": "time per token",
    "label_seconds": "labelling",
    "seconds_per_question": "time per question",
}


@dataclass(frozen=True)
class Cost:
    """A column of costs, all in one unit and to the same decimals."""

    metric: str
    heading: str
    unit: str
    scale: float
    """How many of the metric's own units make one `unit`."""
    places: int

    def value(self, group: Group) -> float | None:
        """The group's mean, in this column's unit."""
        return estimate.mean / self.scale if (estimate := group.estimate(self.metric)) else None

    def text(self, group: Group) -> str:
        value = self.value(group)
        return ABSENT if value is None else f"{value:,.{self.places}f} {self.unit}".strip()


def costs_of(groups: Sequence[Group]) -> list[Cost]:
    """The costs that the groups' task names, less those that are zero or unknown throughout."""
    scored = [group for group in groups if group.runs]
    runs = [run for group in scored for run in group.runs]
    if not runs:
        return []
    declared = max(runs, key=lambda run: (has_policy(run.settings), run.started)).costs
    known = sorted({name for run in runs for name in run.metrics}, key=naturally, reverse=True)
    names = []
    for pattern in declared:
        name = next((name for name in known if fnmatchcase(name, f"cost/{pattern}")), "")
        if name == ON_HOST:
            names += [ON_HOST] * any(ON_GPU not in run.metrics for run in runs) + [ON_GPU]
        else:
            names.append(name)
    means = {name: [each.mean for group in scored if (each := group.estimate(name))] for name in names}
    return [_column(name, values) for name, values in means.items() if any(values)]


def _column(metric: str, values: list[float]) -> Cost:
    name = metric.removeprefix("cost/")
    unit, scale = _unit(name, max(values))
    is_whole = unit in ("", "B") and all(float(value).is_integer() for value in values)
    places = 0 if is_whole else decimals(max(values) / scale, digits=3)
    if unit == "s":  # a fit of half a second still shows beside one of minutes
        places = max(places, 1)
    return Cost(metric, HEADINGS.get(name, name.replace("_", " ")), unit, scale, places)


def _unit(name: str, largest: float) -> tuple[str, float]:
    if name.endswith("_per_second"):
        return "tok/s" if "tokens" in name else "/s", 1
    if "bytes" in name:
        return byte_unit(largest)
    if "seconds" in name:
        return ("s", 1) if largest >= 0.1 else ("ms", 1e-3)
    return "", 1
