"""The ETCCDI indices against xclim, and the bootstrap and marine heatwaves against their definitions in numpy.

RHAIN_REAL_FILES names a folder with era5_cities_strings.nc.
"""

import os
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from conftest import rhain
from xclim import indices
from xclim.core.calendar import percentile_doy
from xclim.core.units import convert_units_to

IMPORTS = "".join(f'import "{name}" as {name};' for name in ("indices", "percentiles", "heatwaves"))
CALENDARS = ["standard", "noleap", "360_day"]
PERCENTILE_INDICES = {
    "tx90p": ("tasmax", 90),
    "tx10p": ("tasmax", 10),
    "tn90p": ("tasmin", 90),
    "tn10p": ("tasmin", 10),
    "warm_spell_duration_index": ("tasmax", 90),
    "cold_spell_duration_index": ("tasmin", 10),
}


def weather(calendar="standard", start="1999-01-01", end="2006-01-01", gaps=True):
    """Four places, from polar to tropical, with weather that lasts for days. The last two have gaps."""
    time = xr.date_range(start, end, calendar=calendar, inclusive="left")
    random = np.random.default_rng(5)
    noise = random.normal(0, 1.5, (len(time), 4))
    for day in range(1, len(time)):
        noise[day] += 0.9 * noise[day - 1]
    tas = np.array([262, 280, 285, 296]) - 9 * np.cos(2 * np.pi * np.asarray(time.dayofyear) / 365)[:, None] + noise
    rain = random.gamma(0.6, 9, tas.shape) * (random.random(tas.shape) < 0.5) / 86400
    values = {"tas": tas, "tasmax": tas + random.uniform(3, 5, tas.shape), "tasmin": tas - 4, "pr": rain}
    for each in values.values() if gaps else ():
        each[[400, 401, 730, 1900], 2] = np.nan
        each[800:900, 3] = np.nan
    dataset = xr.Dataset({name: (("time", "x"), each, {"units": "K"}) for name, each in values.items()}, {"time": time})
    dataset.pr.attrs = {"units": "kg m-2 s-1", "standard_name": "precipitation_flux"}
    return dataset


def run(dataset, code, status=0):
    dataset.to_netcdf("in.nc")
    names = "".join(f"let {name} = ds.{name};" for name in dataset)
    return rhain("eval", f'{IMPORTS} let ds = open("in.nc"); {names} {code}', code=status).stderr


def computed(dataset, expression):
    """A warning, such as that a kernel is interpreted, fails the test."""
    assert run(dataset, f'{expression}.to_netcdf("out.nc")') == ""
    return xr.load_dataset("out.nc", decode_timedelta=False, decode_coords="all")


def is_whole(x, freq):
    """Whether each period has all of its days."""
    start, end = map(str, x.time.dt.year.values[[0, -1]] + [-1, 2])
    time = xr.date_range(start, end, calendar=x.time.dt.calendar, use_cftime=x.time.dtype == object)
    return x.reindex(time=time).notnull().resample(time=freq).all()


def assert_same(ours, theirs, whole=None, rtol=1e-9):
    theirs = theirs if whole is None else theirs.where(whole)
    assert theirs.notnull().any()
    np.testing.assert_array_equal(ours.time, theirs.time)
    np.testing.assert_allclose(ours.transpose(*theirs.dims), theirs, rtol=rtol, err_msg=str(ours.name))


def assert_indices(dataset, expected, freq="YS", rtol=1e-9):
    """`expected` has xclim's result for each call."""
    calls = ", ".join(f"r{nth}: indices::{call}" for nth, call in enumerate(expected))
    found = computed(dataset, f"dataset(#{{{calls}}})")
    whole = is_whole(dataset.tas, freq)
    for nth, (call, theirs) in enumerate(expected.items()):
        assert_same(found[f"r{nth}"].rename(call), theirs, whole, rtol)
        assert found[f"r{nth}"].units


