"""What rhain writes, as xarray and CDO read it; and what xarray wrote, as rhain extends it."""

import contextlib
import os
import subprocess
import time

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conftest import BARE, RHAIN, evaluate, rhain

RNG = np.random.default_rng(1)


def weather(start="2020-01-01", steps=6, freq="6h", calendar="standard"):
    times = xr.date_range(start, periods=steps, freq=freq, calendar=calendar)
    cells = RNG.normal(280, 5, (steps, 3, 4)).astype("f4")
    cells[0, 0, 0] = np.nan
    variables = {
        "t2m": (("time", "lat", "lon"), cells, {"units": "K", "long_name": "température"}),
        "flags": (("time", "lat"), RNG.integers(0, 200, (steps, 3)).astype("u1")),
        "time_bnds": (("time", "nv"), np.stack([times, times + pd.Timedelta("1h")], 1)),
        "height": (("lat", "lon"), np.arange(12.0).reshape(3, 4)),
    }
    coords = {
        "time": ("time", times, {"bounds": "time_bnds"}),
        "lat": ("lat", [60.0, 50, 40], {"units": "degrees_north"}),
        "lon": ("lon", [0.0, 10, 20, 30], {"units": "degrees_east"}),
        "level": 2.0,
    }
    return xr.Dataset(variables, coords, {"title": "weather"})


def joined(*parts):
    return xr.concat(parts, "time", data_vars="minimal", coords="minimal")


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
@pytest.mark.parametrize("name", ["out.nc", "out.zarr"])
def test_a_copy_is_identical(name, calendar):
    source = weather(calendar=calendar).assign(site=("lon", ["a", "bé", "", "d"]), wet=("lat", [True, False, True]))
    source.to_netcdf("in.nc")
    rhain("eval", f'open("in.nc").{"to_zarr" if "zarr" in name else "to_netcdf"}("{name}")')
    xr.testing.assert_identical(xr.load_dataset(name), source)


def test_cdo_reads_the_grid_and_the_times():
    source = weather()[["t2m"]]
    source.to_netcdf("in.nc")
    rhain("eval", 'open("in.nc").resample("1D").max().to_netcdf("out.nc", #{compression: 1})')
    printed = subprocess.check_output(["cdo", "-s", "outputtab,date,value,nohead", "-fldmean", "out.nc"], text=True)
    dates, means = zip(*(line.split() for line in printed.splitlines()), strict=True)
    assert dates == ("2020-01-01", "2020-01-02")
    np.testing.assert_allclose(np.array(means, float), evaluate('open("out.nc").t2m.area_mean().values()'), rtol=1e-5)


def test_parquet_is_xarrays_table():
    source = weather()[["t2m"]]
    source.to_netcdf("in.nc")
    rhain("eval", 'open("in.nc").to_parquet("out.parquet")')
    expected = source.to_dataframe().reset_index()
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected, check_like=True, check_dtype=False)


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("consolidated", [True, False])
def test_a_store_of_xarrays_takes_finer_steps_and_xarray_goes_on(zarr_format, consolidated):
    first, second, third = weather(freq="1D", steps=3), weather("2020-01-04T06:00:30"), weather("2020-02-01")
    store = {"group": "default", "zarr_format": zarr_format, "consolidated": consolidated}
    first.to_zarr("cube.zarr", encoding={"t2m": {"chunks": (2, 2, 4)}}, **store)
    second.transpose("lon", "time", ...).to_netcdf("second.nc")
    rhain("ingest", "netcdf", "-i", "second.nc", "-t", "cube.zarr", "--option", "resume_existing=true")
    xr.testing.assert_identical(xr.open_zarr("cube.zarr", group="default").load(), joined(first, second))
    third.to_zarr("cube.zarr", append_dim="time", **store)
    xr.testing.assert_equal(xr.open_zarr("cube.zarr", group="default").load(), joined(first, second, third))
    rhain("verify", "cube.zarr")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda ds: ds.assign(flags=ds.flags.astype("i4") + 300), ["flags", "uint8", "out of range"]),
        (lambda ds: ds.assign(t2m=ds.t2m.copy(data=ds.t2m.values + 900)), ["t2m", "int16", "out of range"]),
        (lambda ds: ds.convert_calendar("noleap"), ["noleap"]),
        (lambda ds: ds.isel(lat=slice(None, None, -1)), ["lat"]),
        (lambda ds: ds.assign_coords(lon=ds.lon + 360), ["lon"]),
    ],
)
def test_what_a_store_cannot_hold_is_refused(change, words):
    first = weather().drop_vars("time_bnds")
    packed = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -32768}
    first.to_zarr("cube.zarr", group="default", encoding={"t2m": packed})
    change(weather("2020-02-01").drop_vars("time_bnds")).to_netcdf("late.nc")
    refusal = rhain("ingest", "netcdf", "-i", "late.nc", "-t", "cube.zarr", "--option", "resume_existing=true", code=1)
    assert all(word in refusal.stderr for word in [*words, "late.nc"]), refusal.stderr
    xr.testing.assert_allclose(xr.open_zarr("cube.zarr", group="default").load(), first, atol=0.006)


