"""Projected, rotated, curvilinear and unstructured grids, beside PROJ, GDAL, CDO and exactextract."""

import sqlite3
import subprocess
import zipfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import rasterio.warp
import shapely
import xarray as xr
from conftest import evaluate, rhain
from exactextract import exact_extract
from scipy.spatial import cKDTree

NORTH, EAST = {"units": "degrees_north"}, {"units": "degrees_east"}
LAMBERT = "+proj=lcc +lat_1=30 +lat_2=60 +lat_0=45 +lon_0=10 +R=6371229"
ROTATED = "+proj=ob_tran +o_proj=longlat +o_lat_p=39.25 +o_lon_p=0 +lon_0=18 +R=6371229"
# Each with a longitude and a latitude that it is meant for.
SYSTEMS = {
    "EPSG:32737": (38, -6),
    "EPSG:3035": (20, 60),
    "EPSG:3413": (170, 80),
    "EPSG:3031": (-60, -75),
    "EPSG:3857": (100, 20),
    "EPSG:5070": (-110, 42),
    "EPSG:2263": (-74, 40.7),
    "EPSG:6933": (-120, -40),
    "EPSG:6931": (-100, 70),
    "ESRI:54009": (120, 50),
    "ESRI:54008": (-70, -30),
    LAMBERT: (30, 55),
    "+proj=sinu +R=6371007.181": (100, 45),
    "+proj=stere +lat_0=50 +lon_0=10 +k=0.999 +x_0=1000 +ellps=WGS84": (25, 60),
    "+proj=stere +lat_0=90 +lat_ts=60 +lon_0=10 +a=6378137 +b=6356752": (12, 51),
    "+proj=geos +h=35786023 +lon_0=-75 +sweep=x +ellps=GRS80": (-100, 35),
    "+proj=geos +h=35785831 +a=6378169 +b=6356583.8": (30, -20),
}
SHIFTED = {"EPSG:27700": (-3, 55), "EPSG:28992": (5, 52), "EPSG:2056": (8, 47), "EPSG:21037": (37, -2)}


def transformer(source, target):
    return pyproj.Transformer.from_crs(source, target, always_xy=True).transform


def on_sphere(lon, lat):
    lon, lat = np.radians(lon), np.radians(lat)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def projected(crs, near, step=4000.0, shape=(30, 40), dropped=()):
    """Noise round a place, and the longitudes and latitudes of its cells."""
    crs = pyproj.CRS(crs)
    middle = transformer(4326, crs)(*near)
    x, y = (at + step * (np.arange(n) - n / 2) for at, n in zip(middle, shape[::-1], strict=True))
    attrs = {key: value for key, value in crs.to_cf().items() if key not in dropped}
    names = ["grid_latitude", "grid_longitude"] if crs.is_geographic else [f"projection_{a}_coordinate" for a in "yx"]
    coords = {"y": ("y", y, {"standard_name": names[0]}), "x": ("x", x, {"standard_name": names[1]})}
    values = np.random.default_rng(1).random(shape)
    data = xr.Dataset({"v": (("y", "x"), values, {"grid_mapping": "crs"}), "crs": ((), 0, attrs)}, coords)
    return data, transformer(crs, 4326)(*np.meshgrid(x, y))


def curvilinear(lon, lat, **variables):
    coords = {"lat": (("j", "i"), lat, NORTH), "lon": (("j", "i"), lon, EAST)}
    return xr.Dataset({name: (("j", "i"), *value) for name, value in variables.items()}, coords)


def result(code):
    rhain("eval", f'import "wind" as wind; ({code}).to_dataset("found").to_netcdf("found.nc")')
    return xr.load_dataset("found.nc").found


def metres_off(code, lon, lat):
    found = evaluate(f"let places = {code}.true_places(); [places.lon.values(), places.lat.values()]")
    return 6.371e6 * np.linalg.norm(on_sphere(*np.array(found)) - on_sphere(lon, lat), axis=-1).max()


