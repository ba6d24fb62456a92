"""The operator's page, in Chromium, by mouse and keyboard, against slow and failing requests too."""

import json
import os
import re
import shutil
import zipfile
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import requests
import xarray as xr
from conftest import free_ports, rhain, wait_for
from instances import (
    DHIS2_ENV,
    SHAPES,
    TOKEN,
    Dhis2,
    connections,
    days,
    districts,
    fetched,
    instance,
    offer,
    random_field,
    served,
    stored,
    template,
    write,
)
from playwright.sync_api import expect, sync_playwright
from web import serving

MARKUP = "Rain <img src=x onerror=\"document.title='ran'\"> & <b>more</b>"
RAIN = random_field(days("2024-01-01", "2024-03-10"))
RAIN[10] = 0
RAIN[:, 0, 0] = np.nan
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda it: re.match(r"(blob:)?http://127\.0\.0\.1:|data:", it.url) or faults.append(it.url))
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def url():
    instance(permissions={"read": ["source", "go"]})
    fetched("rain", RAIN, name=MARKUP)
    fetched("heat", random_field(days("2023-01-01", "2023-01-05"), units="degC") + 20)
    districts()
    rhain("districts", "add", "areas", "districts.geojson")
    write(
        "plugins/own.rhai",
        'fn wait(args, ctx) { ctx.progress(1, 4, "waiting"); while !exists("go") {} }\nfn sum(args) { args.a + 1 }',
    )
    entry = {"title": "Wait", "jobControlOptions": ["async-execute"], "execution": {"function": "own.wait"}}
    adder = {"id": "add", "title": "Add one", "execution": {"function": "own.sum"}, "parameters": {"a": 0}}
    write("plugins/processes/own.yaml", [entry | {"id": "wait"}, adder])
    with served() as url:
        yield url


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def downloaded(page, name):
    with page.expect_download() as download:
        button(page, name).first.click()
    return download.value.path()


def after_refreshes(page):
    for _ in range(2):
        page.wait_for_event("requestfinished", lambda request: "/overview" in request.url)


def first_cell(page, x=1):
    return page.evaluate("x => [...document.querySelector('canvas').getContext('2d').getImageData(x, 0, 1, 1).data]", x)


def test_an_operator_takes_an_empty_instance_to_dhis2(page, tmp_path):
    geopandas.GeoDataFrame({"uid": list(SHAPES)}, geometry=list(SHAPES.values()), crs=4326).to_crs(32736).to_file(
        "a.shp"
    )
    with zipfile.ZipFile("a.zip", "w") as archive:
        for suffix in ["shp", "shx", "dbf", "prj"]:
            archive.write(f"a.{suffix}")
    with serving(tmp_path, Dhis2) as dhis2:
        instance(dhis2_connections=connections(dhis2))
        template("rain")
        offer("rain", RAIN)
        with served(env=DHIS2_ENV) as url:
            page.goto(f"{url}/ui/")
            page.get_by_role("link", name="Rain", exact=True).click()
            page.get_by_label("From").fill("2024-13")
            page.keyboard.press("Enter")
            expect(page.get_by_role("alert")).to_contain_text("2024-13")
            page.get_by_label("From").fill("2024-01")
            page.keyboard.press("Tab")
            page.keyboard.type("2024-01\n")
            expect(page.locator("main")).to_contain_text("Wrote 31 periods")
            button(page, "Preview").click()
            expect(page.locator("main")).to_contain_text("New: 2024-02-01 to 2024-03-10")
            button(page, "Sync now").click()
            expect(page.locator("dl")).to_contain_text("2024-03-10 (70 days)")
            np.testing.assert_array_equal(
                xr.load_dataset(downloaded(page, "Download NetCDF"), engine="netcdf4").rain, RAIN
            )

            page.get_by_role("link", name="Districts").click()
            page.get_by_label("Name of the set").first.fill("mine")
            page.get_by_label("File").set_input_files("a.zip")
            button(page, "Upload").click()
            expect(page.get_by_role("alert")).to_contain_text("properties: uid")
            page.get_by_label("Column of ids").fill("uid")
            button(page, "Upload").click()
            expect(page.locator("tbody")).to_contain_text("a.zip")
            page.get_by_label("Name of the set").last.fill("official")
            page.get_by_label("Level").fill("2")
            page.keyboard.press("Enter")
            expect(page.locator("main")).to_contain_text("Lakeside")

            page.get_by_role("link", name="Export").click()
            page.get_by_label("Districts").select_option("official")
            page.get_by_label("One value for each").select_option("month")
            button(page, "Export").click()
            table = pd.read_csv(downloaded(page, "Download the file"))
            east = RAIN.sel(time="2024-01", x=slice(34, 35)).sum("time")
            assert table.rain[1] == pytest.approx(east.weighted(np.cos(np.radians(east.y))).mean())
            expect(page.locator("main")).to_contain_text("202403 (10 of 31)")
            page.get_by_label("Result").select_option("send_to_dhis2")
            page.get_by_label("Data element").fill("BXgDHhPdFVU")
            page.keyboard.press("Enter")
            expect(page.locator("main")).to_contain_text("In a dry run, which stores nothing, DHIS2 imported 4")
            assert not Path("values.json").exists()
            button(page, "Send to DHIS2").click()
            assert (
                len(json.loads(wait_for(lambda: Path("values.json").exists() and Path("values.json").read_text()))) == 4
            )

            page.goto(f"{url}/ui#/datasets/rain")
            button(page, "Unpublish").click()
            expect(button(page, "Publish")).to_be_visible()
            assert requests.get(f"{url}/datasets/rain/map/cells").status_code == 404
            page.get_by_text("Remove its data").click()
            page.get_by_label("This cannot be undone").fill("rian")
            page.keyboard.press("Enter")
            expect(page.get_by_role("alert")).to_contain_text("Nothing was removed")
            page.get_by_label("This cannot be undone").fill("rain")
            page.keyboard.press("Enter")
            expect(page.locator("main")).to_contain_text("Removed its data")
            assert not Path("data/rain.zarr").exists()


