"""openEO with its own client, checked against xarray; and clients of OGC API Processes and the Open Climate Service."""

import json
import os

import numpy as np
import openeo
import pandas as pd
import pytest
import rasterio
import requests
import shapely
import xarray as xr
from conftest import wait_for
from instances import TOKEN, days, districts, fetched, instance, random_field, served, stored, write
from openeo import processes

TIMES = days("2024-01-01", "2024-03-15")
RAIN = random_field(TIMES)
RAIN[3, 0, 0] = np.nan
AIR = xr.Dataset({"warm": random_field(TIMES, 2, "degC") + 20, "cold": random_field(TIMES, 3, "degC")})
TRIANGLE = shapely.Polygon([(33.3, -15.7), (34.8, -15.6), (33.6, -14.3)])
IN_TRIANGLE = xr.apply_ufunc(lambda x, y: shapely.contains_xy(TRIANGLE, x, y), *xr.broadcast(RAIN.x, RAIN.y))
TOTALS = {
    "id": "totals",
    "summary": "Monthly totals",
    "parameters": [
        {"name": "dataset_id", "schema": {"type": "string"}},
        {"name": "factor", "schema": {"type": "number"}, "default": 1, "optional": True},
        {"name": "output_dataset_id", "schema": {"type": "string"}},
    ],
}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    os.chdir(tmp_path_factory.mktemp("instance"))
    instance(allowed_origins=["https://maps.example.org"])
    fetched("rain", RAIN)
    fetched("air", AIR, variable="warm")
    parameter = {name: {"from_parameter": name} for name in ["dataset_id", "factor", "output_dataset_id"]}
    months = openeo.DataCube.load_collection(parameter["dataset_id"], connection=None)
    months = months.aggregate_temporal_period("month", "sum").apply(lambda x: x * parameter["factor"])
    saved = months.save_result("Zarr", {"dataset_id": parameter["output_dataset_id"]})
    write("plugins/workflows/totals.json", json.dumps(TOTALS | {"process_graph": saved.flat_graph()}))
    with served() as url:
        yield url


@pytest.fixture
def load(url):
    return openeo.connect(url).load_collection


def result(cube):
    cube.download("result.nc")
    return xr.load_dataset("result.nc").reset_coords(drop=True)


def check(cube, expected):
    (found,) = [it for it in result(cube).data_vars.values() if "bnds" not in it.name]
    xr.testing.assert_allclose(found, expected.reset_coords(drop=True).transpose(*found.dims).astype(found.dtype))


def known(truth):
    return truth.where(RAIN.notnull())


@pytest.mark.parametrize(
    ("callback", "expected"),
    [
        (lambda x: x * 2 + 1, RAIN * 2 + 1),
        (lambda x: 1 / (x + 1) ** 2, 1 / (RAIN + 1) ** 2),
        (lambda x: processes.log(x, 10).absolute().sqrt(), np.sqrt(abs(np.log10(RAIN)))),
        (lambda x: x > 5, known(RAIN > 5)),
        (lambda x: processes.not_(processes.and_(x > 2, x <= 6)), known((RAIN <= 2) | (RAIN > 6))),
        (lambda x: processes.between(x, 2, 6), known((RAIN >= 2) & (RAIN <= 6))),
        (lambda x: processes.if_(x > 5, x, 0), RAIN.where(RAIN > 5, 0)),
        (lambda x: processes.if_(x > 5, 1), xr.ones_like(RAIN).where(RAIN > 5)),
        (lambda x: x.is_nodata(), RAIN.isnull()),
        (lambda x: x.clip(1, 4).round(1), RAIN.clip(1, 4).round(1)),
        (lambda x: x.linear_scale_range(0, 10, 0, 255), RAIN.clip(0, 10) * 25.5),
        (lambda x: processes.max([x, 3]), np.fmax(RAIN, 3)),
    ],
)
def test_apply(load, callback, expected):
    check(load("rain").apply(callback), expected)


def test_band_math(load):
    air = load("air")
    warm, cold = air.band("warm"), air.band("cold")
    check(cold, AIR.cold)
    check((warm - cold) / 2, (AIR.warm - AIR.cold) / 2)
    check((warm > 25) & (cold < 3), (AIR.warm > 25) & (AIR.cold < 3))
    check(air.reduce_bands("mean"), (AIR.warm + AIR.cold) / 2)
    check(air.filter_bands(["cold", "warm"]).band(0), AIR.cold)


@pytest.mark.parametrize(
    ("reducer", "expected"),
    [
        ("mean", RAIN.mean("time")),
        ("median", RAIN.median("time")),
        ("count", RAIN.count("time")),
        ("sd", RAIN.std("time", ddof=1)),
        ("variance", RAIN.var("time", ddof=1)),
        ("first", RAIN[0]),
        ("last", RAIN[-1]),
        ("sum", RAIN.sum("time", skipna=False)),
        (lambda data: data.max() - data.min(), RAIN.max("time") - RAIN.min("time")),
        (lambda data: data.mean(ignore_nodata=False), RAIN.mean("time", skipna=False)),
    ],
)
def test_reducers_along_t(load, reducer, expected):
    check(load("rain").reduce_dimension("t", reducer), expected)


