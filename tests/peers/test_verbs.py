"""A scientist's everyday verbs against xarray, numpy and scipy, on a record with gaps that is read from chunks."""

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conftest import evaluate, rhain
from scipy import signal, special

OPENING = 'let ds = open("in.nc"); let x = ds.tas; let pr = ds.pr;'
STATIONS = """
let along = |values| field(values, #{dims: ["station"], coords: #{station: ["a", "b", "c"]}});
let lat = along.call([12.0, 39.0, 21.0]); let lon = along.call([44.0, 3.0, 17.0]);
"""
PLACES = {
    name: xr.DataArray(values, {"station": ["a", "b", "c"]})
    for name, values in {"lat": [12.0, 39.0, 21.0], "lon": [44.0, 3.0, 17.0]}.items()
}


def weather(calendar="standard"):
    random = np.random.default_rng(18)
    days = xr.date_range("2003-01-01", "2005-06-30", calendar=calendar, use_cftime=calendar != "standard")
    shape, dims = (days.size, 4, 6), ("time", "lat", "lon")
    tas = 280 + 9 * np.sin(np.arange(days.size) / 58)[:, None, None] + random.normal(0, 3, shape).round(1)
    tas[random.random(shape) < 0.15] = np.nan
    tas[100:140, 1, 1] = np.nan
    fields = {"tas": (dims, tas, {"units": "K"}), "pr": (dims, random.gamma(0.7, 5, shape), {"units": "mm"})}
    made = xr.Dataset(fields, {"time": days, "lat": [40.0, 30.0, 20.0, 10.0], "lon": np.arange(0.0, 60, 10)})
    made.to_netcdf("in.nc", encoding={name: {"chunksizes": (50, 2, 4)} for name in fields})
    return made


def computed(code):
    *statements, last = code.split(";")
    done = rhain("eval", f'{OPENING} {";".join(statements)}; ({last}).rename("r").to_netcdf("out.nc")')
    assert done.stderr == ""
    return xr.load_dataset("out.nc").r


def same(found, expected, **close):
    assert set(found.dims) == set(expected.dims)
    found = found.transpose(*expected.dims)
    for dim in expected.indexes:
        if type(expected.indexes[dim]) not in (pd.IntervalIndex, pd.MultiIndex):
            np.testing.assert_array_equal(found[dim].values, expected[dim].values)
    np.testing.assert_allclose(found.values, expected.values, **{"rtol": 1e-9, "atol": 1e-9} | close)


def by_pandas(x, work):
    return x.copy(data=work(pd.DataFrame(x.values.reshape(x.shape[0], -1))).values.reshape(x.shape))


def months(x):
    return x.resample(time="MS")


