"""The standard library and zonal statistics, against MetPy, xclim and exactextract."""

import json
from pathlib import Path

import metpy.calc as mp
import metpy.constants
import numpy as np
import pint
import pytest
import shapely
import xarray as xr
from conftest import evaluate, rhain
from exactextract import exact_extract
from exactextract.raster import NumPyRasterSource
from metpy.units import units
from xclim import indices

# Importing xclim replaces the registry of units that MetPy's constants belong to.
pint.set_application_registry(metpy.constants.g._REGISTRY)
RNG = np.random.default_rng(2)


def computed(dataset, module, call):
    dataset.to_netcdf("in.nc")
    names = "".join(f"let {name} = ds.{name};" for name in dataset)
    rhain("eval", f'import "{module}" as m; let ds = open("in.nc"); {names} m::{call}.rename("r").to_netcdf("out.nc")')
    return xr.load_dataset("out.nc").r


def air():
    t = RNG.uniform(-30, 40, 50)
    given = {
        "p": (RNG.uniform(500, 1040, 50), "hPa"),
        "t": (t, "degC"),
        "td": (t + 273.15 - RNG.uniform(0, 20, 50), "K"),
        "rh": (RNG.uniform(5, 100, 50), "percent"),
        "q": (RNG.uniform(0.1, 20, 50), "g/kg"),
        "e": (RNG.uniform(1, 40, 50), "hPa"),
        "u": (np.r_[0, 0, RNG.normal(0, 20, 48)], "knots"),
        "v": (np.r_[0, -5, RNG.normal(0, 10, 48)], "m/s"),
    }
    return xr.Dataset({name: ("n", values, {"units": unit}) for name, (values, unit) in given.items()})


@pytest.mark.parametrize(
    ("module", "call", "theirs"),
    [
        ("thermo", "potential_temperature(p, t)", None),
        ("thermo", "saturation_vapor_pressure(t)", None),
        ("thermo", "vapor_pressure(p, q)", None),
        ("thermo", "mixing_ratio(e, p)", None),
        ("thermo", "mixing_ratio_from_specific_humidity(q)", None),
        ("thermo", "dewpoint(e)", None),
        ("thermo", "dewpoint_from_relative_humidity(t, rh)", None),
        ("thermo", "relative_humidity_from_dewpoint(t, td)", None),
        ("thermo", "relative_humidity_from_specific_humidity(p, t, q)", None),
        ("thermo", "specific_humidity_from_dewpoint(p, td)", None),
        ("thermo", "virtual_temperature(t, q)", None),
        ("thermo", "density(p, t, q)", None),
        ("thermo", "equivalent_potential_temperature(p, t, td)", None),
        ("wind", "speed(u, v)", mp.wind_speed),
        ("wind", "direction(u, v)", mp.wind_direction),
    ],
)
def test_against_metpy(module, call, theirs):
    dataset, (name, arguments) = air(), call.rstrip(")").split("(")
    ours = computed(dataset, module, call)
    quantities = [units.Quantity(dataset[each].values, dataset[each].units) for each in arguments.split(", ")]
    np.testing.assert_allclose(ours, (theirs or getattr(mp, name))(*quantities).m_as(ours.units), rtol=1e-6)


@pytest.mark.parametrize("name", ["vorticity", "divergence"])
def test_derivatives_against_metpy(name):
    lat = xr.DataArray(np.arange(60.0, 19, -1), dims="lat", attrs={"units": "degrees_north"})
    lon = xr.DataArray(np.arange(0.0, 51), dims="lon", attrs={"units": "degrees_east"})
    u, v = 20 * np.cos(lat / 9) * np.sin(lon / 7), 9 * np.sin(lat / 8 + lon / 11)
    dataset = xr.Dataset({"u": u.assign_attrs(units="m/s"), "v": v.assign_attrs(units="m/s")}, {"lat": lat, "lon": lon})
    sphere = dataset.metpy.assign_crs(grid_mapping_name="latitude_longitude", earth_radius=6371000)
    theirs = getattr(mp, name)(sphere.u, sphere.v).metpy.magnitude
    np.testing.assert_allclose(computed(dataset, "wind", f"{name}(u, v)")[1:-1, 1:-1], theirs[1:-1, 1:-1], atol=2e-8)


