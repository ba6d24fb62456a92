"""Labels against scipy, and a catalogue against plain numpy.

RHAIN_REAL_FILES names a folder with era5_wind100_2015.nc and stageiv_florence_2018.nc.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import shapely
import xarray as xr
import yaml
from conftest import evaluate, rhain
from playwright.sync_api import expect, sync_playwright
from scipy import ndimage

RADIUS = 6371.0
LAT, LON = np.arange(-88.0, 89, 4), np.arange(0.0, 360, 5)
TIMES = pd.date_range("2020-01-01", periods=48, freq="3h")
AREAS = np.diff(np.sin(np.radians(np.arange(-90, 91, 4))))[:, None] * np.full(72, np.radians(5) * RADIUS**2)
POINTS = np.stack(
    np.broadcast_arrays(
        np.cos(np.radians(LAT))[:, None] * np.cos(np.radians(LON)),
        np.cos(np.radians(LAT))[:, None] * np.sin(np.radians(LON)),
        np.sin(np.radians(LAT))[:, None],
    ),
    -1,
)


def labelled(code, options="#{}"):
    evaluate(f'label({code}, {options}).to_netcdf("labels.nc")')
    return xr.load_dataarray("labels.nc").values


def across_seam(mask):
    """scipy's labels, joined where the first and last column meet, and numbered again by first appearance."""
    labels, count = ndimage.label(mask)
    root = np.arange(count + 1)
    for a, b in zip(labels[..., 0].ravel(), labels[..., -1].ravel(), strict=True):
        if a and b:
            root[root == max(root[a], root[b])] = min(root[a], root[b])
    return np.unique(root, return_inverse=True)[1][labels]


@pytest.mark.parametrize("share", [0.05, 0.3, 0.6])
def test_label_agrees_with_scipy_on_random_fields(share):
    mask = np.random.default_rng(1).random((48, 45, 72)) < share
    for name, lon in {"regional": LON / 2, "global": LON}.items():
        field = xr.DataArray(mask.astype("i1"), {"time": TIMES, "lat": LAT, "lon": lon}, name="m")
        field.to_netcdf(f"{name}.nc", encoding={"m": {"chunksizes": (7, 20, 30)}})
    np.testing.assert_array_equal(labelled('open("regional.nc").m > 0'), ndimage.label(mask)[0])
    np.testing.assert_array_equal(labelled('open("global.nc").m > 0'), across_seam(mask))
    diagonal = ndimage.generate_binary_structure(3, 1)
    diagonal[1] = True
    found = labelled('open("regional.nc").m', "#{diagonal: true}")
    np.testing.assert_array_equal(found, ndimage.label(mask, diagonal)[0])


@pytest.mark.skipif("RHAIN_REAL_FILES" not in os.environ, reason="the public files are kept outside the project")
@pytest.mark.parametrize("name", ["era5_wind100_2015.nc", "stageiv_florence_2018.nc"])
@pytest.mark.parametrize("q", [0.6, 0.9, 0.99])
def test_label_agrees_with_scipy_on_real_files(name, q):
    path = Path(os.environ["RHAIN_REAL_FILES"], name)
    (field,) = xr.load_dataset(path).data_vars.values()
    limit = float(np.float32(field.quantile(q)))
    expected, count = ndimage.label(field.values > limit)
    assert count > 1
    np.testing.assert_array_equal(labelled(f'open("{path}")["{field.name}"] > {limit}'), expected)


def test_a_filter_sees_the_shape_of_an_object():
    # A bar of 2,000 by 400 km across the antimeridian, pointing 60 degrees east of north.
    lat, lon = np.arange(-20, 20.1, 0.25), np.arange(-180, 180, 0.25)
    north, east = np.radians(lat)[:, None] * RADIUS, np.radians(lon % 360 - 180) * RADIUS
    along, across = east * np.sin(np.pi / 3) + north / 2, east / 2 - north * np.sin(np.pi / 3)
    xr.DataArray((abs(along) < 1000) & (abs(across) < 200), {"lat": lat, "lon": lon}, name="m").to_netcdf("bar.nc")
    (seen,) = evaluate('let all = []; label(open("bar.nc").m, #{filter: |it| { all.push(it); true }}); all')
    expected = {"area_km2": 8e5, "length_km": 2000, "width_km": 400, "orientation": 60}
    assert {key: seen[key] for key in expected} == pytest.approx(expected, rel=0.02)
    assert (seen["lat"], abs(seen["lon"])) == pytest.approx((0, 180), abs=1e-6)


