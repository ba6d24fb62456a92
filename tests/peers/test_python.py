"""The module, from the installed wheel."""

import copy
import datetime
import pickle
import subprocess
import sys
import textwrap
import threading
import time
import warnings
from pathlib import Path

import cftime
import dask
import dask.array
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conftest import BARE
from conftest import rhain as command

import rhain

ROOT = Path(__file__).parents[2]


def weather(shape=(90, 4, 6), calendar="standard", dtype="f4"):
    values = np.random.default_rng(3).normal(100, 5, shape).astype(dtype)
    coords = {
        "time": xr.date_range("2001-01-01", periods=shape[0], calendar=calendar),
        "lat": ("lat", np.linspace(0, 60, shape[1]), {"units": "degrees_north"}),
        "lon": np.arange(float(shape[2])),
    }
    return xr.DataArray(values, coords, ("time", "lat", "lon"), "t", {"units": "K"})


def large():
    return weather((400, 30, 40))


def python(code, timeout=60):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)], env=BARE, capture_output=True, text=True, timeout=timeout
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def assert_same(found, expected):
    xr.testing.assert_identical(found, expected)
    types = [{name: it.dtype for name, it in each.coords.items()} for each in (found, expected)]
    assert (found.dtype, types[0]) == (expected.dtype, types[1])


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "i8", "u8", "f2", "f4", "f8"])
@pytest.mark.parametrize("shape", [(9, 4, 6), (400, 30, 40)])
def test_a_selection_keeps_its_type(dtype, shape):
    t = weather(shape, dtype=dtype)
    for given in t, t.chunk(time=7):
        assert_same(rhain.eval("t.isel(#{time: 2..8, lon: [3, 1]})", t=given), t.isel(time=slice(2, 8), lon=[3, 1]))