def test_fractions_of_a_second_are_steps_of_their_own():
    for seconds in 0.0, 0.25, 0.99999:
        times = {"time": ("time", [1.6e9 + seconds], {"units": "seconds since 1970-01-01"})}
        xr.Dataset({"v": ("time", [seconds])}, times).to_netcdf("part.nc")
        rhain("ingest", "netcdf", "-i", "part.nc", "-t", "cube.zarr", "--option", "update=true")
    times = xr.open_zarr("cube.zarr", group="default").time
    assert (times.diff("time") / np.timedelta64(1, "ms")).values.tolist() == [250, 750]


def test_after_a_kill_xarray_sees_the_old_state_or_the_new():
    options = ["--option", "resume_existing=true", "--option", 'zarr_chunk_shape={"time":4,"lat":1}']
    stored, took = None, 0
    for day in range(1, 25):
        part = weather(f"{2000 + day}-01-01")
        part.to_netcdf("part.nc")
        old, stored = stored, part if stored is None else joined(stored, part)
        words = ["ingest", "netcdf", "-i", "part.nc", "-t", "cube.zarr", *options]
        if old is not None:
            writer = subprocess.Popen([RHAIN, *words], env=BARE, stdout=subprocess.DEVNULL)
            time.sleep(took * RNG.random())
            writer.kill()
            writer.wait()
            seen = xr.open_zarr("cube.zarr", group="default").load()
            assert seen.identical(old) or seen.identical(stored)
        start = time.perf_counter()
        rhain(*words)
        took = max(took, time.perf_counter() - start)
    xr.testing.assert_identical(xr.open_zarr("cube.zarr", group="default").load(), stored)
    assert set(os.listdir("cube.zarr/.rhain")) - {"runs.json"} == {"runs", "store.json"}


def days(numbers):
    """Each day's cells hold its number."""
    times = pd.Timestamp("2020-01-01") + pd.to_timedelta(numbers, "D")
    return xr.Dataset({"v": (("time", "x"), np.outer(numbers, np.ones(50)))}, {"time": times, "x": np.arange(50)})


def test_xarray_never_sees_a_value_under_another_date_while_a_day_is_inserted():
    words = ["ingest", "netcdf", "-i", "part.nc", "-t", "cube.zarr", "--option", "update=true"]
    days(range(100, 400)).to_netcdf("part.nc")
    rhain(*words, "--option", 'zarr_chunk_shape={"time":1}')
    took = 0
    for late in range(99, 87, -1):
        days([late]).to_netcdf(f"{late}.nc")
        words[3] = f"{late}.nc"
        writer = subprocess.Popen([RHAIN, *words], env=BARE, stdout=subprocess.DEVNULL)
        time.sleep(took * RNG.random())
        writer.kill()
        writer.wait()
        with contextlib.suppress(FileNotFoundError, KeyError, ValueError):
            seen = xr.open_zarr("cube.zarr", group="default").load()
            assert seen.equals(days(range(late, 400))) or seen.equals(days(range(late + 1, 400)))
        start = time.perf_counter()
        rhain(*words)
        took = max(took, time.perf_counter() - start)
    xr.testing.assert_equal(xr.open_zarr("cube.zarr", group="default").load(), days(range(88, 400)))


@pytest.mark.parametrize("consolidated", [True, False])
def test_a_store_that_xarray_has_appended_to_is_read_whole_and_appended_to_again(consolidated):
    days(range(5)).to_netcdf("first.nc")
    days([9]).to_netcdf("last.nc")
    evaluate('open("first.nc").to_zarr("cube.zarr", #{chunks: #{time: 3}})')
    days(range(5, 9)).to_zarr("cube.zarr", append_dim="time", consolidated=consolidated)
    assert evaluate('open("cube.zarr").v.mean("x").values()') == list(range(9))
    evaluate('open("last.nc").to_zarr("cube.zarr", #{append_dim: "time"})')
    xr.testing.assert_equal(xr.open_zarr("cube.zarr").load(), days(range(10)))
    rhain("verify", "cube.zarr")
