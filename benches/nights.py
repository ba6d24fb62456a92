"""Times a night's ingestion as the store ages: one new daily map, among the last week's files.

Usage: nights.py [RHAIN]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import netCDF4
import numpy as np

RHAIN = Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "target/release/rhain").resolve()
SHAPE = (721, 1440)
AGES = [32, 368, 1008, 3648]
# The record is condensed once in so many nights, so each mean holds that once.
NIGHTS_TIMED = 16


def night(folder: Path, day: int, values: np.ndarray) -> float:
    with netCDF4.Dataset(folder / f"in/rain_{day}.nc", "w") as file:
        for name, labels in {"time": [day], "y": range(SHAPE[0]), "x": range(SHAPE[1])}.items():
            file.createDimension(name, len(labels))
            file.createVariable(name, "f8", name)[:] = labels
        file["time"].units = "days since 2020-01-01"
        file.createVariable("rain", "f4", ("time", "y", "x"))[:] = values + day
    (folder / f"in/rain_{day - 7}.nc").unlink(missing_ok=True)
    words = ["ingest", "netcdf", "-i", "in", "-t", "cube.zarr", "--option", "update=true"]
    start = time.perf_counter()
    subprocess.run([RHAIN, *words], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


if __name__ == "__main__":
    rain = np.random.default_rng(1).gamma(0.5, 4, (1, *SHAPE)).round(1)
    with tempfile.TemporaryDirectory() as place:
        Path(place, "in").mkdir()
        seconds = [night(Path(place), day, rain) for day in range(AGES[-1])]
    for age in AGES:
        print(f"night {age}: {1000 * statistics.mean(seconds[age - NIGHTS_TIMED : age]):.0f} ms")
