"""GeoTIFFs that GDAL writes, requests from scripts, and the built-in sources on servers laid out like the real ones."""

import base64
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
import yaml
from conftest import CASES, evaluate, rhain
from rasterio.transform import from_origin
from web import Files, serving

RNG = np.random.default_rng(4)


def write_tiff(path, cells, corner=(30, 10), step=0.05, crs="EPSG:4326", driver="GTiff", scales=None, **options):
    cells = cells.reshape(-1, *cells.shape[-2:])
    shape = dict(zip(("count", "height", "width"), cells.shape, strict=True))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    transform = from_origin(*corner, step, step)
    with rasterio.open(path, "w", driver, dtype=cells.dtype, crs=crs, transform=transform, **shape, **options) as file:
        file.write(cells)
        if scales:
            file.scales, file.offsets = scales
            file.update_tags(AREA_OR_POINT="Point")


TILES = {"tiled": True, "blockxsize": 32, "blockysize": 16}


@pytest.mark.parametrize(
    ("dtype", "bands", "options"),
    [
        ("f4", 1, {}),
        ("f4", 1, {"compress": "lzw", "blockysize": 7}),
        ("f4", 1, {"compress": "deflate", "predictor": 3, **TILES}),
        ("f8", 1, {"compress": "lzw", "predictor": 3, "endianness": "big"}),
        ("f4", 1, {"compress": "lzw", "predictor": 2, **TILES}),
        ("i2", 1, {"compress": "lzw", "predictor": 2, "nodata": 7, "endianness": "big", **TILES}),
        ("u1", 1, {"compress": "packbits"}),
        ("i4", 1, {"compress": "zstd", "bigtiff": "yes", "nodata": 0, "sparse_ok": True, **TILES}),
        ("u2", 1, {"scales": ([0.5], [-3.0])}),
        ("f4", 1, {"driver": "COG", "blocksize": 32, "compress": "deflate", "nodata": float("nan")}),
        ("u1", 3, {"compress": "lzw", "predictor": 2, **TILES}),
        ("f4", 2, {"interleave": "band", "compress": "deflate", **TILES}),
        ("i2", 5, {"interleave": "pixel"}),
    ],
)
def test_a_geotiff_reads_as_gdal_reads_it(dtype, bands, options):
    cells = (RNG.random((bands, 50, 70)) * 100).astype(dtype)
    cells[:, :16, :32] = 0
    write_tiff("a.tif", cells, **options)
    rhain("eval", 'open("a.tif").to_netcdf("a.nc")')
    ours = xr.load_dataset("a.nc").band_data.transpose(..., "y", "x")
    with rasterio.open("a.tif") as file:
        theirs = file.read(masked=True).astype("f8").filled(np.nan) * file.scales[0] + file.offsets[0]
        np.testing.assert_allclose([ours.x[-1], ours.y[-1]], file.xy(49, 69))
    np.testing.assert_array_equal(ours, theirs.squeeze())


def test_a_remote_window_costs_its_own_tiles(tmp_path):
    cells = RNG.random((1500, 1500), "f4")
    write_tiff("a.tif", cells, driver="COG", blocksize=128, compress="lzw")
    with serving(tmp_path) as server:
        peak = evaluate(f'open("{server.url}/a.tif").band_data.isel(#{{y: 700..800, x: 700..800}}).max()')
    assert peak == cells[700:800, 700:800].max() and sum(server.sent) < os.path.getsize("a.tif") / 15
    Path("cut.tif").write_bytes(Path("a.tif").read_bytes()[:-5000])
    assert "cut short" in rhain("eval", 'open("cut.tif")', code=1).stderr


