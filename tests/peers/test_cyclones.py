"""Tracks of points: planted vortices, and tables as IBTrACS and TempestExtremes write them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from catalogues import attribute, directions, km_between, km_from, run, save, table, write_config
from conftest import rhain
from scipy import ndimage

TIMES = pd.date_range("2020-01-01", periods=12, freq="6h")
LAT, LON = np.arange(-90.0, 91, 2), np.arange(0.0, 360, 2)
PLACES = {"lat": "centroid_lat", "lon": "centroid_lon"}
TRACKER = {"collection": "c", "minimum": "p", "merge_km": 500, "max_range_km": 600, "radius_km": 500}
CLOSED = {"expression": "p", "rise": 2, "within_km": 800}


def vortices(*tracks, lat=LAT, lon=LON, width_km=400, depth=10):
    """Each track maps steps to places."""
    cells = np.zeros((len(TIMES), len(lat), len(lon)))
    for track in tracks:
        for step, place in track.items():
            cells[step] += depth * np.exp(-((km_from(place, lat, lon) / width_km) ** 2))
    return cells


def eastward(lat, lon, steps):
    return {step: (lat, lon + 2 * step) for step in steps}


def points(*flags):
    run("-o", "table.csv", "--series", "series.csv", *flags)
    series = pd.read_csv("series.csv", parse_dates=["time"])
    return [
        {TIMES.get_loc(row.time): (row.lat, row.lon) for row in track.itertuples()}
        for _, track in series.groupby("event_key", sort=False)
    ]


def tracked(**options):
    write_config({"cyclones": TRACKER | options}, PLACES)
    return points()


def assert_tracks(found, planted, within_km=1e-3):
    assert [list(track) for track in found] == [list(track) for track in planted]
    for ours, theirs in zip(found, planted, strict=True):
        assert max(km_between(directions(*ours[step]), directions(*theirs[step])) for step in ours) < within_km


ACROSS_SEAMS = [
    eastward(20, 170, range(12)),
    eastward(-30, 348, range(1, 12)),
    {step: (90 - abs(2 * step - 12), 40 if step < 6 else 220) for step in range(2, 11)},
    {step: (-90 + abs(2 * step - 14), 100 if step < 7 else 280) for step in range(3, 12)},
]
GRIDS = {
    "with the poles": (LAT, LON, 1e-3),
    "north first, from -180": (LAT[::-1], LON - 180, 1e-3),
    "the first column repeated": (LAT, np.arange(0.0, 361, 2), 1e-3),
    "without the poles": (np.arange(-89.0, 90, 2), LON + 1, 160),
}


@pytest.mark.parametrize("grid", GRIDS)
def test_vortices_are_tracked_across_the_date_line_and_the_poles(grid):
    lat, lon, within_km = GRIDS[grid]
    save("c.nc", TIMES, lat, lon, p=(1000 - vortices(*ACROSS_SEAMS, lat=lat, lon=lon)).astype("f4"))
    assert_tracks(tracked(contours=[CLOSED]), ACROSS_SEAMS, within_km)


def test_a_grid_with_a_place_for_each_cell_gives_the_same_tracks():
    planted = [eastward(20, 170, range(12))]
    lat, lon = np.arange(0.0, 41, 2), np.arange(150.0, 211, 2)
    north, east = np.meshgrid(lat, lon, indexing="ij")
    places = {
        "lat": (("j", "i"), north, {"units": "degrees_north"}),
        "lon": (("j", "i"), east, {"units": "degrees_east"}),
    }
    cells = 1000 - vortices(*planted, lat=lat, lon=lon)
    xr.Dataset({"p": (("time", "j", "i"), cells)}, {"time": TIMES, **places}).to_netcdf("c.nc")
    assert_tracks(tracked(contours=[CLOSED]), planted)
    run("--products", "products.nc")
    masks = [km_from(at, lat, lon) <= 500 for at in planted[0].values()]
    np.testing.assert_array_equal(xr.load_dataset("products.nc").frequency, np.mean(masks, 0))


def test_a_list_of_cells_in_any_order_gives_the_same_tracks_and_their_coverage():
    planted = [eastward(21, 171, range(12))]
    lat, lon = np.arange(1.0, 42, 2), np.arange(151.0, 212, 2)
    order = np.random.default_rng(4).permutation(lat.size * lon.size)
    north, east = (it.ravel()[order] for it in np.meshgrid(lat, lon, indexing="ij"))
    data = xr.Dataset(
        {
            "p": (("time", "cell"), 1000 - vortices(*planted, lat=lat, lon=lon).reshape(12, -1)[:, order]),
            "lat_bnds": (("cell", "corner"), north[:, None] + [-1, -1, 1, 1]),
            "lon_bnds": (("cell", "corner"), east[:, None] + [-1, 1, 1, -1]),
        },
        {
            "time": TIMES,
            "lat": ("cell", north, {"units": "degrees_north", "bounds": "lat_bnds"}),
            "lon": ("cell", east, {"units": "degrees_east", "bounds": "lon_bnds"}),
        },
    )
    data.to_netcdf("c.nc")
    share = {"share": {"share": "p", "collection": "c"}}
    write_config({"cyclones": TRACKER | {"contours": [CLOSED]}}, PLACES, products=share)
    assert_tracks(points("--products", "products.nc"), planted)
    masks = np.stack([km_between(directions(north, east), directions(*at)) <= 500 for at in planted[0].values()])
    found = xr.load_dataset("products.nc")
    np.testing.assert_array_equal(found.steps_covered, masks.sum(0))
    np.testing.assert_allclose(found.share, (data.p * masks).sum("time") / data.p.sum("time"))


def test_points_agree_with_a_search_of_every_cell_on_random_fields():
    lat, lon = np.arange(-40.0, 41, 2), np.arange(0.0, 101, 2)
    p = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=(12, len(lat), len(lon))), (0, 1.2, 1.2))
    save("c.nc", TIMES, lat, lon, p=p)
    found = tracked(merge_km=900, contours=[{"expression": "p", "rise": 0.15, "within_km": 800}])
    border = np.ones(p[0].shape, bool)
    border[1:-1, 1:-1] = False
    expected, counts = set(), np.zeros(3, int)
    for step, cells in enumerate(p):
        lows = (cells == ndimage.minimum_filter(cells, footprint=ndimage.generate_binary_structure(2, 1))) & ~border
        for row, column in np.argwhere(lows):
            km = km_from((lat[row], lon[column]), lat, lon)
            is_lowest = cells[row, column] == cells[lows & (km <= 900)].min()
            basins, _ = ndimage.label(cells - cells[row, column] < 0.15)
            basin = basins == basins[row, column]
            is_closed = km[ndimage.binary_dilation(basin)].max() <= 800 and not (basin & border).any()
            counts += 1, is_lowest, is_lowest and is_closed
            expected |= {(step, lat[row], lon[column])} if is_lowest and is_closed else set()
    assert counts[0] > counts[1] > counts[2] > 50
    assert {(step, round(at[0]), round(at[1])) for track in found for step, at in track.items()} == expected


def test_a_warm_core_may_lie_beside_the_low_and_hooks_see_values_near_it():
    warm, cold, calm = (eastward(lat, 100, range(6)) for lat in (-40, 0, 40))
    beside = {step: (lat + 2, lon) for step, (lat, lon) in warm.items()}
    thickness = vortices(beside, calm) - vortices(cold)
    save("c.nc", TIMES, LAT, LON, p=1000 - vortices(warm, cold, calm), z=thickness, wind=3 * vortices(beside, cold))
    core = {"expression": "z", "fall": 8, "within_km": 900}
    assert_tracks(tracked(contours=[core]), [calm])
    core |= {"offset_km": 250}
    assert_tracks(tracked(contours=[core]), [warm, calm])
    Path("hooks.rhai").write_text("""
        fn is_windy(point, params) { point.gust > params.least && point.value < 991 }
        fn is_northern(points) { points.len() == 6 && points[5].time.day == 2 && points[0].lat > 0 }
        fn depth(ds) { 1000 - ds.p }""")
    gust = {"values": {"gust": {"maximum": "wind", "within_km": 250}}, "params": {"least": 29}}
    assert_tracks(tracked(filter="hooks.is_windy", **gust), [warm, cold])
    assert_tracks(tracked(track_filter="hooks.is_northern"), [calm])
    assert_tracks(tracked(minimum=None, maximum={"function": "hooks.depth"}), [warm, cold, calm])


def test_tracks_go_by_range_gap_and_duration():
    broken, brief = eastward(0, 100, [0, 1, 2, 5, 6, 7]), eastward(40, 200, [8, 9])
    save("c.nc", TIMES, LAT, LON, p=1000 - vortices(broken, brief))
    halves = [eastward(0, 100, [0, 1, 2]), eastward(0, 100, [5, 6, 7])]
    bridged = eastward(0, 100, range(8))
    assert_tracks(tracked(max_gap="12h", max_range_km=700), [bridged, brief])
    assert_tracks(tracked(max_gap="12h", max_range_km=600), [*halves, brief])
    assert_tracks(tracked(max_gap=1, max_range_km=700, min_duration="18h"), halves)
    assert_tracks(tracked(max_gap=2, max_range_km=700, min_duration="48h"), [bridged])


def test_a_low_that_missing_values_open_is_no_cyclone():
    p = 1000 - vortices(eastward(0, 100, [0, 1]))
    p[1, 45, 52] = np.nan
    save("c.nc", TIMES, LAT, LON, p=p)
    assert_tracks(tracked(contours=[CLOSED]), [eastward(0, 100, [0])])


def test_a_cyclone_that_is_lost_beside_missing_values_may_have_gone_on():
    p = 1000 - vortices(eastward(0, 100, range(2, 10)), eastward(0, 200, range(2, 6)))
    p[:, 45, 59] = np.nan
    save("c.nc", TIMES, LAT, LON, p=p)
    write_config({"cyclones": TRACKER | {"contours": [CLOSED], "min_duration": 2}}, {"truncated": "truncated"})
    assert list(table().truncated) == ["end", "no"]


@pytest.mark.parametrize("grid", GRIDS)
def test_a_global_grid_cuts_no_disc(grid):
    lat, lon, _ = GRIDS[grid]
    places = [(89, 10), (-88, 200), (0, 0), (60, 180), (86, 359)]
    rows = "".join(f"{key},2020-01-02,{north},{east}\n" for key, (north, east) in enumerate(places))
    listed("id,time,lat,lon\n" + rows, {"truncated": "truncated"})
    save("c.nc", TIMES, lat, lon, rain=np.ones((12, len(lat), len(lon))))
    assert list(table().truncated) == ["no"] * len(places)


def test_a_track_that_is_measured_in_part_is_marked():
    def rows(key, steps, lat=20, kind="TS"):
        return "".join(f"{key},{TIMES[step]},{lat},120,{kind}\n" for step in steps)

    tracks = {
        "whole": (rows("whole", [1, 2, 3]), 3, "no"),
        "hole": (rows("hole", [1, 2, 9, 10]), 4, "partly"),
        "away": (rows("away", [1, 3]) + rows("away", [2], lat=-30), 2, "partly"),
        "edge": (rows("edge", [1, 2], lat=1), 2, "partly"),
        "lapse": (rows("lapse", [1, 4]) + rows("lapse", [2, 3], lat=26, kind="ET"), 2, "partly"),
        "decay": (rows("decay", [1, 2]) + rows("decay", [3], kind="ET"), 2, "end"),
        "twin": (rows("twin", [1, 3]) + rows("twin", [1, 2, 3, 4], lat=26, kind="ET"), 3, "no"),
    }
    text = "id,time,lat,lon,kind\n" + "".join(own for own, _, _ in tracks.values()) + rows("other", [1], kind="ET")
    listed(text, PLACES | {"truncated": "truncated"}, select={"kind": "TS"})
    save("c.nc", TIMES, LAT[45:66], LON[50:71], rain=np.ones((12, 21, 21)))
    assert [len(track) for track in points()] == [steps for _, steps, _ in tracks.values()]
    assert list(table().truncated) == [mark for _, _, mark in tracks.values()]
    write_config(
        {"tracks": {"uris": "tracks.csv", "collection": "c", "radius_km": 400, "select": {"kind": "TS"}}}, PLACES
    )
    assert "5 of 7 events may be cut short" in run().stderr


def test_the_mask_is_the_disc_and_saved_events_give_the_same_rows():
    rain = np.random.default_rng(2).random((12, len(LAT), len(LON)))
    save("c.nc", TIMES, LAT, LON, p=1000 - vortices(*ACROSS_SEAMS), rain=rain)
    columns = {"rain": attribute("rain", "mean", "sum"), "km": "track_length_km", "truncated": "truncated"}
    write_config({"cyclones": TRACKER | {"contours": [CLOSED]}}, columns)
    found = table("--save-events", "saved")
    sums = [sum(rain[step][km_from(at, LAT, LON) <= 500].mean() for step, at in it.items()) for it in ACROSS_SEAMS]
    np.testing.assert_allclose(found.rain, sums, rtol=1e-12)
    np.testing.assert_allclose(found.km[2], np.radians(16) * 6371)
    assert list(found.truncated) == ["both", "end", "no", "end"]
    pd.testing.assert_frame_equal(table("--events", "saved/events.json"), found)
    pd.testing.assert_frame_equal(table("--threads", 1), found)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"merge": 3}, "there is no key `merge`"),
        ({"maximum": "p"}, "either `minimum` or `maximum`"),
        ({"radius_km": 0}, "radius_km: expected a number above 0"),
        ({"contours": [{"expression": "p", "rise": -2, "within_km": 5}]}, "rise: expected a number above 0"),
        ({"values": {"lat": {"minimum": "p"}}}, "every point has a value of this name"),
    ],
)
def test_a_mistake_in_the_tracker_is_named(change, words):
    write_config({"cyclones": TRACKER | change}, PLACES)
    assert words in rhain("check", "pipeline.yaml", code=1).stderr


IBTRACS = """SID,SEASON,BASIN,NAME,ISO_TIME,LAT,LON,WMO_WIND
 ,Year, , , ,degrees_north,degrees_east,kts
