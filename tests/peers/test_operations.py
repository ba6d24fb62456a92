"""Pieces, rows and the upkeep of a store, as xarray, pandas, DuckDB and scipy see them."""

import http.server
import json
import shutil
import subprocess
import threading
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conftest import BARE, RHAIN, evaluate, free_ports, rhain
from scipy.stats import binned_statistic_2d

PLUGINS = Path(__file__).parents[2] / "examples/plugins"
GRID = 'grid={"lat": {"start": 30, "stop": 0, "step": -10}, "lon": {"start": 0, "step": 1, "count": 6}}'
RULE = "name_pattern=rain_{day:d}_v{version:d}.nc"


def rain(*days, plus=0.0):
    coords = {"time": [np.datetime64(f"2020-01-{day:02}", "ns") for day in days], "lat": [30.0, 20, 10, 0]}
    values = np.arange(24.0).reshape(4, 6) + 100 * np.array(days)[:, None, None] + plus
    return xr.Dataset({"rain": (("time", "lat", "lon"), values)}, coords | {"lon": np.arange(6.0)})


def deliver(name, dataset):
    Path("in").mkdir(exist_ok=True)
    dataset.to_netcdf(f"in/{name}.nc")


def words(*options, plugin="netcdf", target="cube.zarr"):
    return ["ingest", str(plugin), "-i", "in", "-t", target, *(f"--option={it}" for it in ("update=true", *options))]


def ingest(*options, code=0, env=None, **named):
    return json.loads(rhain(*words(*options, **named), code=code, env=env).stdout)


def stored(store="cube.zarr"):
    rhain("verify", store)
    return xr.open_zarr(store, group="default", chunks=None).load()


def holds(expected):
    xr.testing.assert_equal(stored(), expected)


def delete(*flags, command="delete", product="cube.zarr"):
    return json.loads(rhain("chunks", command, "-n", product, *flags).stdout)