@pytest.mark.parametrize("calendar", ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"])
@pytest.mark.parametrize("start", ["0001-01-01", "1582-09-01", "2400-01-01"])
def test_cftime_comes_back_as_it_went(calendar, start):
    t = weather().assign_coords(time=xr.date_range(start, periods=90, calendar=calendar, use_cftime=True))
    assert_same(rhain.eval("t.isel(#{time: 1..90})", t=t), t[1:])
    assert rhain.eval("t.time.day", t=t).values.tolist() == t.time.dt.day.values.tolist()
    assert rhain.eval("t.time.max()", t=t) == t.time.values[-1]


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_numpys_times_keep_their_unit(unit):
    t = weather()
    t = t.assign_coords(time=t.time.astype(f"M8[{unit}]"))
    found = rhain.eval('t.resample("MS").max()', t=t)
    assert found.time.dtype == t.time.dtype
    xr.testing.assert_equal(found, t.resample(time="MS").max())
    xr.testing.assert_equal(rhain.eval('t.idxmax("time")', t=t.chunk()), t.idxmax("time"))


def test_other_coordinates_and_attributes_survive():
    attrs = {"valid": np.float32([1, 2]), "n": np.int16(3), "made": datetime.date(2020, 1, 2), "deep": {"a": [None]}}
    t = weather().assign_attrs(attrs)
    t = t.assign_coords(
        step=("time", pd.to_timedelta(np.arange(90) * 1001, "s")),
        issued=("time", np.array(["NaT", "2001-01-01T06"] * 45, "M8[ns]")),
        site=("lon", list("abcdeé")),
        cover=(("lat", "lon"), np.arange(24, dtype="i2").reshape(4, 6)),
        member=np.int32(4),
    )
    found = rhain.eval("t.isel(#{time: 1..90, lon: 1..6})", t=t)
    assert_same(found, t[1:, :, 1:])
    assert {key: type(value) for key, value in found.attrs.items()} == {key: type(it) for key, it in t.attrs.items()}
    ds = xr.Dataset({"t": t, "flag": t > 100}, attrs={"title": "x"})
    xr.testing.assert_identical(rhain.eval("ds.isel(#{lat: 2})", ds=ds), ds.isel(lat=2))


def test_stacked_dimensions_are_a_multi_index():
    t = weather()
    stacked = t.stack(cell=["lat", "lon"])
    xr.testing.assert_equal(rhain.eval('t.stack(#{cell: ["lat", "lon"]})', t=t), stacked)
    xr.testing.assert_equal(rhain.eval('t.max("time")', t=stacked).unstack(), t.max("time"))
    xr.testing.assert_equal(rhain.eval("t.unstack()", t=stacked[:, 2:]), stacked[:, 2:].unstack())


def test_two_calls_give_what_one_gives():
    """xarray has no place for the edges of cells that were cut out, or for the periods of bins."""
    t = weather().assign_coords(lat=[0, 10, 50, 60.0])
    cut = "t.isel(#{lat: [0, 1, 3]})"
    assert rhain.eval("t.area_mean().max()", t=rhain.eval(cut, t=t)) == rhain.eval(f"{cut}.area_mean().max()", t=t)
    monthly = pickle.loads(pickle.dumps(rhain.eval('t.resample("MS").mean()', t=t)))
    rhain.eval('m.to_netcdf("m.nc")', m=monthly[1:])
    assert xr.open_dataset("m.nc").time_bnds.dt.month.values.tolist() == [[2, 3], [3, 4]]
    monthly.to_netcdf("by_xarray.nc")


def test_plain_values_and_numpy():
    given = {"a": [1, 2.5, None, True, "é"], "b": {"c": (np.int8(1), np.float32(0.5), Path("x"))}}
    assert rhain.eval("given", given=given) == {"a": [1, 2.5, None, True, "é"], "b": {"c": [1, 0.5, "x"]}}
    square, row = np.arange(9.0).reshape(3, 3), np.array([1, 10, 100])
    found = rhain.eval("square * row", square=square, row=row)
    assert type(found) is np.ndarray and np.array_equal(found, square * row)
    assert rhain.eval("x.sum()", x=np.ma.masked_greater([1, 2, 99], 50)) == 3
    noon = datetime.datetime(2020, 1, 1, 13, tzinfo=datetime.timezone(datetime.timedelta(hours=1)))
    assert rhain.eval("t", t=noon) == rhain.eval("t", t=np.datetime64("2020-01-01T12")) == pd.Timestamp("2020-01-01T12")
    assert rhain.eval("t", t=cftime.Datetime360Day(2000, 2, 30)) == cftime.Datetime360Day(2000, 2, 30)
    assert rhain.eval("code", code=1) == 1


def test_numpys_arrays_line_up_in_any_order_and_at_any_depth():
    square, row = np.arange(9.0).reshape(3, 3), np.array([1, 10, 100])
    expected = {
        "row * square": row * square,
        'square.sum("dim_0") - square': square.sum(0) - square,
        "square.transpose() * row": square.T * row[:, None],
    }
    for code, values in expected.items():
        assert np.array_equal(rhain.eval(code, square=square, row=row), values), code
    assert np.array_equal(rhain.eval("d.square * d.rows[0]", d={"square": square, "rows": [row]}), square * row)


def test_types_of_pandas_go_in():
    assert rhain.eval("x.sum()", x=pd.Series([1, None, 3], dtype="Int64")) == 4
    assert rhain.eval("x.sum()", x=pd.Series([1.5, 3], dtype="Float64")) == 4.5
    zoned = pd.Series(1.0, pd.date_range("2000", periods=3, tz="Asia/Tokyo", name="time"))
    assert rhain.eval("x + 1", x=zoned).time[0] == np.datetime64("1999-12-31T15")
    assert rhain.eval("[a, b]", a=pd.Timedelta("90min"), b=np.timedelta64(2, "D")) == [1.5, 48]


@pytest.mark.parametrize(("first", "second", "value"), [("f2", "f4", 101325), ("i2", "i4", 100000), ("u1", "i1", -1)])
def test_a_join_has_room_for_all_its_values(first, second, value):
    a, b = xr.DataArray(np.ones(1, first), dims="t"), xr.DataArray(np.array([value], second), dims="t")
    assert rhain.eval('concat([a, b], "t")', a=a, b=b).values.tolist() == [1, value]


def test_cells_that_xarray_has_coarsened_lose_their_old_bounds():
    hourly = xr.DataArray(np.ones(240), {"time": xr.date_range("2001", periods=240, freq="h")})
    daily = rhain.eval('p.resample("1D").mean()', p=hourly.assign_attrs(units="mm/day"))
    total = 'x.sum("time").convert_units("mm")'
    assert rhain.eval(total, x=daily.coarsen(time=5).mean()) == 10
    assert rhain.eval(total, x=daily[::5]) == 2
    assert rhain.eval(total, x=daily[[1, 2, 6]]) == 3
    longer = xr.concat([hourly, hourly.assign_coords(time=hourly.time + np.timedelta64(10, "D"))], "time")
    blocks = rhain.eval('p.resample("1D").mean()', p=longer.assign_attrs(units="mm/day")).coarsen(time=5).mean()
    for picked in blocks[1:2], blocks[[0, 2, 3]]:
        with pytest.raises(rhain.Error, match="units are not known"):
            rhain.eval(total, x=picked)


@pytest.mark.parametrize("value", [object(), np.array([1j]), np.array([{}, {}]), {1: 2}, np.float128([1])])
def test_what_has_no_type_is_refused(value):
    with pytest.raises(TypeError):
        rhain.eval("x", x=value)


def test_values_that_nest_without_end_are_refused():
    circle = []
    circle.append(circle)
    with pytest.raises(ValueError, match="`x`.*nests"):
        rhain.eval("1", x=circle)
    with pytest.raises(rhain.Error, match="nests"):
        rhain.eval("let a = []; for n in 0..100 { a = [a]; } a")
    with pytest.raises(rhain.Error, match="found a function"):
        rhain.eval("|x| x")


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_a_contiguous_array_is_not_copied(order):
    before, after = python(f"""
        import resource, numpy, xarray, rhain
        t = xarray.DataArray(numpy.ones((400, 500, 500), "f4").transpose{order})
        peak = lambda: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10)
        peak()
        assert rhain.eval("(t * 2).mean()", t=t) == 2 and rhain.eval("t + 1", t=t)[3, 3, 3] == 2
        peak()""")
    assert int(after) - int(before) < 100


def test_changing_an_input_never_changes_a_result():
    small, big = weather(), large()
    expected = small * 2
    results = [rhain.eval("t * 2", t=it) for it in (small, big, big)]
    results[2].load()
    small[:] = 0
    big[-1, -1, -1] += 1
    xr.testing.assert_equal(results[0], expected)
    xr.testing.assert_equal(results[2], large() * 2)
    for use in results[1].load, lambda: pickle.dumps(results[1]):
        with pytest.raises(rhain.Error, match="`t` has been changed in place"):
            use()


def test_an_input_and_its_result_share_no_values():
    for make in weather, large:
        given = make()
        result = rhain.eval('t.astype("float32")', t=given)
        result -= 273.15
        xr.testing.assert_identical(given, make())
    large().to_netcdf("t.nc")
    for lazy in large().chunk(time=100), xr.open_dataarray("t.nc"):
        results = rhain.eval("[t + 0, t]", t=lazy)
        lazy[0] = -999
        assert all(np.array_equal(result, large()) for result in results)


def counted(t, chunks):
    reads = []

    def note(block, block_id):
        reads.append(block_id)
        return block

    return t.copy(data=dask.array.from_array(t.values, chunks).map_blocks(note, meta=t.values[:0])), reads


def test_a_dask_input_is_read_window_by_window():
    t, reads = counted(large(), ((31, 28, 31, 310), 30, 20))
    warmer = rhain.eval("t + 1", t=t)
    assert reads == []
    xr.testing.assert_equal(warmer[40, :, :3], large()[40, :, :3] + 1)
    assert reads == [(1, 0, 0)]
    assert rhain.eval("t.max()", t=t) == large().max()
    assert len(reads) == len(set(reads)) + 1 == 9


def test_a_file_that_xarray_has_opened_stays_lazy():
    large().to_netcdf("a.nc", encoding={"t": {"chunksizes": (7, 30, 40)}})
    with xr.open_dataset("a.nc") as ds:
        xr.testing.assert_equal(rhain.eval('ds.t.max("time")', ds=ds), large().max("time"))
        assert not ds.t.variable._in_memory


def test_a_failing_reader_is_the_cause():
    t = xr.DataArray(dask.array.ones(4, chunks=2).map_blocks(lambda block: 1 / 0, meta=np.ones(0)))
    with pytest.raises(rhain.Error, match="reading `t`: ZeroDivisionError") as failure:
        rhain.eval("t.sum()", t=t)
    assert isinstance(failure.value.__cause__, ZeroDivisionError)


def test_a_result_is_indexed_as_any_array():
    expected = large() + 1
    for key in (3, slice(None, None, -7), [5, 2, 5]), (slice(0, 0),), (-1, -1, -1), (np.array([], int), 2):
        xr.testing.assert_equal(rhain.eval("t + 1", t=large())[key], expected[key])
    points = {"lat": xr.DataArray([1, 7]), "lon": xr.DataArray([9, 2])}
    xr.testing.assert_equal(rhain.eval("t + 1", t=large()).isel(points), expected.isel(points))
    edited = copy.deepcopy(rhain.eval("t + 1", t=large()))
    edited[0] = 0
    assert rhain.eval("t.min()", t=edited) == 0


def test_a_result_may_be_larger_than_the_memory_limit():
    xr.testing.assert_equal(rhain.Runtime(memory="1MB").eval("t + 1", t=large()), large() + 1)


def test_results_feed_later_calls():
    """Each worker may be waiting for dask, which is waiting for rhain."""
    one = rhain.Runtime(threads=1)
    first = one.eval("t + 1", t=large())
    for given, expected in (first, large()), (first[::2], large()[::2]), (first.chunk(time=50), large()):
        xr.testing.assert_equal(one.eval('t.max("time")', t=given), expected.max("time") + 1)


RUNNING_TOP = 'apply(|x| { let top = x[0]; x.map(|v| v - top) }, t, "time")'


def test_a_plan_is_small_and_runs_from_any_folder(monkeypatch):
    large().to_netcdf("in.nc")
    sent = pickle.dumps(rhain.eval(f'let t = open("in.nc").t; {RUNNING_TOP}'))
    assert len(sent) < large().nbytes / 20
    here = Path.cwd()
    monkeypatch.chdir("/")
    xr.testing.assert_allclose(pickle.loads(sent), large() - large()[0].drop_vars("time"), atol=1e-4)
    (large() + 1).to_netcdf(here / "in.nc")
    with pytest.raises(rhain.Error, match="has changed"):
        pickle.loads(sent).load()


def test_any_script_spreads_over_dask_workers():
    from distributed import Client

    large().to_netcdf("in.nc")
    scripts = [
        RUNNING_TOP,
        't.groupby("time.month") - t.groupby("time.month").mean()',
        "apply(|x| parse_float(`${x}`), t.isel(#{lat: 0, lon: 0}))",
        "label(t.isel(#{time: 0..30}) > 107)",
    ]
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        inputs = large(), large().chunk(time=90), xr.open_dataset("in.nc", engine="rhain").t
        for script in scripts:
            expected = rhain.eval(script, t=large())
            for t in inputs:
                xr.testing.assert_allclose(rhain.eval(script, t=t).chunk(time=150).compute(), expected, atol=1e-4)
        of_persisted = rhain.eval("t + 1", t=large().chunk(time=90).persist())
        with pytest.raises(rhain.Error, match="held by Dask's workers"):
            pickle.dumps(of_persisted)
        xr.testing.assert_equal(of_persisted, large() + 1)


def test_the_engine_agrees_with_xarrays_own():
    ds = weather(calendar="noleap").to_dataset()
    ds = ds.assign(n=ds.t.astype("i2").assign_attrs(flag_values=np.int16([1, 2])), site=("lon", list("abcdef")))
    for month, part in ds.groupby("time.month"):
        part.assign(site=ds.site).to_netcdf(f"t{month}.nc")
    xr.testing.assert_identical(xr.open_dataset(Path("t1.nc"), engine="rhain"), xr.open_dataset("t1.nc"))
    joined = xr.open_dataset("t*.nc", engine="rhain", chunks={}, drop_variables="site")
    xr.testing.assert_identical(joined, ds.drop_vars("site"))
    assert joined.n.dtype == "i2"
    joined.to_netcdf("all.nc")
    xr.testing.assert_identical(xr.open_dataset("all.nc"), joined)
    assert xr.open_dataset("t1.nc", engine="rhain", chunks="auto").site.values.tolist() == list("abcdef")
    with pytest.raises(ValueError, match="always decodes times"):
        xr.open_dataset("t1.nc", engine="rhain", decode_cf=False)


def test_the_engine_gives_durations():
    steps = pd.to_timedelta([1, 2], "D")
    xr.Dataset({"lead": ("step", steps / 4)}, {"step": steps}).to_netcdf("forecast.nc")
    found = xr.open_dataset("forecast.nc", engine="rhain")
    xr.testing.assert_identical(found, xr.open_dataset("forecast.nc"))
    assert xr.open_dataset("forecast.nc", engine="rhain", decode_timedelta=False).step.values.tolist() == [1, 2]


def test_a_runtime_holds_grants_and_limits(tmp_path_factory):
    secret = tmp_path_factory.mktemp("elsewhere") / "secret.txt"
    secret.write_text("x")
    Path("pry.rhai").write_text(f'read_text("{secret}")')
    with pytest.raises(rhain.Error, match="may not read") as refusal:
        rhain.run("pry.rhai")
    assert refusal.value.kind == "Denied" and "allow_read" in refusal.value.__notes__[0]
    assert rhain.Runtime(allow_read=secret.parent).run("pry.rhai") == rhain.run("pry.rhai", files=[secret]) == "x"
    with pytest.raises(rhain.Error, match="time limit"):
        rhain.Runtime(timeout=0.1).eval("loop {}")
    with pytest.raises(rhain.Error, match="memory limit"):
        rhain.Runtime(memory="20MB").eval('let text = "x"; loop { text += text; }')
    with pytest.raises(rhain.Error, match="threads"):
        rhain.Runtime(threads=0)


def test_prints_and_warnings_are_pythons(capsys):
    weather().assign_attrs(valid_max=105.0).to_netcdf("a.nc")
    for _ in range(2):
        with pytest.warns(rhain.Warning, match="valid_range") as caught:
            rhain.eval('print("hello"); open("a.nc").t.mean()')
        assert (capsys.readouterr(), caught[0].filename) == (("hello\n", ""), __file__)
    with warnings.catch_warnings(action="error"), pytest.raises(rhain.Warning):
        rhain.eval('open("a.nc").t.mean()')


PEAK = {"collection": "c", "variable": "t", "spatial_func": "max", "temporal_reducer": "max", "mask": "full"}
CONFIG = {"data_source": {"collections": ["c"]}, "aggregation": {"variables": {"peak": PEAK}}}


def test_events_of_each_kind_give_the_same_rows():
    t = large()
    masks = {key: xr.ones_like(t[key : key + 4], "i1") for key in (10, 300)}
    t.to_netcdf("t.nc")
    for key, mask in masks.items():
        mask.to_netcdf(f"{key}.nc")
    uris = [
        {"event_key": key, "event_mask_uri": Path(f"{key}.nc"), "collection_uris": {"c": ["t.nc"]}} for key in masks
    ]
    pd.DataFrame(uris).astype({"event_mask_uri": str}).to_json("events.json", orient="records")
    tuples = ((key, mask, {"c": t.to_dataset()}, {}) for key, mask in masks.items())
    for events in tuples, uris, "events.json":
        table = rhain.aggregate(CONFIG, events)
        assert table[["event_key", "peak"]].values.tolist() == [[key, t[key : key + 4].max()] for key in masks]


def test_a_failed_event_is_an_error_that_keeps_the_other_rows():
    t = weather()
    events = [("a", t[:2] > 0, {"c": t.to_dataset()}, {}), ("b", t[:2] > 0, {}, {})]
    with pytest.raises(rhain.Error, match="1 of 2 failed.*event `b`") as failure:
        rhain.aggregate(CONFIG, events)
    assert list(failure.value.table.event_key) == ["a"]
    with pytest.warns(rhain.Warning, match="event `b`"):
        assert rhain.aggregate(CONFIG, events, keep_failed=True).peak.isna().tolist() == [False, True]
    with pytest.raises(rhain.Error, match="cannot be resumed"):
        rhain.aggregate(CONFIG, events, output="a.csv", resume=True)


def test_a_config_finds_its_events_as_the_command_does():
    command("new", "storms", ".")
    rhain.run("make_data.rhai")
    command("run", "pipeline.yaml", "--output", "by_command.parquet")
    table = rhain.aggregate("pipeline.yaml", output="by_call.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("by_call.parquet"), pd.read_parquet("by_command.parquet"))
    expected = pd.read_parquet("by_command.parquet")
    pd.testing.assert_frame_equal(table.select_dtypes("number"), expected.select_dtypes("number"))
    chosen = rhain.aggregate("pipeline.yaml", only=list(table.event_key[3:6]), limit=2, fail_fast=True)
    assert list(chosen.event_key) == list(table.event_key[3:5])


def test_an_ingestion_gives_its_summary():
    for month, part in weather().groupby("time.month"):
        part.to_netcdf(f"t{month}.nc")
    first = rhain.ingest("netcdf", [Path("t2.nc"), "t1.nc"], "cube.zarr")
    assert xr.open_zarr("cube.zarr", group="default").sizes["time"] == 59
    assert rhain.ingest("netcdf", "t*.nc", "cube.zarr", update=True).keys() == first.keys()
    xr.testing.assert_equal(xr.open_zarr("cube.zarr", group="default").t, weather())
    with pytest.raises(rhain.Error, match="did you mean `update`"):
        rhain.ingest("netcdf", "t*.nc", "cube.zarr", updat=True)


def test_python_runs_while_rhain_works():
    worker = threading.Thread(target=pytest.raises, args=(rhain.Error, rhain.Runtime(timeout=1).eval, "loop {}"))
    worker.start()
    time.sleep(0.1)
    assert worker.is_alive() and rhain.eval("1 + 1") == 2
    worker.join()


def test_ctrl_c_stops_only_its_own_call():
    assert python("""
        import os, signal, threading, rhain
        other = threading.Thread(target=lambda: print(rhain.eval("sleep(1.5); sample().rain.sum()")))
        other.start()
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            rhain.eval("loop { try { loop {} } catch {} }")
        except KeyboardInterrupt:
            print("stopped")""") == ["stopped", "144.0"]


def test_a_fork_does_not_hang():
    large().to_netcdf("in.nc")
    assert python("""
        import multiprocessing, threading, rhain
        code = 'open("in.nc").t.rolling(#{time: 9}).mean().max("time")'
        inherited, expected = rhain.eval(code), float(rhain.eval(code).max())
        def busy():
            while True:
                rhain.eval(code).load()
        threading.Thread(target=busy, daemon=True).start()
        def work(_):
            return float(inherited.max()) == float(rhain.eval(code).max()) == expected
        for _ in range(10):
            with multiprocessing.get_context("fork").Pool(2) as pool:
                assert all(pool.map(work, range(2)))
        print("done")""") == ["done"]


@pytest.mark.parametrize("order", ["rhain, h5py, netCDF4, rasterio", "rasterio, netCDF4, h5py, rhain"])
def test_it_shares_a_process(order):
    assert python(f"""
        import {order}
        rhain.eval('sample().to_netcdf("a.nc")')
        with h5py.File("a.nc") as one, netCDF4.Dataset("a.nc") as two, rasterio.open("netcdf:a.nc:rain") as three:
            print(one["rain"][:].sum(), two["rain"][:].sum(), three.read().sum(), rhain.eval('open("a.nc").rain.sum()'))
        print(*[line.split()[1] for line in open("/proc/self/status") if line.startswith("THP")])
        """) == [*["144.0"] * 4, "1"]


def test_cells_see_the_notebook_and_keep_their_own():
    from IPython import InteractiveShell

    shell = InteractiveShell(user_ns={"n": 1, "x": object(), "t": weather()})
    shell.run_line_magic("load_ext", "rhain")

    def cell(code, line=""):
        return shell.run_cell_magic("rhain", line, code)

    assert cell("let own = [n].map(|x| x + 1); fn twice(x) { 2 * x } n += 10; own") == [2]
    assert (cell("twice(own[0]) + n"), shell.user_ns["n"]) == (15, 1)
    shell.user_ns["n"] = 5
    cell("t.max() + n", "top")
    assert shell.user_ns["top"] == pytest.approx(float(weather().max()) + 5)
    shell.user_ns["t"] *= 0
    assert cell("t.max()") == 0
    with pytest.raises(rhain.Error, match="`x` holds a object"):
        cell("x")
    cell("let n = 2;")
    shell.run_cell("n = 5")
    assert cell("n") == 5
    shell.user_ns.update(row=np.arange(3.0), square=np.zeros((3, 3)))
    cell("let kept = square + 1; let sum = row.sum();")
    assert np.array_equal(cell("kept * row + sum"), np.ones((3, 3)) * np.arange(3.0) + 3)
    cell("let short = row * 1;")
    with pytest.raises(ValueError, match="`short` was made from numpy arrays of fewer axes"):
        cell("square + short")


def test_the_tutorial_notebook_runs():
    import nbclient
    import nbformat

    notebook = nbformat.read(ROOT / "docs/tutorials/python.ipynb", 4)
    outputs = [output for cell in nbclient.execute(notebook, timeout=120).cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not [output for output in outputs if output.get("name") == "stderr"]
