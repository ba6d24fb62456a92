"""GRIB that ecCodes writes, against what cfgrib reads."""

import json
from pathlib import Path

import eccodes
import numpy as np
import pyproj
import pytest
import xarray as xr
from conftest import evaluate, rhain
from grib_messages import BOX, LAMBERT, POLAR, ROTATED, message
from web import serving


def finer(times):
    steps = {f"{axis}DirectionIncrementInDegrees": 2.5 / times for axis in "ij"}
    return BOX | steps | {"Ni": 11 * times + 1, "Nj": 6 * times + 1}


def write(*messages, name="a.grib"):
    Path(name).write_bytes(b"".join(messages))


def by_cfgrib(name="a.grib", time_dims=("time", "step"), **keys):
    return xr.load_dataset(name, engine="cfgrib", indexpath="", filter_by_keys=keys, time_dims=time_dims)


def by_rhain(expression):
    rhain("eval", f'{expression}.to_netcdf("found.nc")')
    return xr.load_dataset("found.nc")


def assert_alike(found, expected, degrees=1e-5):
    assert found.dims == expected.dims
    np.testing.assert_allclose(found, expected, rtol=3e-7)
    assert found.attrs.get("units", "~") == expected.attrs["units"]
    np.testing.assert_allclose(found.latitude, expected.latitude, atol=degrees)
    assert np.abs((found.longitude.values - expected.longitude.values + 180) % 360 - 180).max() < degrees
    for name in set(expected.coords) - {"latitude", "longitude", "step"}:
        np.testing.assert_array_equal(found[name], expected[name])


def check_only_variable(degrees=1e-5):
    ((name, expected),) = by_cfgrib().items()
    assert_alike(by_rhain(f'open("a.grib")["{name}"]')[name], expected, degrees)


CELLS = {
    "plain": lambda cells: cells.round() / 7,
    "holes": lambda cells: np.where(cells > 280, np.nan, cells.round() / 7),
    "constant": lambda cells: 0 * cells - 7.25,
    "constant with holes": lambda cells: np.where(cells > 280, np.nan, 3.5),
    "empty": lambda cells: cells * np.nan,
}
PACKINGS = ["simple", "complex", "complex_spatial_differencing", "jpeg", "png", "ccsds", "ieee"]


@pytest.mark.parametrize("cells", CELLS)
@pytest.mark.parametrize("edition, packing", [(1, "simple"), *((2, packing) for packing in PACKINGS)])
def test_every_packing(edition, packing, cells):
    settings = [{"bitsPerValue": 12}, {"bitsPerValue": 24}, {"bitsPerValue": 10, "decimalScaleFactor": 2}]
    sample, keys = f"regular_ll_sfc_grib{edition}", {"packingType": f"grid_{packing}", "values": CELLS[cells]}
    write(*(message(sample, finer(5), step=nth, **keys, **each) for nth, each in enumerate(settings)))
    check_only_variable()


@pytest.mark.parametrize("block, interval", [(32, 128), (8, 3), (16, 200), (64, 1)])
def test_ccsds_in_each_of_its_codes(block, interval):
    """Stretches of one value, of rare small steps, of noise of each size, and of leaps from end to end."""

    def values(cells):
        random = np.random.default_rng(block)
        walks = [np.cumsum(random.normal(0, 2.0**power, 400)) for power in range(-30, 0)]
        flats = [np.repeat(random.random(3), length) for length in (40, 200, 3000)]
        rare = [0.5 + np.cumsum(random.random(700) < 0.1) / 2**bits for bits in (4, 8, 12, 16, 24, 31)]
        ends = [random.integers(0, 2, 300), random.random(500), np.zeros(5000)]
        return np.resize(np.concatenate(walks + flats + rare + ends).clip(0, 1), cells.size)

    keys = {"packingType": "grid_ccsds", "repacked": {"ccsdsBlockSize": block, "ccsdsRsi": interval}}
    grid = finer(25)
    write(
        *(message(grid=grid, values=values, step=bits, bitsPerValue=bits, **keys) for bits in (1, 4, 8, 12, 16, 24, 31))
    )
    np.testing.assert_array_equal(by_rhain('open("a.grib").t').t, by_cfgrib().t)


SOUTH = {"latitudeOfFirstGridPointInDegrees": -55}
NORTHWARD = {"jScansPositively": 1, "latitudeOfFirstGridPointInDegrees": 45, "latitudeOfLastGridPointInDegrees": 60}
WESTWARD = {"iScansNegatively": 1, "longitudeOfFirstGridPointInDegrees": 40, "longitudeOfLastGridPointInDegrees": 12.5}
GRIDS = {
    "northward": ("regular_ll_sfc_grib{}", BOX | NORTHWARD),
    "gaussian": ("regular_gg_sfc_grib{}", {}),
    "reduced": ("reduced_gg_pl_32_grib{}", {}),
    "reduced wave": ("reduced_ll_sfc_grib{}", {}),
    "rotated": ("regular_ll_sfc_grib{}", ROTATED),
    "lambert": ("regular_ll_sfc_grib{}", LAMBERT),
    "polar": ("regular_ll_sfc_grib{}", POLAR),
}