VERBS = {
    'x.ffill("time", 2)': lambda x, pr: by_pandas(x, lambda frame: frame.ffill(limit=2)),
    "x.bfill()": lambda x, pr: by_pandas(x, lambda frame: frame.bfill()),
    'x.rank(#{dim: "time", pct: true})': lambda x, pr: by_pandas(x, lambda frame: frame.rank(pct=True)),
    'x.interpolate_na("lon", #{method: "nearest"})': lambda x, pr: x.interpolate_na("lon", method="nearest"),
    "x.interpolate_na(#{limit: 2})": lambda x, pr: x.interpolate_na("time", limit=2),
    'x.interpolate_na(#{max_gap: "2D"})': lambda x, pr: x.interpolate_na("time").where(
        x.notnull() | x.shift(time=1).notnull() & x.shift(time=-1).notnull()
    ),
    "x.roll(#{lon: -8, time: 3})": lambda x, pr: x.roll(lon=-8, time=3),
    "x.roll(#{lon: 2, roll_coords: true})": lambda x, pr: x.roll(lon=2, roll_coords=True),
    "x.pad(#{lon: [1, 2]})": lambda x, pr: x.pad(lon=(1, 2)),
    "x.pad(#{lon: 1, constant_values: [0, 7]})": lambda x, pr: x.pad(lon=1, constant_values=((0, 7),)),
    **{
        f'x.pad(#{{lat: [5, 9]}}, #{{mode: "{mode}"}})': lambda x, pr, mode=mode: x.pad(lat=(5, 9), mode=mode)
        for mode in ("edge", "reflect", "symmetric", "wrap")
    },
    "x.reindex(#{lat: [10, 15, 40], fill_value: 0})": lambda x, pr: x.reindex(lat=[10, 15, 40], fill_value=0),
    'x.reindex(#{lat: [5, 12, 26, 50]}, #{method: "ffill", tolerance: 6})': lambda x, pr: x.reindex(
        lat=[5, 12, 26, 50], method="ffill", tolerance=6
    ),
    'x.reindex(#{time: date_range("2002-12-30", 9, "18h")}, #{method: "bfill", tolerance: "12h"})': lambda x, pr: (
        x.reindex(time=pd.date_range("2002-12-30", periods=9, freq="18h"), method="bfill", tolerance="12h")
    ),
    'x.sel(#{lon: [19, 33]}, #{method: "pad"})': lambda x, pr: x.sel(lon=[19, 33], method="pad"),
    'x.sel(#{time: "2003-02-01T20"}, #{method: "nearest", tolerance: "5h"})': lambda x, pr: x.sel(time="2003-02-02"),
    'x.stack(#{cell: ["lon", "lat"]})': lambda x, pr: x.stack(cell=["lon", "lat"]),
    'x.stack(#{all: ["time", "lat", "lon"]}).dropna("all").unstack()': lambda x, pr: x,
    'x.stack(#{z: ["lon", "time"]}).isel(#{z: 900..2000}).unstack("z", #{fill_value: -1})': lambda x, pr: (
        x.stack(z=["lon", "time"]).isel(z=slice(900, 2000)).unstack("z", fill_value=-1)
    ),
    'x.argmax("time")': lambda x, pr: x.argmax("time"),
    'pr.resample("MS").argmin()': lambda x, pr: months(pr).map(lambda month: month.argmin("time")),
    'pr.groupby("time.season").idxmax().dayofyear': lambda x, pr: pr.groupby("time.season").map(
        lambda season: season.idxmax("time").dt.dayofyear
    ),
    'pr.groupby("time.month").cumsum()': lambda x, pr: pr.groupby("time.month").map(lambda it: it.cumsum("time")),
    'x.groupby("time.month").map(|it| it.max("time") - it.min("time"))': lambda x, pr: x.groupby("time.month").map(
        lambda it: it.max("time") - it.min("time")
    ),
    'pr.resample("QS").map(|it| it.max())': lambda x, pr: pr.resample(time="QS").map(lambda it: it.max()),
    'ds.resample("YS").map(|it| it.isel(#{time: 0..3})).pr': lambda x, pr: pr.where(
        pr.time.dt.dayofyear < 4, drop=True
    ),
    'x.groupby(["time.year", "time.month"]).mean()': lambda x, pr: x.groupby(["time.year", "time.month"]).mean(),
    'let by = x.groupby(["time.year", "time.month"]); by - by.mean()': lambda x, pr: months(x).map(
        lambda it: it - it.mean("time")
    ),
    'x.groupby([(x.lat > 15).rename("north"), "time.year"]).max()': lambda x, pr: (
        x.groupby("time.year").max().groupby((x.lat > 15).rename("north")).max()
    ),
    'x.groupby_bins("lon", [0, 20, 25, 40], #{include_lowest: true}).mean()': lambda x, pr: x.groupby_bins(
        "lon", [0, 20, 25, 40], include_lowest=True
    ).mean(),
    'ds.groupby_bins("tas", [270, 280, 285, 290], #{right: false}).mean().pr': lambda x, pr: pr.groupby_bins(
        x, [270, 280, 285, 290], right=False
    ).mean(),
    'x.groupby_bins(pr.mean("time"), 3).max()': lambda x, pr: x.groupby_bins(pr.mean("time"), 3).max(),
    **{
        f"x.rolling(#{{time: 4, lon: 3}}, #{{center: true, min_periods: 7}}).{name}()": lambda x, pr, name=name: (
            getattr(x.rolling(time=4, lon=3, center=True, min_periods=7), name)()
        )
        for name in ("mean", "sum", "max", "std", "median")
    },
    "pr.rolling(#{lat: 2, lon: 3}).reduce(|window| window[0][2])": lambda x, pr: pr.shift(lat=1).where(pr.lon > 10),
    'x.rolling(#{time: 7}).construct("w", #{stride: 3, fill_value: 0})': lambda x, pr: x.rolling(time=7).construct(
        "w", stride=3, fill_value=0
    ),
    'x.rolling(#{lat: 3, lon: 2, center: true}).construct(#{lat: "j", lon: "i"})': lambda x, pr: x.rolling(
        lat=3, lon=2, center=True
    ).construct(lat="j", lon="i"),
    'x.resample("SMS").mean()': lambda x, pr: x.resample(time="SMS").mean(),
    'pr.isel(#{time: 3..99}).resample("B").sum()': lambda x, pr: pr[3:99].resample(time="B").sum(),
    'pr.resample("3B").sum()': lambda x, pr: pr.resample(time="3B").sum(),
    'dot(x, pr, "lat")': lambda x, pr: xr.dot(x, pr, dim="lat"),
    'pr.dot(pr.mean("time"))': lambda x, pr: pr.dot(pr.mean("time")),
    'cov(x, pr, "time")': lambda x, pr: xr.cov(x, pr, "time"),
    'cov(x, pr, #{dim: ["lat", "lon"], ddof: 0})': lambda x, pr: xr.cov(x, pr, ["lat", "lon"], ddof=0),
    'pr.sel(#{time: x.idxmax("time")})': lambda x, pr: pr.sel(time=x.idxmax("time")),
    'x.isel(#{lon: pr.argmin("lon")})': lambda x, pr: x.isel(lon=pr.argmin("lon")),
    'x.sel(#{time: pr.resample("MS").idxmax()})': lambda x, pr: months(xr.Dataset({"x": x, "pr": pr})).map(
        lambda it: it.x.sel(time=it.pr.idxmax("time")).drop_vars("time")
    ),
    STATIONS + 'x.sel(#{lat: lat, lon: lon}, "nearest")': lambda x, pr: x.sel(PLACES, method="nearest"),
    STATIONS + "ds.interp(#{lat: lat, lon: lon}).pr": lambda x, pr: pr.interp(PLACES),
    "x.isel(#{lat: x.time.day % 4, lon: x.time.month % 6})": lambda x, pr: x.isel(
        lat=x.time.dt.day % 4, lon=x.time.dt.month % 6
    ),
    'x.polyfit("lon", 2).polyfit_coefficients.where(x.count("lon") > 2)': lambda x, pr: x.polyfit(
        "lon", 2
    ).polyfit_coefficients.where(x.count("lon") > 2),
    'polyval(x.time, x.polyfit("time", 1).polyfit_coefficients)': lambda x, pr: xr.polyval(
        x.time, x.polyfit("time", 1).polyfit_coefficients
    ),
    "pr.detrend()": lambda x, pr: pr.copy(data=signal.detrend(pr, axis=0)),
}


