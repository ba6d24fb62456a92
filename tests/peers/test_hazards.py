"""Heat, fire, drought and bias adjustment, against MetPy, xclim, scipy and the papers' own figures."""

import os
import re
from pathlib import Path

import metpy.calc as mp
import metpy.constants
import netCDF4
import numpy as np
import pint
import pytest
import xarray as xr
from conftest import evaluate, rhain
from metpy.units import units
from scipy import stats
from xclim import indices
from xclim.indices import fire

# Importing xclim replaces the registry of units that MetPy's constants belong to.
pint.set_application_registry(metpy.constants.g._REGISTRY)
IMPORTS = "".join(f'import "{name}" as {name};' for name in ("thermo", "fire", "drought", "bias"))
CALENDARS = pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
SPI = "drought::standardized_precipitation_index"
SPEI = "drought::standardized_precipitation_evapotranspiration_index"
OCEAN = 1


def script(call, dataset, others):
    for name, each in ({"ds": dataset} | others).items():
        each.to_netcdf(f"{name}.nc")
    names = "".join(f"let {name} = ds.{name};" for name in dataset)
    names += "".join(f'let {name} = open("{name}.nc").{each.name};' for name, each in others.items())
    return f'{IMPORTS} let ds = open("ds.nc"); {names} let result = {call}; result.to_netcdf("out.nc")'


def computed(dataset, call, **others):
    # A kernel that does not compile warns.
    assert rhain("eval", script(call, dataset, others)).stderr == ""
    found = xr.load_dataset("out.nc", decode_coords="all")
    return found if len(found) > 1 else found[next(iter(found))]


def close(ours, theirs, rtol=1e-9, atol=1e-9):
    assert theirs.notnull().any()
    np.testing.assert_allclose(ours, theirs.transpose(*ours.dims), rtol, atol)


def climate(calendar="standard", years=3, seed=0):
    """Cells from pole to pole, of which one is all missing."""
    rng = np.random.default_rng(seed)
    times = xr.date_range("2003-01-01", f"{2003 + years}-01-01", calendar=calendar, inclusive="left")
    lat = np.array([48.0, 10, -20, 75, 22, 0, -40])
    shape = len(times), len(lat)
    summer = -np.cos(2 * np.pi * np.array(times.dayofyear) / 365)[:, None] * lat / 50
    tas = 300 - abs(lat) * 0.35 + 12 * summer + rng.normal(0, 3, shape)
    rain = rng.gamma(0.6, 9, shape) * (rng.random(shape) < [0.5, 0.5, 0.2, 0.4, 0.04, 0.8, 0.3])
    given = {
        "tas": (tas, "K"),
        "tasmin": (tas - 273.15 - rng.uniform(1, 8, shape), "degC"),
        "tasmax": (tas + rng.uniform(1, 8, shape), "K"),
        "pr": (rain / 86400, "kg m-2 s-1"),
        "hurs": (rng.uniform(0.1, 1, shape), "1"),
        "sfcWind": (rng.gamma(3, 1.2, shape), "m s-1"),
        "rsds": (rng.uniform(50, 300, shape), "W m-2"),
        "rsus": (rng.uniform(10, 50, shape), "W m-2"),
        "rlds": (rng.uniform(280, 330, shape), "W m-2"),
        "rlus": (rng.uniform(330, 400, shape), "W m-2"),
    }
    for values, _ in given.values():
        values[:, OCEAN] = np.nan
    variables = {name: (("time", "x"), values, {"units": unit}) for name, (values, unit) in given.items()}
    dataset = xr.Dataset(variables, {"time": times, "lat": ("x", lat, {"units": "degrees_north"})})
    dataset.pr.attrs["standard_name"] = "precipitation_flux"
    return dataset


def with_gaps(dataset):
    """What rhain gets, in which a day is absent and a cell lacks another, and the same with NaN for both."""
    holed = dataset.copy(deep=True)
    for each in holed.values():
        each[200] = each[500, 0] = np.nan
    return holed.drop_isel(time=200), holed