def threshold_indices(ds, base):
    rain = convert_units_to(ds.pr, "mm/day", context="hydro")
    wet = rain.where(rain >= 1).sel(time=slice(*base))
    p95, p99 = (wet.quantile(q, "time", method="median_unbiased", keep_attrs=True) for q in (0.95, 0.99))
    since = '"YS", slice("{}", "{}")'.format(*base)
    return {
        "frost_days(tasmin)": indices.frost_days(ds.tasmin),
        "tx_days_above(tasmax)": indices.tx_days_above(ds.tasmax),
        "ice_days(tasmax)": indices.ice_days(ds.tasmax),
        "tn_days_above(tasmin)": indices.tn_days_above(ds.tasmin),
        "growing_season_length(tas)": indices.growing_season_length(ds.tas),
        'growing_season_length(tas, 10, 3, "08-15")': indices.growing_season_length(ds.tas, "10 degC", 3, "08-15"),
        "tx_max(tasmax)": indices.tx_max(ds.tasmax),
        "tx_min(tasmax)": indices.tx_min(ds.tasmax),
        "tn_max(tasmin)": indices.tn_max(ds.tasmin),
        "tn_min(tasmin)": indices.tn_min(ds.tasmin),
        "daily_temperature_range(tasmin, tasmax)": indices.daily_temperature_range(ds.tasmin, ds.tasmax),
        "max_1day_precipitation_amount(pr)": indices.max_1day_precipitation_amount(rain),
        "max_n_day_precipitation_amount(pr)": indices.max_n_day_precipitation_amount(ds.pr),
        "max_n_day_precipitation_amount(pr, 5)": indices.max_n_day_precipitation_amount(ds.pr, 5),
        "daily_pr_intensity(pr)": indices.daily_pr_intensity(ds.pr),
        "wetdays(pr, 10)": indices.wetdays(ds.pr, "10 mm/day"),
        "wetdays(pr, 20)": indices.wetdays(ds.pr, "20 mm/day"),
        "maximum_consecutive_dry_days(pr)": indices.maximum_consecutive_dry_days(ds.pr),
        "maximum_consecutive_wet_days(pr)": indices.maximum_consecutive_wet_days(ds.pr),
        "prcptot(pr)": indices.prcptot(ds.pr),
        "prcptot(pr, 1)": indices.prcptot(ds.pr, "1 mm/day"),
        f"r95ptot(pr, {since})": rain.where(rain > p95, 0).resample(time="YS").sum(),
        f"r99ptot(pr, {since})": rain.where(rain > p99, 0).resample(time="YS").sum(),
        f"days_over_precip_thresh(pr, {since}, 99)": indices.days_over_precip_thresh(rain, p99),
        f"fraction_over_precip_thresh(pr, {since})": indices.fraction_over_precip_thresh(rain, p95),
    }


def percentile_indices(ds, base, freq="YS", names=PERCENTILE_INDICES, **options):
    written = ", ".join(f"{key}: {str(value).lower()}" for key, value in options.items())
    expected = {}
    for name in names:
        variable, per = PERCENTILE_INDICES[name]
        limit = percentile_doy(ds[variable].sel(time=slice(*base)), 5, per).sel(percentiles=per)
        call = f'{name}({variable}, "{freq}", slice("{base[0]}", "{base[1]}"), #{{{written}}})'
        expected[call] = getattr(indices, name)(ds[variable], limit, freq=freq, **options)
    return expected


@pytest.mark.parametrize("calendar", CALENDARS)
def test_indices_against_xclim(calendar):
    ds, base = weather(calendar), ("2000", "2003")
    assert_indices(ds, threshold_indices(ds, base) | percentile_indices(ds, base))


def test_a_record_in_celsius_that_starts_in_april_and_lacks_steps():
    ds, base = weather(start="1999-04-11", end="2005-10-01", gaps=False), ("1999", "2002")
    for name in "tas", "tasmax", "tasmin":
        ds[name] = convert_units_to(ds[name], "degC")
    sparse = ds.drop_isel(time=[500, 501, 502])
    full = sparse.reindex(time=ds.time)
    assert_indices(sparse, threshold_indices(full, base) | percentile_indices(full, base))


