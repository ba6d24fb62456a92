"""The server, driven by the clients that people use."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import openeo
import pystac
import pytest
import xarray as xr
from conftest import BARE, RHAIN, free_ports, listens, rhain, running, wait_for
from playwright.sync_api import expect, sync_playwright

MARKUP = "Rain <img src=x onerror=\"document.title='ran'\"> & <b>more</b>"
TOKEN = "a-long-enough-secret-word"


def serve(folder, env=None):
    shutil.copytree(Path(__file__).parents[2] / "examples/service", folder, dirs_exist_ok=True)
    templates = folder / "plugins/datasets/local.yaml"
    # The made-up source has every day there ever was, so it gets a first one.
    named = json.dumps(MARKUP) + "\n  extents: {temporal: {begin: 2024-01-01}}"
    templates.write_text(templates.read_text().replace("Made-up daily rain", named))
    rhain("datasets", "ingest", "rain", "--start", "2024-01-01", "--end", "2024-03-10", cwd=folder)
    (port,) = free_ports(1)
    with running([RHAIN, "serve", "--port", port], BARE | (env or {}), folder / "server.log"):
        wait_for(lambda: listens(port))
        yield f"http://127.0.0.1:{port}"
    assert "secret-word" not in (folder / "server.log").read_text()


@pytest.fixture
def url(tmp_path):
    yield from serve(tmp_path)


@pytest.fixture
def guarded_url(tmp_path):
    yield from serve(tmp_path, {"RHAIN_TOKEN": TOKEN})


def stored():
    return xr.open_zarr("data/rain.zarr").load()


def test_xarray_opens_the_store_that_pystac_finds(url):
    catalog = pystac.Catalog.from_file(f"{url}/stac/catalog.json")
    (collection,) = catalog.get_children()
    assert (collection.id, collection.title) == ("rain", MARKUP)
    assert collection.extent.spatial.bboxes == [[33, -16, 35, -14]]
    assert collection.extent.temporal.intervals[0][1].isoformat() == "2024-03-10T23:59:59+00:00"
    assert collection.ext.cube.dimensions["x"].step == 0.25
    assert collection.ext.cube.variables["precip"].unit == "mm"
    asset = collection.assets["zarr"]
    xr.testing.assert_identical(xr.open_dataset(asset.href, **asset.extra_fields["xarray:open_kwargs"]), stored())
    xr.testing.assert_identical(xr.open_zarr(f"{url}/zarr/rain"), stored())


def test_openeo_runs_graphs(url):
    connection = openeo.connect(url)
    assert connection.list_collection_ids() == ["rain"]
    assert {"wet_days", "load_collection"} <= {process["id"] for process in connection.list_processes()}
    box = {"west": 33.5, "south": -15.5, "east": 34.5, "north": -14}
    cube = connection.load_collection("rain", box, ["2024-01-01", "2024-03-01"], bands=["precip"])
    rain = stored().precip.sel(time=slice("2024-01", "2024-02"), x=slice(33.5, 34.5), y=slice(-15.5, -14))

    cube.aggregate_temporal_period("month", "sum").download("months.nc")
    xr.testing.assert_allclose(xr.open_dataset("months.nc").precip, rain.resample(time="MS").sum())
    cube.aggregate_temporal_period("week", "mean").download("weeks.nc")
    weeks = rain.resample(time="W-MON", closed="left", label="left").mean().isel(time=slice(0, 8))
    xr.testing.assert_allclose(xr.open_dataset("weeks.nc").precip, weeks)
    np.testing.assert_allclose(cube.max_time().execute()["precip"]["values"], rain.max("time"), rtol=1e-6)

    assert list(cube.band("precip").execute()) == ["precip"]

    districts = json.loads(Path("districts.geojson").read_text())
    totals = connection.load_collection("rain").aggregate_spatial(districts, "max").execute()["precip"]
    assert totals["coords"]["geometry"] == [feature["id"] for feature in districts["features"]]
    assert connection.datacube_from_process("wet_days", dataset_id="rain", threshold=0).execute()["wet"] == 70
    with pytest.raises(openeo.rest.OpenEoApiError, match="NoDataAvailable"):
        connection.load_collection("rain", temporal_extent=["2030-01-01", "2031-01-01"]).execute()


def test_schemathesis_finds_no_server_error(url):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    # Left to itself it would never guess an id that exists.
    for known in ["", "rain", "resample"]:
        Path("schemathesis.toml").write_text(f'[parameters]\n"path.id" = "{known}"\n' if known else "")
        words = ["schemathesis", "run", f"{url}/openapi.json", "--checks", checks, "--seed", "1", "-n", "15"]
        done = subprocess.run([*words, "--phases", "examples,coverage,fuzzing"], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-6000:]


def test_clients_send_the_token(guarded_url):
    with pytest.raises(openeo.rest.OpenEoApiError, match="401"):
        openeo.connect(guarded_url).list_collection_ids()
    assert openeo.connect(guarded_url).authenticate_bearer_token(TOKEN).list_collection_ids() == ["rain"]
    options = {"headers": {"Authorization": f"Bearer {TOKEN}"}}
    xr.testing.assert_identical(xr.open_zarr(f"{guarded_url}/zarr/rain", storage_options=options), stored())


def test_a_page_of_another_origin_starts_nothing(url):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        (port,) = free_ports(1)
        Path("elsewhere.html").write_text(f'<form method="post" action="{url}/sync/rain"><button>Go</button></form>')
        with running([sys.executable, "-m", "http.server", "-b", "127.0.0.1", port], BARE, Path("web.log").resolve()):
            wait_for(lambda: listens(port))
            page.goto(f"http://127.0.0.1:{port}/elsewhere.html")
            page.click("button")
            expect(page.locator("body")).to_contain_text("a page from another origin")
    assert stored().sizes["time"] == 70