@pytest.fixture
def world():
    """Writes six days of granules and two statics. Gives the fields at the events' steps, and the events' masks."""
    rng = np.random.default_rng(5)
    wind = ndimage.gaussian_filter(rng.standard_normal((48, 45, 72)), (2, 2, 2), mode=("nearest", "nearest", "wrap"))
    wind = (wind / wind.std()).astype("f4")
    wind[-8:] = 0
    rain, grid = rng.random((144, 45, 72)).astype("f4"), {"lat": LAT, "lon": LON}
    hours = pd.date_range("2020-01-01T00:30", periods=144, freq="h")
    for name, field in {"wind": (wind, TIMES), "rain": (rain, hours)}.items():
        whole = xr.DataArray(field[0], {"time": field[1], **grid}, name=name)
        for day, part in whole.groupby("time.day"):
            part.to_netcdf(f"{name}.202001{day:02d}.nc")
    land, regions = np.broadcast_to(abs(LAT[:, None]) > 60, (45, 72)), np.broadcast_to(LON // 120, (45, 72))
    xr.DataArray(land.astype("i1"), grid, name="land").to_netcdf("land.nc")
    names = {"flag_values": [0, 1, 2], "flag_meanings": "a b c"}
    xr.DataArray(regions, grid, name="region", attrs=names).to_netcdf("regions.nc")
    labels = across_seam(wind > 2)
    masks = [labels == number for number in range(1, labels.max() + 1)]
    return {"wind": wind, "rain": rain.reshape(48, 3, 45, 72).sum(1, "f8"), "land": land, "regions": regions}, masks


FACTS = "start end duration_hours peak_area_km2 mean_area_km2 centroid_lat centroid_lon track_length_km extreme_lat"
CONFIG = yaml.safe_load("""
data_source:
  collections:
    wind: {uris: "wind.{time:%Y%m%d}.nc"}
    rain: {uris: rain.*.nc, time_offset: -30min, resample: {freq: 3h}}
  static_data: {ais_mask: land.nc, regions: regions.nc, cell_areas: auto}
events:
  detect: {collection: wind, expression: wind > 2}
aggregation:
  defaults: {collection: rain, variable: rain, mask: full, spatial_func: weighted_sum, temporal_reducer: sum}
  variables:
    landfall: landfall_time
    region: {describe: region, static: regions}
    total: {}
    ahead: {footprint: {after: 24h}}
    around: {footprint: {distance_km: 900}}
    mean: {spatial_func: mean, temporal_reducer: mean}
    q: {spatial_func: quantile, temporal_reducer: quantile, params: {q: 0.9, temporal_q: 0.25}}
    peak_at: {collection: wind, variable: wind, spatial_func: max, temporal_reducer: time_of_peak}
    run_of_wind: {collection: wind, variable: wind, spatial_func: max, temporal_reducer: integral}
""")
CONFIG["aggregation"]["variables"] |= {name: name for name in FACTS.split()}


def expected_row(mask, fields):
    steps = np.flatnonzero(mask.any((1, 2)))
    areas, centres = (mask * AREAS).sum((1, 2))[steps], np.einsum("tyx,yx,yxk->tk", mask, AREAS, POINTS)[steps]
    x, y, z = centres.sum(0)
    units = centres / np.linalg.norm(centres, axis=1, keepdims=True)
    ahead = np.any([np.roll(mask, shift, 0) for shift in range(9)], 0)
    around = [(POINTS @ POINTS[step].T >= np.cos(900 / RADIUS)).any(-1) for step in mask]
    peaks, ashore = [fields["wind"][t][mask[t]].max() for t in steps], (mask & fields["land"]).any((1, 2))
    latitudes = LAT[mask.any((0, 2))]
    return {
        "timesteps_processed": len(steps),
        "start": TIMES[steps[0]],
        "end": TIMES[steps[-1]],
        "duration_hours": 3 * len(steps),
        "peak_area_km2": areas.max(),
        "mean_area_km2": areas.mean(),
        "centroid_lat": np.degrees(np.arctan2(z, np.hypot(x, y))),
        "centroid_lon": np.degrees(np.arctan2(y, x)),
        "track_length_km": RADIUS * 2 * np.arcsin(np.linalg.norm(np.diff(units, axis=0), axis=1) / 2).sum(),
        "extreme_lat": latitudes[abs(latitudes).argmax()],
        "landfall": TIMES[ashore.argmax()] if ashore.any() else pd.NaT,
        "region": "abc"[np.argmax([(mask * AREAS * (fields["regions"] == n)).sum() for n in range(3)])],
        "total": 1e6 * (mask * AREAS * fields["rain"]).sum(),
        "ahead": 1e6 * (ahead * AREAS * fields["rain"]).sum(),
        "around": 1e6 * (around * AREAS * fields["rain"]).sum(),
        "mean": np.mean([fields["rain"][t][mask[t]].mean() for t in steps]),
        "q": np.quantile([np.quantile(fields["rain"][t][mask[t]], 0.9) for t in steps], 0.25),
        "peak_at": TIMES[steps[np.argmax(peaks)]],
        "run_of_wind": 10800 * np.sum(peaks, dtype="f8"),
    }


def run(config, *flags, **options):
    Path("pipeline.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return rhain("run", "pipeline.yaml", *flags, **options)


def test_a_catalogue_agrees_with_numpy(world):
    fields, masks = world
    assert sum(mask[..., 0].any() and mask[..., -1].any() for mask in masks) > 0
    run(CONFIG, "-o", "t.parquet", "--series", "s.parquet", "--tracks", "t.geojson")
    table, expected = pd.read_parquet("t.parquet"), pd.DataFrame(expected_row(mask, fields) for mask in masks)
    expected = expected.astype({"landfall": "M8[us]"})
    pd.testing.assert_frame_equal(table[list(expected)], expected, check_dtype=False, rtol=1e-5, atol=1e-6)
    types = pq.read_schema("t.parquet")
    assert [str(types.field(name).type) for name in ["landfall", "region"]] == ["timestamp[us]", "string"]

    by_event = pd.read_parquet("s.parquet").groupby("event_key", sort=False)
    np.testing.assert_allclose(by_event[["total", "ahead"]].sum(), table[["total", "ahead"]])
    np.testing.assert_array_equal(by_event.size(), table.timesteps_processed + 8)
    features = json.loads(Path("t.geojson").read_text())["features"]
    assert [feature["id"] for feature in features] == list(table.event_key)
    lines = shapely.get_parts([shapely.geometry.shape(feature["geometry"]) for feature in features])
    assert max(abs(np.diff(shapely.get_coordinates(line)[:, 0])).max(initial=0) for line in lines) <= 180


def test_saved_masks_labels_and_a_cluster_give_the_same_table(world, slurm):
    run(CONFIG, "-o", "found.csv", "--save-events", "saved", "--series", "here.csv")
    found = Path("found.csv").read_text()
    assert run(CONFIG, "--events", "saved/events.json").stdout == found
    by_masks = run(CONFIG | {"events": {"masks": "saved/masks/*.nc"}}).stdout
    assert sorted(by_masks.splitlines()) == sorted(found.splitlines())
    evaluate('(7 * label(open("wind.*.nc").wind > 2)).to_netcdf("labels.nc")')
    by_labels = [line.split(",", 1) for line in run(CONFIG | {"events": {"labels": "labels.nc"}}).stdout.splitlines()]
    assert [rest for _, rest in by_labels] == [line.split(",", 1)[1] for line in found.splitlines()]
    assert [key for key, _ in by_labels[1:3]] == ["7", "14"]
    cluster = CONFIG | {"slurm": {"partition": "short", "memory": "500MB", "cpus": 1, "events_per_unit": 20}}
    run(cluster, "--backend", "slurm", "-o", "sent.csv", "--series", "there.csv", env=slurm)
    assert (Path("sent.csv").read_text(), Path("there.csv").read_text()) == (found, Path("here.csv").read_text())


def test_chromium_shows_the_report(world):
    markup = "</script><img src=x onerror=alert(1)>"
    config = json.loads(json.dumps(CONFIG).replace('"total"', json.dumps(markup)))
    run(config, "-o", "t.csv", "--report", "report.html")
    table = pd.read_csv("t.csv")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        failures, requests = [], []
        page.on("pageerror", lambda error: failures.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path("report.html").resolve().as_uri())
        expect(page.locator("#summary")).to_have_text(f"{len(table)} events")
        for _ in range(2):
            page.locator("th", has_text=markup).get_by_role("button").click()
        largest = table.event_key[table[markup].idxmax()]
        expect(page.locator("tbody td").first).to_have_text(largest)
        page.locator("tbody tr").first.click()
        expect(page.locator("#event h2")).to_have_text(largest)
        expect(page.locator("#series figure").first).to_contain_text(markup)
        colours = (
            "it => new Set(new Uint32Array(it.getContext('2d').getImageData(0, 0, it.width, 200).data.buffer)).size"
        )
        assert min(page.locator(name).evaluate(colours) for name in ["#map", "#footprint"]) > 20
        assert (failures, len(requests), page.locator("img").count()) == ([], 1, 0)