@pytest.mark.parametrize("crs", [*SYSTEMS, *SHIFTED])
def test_cells_lie_where_proj_puts_them_however_the_system_is_stated(crs):
    data, places = projected(crs, (SYSTEMS | SHIFTED)[crs])
    slack = 12 if crs in SHIFTED else 2.5 if crs in ("EPSG:5070", "EPSG:2263") else 0.01
    data.to_netcdf("wkt.nc")
    data.v.drop_attrs().to_netcdf("bare.nc")
    assert metres_off('open("wkt.nc").v', *places) < slack
    assert metres_off(f'open("bare.nc").v.write_crs("{crs}")', *places) < slack
    assert "write_crs" in rhain("eval", 'open("bare.nc").v.area_mean()', code=1).stderr
    if "grid_mapping_name" in data.crs.attrs and crs not in (*SHIFTED, "EPSG:2263"):
        projected(crs, SYSTEMS[crs], dropped=["crs_wkt"])[0].to_netcdf("cf.nc")
        assert metres_off('open("cf.nc").v', *places) < slack


@pytest.mark.parametrize("crs", [*SYSTEMS, *SHIFTED])
def test_gdal_places_what_is_written(crs):
    near = (SYSTEMS | SHIFTED)[crs]
    has_parameters = "grid_mapping_name" in pyproj.CRS(crs).to_cf() and crs not in (*SHIFTED, "EPSG:2263")
    for dropped in [[], ["crs_wkt"]][: 1 + has_parameters]:
        data, places = projected(crs, near, dropped=dropped)
        data.to_netcdf("in.nc")
        rhain("eval", 'open("in.nc").v.to_raster("out.tif")')
        with rasterio.open("out.tif") as image:
            x, y = transformer(4326, image.crs.to_wkt())(*places)
            np.testing.assert_allclose(~image.transform * (x[0, 0], y[0, 0]), [0.5, 29.5], atol=1e-3)
            np.testing.assert_array_equal(image.read(1), data.v[::-1])
        assert metres_off('open("out.tif").band_data', *(it[::-1] for it in places)) < 12


@pytest.mark.parametrize("code", [3413, 3976, 32661, 3411, 5070, 2154, 2263, 2056, 21781, 28412, 3035, 6933])
def test_each_dialect_of_well_known_text_means_the_same(code):
    crs = pyproj.CRS(code)
    west, south, east, north = crs.area_of_use.bounds
    data, places = projected(crs, (0.4 * west + 0.6 * east, 0.4 * south + 0.6 * north), 100.0)
    data.v.drop_attrs().to_netcdf("bare.nc")
    for dialect in "WKT1_GDAL", "WKT1_ESRI", "WKT2_2019":
        Path("a.prj").write_text(crs.to_wkt(dialect))
        assert metres_off('open("bare.nc").v.write_crs(read_text("a.prj"))', *places) < 15, dialect


def test_a_code_in_an_attribute_is_enough():
    data, places = projected("EPSG:6933", (10, 45))
    bare = data.v.drop_attrs().to_dataset()
    bare.assign_attrs(crs="urn:ogc:def:crs:EPSG::6933").to_netcdf("a.nc")
    bare.v.assign_attrs(epsg=6933).to_netcdf("b.nc")
    data.assign(crs=((), 0, {"epsg": 6933})).to_netcdf("c.nc")
    assert max(metres_off(f'(open("{name}.nc").v * 2)', *places) for name in "abc") < 0.01
    assert evaluate('open("a.nc").reproject(4326).attrs') == {}


@pytest.mark.parametrize("origin", [500, 500_000])
def test_a_false_easting_beside_kilometres(origin):
    data, places = projected("EPSG:32633", (14, 50), dropped=["crs_wkt"])
    data.crs.attrs["false_easting"] = origin
    data.assign_coords({a: (a, data[a].values / 1e3, {"units": "km"}) for a in "xy"}).to_netcdf("in.nc")
    assert metres_off('open("in.nc").v', *places) < 0.01


def test_a_datum_that_only_attributes_name():
    data, places = projected("EPSG:27700", SHIFTED["EPSG:27700"], dropped=["crs_wkt"])
    data.to_netcdf("named.nc")
    data.crs.attrs |= {"horizontal_datum_name": "", "towgs84": [446.448, -125.157, 542.06, 0.15, 0.247, 0.842, -20.489]}
    data.to_netcdf("shifted.nc")
    assert max(metres_off(f'open("{name}.nc").v', *places) for name in ("named", "shifted")) < 5