@pytest.mark.parametrize("edition", [1, 2])
@pytest.mark.parametrize("kind", GRIDS)
def test_every_grid(edition, kind):
    sample, grid = GRIDS[kind]
    true_at = {"LaDInDegrees": 60 if kind == "polar" else 33} if edition == 2 and "Nx" in grid else {}
    write(message(sample.format(edition), grid | true_at))
    check_only_variable(2e-3)


@pytest.mark.parametrize(
    "grid",
    [
        LAMBERT | {"LaDInDegrees": 38, "shapeOfTheEarth": 5},
        LAMBERT | SOUTH | {"LaDInDegrees": -50, "Latin1InDegrees": -50, "Latin2InDegrees": -50},
        POLAR | SOUTH | {"LaDInDegrees": -60, "projectionCentreFlag": 128},
        ROTATED,
    ],
)
def test_the_crs_puts_the_axes_where_the_points_are(grid):
    write(message(grid=grid))
    found = by_rhain('open("a.grib").t')
    crs = pyproj.CRS.from_cf({key: value for key, value in found.spatial_ref.attrs.items() if key != "crs_wkt"})
    to_globe = pyproj.Transformer.from_crs(crs, 4326, always_xy=True)
    longitude, latitude = to_globe.transform(*np.meshgrid(found.x, found.y))
    np.testing.assert_allclose(latitude, found.latitude, atol=1e-6)
    np.testing.assert_allclose(longitude % 360, found.longitude % 360, atol=1e-6)
    np.testing.assert_allclose(found.latitude, by_cfgrib().latitude, atol=2e-3)


@pytest.mark.parametrize("order", [WESTWARD, {"jPointsAreConsecutive": 1}, NORTHWARD | {"jPointsAreConsecutive": 1}])
def test_each_value_is_at_its_place_in_any_order_of_scanning(order):
    made = message(grid=BOX | order)
    write(made)
    found = by_rhain('open("a.grib").t').t
    for point in eccodes.codes_grib_get_data(eccodes.codes_new_from_message(made)):
        east = (point["lon"] + 180) % 360 - 180
        assert found.sel(latitude=point["lat"], longitude=east) == np.float32(point["value"])


@pytest.mark.parametrize(
    "edition, keys",
    [
        *((1, {"paramId": number}) for number in (167, 165, 228, 151, 39, 140229, 228246, 162071, 201)),
        *((2, {"paramId": number}) for number in (167, 165, 228, 151, 129, 228228, 260015, 49, 228246, 140229, 31)),
        (2, {"centre": 7, "discipline": 0, "parameterCategory": 3, "parameterNumber": 192}),
        (2, {"centre": 78, "discipline": 0, "parameterCategory": 1, "parameterNumber": 0}),
        (
            2,
            {"typeOfFirstFixedSurface": 100, "scaleFactorOfFirstFixedSurface": 0, "scaledValueOfFirstFixedSurface": 40},
        ),
        (2, {"typeOfLevel": "potentialVorticity", "level": 2000}),
        (1, {"centre": 7, "table2Version": 2, "indicatorOfParameter": 61, "timeRangeIndicator": 4, "P1": 3, "P2": 6}),
        (1, {"timeRangeIndicator": 10, "P1": 1, "P2": 44}),
        (2, {"stepUnits": "m", "forecastTime": 15}),
        (2, {"productDefinitionTemplateNumber": 11, "number": 7, "stepType": "avg", "stepRange": "6-12"}),
    ],
)
def test_names_units_levels_and_times(edition, keys):
    write(message(f"regular_ll_sfc_grib{edition}", **keys))
    check_only_variable()


def test_a_parameter_is_one_variable_through_its_layers_and_periods():
    write(*(message(seed=nth, paramId=260360, typeOfLevel="soilLayer", level=nth) for nth in (1, 2, 3)))
    check_only_variable()
    periods = ["0-3", "0-6", "6-9"]
    write(*(message(seed=nth, centre=7, paramId=237167, stepRange=steps) for nth, steps in enumerate(periods)))
    check_only_variable()


def test_an_unknown_parameter_is_named_by_its_numbers_and_borrows_no_meaning():
    write(message(centre=54, discipline=0, parameterCategory=1, parameterNumber=193))
    assert evaluate('let all = open("a.grib"); [all.variables, "units" in all.param_0_1_193.attrs]') == [
        ["param_0_1_193"],
        False,
    ]


