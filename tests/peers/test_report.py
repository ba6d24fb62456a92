"""A report of 10,000 events, driven in Chromium by mouse, keyboard and touch."""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catalogues import attribute, run, save, write_config
from playwright.sync_api import expect, sync_playwright

COUNT = 10_000
TIMES = pd.date_range("2020-01-01", periods=6, freq="6h")
LAT, LON = np.arange(-60.0, 61, 2), np.arange(0.0, 360, 2)
MARKUP = "<img src=x onerror=alert(1)>"
# Far from the crowd: one long leg, and a short track whose points are nearer to the middle of that leg.
APART = {"long": [(-40, -30), (-40, 30)], MARKUP: [(-36, -2), (-36, 2)]}
# Rounded to five digits first, it would then round up.
NEARLY_HALF = 1118.4996


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    random = np.random.default_rng(1)
    starts = random.uniform([0, -180], [50, 180], (COUNT - len(APART), 2))
    tracks = {f"storm{nth:05}": [start, start + random.uniform(-3, 3, 2)] for nth, start in enumerate(starts)} | APART
    rows = [
        f"{key},{TIMES[1 + nth]},{lat},{lon}\n" for key, track in tracks.items() for nth, (lat, lon) in enumerate(track)
    ]
    wind = random.uniform(0, 1000, (len(TIMES), len(LAT), len(LON)))
    wind[:, LAT < -20] = 7
    wind[2, LAT < -20] = NEARLY_HALF
    columns = {
        "peak_wind": attribute("wind"),
        "wind_sum_with_a_day_after": attribute("wind", "max", "sum", footprint={"after": "12h"}),
        "endless": attribute("endless"),
        "start": "start",
        "end": "end",
        "hours": "duration_hours",
        "peak_area_km2": "peak_area_km2",
        "centroid_latitude": "centroid_lat",
        "track_length_km": "track_length_km",
    }
    with contextlib.chdir(tmp_path_factory.mktemp("report")):
        Path("tracks.csv").write_text("id,time,lat,lon\n" + "".join(rows))
        save("c.nc", TIMES, LAT, LON, wind=(wind, "m s-1"), endless=np.where(wind == NEARLY_HALF, np.inf, 1))
        write_config({"tracks": {"uris": "tracks.csv", "collection": "c", "radius_km": 200}}, columns)
        run("-o", "table.csv", "--report", "report.html")
        return Path("report.html").resolve()


@pytest.fixture(scope="module")
def table(report):
    return pd.read_csv(report.with_name("table.csv"), index_col="event_key")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@contextlib.contextmanager
def opened(browser, report, width, **options):
    page = browser.new_page(viewport={"width": width, "height": 800}, **options)
    failures = []
    page.on("pageerror", lambda error: failures.append(error))
    page.goto(report.as_uri())
    expect(page.locator("#summary")).to_have_text("10,000 events")
    yield page
    assert (failures, page.locator("img").count()) == ([], 0)
    page.close()


@pytest.fixture
def page(browser, report):
    with opened(browser, report, 1280) as page:
        yield page


def chosen(page):
    return page.locator("#event h2")


def first_key(page):
    return page.locator("tbody td").first


def show(page, key, lat=-40, lon=0, zoom=4):
    """Chooses an event, and puts a place in the middle of the map. Gives that middle's pixel."""
    page.evaluate("it => location.hash = new URLSearchParams(it)", {"event": key, "map": f"{lat}_{lon}_{zoom}"})
    expect(chosen(page)).to_have_text(key)
    box = page.locator("#map").bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def camera(page):
    page.wait_for_timeout(300)
    return [float(it) for it in page.evaluate("new URLSearchParams(location.hash.slice(1)).get('map')").split("_")]


def test_the_keyboard_reaches_every_row_and_other_keys_keep_their_meaning(page, table):
    page.evaluate("addEventListener('keydown', it => window.wasCancelled = it.defaultPrevented)")
    page.locator("thead button").last.focus()
    page.keyboard.press("Tab")
    for key, place in ("ArrowDown", 1), ("ArrowDown", 2), ("ArrowUp", 1), ("End", COUNT - 1), ("ArrowUp", COUNT - 2):
        page.keyboard.press(key)
        expect(chosen(page)).to_have_text(table.index[place])
        expect(page.locator("tr:focus td").first).to_have_text(table.index[place])
        expect(page.locator("tr:focus td").first).to_be_in_viewport(ratio=0.9)
    for key in "Control+c", "Control+End", "a":
        page.keyboard.press(key)
        assert page.evaluate("wasCancelled") is False
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.closest('#event') !== null")
    assert page.locator("tbody tr").count() < 100