def air():
    rng = np.random.default_rng(1)
    t = np.r_[rng.uniform(-30, 25, 30), rng.uniform(25, 48, 170), np.nan]
    given = {
        "p": (rng.uniform(600, 1040, t.size), "hPa"),
        "t": (t, "degC"),
        "td": (np.minimum(t, 32) + 273.15 - rng.uniform(0, 45, t.size), "K"),
        "rh": (rng.uniform(1, 100, t.size), "percent"),
    }
    return xr.Dataset({name: ("n", values, {"units": unit}) for name, (values, unit) in given.items()})


def quantities(dataset, *names):
    return [units.Quantity(dataset[name].values, dataset[name].units) for name in names]


@pytest.mark.parametrize("mask", [True, False])
def test_heat_index_against_metpy(mask):
    theirs = mp.heat_index(*quantities(air(), "t", "rh"), mask_undefined=mask).m_as("K")
    ours = computed(air(), f"thermo::heat_index(t, rh, {str(mask).lower()})")
    np.testing.assert_allclose(ours, np.ma.filled(theirs, np.nan), rtol=1e-9)


def test_wet_bulb_against_metpy():
    theirs = mp.wet_bulb_temperature(*quantities(air(), "p", "t", "td")).m_as("K")
    np.testing.assert_allclose(computed(air(), "thermo::wet_bulb_temperature(p, t, td)"), theirs, 0, 2e-3)


def test_humidex_against_xclim():
    close(computed(air(), "thermo::humidex(t, td)") - 273.15, indices.humidex(air().t, air().td))


@pytest.mark.parametrize(
    "call", ["heat_index(td, 0.5, false)", "wet_bulb_temperature(9e4, 310, td)", "humidex(310, td)"]
)
def test_heat_is_the_same_on_fields_and_numbers_and_in_kernels(call):
    ours = computed(air(), f"thermo::{call}")
    close(computed(air(), f"apply(|td| thermo::{call}, td)"), ours)
    assert evaluate(f"{IMPORTS} let td = {air().td.item(50)}; thermo::{call}") == pytest.approx(ours.item(50))


def their_kbdi(dataset, **more):
    annual = xr.DataArray(800.0, attrs={"units": "mm/year"})
    return fire.keetch_byram_drought_index(dataset.pr, dataset.tasmax, annual, **more)


def their_fire(dataset, **more):
    found = fire.cffwis_indices(dataset.tas, dataset.pr, dataset.sfcWind, dataset.hurs, dataset.lat, **more)
    return xr.Dataset({name.lower(): each for name, each in found._asdict().items()}).where(dataset.tas.notnull())


@CALENDARS
def test_fire_against_xclim(calendar):
    """xclim never recovers from a gap, so it gets only the days that a cell has."""
    given, holed = with_gaps(climate(calendar))
    ours = computed(given, "fire::cffwis_indices(tas, pr, sfcWind, hurs)")
    ours["kbdi"] = computed(given, "fire::keetch_byram_drought_index(pr, tasmax, 800)")
    for cell in range(holed.sizes["x"]):
        days = holed.isel(x=[cell]).dropna("time")
        if cell == OCEAN:
            assert ours.isel(x=cell).to_array().isnull().all()
            continue
        for name, theirs in their_fire(days).assign(kbdi=their_kbdi(days)).reindex(time=holed.time).items():
            close(ours[name].isel(x=[cell]), theirs)


@pytest.mark.parametrize("overwintering", [True, False])
def test_fire_seasons_against_xclim(overwintering):
    dataset = climate()
    season = fire.fire_season(dataset.tas)
    close(computed(dataset, "fire::fire_season(tas)"), season)
    options = f"#{{season_mask: fire::fire_season(tas), overwintering: {str(overwintering).lower()}}}"
    ours = computed(dataset, f"fire::cffwis_indices(tas, pr, sfcWind, hurs, {options})")
    for name, theirs in their_fire(dataset, season_mask=season, overwintering=overwintering).items():
        close(ours[name], theirs)