def forecast(name, step, level=None, **keys):
    level = {} if level is None else {"typeOfLevel": "isobaricInhPa", "level": level}
    return message(seed=[step, *level.values()][-1] + step + len(name), shortName=name, **level, step=step, **keys)


def test_variables_keep_their_own_levels_and_steps_and_are_selected_together():
    upper = [forecast("t", step, level) for step in (0, 6) for level in (850, 500, 250)]
    write(*upper, forecast("w", 6, 850), forecast("w", 6, 700), forecast("2t", 0), forecast("10u", 0), forecast("t", 0))
    for name, keys in [("w", {}), ("t2m", {}), ("u10", {}), ("t_isobaricInhPa", {"typeOfLevel": "isobaricInhPa"})]:
        own = name.split("_")[0]
        assert_alike(by_rhain(f'open("a.grib").{name}')[name], by_cfgrib(cfVarName=own, **keys)[own])
    picked = by_rhain('open("a.grib").sel(#{isobaricInhPa: 700}).w').w
    assert_alike(picked, by_cfgrib(shortName="w").w.sel(isobaricInhPa=700))
    for changed in 'let ds = open("a.grib").load();', 'let ds = open("a.grib"); ds.w = ds.w + 0; ds.t2m = ds.t2m + 0;':
        shapes = evaluate(changed + '[ds.w.shape, ds.t2m.shape, ds[["w"]].w.shape, ds.sel(#{step: 6}).w.shape]')
        assert shapes == [[2, 7, 12], [7, 12], [2, 7, 12], [2, 7, 12]]
        assert evaluate(changed + "ds.sel(#{isobaricInhPa: 700, step: 6}).w.max()") == picked.max()
    assert "t_isobaricInhPa, t_surface" in rhain("eval", 'open("a.grib").t', code=1).stderr
    assert evaluate('open("a.grib", #{filter_by_keys: #{shortName: "t", level: [500, 250]}}).t.shape') == [2, 2, 7, 12]
    assert "850" in rhain("eval", 'open("a.grib", #{filter_by_keys: #{level: 851}})', code=1).stderr
    assert "typeOfLevel" in rhain("eval", 'open("a.grib", #{filter_by_keys: #{typeoflevel: 1}})', code=1).stderr


def test_files_of_steps_runs_and_members_are_one_cube():
    keys = {"productDefinitionTemplateNumber": 1, "paramId": 167}
    each = [(day, step, number) for day in (20240101, 20240102) for step in (0, 6, 12) for number in (1, 2)]
    made = [message(seed=nth, **keys, dataDate=a, step=b, number=c) for nth, (a, b, c) in enumerate(each)]
    write(*made)
    for nth, one in enumerate(made):
        write(one, name=f"run.{nth}")
    Path("run.0.idx").write_text("1:0:d=2024010100:TMP:2 m above ground:anl:\n")
    assert_alike(by_rhain('open("run.*").t2m').t2m, by_cfgrib().t2m)
    joined = by_rhain('concat([0, 6].map(|nth| open([0, 2, 4].map(|k| `run.${nth + k}`)).t2m), "time")')
    np.testing.assert_array_equal(joined.valid_time, by_cfgrib().valid_time)


def test_analyses_and_accumulations_share_their_valid_times():
    sample = "regular_ll_sfc_grib1"
    hours = [message(sample, seed=hour, paramId=167, dataTime=100 * hour) for hour in range(7, 10)]
    rain = {"paramId": 228, "dataTime": 600, "timeRangeIndicator": 4}
    write(*hours, *(message(sample, seed=step, **rain, P1=step - 1, P2=step) for step in (1, 2, 3)))
    found = by_rhain('open("a.grib", #{time_dims: ["valid_time"]})')
    for name in "t2m", "tp":
        assert_alike(found[name], by_cfgrib(time_dims=["valid_time"], cfVarName=name)[name])
        assert_alike(by_rhain(f'open("a.grib").{name}')[name], by_cfgrib(cfVarName=name)[name])


def test_fields_for_one_place_in_the_cube_are_never_mixed():
    def rain(steps, value):
        return message(values=lambda cells: 0 * cells + value, paramId=228228, stepRange=steps)

    write(rain("0-6", 1), rain("0-6", 1), rain("6-12", 2), rain("0-12", 3))
    means = '["tp_total", "tp_interval"].map(|name| open("a.grib")[name].max(["latitude", "longitude"]).values())'
    assert evaluate(means) == [[1, 3], [1, 2]]
    write(rain("0-6", 1), rain("0-6", 2))
    assert "differ" in rhain("eval", 'open("a.grib").tp.max()', code=1).stderr
    write(*(message(productDefinitionTemplateNumber=2, derivedForecast=kind) for kind in (0, 4)))
    assert evaluate('open("a.grib").variables') == ["t_em", "t_es"]
    write(message(), message(grid=BOX | NORTHWARD))
    assert evaluate('open("a.grib").t_grid2.dims') == ["latitude_2", "longitude_2"]


