"""The standard library's tests, spectra, extremes and ensembles, against scipy and numpy."""

import os
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from conftest import rhain
from scipy import signal, stats

MODULES = "".join(f'import "{name}" as {name};' for name in ("stats", "signal", "extremes", "ensembles"))


def computed(code, note=""):
    *statements, last = code.split(";")
    opening = f'{MODULES} let ds = open("in.nc"); let x = ds.tas; let y = ds.pr; {";".join(statements)};'
    said = rhain("eval", f'{opening} {last}.to_netcdf("out.nc")').stderr
    assert note in said if note else said == ""
    return xr.load_dataset("out.nc")


def record(steps=60, freq="YS", calendar="noleap", gaps=0.1, lats=(10.0, 35.0, 60.0), start="1950"):
    random = np.random.default_rng(steps)
    times = xr.date_range(f"{start}-01-01", periods=steps, freq=freq, calendar=calendar, use_cftime=True)
    shape, dims = (steps, len(lats), 4), ("time", "lat", "lon")
    tas = (285 + np.linspace(0, 1, steps)[:, None, None] + random.normal(size=shape)).round(1)
    pr = stats.genextreme.rvs(np.linspace(-0.3, 0.3, 4), 40 + 2 * (tas - 285), 9, random_state=random)
    for values in tas, pr:
        values[random.random(shape) < gaps] = np.nan
        values[:, 0, 0] = np.nan
    fields = {"tas": (dims, tas, {"units": "K"}), "pr": (dims, pr, {"units": "mm"})}
    made = xr.Dataset(fields, {"time": times, "lat": list(lats), "lon": np.arange(4.0) * 10})
    made.to_netcdf("in.nc")
    return made


def each_cell(ds, found):
    """Each cell's record and results, but for the one that has no values."""
    assert found.drop_vars("df", errors="ignore").isel(lat=0, lon=0).to_array().isnull().all()
    return [(ds.isel(lat=j, lon=i), found.isel(lat=j, lon=i)) for j, i in list(np.ndindex(3, 4))[1:]]


def present(series):
    return series.dropna("time").values


def pairs(cell):
    return present(cell.tas.where(cell.pr.notnull())), present(cell.pr.where(cell.tas.notnull()))


def halves(cell):
    return present(cell.tas[:25]), present(cell.tas[25:])


HALVES = 'x.isel(#{time: 0..25}), x.isel(#{time: 25..60}).convert_units("degC")'
TESTS = {
    "linregress(x, y)": lambda cell: stats.linregress(*pairs(cell)),
    "linregress(x.time, x)": lambda cell: stats.linregress(cell.tas.dropna("time").time.dt.year, present(cell.tas)),
    "pearsonr(x, y)": lambda cell: stats.pearsonr(*pairs(cell)),
    "spearmanr(x, y)": lambda cell: stats.spearmanr(*pairs(cell)),
    "ttest_1samp(x, 285.3)": lambda cell: stats.ttest_1samp(present(cell.tas), 285.3),
    f"ttest_ind({HALVES})": lambda cell: stats.ttest_ind(*halves(cell)),
    f'ttest_ind({HALVES}, "time", false)': lambda cell: stats.ttest_ind(*halves(cell), equal_var=False),
}


@pytest.mark.parametrize("call", TESTS)
def test_a_test_gives_what_scipy_does(call):
    for cell, found in each_cell(record(), computed(f"stats::{call}")):
        expected = TESTS[call](cell)
        for name in found:
            np.testing.assert_allclose(found[name], getattr(expected, name), rtol=1e-8, err_msg=name)


def check_mann_kendall(series, years, found):
    n = series.size
    score = np.sign(series[None] - series[:, None])[np.triu_indices(n, 1)].sum()
    # scipy's variance has the same correction for ties, and its z none for continuity.
    z = stats.norm.isf(stats.kendalltau(years, series, method="asymptotic").pvalue / 2)
    np.testing.assert_allclose(found.s, score)
    np.testing.assert_allclose(
        found.z * score, z * abs(score - np.sign(score)) * np.sign(score) ** 2, rtol=1e-6, atol=1e-9
    )
    np.testing.assert_allclose(found.slope, stats.theilslopes(series, years).slope, rtol=1e-3, atol=1e-12)