def test_axes_in_kilometres_or_in_a_satellites_radians():
    for crs, units, size in [(LAMBERT, "km", 1e3), (list(SYSTEMS)[-2], "rad", 35786023)]:
        data, places = projected(crs, SYSTEMS[crs], dropped=["crs_wkt"])
        data.assign_coords({a: (a, data[a].values / size, data[a].attrs | {"units": units}) for a in "xy"}).to_netcdf(
            "in.nc"
        )
        rhain("eval", 'open("in.nc").v.to_raster("out.tif")')
        assert metres_off('open("in.nc").v', *places) < 0.01
        assert metres_off('open("out.tif").band_data', *(it[::-1] for it in places)) < 0.01


def test_an_unknown_system_or_datum_is_refused():
    projected(LAMBERT, (10, 45))[0].to_netcdf("in.nc")
    for crs in "EPSG:999999", "+proj=robin":
        assert "is not known" in rhain("eval", f'open("in.nc").v.reproject("{crs}")', code=1).stderr
    text = pyproj.CRS("+proj=utm +zone=32 +ellps=intl").to_wkt("WKT1_GDAL")
    Path("local.prj").write_text(text.replace(text.split('DATUM["')[1].split('"')[0], "Island_1931"))
    local = 'open("in.nc").v.write_crs(read_text("local.prj"))'
    assert "no shift is known" in rhain("eval", f"{local}.reproject(4326)", code=1).stderr
    assert 0 < evaluate(f"{local}.area_mean()") < 1


def test_bands_and_a_global_map_from_the_date_line():
    lon = np.arange(0.25, 360, 0.5)
    values = np.arange(2 * 300 * 720).reshape(2, 300, 720)
    xr.DataArray(values, {"n": [0, 1], "lat": np.arange(300) / 2 - 60, "lon": lon}, name="v").to_netcdf("in.nc")
    rhain("eval", 'open("in.nc").v.to_raster("out.tif", #{driver: "COG"})')
    with rasterio.open("out.tif") as image:
        assert image.bounds.left == -180 and image.overviews(1) == [2, 4]
        np.testing.assert_array_equal(image.read(), np.roll(values[:, ::-1], 360, axis=2))
    assert "even steps" in rhain("eval", 'open("in.nc").v.isel(#{lat: [0, 1, 5]}).to_raster("b.tif")', code=1).stderr


@pytest.mark.parametrize("source, target", [("EPSG:32737", "EPSG:4326"), ("EPSG:3413", "EPSG:6931"), (LAMBERT, "3035")])
def test_reproject_takes_the_cells_that_proj_finds(source, target):
    data, _ = projected(source, SYSTEMS[source])
    data.to_netcdf("in.nc")
    found = result(f'open("in.nc").v.reproject("{target}")')
    x, y = transformer(int(target[-4:]), source)(*np.meshgrid(found.x, found.y))
    column, row = (np.round((a - b.values[0]) / 4000).astype(int) for a, b in [(x, data.x), (y, data.y)])
    inside = (column >= 0) & (column < 40) & (row >= 0) & (row < 30)
    np.testing.assert_array_equal(found, np.where(inside, data.v.values[row.clip(0, 29), column.clip(0, 39)], np.nan))
    assert 0.9 < inside.sum() / data.v.size < 1.1
    assert evaluate(f'open("in.nc").v.reproject("{target}", "sum").sum()') == pytest.approx(data.v.values.sum(), 1e-9)


def ocean():
    """A global grid with its pole in Greenland, corners, and land."""
    turn = transformer("+proj=ob_tran +o_proj=longlat +o_lat_p=72 +lon_0=140 +R=6371229", "+proj=longlat +R=6371229")
    lon, lat = turn(*np.meshgrid(np.arange(1, 360, 2), np.arange(-89, 90, 2)))
    nodes = turn(*np.meshgrid(np.arange(0, 361, 2), np.arange(-90, 91, 2)))
    values = np.where(
        abs(lat - 30) + abs(lon - 60) < 30, np.nan, np.sin(np.radians(3 * lon)) * np.cos(np.radians(lat)) ** 3
    )
    data = curvilinear(lon, lat, v=(values,))
    for name, at in zip(("lon", "lat"), nodes, strict=True):
        data[f"{name}_bnds"] = ("j", "i", "n"), np.stack([at[:-1, :-1], at[:-1, 1:], at[1:, 1:], at[1:, :-1]], -1)
        data[name].attrs["bounds"] = f"{name}_bnds"
    return data


