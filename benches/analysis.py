"""Times a scientist's jobs in rhain beside the fastest peer, as whole processes, and checks that the answers agree.

Usage: analysis.py [WORKLOAD...] [--rhain PATH] [--runs N]     (docs/performance.md has the method)
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import analysis_data
import compare
import numpy as np
import xarray as xr

DATA = compare.DATA.parent / "analysis"
# The peer, and how many times faster than it rhain should be.
TARGETS = {"grib": ("grib_cdo", 1.5)}
TARGETS |= {"extremes": ("extremes_xclim", 15), "regrid": ("regrid_cdo", 6), "zonal": ("zonal_sparse", 12)}
TARGETS |= {"bucket": ("bucket_numba", 5), "wetbulb": ("wetbulb_numba", 4), "sen": ("sen_numba", 3)}
MOST_MB = {"grib": 200}
USUAL_MB = 300


def assert_same(found: Path, reference: Path) -> None:
    """A value that lies on a threshold may round either way, so one in ten thousand may differ."""
    ours = xr.load_dataset(found, decode_timedelta=False)
    # Bounds, which CDO adds, count as coordinates.
    for name, expected in xr.load_dataset(reference, decode_timedelta=False, decode_coords="all").data_vars.items():
        same = np.isclose(ours[name].values.squeeze(), expected.values.squeeze(), 1e-4, 1e-6, equal_nan=True)
        assert same.mean() > 0.9999, f"{name}: {1 - same.mean():.2%} of the values differ"


def medians(command: compare.Command, out: Path, runs: int) -> list[float]:
    samples = []
    for _ in range(runs):
        out.unlink(missing_ok=True)
        for part in out.parent.glob(f"{out.name}.*"):
            part.unlink()
        samples.append(compare.measure(command, out))
    return [statistics.median(each) for each in zip(*samples, strict=True)]


def race(name: str, own: compare.Command, peer: compare.Command, runs: int, multiple: float, most_mb: int) -> None:
    """Times both, checks that they agree, and says whether rhain is `multiple` times faster within `most_mb`."""
    with tempfile.TemporaryDirectory() as scratch:
        ours = Path(scratch, "rhain.nc")
        theirs = Path(scratch, "peer.nc")
        seconds, peak, _ = medians(own, ours, runs)
        peer_seconds, peer_peak, _ = medians(peer, theirs, runs)
        assert_same(ours, theirs)
    is_met = peer_seconds >= multiple * seconds and peak <= most_mb
    print(
        f"{name}: rhain {seconds:.2f} s, {peak:.0f} MB; peer {peer_seconds:.2f} s, {peer_peak:.0f} MB; "
        f"{peer_seconds / seconds:.1f} times. Target: {multiple} times in {most_mb} MB, {'met' if is_met else 'missed'}"
    )


def report(workload: str, rhain: Path, runs: int) -> None:
    peer, multiple = TARGETS[workload]
    script = compare.HERE / f"{workload}.rhai"
    given = ["--arg", f"files={DATA}/*.nc", "--arg", f"districts={DATA}/districts.geojson"]
    if workload == "grib":
        given = ["--arg", f"file={analysis_data.hourly_grib(DATA)}"]
    race(
        f"{workload} beside {peer}",
        lambda out: [rhain, "run", script, *given, "--arg", f"out={out}"],
        lambda out: [sys.executable, compare.HERE / "analysis_peers.py", peer, DATA, out],
        runs,
        multiple,
        MOST_MB.get(workload, USUAL_MB),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
    parser.add_argument("--rhain", type=Path, default=compare.HERE.parent / "target/release/rhain")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    analysis_data.prepare(DATA)
    # This fills numba's cache, so that no timed run compiles.
    subprocess.run(
        [sys.executable, "-c", "import analysis_kernels; analysis_kernels.warm()"], cwd=compare.HERE, check=True
    )
    for workload in args.workloads:
        report(workload, args.rhain.resolve(), args.runs)


if __name__ == "__main__":
    main()