def test_mann_kendall_with_ties():
    for cell, found in each_cell(record(), computed("stats::mann_kendall(x)")):
        check_mann_kendall(present(cell.tas), cell.tas.dropna("time").time.dt.year.values, found)
        assert found.slope.units == "K yr-1"


def check_gev(series, found):
    ours = (found.c.item(), found["loc"].item(), found.scale.item())
    theirs = stats.genextreme.fit(series, 0, loc=np.median(series), scale=series.std())
    assert stats.genextreme.nnlf(ours, series) <= stats.genextreme.nnlf(theirs, series) + 1e-8
    np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(found.level, stats.genextreme.isf([0.5, 0.01], *ours))


GEV = "let fit = extremes::gev_fit(MAXIMA); fit.assign(#{level: extremes::return_level(fit, [2, 100])})"


def test_return_levels():
    for cell, found in each_cell(record(), computed(GEV.replace("MAXIMA", "y"))):
        check_gev(present(cell.pr), found)
        assert found.level.units == "mm"


def test_a_fit_by_l_moments_has_those_of_the_sample():
    for cell, found in each_cell(record(), computed('extremes::gev_fit(y, "PWM")')):
        mean, _, skew = stats.lmoment(present(cell.pr), [1, 2, 3])
        c, loc, scale = found.c.item(), found["loc"].item(), found.scale.item()
        np.testing.assert_allclose(2 * (1 - 3**-c) / (1 - 2**-c) - 3, skew, atol=1e-7)
        np.testing.assert_allclose(stats.genextreme.mean(c, loc, scale), mean)


def test_eofs_are_weighted_by_area():
    x = record(gaps=0).tas
    found = computed("stats::eof(x, 3)")
    weights = np.sqrt(np.cos(np.deg2rad(x.lat)))
    anomaly = x - x.mean("time")
    _, s, vh = np.linalg.svd((anomaly * weights).values.reshape(60, -1)[:, 1:], full_matrices=False)
    np.testing.assert_allclose(found.variance_fraction, (s**2 / (s**2).sum())[:3])
    np.testing.assert_allclose(abs(found.eofs.values.reshape(3, -1)[:, 1:]), abs(vh[:3]), atol=1e-9)
    regressed = xr.cov(anomaly, found.pcs / found.pcs.std("time", ddof=1), "time")
    np.testing.assert_allclose(found.patterns, regressed.transpose(*found.patterns.dims), atol=1e-9)
    assert found.patterns.units == "K"


def test_eofs_of_stations_have_equal_weights():
    x = record(gaps=0).tas.isel(lon=1)
    found = computed('stats::eof(x.isel(#{lon: 1}).drop_vars(["lat", "lon"]).rename(#{lat: "station"}), 2, 1)')
    s = np.linalg.svd(x - x.mean("time"), compute_uv=False)
    np.testing.assert_allclose(found.variance_fraction, (s**2 / (s**2).sum())[:2])


def test_a_slope_keeps_a_ratio_of_like_units():
    record(gaps=0)
    days = 'let days = x.assign_attrs(#{units: "days"});'
    trend = computed(f'{days} days.trend().rename("slope")').slope
    found = computed(f'{days} stats::linregress(days.time, days).slope.convert_units("days/year")').slope
    np.testing.assert_allclose(found, trend)
    assert computed(f"{days} stats::mann_kendall(days)").slope.units == trend.units
    ratio = computed('stats::linregress(y.convert_units("cm"), y).slope.convert_units("1")').slope
    np.testing.assert_allclose(ratio.isel(lon=1), 1)


@pytest.mark.parametrize("freq", ["QS-DEC", "YS-JUL"])
def test_an_ensemble_of_seasons_or_water_years(freq):
    expected = record(freq="MS", gaps=0).tas.resample(time=freq).mean()
    means = f'let means = x.resample("{freq}").mean();'
    means += 'let other = means.convert_calendar("360_day", #{align_on: "date"});'
    found = computed(f'{means} ensembles::create_ensemble([means, other]).rename("tas")').tas
    np.testing.assert_array_equal(found.time, expected.time)
    np.testing.assert_allclose(found.isel(realization=1), expected)