@pytest.mark.parametrize(
    "method, operator", [("conservative", "remapcon"), ("bilinear", "remapbil"), ("nearest", "remapnn")]
)
def test_regridding_an_ocean_as_cdo_does(method, operator):
    ocean().to_netcdf("in.nc")
    subprocess.run(["cdo", "-s", f"{operator},r100x50", "in.nc", "cdo.nc"], check=True)
    found, expected = result(f'open("in.nc").v.regrid(open("cdo.nc"), "{method}")'), xr.load_dataset("cdo.nc").v
    assert abs(found - expected).quantile(0.99) < 1e-3
    assert (found.isnull() != expected.isnull()).mean() < 0.005


def test_stations_and_a_box_on_a_curvilinear_grid():
    data = ocean()
    data.to_netcdf("in.nc")
    rng = np.random.default_rng(3)
    lon, lat = rng.uniform(-180, 360, 3000), np.degrees(np.arcsin(rng.uniform(-1, 1, 3000)))
    xr.Dataset({"lat": ("station", lat), "lon": ("station", lon)}).to_netcdf("places.nc")
    code = 'let at = open("places.nc"); open("in.nc").v.sel(#{latitude: at.lat, longitude: at.lon}, "nearest").values()'
    nearest = cKDTree(on_sphere(data.lon, data.lat).reshape(-1, 3)).query(on_sphere(lon, lat))[1]
    np.testing.assert_array_equal(np.array(evaluate(code), float), data.v.values.ravel()[nearest])
    assert '"nearest"' in rhain("eval", 'open("in.nc").v.sel(#{lat: 10, lon: 10})', code=1).stderr
    for west, east in (170, -160), (120, 160):
        inside = (abs(data.lat + 10) <= 20) & ((data.lon - west) % 360 <= (east - west) % 360)
        box = result(f'open("in.nc").v.sel(#{{lat: slice(-30, 10), lon: slice({west}, {east})}})')
        np.testing.assert_array_equal(np.sort(box.values[box.notnull()]), np.sort(data.v.values[inside]))
        assert box.size < 2 * inside.sum()


def test_true_places_win_over_nominal_axes_and_axes_go_by_their_roles():
    data = ocean()
    data.to_netcdf("in.nc")
    nominal = data.rename(lat="latitude", lon="longitude").rename(j="lat", i="lon")
    nominal.assign_coords(lat=np.arange(-89, 90, 2.0), lon=np.arange(1, 360, 2.0)).to_netcdf("nominal.nc")
    code = """let v = open("%s.nc").v;
        [v.sel(#{lat: 40, lon: 100}, "nearest").item(), v.sel(#{lat: slice(70, 90)}).sum(),
        v.where(v.true_places().lat > 70).count()]"""
    assert evaluate(code % "nominal") == evaluate(code % "in")
    place = 'open("in.nc").v.reproject(4326, #{resolution: 1}).sel(#{lat: 40.5, lon: 100.5})'
    assert evaluate(f"[{place}.y.item(), {place}.x.item()]") == [40.5, 100.5]


def test_a_thinned_ocean_has_no_holes():
    ocean().to_netcdf("in.nc")
    ocean().isel(j=slice(0, None, 3), i=slice(0, None, 3)).to_netcdf("thin.nc")
    for method in "nearest", "bilinear", "conservative":
        code = 'open("%s.nc").v.regrid(#{lat: arange(-60, -10), lon: arange(0, 360)}, "%s").count()'
        assert evaluate(code % ("thin", method)) == evaluate(code % ("in", method))


