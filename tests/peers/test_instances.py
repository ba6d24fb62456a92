"""Moving an instance of the Open Climate Service in, and looking after it."""

import json
import zipfile
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import requests
import xarray as xr
from conftest import rhain, wait_for
from instances import (
    DHIS2_ENV,
    SHAPES,
    SOURCE,
    Dhis2,
    connections,
    days,
    districts,
    fetched,
    instance,
    offer,
    process,
    random_field,
    served,
    stored,
    template,
    write,
)
from test_sources import write_tiff
from web import serving

RAIN = random_field(days("2024-01-01", "2024-02-29"))
THEIRS = "open_climate_service.plugins.rasters"


def listed():
    return {it["dataset_id"]: it for it in json.loads(rhain("datasets", "list", "--json").stdout)}


def test_an_instance_loads_with_all_that_is_left_to_port():
    instance(read_only=True, automation={"workflows": []}, plugins_dir="./plugins/")
    fetched("rain", RAIN, providers=[{"name": "Met office"}], license={"name": "Open"}, display={"nodata": 0})
    ingestion = {"plugin": "rasters.greenness.GreennessPlugin", "params": {}}
    common = {"name": "A", "variable": "v", "sync": {"kind": "temporal"}}
    entries = [
        common | {"id": "greenness", "period_type": "dekadal", "ingestion": ingestion, "temporal_direction": "future"},
        common | {"id": "heat", "period_type": "daily", "ingestion": {"plugin": f"{THEIRS}.era5_heat.UtciPlugin"}},
        common | {"id": "usual", "period_type": "climatology", "sync": {"kind": "static"}, "produced_by": "normal"},
    ]
    write("plugins/rasters/more.yml", entries)
    for name in ["rasters/greenness.py", "processes/exposure.py"]:
        write(f"plugins/{name}", "")
    write("plugins/vectors/areas.yaml", [{"id": "areas", "provider": "overture"}])
    graph = {"a": {"process_id": "exposure", "arguments": {}, "result": True}}
    write("plugins/workflows/risk.json", json.dumps({"id": "risk", "process_graph": graph}))

    report = rhain("check", "climate-service.yaml").stdout
    to_port, unused = report.split("rhain does not act on")
    for word in ["rasters/greenness.rhai", "UtciPlugin", "exposure.py", "workflow risk", "areas.yaml"]:
        assert word in to_port
    assert all(word in unused for word in ["`automation`", "`providers` in rain", "`display.nodata`"])
    assert {"greenness", "heat", "usual"} < set(listed())
    assert "has no script yet" in rhain("datasets", "ingest", "greenness", code=1).stderr
    assert "run `normal`" in rhain("datasets", "ingest", "usual", code=2).stderr
    write("plugins/rasters/greenness.rhai", SOURCE)
    assert "greenness" not in rhain("check", "climate-service.yaml").stdout


def test_a_template_with_a_mistake_stops_only_its_own_dataset():
    instance()
    fetched("rain", RAIN)
    fetched("private", RAIN)
    template("private", publish=False)
    rhain("check", "climate-service.yaml", code=1)
    assert "cannot set this" in rhain("datasets", "list", code=1).stdout
    with served() as url:
        assert [requests.get(f"{url}/zarr/{id}/zarr.json").status_code for id in ["rain", "private"]] == [200, 404]


def test_the_services_logins_are_not_dropped_in_silence():
    instance(auth={"api_keys": []})
    assert "logins" in rhain("serve", "--port", "0", code=2).stderr


def theirs(id, plugin, period, variable, params, **keys):
    template(id, period, variable=variable, ingestion={"plugin": f"{THEIRS}.{plugin}", "params": params}, **keys)


def test_monthly_chirps_is_stored_as_a_rate(tmp_path):
    instance(permissions={"net": ["127.0.0.1"]})
    for month in (1, 2):
        write_tiff(f"global/cogs/chirps-v3.0.2024.0{month}.cog", np.full((40, 40), 58, "f4"), corner=(33, -14))
    with serving(tmp_path) as server:
        theirs("months", "chirps3.CHIRPS3MonthlyPlugin", "monthly", "precip", {"base_url": server.url})
        rhain("datasets", "ingest", "months", "--start", "2024")
    assert stored("months").precip.units == "mm/d"
    np.testing.assert_allclose(stored("months").precip[:, 0, 0], [58 / 31, 2], rtol=1e-6)