@pytest.mark.parametrize("code", VERBS, ids=lambda code: code.split(";")[-1].strip())
def test_a_verb_gives_what_xarray_does(code):
    ds = weather()
    same(computed(code), VERBS[code](ds.tas, ds.pr), rtol=1e-8)


@pytest.mark.parametrize(
    "method",
    "inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen weibull linear "
    "median_unbiased normal_unbiased lower higher midpoint nearest".split(),
)
def test_quantile_methods_on_fields_and_in_kernels(method):
    x, shares = weather().tas[:48], [0, 0.01, 0.125, 0.5, 0.9, 0.97, 1]
    expected = x.quantile(shares, "time", method=method)
    options = f'#{{method: "{method}"}}'
    same(computed(f'x.isel(#{{time: 0..48}}).quantile({shares}, "time", {options})'), expected)
    kernel = f"|series| {shares}.map(|q| series.quantile(q, {options}))"
    found = computed(f'apply({kernel}, x.isel(#{{time: 0..48}}), "time", #{{dim: "quantile"}})')
    same(found.assign_coords(quantile=shares), expected)


@pytest.mark.parametrize(
    ("source", "target", "options"),
    [
        ("standard", "noleap", {}),
        ("noleap", "standard", {"missing": 0}),
        ("360_day", "standard", {"align_on": "year"}),
        ("360_day", "noleap", {"align_on": "date", "missing": 0}),
        ("standard", "360_day", {"align_on": "year"}),
        ("noleap", "360_day", {"align_on": "date"}),
    ],
)
def test_convert_calendar(source, target, options):
    expected = weather(source).pr.convert_calendar(target, **options)
    given = ", ".join(f"{key}: {value!r}" for key, value in options.items()).replace("'", '"')
    same(computed(f'pr.convert_calendar("{target}", #{{{given}}})'), expected)


