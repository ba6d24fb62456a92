"""A researcher's round: conditions on several inputs, truncated events, products, units, and quick trials."""

import json
import re
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import xarray as xr
import yaml
from catalogues import attribute, km_from, run, save, table, write_config
from conftest import rhain

ROOT = Path(__file__).parents[2]
TIMES = pd.date_range("2020-01-30", periods=16, freq="6h")
LAT, LON = np.arange(0.0, 20), np.arange(0.0, 30)
DETECT = {"collection": "c", "expression": "q > 1"}
LIFE = {"start": "start", "truncated": "truncated"}


def blobs(*lives):
    """Blob `nth` has the value `nth + 2`, in columns of its own, at the steps `lives[nth]`."""
    cells = np.zeros((len(TIMES), len(LAT), len(LON)))
    for nth, steps in enumerate(lives):
        cells[steps, 8:11, 4 * nth + 1 : 4 * nth + 4] = nth + 2
    return cells


@pytest.fixture
def four_events():
    return save("c.nc", TIMES, LAT, LON, q=(blobs([1, 2], [3, 4], [5, 6], [7, 8]), "kg m-2 s-1"))


def test_a_condition_may_use_several_collections_and_any_variable_of_a_static():
    q = blobs([1, 2], [3, 4], [7, 8, 9], [11, 12])
    save("c.nc", TIMES, LAT, LON, q=q, t=q * 0)
    other = save("d.nc", TIMES, LAT, LON, wind=1.0 * (q != 3), t=q)
    other.rename(lat="latitude", time="valid_time").isel(latitude=slice(None, None, -1)).to_netcdf("d.nc")
    normals = xr.DataArray([1.0, 4.5], {"month": [1, 2]}) * xr.ones_like(other.t[0].drop_vars("time"))
    xr.Dataset({"q": normals, "r": -normals}).to_netcdf("normals.nc")
    Path("hooks.rhai").write_text("""fn holds(ds, statics) {
        (ds.wind > 0) & (ds["d.t"] > statics.normals.q.sel(#{month: ds.time.month}))
    }""")
    inputs = {"collections": {"c": {"uris": "c.nc"}, "d": {"uris": "d.nc"}}, "statics": {"normals": "normals.nc"}}
    expression = "(wind > 0) & (d.t > normals.q.sel(month=q.time.dt.month))"
    for condition in {"expression": expression}, {"function": "hooks.holds"}:
        write_config({"detect": {"collection": ["c", "d"], **condition}}, {"peak": attribute("q")}, **inputs)
        assert table()[["timesteps_processed", "peak"]].values.tolist() == [[2, 2], [1, 4], [2, 5]]
    table("--save-events", "saved")
    other.assign(wind=other.wind * 0).to_netcdf("d.nc")
    assert "d.nc has changed" in run("--events", "saved/events.json", code=1).stderr
    for collection, expression, words in [
        (["c", "d"], "t > 1", "say which, as in c.t"),
        ("c", "d.wind > 0", "`collection: [c, d]`"),
        ("c", "q > normals.s", "`s`"),
    ]:
        write_config({"detect": {"collection": collection, "expression": expression}}, LIFE, **inputs)
        assert words in run(code=1).stderr


def test_only_the_steps_of_all_collections_are_searched():
    data = save("c.nc", TIMES, LAT, LON, q=blobs(range(2, 8)))
    data.rename(q="r").isel(time=slice(None, None, 2)).to_netcdf("d.nc")
    both = {"c": {"uris": "c.nc"}, "d": {"uris": "d.nc"}}
    write_config({"detect": {"collection": ["c", "d"], "expression": "q * r > 1"}}, {"h": "duration_hours"}, both)
    done = run()
    assert done.stdout.endswith(",3,36.0\n")
    assert "only the 8 steps that all collections have" in done.stderr


