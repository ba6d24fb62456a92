"""The peers' side of each workload of analysis.py, each used as well as it can be on two cores.

Usage: analysis_peers.py NAME DATA OUT
"""

import subprocess
import sys
from pathlib import Path
from typing import Any


def record(data: str, name: str) -> Any:
    import xarray as xr

    return xr.open_mfdataset(f"{data}/{name}_*.nc", chunks={"time": 366})[name]


def bucket_numba(data: str, out: str) -> None:
    """A year at a time, carrying the state by hand: much faster than apply_ufunc, which must rechunk."""
    import analysis_kernels
    import numpy as np
    import xarray as xr

    water = np.full((96, 192), 75.0)
    years = []
    for path in sorted(Path(data).glob("pr_*.nc")):
        rain, heat = (xr.open_dataarray(str(path).replace("/pr_", f"/{name}_")) for name in ("pr", "tasmax"))
        for year in map(str, np.unique(rain.time.dt.year)):
            days = rain.sel(time=year)
            soil = days.copy(data=analysis_kernels.bucket(days.values, heat.sel(time=year).values, water))
            years.append(soil.min("time", skipna=False))
    xr.concat(years, "time").rename("soil").to_netcdf(out)


def wetbulb_numba(data: str, out: str) -> None:
    import analysis_kernels
    import xarray as xr

    inputs = [record(data, name) for name in ("tasmax", "tasmin")]
    wet = xr.apply_ufunc(analysis_kernels.wetbulb, *inputs, dask="parallelized", output_dtypes=["f8"])
    wet.resample(time="YS").max().rename("wetbulb").to_netcdf(out)


def sen_numba(data: str, out: str) -> None:
    import analysis_kernels
    import xarray as xr

    months = record(data, "tasmax").sel(time=slice("1991", "2000")).astype("f8").resample(time="MS").mean().load()
    xr.apply_ufunc(analysis_kernels.sen, months, input_core_dims=[["time"]]).rename("slope").to_netcdf(out)


def extremes_xclim(data: str, out: str) -> None:
    import xarray as xr
    from xclim import indices

    hot, cold, rain = (record(data, name) for name in ("tasmax", "tasmin", "pr"))
    found = {
        "frost": indices.frost_days(cold),
        "summer": indices.tx_days_above(hot, "25 degC"),
        "wet": indices.wetdays(rain, "1 mm/day"),
        "cdd": indices.maximum_consecutive_dry_days(rain, "1 mm/day"),
        "cwd": indices.maximum_consecutive_wet_days(rain, "1 mm/day"),
        "rx1day": indices.max_n_day_precipitation_amount(rain, 1),
        "rx5day": indices.max_n_day_precipitation_amount(rain, 5),
        "txx": hot.resample(time="YS").max(),
    }
    xr.Dataset(found).to_netcdf(out)


def regrid_cdo(data: str, out: str) -> None:
    grid, weights = f"{out}.grid", f"{out}.weights"
    Path(grid).write_text("gridtype=lonlat\nxsize=120\nysize=60\nxfirst=0\nxinc=3\nyfirst=-88.5\nyinc=3\n")
    files = sorted(map(str, Path(data).glob("tasmax_*.nc")))
    subprocess.run(["cdo", "-s", f"gencon,{grid}", "-seltimestep,1", files[0], weights], check=True)
    one = f'cdo -s remap,{grid},{weights} "$0" {out}.part.$(basename "$0")'
    subprocess.run(["xargs", "-P", "2", "-n", "1", "sh", "-c", one], input="\n".join(files), text=True, check=True)
    subprocess.run(f"cdo -s mergetime {out}.part.* {out}", shell=True, check=True)


def zonal_sparse(data: str, out: str) -> None:
    """exactextract's cell coverage, found once and applied as a sparse matrix: far faster than one call a step."""
    import json

    import numpy as np
    import xarray as xr
    from exactextract import exact_extract
    from exactextract.raster import NumPyRasterSource
    from scipy import sparse

    hot = record(data, "tasmax")
    features = json.loads(Path(data, "districts.geojson").read_text())["features"]
    grid = NumPyRasterSource(np.zeros((96, 192)), -0.9375, -90, 359.0625, 90)
    weights = sparse.lil_array((len(features), 96 * 192))
    for n, found in enumerate(exact_extract(grid, features, ["cell_id", "coverage"])):
        row, column = np.divmod(found["properties"]["cell_id"], 192)
        areas = found["properties"]["coverage"] * np.cos(np.radians(hot.lat.values[95 - row]))
        weights[n, (95 - row) * 192 + column] = areas / areas.sum()
    weights = weights.tocsr()
    means = hot.data.map_blocks(lambda b: (weights @ b.reshape(len(b), -1).T).T, drop_axis=2, dtype="f8")
    xr.DataArray(means.compute(), {"time": hot.time}, ("time", "zone"), "tasmax").to_netcdf(out)


def grib_cdo(data: str, out: str) -> None:
    subprocess.run(["cdo", "-s", "-f", "nc4", "setname,t2m", "-daymean", f"{data}/hourly.grib2", out], check=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