def test_wrf_keeps_its_places_over_time_and_its_staggered_grids_apart():
    data, (lon, lat) = projected(LAMBERT, (10, 45))
    twice = {"XLAT": lat, "XLONG": lon, "T2": data.v.values}
    staggered = {name + "_U": np.pad(it, [(0, 0), (1, 0)], "reflect", reflect_type="odd") for name, it in twice.items()}
    wrf = xr.Dataset(
        {name: (("Time", "south_north", "west_east"), [it, it]) for name, it in twice.items()}
        | {name: (("Time", "south_north", "west_east_stag"), [it, it]) for name, it in staggered.items()}
    )
    for name in "XLAT", "XLONG", "XLAT_U", "XLONG_U":
        wrf = wrf.assign_coords({name: wrf[name].assign_attrs(NORTH if "LAT" in name else EAST)})
    wrf.to_netcdf("wrf.nc")
    data.to_netcdf("in.nc")
    expected = evaluate('open("in.nc").v.area_mean()')
    assert evaluate('open("wrf.nc").T2.mean("Time").area_mean()') == pytest.approx(expected)
    assert evaluate('open("wrf.nc").area_mean().T2_U.values()') == evaluate('open("wrf.nc").T2_U.area_mean().values()')
    assert "grid of its own" in rhain("eval", 'open("wrf.nc").sel(#{lat: 45, lon: 10}, "nearest")', code=1).stderr


def test_cdo_finds_the_grid_and_the_areas_of_what_is_written():
    data = ocean().assign_coords({name: 0.0 for name in "abcde"})
    data["areacello"] = (data.v * 0 + 1e9).assign_attrs(units="m2")
    data.v.attrs["cell_measures"] = "area: areacello"
    data[[*"abcde", *data.data_vars]].to_netcdf("in.nc")
    rhain("eval", 'open("in.nc").v.to_netcdf("out.nc")')
    found = subprocess.check_output(["cdo", "-s", "outputf,%.9g", "-fldmean", "-selname,v", "out.nc"], text=True)
    assert float(found) == pytest.approx(float(data.v.mean()), abs=1e-7)
    assert xr.open_dataset("out.nc", decode_coords=False).v.coordinates.split()[:2] in (["lat", "lon"], ["lon", "lat"])


def test_a_box_and_a_place_on_a_projected_grid():
    data, (lon, lat) = projected("EPSG:3413", (179, 80))
    data.to_netcdf("in.nc")
    inside = (lat > 79.8) & (lat < 80.2) & ((lon - 178) % 360 < 3)
    box = 'open("in.nc").v.sel(#{lat: slice(79.8, 80.2), lon: slice(178, -179)})'
    assert evaluate(f"[{box}.count(), {box}.sum()]") == [inside.sum(), pytest.approx(data.v.values[inside].sum())]
    place = f'open("in.nc").v.sel(#{{lat: {lat[7, 9] + 0.004}, lon: {lon[7, 9]}}}, "nearest")'
    assert evaluate(f"[{place}.item(), {place}.lat.item()]") == pytest.approx([data.v.values[7, 9], lat[7, 9]])
    far = 'open("in.nc").v.sel(#{lat: 10, lon: 10}, #{method: "nearest", tolerance: 1})'
    assert "degrees away" in rhain("eval", far, code=1).stderr


def districts(data, crs):
    x, y = float(data.x[5]), float(data.y[4])
    holed = shapely.Point(x + 5e4, y + 5e4).buffer(4e4).difference(shapely.Point(x + 5e4, y + 5e4).buffer(2e4))
    island = shapely.Point(x + 5e4, y + 5e4).buffer(1.5e4).difference(shapely.Point(x + 5e4, y + 5e4).buffer(7e3))
    shapes = [holed | island, shapely.Polygon([(x, y), (x + 1.1e5, y + 1e4), (x + 3e4, y + 6e4)]).segmentize(500)]
    return gpd.GeoDataFrame({"name": ["Côte", "Łódź"], "code": [7, 9]}, geometry=shapes, crs=crs)


@pytest.mark.parametrize("name", ["a.shp", "a.shp.zip", "a.gpkg", "a.geojson"])
@pytest.mark.parametrize(
    "crs, theirs", [("EPSG:32737", 32737), ("EPSG:32737", 21037), ("EPSG:3413", 3995), ("EPSG:27700", 4326)]
)
def test_zones_in_their_own_system_as_exactextract_finds_them(name, crs, theirs):
    data, _ = projected(crs, (SYSTEMS | SHIFTED)[crs])
    data.to_netcdf("in.nc")
    rhain("eval", 'open("in.nc").v.to_raster("in.tif")')
    zones = districts(data, crs)
    zones.to_crs(theirs).to_file(name)
    expected = exact_extract("in.tif", zones, ["sum", "count"], output="pandas")
    for statistic in "sum", "count":
        found = result(f'open("in.nc").v.zonal("{name}", "{statistic}")')
        assert found.zone.values.tolist() == ["Côte", "Łódź"]
        np.testing.assert_allclose(found, expected[statistic], rtol=2e-4)