def test_events_that_the_record_or_a_gap_cuts_short_are_marked():
    q = blobs([0, 1], [2, 3], [4, 5], [7, 8], [8, 9], [11, 12, 13, 14, 15], [12, 13])
    q[10] = np.nan
    data = save("c.nc", TIMES, LAT, LON, q=q)
    data.drop_isel(time=6).to_netcdf("c.nc")
    write_config({"detect": DETECT}, {"start": "start"})
    assert "5 of 7 events may be cut short" in run("--save-events", "saved").stderr
    write_config({"detect": DETECT}, LIFE)
    expected = ["start", "no", "end", "start", "end", "both", "no"]
    assert list(table().truncated) == list(table("--events", "saved/events.json").truncated) == expected
    assert "cut short" not in run().stderr


def test_a_kept_row_is_not_used_once_the_record_shows_that_its_event_ended():
    data = save("whole.nc", TIMES, LAT, LON, q=blobs([2, 3]))
    data.isel(time=slice(4)).to_netcdf("c1.nc")
    write_config({"detect": DETECT}, LIFE, {"c": {"uris": "c?.nc"}})
    assert list(table().truncated) == ["end"]
    data.isel(time=slice(4, None)).to_netcdf("c2.nc")
    assert list(table("--resume").truncated) == ["no"]


def test_coverage_and_shares_count_a_cell_once_where_events_overlap():
    rain = np.random.default_rng(1).random((len(TIMES), len(LAT), len(LON)))
    rain[3, 9, 10], rain[:, 0, 0] = np.nan, 0
    save("c.nc", TIMES, LAT, LON, rain=rain)
    points = [("a", step, 9, 8 + step) for step in range(6)] + [("b", step, 10, 12) for step in range(2, 9)]
    rows = [f"{key},{TIMES[step]},{lat},{lon}\n" for key, step, lat, lon in points]
    Path("tracks.csv").write_text("id,time,lat,lon\n" + "".join(rows))
    tracks = {"uris": "tracks.csv", "collection": "c", "radius_km": 300}
    write_config({"tracks": tracks}, LIFE, products={"share": {"share": "rain", "collection": "c"}})
    run("--products", "found.nc", "--save-events", "saved")
    masks = np.zeros((2, *rain.shape), bool)
    for key, step, lat, lon in points:
        masks["ab".index(key), step] = km_from((lat, lon), LAT, LON) <= 300
    found = xr.load_dataset("found.nc")
    np.testing.assert_array_equal(found.events, masks.any(1).sum(0))
    np.testing.assert_array_equal(found.steps_covered, masks.any(0).sum(0))
    np.testing.assert_array_equal(found.frequency, masks.any(0).mean(0))
    total = np.nansum(rain, 0)
    np.testing.assert_allclose(found.share, np.nansum(rain * masks.any(0), 0) / np.where(total > 0, total, np.nan))
    run("--products", "listed.nc", "--events", "saved/events.json")
    xr.testing.assert_equal(xr.load_dataset("listed.nc"), found.drop_vars("frequency"))
    write_config({"tracks": tracks | {"every": "12h"}}, LIFE, products={"share": {"share": "rain", "collection": "c"}})
    assert "the collection has steps of 6h, and the events of 12h" in run("--products", "no.nc", code=1).stderr
    assert not Path("no.nc").exists()


def test_a_composite_is_in_kilometres_from_each_centre():
    lat, lon = np.arange(90.0, -91, -1), np.arange(-180.0, 180)
    centres = [(0, 179), (60, -100), (87, 20)]
    km = np.stack([km_from(centre, lat, lon) for centre in centres])
    north = np.broadcast_to(lat[:, None], km.shape)
    save("c.nc", TIMES[:3], lat, lon, square=(km**2, "km2"), north=north, step=0 * km + np.arange(3)[:, None, None])
    rows = [f"a,{time},{lat},{lon}\n" for time, (lat, lon) in zip(TIMES, centres, strict=False)]
    Path("tracks.csv").write_text("id,time,lat,lon\n" + "".join(rows))
    window = {"collection": "c", "radius_km": 1000, "spacing_km": 250}
    products = {"all": {"composite": "square", **window}, "first": {"composite": "north", "at": "start", **window}}
    write_config({"tracks": {"uris": "tracks.csv", "collection": "c", "radius_km": 300}}, LIFE, products=products)
    run("--products", "products.nc")
    found = xr.load_dataset("products.nc")
    np.testing.assert_allclose(found["all"], found.all_y**2 + found.all_x**2, atol=80**2)
    np.testing.assert_allclose(found["first"].sel(first_x=0), np.degrees(found.first_y / 6371), atol=1e-9)
    assert (found["all"].units, set(found.all_count.values.flat), set(found.first_count.values.flat)) == (
        "km2",
        {3},
        {1},
    )