@pytest.mark.parametrize("freq", ["MS", "QS-DEC"])
def test_spells_end_with_their_period_and_a_base_may_lack_a_leap_day(freq):
    ds = weather()
    assert_indices(ds, percentile_indices(ds, ("2001", "2003"), freq), freq)


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_percentiles_of_float32_are_float32(calendar):
    ds = weather(calendar, gaps=False).astype("f4", keep_attrs=True)
    ours = computed(ds, "percentiles::percentile_doy(tas, 5, 90)").per
    assert ours.dtype == "f4"
    np.testing.assert_allclose(ours.T, percentile_doy(ds.tas, window=5, per=90).sel(percentiles=90), rtol=2e-7)


def test_a_southern_growing_season():
    ds = weather().roll(time=182)
    theirs = indices.growing_season_length(ds.tas, mid_date="01-01", freq="YS-JUL")
    assert_indices(ds, {'growing_season_length(tas, 5, 6, "01-01", "YS-JUL")': theirs}, "YS-JUL")


@pytest.mark.parametrize(
    ("calendar", "window", "per"), [("standard", 5, 90), ("noleap", 1, 50), ("360_day", 15, 0.5), ("all_leap", 3, 10)]
)
def test_percentile_doy(calendar, window, per):
    ds = weather(calendar)
    ours = computed(ds, f"percentiles::percentile_doy(tas, {window}, {per})").per
    theirs = percentile_doy(ds.tas, window, per).sel(percentiles=per)
    assert ours.units == "K"
    np.testing.assert_array_equal(ours.dayofyear, theirs.dayofyear)
    np.testing.assert_allclose(ours.transpose(*theirs.dims), theirs, rtol=1e-12)


@pytest.mark.parametrize(
    ("calendar", "name", "base", "freq", "options"),
    [
        ("standard", "tx90p", ("2000", "2004"), "YS", {}),
        ("standard", "tn10p", ("2001", "2004"), "MS", {}),
        ("standard", "cold_spell_duration_index", ("1999", "2002"), "YS", {}),
        ("noleap", "warm_spell_duration_index", ("2000", "2003"), "MS", {"window": 3}),
        ("360_day", "tx10p", ("2000", "2003"), "YS", {}),
    ],
)
def test_the_bootstrap_against_xclim(calendar, name, base, freq, options):
    ds = weather(calendar)
    assert_indices(ds, percentile_indices(ds, base, freq, [name], bootstrap=True, **options), freq)


def bootstrap_by_sorting(x, base, month, per, window):
    """The share of the swaps in which each day is above its percentile, with each swap made in full."""
    reference = x.sel(time=slice(*base))
    time = reference.time.dt
    dates = list(zip((time.year - (time.month < month)).values, time.month.values, time.day.values, strict=True))
    values = dict(zip(dates, reference.values, strict=True))
    years = sorted({year for year, _, _ in dates})

    def is_above(sample):
        limit = percentile_doy(sample, window, per).sel(percentiles=per, drop=True)
        return (x > limit.sel(dayofyear=x.time.dt.dayofyear)).astype(float)

    shares = is_above(reference)
    for year in years:
        swaps = [
            [values.get((other if own == year else own, *date), np.full(x.x.size, np.nan)) for own, *date in dates]
            for other in years
            if other != year
        ]
        steps = reference.time[[own == year for own, _, _ in dates]]
        shares.loc[steps] = sum(is_above(reference.copy(data=swap)) for swap in swaps).loc[steps] / len(swaps)
    return shares