def test_fire_overwinters_from_an_earlier_season():
    dataset = climate().isel(x=[0, 3])
    options = "#{season_mask: fire::fire_season(tas), overwintering: true, dc0: 900}"
    more = {"season_mask": fire.fire_season(dataset.tas), "dc0": xr.full_like(dataset.lat, 900).assign_attrs(units="")}
    ours = computed(dataset, f"fire::cffwis_indices(tas, pr, sfcWind, hurs, {options}).dc")
    close(ours, their_fire(dataset, overwintering=True, **more).dc)


def test_fire_goes_on_from_an_earlier_run():
    call = """{
        let run = |d, options| fire::cffwis_indices(d.tas, d.pr, d.sfcWind, d.hurs, options);
        let end = run.call(ds.isel(#{time: 0..200}), #{}).isel(#{time: -1});
        run.call(ds.isel(#{time: slice(200, ())}), #{dc0: end.dc, dmc0: end.dmc, ffmc0: end.ffmc}).fwi
    }"""
    close(computed(climate(), call), their_fire(climate()).fwi.isel(time=slice(200, None)))
    start = xr.full_like(climate().lat, 100).assign_attrs(units="mm/day")
    ours = computed(climate(), "fire::keetch_byram_drought_index(pr, tasmax, 800, 100)")
    close(ours, their_kbdi(climate(), kbdi0=start).where(climate().pr.notnull()))


def test_fire_runs_forward_in_time_however_the_days_are_stored():
    ours = computed(climate().isel(time=slice(None, None, -1)), "fire::cffwis_indices(tas, pr, sfcWind, hurs).fwi")
    close(ours, their_fire(climate()).fwi)


@pytest.mark.parametrize(
    ("call", "streams"),
    [
        ("fire::cffwis_indices(tas, pr, sfcWind, hurs)", True),
        ("fire::keetch_byram_drought_index(pr, tas, 800)", True),
        (f"{SPI}(pr, 3)", False),
        (f'{SPEI}(drought::water_budget(#{{pr: pr, tas: tas}}, "TW48"), 3)', False),
    ],
)
def test_a_large_archive_is_read_once(call, streams):
    """No value is ever written, so the files are small."""
    given = climate(years=10)
    with netCDF4.Dataset("large.nc", "w") as file:
        for name, values in {"time": range(3653), "lat": np.linspace(-80, 80, 200), "lon": range(360)}.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", name)[:] = values
        file["time"].units = "days since 2003-01-01"
        for name in given:
            file.createVariable(name, "f4", ("time", "lat", "lon"), chunksizes=(1, 200, 360)).units = given[name].units
    names = "".join(f"let {name} = ds.{name};" for name in given)
    plan = evaluate(f'{IMPORTS} let ds = open("large.nc"); {names} explain({call})')
    assert ("streamed" in plan) == streams
    inputs = set(re.findall(r"\w+", call)) & set(given)
    assert int(re.findall(r"over the input: (\d+) chunks", plan)[0]) < 1.1 * 3653 * len(inputs)