def test_a_fine_reprojection_of_a_mesh_holds_all_of_its_cells():
    data, (lon, lat) = projected("EPSG:3413", (170, 80))
    curvilinear(lon, lat, v=(data.v.values,)).to_netcdf("mesh.nc")
    total = evaluate('open("mesh.nc").v.reproject(3995, #{method: "sum", resolution: 700}).sum()')
    assert total == pytest.approx(data.v.values.sum(), 1e-8)


def test_zones_on_a_mesh_and_over_a_pole():
    data, (lon, lat) = projected("EPSG:3413", (0, 90), 2e4)
    data.to_netcdf("plane.nc")
    curvilinear(lon, lat, v=(data.v.values,)).to_netcdf("mesh.nc")
    shapes = [shapely.box(-180, 88, 180, 90), shapely.box(150, 88, 220, 89), shapely.box(-180, 0, 180, 90)]
    gpd.GeoSeries([*shapes, shapely.Point(lon[3, 4], lat[3, 4])], crs=4326).to_file("a.gpkg")
    both = [
        evaluate(f'["mean", "coverage"].map(|how| open("{name}.nc").v.zonal("a.gpkg", how).values())')
        for name in ("plane", "mesh")
    ]
    np.testing.assert_allclose(*both, atol=3e-4)
    assert both[0][0][2:] == pytest.approx([evaluate('open("plane.nc").v.area_mean()'), data.v.values[3, 4]])
    assert both[0][1][:2] == [1, 1] and both[0][1][2] < 0.01


def test_files_of_zones_as_people_leave_them():
    data, _ = projected("EPSG:32737", (38, -6))
    data.to_netcdf("in.nc")
    zones = districts(data, "EPSG:32737")
    zones.to_file("a.shp")
    zonal = 'open("in.nc").v.zonal("%s", #{%s})'
    expected = evaluate(zonal % ("a.shp", "") + ".values()")
    with zipfile.ZipFile("two.zip", "w") as archive:
        for part in Path().glob("a.*"):
            for stem in "maps/ADM1", "maps/ADM2", "__MACOSX/maps/._ADM1":
                archive.write(part, stem + part.suffix.upper())
    zones.to_file("two.gpkg", layer="adm1")
    zones.to_file("two.gpkg", layer='odd "name"')
    for name in "two.zip", "two.gpkg":
        assert "several layers" in rhain("eval", zonal % (name, ""), code=1).stderr
        assert evaluate(zonal % (name, 'layer: "adm1"') + ".values()") == expected
    with sqlite3.connect("two.gpkg") as package:
        package.executescript("ALTER TABLE adm1 RENAME TO old; CREATE VIEW adm1 AS SELECT * FROM old")
    assert "no stored table" in rhain("eval", zonal % ("two.gpkg", 'layer: "adm1"'), code=1).stderr

    table = bytearray(Path("a.dbf").read_bytes())
    table[int.from_bytes(table[8:10], "little")] = ord("*")
    Path("a.dbf").write_bytes(table)
    Path("a.prj").unlink()
    assert "`crs`" in rhain("eval", zonal % ("a.shp", ""), code=1).stderr
    kept = zonal % ("a.shp", 'crs: 32737, id: "code"')
    assert evaluate(f"[{kept}.zone.values(), {kept}.values()]") == [["9"], expected[1:]]
    zones.assign(name=["Côte", "Ñuble"]).to_file("old.shp", encoding="CP1252")
    assert evaluate(zonal % ("old.shp", "") + ".zone.values()") == ["Côte", "Ñuble"]
    Path("old.shp").write_bytes(Path("old.shp").read_bytes()[:500])
    assert "damaged" in rhain("eval", zonal % ("old.shp", ""), code=1).stderr


