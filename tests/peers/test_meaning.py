"""Masks, systems, cells and dates, beside GDAL, CDO and cftime."""

import json
import subprocess
from pathlib import Path

import cftime
import numpy as np
import pytest
import rasterio
import rasterio.warp
import xarray as xr
from conftest import evaluate, rhain

NORTH, EAST = {"units": "degrees_north"}, {"units": "degrees_east"}
CELLS = np.arange(1, 37 * 45 + 1).reshape(1, 37, 45)
SHOWN = np.random.default_rng(2).random((37, 45)) < 0.6


def image(name, bands, mask=None, inside=True, crs="EPSG:32632", **options):
    placed = {"crs": crs, "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 1e6)}
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=inside),
        rasterio.open(name, "w", "GTiff", 45, 37, len(bands), dtype=bands.dtype, **placed, **options) as file,
    ):
        file.write(bands)
        if mask is not None:
            file.write_mask(mask)
            file.build_overviews([2])


def with_sidecar():
    image("a.tif", np.where(SHOWN, CELLS, -9999).astype("i2"))
    band = '<PAMRasterBand band="1"><NoDataValue>-9.999E+03</NoDataValue></PAMRasterBand>'
    Path("a.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")


IMAGES = {
    "mask in strips": lambda: image("a.tif", CELLS.astype("i2"), SHOWN),
    "mask in big-endian tiles": lambda: image(
        "a.tif", CELLS.astype("f4"), SHOWN, tiled=True, blockxsize=16, blockysize=16, bigtiff="yes", endianness="big"
    ),
    "mask beside": lambda: image("a.tif", CELLS.astype("i2"), SHOWN, inside=False),
    "alpha": lambda: image("a.tif", np.stack([CELLS[0], SHOWN * 255]).astype("u2"), alpha="yes"),
    "nodata beside": with_sidecar,
    "rounded nodata": lambda: image(
        "a.tif", np.where(SHOWN, CELLS, np.finfo("f4").min).astype("f4"), nodata=-3.402823e38
    ),
}


@pytest.mark.parametrize("kind", IMAGES)
def test_an_image_hides_what_gdal_hides(kind):
    IMAGES[kind]()
    with rasterio.open("a.tif") as file:
        expected = file.read(1, masked=True).astype(float).filled(np.nan)
    assert np.array_equal(np.isnan(expected), ~SHOWN)
    found = evaluate('let v = open("a.tif").band_data; (if "band" in v { v.sel(#{band: 1}) } else { v }).values()')
    np.testing.assert_array_equal(np.array(found, float), expected)


@pytest.mark.parametrize(("units", "expected"), [(("mm", "mm"), "mm"), (("mm", "K"), "none"), (("mm", ""), "none")])
def test_an_image_has_the_units_that_its_bands_share(units, expected):
    image("a.tif", np.concatenate([CELLS, CELLS]).astype("f4"))
    with rasterio.open("a.tif", "r+") as file:
        file.units = units
    assert evaluate('[open("a.tif").band_data.attrs.get("units") ?? "none"]') == [expected]


@pytest.mark.parametrize(
    "crs",
    [
        *(f"EPSG:{code}" for code in [32736, 3413, 3031, 2263, 3857, 2056, 6933, 28992, 5514, 5070, 27572]),
        "+proj=laea +lat_0=5 +lon_0=20 +ellps=WGS84",
        "+proj=sinu +R=6371007.181",
        "+proj=lcc +lat_0=25 +lat_1=25 +lon_0=-95 +R=6371229",
        "+proj=lcc +lat_0=40 +lat_1=40 +k_0=0.99 +lon_0=5 +ellps=WGS84",
        "+proj=merc +lat_ts=20 +lon_0=10 +ellps=WGS84",
        "+proj=tmerc +lon_0=-80 +x_0=3048 +ellps=GRS80 +units=ft",
        "+proj=moll +ellps=WGS84",
    ],
)
def test_gdal_finds_the_system_of_what_was_made_from_an_image(crs):
    image("a.tif", CELLS.astype("f4"), crs=crs)
    rhain("eval", '(open("a.tif").band_data * 2).isel(#{x: 3..20}).to_netcdf("a.nc")')
    with rasterio.open("a.nc") as file:
        found = rasterio.warp.transform(file.crs, "EPSG:4326", *zip(file.xy(0, 0), strict=True))
    np.testing.assert_allclose(found, rasterio.warp.transform(crs, "EPSG:4326", [5e5 + 105], [1e6 - 15]), atol=1e-7)


@pytest.mark.parametrize("other", ["EPSG:32633", "+proj=robin +ellps=WGS84"])
@pytest.mark.parametrize("work", ["a - b", "a.interp(#{x: b.x, y: b.y})"])
def test_a_projection_that_rhain_cannot_read_is_no_other(other, work):
    image("a.tif", CELLS.astype("f4"), crs="+proj=moll +ellps=WGS84")
    image("b.tif", CELLS.astype("f4"), crs=other)
    code = f'let a = open("a.tif").band_data; let b = open("b.tif").band_data; {work}'
    assert "CRS" in rhain("eval", code, code=1).stderr