def test_signing_in_and_out(page):
    instance()
    with served(env={"RHAIN_TOKEN": TOKEN}) as url:
        page.goto(f"{url}/ui#/setup")
        page.get_by_label("Token").fill("wrong")
        with page.expect_response("**/districts") as refusal:
            page.keyboard.press("Enter")
        assert refusal.value.headers["www-authenticate"] == "Bearer"
        expect(page.get_by_role("alert")).to_contain_text("not this server's token")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="Setup")).to_be_visible()
        page.reload()
        button(page, "Look for mistakes").click()
        expect(page.locator("main")).to_contain_text("No mistakes")
        button(page, "Sign out").click()
        page.reload()
        expect(page.get_by_label("Token")).to_be_visible()
        expect(page.get_by_role("navigation")).to_have_count(0)


def test_gaps_damage_and_the_command_lines_failures_show(page, url):
    months = pd.date_range("2023-01", "2023-12", freq="MS")
    fetched("holed", random_field(months[[0, 1, 10, 11]]), "monthly")
    write("source/rain.nc", "not NetCDF")
    rhain("datasets", "sync", "rain", code=1)
    Path("data/heat.zarr/heat/zarr.json").write_text("{")
    page.goto(f"{url}/ui")

    def row(id):
        return page.locator("tr", has=page.get_by_text(id, exact=True)).first

    expect(row("holed")).to_contain_text("8 months missing")
    expect(row("heat")).to_contain_text("Cannot be read")
    expect(row("rain")).to_contain_text("Last sync failed")
    expect(row("rain")).to_contain_text(MARKUP)
    expect(row("rain").locator("time")).to_contain_text(str(pd.Timestamp.now().year))
    assert (page.title(), page.locator("main img, main b").count()) == ("Test service", 0)
    page.get_by_role("link", name="Activity").click()
    expect(page.locator("tbody tr").first).to_contain_text(re.compile("From the command line.*Failed.*rain.nc"))


def test_damage_that_a_check_finds_stays_in_sight(page, url):
    next(path for path in Path("data/rain.zarr/rain/c").rglob("*") if path.is_file()).write_bytes(b"lost")
    page.goto(f"{url}/ui#/datasets/rain")
    button(page, "Check for damage").click()
    expect(page.locator(".heading")).to_contain_text("Damaged")
    rhain("datasets", "sync", "rain")
    after_refreshes(page)
    expect(page.locator(".heading")).to_contain_text("Damaged")


def test_the_map(page, url):
    page.goto(f"{url}/ui#/datasets/rain")
    caption, map = page.locator("figcaption"), page.locator(".map")
    expect(caption).to_contain_text("2024-03-10")
    expect(page.locator(".district")).to_have_count(2)
    assert all(page.locator(f".{kind}").get_attribute("d") for kind in ["border", "shore"])
    box, scale = map.bounding_box(), page.locator(".ticks").inner_text()
    assert box["width"] / box["height"] == pytest.approx(np.cos(np.radians(15)), abs=0.005)
    map.hover(position={"x": box["width"] * 0.95, "y": box["height"] * 0.05})
    expect(caption).to_contain_text(f"{RAIN[-1, -1, -1].item():.4g} mm at 14.125°S, 34.875°E, in East")
    map.focus()
    for key in ["ArrowLeft"] * 9 + ["ArrowDown"] * 9:
        page.keyboard.press(key)
    expect(caption).to_contain_text("No value at 15.875°S, 33.125°E")

    period = page.get_by_label("Period", exact=True)
    period.fill("2024-01-11")
    period.press("Enter")
    expect(caption).to_contain_text("2024-01-11")
    assert (first_cell(page), page.locator(".ticks").inner_text()) == ([247, 251, 255, 255], scale)
    button(page, "Later").click()
    page.reload()
    expect(caption).to_contain_text("2024-01-12")
    period.fill("2024-02")
    period.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("more than one period")
    expect(map).to_have_count(0)
    assert requests.get(f"{url}/datasets/rain/map.png?period=2024-02").status_code == 400