@pytest.mark.parametrize("damaged", ["a.shp", "a.shx", "a.dbf", "a.prj", "a.gpkg", "a.shp.zip"])
def test_a_damaged_file_of_zones_gives_an_error_and_no_panic(damaged):
    data, _ = projected("EPSG:32737", (38, -6))
    data.to_netcdf("in.nc")
    name = damaged if damaged.endswith(("gpkg", "zip")) else "a.shp"
    districts(data, "EPSG:32737").to_crs(21037).to_file(name)
    parts, rng = {part.name: part.read_bytes() for part in Path().glob("a.*")}, np.random.default_rng(6)
    used = np.flatnonzero(np.frombuffer(parts[damaged], "u1"))
    for nth in range(150):
        changed = np.frombuffer(parts[damaged], "u1").copy()
        places = (rng.choice(used[: rng.choice([200, len(used)])], 3) + rng.integers(-2, 3)) % len(changed)
        changed[places] = rng.choice([0, 127, 255, rng.integers(256)], 3)
        Path(str(nth)).mkdir()
        for part, content in (parts | {damaged: changed[: None if nth % 9 else places[0]].tobytes()}).items():
            Path(str(nth), part).write_bytes(content)
    code = f"""let v = open("in.nc").v;
        for nth in 0..150 {{ try {{ v.zonal(`${{nth}}/{name}`).load() }} catch (failure) {{ print(failure) }} }}"""
    done = rhain("eval", code)
    assert done.stdout and "internal error" not in done.stdout and "panicked" not in done.stderr


@pytest.mark.parametrize(
    "crs, near, step", [(LAMBERT, (50, 55), 3e4), ("EPSG:3413", (0, 89.5), 3e4), (ROTATED, (40, 65), 0.3)]
)
@pytest.mark.parametrize("has_mapping", [True, False])
def test_winds_along_a_grid_are_turned(crs, near, step, has_mapping):
    """The air turns as one body about an axis through the equator."""
    data, (lon, lat) = projected(crs, near, step)
    up, axis = on_sphere(lon, lat), np.array([0.6, 0.8, 0])
    wind = 20 * np.cross(axis, up)
    ahead = on_sphere(*transformer(crs, 4326)(*np.meshgrid(data.x, data.y + step / 100)))
    across = np.cross(ahead, up) / np.linalg.norm(np.cross(ahead, up), axis=-1, keepdims=True)
    for name, way, meaning in ("u", across, "x_wind"), ("v", np.cross(up, across), "y_wind"):
        data[name] = (
            ("y", "x"),
            (wind * way).sum(-1),
            {"units": "m s-1", "standard_name": meaning, "grid_mapping": "crs"},
        )
    if not has_mapping:
        data = curvilinear(
            lon, lat, **{name: (data[name].values, data[name].attrs | {"grid_mapping": ""}) for name in "uv"}
        )
    data.to_netcdf("in.nc")
    both = 'open("in.nc").u, open("in.nc").v'
    east, north = ((wind * way).sum(-1) for way in (on_sphere(lon + 90, 0 * lat), on_sphere(lon, lat + 90)))
    miss = result(f"wind::direction({both})").values - np.degrees(np.arctan2(-east, -north))
    assert abs((miss + 180) % 360 - 180).max() < 0.3
    inner = np.s_[1:-1, 1:-1]
    np.testing.assert_allclose(result(f"wind::vorticity({both})")[inner], (40 * up @ axis / 6.371e6)[inner], atol=2e-8)
    np.testing.assert_allclose(result(f"wind::divergence({both})")[inner], 0, atol=2e-8)
    start = 'import "wind" as wind; let d = open("in.nc");'
    assert "do not say" in rhain("eval", f"{start} wind::direction(d.u + d.v, d.v - d.u)", code=1).stderr
    moved = f"{start} d = d.reproject(4326); wind::direction(d.u, d.v)"
    assert "to_true_north" in rhain("eval", moved, code=1).stderr
    moved = f"{start} d = d.reproject(4326); wind::direction(d.u - d.u.mean(), where(d.v > 0, 2 * d.v, -d.v))"
    assert "to_true_north" in rhain("eval", moved, code=1).stderr
    moved = f"{start} wind::direction((d.u + d.u).reproject(4326), (d.v + d.v).reproject(4326))"
    assert "to_true_north" in rhain("eval", moved, code=1).stderr