@pytest.mark.parametrize(
    ("call", "oracle"),
    [
        ("periodogram(x)", lambda x: signal.periodogram(x, 4, axis=0)),
        ("welch(x, 64)", lambda x: signal.welch(x, 4, nperseg=64, axis=0)),
        ("welch(x, 33)", lambda x: signal.welch(x, 4, nperseg=33, axis=0)),
    ],
)
def test_a_spectrum(call, oracle):
    frequencies, expected = oracle(record(301, "6h", gaps=0).tas.values)
    found = computed(f"signal::{call}").density.transpose("frequency", "lat", "lon")
    np.testing.assert_allclose(found.frequency, frequencies)
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-15)
    assert (found.frequency.units, set(found.units.split())) == ("d-1", {"K2", "d"})


@pytest.mark.parametrize(("order", "kind"), [(4, "lowpass"), (3, "highpass"), (1, "lowpass")])
def test_a_butterworth_filter(order, kind):
    x = record(200, "D", gaps=0).tas
    expected = signal.sosfiltfilt(signal.butter(order, 1 / 12, kind, fs=1, output="sos"), x, axis=0)
    np.testing.assert_allclose(computed(f'signal::butterworth(x, 12, {order}, "{kind}")').tas, expected, atol=1e-8)


def test_lanczos_filters():
    x = record(200, "D", gaps=0.002).tas
    windows = x.rolling(time=31, center=True).construct("lag")
    weights = [signal.firwin(33, 1 / period, window="lanczos", fs=1)[1:-1] for period in (5, 20)]
    wide, narrow = (windows.dot(xr.DataArray(each, dims="lag")) for each in weights)
    calls = "low: signal::lowpass(x, 20, 31), high: signal::highpass(x, 5, 31), band: signal::bandpass(x, [5, 20], 31)"
    found = computed(f"dataset(#{{{calls}}})")
    for name, expected in {"low": narrow, "high": x - wide, "band": wide - narrow}.items():
        np.testing.assert_allclose(found[name], expected, atol=1e-9)


@pytest.mark.parametrize("freq", ["D", "MS"])
def test_an_ensemble_across_calendars_grids_and_units(freq):
    plans = [
        ("standard", (10.0, 35.0, 60.0), "1952"),
        ("360_day", np.arange(0.0, 75, 5), "1952"),
        ("noleap", (10.0, 35.0, 60.0), "1953"),
    ]
    members = []
    for nth, (calendar, lats, start) in enumerate(plans):
        x = record(500, freq, calendar, 0, lats, start).tas
        series = x[:, 1, 1].drop_vars(["lat", "lon"])
        stored = series.broadcast_like(x).assign_coords(height=nth)
        stored = stored.assign_attrs(units="K") if nth < 2 else (stored - 273.15).assign_attrs(units="degC")
        stamps = stored.time + np.timedelta64(12 * nth, "h").item() / 2
        stored.assign_coords(time=stamps).to_netcdf(f"m{nth}.nc")
        members.append(series.convert_calendar("noleap", align_on="year" if freq == "D" else "date"))
    expected = xr.concat(members, "realization", join="outer")
    joining = "let all = ensembles::create_ensemble([0, 1, 2].map(|nth| open(`m${nth}.nc`).tas))"
    note = "lack 5 days" if freq == "D" else ""
    found = computed(f"{joining}; ensembles::ensemble_mean_std_max_min(all)", note).isel(lat=1, lon=2)
    np.testing.assert_array_equal(found.time, expected.time)
    for name, statistic in {"mean": expected.mean, "stdev": expected.std, "count": expected.count}.items():
        np.testing.assert_allclose(found[name], statistic("realization"), atol=1e-9)


@pytest.mark.skipif("RHAIN_REAL_FILES" not in os.environ, reason="RHAIN_REAL_FILES names a folder of public files")
def test_real_files_of_cities():
    cities = xr.load_dataset(Path(os.environ["RHAIN_REAL_FILES"], "era5_cities_strings.nc"))
    cities[["tas", "pr"]].to_netcdf("in.nc")
    trends = computed('stats::mann_kendall(x.resample("MS").max())')
    levels = computed(GEV.replace("MAXIMA", 'y.astype("float64").convert_units("mm/day").resample("MS").max()'))
    for nth in range(cities.sizes["location"]):
        monthly = cities[["tas", "pr"]].isel(location=nth).astype(float).resample(time="MS").max()
        years = (monthly.time - monthly.time[0]).dt.days.values / 365.25
        check_mann_kendall(monthly.tas.values, years, trends.isel(location=nth))
        check_gev(monthly.pr.values * 86400, levels.isel(location=nth))