2020001N10178,2020,WP,ANA,2020-01-01 06:00:00,10.5,178.5,35
2020001N10178,2020,WP,ANA,2020-01-01 09:10:00,11.0,179.5," "
2020001N10178,2020,WP,ANA,2020-01-01 12:00:00,11.5,181.0,40
2020002N20300,2020,NA,BO,2020-01-02 00:00:00,20.0,-60.0,50
2020002N20300,2020,NA,BO,2020-01-02 06:00:00,21.0,-61.5,55
1999200N15100,1999,NI,OLD,1999-07-19 00:00:00,15.0,100.0,30
"""
STITCHED_CSV = """track_id, year, month, day, hour, i, j, lon, lat, slp
0, 2020, 1, 1, 6, 89, 50, 178.500000, 10.500000, 9.9e+04
0, 2020, 1, 1, 12, 90, 51, 181.000000, 11.500000, 9.8e+04
1, 2020, 1, 2, 0, 150, 55, 300.000000, 20.000000, 9.9e+04
1, 2020, 1, 2, 6, 149, 55, 298.500000, 21.000000, 9.7e+04
"""
STITCHED = """start\t2\t2020\t1\t1\t6
\t89\t50\t178.500000\t10.500000\t9.9e+04\t2020\t1\t1\t6
\t90\t51\t181.000000\t11.500000\t9.8e+04\t2020\t1\t1\t12
start\t2\t2020\t1\t2\t0
\t150\t55\t300.000000\t20.000000\t9.9e+04\t2020\t1\t2\t0
\t149\t55\t298.500000\t21.000000\t9.7e+04\t2020\t1\t2\t6
"""
LISTED = [{1: (10.5, 178.5), 2: (11.5, 181)}, {4: (20, -60), 5: (21, -61.5)}]
HEADER, *ROWS = IBTRACS.splitlines(keepends=True)
TABLES = {
    "IBTrACS": IBTRACS,
    "StitchNodes' CSV": STITCHED_CSV,
    "StitchNodes": STITCHED,
    "StitchNodes on a mesh": STITCHED.replace("\t50\t", "\t").replace("\t51\t", "\t").replace("\t55\t", "\t"),
    "a spreadsheet": "\ufeffMy storms;;\r\n\r\n" + IBTRACS.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
    "tabs and small letters": HEADER.lower().replace(",", "\t")
    + "".join(ROWS).replace(",", "\t").replace("-01-", "/01/"),
    "rows in any order, and twice": HEADER + "".join(ROWS[nth] for nth in (3, 5, 1, 4, 1, 2)) + ",,,\n" + HEADER,
    "hemispheres": IBTRACS.replace("-60.0", "60.0W").replace("10.5", "10.5°N"),
}


def listed(text, attributes=PLACES, **options):
    Path("tracks.csv").write_text(text)
    save("c.nc", TIMES, LAT, LON, rain=np.random.default_rng(3).random((12, len(LAT), len(LON))))
    write_config({"tracks": {"uris": "tracks.csv", "collection": "c", "radius_km": 400, **options}}, attributes)


@pytest.mark.parametrize("form", TABLES)
def test_a_table_of_tracks_is_a_list_of_events(form):
    listed(TABLES[form], PLACES | {"rain": attribute("rain")})
    assert_tracks(points(), LISTED)
    rain, found = xr.load_dataset("c.nc").rain.values, pd.read_csv("table.csv", float_precision="round_trip")
    assert list(found.rain) == [
        max(rain[n][km_from(at, LAT, LON) <= 400].max() for n, at in it.items()) for it in LISTED
    ]
    assert list(found.event_key) == ([0, 1] if "Stitch" in form else ["2020001N10178", "2020002N20300"])


def test_columns_times_and_rows_can_be_named():
    listed(IBTRACS)
    assert "left out 1 of 3 tracks" in run().stderr
    text = IBTRACS.replace("LAT,LON", "Y,X").replace("2020-01-02", "02/01/2020")
    columns = {"key": "NAME", "lat": "Y", "lon": "X"}
    listed(text, columns=columns, select={"BASIN": "NA"}, time_format="%d/%m/%Y %H:%M:%S")
    assert_tracks(points(), LISTED[1:])
    assert list(pd.read_csv("table.csv").event_key) == ["BO"]


def test_steps_between_points_lie_on_the_great_circle():
    text = "id,time,lat,lon\na,2019-12-31 18:00,82,10\na,2020-01-01 18:00,82,190\na,2020-01-03 12:00,70,190\n"
    listed(text, PLACES | {"truncated": "truncated"})
    assert_tracks(points(), [{0: (86, 10), 1: (90, 0), 2: (86, 190), 3: (82, 190), 10: (70, 190)}])
    assert list(pd.read_csv("table.csv").truncated) == ["start"]


def test_a_key_cannot_name_a_place_for_its_saved_mask():
    listed(IBTRACS.replace("2020001N10178", "../../up*"))
    found = table("--save-events", "a/saved")
    assert len(list(Path("a/saved/masks").iterdir())) == 2
    pd.testing.assert_frame_equal(table("--events", "a/saved/events.json"), found)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (IBTRACS.replace("2020-01-02", "02/01/2020"), "line 6: `02/01/2020 00:00:00` is not a time"),
        (IBTRACS.replace("21.0,", "121.0,"), "line 7: expected a latitude from -90 to 90, found `121.0`"),
        (IBTRACS.replace("-60.0", " "), "line 6: expected a longitude"),
        (IBTRACS.replace("20.0,-60.0", "20,0,-60,0"), "line 6: it has 10 cells, and the header 8"),
        (IBTRACS.replace("01-02 06", "01-02 00"), "track `2020002N20300`: it is at two places"),
        (IBTRACS.replace("SID", "STORM"), "no column has the key"),
        (IBTRACS.replace(",50\n", ',"50\n'), "line 6: a quote is not closed"),
        (STITCHED.rsplit("\t149", 1)[0], "lacks 1 of its points"),
        ("", "found no header"),
    ],
    ids=lambda text: text[-24:],
)
def test_a_table_that_is_in_doubt_is_refused(text, words):
    listed(text)
    assert words in run(code=1).stderr


def test_a_disc_that_could_miss_every_cell_is_refused():
    listed(IBTRACS, radius_km=100)
    assert "make `radius_km` at least 158" in run(code=1).stderr