def test_requests_carry_what_they_are_given_and_are_retried(tmp_path):
    heard = []

    class Echo(Files):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            heard.append([self.path, self.headers["X-Key"], self.headers["Authorization"], body])
            self.reply(503 if len(heard) == 1 else 200, b'{"token": "t"}')

    Path("a.bin").write_bytes(b"\xff\x00" * 1000)
    with serving(tmp_path, Echo) as server:
        Path("s.rhai").write_text(f"""
            let options = #{{query: #{{q: "a&b"}}, headers: #{{"X-Key": env("KEY")}}, json: [1], auth: ["u", "p"]}};
            let token = parse_json(http("{server.url}/x", options).text).token;
            http("{server.url}/y", #{{form: #{{a: "1 2"}}}});
            download("{server.url}/a.bin", "copy.bin");
            print(`${{token}} ${{http("{server.url}/none", #{{check: false}}).status}}`);
            download("{server.url}/none?key=" + env("KEY"), "copy.bin");
        """)
        env, grants = {"KEY": "secret-word"}, ["--allow-env", "KEY"]
        assert "--allow-net" in rhain("run", "s.rhai", *grants, env=env, code=1).stderr and not heard
        done = rhain("run", "s.rhai", *grants, "--allow-net", "127.0.0.1", env=env, code=1)
    assert done.stdout == "t 404\n" and "404" in done.stderr and Path("copy.bin").read_bytes() == b"\xff\x00" * 1000
    assert heard == [["/x?q=a%26b", "secret-word", "Basic dTpw", "[1]"]] * 2 + [["/y", None, None, "a=1+2"]]


def ingest(dataset, bbox, params, *words, env=None, code=0):
    """Runs a built-in template with its address changed, and gives what the store then holds."""
    templates = yaml.safe_load((CASES.parents[1] / "stdlib/datasets.yaml").read_text())
    template = next(each for each in templates if each["id"] == dataset)
    template["ingestion"]["default_params"] |= params
    Path("plugins/datasets").mkdir(parents=True, exist_ok=True)
    Path("plugins/datasets/mine.yaml").write_text(json.dumps([template]))
    config = {"data_dir": "data", "plugins_dir": "plugins", "extent": {"bbox": bbox, "country_code": "MWI"}}
    config["permissions"] = {"net": ["127.0.0.1"], "env": ["EDH_API_KEY"]}
    Path("climate-service.yaml").write_text(json.dumps(config))
    done = rhain("datasets", words[0], dataset, *words[1:], env=env, code=code)
    return done.stderr if code else xr.open_zarr(f"data/{dataset}.zarr").load()


@pytest.mark.parametrize(
    ("stage", "name"),
    [("final", "final/rnl/cogs/2024/chirps-v3.0.rnl.{}.cog"), ("prelim", "prelim/sat/2024/chirps-v3.0.prelim.{}.tif")],
)
def test_chirps(tmp_path, stage, name):
    rain = RNG.random((4, 40, 60), "f4")
    rain[:, 12, 22] = -9999
    with serving(tmp_path) as server:
        run = ["chirps3_precipitation_daily", [31, 9, 32, 9.5], {"base_url": server.url, "stage": stage}]
        for days, words in ((30, 31), ["ingest", "--start", "2024-01-30"]), ((32, 33), ["sync"]):
            for day in days:
                stamp = f"{pd.Timestamp('2023-12-31') + pd.Timedelta(days=day):%Y.%m.%d}"
                write_tiff(name.format(stamp), rain[day - 30], compress="lzw")
            stored = ingest(*run, *words)
        write_tiff(name.format("2024.02.03"), rain[0], crs="EPSG:32636")
        assert "EPSG:32636" in ingest(*run, "sync", code=1)
    np.testing.assert_array_equal(stored.precip, np.where(rain < 0, np.nan, rain)[:, 10:20, 20:40])
    assert stored.precip.dims == ("time", "y", "x") and str(stored.time[-1].values).startswith("2024-02-02")


def test_chirps_goes_past_a_hole_names_it_and_fills_it_later(tmp_path):
    def publish(*days):
        for day in days:
            write_tiff(f"final/rnl/cogs/2024/chirps-v3.0.rnl.2024.01.{day:02}.cog", np.full((40, 60), day, "f4"))

    with serving(tmp_path) as server:
        run = ["chirps3_precipitation_daily", [31, 9, 32, 9.5], {"base_url": server.url}]
        publish(1, 2, 5, 6)
        assert ingest(*run, "ingest", "--start", "2024-01-01").precip[:, 0, 0].values.tolist() == [1, 2, 5, 6]
        said = rhain("datasets", "sync", run[0]).stdout
        assert "2024-01-03" in said and "up_to_date" not in said
        publish(3, 4)
        assert ingest(*run, "sync").precip[:, 0, 0].values.tolist() == [1, 2, 3, 4, 5, 6]


