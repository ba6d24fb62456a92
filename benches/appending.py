"""Times the append of one step to a short store and to a long one.

Usage: appending.py [RHAIN]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RHAIN = Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "target/release/rhain").resolve()
MAKE = """
let times = date_range(time("2000") + `${args.first}h`, args.steps, "1h");
let map = field(arange(30), #{dims: ["y"]}) * sin(field(arange(40), #{dims: ["x"]}));
(times.dayofyear + times.hour * map).astype("float32").rename("v").to_netcdf("in.nc");
"""


def ingest(folder: str, first: int, steps: int) -> float:
    arguments = ["--arg-json", f"first={first}", "--arg-json", f"steps={steps}"]
    subprocess.run([RHAIN, "eval", *arguments, MAKE], cwd=folder, check=True)
    words = ["ingest", "netcdf", "-i", "in.nc", "-t", "cube.zarr", "--option", "resume_existing=true"]
    start = time.perf_counter()
    subprocess.run([RHAIN, *words], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


if __name__ == "__main__":
    for stored in 100, 100_000:
        with tempfile.TemporaryDirectory() as folder:
            ingest(folder, 0, stored)
            seconds = statistics.median(ingest(folder, stored + more, 1) for more in range(9))
            print(f"one step after {stored}: {1000 * seconds:.0f} ms")
