"""In three dimensions, peak memory grows neither with the file nor with the rollouts. `-s` shows the figures."""

import os
import re
import subprocess
import sys

import netCDF4
import numpy as np
import pytest
import xarray as xr

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")]

GRID = (32, 32, 32)
RUN = (
    "task=pde model=fno data=fields data.static=[solid] data.parameters=[nu] data.batch_size=2 trainer.max_steps=3 "
    "task.rollouts=1 task.long_rollouts=1 model.dim=2 model.modes=2 model.layers=1 model.residual=false"
)
# A child's ru_maxrss starts at its parent's, so the child reports its own high-water mark.
MEASURED = "from lcx.cli.main import main; assert not main(); print(open('/proc/self/status').read())"
# By default glibc keeps freed arrays for reuse, which adds 100 to 200 MB by chance. With this it gives them back.
RETURN_FREED_ARRAYS = {"MALLOC_MMAP_THRESHOLD_": "65536"}


def volumes(path, count, frames):
    random = np.random.default_rng(0)
    with netCDF4.Dataset(path, "w") as file:
        for name, size in zip(("run", "time", "x", "y", "z"), (count, frames, *GRID), strict=True):
            file.createDimension(name, size)
        u = file.createVariable("u", "f4", ("run", "time", "x", "y", "z"))
        solid = file.createVariable("solid", "i1", ("run", "x", "y", "z"))
        file.createVariable("nu", "f4", ("run",))[:] = random.random(count)
        for index in range(count):
            solid[index] = is_solid = random.random(GRID) < 0.1
            u[index] = random.random((frames, *GRID), np.float32) * ~is_solid
    return path


def peak_megabytes(command):
    words = [sys.executable, "-c", MEASURED, *command.split()]
    told = subprocess.run(words, capture_output=True, text=True, env=os.environ | RETURN_FREED_ARRAYS)
    assert (told.returncode, "blew up" in told.stderr) == (0, False), told.stderr
    peak = int(re.search(r"VmHWM:\s*(\d+)", told.stdout)[1]) * 1024 / 1e6
    print(f"{peak:.0f} MB: {command}")
    return peak


def test_a_larger_file_and_longer_rollouts_take_no_more_memory():
    small = f"data.path={volumes('small.nc', 10, 60)} task.horizon=25 task.long_steps=50"  # 79 MB
    large = f"data.path={volumes('large.nc', 60, 120)} task.horizon=100 task.long_steps=500"  # 944 MB
    assert peak_megabytes(f"{RUN} {large} output_dir=large") < peak_megabytes(f"{RUN} {small} output_dir=small") + 30

    with xr.open_dataset("small.nc") as dataset:
        dataset.isel(run=0, time=0).to_netcdf("state.nc")
    predict = "predict small --input state.nc --output out.nc"
    assert peak_megabytes(f"{predict} task.steps=1000") < peak_megabytes(f"{predict} task.steps=10") + 20