def test_masks(load):
    rain, cold = load("rain"), load("air").band("cold")
    check(rain.mask(cold > 5), RAIN.where(AIR.cold <= 5))
    check(rain.mask(cold.max_time() > 22, replacement=0), RAIN.where(AIR.cold.max("time") <= 22, 0))
    check(rain.mask_polygon(TRIANGLE), RAIN.where(IN_TRIANGLE))
    check(rain.mask_polygon(TRIANGLE, inside=True, replacement=-1), RAIN.where(~IN_TRIANGLE, -1))
    with pytest.raises(openeo.rest.OpenEoApiError, match="mask lacks some of the labels of time"):
        result(rain.mask(load("rain", temporal_extent=["2024-01-01", "2024-02-01"])))


def test_merge_cubes(load):
    rain = load("rain")
    early, late = rain.filter_temporal("2024-01-01", "2024-02-10"), rain.filter_temporal("2024-02-01", "2025-01-01")
    check(early.merge_cubes(late, "max"), RAIN)
    check(rain - rain.mean_time(), RAIN - RAIN.mean("time"))
    check(rain.band("rain") * 2, RAIN * 2)
    both = result(early.merge_cubes(load("air")))
    xr.testing.assert_allclose(both.rain, RAIN.where(RAIN.time < np.datetime64("2024-02-10")))
    xr.testing.assert_allclose(both.warm, AIR.warm)
    with pytest.raises(openeo.rest.OpenEoApiError, match="overlap_resolver"):
        result(early.merge_cubes(late))