@pytest.mark.parametrize(
    ("start", "base", "month", "freq", "per", "window"),
    [
        ("1999-01-01", ("1999-07", "2003-06"), 7, "YS-JUL", 90, 5),
        ("1999-01-01", ("2000", "2003"), 1, "QS-DEC", 99, 3),
        ("1999-04-11", ("1999", "2002"), 1, "MS", 2, 9),
    ],
)
def test_the_bootstrap_with_ties_and_years_that_are_cut(start, base, month, freq, per, window):
    ds = weather(start=start)[["tas"]].round()
    options = f"#{{bootstrap: true, doy_window: {window}}}"
    ours = computed(ds, f'percentiles::days_above(tas, {per}, "{freq}", slice("{base[0]}", "{base[1]}"), {options})')
    theirs = bootstrap_by_sorting(ds.tas, base, month, per, window).resample(time=freq).sum()
    assert_same(ours.days_above, theirs, is_whole(ds.tas, freq))


def test_a_bootstrap_with_more_swaps_than_a_mark_has_bits():
    ds = weather("360_day", "1950-01-01", "2005-01-01", gaps=False)[["tas"]].isel(x=0)
    ours = computed(ds, 'indices::tx90p(tas, "YS", slice("1951", "2004"), #{bootstrap: true, doy_window: 1})').tx90p
    years = ds.tas.values.reshape(55, 360)[1:]
    for year in 0, 30, 53:
        rest = np.delete(years, year, 0)
        limits = [np.quantile([*rest, other], 0.9, 0, method="median_unbiased") for other in rest]
        assert ours[1 + year] == pytest.approx((years[year] > limits).sum(1).mean())


def test_a_base_that_the_record_lacks_in_part_is_noted():
    assert "only a part" in run(weather(), 'indices::tx90p(tas, "YS", slice("1991", "2003"));')
    assert run(weather(), 'indices::tx90p(tas, "YS", slice((), "2003"));') == ""


@pytest.mark.parametrize(
    "call",
    [
        'indices::tx90p(tas, "YS", slice("1999", "2000"))',
        'indices::tx90p(tas, "YS", slice("1999", "2000"), #{bootstrap: true})',
        'indices::warm_spell_duration_index(tas, "YS", slice("1999", "2000"))',
        'indices::r95ptot(pr, "YS", slice("1999", "2000"))',
        'indices::days_over_precip_thresh(pr, "YS", slice("1999", "2000"))',
        'heatwaves::statistics(tas, "YS", slice("1999", "2000")).count',
    ],
)
def test_a_cell_with_no_base_has_no_index(call):
    ds = weather(gaps=False)
    (found,) = computed(ds.where((ds.time.dt.year > 2000) | (ds.x != 1)), call).values()
    assert found.count("time").values.tolist() == [7, 0, 7, 7]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ('indices::tx90p(tas, "YS", slice("1961", "1990"))', "base period"),
        ('indices::tx90p(tas, "YS", tas.time.year != 2001)', "unbroken"),
        ('indices::tx90p(tas, "YS", "2001", #{bootstrap: true})', "two years"),
        ('indices::tx90p(tas, "YS", (), #{boostrap: true})', "no option boostrap"),
        ('indices::tx90p(tas.resample("MS").mean())', "daily values"),
        ('indices::cold_spell_duration_index(tas, "YS", (), #{window: 0})', "1 day or more"),
        ("percentiles::percentile_doy(tas, 4, 90)", "odd number"),
        ("percentiles::percentile_doy(tas, 5, 190)", "0 to 100"),
        ('indices::growing_season_length(tas, 5, 6, "07-01", "YS-JUL")', "mid_date"),
        ('indices::growing_season_length(tas, 5, 6, "July")', "mid_date"),
        ("indices::tx_max(pr)", "kg m-2 s-1"),
        ("heatwaves::detect(tas, (), #{per: 0.9})", "above 50"),
        ('heatwaves::detect(tas, "2001-07")', "a year or more"),
    ],
)
def test_bad_input_is_refused(call, words):
    assert words in run(weather(), f"{call}.load()", status=1).split("-->")[0]