def test_a_store_without_the_cells_on_the_border_still_syncs_and_is_told_how_to_move(tmp_path):
    rain = RNG.random((2, 40, 60), "f4")
    for day in 1, 2:
        write_tiff(f"final/rnl/cogs/2024/chirps-v3.0.rnl.2024.01.0{day}.cog", rain[day - 1])
    with serving(tmp_path) as server:
        name, params = "chirps3_precipitation_daily", {"base_url": server.url}
        ingest(name, [31, 9, 32, 9.5], params, "ingest", "--start", "2024-01-01", "--end", "2024-01-01")
        wider = [name, [30.99, 8.99, 32.01, 9.51], params]
        np.testing.assert_array_equal(ingest(*wider, "sync").precip, rain[:, 10:20, 20:40])
        write_tiff("final/rnl/cogs/2024/chirps-v3.0.rnl.2024.01.03.cog", rain[0])
        assert f"ingest {name} --start 2024-01-01 --overwrite" in rhain("datasets", "sync", name).stderr
        moved = ingest(*wider, "ingest", "--start", "2024-01-01", "--overwrite")
    np.testing.assert_array_equal(moved.precip[:2], rain[:, 9:21, 19:41])


def write_era5(hours, step=10.0, chunks=None):
    """Each cell holds its longitude from 0 to 360, in degC."""
    grid = {"latitude": [20.0, 10, 0], "longitude": np.arange(0, 360, step)}
    t2m = np.broadcast_to(grid["longitude"] + 273.15, (hours, 3, grid["longitude"].size)).astype("f4")
    variables = {"t2m": (("valid_time", *grid), t2m, {"units": "K"})}
    whole = xr.Dataset(variables, {"valid_time": pd.date_range("2024-01-01", periods=hours, freq="h"), **grid})
    whole.to_zarr("era5.zarr", encoding={"t2m": {"chunks": chunks or t2m.shape}})


@pytest.mark.parametrize(
    ("west", "east", "labels"),
    [
        (-17, -6, [-20, -10]),
        (-12, 3, [-10, 0]),
        (26, 34, [30]),
        (172, -168, [170, 180, 190]),
        (-180, 180, list(range(-180, 180, 10))),
        (0, 360, list(range(0, 360, 10))),
    ],
)
def test_era5_land_keeps_the_cells_on_the_border_in_the_longitudes_of_the_extent(tmp_path, west, east, labels):
    write_era5(2)
    with serving(tmp_path) as server:
        run = ["era5land_temperature_hourly", [west, 3, east, 12], {"url": f"{server.url}/era5.zarr"}]
        t2m = ingest(*run, "ingest", "--start", "2024", env={"EDH_API_KEY": "key"}).t2m
    assert (t2m.x.values.tolist(), t2m.y.values.tolist()) == (labels, [10, 0])
    np.testing.assert_allclose(t2m[0, 0], np.mod(labels, 360), atol=1e-3)


def test_era5_land_fetches_each_chunk_once(tmp_path):
    class Counted(Files):
        def do_GET(self):
            asked.append(self.path)
            super().do_GET()

    asked = []
    write_era5(600, chunks=(200, 3, 2))
    with serving(tmp_path, Counted) as server:
        run = ["era5land_temperature_hourly", [-20, 0, 30, 20], {"url": f"{server.url}/era5.zarr"}]
        assert ingest(*run, "ingest", "--start", "2024", env={"EDH_API_KEY": "key"}).sizes["time"] == 600
    chunks = [path for path in asked if "/t2m/c/" in path]
    assert len(chunks) == len(set(chunks)) == 9