def test_fire_against_van_wagner_and_pickett():
    """The sample of their 1985 report from 13 April on, as xclim's tests give it."""
    table = np.array(
        [
            [17.0, 42, 25, 0.0, 87.7, 8.5, 19.0, 10.9, 8.5, 10.1],
            [20.0, 21, 25, 2.4, 86.2, 10.4, 23.6, 8.8, 10.4, 9.3],
            [8.5, 40, 17, 0.0, 87.0, 11.8, 26.1, 6.5, 11.7, 7.6],
            [6.5, 25, 6, 0.0, 88.8, 13.2, 28.2, 4.9, 13.1, 6.2],
            [13.0, 34, 24, 0.0, 89.1, 15.4, 31.5, 12.6, 15.3, 14.8],
            [6.0, 40, 22, 0.4, 88.7, 16.5, 33.5, 10.7, 16.4, 13.5],
            [5.5, 52, 6, 0.0, 87.4, 17.2, 35.4, 4.0, 17.1, 5.9],
            [8.5, 46, 16, 0.0, 87.4, 18.5, 37.9, 6.6, 18.4, 9.7],
            [9.5, 54, 20, 0.0, 86.8, 19.7, 40.6, 7.4, 19.6, 11.0],
            [7.0, 93, 14, 9.0, 29.9, 10.1, 29.5, 0.0, 10.9, 0.0],
            [6.5, 71, 17, 1.0, 49.4, 10.7, 31.6, 0.4, 11.6, 0.2],
            [6.0, 59, 17, 0.0, 67.3, 11.4, 33.7, 1.3, 12.3, 0.9],
            [13.0, 52, 4, 0.0, 77.8, 13.0, 37.0, 1.1, 13.9, 0.8],
            [15.5, 40, 11, 0.0, 85.5, 15.4, 40.7, 3.9, 15.9, 5.5],
        ]
    ).T
    variables = {name: ("time", column) for name, column in zip(["t", "h", "w", "p"], table, strict=False)}
    dataset = xr.Dataset(variables, {"time": xr.date_range("1985-04-13", periods=table.shape[1])})
    ours = computed(dataset, "fire::cffwis_indices(t, p, w, h, #{lat: 45})")
    np.testing.assert_allclose(ours[["ffmc", "dmc", "dc", "isi", "bui", "fwi"]].to_array(), table[4:], 0, 0.051)


def their_pet(dataset, method):
    return indices.potential_evapotranspiration(**dataset.drop_vars("pr"), lat=dataset.lat, method=method)


@CALENDARS
@pytest.mark.parametrize("method", ["BR65", "HG85", "FAO_PM98"])
def test_daily_evaporation_against_xclim(calendar, method):
    given, holed = with_gaps(climate(calendar))
    ours = computed(given, f'drought::potential_evapotranspiration(ds, "{method}")')
    assert ours.units == "kg m-2 s-1"
    close(ours, their_pet(holed, method), 1e-7, 1e-13)


@CALENDARS
def test_thornthwaite_against_xclim(calendar):
    call = 'drought::potential_evapotranspiration(ds, "TW48")'
    whole = computed(climate(calendar), call)
    # xclim has no day length for the polar day or night.
    close(whole.drop_isel(x=3), their_pet(climate(calendar), "TW48").drop_isel(x=3), 1e-7, 1e-13)
    assert whole.isel(x=3).notnull().all()
    gapped = computed(with_gaps(climate(calendar))[0].isel(time=slice(0, -200)), call)
    assert gapped.isel(x=0).isnull().values.nonzero()[0].tolist() == [6, 16, 29]
    late = computed(climate(calendar).isel(time=slice(100, None)), call)
    close(late[1:], whole[4:], 0.02, 0.05 / 86400)
    close(gapped, whole[:30].where(gapped.notnull()), 0.02, 0.01 / 86400)


def test_penman_monteith_against_fao_56():
    """Its example 18, for Brussels on 6 July, has 3.9 mm."""
    day = {"tasmin": 12.3, "tasmax": 21.5, "hurs": 100 * 1.409 / 1.997, "sfcWind": 10 / 3.6, "ps": 100100}
    day |= {"rsds": 13.28 / 0.0864, "rsus": 0, "rlds": 0, "rlus": 0}
    dataset = xr.Dataset(
        {name: ("time", [x]) for name, x in day.items()}, {"time": xr.date_range("2001-07-06", periods=1)}
    )
    ours = computed(dataset, 'drought::potential_evapotranspiration(ds, "FAO_PM98")')
    assert round(ours.item() * 86400, 1) == 3.9


def test_monthly_evaporation_takes_the_sun_of_the_whole_month():
    months = climate().resample(time="MS").mean()
    steady = months.reindex(time=climate().time, method="ffill")
    mid_month = months.assign_coords(time=months.time + np.timedelta64(14, "D"))
    theirs = (steady.pr - their_pet(steady, "HG85")).resample(time="MS").mean()
    close(computed(mid_month, 'drought::water_budget(ds, "HG85")'), theirs, 1e-7, 1e-13)


def whole_months(daily):
    return daily.resample(time="MS").mean(skipna=False, keep_attrs=True)