def test_columns_have_units_and_a_table_tells_what_made_it(four_events):
    secrets = {"api_token": "secret-word", "page": "http://me:secret-word@127.0.0.1/a?sig=secret-word"}
    Path("hooks.rhai").write_text("fn last(steps) { steps.value.max() }")
    columns = {
        "peak": attribute("q"),
        "mass": attribute("q", "weighted_sum", "integral"),
        "slope": attribute("q", "max_gradient", "mean"),
        "when": attribute("q", "max", "time_of_max"),
        "scripted": attribute("q", "max", "hooks.last"),
        "stated": attribute("q", "max", "hooks.last", units="knots", params=secrets),
        "changed": attribute("more"),
        "hours": "duration_hours",
    }
    collections = {"c": {"uris": "c.nc", "derived": {"more": "q * 86400 + 1"}}}
    write_config({"detect": DETECT}, columns, collections)
    expected = {"peak": "kg m-2 s-1", "mass": "kg", "slope": "kg m-2 s-1 km-1", "stated": "knots", "hours": "h"}
    for flags in [], ["--resume"]:
        run("-o", "table.parquet", "--series", "series.parquet", "--report", "report.html", *flags)
        assert pd.read_parquet("table.parquet").attrs["units"] == expected
    assert pd.read_parquet("series.parquet").attrs["units"]["mass"] == "kg s-1"
    metadata = pq.read_metadata("table.parquet").metadata
    made = json.loads(metadata[b"rhain"])
    assert json.loads(metadata[b"units"]) == expected
    assert made["version"] in rhain("--version").stdout
    assert made["config"]["events"] == {"detect": DETECT}
    assert "secret-word" not in f"{metadata}{Path('report.html').read_text()}"
    write_config({"detect": DETECT}, {"peak": attribute("q", units="mm/day")})
    assert "`peak` is labelled `mm/day`, and its inputs give `kg m-2 s-1`" in run().stderr


def test_a_trial_measures_some_events_and_keeps_the_whole_table(four_events):
    write_config({"detect": DETECT}, {"peak": attribute("q")}, output={"store": "all.csv"})
    run()
    whole = Path("all.csv").read_text()
    header, *rows = whole.splitlines()
    keys = [row.split(",")[0] for row in rows]
    assert run("--limit", 2).stdout.splitlines() == [header, *rows[:2]]
    assert run("--only", keys[3], "--only", keys[1]).stdout.splitlines() == [header, rows[1], rows[3]]
    assert Path("all.csv").read_text() == whole
    run("--limit", 1, "-o", "all.csv")
    assert "kept the results of 4 of 4" in run("--resume").stderr
    assert f"did you mean `{keys[0]}`" in run("--only", keys[0][:-1], code=2).stderr
    assert "cannot be used with" in run("--limit", 1, "--save-events", "saved", code=2).stderr


def test_prints_are_labelled_and_a_failure_can_stop_the_run(four_events):
    Path("hooks.rhai").write_text("""fn peak(steps) {
        let peak = steps.value.max();
        print(`saw\n${peak}`);
        if peak == 3 { throw "not this one"; }
        peak
    }""")
    write_config({"detect": DETECT}, {"peak": attribute("q", "max", "hooks.peak")})
    done = run(code=1)
    for key, _, peak in (row.split(",") for row in done.stdout.splitlines()[1:]):
        assert f"[{key}] saw\n[{key}] {peak}\n" in done.stderr
    assert len(done.stdout.splitlines()) == 4
    assert "not this one" in run("--fail-fast", "-o", "table.csv", code=1).stderr
    assert not Path("table.csv").exists()


