"""xclim's side of spi.rhai, used as well as it can be on two cores.

Usage: spi_peer.py NAME DATA OUT
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

from analysis_peers import record


def spi_of(months: Any) -> Any:
    from xclim import indices

    # A gamma distribution from 0, as rhain fits it. xclim's default also fits the lower bound, which is far slower.
    return indices.standardized_precipitation_index(months, window=3, fitkwargs={"floc": 0}).reset_coords(drop=True)


def spi_xclim(data: str, out: str) -> None:
    """The fits hold Python's lock, so each half of the map gets a process."""
    import xarray as xr
    import xclim  # noqa: F401 (once, before the fork)

    months = record(data, "pr").resample(time="MS").mean(keep_attrs=True).load().astype("f8")
    middle = months.sizes["lat"] // 2
    with ProcessPoolExecutor(2, get_context("fork")) as pool:
        halves = list(pool.map(spi_of, [months.isel(lat=slice(middle)), months.isel(lat=slice(middle, None))]))
    xr.concat(halves, "lat").drop_attrs().rename("spi").to_netcdf(out)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