def their_spi(months, window, **more):
    found = indices.standardized_precipitation_index(months, window=window, fitkwargs={"floc": 0}, **more)
    return found.reset_coords(drop=True)


@pytest.mark.parametrize(("calendar", "window"), [("standard", 3), ("noleap", 1), ("360_day", 2)])
def test_spi_against_xclim(calendar, window):
    given, holed = with_gaps(climate(calendar, 20)[["pr"]])
    assert (whole_months(holed.pr).rolling(time=window).sum() == 0).any()
    ours = computed(given, f'{SPI}(pr, {window}, #{{calibration: slice("2004", "2018")}})')
    close(ours, their_spi(whole_months(holed.pr), window, cal_start="2004-01-01", cal_end="2018-12-30"), atol=1e-5)


def test_spi_of_monthly_totals_and_of_months_that_lack_a_day():
    given, holed = with_gaps(climate("noleap", 12)[["pr"]])
    totals = (whole_months(holed.pr) * whole_months(holed.pr).time.dt.days_in_month * 86.4).assign_attrs(units="m")
    close(computed(totals.to_dataset(name="tp"), f"{SPI}(tp, 12)"), their_spi(whole_months(holed.pr), 12), atol=1e-5)
    close(computed(given, f"{SPI}(pr, 2, #{{min_coverage: 0.9}})"), their_spi(holed.pr, 2), atol=1e-5)


def test_a_month_that_is_always_dry_has_no_spi():
    dataset = climate(years=6)[["pr"]].isel(x=[0])
    dataset["pr"] = dataset.pr.where(dataset.time.dt.month != 7, 0)
    ours = computed(dataset, f"{SPI}(pr)")
    assert (ours.isnull() == (ours.time.dt.month == 7)).all()


def log_logistic_index(series, base):
    """The three parameters are those of Vicente-Serrano and others (2010); a skew to the left is mirrored."""
    if np.isnan(base).all():
        return series
    mean, spread, skew = stats.lmoment(base[~np.isnan(base)], [1, 2, 3])
    side, shape = np.sign(skew), 1 / abs(skew)
    scale = spread * shape * np.sinc(1 / shape)
    probability = stats.fisk.cdf(side * series, shape, side * mean - spread * shape, scale)
    return np.clip(side * stats.norm.ppf(probability), -8.21, 8.21)


def their_spei(budget, window, calibration=slice(None)):
    def of_month(means):
        arrays = [means, means.sel(time=calibration).rename(time="base")]
        dims = {"input_core_dims": [["time"], ["base"]], "output_core_dims": [["time"]]}
        return xr.apply_ufunc(log_logistic_index, *arrays, **dims, vectorize=True)

    return whole_months(budget).rolling(time=window).mean().groupby("time.month").map(of_month)


@CALENDARS
def test_spei_against_scipy(calendar):
    given, holed = with_gaps(climate(calendar, 16)[["pr", "tasmin", "tasmax"]])
    ours = computed(given, f'{SPEI}(drought::water_budget(ds, "HG85"), 3, #{{calibration: slice("2003", "2016")}})')
    close(ours, their_spei(holed.pr - their_pet(holed, "HG85"), 3, slice("2003", "2016")), atol=1e-5)


def cannon(ref, hist, sim, method, kind, interp, count):
    """Equations 1 to 6 of Cannon and others (2015), at `count` quantiles."""
    adjusted, has = np.full(sim.shape, np.nan), ~np.isnan(sim)
    if np.isnan(ref).all() or not has.any():
        return adjusted
    x, levels = sim[has], np.linspace(0.5 / count, 1 - 0.5 / count, count)
    observed, modelled = np.nanquantile(ref, levels), np.nanquantile(hist, levels)
    if kind == "*":
        wet = modelled > 0.05 / 86400
        if not wet.any():
            return sim
        levels, observed, modelled = levels[wet], observed[wet], modelled[wet]
    changes = observed / modelled if kind == "*" else observed - modelled
    nodes, places = (levels, (stats.rankdata(x) - 1) / (len(x) - 1)) if "delta" in method else (modelled, x)
    if interp == "linear":
        change = np.interp(places, nodes, changes)
    else:
        change = changes[np.searchsorted((nodes[1:] + nodes[:-1]) / 2, places)]
    adjusted[has] = x * change if kind == "*" else x + change
    return adjusted