@pytest.mark.parametrize("edition", [1, 2])
def test_padding_is_passed_over_and_damage_is_not(edition):
    first, second, third = (message(f"regular_ll_sfc_grib{edition}", step=step) for step in range(3))
    write(b"HTXA50 ECMF 010000\r\r\n", first, bytes(100), second, b"\r\r\n\x03")
    assert evaluate('open("a.grib").step.values()') == [0, 1]
    cuts = [second[:length] for length in (2, 6, 30, len(second) - 1)]
    for rest in [*cuts, second[:-40] + third, b"X" + second[1:] + third, bytes(100_000)]:
        write(first, rest)
        assert "a.grib" in rhain("eval", 'open("a.grib")', code=1).stderr


def test_what_cannot_be_read_is_named():
    spectral = eccodes.codes_get_message(eccodes.codes_grib_new_from_samples("sh_pl_grib2"))
    write(spectral)
    assert "spherical harmonics" in rhain("eval", 'open("a.grib")', code=1).stderr
    write(spectral, message())
    assert "spherical harmonics" in rhain("eval", 'open("a.grib").t.max()').stderr


@pytest.mark.parametrize("index", ["a.grib.idx", "a.index", "stale", "none"])
def test_a_remote_file_is_read_by_range(tmp_path, index):
    made = [message("reduced_gg_pl_160_grib2", {}, seed=step, step=step) for step in range(12)]
    write(*made)
    offsets = np.cumsum([0, *map(len, made[:-1])]).tolist()
    Path("a.grib.idx" if index == "stale" else index).write_text(
        "".join(
            json.dumps({"_offset": at}) + "\n" if index == "a.index" else f"1:{at + 99 * (index == 'stale')}:TMP:\n"
            for at in offsets
        )
    )
    with serving(tmp_path) as server:
        found = evaluate(f'let t = open("{server.url}/a.grib").t; [t.shape[0], t.sel(#{{step: 7}}).max()]')
    assert found == [12, by_cfgrib().t[7].max()]
    assert sum(server.sent) < 0.2 * sum(map(len, made))


def test_a_folder_of_grib_is_ingested():
    Path("in").mkdir()
    made = [message(seed=day, paramId=167, dataDate=20240101 + day) for day in range(4)]
    write(*made)
    write(made[0], name="in/first.grb2")
    words = ["ingest", "grib", "-i", "in", "-t", "cube.zarr", "--option", "time_dim=time"]
    rhain(*words)
    write(*made[1:], name="in/rest.grib")
    rhain(*words, "--option", "update=true")
    assert_alike(xr.open_zarr("cube.zarr", group="default").t2m, by_cfgrib().t2m)


def hot_forecast():
    """A file for each step, with a hot spot at step 6 alone, and a variable that the first file lacks."""
    Path("in").mkdir()
    for step in 0, 6, 12:
        hot = message(
            values=lambda cells, by=30 * (step == 6): 280.0 + by * (np.arange(cells.size) // 2 == 20),
            paramId=167,
            step=step,
        )
        write(
            hot, forecast("t", step), forecast("t", step, 850), *[forecast("10u", step)][:step], name=f"in/f{step}.grib"
        )


def test_a_forecast_is_ingested_by_its_valid_times():
    hot_forecast()
    rhain("ingest", "grib", "-i", "in", "-t", "cube.zarr", "--option", 'filter_by_keys={"shortName": "2t"}')
    found = xr.open_zarr("cube.zarr", group="default").t2m
    assert found.max(["latitude", "longitude"]).values.tolist() == [280, 310, 280]
    assert found.valid_time[1] == by_cfgrib("in/f6.grib", shortName="2t").valid_time


def test_an_event_in_a_forecast_is_at_its_valid_time():
    hot_forecast()
    Path("p.yaml").write_text("""
data_source:
  collections:
    run: {uris: "in/*.grib", filter_by_keys: {typeOfLevel: [heightAboveGround, surface]}, variables: [t2m, t]}
events:
  detect: {collection: run, expression: t2m > 300}
aggregation:
  variables:
    peak: {collection: run, variable: t, spatial_func: max, temporal_reducer: max}
""")
    rhain("run", "p.yaml", "--output", "events.csv")
    valid_time = by_cfgrib("in/f6.grib", shortName="2t").valid_time.dt.strftime("%Y%m%dT%H%M").item()
    assert f"{valid_time}_52.50N_0.00E,1," in Path("events.csv").read_text()
