"""Times three kernels alone, on arrays in memory, beside warm numba. Also times compiling, and plain loops.

Usage: kernels.py [--rhain PATH] [--runs N]     (docs/performance.md has the method)
"""

import argparse
import json
import math
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import analysis_data
import analysis_kernels
import compare
import numpy as np
import xarray as xr

DATA = compare.DATA.parent / "analysis"
# How many times numba's time each may take.
TARGETS = {"bucket": 1.0, "wetbulb": 1.0, "sen": 1.5}
MOST_COMPILING_SECONDS = 0.05
MOST_TIMES_PYTHON = 5
TURNS = 1_000_000


def timed(work: Callable[[], Any], runs: int) -> tuple[float, float]:
    """The median seconds after one run to warm up, and the mean of the result."""
    mean = float(np.mean(work(), dtype="f8"))
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), mean


def plain_loop() -> float:
    water = 75.0
    for day in range(TURNS):
        celsius = day % 40 - 13.15
        demand = 0.6 * math.exp(0.062 * celsius) if celsius > 0 else 0.0
        water = min(water + day % 7 - demand * water / 150, 150.0)
    return water


def peers(runs: int) -> dict[str, tuple[float, float]]:
    rain, hot, cold = (xr.open_dataarray(DATA / f"{name}_1991.nc") for name in ("pr", "tasmax", "tasmin"))
    pr, tasmax, tasmin = (days[:730].values for days in (rain, hot, cold))
    # Each series lies in a row, as numba likes it.
    series = np.ascontiguousarray(hot[:120].values.astype("f8").transpose(1, 2, 0))
    wetbulb = analysis_kernels.parallel_wetbulb()
    return {
        "bucket": timed(lambda: analysis_kernels.bucket(pr, tasmax, np.full(pr.shape[1:], 75.0)), runs),
        "wetbulb": timed(lambda: wetbulb(tasmax, tasmin), runs),
        "sen": timed(lambda: analysis_kernels.sen(series), runs),
        "loop": timed(plain_loop, runs),
    }


def report(name: str, ours: Sequence[float], peer: str, theirs: tuple[float, float], most: float) -> None:
    assert math.isclose(ours[1], theirs[1], rel_tol=1e-6), f"{name}: {ours[1]} against {theirs[1]}"
    ratio = ours[0] / theirs[0]
    verdict = "met" if ratio <= most else "missed"
    print(
        f"{name}: rhain {ours[0]:.3f} s; {peer} {theirs[0]:.3f} s; {ratio:.2f} of its time. Target: {most}, {verdict}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rhain", type=Path, default=compare.HERE.parent / "target/release/rhain")
    parser.add_argument("--runs", type=int, default=7)
    args = parser.parse_args()
    analysis_data.prepare(DATA)
    theirs = peers(args.runs)
    given = ["--arg", f"files={DATA}/*_1991.nc", "--arg-json", f"runs={args.runs}", "--arg-json", f"turns={TURNS}"]
    done = subprocess.run([args.rhain, "run", compare.HERE / "alone.rhai", *given], check=True, stdout=subprocess.PIPE)
    ours = json.loads(done.stdout)
    for name, most in TARGETS.items():
        report(name, ours[name], "numba", theirs[name], most)
    for name in "loop at the top level", "interpreted loop":
        report(name, ours[name], "CPython", theirs["loop"], MOST_TIMES_PYTHON)
    seconds = ours["compiling"][0]
    verdict = "met" if seconds <= MOST_COMPILING_SECONDS else "missed"
    print(f"compiling wetbulb: {1000 * seconds:.2f} ms. Target: {1000 * MOST_COMPILING_SECONDS:.0f} ms, {verdict}")


if __name__ == "__main__":
    main()