@pytest.mark.parametrize("flags", [[], ["--dry-run"], ["--fail-fast"]])
def test_a_misspelt_variable_is_reported_once(four_events, flags):
    for day, granule in four_events.groupby("time.dayofyear"):
        granule.to_netcdf(f"day{day}.nc")
    collections = {"c": {"uris": "c.nc"}, "days": {"uris": "day*.nc"}}
    write_config({"detect": DETECT}, {"peak": attribute("qq", collection="days")}, collections)
    said = run(*flags, code=1).stderr
    assert said.count("there is no variable `qq`") == 1
    assert ("3 more events failed as" in said) == (flags != ["--fail-fast"])


def test_a_mistake_in_a_hook_is_reported_once(four_events):
    Path("hooks.rhai").write_text("fn peak(field, mask, areas, spec) { spec.params.limt }")
    write_config({"detect": DETECT}, {"peak": attribute("q", "hooks.peak")})
    said = run(code=1).stderr
    assert (said.count("--> hooks.rhai"), "4 of 4 events failed" in said) == (1, True), said


def test_a_mistake_that_shows_at_each_events_own_step_is_reported_once(four_events):
    four_events.assign(deep=four_events.q.expand_dims(lev=[1, 2], axis=1)).to_netcdf("c.nc")
    write_config({"detect": DETECT}, {"mean": attribute("deep", "mean")})
    for done in run(code=1), rhain("eval", 'aggregate("pipeline.yaml")', code=1):
        assert done.stderr.count("`deep` has 2 levels") == 1


def emptied(value, path=()):
    """Each copy of `value` in which one key has no value, with the way to that key."""
    entries = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else []
    for key, inner in entries:
        for way, changed in [((*path, key), None), *emptied(inner, (*path, key))]:
            copy = value.copy()
            copy[key] = changed
            yield way, copy