def seasonal_cycle(sst, base, window, smoothing, per):
    """Hobday's mean and threshold, for each step of one series."""
    dates = (100 * sst.time.dt.month + sst.time.dt.day).values
    inside = sst.indexes["time"].slice_indexer(*base)
    padded = np.pad(sst.values[inside], window // 2, constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, window)
    year, nth = np.unique(dates, return_inverse=True)
    cycles = []
    for statistic in np.nanmean, lambda pool: np.nanpercentile(pool, per):
        cycle = np.array([statistic(windows[dates[inside] == date]) for date in year])
        if len(year) == 366:
            cycle[year == 229] = cycle[np.isin(year, [228, 301])].mean()
        smooth = np.convolve(np.tile(cycle, 3), np.ones(smoothing) / smoothing, "same")
        cycles.append(smooth[len(year) + nth])
    return cycles


def hobday(sst, base, window=11, smoothing=31, per=90, min_duration=5, max_gap=2):
    """The days of one series, with what each heatwave has on its first."""
    mean, threshold = seasonal_cycle(sst, base, window, smoothing, per)
    values = sst.values
    events = []
    for start, end in np.flatnonzero(np.diff(np.r_[0, values > threshold, 0])).reshape(-1, 2):
        if end - start < min_duration:
            continue
        if events and start - events[-1][1] <= max_gap and np.isfinite(values[events[-1][1] : start]).all():
            start = events.pop()[0]
        events.append((start, end))
    days = {name: np.full(len(values), np.nan) for name in ("intensity", "length", "peak", "total")}
    days |= {"heatwave": 0 * values, "category": 0 * values}
    for start, end in events:
        own = slice(start, end)
        intensity = days["intensity"][own] = (values - mean)[own]
        days["heatwave"][own] = 1
        days["category"][own] = sum(intensity > level * (threshold - mean)[own] for level in (1, 2, 3, 4))
        days["length"][start], days["peak"][start], days["total"][start] = end - start, intensity.max(), intensity.sum()
    return xr.Dataset({name: ("time", each) for name, each in days.items()}, {"time": sst.time})


def assert_heatwaves(ds, base, rtol=1e-9, **options):
    (place,) = set(ds.tas.dims) - {"time"}
    series = [ds.tas.isel({place: nth}).astype(float) for nth in range(ds.sizes[place])]
    days = xr.concat([hobday(each, base, **options) for each in series], place)
    rest = f'slice("{base[0]}", "{base[1]}"), #{{{", ".join(f"{key}: {value}" for key, value in options.items())}}}'
    ours = computed(ds, f"heatwaves::detect(tas, {rest})")
    for name in "heatwave", "intensity", "category":
        assert_same(ours[name], days[name], rtol=rtol)

    def yearly(x):
        return x.resample(time="YS")

    expected = {
        "days": yearly(days.heatwave).sum(),
        "count": yearly(days.length).count(),
        "duration": yearly(days.length).mean(),
        "max_duration": yearly(days.length).max(),
        "mean_intensity": yearly(days.total / days.length).mean(),
        "max_intensity": yearly(days.peak).max(),
        "cumulative_intensity": yearly(days.total).mean(),
        "max_category": yearly(days.category).max(),
    }
    for level, name in enumerate(["moderate", "strong", "severe", "extreme"], 1):
        expected[f"{name}_days"] = yearly(days.category == level).sum()
    ours = computed(ds, f'heatwaves::statistics(tas, "YS", {rest})')
    assert set(ours) >= set(expected)
    for name, theirs in expected.items():
        assert_same(ours[name], theirs, is_whole(ds.tas, "YS"), rtol)
    return days


@pytest.mark.parametrize(
    ("calendar", "options"),
    [
        *((calendar, {}) for calendar in CALENDARS),
        ("standard", {"window": 5, "smoothing": 1, "per": 80, "min_duration": 3, "max_gap": 4}),
    ],
)
def test_marine_heatwaves(calendar, options):
    ds = weather(calendar, "1999-04-11", "2010-01-01")[["tas"]]
    ds.tas[3170:3230] += 20 * np.hanning(60)[:, None]
    days = assert_heatwaves(ds, ("2000", "2006"), **options)
    assert set(days.category.values[days.heatwave == 1]) == {0, 1, 2, 3, 4}


def test_differences_of_temperature_convert_with_no_offset():
    for call in "indices::daily_temperature_range(tasmin, tasmax)", "heatwaves::statistics(tas).max_intensity":
        found = computed(weather(), f'let x = {call}; dataset(#{{given: x, converted: x.convert_units("degC")}})')
        assert_same(found.converted, found.given)


def test_a_threshold_is_converted_from_its_own_units():
    ds = weather(gaps=False)
    ds["daily_rain"] = (ds.pr * 86400).assign_attrs(units="mm")
    high = ds.tas.quantile(0.9, "time")
    expected = {
        'summer_days(tas, tas.quantile(0.9, "time"))': ds.tas > high,
        'summer_days(tas.convert_units("degC"), "68 degF")': ds.tas > 293.15,
        'wet_days(daily_rain, "2e-5 kg m-2 s-1")': ds.pr >= 2e-5,
        'wet_days(pr, "1 cm")': ds.daily_rain >= 10,
        'heating_degree_days(tas, tas.quantile(0.9, "time"))': (high - ds.tas).clip(0),
    }
    assert_indices(ds, {call: days.resample(time="YS").sum() for call, days in expected.items()})
    assert "too high for degrees Celsius" in run(ds, "indices::summer_days(tas, 298.15)", status=1)
    assert "a number and its units" in run(ds, 'indices::summer_days(tas, "warm")', status=1)


def test_the_indices_of_an_anomaly_have_no_offset():
    ds = weather(gaps=False)
    anomaly = ds.tas - ds.tas.mean("time")
    expected = {
        'tx_max(tas - tas.mean("time")).convert_units("degC")': anomaly.resample(time="YS").max(),
        'summer_days(tas - tas.mean("time"), 5)': (anomaly > 5).resample(time="YS").sum(),
        'frost_days(tas - tas.mean("time"))': (anomaly < 0).resample(time="YS").sum(),
    }
    assert_indices(ds, expected)


def test_a_record_of_summers_alone_is_daily():
    ds = weather(gaps=False)
    summers = ds.sel(time=ds.time.dt.season == "JJA")
    expected = summers.tas.resample(time="MS").max()
    assert_same(computed(summers, 'indices::tx_max(tas, "MS")').tx_max, expected)


def test_modules_together_on_a_record_that_runs_backward():
    ds = weather()
    calls = "indices::tx90p(tas), indices::growing_season_length(tas), heatwaves::statistics(tas).duration"
    expression = f"merge([{calls}])"
    xr.testing.assert_allclose(computed(ds.isel(time=slice(None, None, -1)), expression), computed(ds, expression))


def test_water_under_ice_has_no_heatwave():
    ds = weather(gaps=False)[["tas"]]
    ds.tas[:] = [271.35, 271.3, 271.26, 271.45]
    assert computed(ds, "heatwaves::statistics(tas)").days.max() == 0


@pytest.mark.skipif("RHAIN_REAL_FILES" not in os.environ, reason="the public files are kept outside the project")
def test_indices_on_real_files():
    path = Path(os.environ["RHAIN_REAL_FILES"], "era5_cities_strings.nc")
    ds, base = xr.load_dataset(path)[["tas", "tasmax", "tasmin", "pr"]], ("1990", "1992")
    swapped = percentile_indices(ds, base, names=["tx90p", "cold_spell_duration_index"], bootstrap=True)
    assert_indices(ds, threshold_indices(ds, base) | percentile_indices(ds, base) | swapped, rtol=1e-5)
    assert assert_heatwaves(ds, base).heatwave.any()
