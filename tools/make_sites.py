"""Writes a large long table to measure lcx on: two years of generated 15-minute readings from 300 sites.

python tools/make_sites.py sites.csv
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

SITES, STEPS_A_DAY = 300, 96
TIMES = pd.date_range("2023-01-01", "2024-12-31 23:45", freq="15min")


def readings(random: np.random.Generator) -> np.ndarray:
    """A daily and a weekly cycle, with slowly drifting noise, around a level of the site's own."""
    days = np.arange(len(TIMES)) / STEPS_A_DAY
    cycles = 0.3 * np.sin(2 * np.pi * (days + random.random())) + 0.1 * np.sin(2 * np.pi * days / 7)
    noise = pd.Series(random.normal(0, 0.6, len(TIMES))).ewm(alpha=0.05, adjust=False).mean().to_numpy()
    return (random.lognormal(5, 1) * (1 + cycles + noise)).round(3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    random, stamps = np.random.default_rng(0), TIMES.strftime("%Y-%m-%d %H:%M:%S")
    with parser.parse_args().path.open("x", newline="") as file:
        for site in range(SITES):
            table = pd.DataFrame({"site": f"site_{site:03}", "time": stamps, "load": readings(random)})
            # One site in ten starts late and ends early.
            late, early = random.integers(0, 2000, 2) if site % 10 == 0 else (0, 0)
            table.iloc[late : len(table) - early].to_csv(file, header=site == 0, index=False)


if __name__ == "__main__":
    main()
