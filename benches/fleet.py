"""Measures what a fleet's model needs: the cost of a unit, a worker's speed, and the submitter's memory.

Usage: fleet.py slurm|lambda FOLDER [RHAIN]     (FOLDER is a path or an s3:// prefix that workers reach. It gets 20 GB)

It uses the cluster or the function that the environment names, one worker of one core at a time.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import dask.array
import numpy as np
import pandas as pd
import xarray as xr

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("RHAIN_CACHE", Path(tempfile.gettempdir(), "rhain-cache")))
BACKEND, FOLDER = sys.argv[1:3]
RHAIN = Path(sys.argv[3] if len(sys.argv) > 3 else HERE.parent / "target/release/rhain").resolve()
JOBS = ["convert", "climatology", "kernel", "rechunk"]
SHAPE = (1460, 361, 720)
# Hourly maps at 0.1 degrees, for 440 years of one variable or 44 of ten.
HUGE = (3_856_000, 1801, 3600)
# Cubed moves 15 MB a second for each worker.
LEAST_MB_A_SECOND = 45


def store(name: str, shape: tuple[int, int, int], step: str, has_values: bool = True) -> Path:
    """A smooth field with noise, a map in each chunk. It compresses to about two thirds."""
    path = CACHE / f"fleet-{name}.zarr"
    if not path.exists():
        lat = np.linspace(-90, 90, shape[1])
        noise = dask.array.random.default_rng(1).standard_normal(shape, chunks=(1 if has_values else -1, -1, -1))
        values = (noise + 300 - 0.005 * lat[:, None] ** 2).astype("f4")
        times = pd.date_range("1800", periods=shape[0], freq=step)
        grid = {"time": times, "lat": lat, "lon": np.arange(shape[2]) * 360 / shape[2]}
        data = xr.Dataset({"t": (list(grid), values)}, grid)
        values_due = data.to_zarr(path, encoding={"t": {"chunks": (1, *shape[1:])}}, compute=False, safe_chunks=False)
        if has_values:
            values_due.compute()
    return path


def placed(path: Path) -> str:
    """A copy that workers reach."""
    place = f"{FOLDER}/{path.name}"
    code = f'open("{path}").to_zarr("{place}", #{{mode: "w", chunks: #{{time: 1}}}})'
    subprocess.run([RHAIN, "eval", code], check=True)
    return place


def words(job: str, source: str | Path) -> list[str | Path]:
    given = {"job": job, "input": source, "out": f"{FOLDER}/{uuid.uuid4()}.zarr"}
    return [HERE / "fleet.rhai", *(f"--arg={key}={value}" for key, value in given.items()), "--backend", BACKEND]


def run(job: str, source: str, units: int, repeats: int = 3) -> list[float]:
    """The medians of wall seconds, and of the submitter's CPU seconds and peak MB."""
    runs = []
    for _ in range(repeats):
        with tempfile.NamedTemporaryFile("r") as usage, tempfile.NamedTemporaryFile("w") as settings:
            print("slurm: {concurrency: 1, cpus: 1}\nlambda: {concurrency: 1}", file=settings, flush=True)
            flags = [f"--units={units}", f"--fleet={settings.name}", f"--status={FOLDER}/bench.status"]
            start = time.perf_counter()
            timer = ["time", "-f", "%U %S %M", "-o", usage.name]
            subprocess.run([*timer, RHAIN, "run", *words(job, source), *flags], check=True, stderr=subprocess.DEVNULL)
            user, system, kilobytes = map(float, usage.read().split())
            runs.append((time.perf_counter() - start, user + system, kilobytes / 1024))
    return [statistics.median(each) for each in zip(*runs, strict=True)]


def explain_huge() -> None:
    source = store("huge", HUGE, "h", has_values=False)
    with tempfile.NamedTemporaryFile("w") as settings:
        print(f"{BACKEND}: {{concurrency: 1000}}", file=settings, flush=True)
        for job in "convert", "climatology":
            flags = [f"--fleet={settings.name}", "--memory=16GB", "--json"]
            told = subprocess.check_output([RHAIN, "explain", *words(job, source), *flags])
            print(f"100 TB, {job}:", [stage for entry in json.loads(told) for stage in entry["cost"]["fleet"]])


if __name__ == "__main__":
    small, large = placed(store("small", (400, 20, 20), "D")), placed(store("large", SHAPE, "D"))
    (few, few_cpu, _), (many, many_cpu, _) = run("copy", small, 2), run("copy", small, 22)
    print(f"a unit: {(many - few) / 20:.2f} s, and {(many_cpu - few_cpu) / 20 * 1000:.0f} ms of the submitter's CPU")
    megabytes = 4 * np.prod(SHAPE) / 1e6
    for name in JOBS:
        seconds, cpu, peak = run(name, large, 4)
        verdict = "" if megabytes / seconds >= LEAST_MB_A_SECOND else f"  MISSES {LEAST_MB_A_SECOND}"
        print(f"{name}: {megabytes / seconds:.0f} MB/s; the submitter takes {cpu:.2f} s and {peak:.0f} MB{verdict}")
    for name in JOBS:
        print(f"{name} in 40 units: the submitter takes {run(name, large, 40, repeats=1)[2]:.0f} MB", flush=True)
    explain_huge()