def test_search_and_filters_narrow_the_table_and_the_map(page, table):
    search, summary = page.locator("#search"), page.locator("#summary")
    search.fill("STORM0999")
    expect(summary).to_have_text("8 of 10,000 events")
    search.fill("storm peak_wind > 990 centroid_latitude<=20 start=2020-01")
    kept = table[(table.peak_wind > 990) & (table.centroid_latitude <= 20) & table.index.str.startswith("storm")]
    expect(summary).to_have_text(f"{len(kept)} of 10,000 events")
    expect(first_key(page)).to_have_text(kept.index[0])
    search.fill("gust > 3")
    expect(summary).to_have_text("There is no column “gust”.")
    middle = show(page, "storm00000")
    search.fill("storm")
    page.mouse.click(*middle)
    expect(chosen(page)).to_have_text("storm00000")


def test_a_click_picks_the_line_under_it_and_nothing_from_afar(page):
    x, y = show(page, "storm00000")
    page.mouse.click(x, y + 60)
    expect(chosen(page)).to_have_text("storm00000")
    page.mouse.click(x, y - 3)
    expect(chosen(page)).to_have_text("long")
    expect(page.locator("tr[aria-current=true] td").first).to_have_text("long")
    expect(page.locator("tr[aria-current=true] td").first).to_be_in_viewport(ratio=0.9)
    page.mouse.click(*show(page, "long", lat=-36))
    expect(chosen(page)).to_have_text(MARKUP)


def test_the_map_zooms_and_moves(page):
    x, y = show(page, "long", zoom=2)
    page.mouse.move(x, y)
    page.mouse.wheel(0, -300)
    np.testing.assert_allclose(camera(page), [-40, 0, 4], atol=0.2)
    page.mouse.down()
    page.mouse.move(x - 100, y, steps=3)
    page.mouse.up()
    dragged = camera(page)[1]
    assert 10 < dragged < 20
    page.keyboard.press("+")
    page.keyboard.press("ArrowLeft")
    assert camera(page)[2] == 8
    assert 0 < camera(page)[1] < dragged
    page.get_by_role("button", name="Zoom out").click()
    assert camera(page)[2] == 4
    page.get_by_role("button", name="Show all").click()
    page.wait_for_function("!location.hash.includes('map=')")


def test_the_panel_agrees_with_the_table_and_its_charts_can_be_read(page):
    show(page, "long")
    expect(page.locator("#period")).to_contain_text("2020-01-01 06:00 to 2020-01-01 12:00")
    expect(page.locator("dd").nth(1)).to_have_text("1118 m s-1")
    for cell, shown in (2, "1118"), (4, "inf"):
        expect(page.locator("tr[aria-current=true] td").nth(cell)).to_have_text(shown)
    figure = page.locator("#series figure").nth(1)
    expect(figure.locator("b")).to_have_text("max of wind (m s-1)")
    expect(figure.locator("text")).to_have_text(["7", "1118", "2020-01-01 06:00", "2020-01-02 00:00"])
    chart = figure.locator("svg")
    chart.hover(position={"x": chart.bounding_box()["width"] - 3, "y": 30})
    expect(figure.locator("output")).to_have_text("2020-01-02 00:00: 7 m s-1")
    chart.press("ArrowLeft")
    chart.press("ArrowLeft")
    expect(figure.locator("output")).to_have_text("2020-01-01 12:00: 1118 m s-1")
    page.get_by_text("Made by rhain").click()
    expect(page.locator("#provenance pre")).to_contain_text('"radius_km": 200')


def test_sorting_starts_at_the_top_and_a_reload_keeps_the_view(page, table):
    expect(page.locator("th").last).to_be_in_viewport(ratio=0.99)
    page.locator("#search").fill("storm")
    page.locator("tbody tr").first.hover()
    page.mouse.wheel(0, 50_000)
    expect(first_key(page)).not_to_have_text("storm00000")
    for _ in range(2):
        page.locator("th", has_text="track_length_km").get_by_role("button").click()
    longest = table.track_length_km.drop(list(APART)).nlargest(3).index
    expect(first_key(page)).to_have_text(longest[0])
    expect(first_key(page)).to_be_in_viewport()
    page.locator("tbody tr").nth(2).click()
    page.get_by_role("button", name="Zoom in").click()
    before = camera(page)
    page.reload()
    expect(chosen(page)).to_have_text(longest[2])
    expect(first_key(page)).to_have_text(longest[0])
    expect(page.locator("#summary")).to_have_text("9,998 of 10,000 events")
    page.get_by_role("button", name="Zoom in").click()
    assert camera(page) == [*before[:2], 4]


def test_on_a_phone_the_key_stays_and_the_panel_opens_on_the_screen(browser, report):
    with opened(browser, report, 390, has_touch=True, is_mobile=True) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.locator("#list").evaluate("it => it.scrollLeft = it.scrollWidth")
        expect(first_key(page)).to_be_in_viewport(ratio=0.99)
        expect(page.locator("th").last).to_be_in_viewport(ratio=0.99)
        page.locator("tbody tr").nth(3).locator("td").last.tap()
        expect(chosen(page)).to_have_text("storm00003")
        expect(chosen(page)).to_be_in_viewport(ratio=1)
        page.get_by_role("button", name="Close").tap()
        expect(chosen(page)).to_be_hidden()
