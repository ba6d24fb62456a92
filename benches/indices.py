"""Times the library beside xclim and xarray, as whole processes, and checks that the answers agree.

Usage: indices.py [WORKLOAD...] [--rhain PATH] [--runs N]     (docs/performance.md has the method)

A workload NAME or NAME-VARIANT is a script NAME.rhai, a function here that does the same in the peer, and a line
of WORKLOADS.
"""

import argparse
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import analysis
import analysis_data
import compare
import numpy as np
import pandas as pd
import xarray as xr
from scipy import signal

GRID = analysis.DATA
STATIONS = compare.DATA.parent / "stations"
MONTHS = compare.DATA.parent / "months"
STATION_COUNT = 176
MOST_MB = 500


def prepare_stations(folder: Path) -> None:
    """65 years of daily maxima, with weather that lasts for days."""
    path = folder / "tasmax_1950.nc"
    if path.exists():
        return
    days = pd.date_range("1950-01-01", "2014-12-31")
    noise = np.random.default_rng(4).normal(0, 2, (days.size, STATION_COUNT))
    season = -12 * np.cos(2 * np.pi * days.dayofyear.values / 365.25)[:, None]
    values = 288 + season + signal.lfilter([1], [1, -0.7], noise, axis=0)
    folder.mkdir(parents=True, exist_ok=True)
    xr.DataArray(values, {"time": days}, ("time", "station"), "tasmax", {"units": "K"}).to_netcdf(f"{path}.part")
    Path(f"{path}.part").rename(path)


def prepare_months(folder: Path) -> None:
    """The grid's rain as monthly means, which is what SPI is mostly computed from."""
    path = folder / "pr_1991.nc"
    if path.exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    days = xr.open_mfdataset(str(GRID / "pr_*.nc")).pr
    days.resample(time="MS").mean(keep_attrs=True).to_netcdf(f"{path}.part", encoding={"pr": {"zlib": True}})
    Path(f"{path}.part").rename(path)


def hot_days(hot: xr.DataArray, base: slice, bootstrap: bool) -> xr.DataArray:
    from xclim.core.calendar import percentile_doy
    from xclim.indices import tx90p

    threshold = percentile_doy(hot.sel(time=base), window=5, per=90).sel(percentiles=90)
    return tx90p(hot, threshold, bootstrap=bootstrap).rename("tx90p").drop_vars("percentiles", errors="ignore")


def tx90p_xclim(data: xr.Dataset) -> xr.DataArray:
    return hot_days(data.tasmax.load().chunk(time=-1, lat=4), slice("1991", "2000"), bootstrap=False)


def bootstrap_xclim(data: xr.Dataset) -> xr.DataArray:
    return hot_days(data.tasmax.load(), slice("1961", "1990"), bootstrap=True)


def spi_of(months: xr.DataArray) -> xr.DataArray:
    from xclim.indices import standardized_precipitation_index

    # A gamma distribution from 0, as rhain fits it. xclim's default also fits the lower bound, which is far slower.
    return standardized_precipitation_index(months, window=3, fitkwargs={"floc": 0}).reset_coords(drop=True)


def spi_xclim(data: xr.Dataset) -> xr.DataArray:
    """The fits hold Python's lock, so each half of the map gets a process."""
    import xclim  # noqa: F401 (once, before the fork)

    months = data.pr.resample(time="MS").mean(keep_attrs=True).load().astype("f8")
    middle = months.sizes["lat"] // 2
    with ProcessPoolExecutor(2, get_context("fork")) as pool:
        halves = list(pool.map(spi_of, [months.isel(lat=slice(middle)), months.isel(lat=slice(middle, None))]))
    return xr.concat(halves, "lat").drop_attrs().rename("spi")


def stations_xarray(data: xr.Dataset) -> xr.DataArray:
    """Picking from chunks in memory is far quicker than having dask pick."""
    count = xr.DataArray(np.arange(5000), dims="station")
    places = {"lat": count * 61.803 % 170 - 85, "lon": count * 137.508 % 358}
    return data.tasmax.load().sel(places, method="nearest")


class Workload(NamedTuple):
    files: Path
    peer: Callable[[xr.Dataset], xr.DataArray]
    # How many times faster than the peer rhain should be.
    multiple: int


WORKLOADS = {
    "tx90p": Workload(GRID / "tasmax_*.nc", tx90p_xclim, 15),
    "bootstrap": Workload(STATIONS / "tasmax_*.nc", bootstrap_xclim, 20),
    "spi": Workload(MONTHS / "pr_*.nc", spi_xclim, 20),
    "spi-from-days": Workload(GRID / "pr_*.nc", spi_xclim, 20),
    "stations": Workload(GRID / "tasmax_*.nc", stations_xarray, 1),
}


def run_peer(name: str, out: Path) -> None:
    files, peer, _ = WORKLOADS[name]
    peer(xr.open_mfdataset(str(files), chunks={"time": 366})).to_netcdf(out)


def report(name: str, rhain: Path, runs: int) -> None:
    files, _, multiple = WORKLOADS[name]
    given: list[str | Path] = [compare.HERE / f"{name.split('-')[0]}.rhai", "--arg", f"files={files}"]
    analysis.race(
        name,
        lambda out: [rhain, "run", *given, "--arg", f"out={out}"],
        lambda out: [sys.executable, __file__, name, "--peer", out],
        runs,
        multiple,
        MOST_MB,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--rhain", type=Path, default=compare.HERE.parent / "target/release/rhain")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--peer", type=Path, metavar="OUT", help="only run the peer, and write its result here")
    args = parser.parse_args()
    if args.peer:
        return run_peer(args.workloads[0], args.peer)
    analysis_data.prepare(GRID)
    prepare_stations(STATIONS)
    prepare_months(MONTHS)
    for name in args.workloads:
        report(name, args.rhain.resolve(), args.runs)


if __name__ == "__main__":
    main()