def test_a_new_key_file_of_a_remote_source_does_not_fetch_all_again(tmp_path):
    class Counted(Files):
        def do_GET(self):
            asked.add(self.path.removesuffix(".aux.xml").removesuffix(".msk"))
            super().do_GET()

    asked = set()
    for day in range(1, 10):
        write_tiff(f"2024-01-0{day}.tif", np.full((4, 4), day, "f4"))
    with serving(tmp_path, Counted) as server:
        Path("plugins/datasets").mkdir(parents=True)
        Path("plugins/mine.rhai").write_text(f"""
            fn periods(start, end) {{ period_ids(start, end, "daily") }}
            fn fetch_period(id) {{ read_text("key.txt"); open(`{server.url}/${{id}}.tif`).band_data }}""")
        template = {"id": "v", "name": "v", "variable": "v", "period_type": "daily", "ingestion": {"plugin": "mine"}}
        template["sync"] = {"kind": "temporal", "execution": "append"}
        Path("plugins/datasets/v.yaml").write_text(json.dumps([template]))
        config = {"data_dir": "data", "plugins_dir": "plugins", "extent": {"bbox": [30, 9, 31, 10]}}
        config["permissions"] = {"net": ["127.0.0.1"], "read": ["key.txt"]}
        Path("climate-service.yaml").write_text(json.dumps(config))
        Path("key.txt").write_text("old")
        rhain("datasets", "ingest", "v", "--start", "2024-01-01", "--end", "2024-01-08")
        Path("key.txt").write_text("new")
        asked.clear()
        rhain("datasets", "sync", "v", "--end", "2024-01-09")
    assert asked == {"/2024-01-01.tif", "/2024-01-08.tif", "/2024-01-09.tif"}
    assert xr.open_zarr("data/v.zarr").v[:, 0, 0].values.tolist() == list(range(1, 10))


def test_era5_land(tmp_path):
    class Hub(Files):
        def do_GET(self):
            known = self.headers["Authorization"] == "Basic " + base64.b64encode(b"edh:secret-word").decode()
            return super().do_GET() if known else self.reply(401)

        do_HEAD = do_GET

    # Each hour's rain is stamped with its end, and adds up from midnight. The first hour outdoes the whole day before.
    times, hourly = pd.date_range("2024-01-01T01", periods=48, freq="h"), RNG.random((48, 3, 36), "f4") / 1000
    hourly[24] += 0.1
    dims, grid = (
        ("valid_time", "latitude", "longitude"),
        {"latitude": [10.0, 5, 0], "longitude": np.arange(0.0, 360, 10)},
    )
    variables = {"tp": (dims, hourly.reshape(2, 24, 3, 36).cumsum(1).reshape(48, 3, 36), {"units": "m"})}
    variables["t2m"] = (dims, hourly + 280, {"units": "K"})
    xr.Dataset(variables, {"valid_time": times, **grid}).to_zarr("era5.zarr", zarr_format=2)
    with serving(tmp_path, Hub) as server:
        run, env = [[-10, 5, 10, 10], {"url": f"{server.url}/era5.zarr"}, "ingest"], {"EDH_API_KEY": "secret-word"}
        assert "EDH_API_KEY" in ingest("era5land_temperature_hourly", *run, "--start", "2024", code=1)
        ingest("era5land_temperature_hourly", *run, "--start", "2024", env={"EDH_API_KEY": "old-secret-word"}, code=1)
        t2m = ingest("era5land_temperature_hourly", *run, "--start", "2024-01-02", env=env).t2m
        hours = ingest("era5land_precipitation_hourly", *run, "--start", "2024-01-01T01", env=env).tp
        days = ingest("era5land_precipitation_daily", *run, "--start", "2024", env=env).tp
    box = hourly[:, :2][..., [35, 0, 1]]
    assert t2m.x.values.tolist() == [-10, 0, 10] and (t2m.units, hours.units) == ("degC", "mm")
    np.testing.assert_allclose(t2m, box[23:] + 6.85, atol=1e-4)
    np.testing.assert_allclose(hours, box[1:] * 1000, atol=1e-4)
    np.testing.assert_allclose(days, box.reshape(2, 24, 2, 3).sum(1) * 1000, rtol=1e-5)
    assert not any(b"secret-word" in path.read_bytes() for path in Path("data").rglob("*") if path.is_file())


def test_worldpop(tmp_path):
    class NoRanges(Files):
        def do_GET(self):
            del self.headers["Range"]
            super().do_GET()

    people = RNG.random((2, 30, 30), "f4")
    people[:, 0, 0] = -99999
    for nth, year in enumerate((2029, 2030)):
        name = f"{year}/MWI/v1/100m/constrained/mwi_pop_{year}_CN_100m_R2025A_v1.tif"
        write_tiff(name, people[nth], compress="lzw", nodata=-99999)
    with serving(tmp_path, NoRanges) as server:
        run = ["worldpop_population_yearly", [30, 9, 31, 10], {"base_url": server.url}]
        ingest(*run, "ingest", "--start", "2029", "--end", "2029")
        stored = ingest(*run, "sync", "--end", "2040")
    np.testing.assert_array_equal(stored.pop_total, np.where(people < 0, np.nan, people)[:, :20, :20])
