"""Times the installed wheel: kernels on DataArrays beside warm numba, the cost of a call, and the command's start.

Usage: in_python.py [--rhain PATH] [--runs N]     (docs/performance.md has the method)
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import analysis_data
import compare
import kernels
import xarray as xr

import rhain

MOST_CALL_SECONDS = 0.002
CALLS = {
    "bucket": 'apply(|rain, heat| kernels::bucket(rain, heat), [rain, hot], "time")',
    "wetbulb": "apply(|air, dew| kernels::wetbulb(air, dew), [hot, cold])",
}


def median_seconds(work: Callable[[], Any], runs: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(runs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rhain", type=Path, default=compare.HERE.parent / "target/release/rhain")
    parser.add_argument("--runs", type=int, default=7)
    args = parser.parse_args()
    analysis_data.prepare(kernels.DATA)
    theirs = kernels.peers(args.runs)
    files = {"rain": "pr", "hot": "tasmax", "cold": "tasmin"}
    given = {name: xr.open_dataarray(kernels.DATA / f"{file}_1991.nc")[:730].load() for name, file in files.items()}
    for name, call in CALLS.items():
        code = f'import "{compare.HERE / "kernels"}" as kernels; {call}'
        ours = kernels.timed(lambda code=code: rhain.eval(code, **given).values, args.runs)  # type: ignore[misc]
        kernels.report(name, ours, "numba", theirs[name], kernels.TARGETS[name])

    small = given["hot"][:90, :4, :6].copy()
    overheads: dict[str, Callable[[], Any]] = {
        "plain values": lambda: rhain.eval("n + 1", n=1),
        "a small DataArray in and out": lambda: rhain.eval("t + 1", t=small),
        f"{given['hot'].nbytes >> 20} MB in, and a number out": lambda: rhain.eval("t.shape[0]", t=given["hot"]),
    }
    for name, work in overheads.items():
        seconds = median_seconds(work, 500)
        verdict = "met" if seconds <= MOST_CALL_SECONDS else "missed"
        print(f"a call with {name}: {1000 * seconds:.2f} ms. Target: {1000 * MOST_CALL_SECONDS:.0f} ms, {verdict}")
    for name, program in ("cargo's", args.rhain), ("the wheel's", Path(sys.executable).with_name("rhain")):
        seconds = median_seconds(lambda it=program: subprocess.check_output([it, "eval", "1"]), 100)  # type: ignore[misc]
        print(f"{name} command runs `rhain eval 1` in {1000 * seconds:.1f} ms")


if __name__ == "__main__":
    main()