def files_of(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_without_a_rule_a_contested_day_is_passed_over_and_named():
    for name, dataset in {"rain_1_v1": rain(1), "rain_1_v2": rain(1, plus=0.5), "rain_2_v1": rain(2)}.items():
        deliver(name, dataset)
    assert "name_pattern" in str(ingest(code=1)["error"])
    for _ in range(2):
        (conflict,) = ingest("skip_bad=true")["groups"]["default"]["conflicts"]
        assert conflict["step"].startswith("2020-01-01")
        holds(rain(2))
    ingest(RULE)
    holds(xr.concat([rain(1, plus=0.5), rain(2)], "time"))


def test_an_old_version_never_replaces_a_newer_one_whose_file_is_gone():
    deliver("rain_1_v10", rain(1, plus=10))
    ingest(RULE)
    shutil.rmtree("in")
    deliver("rain_1_v9", rain(1, plus=9))
    for more in [], ["force_reingest=true"]:
        ingest(RULE, *more)
        holds(rain(1, plus=10))


def test_tiles_come_on_different_nights_and_the_rest_is_missing():
    whole = rain(1, 2)
    deliver("south", whole.isel(lat=[3, 2]))
    ingest(GRID)
    holds(whole.where(whole.lat < 15))
    deliver("north_1", whole.isel(time=[0], lat=[0, 1]))
    ingest()
    holds(whole.where((whole.lat < 15) | (whole.time.dt.day == 1)))
    assert "2020-01-02" in rhain("info", "cube.zarr").stdout.split("ncomplete")[1]
    deliver("north_2", whole.isel(time=[1], lat=[0, 1]))
    run = ingest()["run_id"]
    holds(whole)
    assert "ncomplete" not in rhain("info", "cube.zarr").stdout
    delete("--run-id", run, "--yes-i-really-mean-it", command="delete-span")
    holds(whole.where((whole.lat < 15) | (whole.time.dt.day == 1)))


def test_a_tile_off_the_grid_or_against_another_is_refused():
    deliver("a", rain(1).isel(lon=[0, 1, 2]))
    ingest(GRID)
    before = files_of("cube.zarr")
    for tile, cause in (rain(1).assign_coords(lon=np.arange(6) + 0.5), "not on the grid"), (rain(1, plus=1), "differ"):
        deliver("b", tile.isel(lon=[2, 3]))
        assert cause in ingest(GRID, code=1)["error"]["message"]
        assert files_of("cube.zarr") == before


@pytest.mark.parametrize("overlap", ["min", "max", "mean"])
def test_overlapping_pieces_of_several_nights_are_combined(overlap):
    pieces = [rain(1, plus=plus).isel(lon=slice(at, at + 4)) for at, plus in enumerate([3, 0, 9])]
    for nth, piece in enumerate(pieces):
        deliver(f"swath_{nth}", piece)
        ingest(GRID, f"overlap={overlap}")
    holds(getattr(xr.concat(pieces, "piece", join="outer"), overlap)("piece"))


def test_writers_fill_separate_slots_at_once():
    image = np.arange(24 * 12 * 5, dtype="f4").reshape(24, 12, 5)
    for hour in range(20):
        for segment in range(3):
            lines = xr.Dataset({"radiance": (("y", "x"), image[hour, 4 * segment : 4 * segment + 4])})
            deliver(f"scan_20200131{hour:02}_{segment}", lines)
    command = words('zarr_chunk_shape={"time": 4}', plugin=PLUGINS / "segments.rhai")
    rhain("zarr", "preallocate", *command[1:])
    assert stored().radiance.shape == image.shape and stored().radiance.isnull().all()
    writers = [
        subprocess.Popen([RHAIN, *command, f"--slot-start={at}", f"--slot-end={at + 6}"], env=BARE)
        for at in range(0, 24, 6)
    ]
    assert [writer.wait(60) for writer in writers] == [0] * 4
    image[20:] = np.nan
    np.testing.assert_array_equal(stored().radiance, image)
    (left,) = json.loads(rhain("zarr", "slots", "-t", "cube.zarr").stdout)["ranges"]
    assert (left["slot_start"], left["slot_end"]) == (20, 24)


def orbit(seed):
    chance = np.random.default_rng(seed)
    lat, lon, heat = chance.uniform([[[-60]], [[-180]], [[250]]], [[[60]], [[180]], [[300]]], (3, 40, 50))
    return xr.Dataset(
        {"heat": (("line", "pixel"), heat)}, {"lat": (("line", "pixel"), lat), "lon": (("line", "pixel"), lon)}
    )


def binned(orbits, statistic):
    lat, lon, heat = (np.concatenate([it[name].values.ravel() for it in orbits]) for name in ("lat", "lon", "heat"))
    return binned_statistic_2d(lat, lon, heat, statistic, [np.arange(-90, 91, 10), np.arange(-180, 181, 10)])[0]


@pytest.mark.parametrize(
    ("verb", "statistic"),
    [("mean()", "mean"), ("count()", "count"), ("median()", "median"), ("std()", "std"), ("min()", "min")],
)
def test_binning_agrees_with_scipy(verb, statistic):
    # Its longitudes run from 0 to 360, and the grid's from -180.
    orbit(1).assign_coords(lon=orbit(1).lon % 360).to_netcdf("orbit.nc")
    grid = "#{lat: arange(-85, 90, 10), lon: arange(-175, 180, 10)}"
    rhain("eval", f'open("orbit.nc").heat.groupby_cells({grid}).{verb}.to_netcdf("map.nc")')
    np.testing.assert_allclose(xr.load_dataarray("map.nc"), binned([orbit(1)], statistic), atol=1e-9)


def test_the_swaths_of_a_day_come_on_different_nights():
    for number in 1, 2:
        deliver(f"orbit_20200131_{number}", orbit(number))
        ingest("overlap=max", plugin=PLUGINS / "swaths.rhai")
    np.testing.assert_array_equal(stored().heat[0], binned([orbit(1), orbit(2)], "max"))


def test_steps_are_deleted_by_range_and_by_run_and_stay_out():
    for day in range(1, 7):
        deliver(f"day_{day}", rain(day))
        run = ingest('zarr_chunk_shape={"time": 4}')["run_id"]
    before = files_of("cube.zarr")
    assert delete("--time-range=2020-01-02:2020-01-03", "--dry-run")["steps_removed"] == 2
    rhain("chunks", "delete", "-n", "cube.zarr", "--time-range=2020-01-02:2020-01-03", code=2)
    assert files_of("cube.zarr") == before
    delete("--time-range=2020-01-02:2020-01-03", "--yes-i-really-mean-it")
    delete("--run-id", run, "--yes-i-really-mean-it", command="delete-span")
    ingest()
    holds(rain(1, 4, 5))
    gaps = rhain("zarr", "gaps", "-p", "cube.zarr", "--step", "1D").stdout
    assert "2020-01-01" in gaps and "2020-01-04" in gaps and "2020-01-05" not in gaps
    ingest("force_reingest=true")
    holds(rain(*range(1, 7)))


def test_a_deleted_step_is_not_brought_back_by_a_restored_folder_or_an_old_version():
    deliver("rain_1_v1", rain(1, 2))
    deliver("rain_3_v1", rain(3))
    ingest(RULE)
    deliver("rain_3_v2", rain(3, plus=1))
    ingest(RULE)
    delete("--time-range=2020-01-02:2020-01-03", "--yes-i-really-mean-it")
    for _ in range(2):
        shutil.copytree(Path("in").rename("old"), "in")
        shutil.rmtree("old")
        Path("in/rain_3_v1.nc").touch()
        ingest(RULE)
        holds(rain(1))
    deliver("rain_1_v1", rain(1, 2, plus=5))
    ingest(RULE)
    holds(rain(1, 2, plus=5))


def test_slots_keep_their_numbers_and_no_window_rolls_over_them():
    deliver("a", rain(1, 2))
    ingest('grid={"time": {"start": "2020-01-01", "step": "1D", "count": 5}}')
    assert "laid out" in ingest("keep=2D", code=1)["error"]["message"]
    delete("--time-range=2020-01-02:2020-01-02", "--yes-i-really-mean-it")
    deliver("b", rain(3, 4))
    Path("in/a.nc").chmod(0o666)
    ingest("slot_start=2", "slot_end=3")
    holds(rain(1, 3).reindex(time=rain(1, 2, 3, 4, 5).time))
    ingest()
    holds(rain(1, 3, 4).reindex(time=rain(1, 2, 3, 4, 5).time))


def test_a_tile_under_another_date_is_told_from_a_name_that_is_used_again():
    def north(day, like):
        deliver("north", rain(like).isel(lat=[0, 1]).assign_coords(time=rain(day).time))

    north(1, like=1)
    ingest(GRID)
    north(2, like=1)
    assert "no longer has" in ingest(code=1)["error"]["message"]
    for day in 2, 3:
        north(day, like=day)
        ingest()
    holds(rain(1, 2, 3).where(lambda it: it.lat > 15))


def test_a_newer_tile_may_be_smaller():
    for version, rows in enumerate([[0, 1], [0]]):
        deliver(f"rain_1_v{version}", rain(1, plus=version).isel(lat=rows))
        ingest(GRID, RULE)
    holds(rain(1, plus=1).where(lambda it: it.lat == 30))


def test_a_point_on_a_decimal_edge_lies_in_the_cell_above():
    points = "arange(1, 10).values().map(|n| #{lat: n / 10.0, lon: 0.0, t: 1.0})"
    grid = f"#{{lat: {[(2 * n + 1) / 20 for n in range(10)]}, lon: [0, 90]}}"
    assert evaluate(f'{points}.groupby_cells({grid}).count().t.sum("lon").values()') == [0] + [1] * 9


def test_a_damaged_chunk_whose_input_is_gone_can_be_taken_out():
    for day in range(1, 6):
        deliver(f"day_{day}", rain(day))
    ingest('zarr_chunk_shape={"time": 3}')
    for lost in "cube.zarr/default/rain/c/0/0/0", "in/day_2.nc":
        Path(lost).unlink()
    span = ingest("repair=true", code=1)["error"]["help"][1].split("--time-range ")[1].split("`")[0]
    delete("--time-range", span, "--yes-i-really-mean-it")
    ingest("force_reingest=true")
    holds(rain(1, 3, 4, 5))


def test_a_window_rolls_and_a_date_far_ahead_does_not_empty_it():
    for day in 1, 2, 3, 5:
        deliver(f"day_{day}", rain(day))
        ingest("keep=3D")
    holds(rain(3, 5))
    deliver("day_30", rain(30))
    assert "would all go" in ingest("keep=3D", code=1)["error"]["message"]
    holds(rain(3, 5))
    ingest("keep=2")
    holds(rain(5, 30))


def test_repair_needs_the_inputs_of_the_damaged_chunks_only():
    for day in range(1, 7):
        deliver(f"day_{day}", rain(day))
    ingest('zarr_chunk_shape={"time": 2}')
    Path("cube.zarr/default/rain/c/1/0/0").unlink()
    Path("in/day_1.nc").unlink()
    Path("in/day_3.nc").rename("away.nc")
    assert "day_3.nc" in ingest("repair=true", code=1)["error"]["message"]
    Path("away.nc").rename("in/day_3.nc")
    assert ingest("repair=true")["chunks_repaired"] == 1
    holds(rain(*range(1, 7)))


def test_a_rechunked_store_goes_on_growing():
    deliver("a", rain(1, 2, 3))
    ingest()
    rhain("zarr", "rechunk", "-p", "cube.zarr", "--chunks", "time=2,lon=4")
    deliver("b", rain(4, 5))
    assert ingest()["files_unchanged"] == 1
    holds(rain(1, 2, 3, 4, 5))
    assert stored().rain.encoding["chunks"] == (2, 4, 4)


def test_a_plugin_reads_its_own_target():
    Path("running.rhai").write_text("""
        const TIME_DIM = "time";
        fn read_dataset(item, ctx) {
            if !exists(ctx.target) { return open(item); }
            open(item) + open(ctx.target, #{group: "default"}).isel(#{time: -1}).drop_vars("time")
        }""")
    for day in 1, 2, 3:
        deliver(f"day_{day}", rain(day))
        assert ingest(plugin="running.rhai")["steps_written"] == 1
    np.testing.assert_array_equal(stored().rain, rain(1, 2, 3).rain.cumsum("time"))


ROWS = [
    *words(plugin=PLUGINS / "stations.rhai", target="table"),
    "--output-format=parquet",
    '--input-filters=["*.csv"]',
]


def report(name, day, values):
    rows = pd.DataFrame({"station": [f"{nth:03}" for nth in range(len(values))], "time": pd.Timestamp(2020, 1, day)})
    rows["rain"] = values
    Path("in").mkdir(exist_ok=True)
    rows.to_csv(f"in/{name}.csv", index=False)
    return rows


def has_rows(*frames):
    rhain("verify", "table")
    expected = pd.concat(frames, ignore_index=True)
    for found in pd.read_parquet("table"), duckdb.sql("select * from 'table/*.parquet'").df():
        found = found.sort_values(["time", "station"], ignore_index=True)
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, check_like=True)