def climate():
    times = xr.date_range("2001-01-01", "2003-12-31", freq="D")
    season = 283 - 14 * np.cos(2 * np.pi * times.dayofyear.values / 365)[:, None]
    rain = RNG.gamma(0.4, 6, (len(times), 4)) * (RNG.random((len(times), 4)) < 0.6)
    variables = {
        "tas": (("time", "x"), season + RNG.normal(0, 4, rain.shape), {"units": "K"}),
        "pr": (("time", "x"), rain / 86400, {"units": "kg m-2 s-1", "standard_name": "precipitation_flux"}),
    }
    return xr.Dataset(variables, {"time": times})


@pytest.mark.parametrize(
    ("call", "theirs"),
    [
        ("dry_spell(pr)", lambda ds: indices.maximum_consecutive_dry_days(ds.pr)),
        ('wet_spell(pr, 2, "MS")', lambda ds: indices.maximum_consecutive_wet_days(ds.pr, "2 mm/day", freq="MS")),
        ("wet_days(pr)", lambda ds: indices.wetdays(ds.pr)),
        ("wettest_days(pr)", lambda ds: indices.max_n_day_precipitation_amount(ds.pr, window=5)),
        ("frost_days(tas)", lambda ds: indices.frost_days(ds.tas)),
        ("summer_days(tas)", lambda ds: indices.tx_days_above(ds.tas)),
        ("growing_degree_days(tas)", lambda ds: indices.growing_degree_days(ds.tas)),
        ("cooling_degree_days(tas)", lambda ds: indices.cooling_degree_days(ds.tas)),
        ("heating_degree_days(tas)", lambda ds: indices.heating_degree_days(ds.tas)),
        (
            "days_above_quantile(tas, 0.9)",
            lambda ds: (
                (ds.tas.groupby("time.month") > ds.tas.groupby("time.month").quantile(0.9)).resample(time="YS").sum()
            ),
        ),
    ],
)
def test_against_xclim(call, theirs):
    dataset = climate()
    np.testing.assert_allclose(computed(dataset, "indices", call), theirs(dataset).transpose("time", "x"), rtol=1e-9)


def test_a_year_that_lacks_a_day_has_no_index():
    counts = computed(climate().drop_isel(time=400), "indices", "frost_days(tas)")
    assert counts.isnull().all("x").values.tolist() == [False, True, False]


@pytest.mark.parametrize(("ours", "theirs"), [("sum", "sum"), ("count", "count"), ("max", "max"), ("mean", None)])
def test_zonal_against_exactextract(ours, theirs):
    lat, lon = np.arange(59.5, 40, -1), np.arange(0.5, 30)
    values, people = RNG.normal(10, 3, (20, 30)), RNG.uniform(0, 100, (20, 30))
    values[8, 10] = np.nan
    xr.Dataset({"v": (("lat", "lon"), values), "w": (("lat", "lon"), people)}, {"lat": lat, "lon": lon}).to_netcdf(
        "in.nc"
    )
    ring = shapely.Point(11, 50).buffer(6.3) - shapely.Point(12, 50).buffer(1.7)
    shapes = [ring, shapely.box(20.2, 44.1, 20.7, 44.6) | shapely.Polygon([(22, 52), (28.5, 53), (25, 58.2)])]
    features = [{"type": "Feature", "properties": {}, "geometry": shapely.geometry.mapping(each)} for each in shapes]
    Path("zones.json").write_text(json.dumps({"type": "FeatureCollection", "features": features}))

    def extract(statistic, weights=None):
        rasters = [each is not None and NumPyRasterSource(each, 0, 40, 30, 60) for each in (values, weights)]
        found = exact_extract(rasters[0], features, statistic, weights=rasters[1] or None)
        return [next(iter(feature["properties"].values())) for feature in found]

    def zonal(options=""):
        return evaluate(f'let ds = open("in.nc"); ds.v.zonal("zones.json", "{ours}"{options}).values()')

    if theirs:
        np.testing.assert_allclose(zonal(), extract(theirs), rtol=1e-6)
    else:
        np.testing.assert_allclose(
            zonal(), extract("weighted_mean", np.cos(np.radians(lat))[:, None] + 0 * people), 1e-6
        )
        np.testing.assert_allclose(zonal(", #{weights: ds.w}"), extract("weighted_mean", people), rtol=1e-6)