@pytest.mark.parametrize("project", ["storms", "cyclones"])
def test_an_empty_value_is_accepted_or_named_with_its_file(project):
    rhain("new", project, ".")
    copies = dict(enumerate(emptied(yaml.safe_load(Path("pipeline.yaml").read_text()))))
    for nth, (_, config) in copies.items():
        Path(f"emptied{nth}.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    said = rhain("check", *(f"emptied{nth}.yaml" for nth in copies), code=1).stderr
    mistakes = re.split(r"^error: ", said, flags=re.MULTILINE)[1:-1]
    assert len(mistakes) > 20
    assert [it for it in mistakes if not re.search(r"emptied\d+\.yaml", it) or "expected a map " in it] == []
    assert "aggregation.variables.hours: the attribute is empty" in said


@pytest.mark.parametrize("project", ["storms", "cyclones", "service"])
def test_a_new_project_meets_its_own_schemas(project):
    rhain("new", project, ".")
    files = list(Path().rglob("*.yaml"))
    assert files
    for file in files:
        named = file.parent / file.read_text().splitlines()[0].removeprefix("# yaml-language-server: $schema=")
        jsonschema.validate(yaml.safe_load(file.read_text()), json.loads(named.read_text()))
    assert all(Path(name).exists() for name in json.loads(Path(".vscode/settings.json").read_text())["yaml.schemas"])
    assert "no mistakes" in rhain("check", ".").stdout


def test_an_editor_is_set_up_in_a_project_that_exists():
    Path(".vscode").mkdir()
    Path(".vscode/settings.json").write_text("mine")
    Path("rhain.d.rhai").write_text("old")
    rhain("new", "editor", ".")
    assert Path(".vscode/settings.json").read_text() == "mine"
    definitions = Path("rhain.d.rhai").read_text()
    for line in "fn open(uris: ?, options: Map) -> Dataset;", "fn shift(data: Field, by: ?) -> Field;":
        assert line in definitions
    schemas = {it.stem: jsonschema.Draft7Validator(json.loads(it.read_text())) for it in Path(".schemas").iterdir()}
    assert schemas["events"].is_valid([{"event_key": 1, "event_mask_uri": "a.nc"}])
    assert not schemas["events"].is_valid([{"event_key": 1}])
    assert schemas["datasets"].is_valid(yaml.safe_load((ROOT / "stdlib/datasets.yaml").read_text()))
    assert schemas["processes"].is_valid(yaml.safe_load((ROOT / "stdlib/processes.yaml").read_text()))
    assert not schemas["pipeline"].is_valid({"aggregation": {"variables": {"a": attribute("q", "biggest")}}})


def test_the_schema_offers_every_built_in_and_key_that_a_config_may_have():
    rhain("new", "editor", ".")
    schema = json.loads(Path(".schemas/pipeline.json").read_text())
    keys, ways = schema["definitions"]["attribute"]["properties"], schema["properties"]["events"]["properties"]
    odd = "z" * 12
    for events, column, offered in [
        ({}, attribute("q", odd), keys["spatial_func"]["anyOf"][0]["enum"]),
        ({}, attribute("q", "max", odd), keys["temporal_reducer"]["anyOf"][0]["enum"]),
        ({}, odd, keys["describe"]["enum"]),
        *(({way: {odd: 1}}, "start", ways[way]["properties"]) for way in ["detect", "cyclones", "tracks"]),
    ]:
        write_config(events, {"a": column})
        (choices,) = re.findall(r"the choices are: (.*)", rhain("check", "pipeline.yaml", code=1).stderr)
        named, _, more = choices.partition(" and ")
        assert set(named.split(", ")) <= set(offered)
        assert len(named.split(", ")) + int(more.split()[0] if more else 0) == len(offered)


def test_a_process_is_tested_on_data_in_memory():
    Path("local.rhai").write_text("""
        fn wettest(args, ctx) { ctx.open_published(args.id).rain.max() + ctx.utc_offset_hours }
        fn days() {
            let coords = #{time: date_range("2024-01-01", 60, "1D"), lat: [0, 1], lon: [0, 1]};
            let cells = arange(60).values().map(|day| [[1.0, 1.0], [1.0, 1.0]]);
            let ones = field(cells, #{dims: ["time", "lat", "lon"], coords: coords});
            ones.rename("rain").assign_attrs(#{units: "mm", cell_methods: "time: sum"})
        }
        fn test_it_reads() { assert(wettest(#{id: "a"}, test_context(#{a: days()}, #{utc_offset_hours: 2})) == 3); }
        fn test_it_saves() {
            let ctx = test_context(#{a: days()});
            assert(!ctx.is_current("months"));
            let record = ctx.save_dataset("months", ctx.open_dataset("a").resample("MS").sum());
            assert(record.period_type == "monthly" && record.extent.temporal.end == "2024-02");
            assert_close(ctx.open_dataset("months").rain.max(["y", "x"]), [31, 29]);
            assert(ctx.describe_dataset("a").units == "mm");
        }
        fn test_a_wrong_id() { wettest(#{id: "b"}, test_context(#{a: days()})) }""")
    done = rhain("test", "local.rhai", code=1)
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["ok", "ok", "FAILED"], done.stderr
    assert "there is no dataset `b`" in done.stderr


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", ["finding-events.md", "cyclones.md", "catalogues.md"])
def test_the_sections_that_the_manual_shows_have_no_mistakes(page):
    Path("hooks.rhai").write_text(*blocks_of("cyclones.md", "rhai"))
    collections = {name: {"uris": "a.nc"} for name in ["slv", "flx", "era"]}
    sections = blocks_of(page, "yaml part")
    assert sections
    for section in sections:
        write_config(
            **{"events": {}} | yaml.safe_load(section), variables={"landfall": "start"}, collections=collections
        )
        assert rhain("check", "pipeline.yaml").stderr == ""


def test_the_manuals_test_of_a_process_passes():
    Path("local.rhai").write_text(*blocks_of("editors.md", "rhai"))
    assert "1 test passed" in rhain("test", "local.rhai").stdout
