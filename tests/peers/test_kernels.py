"""Kernels against xarray, scipy and plain loops in numpy."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conftest import evaluate, rhain
from scipy import stats

SCRIPTS = Path(__file__).parents[2] / "scripts"


@pytest.fixture
def ds():
    random = np.random.default_rng(3)
    days = pd.date_range("2001-01-01", "2008-12-31")
    shape, dims = (days.size, 4, 5), ("time", "lat", "lon")
    season = -12 * np.cos(2 * np.pi * days.dayofyear.values / 365)[:, None, None]
    tas = 276 + season + random.normal(0, 4, shape)
    tas[random.random(shape) < 0.02] = np.nan
    tas[:, 0, 0] = np.nan
    tas[400:700, 1, 1] = np.nan
    pr = np.maximum(random.normal(0, 6, shape), 0) / 86400
    fields = {"tas": (dims, tas, {"units": "K"}), "pr": (dims, pr, {"units": "kg m-2 s-1"})}
    made = xr.Dataset(fields, {"time": days, "lat": np.arange(4.0), "lon": np.arange(5.0)})
    made.to_netcdf("in.nc")
    return made


def script(name, *settings):
    given = [word for setting in ("input=in.nc", "output=out.nc", *settings) for word in ("--arg", setting)]
    assert rhain("run", SCRIPTS / f"{name}.rhai", *given).stderr == ""
    return xr.load_dataset("out.nc")


def test_the_snow_model(ds):
    pack, swe = np.zeros((4, 5)), []
    for rain, celsius in zip(ds.pr.values * 86400, ds.tas.values - 273.15, strict=True):
        fallen = pack + rain * np.clip(1 - celsius / 2, 0, 1)
        swe.append(fallen - np.clip(2.5 * celsius, 0, fallen))
        pack = np.where(np.isnan(celsius), pack, swe[-1])
    np.testing.assert_allclose(script("snow", "factor=2.5").swe, swe, atol=1e-9)


def test_the_theil_sen_slope(ds):
    found = script("theil_sen", "variable=tas")
    years = ds.tas.resample(time="YS")
    means = years.mean().where(years.count() >= 0.9 * 365)
    assert found.slope[0, 0].isnull() and found.z[0, 0].isnull()
    for cell in (1, 1), (2, 3):
        series = means[:, *cell].dropna("time")
        pairs = series.size * (series.size - 1) / 2
        score = stats.kendalltau(series.time.dt.year, series).statistic * pairs
        np.testing.assert_allclose(found.slope[cell], stats.theilslopes(series, series.time.dt.year).slope)
        np.testing.assert_allclose(found.z[cell], (score - np.sign(score)) / np.sqrt(pairs * (2 * series.size + 5) / 9))


def test_spells(ds):
    def lengths(hot):
        edges = np.flatnonzero(np.diff(hot, prepend=False, append=False))
        return [length for length in edges[1::2] - edges[::2] if length >= 3]

    found = script("spells", "variable=tas", "above=288")
    expected = [lengths(year.values > 288) for _, year in ds.tas[:, 2, 2].resample(time="YS")]
    assert found["count"][:, 2, 2].values.tolist() == [len(year) for year in expected]
    assert found.longest[:, 2, 2].values.tolist() == [max(year) for year in expected]
    assert found.excess[:, 0, 0].isnull().all()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ('resample("QS-DEC")', lambda x: x.resample(time="QS-DEC")),
        ('groupby("time.season")', lambda x: x.groupby("time.season")),
        ("rolling(#{time: 6, center: true, min_periods: 4})", lambda x: x.rolling(time=6, center=True, min_periods=4)),
        ("rolling(#{lon: 2})", lambda x: x.rolling(lon=2)),
        ('coarsen(#{time: 7, lon: 2}, #{boundary: "trim"})', lambda x: x.coarsen(time=7, lon=2, boundary="trim")),
        ('coarsen(#{lat: 3}, #{boundary: "pad"})', lambda x: x.coarsen(lat=3, boundary="pad")),
    ],
)
@pytest.mark.parametrize("order", [["time", "lat", "lon"], ["lon", "time", "lat"]])
def test_reduce_is_xarrays(ds, ours, theirs, order):
    field = f'open("in.nc").tas.transpose({order})'.replace("'", '"')
    evaluate(f'{field}.{ours}.reduce(|x| x.max() - x.median()).to_netcdf("out.nc")')
    groups = theirs(ds.tas.transpose(*order))
    expected = groups.reduce(lambda x, axis: np.nanmax(x, axis) - np.nanmedian(x, axis))
    found = xr.load_dataset("out.nc").tas
    np.testing.assert_allclose(found, expected.transpose(*found.dims), atol=1e-12)