def test_cdo_weighs_what_is_left_of_a_grid_as_rhain_does():
    lat = np.degrees(np.arcsin(np.polynomial.legendre.leggauss(96)[0]))
    coords = {"lat": ("lat", lat, NORTH), "lon": ("lon", np.arange(0.0, 360, 2), EAST)}
    xr.Dataset({"v": (("lat", "lon"), np.abs(lat)[:, None] + np.zeros(180))}, coords).to_netcdf("in.nc")
    kept = 'let v = open("in.nc").v; let kept = v.where(abs(v.lat) > 30, (), #{drop: true});'
    found = evaluate(f'{kept} kept.to_netcdf("out.nc"); kept.area_mean().item()')
    weights = np.polynomial.legendre.leggauss(96)[1]
    assert found == pytest.approx(np.average(np.abs(lat), weights=weights * (np.abs(lat) > 30)), abs=0.02)
    printed = subprocess.check_output(["cdo", "-s", "outputf,%.6f", "-fldmean", "out.nc"], text=True)
    assert float(printed) == pytest.approx(found, abs=1e-3)


@pytest.mark.parametrize("is_misstated", [False, True])
def test_a_zone_finds_its_cells_about_a_rotated_pole(is_misstated):
    pole = {"grid_north_pole_latitude": 18 if is_misstated else 39.25, "grid_north_pole_longitude": -162.0}
    mapping = ((), 0, {"grid_mapping_name": "rotated_latitude_longitude", **pole})
    y, x = np.arange(-10, 10, 0.1), np.arange(-15, 15, 0.1)
    rotated = "+proj=ob_tran +o_proj=longlat +o_lon_p=0 +o_lat_p=39.25 +lon_0=18 +datum=WGS84"
    places = rasterio.warp.transform(rotated, "EPSG:4326", *(each.ravel() for each in np.meshgrid(x, y)))
    maps = {
        name: (("lat", "lon"), np.reshape(each, (len(y), len(x))), {"grid_mapping": "pole"})
        for name, each in zip(["east", "north"], places, strict=True)
    }
    coords = {"lat": ("lat", y, NORTH), "lon": ("lon", x, EAST)}
    if is_misstated:
        coords |= {"true_lat": (*maps["north"][:2], NORTH), "true_lon": (*maps["east"][:2], EAST)}
    xr.Dataset({**maps, "pole": mapping}, coords).to_netcdf("a.nc")
    Path("z.json").write_text(json.dumps({"type": "Polygon", "coordinates": [[[5, 47], [9, 47], [9, 48], [5, 48]]]}))
    found = evaluate('let z = open("a.nc").zonal("z.json"); [z.east.item(), z.north.item()]')
    np.testing.assert_allclose(found, [7, 47.5], atol=0.005)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("calendar", ["standard", "julian", "proleptic_gregorian", "noleap"])
def test_years_before_1_are_cftimes(calendar):
    days, units = [0, 1500, 1900, 2200, 800000], "days since -0005-03-01"
    xr.Dataset(coords={"time": ("time", days, {"units": units, "calendar": calendar})}).to_netcdf("a.nc")
    expected = cftime.num2date(days, units, calendar)
    found = evaluate('let t = open("a.nc").time; [t.year.values(), t.dayofyear.values()]')
    assert found == [[time.year for time in expected], [time.dayofyr for time in expected]]


@pytest.mark.parametrize(
    ("values", "code", "said"),
    [
        ([1, 600, 700], 0, "hid 2 values"),
        ([1, 600, 600, 600], 0, "hid 3 values"),
        ([1, -999, -999], 0, None),
        ([-999, -999, -999], 0, None),
        ([600, 700, 800], 1, "hides all"),
    ],
)
def test_a_valid_range_tells_what_it_hides(values, code, said):
    xr.Dataset({"v": ("x", np.array(values, "f4"), {"valid_range": [0.0, 500.0]})}).to_netcdf("a.nc")
    told = rhain("eval", 'let v = open("a.nc").v; [v.max(), v.isel(#{x: 1..3}).min()]', code=code).stderr
    assert said in told if said else told == ""
    assert evaluate('open("a.nc", #{valid_range: false}).v.values()') == values


def test_interp_to_a_curvilinear_grid_is_xarrays():
    random = np.random.default_rng(3)
    coords = {"lat": np.arange(50.0, 20, -1), "lon": np.arange(0.0, 30)}
    source = xr.DataArray(random.random((2, 30, 30)), coords, ("step", "lat", "lon"), "v")
    places = {name: (("j", "i"), low + 33 * random.random((4, 5))) for name, low in [("lat", 19), ("lon", -1)]}
    target = xr.Dataset(coords=places)
    source.to_netcdf("in.nc")
    target.to_netcdf("to.nc")
    rhain("eval", 'let to = open("to.nc"); open("in.nc").v.interp(#{lat: to.lat, lon: to.lon}).to_netcdf("out.nc")')
    xr.testing.assert_allclose(xr.load_dataset("out.nc").v, source.interp(lat=target.lat, lon=target.lon))