def test_histograms():
    ds = weather()
    edges = [270, 275.5, 280, 290]
    counts = np.apply_along_axis(lambda series: np.histogram(series, edges)[0], 0, ds.tas.values)
    np.testing.assert_array_equal(computed(f'x.histogram({edges}, "time")'), np.moveaxis(counts, 0, -1))
    density, edges = np.histogram(ds.pr, 12, weights=ds.lat.broadcast_like(ds.pr), density=True)
    found = computed("pr.histogram(12, #{weights: pr.lat, density: true})")
    np.testing.assert_allclose(found, density)
    np.testing.assert_allclose(found.pr_bin, (edges[1:] + edges[:-1]) / 2)
    assert found.units == "mm-1"


def test_model_levels_to_pressure_levels():
    random = np.random.default_rng(1)
    p = np.array([0.95, 0.7, 0.45, 0.2])[None, :, None] * random.uniform(7e4, 1.02e5, (3, 1, 50))
    dims = ("time", "lev", "x")
    xr.Dataset({"tas": (dims, p**0.19), "pr": (dims, p, {"units": "Pa"})}).to_netcdf("in.nc")
    wanted = 'field([850, 500], #{dims: ["p"], attrs: #{units: "hPa"}})'
    found = computed(f"x.assign_coords(#{{p: pr}}).interp(#{{p: {wanted}}})")
    expected = np.apply_along_axis(lambda own: np.interp([85e3, 5e4], own[::-1], own[::-1] ** 0.19, right=np.nan), 1, p)
    assert found.dims == ("time", "p", "x")
    np.testing.assert_allclose(found, expected)


SHAPES = [1e-3, 0.4, 1, 2.5, 30, 4e3, 2e5]
SHARES = [0, 1e-30, 1e-8, 0.01, 0.3, 0.5, 0.975, 1 - 1e-9, 1, 1.5]
PLACES_ON_A_LINE = [-37, -2.5, -1e-9, 0, 1e-12, 0.3, 1, 5, 28, 4e3, 2e5, np.inf]
ARGUMENTS = {
    "erf erfc ndtr expit gamma gammaln digamma": [[-20.5, -2.5, -1e-9, 1e-12, 0.3, 1, 5, 25]],
    "erfinv erfcinv ndtri logit": [SHARES],
    "beta betaln": [SHAPES, SHAPES],
    "gammainc gammaincc chdtr chdtrc": [SHAPES, PLACES_ON_A_LINE[3:]],
    "stdtr": [[*SHAPES[1:], 1e8], PLACES_ON_A_LINE],
    "gammaincinv gammainccinv chdtri": [SHAPES[1:], SHARES],
    "stdtrit": [SHAPES[2:], SHARES[1:-2]],
    "betainc betaincc": [SHAPES, SHAPES, SHARES],
    "betaincinv fdtri": [SHAPES[1:], SHAPES[1:], SHARES[2:-3]],
    "fdtr fdtrc": [SHAPES, SHAPES, PLACES_ON_A_LINE[3:-1]],
    "pdtr pdtrc": [[0, 3, 40], SHAPES],
    "bdtr": [[0, 3, 40], [40, 900], SHARES],
}


@pytest.mark.parametrize(
    ("name", "arguments"), [(n, given) for names, given in ARGUMENTS.items() for n in names.split()]
)
def test_a_special_function_on_fields_and_in_kernels(name, arguments):
    grids = np.meshgrid(*arguments)
    names = ", ".join("abc"[: len(grids)])
    xr.Dataset({key: ("n", grid.ravel().astype(float)) for key, grid in zip("abc", grids, strict=False)}).to_netcdf(
        "a.nc"
    )
    opening = "".join(f'let {key} = open("a.nc").{key};' for key in "abc"[: len(grids)])
    both = f"#{{own: {name}({names}), kernel: apply(|{names}| {name}({names}), [{names}])}}"
    assert rhain("eval", f'{opening} dataset({both}).to_netcdf("out.nc")').stderr == ""
    found = xr.load_dataset("out.nc")
    np.testing.assert_array_equal(found.own, found.kernel)
    np.testing.assert_allclose(found.own, getattr(special, name)(*grids).ravel(), rtol=2e-8, atol=1e-300)