def their_mapping(ref, hist, sim, group, *settings):
    adjusted = sim.transpose("time", ...).astype("f8")
    for months in [[month] for month in range(1, 13)] if group == "time.month" else [range(1, 13)]:
        parts = [x.transpose("time", ...).values[x.time.dt.month.isin(months)].astype("f8") for x in (ref, hist, sim)]
        cells = [cannon(*cell, *settings) for cell in zip(*(part.T for part in parts), strict=True)]
        adjusted.values[sim.time.dt.month.isin(months)] = np.transpose(cells)
    return adjusted


@pytest.mark.parametrize("method", ["empirical_quantile_mapping", "quantile_delta_mapping"])
@pytest.mark.parametrize(("name", "kind"), [("tas", "+"), ("pr", "*")])
@pytest.mark.parametrize(("group", "interp", "count"), [("time", "linear", 50), ("time.month", "nearest", 20)])
def test_bias_adjustment_against_numpy(method, name, kind, group, interp, count):
    ref = with_gaps(climate("standard", 5, 1))[0][name]
    ref[:, 2] = np.nan
    hist = with_gaps(climate("360_day", 4, 2))[0][name] * 1.01
    sim = with_gaps(climate("noleap", 6, 3))[0][name][40:] * 1.03
    other = (lambda x: (x - 273.15).assign_attrs(units="degC")) if kind == "+" else lambda x: x.assign_attrs(ref.attrs)
    options = f'#{{kind: "{kind}", group: "{group}", interp: "{interp}", nquantiles: {count}}}'
    ours = computed(xr.Dataset(), f"bias::{method}(r, h, s, {options})", r=ref, h=other(hist), s=other(sim).T)
    assert (ours.units, ours.dims) == (ref.units, ("x", "time"))
    xr.testing.assert_equal(ours.time, sim.time)
    close(ours, their_mapping(ref, hist, sim, group, method, kind, interp, count), atol=1e-15)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("thermo::heat_index(tas, bare.call(hurs * 100))", "from 0 to 1"),
        ("thermo::humidex(bare.call(tasmin), 280)", "too low for kelvins"),
        ("thermo::wet_bulb_temperature(1000, tas, 270)", "too low for pascals"),
        ("fire::cffwis_indices(bare.call(tas), pr, sfcWind, hurs)", "too high for degrees Celsius"),
        ("fire::cffwis_indices(tas, pr, sfcWind, bare.call(hurs))", "looks like a fraction"),
        ("fire::cffwis_indices(tas, pr, hurs, sfcWind)", "cannot convert"),
        ('fire::cffwis_indices(tas.drop_vars("lat"), pr, sfcWind, hurs)', "needs a latitude"),
        ("fire::cffwis_indices(tas, pr, sfcWind, hurs, #{lat: 120})", "from -90 to 90"),
        ("fire::cffwis_indices(tas, pr, sfcWind, hurs, #{ffmc0: 200})", "from 0 to 101"),
        ("fire::cffwis_indices(tas, pr, sfcWind, hurs, #{dc: 15})", "no option dc"),
        ("fire::cffwis_indices(tas, pr, sfcWind, hurs, #{overwintering: true})", "needs a season_mask"),
        ('fire::keetch_byram_drought_index(pr.resample("MS").mean(), tasmax, 800)', "needs daily values"),
        ("fire::keetch_byram_drought_index(-pr, tasmax, 800)", "cannot be negative"),
        ("fire::keetch_byram_drought_index(pr, tasmax, pr)", "no time dimension"),
        ('drought::potential_evapotranspiration(#{tas: tas}, "HG85")', "needs tasmax"),
        ('drought::potential_evapotranspiration(ds, "Penman")', "the choices are"),
        ('drought::potential_evapotranspiration(ds.isel(#{time: 0..200}), "TW48")', "all 12 months"),
        (f"{SPI}(sample().rain)", "reduce finer steps"),
        (f"{SPI}(pr, 0)", "whole number of months"),
        (f"{SPI}(-pr)", "cannot be negative"),
        (f'{SPI}(pr, 1, #{{calibration: slice("1961", "1990")}})', "calibration period"),
        ('bias::quantile_delta_mapping(tasmin, tas, tas, #{kind: "*"})', "no value below 0"),
        ('bias::quantile_delta_mapping(tas, tas, tas, #{group: "month"})', "group must be one of"),
        ("bias::quantile_delta_mapping(tas, bare.call(tasmin), tas)", "must all have units"),
        ("bias::quantile_delta_mapping(tas, pr, tas)", "cannot convert"),
        ('bias::quantile_delta_mapping(tas.isel(#{time: 0..99}), tas, tas, #{group: "time.month"})', "has month 5"),
    ],
)
def test_bad_input_is_refused(call, message):
    code = script(f"{{ let bare = |x| field(x, #{{attrs: #{{}}}}); {call} }}", climate(), {})
    assert message in rhain("eval", code, code=1).stderr.splitlines()[0]