@pytest.mark.parametrize("halo", [False, True])
def test_an_object_goes_on_over_the_fold(halo):
    turn = np.radians(np.arange(2, 360, 4))
    x, y = np.cos(turn) * np.linspace(30, 25, 20)[:, None], np.sin(turn) * np.linspace(29.25, 0.75, 20)[:, None]
    lon, lat = np.degrees(np.arctan2(y, x)), 90 - np.hypot(x, y)
    mask = ((abs(x - 10) < 4) & (abs(y) < 5)) | ((abs(x + 10) < 3) & (y > 0) & (y < 5))
    if halo:
        lon, lat = (np.pad(np.r_[it, it[-1:, ::-1]], [(0, 0), (1, 1)], "wrap") for it in (lon, lat))
        mask = np.pad(mask, [(0, 1), (1, 1)])
    curvilinear(lon, lat, v=(mask,)).to_netcdf("in.nc")
    assert evaluate('[label(open("in.nc").v).max(), label(open("in.nc").v, #{wrap: false}).max()]') == [2, 3]


def hexagons():
    """Unstructured cells over the date line, in no order."""
    seeds = np.random.default_rng(5).uniform([170, -10], [190, 10], (1500, 2))
    frame = shapely.box(170, -10, 190, 10)
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(seeds), extend_to=frame, ordered=True))
    rings = [shapely.get_coordinates(cell & frame)[:-1] for cell in cells]
    corners = np.array([np.pad(ring, [(0, 14 - len(ring)), (0, 0)], "edge") for ring in rings])
    coords = {
        "lon": ("cell", seeds[:, 0], EAST | {"bounds": "lon_b"}),
        "lat": ("cell", seeds[:, 1], NORTH | {"bounds": "lat_b"}),
    }
    return xr.Dataset({"lon_b": (("cell", "n"), corners[..., 0]), "lat_b": (("cell", "n"), corners[..., 1])}, coords)


def reduced():
    rows = np.degrees(np.arcsin(np.polynomial.legendre.leggauss(160)[0]))[::-1]
    lon = [np.arange(0, 360, 360 / (20 + 4 * min(n, 159 - n)))[: 20 + 4 * min(n, 159 - n)] for n in range(160)]
    lat = np.repeat(rows, list(map(len, lon)))
    return xr.Dataset(coords={"lat": ("cell", lat, NORTH), "lon": ("cell", np.concatenate(lon), EAST)})


@pytest.mark.parametrize("kind", ["projected", "unstructured", "reduced"])
def test_events_are_found_and_measured_on_any_grid(kind):
    if kind == "projected":
        data, (lon, lat) = projected("EPSG:32660", (180, 0), 5e4, (40, 40))
        dims, attrs = ("y", "x"), data.v.attrs
    else:
        data = {"unstructured": hexagons, "reduced": reduced}[kind]()
        lon, lat, dims, attrs = data.lon.values, data.lat.values, ("cell",), {}
    near = [on_sphere(lon, lat) @ on_sphere(180, north) > np.cos(np.radians(3)) for north in (-5, 5)]
    data["v"] = ("time", *dims), np.stack([near[0] + 2.0 * near[1]] * 2), attrs
    data.assign_coords(time=np.array(["2020-01-01", "2020-01-02"], "M8[ns]")).to_netcdf("in.nc")
    assert evaluate('label(open("in.nc").v > 0).max()') == 2
    Path("events.yaml").write_text("""
        data_source: {collections: {c: {uris: in.nc}}, static_data: {cell_areas: auto}}
        events: {detect: {collection: c, expression: v > 0}}
        aggregation:
          variables:
            km2: peak_area_km2
            most: {collection: c, variable: v, mask: full, spatial_func: max, temporal_reducer: max}
            wider: {collection: c, variable: v, mask: full, spatial_func: max, temporal_reducer: max,
                    footprint: {distance_km: 700}}
    """)
    rhain("run", "events.yaml", "--output", "found.csv", "--save-events", "saved", "--report", "report.html")
    rhain("run", "events.yaml", "--output", "again.csv", "--events", "saved/events.json")
    found = pd.read_csv("found.csv")
    assert sorted(found.most) == [1, 2] and list(found.wider) == [2, 2] and found.equals(pd.read_csv("again.csv"))
    np.testing.assert_allclose(found.km2, np.pi * (3 * 111.2) ** 2, rtol=0.12)