def test_a_parquet_product_follows_its_inputs():
    first = report("day_1", 1, [1, 2])
    rhain(*ROWS)
    second = report("day_2", 2, [0.5, np.nan, 3])
    run = json.loads(rhain(*ROWS).stdout)["run_id"]
    has_rows(first, second)
    first = report("day_1", 1, [7])
    shutil.copy("in/day_2.csv", "in/day_2_copy.csv")
    assert json.loads(rhain(*ROWS).stdout)["rows_written"] == 1
    has_rows(first, second)

    max(Path("table").glob("*.parquet")).write_bytes(b"rot")
    rhain("parquet", "validate", "-p", "table", code=1)
    rhain(*ROWS, "--option=repair=true")
    has_rows(first, second)
    rhain("parquet", "consolidate", "-p", "table", "-o", "all.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("all.parquet"), pd.read_parquet("table"))
    assert (
        delete("--run-id", run, "--yes-i-really-mean-it", command="delete-span", product="table")["rows_removed"] == 3
    )
    rhain(*ROWS)
    has_rows(first)


def test_a_double_keeps_its_rows_when_its_twin_is_corrected():
    first = report("a", 1, [1.5])
    rhain(*ROWS)
    shutil.copy("in/a.csv", "in/b.csv")
    rhain(*ROWS)
    second = report("a", 2, [2.5]), report("a", 1, [3.5])
    pd.concat(second).assign(station="zzz").to_csv("in/a.csv", index=False)
    rhain(*ROWS)
    has_rows(first, *(rows.assign(station="zzz") for rows in reversed(second)))


def test_a_newer_version_without_rows_takes_the_old_ones_out():
    rule = "--option=name_pattern=day_{day:d}_v{version:d}.csv"
    kept = report("day_1_v1", 1, [1.5])
    for version, values in (1, [2.5]), (2, []), (1, [3.5]):
        report(f"day_2_v{version}", 2, values)
        rhain(*ROWS, rule)
    has_rows(kept)


def test_a_config_takes_bare_dates_and_refuses_slips():
    deliver("a", rain(1))
    Path("config.toml").write_text('[plugins.netcdf]\ngrid.time = {start = 2020-01-01, step = "1D", count = 2}')
    ingest(env={"FIRECUBE_CONFIG": "config.toml"})
    assert stored().sizes["time"] == 2
    for text, meant in ("[plugin.netcdf]", "plugins"), ('[metrics]\npushgateway = "x"', "pushgateway_url"):
        Path("config.toml").write_text(text)
        assert meant in str(ingest(env={"FIRECUBE_CONFIG": "config.toml"}, code=2)["error"])


def test_after_a_kill_a_rerun_has_each_row_once():
    frames, seconds = {}, 0.05
    for day in range(1, 21):
        frames[day] = report(f"day_{day}", day, [day / 2, 1.5])
        frames[1] = report("day_1", 1, [day / 4])
        writer = subprocess.Popen([RHAIN, *ROWS], env=BARE, stdout=subprocess.DEVNULL)
        time.sleep(seconds * (day * 0.618 % 1))
        writer.kill()
        writer.wait()
        seconds = max(seconds, json.loads(rhain(*ROWS).stdout)["seconds"])
        has_rows(*frames.values())


def test_writers_of_slots_share_a_bucket(s3):
    whole = rain(1, 2, 3, 4)
    deliver("north", whole.isel(lat=[0, 1]))
    deliver("south", whole.isel(lat=[2, 3]))
    grid = 'grid={"time": {"start": "2020-01-01", "step": "1D", "count": 4}, "lat": [30, 20, 10, 0]}'
    command = [RHAIN, *words(grid, target="s3://work/slots.zarr")]
    slots = [[f"--slot-start={at}", f"--slot-end={at + 1}"] for at in range(4)]
    writers = [subprocess.Popen([*command, *own], env=BARE | s3.env) for own in slots]
    assert [writer.wait(100) for writer in writers] == [0] * 4
    xr.testing.assert_equal(stored(s3.download("work", "slots.zarr", "copy.zarr")), whole)


def test_the_config_and_the_variables_name_the_server(s3):
    deliver("a", rain(1))
    Path("config.toml").write_text(
        f'[storage]\nendpoint_url = "{s3.url}"\naccess_key = "owner"\nsecret_key = "${{WORD}}"'
    )
    (closed,) = free_ports(1)
    other = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{closed}", "AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}
    ingest(
        target="s3://work/configured.zarr", env=other | {"FIRECUBE_CONFIG": "config.toml", "WORD": "owner-secret-word"}
    )
    deliver("b", rain(2))
    own = {"FIRECUBE_ENDPOINT_URL": s3.url, "FIRECUBE_ACCESS_KEY": "owner", "FIRECUBE_SECRET_KEY": "owner-secret-word"}
    ingest(target="s3://work/configured.zarr", env=other | own)
    xr.testing.assert_equal(stored(s3.download("work", "configured.zarr", "copy.zarr")), rain(1, 2))