def test_slow_and_failing_requests(page, url):
    page.goto(f"{url}/ui#/datasets/rain")
    expect(page.locator("canvas")).to_be_visible()
    held = []
    page.route("**/heat/map/cells*", lambda route: held.append(route))
    page.get_by_role("link", name="All datasets").click()
    page.get_by_role("link", name="Heat").click()
    after_refreshes(page)
    expect(page.locator("main")).to_contain_text("Loading the map")
    expect(page.locator("canvas")).to_have_count(0)
    held.pop().fulfill(status=502, content_type="text/html", body="<h1>Bad Gateway</h1>")
    after_refreshes(page)
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached through its proxy (status 502)")
    button(page, "Try again").click()
    after_refreshes(page)
    page.go_back()
    page.go_back()
    expect(page.locator("figcaption")).to_contain_text("2024-03-10")
    held.pop().continue_()
    after_refreshes(page)
    expect(page.locator("figcaption")).to_contain_text("2024-03-10")


def test_a_stopped_server_is_hard_to_miss(page):
    instance()
    (port,) = free_ports(1)
    with served(port=port) as url:
        page.goto(f"{url}/ui")
        expect(page.locator("main")).to_contain_text("No dataset has data yet")
    expect(page.locator(".offline")).to_contain_text("cannot be reached. What you see is from")
    with served(port=port):
        expect(page.locator(".offline")).to_have_count(0)


def test_refreshes_keep_typing_focus_and_clicks(page, url):
    waiting = requests.post(f"{url}/processes/wait/execution", json={}).json()["jobID"]
    graph = {"process": {"process_graph": {}}}
    assert all(requests.post(f"{url}/jobs", json=graph).status_code == 201 for _ in range(60))
    page.goto(f"{url}/ui#/datasets/rain")
    page.get_by_label("Period", exact=True).press_sequentially("2024-0")
    offer("rain", random_field(days("2024-01-01", "2024-03-20")))
    rhain("datasets", "sync", "rain")
    expect(page.locator("figcaption")).to_contain_text("2024-03-20")
    expect(page.get_by_label("Period", exact=True)).to_be_focused()
    expect(page.get_by_label("Period", exact=True)).to_have_value("2024-0")

    page.get_by_role("link", name="Activity").click()
    expect(page.locator("tbody tr").first.locator("progress")).to_have_js_property("value", 25)
    button(page, "Cancel").hover()
    page.mouse.down()
    requests.post(f"{url}/jobs", json=graph)
    after_refreshes(page)
    page.mouse.up()
    wait_for(lambda: requests.get(f"{url}/internal/jobs/{waiting}").json()["status"] == "cancelled")


def test_a_process_gets_a_form(page, url):
    page.goto(f"{url}/ui#/processes")
    page.get_by_label("Source dataset").select_option("rain")
    for label, text in [("Frequency", "MS"), ("Method", "sum"), ("Start", "2024")]:
        page.get_by_label(re.compile(f"^{label}")).fill(text)
    button(page, "Run").click()
    expect(page.get_by_role("link", name="rain_ms_sum")).to_be_visible()
    assert stored("rain_ms_sum").sizes["time"] == 2
    page.get_by_label("Process").select_option("add")
    page.get_by_label("A", exact=True).fill("41")
    page.keyboard.press("Enter")
    expect(page.locator("pre")).to_have_text("42")


def test_a_read_only_instance_exports_and_offers_no_change(page):
    instance(read_only=True)
    fetched("rain", RAIN)
    districts()
    rhain("districts", "add", "areas", "districts.geojson")
    with served() as url:
        page.goto(f"{url}/ui#/datasets/rain")
        expect(button(page, "Download NetCDF")).to_be_visible()
        expect(button(page, "Sync now")).to_have_count(0)
        page.get_by_role("link", name="Export by district").click()
        button(page, "Export").click()
        assert len(pd.read_csv(downloaded(page, "Download the file"))) == 140


@pytest.mark.parametrize("width", [390, 1280])
def test_no_view_is_wider_than_the_screen(page, url, width):
    page.set_viewport_size({"width": width, "height": 800})
    for view in ["datasets", "datasets/rain", "export", "districts", "processes", "jobs", "setup"]:
        page.goto(f"{url}/ui#/{view}")
        expect(page.locator("main h2").first).to_be_visible()
        expect(page.locator(".waiting")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        if folder := os.environ.get("RHAIN_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{width}-{view.replace('/', '-')}.png", full_page=True)