def test_era5_land_by_day_local_day_and_month(tmp_path):
    instance(utc_offset_hours=2, permissions={"net": ["127.0.0.1"], "env": ["EDH_API_KEY"]})
    times = pd.date_range("2023-12-31", "2024-02-02T05", freq="h")
    warmth, fall = random_field(times, 1, "K") + 280, random_field(times, 2, "m") / 1e4
    # Each stamp holds what has fallen since the midnight before it.
    totals = fall.groupby(fall.time.dt.floor("D")).cumsum().assign_coords(time=times + pd.Timedelta("1h"))
    whole = xr.Dataset({"t2m": warmth, "tp": totals.reindex(time=times).assign_attrs(units="m")})
    whole.rename(time="valid_time", y="latitude", x="longitude").to_zarr("era5.zarr")

    def local(data):
        return data.assign_coords(time=times + pd.Timedelta("2h"))

    cases = [
        ("ERA5LandTempDailyPlugin", "daily", warmth.resample(time="D").mean() - 273.15, "2024-02-01"),
        ("ERA5LandTempDailyFromHourlyPlugin", "daily", local(warmth).resample(time="D").mean() - 273.15, "2024-02-01"),
        ("ERA5LandMonthlyPlugin", "monthly", warmth.resample(time="MS").mean() - 273.15, "2024-01"),
        ("ERA5LandPrecipDailyPlugin", "daily", local(fall).resample(time="D").sum() * 1000, "2024-02-01"),
        ("ERA5LandMonthlyPrecipitationPlugin", "monthly", fall.resample(time="MS").sum() * 1000 / 31, "2024-01"),
    ]
    with serving(tmp_path) as server:
        for plugin, period, expected, last in cases:
            theirs(plugin, f"era5_land.{plugin}", period, "v", {"url": f"{server.url}/era5.zarr"})
            rhain("datasets", "ingest", plugin, "--start", "2024", env={"EDH_API_KEY": "secret-word"})
            np.testing.assert_allclose(stored(plugin).v, expected.sel(time=slice("2024", last)), atol=2e-4, rtol=1e-5)


def test_each_sync_refreshes_a_forecast():
    instance()
    today = pd.Timestamp.now("UTC").tz_localize(None).normalize()
    ahead = pd.date_range(today, periods=9)
    # From a server, so that no changed file gives the new issue away.
    write("plugins/issued.rhai", SOURCE.replace("`source/", "`${params.url}/source/"))
    with serving(Path.cwd()) as server:
        instance(permissions={"net": ["127.0.0.1"]})
        params = {"name": "outlook", "period": "daily", "url": server.url}
        template("outlook", temporal_direction="future", ingestion={"plugin": "issued", "params": params})
        for seed, (length, command) in enumerate([(7, "ingest"), (7, "sync"), (9, "sync"), (9, "ingest")]):
            issue = offer("outlook", random_field(ahead[:length], seed))
            rhain("datasets", command, "outlook")
            np.testing.assert_array_equal(stored("outlook").outlook, issue)


def test_sync_all_goes_on_after_a_failure_and_remove_deletes():
    instance()
    for id in ["broken", "rain"]:
        fetched(id, RAIN[:31])
    process("resample", source_dataset_id="rain", frequency="MS", method="sum", start="2024")
    offer("rain", RAIN)
    write("source/broken.nc", "not NetCDF")
    assert "failed for broken" in rhain("datasets", "sync", "--all", code=1).stderr
    assert stored("rain_ms_sum").sizes["time"] == 2
    assert [listed()[id]["last_attempt"]["status"] for id in ["broken", "rain"]] == ["failed", "successful"]

    Path("data/broken.zarr/zarr.json").unlink()
    assert "lost its zarr.json" in listed()["broken"]["error"]
    rhain("datasets", "remove", "broken")
    assert "rain_ms_sum" in rhain("datasets", "remove", "rain").stdout
    assert [it.name for it in Path("data").glob("*.zarr")] == ["rain_ms_sum.zarr"]
    assert listed()["rain_ms_sum"]["stale"]
    rhain("datasets", "remove", "rain", code=1)


def test_the_scheduler_syncs():
    instance(scheduler={"timezone": "Africa/Kigali", "dataset_sync": [{"dataset_id": "rain", "cron": "* * * * * *"}]})
    fetched("rain", RAIN[:10])
    offer("rain", RAIN)
    with served() as url:
        wait_for(lambda: requests.get(f"{url}/datasets/rain").json()["periods"] == 60)
        assert requests.get(f"{url}/internal/jobs").json()["items"][0]["title"] == "Scheduled sync"
    instance(scheduler={"dataset_sync": [{"dataset_id": "rain", "cron": "0 25 * * *"}]})
    assert "each day at 06:00" in rhain("check", "climate-service.yaml", code=1).stderr