@pytest.fixture
def gateway():
    pushes = []

    class Gateway(http.server.BaseHTTPRequestHandler):
        def do_PUT(self):
            lines = self.rfile.read(int(self.headers["content-length"])).decode().splitlines()
            pushes.append((self.path, {it.split("{")[0]: float(it.split()[-1]) for it in lines if it[0] != "#"}))
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Gateway) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"FIRECUBE_PUSHGATEWAY_URL": f"http://127.0.0.1:{server.server_port}", "HOSTNAME": "node"}, pushes
        server.shutdown()


def test_metrics_are_pushed_and_a_gateway_that_is_down_fails_nothing(gateway):
    env, pushes = gateway
    deliver("a", rain(1, 2))
    ingest(env=env)
    ingest("keep=all", env=env, code=2)
    (path, good), (same, bad) = pushes
    assert same == path == "/metrics/job/firecube/instance/node/plugin/netcdf/product/netcdf"
    assert (good["firecube_files_processed_total"], good["firecube_steps_written_total"]) == (1, 2)
    assert good["firecube_bytes_ingested_total"] == Path("in/a.nc").stat().st_size
    assert (good["firecube_run_success"], bad["firecube_run_success"]) == (1, 0)
    down = {"FIRECUBE_PUSHGATEWAY_URL": f"http://127.0.0.1:{free_ports(1)[0]}"}
    assert "not pushed" in rhain(*words("skip_bad=true"), env=down).stderr


@pytest.mark.parametrize(
    "command", [words(), ["run", "bad.rhai"], ["datasets", "sync", "absent"]], ids=lambda it: it[0]
)
def test_a_failure_gives_json_logs_and_a_summary(command):
    Path("in").mkdir()
    Path("bad.rhai").write_text('throw "no data"')
    Path("climate-service.yaml").write_text("data_dir: data")
    logs = rhain(*command, "--log-format=json", "--summary=summary.json", code=2 if "absent" in command else 1).stderr
    records, summary = list(map(json.loads, logs.splitlines())), json.loads(Path("summary.json").read_text())
    assert summary["status"] == "failed" and summary in [record.get("summary") for record in records]
    (error,) = [record["message"] for record in records if record["level"] == "ERROR"]
    assert summary["error"]["message"] in error


def test_the_level_says_what_is_logged():
    deliver("a", rain(1))
    Path("in/b.nc").write_text("junk")
    assert "passed over" in rhain(*words("skip_bad=true"), "--log-level=warning").stderr
    assert rhain(*words("skip_bad=true"), env={"FIRECUBE_LOG_LEVEL": "ERROR"}).stderr == ""