def test_intervals_and_dekads(load):
    rain = load("rain")
    intervals = [["2024-01-01", "2024-01-20"], ["2024-01-10", "2024-03-01"], ["2024-03-01", "2024-04-01"]]
    parts = [RAIN.sel(time=(TIMES >= start) & (TIMES < end)) for start, end in intervals]
    starts = pd.DatetimeIndex([start for start, _ in intervals], name="time")
    check(rain.aggregate_temporal(intervals, "mean"), xr.concat([it.mean("time") for it in parts], starts))
    sums = xr.concat([it.sum("time", skipna=False) for it in parts], starts)
    check(rain.aggregate_temporal(intervals, "sum"), sums.where(sums.time < starts[-1]))
    dekads = xr.DataArray(
        [it.replace(day=min((it.day - 1) // 10, 2) * 10 + 1) for it in TIMES], [RAIN.time], name="time"
    )
    expected = RAIN.assign_coords(time=dekads.values).groupby("time").sum(skipna=False)[:-1]
    check(rain.aggregate_temporal_period("dekad", "sum"), expected)
    check(rain.aggregate_temporal_period("month", "sd"), RAIN.resample(time="MS").std(ddof=1)[:-1])


def test_points_and_polygons(load):
    cut = RAIN.where(IN_TRIANGLE).sel(x=IN_TRIANGLE.any("y"), y=IN_TRIANGLE.any("x"))
    check(load("rain", spatial_extent=TRIANGLE), cut)
    check(load("rain").filter_spatial(TRIANGLE), cut)
    found = load("rain").aggregate_spatial(shapely.Point(33.6, -15.1), "mean").execute()["rain"]["values"]
    np.testing.assert_allclose(np.ravel(found), RAIN.sel(x=33.625, y=-15.125))


def test_geotiff(load):
    load("rain").max_time().download("rain.tif")
    with rasterio.open("rain.tif") as file:
        assert (file.crs.to_epsg(), tuple(file.bounds)) == (4326, (33, -16, 35, -14))
        np.testing.assert_allclose(file.read(1), RAIN.max("time")[::-1])
    load("air").filter_bands(["warm", "cold"]).mean_time().download("air.tif")
    with rasterio.open("air.tif") as file:
        np.testing.assert_allclose(file.read(), AIR.mean("time").to_array()[:, ::-1])


def test_batch_jobs(url, load):
    job = load("rain").max_time().create_job(out_format="netCDF", title="Wettest")
    assert job.status() == "created"
    job.start_and_wait(max_poll_interval=0.1).get_results().download_files("out")
    np.testing.assert_allclose(xr.load_dataset("out/result.nc").rain, RAIN.max("time"))
    assert "Wettest" in [it["title"] for it in openeo.connect(url).list_jobs()]
    job.delete()
    with pytest.raises(openeo.rest.OpenEoApiError, match="JobNotFound"):
        job.status()
    failing = load("rain", temporal_extent=["2030-01-01", "2031-01-01"]).create_job()
    failing.start()
    wait_for(lambda: failing.status() == "error")
    assert "there is no data" in failing.logs()[0].message


def test_a_client_logs_in_with_the_token():
    instance()
    with served(env={"RHAIN_TOKEN": TOKEN}) as url:
        assert openeo.connect(url).authenticate_basic("anyone", TOKEN).list_collection_ids() == []
        with pytest.raises(openeo.rest.OpenEoApiError, match="401"):
            openeo.connect(url).authenticate_basic("anyone", "wrong")


def test_the_climate_services_client(url):
    from open_climate_service import ClimateService

    client = ClimateService(url)
    assert {"aggregate_to_chap_csv", "totals"} <= {it["id"] for it in client.workflows()}

    def call(process, path=None, **arguments):
        return client.execute({"a": {"process_id": process, "arguments": arguments, "result": True}}, path=path)

    call("aggregate_to_chap_csv", "rain.csv", dataset_id="rain", geometries=districts(), period_type="month")
    assert pd.read_csv("rain.csv").time_period.tolist() == [202401, 202401, 202402, 202402]
    assert call("totals", dataset_id="rain", factor=2, output_dataset_id="doubled")["status"] == "completed"
    np.testing.assert_allclose(client.open_dataset("doubled").rain, 2 * RAIN.resample(time="MS").sum(skipna=False)[:2])
    assert requests.get(f"{url}/datasets/doubled").json()["source_dataset_id"] == "rain"


def test_ogc_api_processes(url):
    assert any(
        it.endswith("processes-1/1.0/conf/core") for it in requests.get(f"{url}/conformance").json()["conformsTo"]
    )
    assert requests.get(f"{url}/processes/resample").json()["inputs"]["frequency"]["minOccurs"] == 1
    route = f"{url}/processes/aggregate_to_chap_csv/execution"
    inputs = {"dataset_id": "rain", "geometries": {"value": districts(), "mediaType": "application/geo+json"}}
    table = requests.post(route, json={"inputs": inputs}).json()
    assert table.startswith("time_period,location,rain")
    assert requests.post(route, json={"inputs": inputs, "response": "document"}).json() == {"result": table}
    answer = requests.post(route, json={"inputs": inputs}, headers={"Prefer": "respond-async"})
    assert answer.status_code == 201
    wait_for(lambda: requests.get(answer.headers["Location"]).json()["status"] == "successful")
    assert requests.get(f"{answer.headers['Location']}/results").json() == {"result": table}


def test_only_published_reads_are_open_to_the_chosen_origins(url):
    def shared(method, path, origin="https://maps.example.org"):
        headers = {"Origin": origin, "Access-Control-Request-Method": "GET"}
        return (
            requests.request(method, url + path, headers=headers).headers.get("Access-Control-Allow-Origin") == origin
        )

    assert shared("GET", "/zarr/rain/zarr.json") and shared("OPTIONS", "/stac/catalog.json")
    assert not shared("GET", "/zarr/rain/zarr.json", "https://maps.example.org.other.example")
    assert not any(shared("GET", path) for path in ["/overview", "/internal/jobs", "/datasets", "/credentials/basic"])
    assert not shared("POST", "/processes/resample/execution")


def test_a_rate_is_summed_as_amounts_and_a_workflow_may_withhold():
    instance()
    rate = fetched("rate", random_field(pd.date_range("2024-01", periods=12, freq="MS"), units="mm/d"), "monthly")
    totals = (rate * rate.time.dt.days_in_month).sum("time")
    saved = openeo.DataCube.load_collection("rate", connection=None)
    saved = saved.save_result("Zarr", {"dataset_id": "copy", "variable": "v", "publish": False})
    write("plugins/workflows/copy.json", json.dumps({"process_graph": saved.flat_graph()}))
    with served() as url:
        cube = openeo.connect(url).load_collection("rate")
        check(cube.reduce_dimension("t", "sum"), totals)
        np.testing.assert_allclose(result(cube.aggregate_temporal_period("year", "sum")).rate[0], totals)
        year = cube.aggregate_temporal([["2024-01-01", "2025-01-01"]], "sum").aggregate_spatial(districts(), "max")
        year = year.process("rename_labels", data=year, dimension="geometry", target=["West"])
        year.save_result("CHAPCSV").download("year.csv")
        assert pd.read_csv("year.csv", index_col="location").rate["West"] == pytest.approx(totals[:, :4].max())
        with pytest.raises(openeo.rest.OpenEoApiError, match="not the max of the period"):
            cube.aggregate_spatial(districts(), "max").save_result("CHAPCSV", {"period_type": "year"}).download("a.csv")
        assert requests.post(f"{url}/processes/copy/execution", json={}).status_code == 200
        assert (requests.get(f"{url}/zarr/copy/zarr.json").status_code, stored("copy").v.shape[0]) == (404, 12)