@pytest.mark.skipif("RHAIN_REAL_FILES" not in os.environ, reason="the public files are kept outside the project")
def test_hazards_on_real_files():
    path = Path(os.environ["RHAIN_REAL_FILES"], "era5_cities_strings.nc")
    cities = xr.load_dataset(path).astype("f8", keep_attrs=True)
    cities["lat"] = cities.lat.astype("f8")

    def ours(call):
        # The file is float32, and so is the first step of each conversion.
        return computed(xr.Dataset(), f'{{ let ds = open("{path}"); {call} }}')

    close(ours("thermo::humidex(ds.tas, ds.tdps)"), indices.humidex(cities.tas, cities.tdps), 1e-6)
    felt = mp.heat_index(*quantities(cities, "tasmax", "hurs"), mask_undefined=False).m_as("K")
    np.testing.assert_allclose(ours("thermo::heat_index(ds.tasmax, ds.hurs, false)"), felt, 1e-6)
    wet = mp.wet_bulb_temperature(*quantities(cities.isel(time=slice(0, None, 30)), "ps", "tas", "tdps")).m_as("K")
    np.testing.assert_allclose(ours("thermo::wet_bulb_temperature(ds.ps, ds.tas, ds.tdps)")[:, ::30], wet, 0, 1e-3)

    close(ours("fire::keetch_byram_drought_index(ds.pr, ds.tasmax, 800)"), their_kbdi(cities), 1e-5, 1e-3)
    found = ours("fire::cffwis_indices(ds.tas, ds.pr, ds.sfcWind, ds.hurs)")
    for name, theirs in their_fire(cities).items():
        close(found[name], theirs, 1e-5, 1e-3)

    inputs = cities[["pr", "tas", "tasmin", "tasmax", "hurs", "sfcWind", "rsds", "rlds"]]
    inputs["rsus"] = (cities.rsds - cities.rss).assign_attrs(units="W m-2")
    inputs["rlus"] = (cities.rlds - cities.rls).assign_attrs(units="W m-2")
    for method in "BR65", "HG85", "TW48", "FAO_PM98":
        found = computed(inputs, f'drought::potential_evapotranspiration(ds, "{method}")')
        close(found, their_pet(inputs, method), 1e-6, 1e-12)
    close(ours(f"{SPI}(ds.pr, 3)"), their_spi(cities.pr, 3), atol=1e-4)
    close(ours(f"{SPEI}(drought::water_budget(ds))"), their_spei(cities.pr - cities.evspsblpot, 1), atol=1e-3)

    ref, hist, sim = cities.tas[:, :730], cities.tasmax[:, :730], cities.tasmax[:, 730:]
    call = 'bias::quantile_delta_mapping(r, h, s, #{group: "time.month", interp: "linear"})'
    theirs = their_mapping(ref, hist, sim, "time.month", "delta", "+", "linear", 20)
    close(computed(xr.Dataset(), call, r=ref, h=hist, s=sim), theirs)
