"""The four main tasks on a user's own files, at the usual size and at ten times that."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from lcx.data.labelled import sources
from tables.runs import Runs, Table


def table_of(times: int, path: Path) -> None:
    hours = np.arange(17_420 * times)  # as ETTh1 has
    noise = np.random.default_rng(0).normal(0, 0.3, (len(hours), 7))
    stamps = pd.date_range("2000-01-01", periods=len(hours), freq="h", name="time")
    pd.DataFrame(np.sin(hours * np.pi / 12)[:, None] + noise, stamps, [*"abcdefg"]).round(3).to_csv(path)


def fields(times: int, path: Path) -> None:
    np.save(path, np.random.default_rng(0).standard_normal((40 * times, 300, 32, 32), np.float32))


def images(times: int, path: Path) -> None:
    pixels = np.random.default_rng(0).integers(256, size=(12_400 * times, 32, 32, 3), dtype=np.uint8)  # CIFAR10-LT's
    np.savez(path, images=pixels, labels=np.arange(len(pixels)) % 10)


def texts(times: int, path: Path) -> None:
    rows = pd.read_csv(Path(sources.__file__).parent / "support/messages.csv").sample(
        5_500 * times, replace=True, random_state=0
    )
    rows.assign(text=rows["text"] + [f" (case {number})" for number in range(len(rows))]).to_csv(path, index=False)


CASES: dict[str, tuple[Callable[[int, Path], None], str, str]] = {
    "ltsf": (table_of, ".csv", "data=csv"),
    "pde": (fields, ".npy", "data=fields data.axes=btxy"),
    "diffusion": (images, ".npz", "data=images"),
    "icl": (texts, ".csv", "data=labelled"),
}


def scale(runs: Runs) -> pd.DataFrame:
    """The tiny models, so that the data's own cost shows. Each run has a process to itself, for its peak memory."""

    def cell(task: str, times: int) -> str:
        save, ending, typed = CASES[task]
        name = f"scale/{task}_{times}"
        file = runs.folder / f"{name}{ending}"
        file.parent.mkdir(parents=True, exist_ok=True)
        save(times, file)
        result, seconds = runs.whole_command(name, [f"+experiment={task}/tiny", *typed.split(), f"data.path={file}"])
        peak = result.metrics["cost/peak_memory_bytes"]
        return f"{file.stat().st_size / 1e6:,.1f} MB: {seconds} s, {peak / 1e9:.2f} GB"

    return pd.DataFrame(
        {"Task": f"`{task}`", "The usual size": cell(task, 1), "Ten times": cell(task, 10)} for task in CASES
    )


TABLES: list[Table] = [scale]