def test_normals_and_anomalies():
    instance()
    rain = fetched("rain", random_field(days("2015-01-01", "2021-12-31")))
    base = {"dataset_id": "rain", "temporal_extent": ["2015", "2020"]}
    made = {"produced_by": "climate_normal", "arguments": base | {"frequency": "month"}}
    write(
        "plugins/datasets/usual.yaml",
        [{"id": "usual", "name": "Usual", "variable": "v", "period_type": "climatology"} | made],
    )
    rhain("datasets", "ingest", "usual")
    months = rain.resample(time="MS").sum()
    usual = months.sel(time=slice("2015", "2020")).groupby("time.month").mean()
    np.testing.assert_allclose(stored("usual").v[0], usual)
    process("climate_anomaly", observed_dataset_id="rain", normal_dataset_id="usual", method="relative")
    expected = 100 * (months.groupby("time.month") / usual - 1)
    np.testing.assert_allclose(stored("rain_monthly_relative_anomaly").rain, expected)

    process("climate_normal", output_dataset_id="by_day", **base)
    by_day = rain.sel(time=slice("2015", "2020")).groupby("time.dayofyear").mean()
    smooth = by_day.pad(dayofyear=15, mode="wrap").rolling(dayofyear=31, center=True).mean()[15:-15]
    np.testing.assert_allclose(stored("by_day").rain[0], smooth)
    process("climate_anomaly", observed_dataset_id="rain", normal_dataset_id="by_day", output_dataset_id="odd")
    np.testing.assert_allclose(stored("odd").rain, rain.values - smooth.values[rain.time.dt.dayofyear - 1], atol=1e-9)

    assert "needs 80%" in process("climate_normal", dataset_id="rain", code=1).stderr
    assert (
        "holds normals" in process("aggregate_to_chap_csv", dataset_id="usual", geometries=districts(), code=1).stderr
    )


@pytest.mark.parametrize(("name", "crs"), [("a.gpkg", 32736), ("a.zip", 20936), ("a.geojson", 32736), ("a.zip", 4326)])
def test_a_kept_set_of_districts_gives_the_values_of_its_file(name, crs):
    instance()
    fetched("rain", RAIN[:2])
    shapes = geopandas.GeoDataFrame({"uid": list(SHAPES)}, geometry=list(SHAPES.values()), crs=4326).to_crs(crs)
    shapes.to_file(name.replace(".zip", ".shp"))
    with zipfile.ZipFile("a.zip", "w") as archive:
        for suffix in ["shp", "shx", "dbf", "prj"] * (name == "a.zip"):
            archive.write(f"a.{suffix}")
    export = ["process", "run", "aggregate_to_chap_csv", "--arg", "dataset_id=rain", "--arg"]
    expected = rhain(*export, f"geometries={name}", "--arg", "id_property=uid").stdout
    assert "uid" in rhain("districts", "add", "areas", name, code=1).stderr
    rhain("districts", "add", "areas", name, "--id-property", "uid")
    assert "already" in rhain("districts", "add", "areas", name, "--id-property", "uid", code=1).stderr
    assert rhain(*export, "geometries=areas").stdout == expected
    rhain("districts", "remove", "areas")
    assert json.loads(rhain("districts", "list", "--json").stdout) == []


def test_districts_come_from_dhis2_and_values_go_there(tmp_path):
    with serving(tmp_path, Dhis2) as server:
        instance(dhis2_connections=connections(server))
        fetched("rain", RAIN)
        add = ["districts", "add", "areas", "--level"]
        assert "DHIS2_TOKEN is not set" in rhain(*add, 2, code=1).stderr
        assert "refused the token" in rhain(*add, 2, env={"DHIS2_TOKEN": "old-secret-word"}, code=1).stderr
        assert "no boundaries" in rhain(*add, 5, env=DHIS2_ENV, code=1).stderr
        assert "Lakeside" in rhain(*add, 2, env=DHIS2_ENV).stderr

        args = {"dataset_id": "rain", "geometries": "areas", "period_type": "month", "data_element_id": "BXgDHhPdFVU"}
        summary = json.loads(process("send_to_dhis2", DHIS2_ENV, **args).stdout)
        assert (summary["dry_run"], summary["importCount"]["imported"], Path("values.json").exists()) == (
            True,
            4,
            False,
        )
        process("send_to_dhis2", DHIS2_ENV, dry_run=False, **args)
        expected = json.loads(process("aggregate_to_dhis2_json", **args).stdout)["dataValues"]
        assert json.loads(Path("values.json").read_text()) == expected
        refused = process("send_to_dhis2", DHIS2_ENV, 1, **args | {"data_element_id": "unknown"}).stderr
        assert "ignored 4 of 4" in refused and "Data element not found" in refused

        write("plugins/own.rhai", "fn send(args, ctx) { ctx.deliver_to_dhis2([], (), false) }")
        write("plugins/processes/own.yaml", [{"id": "own", "title": "Own", "execution": {"function": "own.send"}}])
        assert "only the built-in process" in process("own", DHIS2_ENV, 1).stderr
    assert not any(b"secret-word" in path.read_bytes() for path in Path("data").rglob("*") if path.is_file())
    instance(dhis2_connections=[{"id": "a", "url": "https://a.example", "token": "secret-word"}])
    assert "token_env" in rhain("check", "climate-service.yaml", code=1).stderr