@pytest.mark.parametrize(("shape", "modes"), [((300, 7), None), ((9, 40_000), None), ((700, 900), 4), ((900, 600), 3)])
def test_singular_values_and_vectors(shape, modes):
    random = np.random.default_rng(4)
    matrix = random.normal(size=shape) + random.normal(size=(shape[0], 2)) @ random.normal(size=(2, shape[1]))
    xr.Dataset({"m": (("row", "column"), matrix, {"units": "m"})}).to_netcdf("in.nc")
    rhain("eval", f'svd(open("in.nc").m, {modes or "()"}).to_netcdf("out.nc")')
    found = xr.load_dataset("out.nc")
    u, s, vh = np.linalg.svd(matrix, full_matrices=False)
    np.testing.assert_allclose(found.s, s[:modes], rtol=1e-10)
    expected = u[:, :modes] * s[:modes] @ vh[:modes]
    np.testing.assert_allclose(found.u.values * found.s.values @ found.vh.values, expected, atol=1e-6)
    assert found.s.units == "m"


ENCODING = """#{
    tas: #{dtype: "int16", scale_factor: 0.01, add_offset: 280, "_FillValue": -9999, chunks: [10, 4, 3]},
    pr: #{dtype: "f4", "_FillValue": 1e20},
    time: #{units: "hours since 1850-01-01", dtype: "int32"},
}"""


@pytest.mark.parametrize("store", ["out.nc", "out.zarr"])
def test_an_encoding(store):
    expected = weather().resample(time="2D").mean()
    writer, more = ("to_netcdf", 'unlimited_dims: ["time"]') if store == "out.nc" else ("to_zarr", 'append_dim: "time"')
    write = f'.{writer}("{store}", #{{encoding: {ENCODING}, {more}}});'
    parts = [".isel(#{time: 0..25})", ".isel(#{time: 25..9999})"] if store == "out.zarr" else [""]
    rhain("eval", OPENING + "".join(f'ds.resample("2D").mean(){part}{write}' for part in parts))
    found = xr.load_dataset(store)
    same(found.tas, expected.tas, atol=0.00501)
    same(found.pr, expected.pr, rtol=1e-7)
    tas = found.tas.encoding
    assert (tas["dtype"], tas["_FillValue"], tas.get("chunks") or tas["chunksizes"]) == ("int16", -9999, (10, 4, 3))
    assert (found.time.encoding["dtype"], found.time.encoding["units"][:22]) == ("int32", "hours since 1850-01-01")
    np.testing.assert_array_equal(found.time_bnds[:, 1], expected.time + pd.Timedelta("2D"))
    assert evaluate(f'open("{store}").tas.count()') == expected.tas.count()
    if store == "out.nc":
        with netCDF4.Dataset(store) as file:
            assert file.dimensions["time"].isunlimited()


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ('x.to_netcdf("o.nc", #{encoding: #{tas: #{dtype: "int16", scale_factor: 0.001}}})', "out of range"),
        ('x.to_netcdf("o.nc", #{encoding: #{tas: #{dtype: "int16"}}})', "not a whole number"),
        ('x.to_netcdf("o.nc", #{encoding: #{tass: #{zlib: true}}})', "did you mean `tas`"),
        ('x.to_netcdf("o.nc", #{encoding: #{tas: #{scale: 2}}})', "no setting `scale`"),
        ('x.to_netcdf("o.nc", #{encoding: #{tas: #{dtype: "uint8", "_FillValue": -1}}})', "cannot hold"),
        ('x.convert_calendar("360_day")', "align_on"),
        ('x.sel(#{lat: 55}, #{method: "nearest", tolerance: 5})', "no label within 5 of 55"),
        ("svd(x.isel(#{lat: 1}))", "needs a value in every cell"),
        ("x.unstack()", "stack()"),
        ('x.isel(#{time: pr.count("time")}).load()', "there is no position 912"),
        ("rfft(x.isel(#{time: [0, 1, 5]}))", "even steps"),
        ('x.mean(dim="lat", skipna = false)', 'write #{dim: "lat", skipna: false}'),
        ("x.attrs.unit", "its keys are: units"),
        ("let state = #{depth: 1, mass: 2}; state.snow", "its keys are: depth, mass"),
        ("apply(|t| { let state = #{depth: t}; state.snow }, x).load()", "its keys are: depth"),
    ],
)
def test_a_refusal_names_its_cause(code, words, tmp_path):
    weather()
    assert words in rhain("eval", OPENING + code, code=1).stderr
    assert not (tmp_path / "o.nc").exists()


def test_a_small_result_shows_its_values():
    means = weather().pr.mean(["time", "lon"]).values
    assert f"values: {means[0]:.7g}, " in rhain("eval", OPENING + 'pr.mean(["time", "lon"])').stdout
    assert "lazy" in rhain("eval", OPENING + "pr").stdout
