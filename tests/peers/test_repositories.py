"""Icechunk repositories, against Python's icechunk. Its version 1 has format 1 alone, so each version runs a part."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import icechunk
import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
import zarr
from conftest import BARE, RHAIN, evaluate, free_ports, listens, rhain, running, wait_for
from web import serving

reads_format_2 = pytest.mark.skipif(icechunk.__version__.startswith("1."), reason="a new repository has format 2")


def days(start, count, seed=0, side=20):
    cells = np.random.default_rng(seed).random((count, side, side), "f4")
    coords = {"time": pd.date_range(start, periods=count), "lat": np.arange(side) / 9, "lon": np.arange(side) / 9}
    return xr.Dataset({"v": (("time", "lat", "lon"), cells, {"units": "K"})}, coords)


def create(path="r", **options):
    return icechunk.Repository.create(icechunk.local_filesystem_storage(str(path)), **options)


def opened(path="r"):
    return icechunk.Repository.open(icechunk.local_filesystem_storage(str(path)))


def commit(repository, data, branch="main", **options):
    session = repository.writable_session(branch)
    data.to_zarr(session.store, consolidated=False, **options)
    return session.commit("by Python")


def stored(path="r", group=None, **version):
    session = opened(path).readonly_session(**(version or {"branch": "main"}))
    return xr.open_zarr(session.store, group=group, consolidated=False).load()


def commits(path="r"):
    return len(list(opened(path).ancestry(branch="main"))) - 1


def test_a_branch_a_tag_and_a_snapshot_are_read(tmp_path):
    repository = create()
    first = commit(repository, days("2020-01-01", 3), encoding={"v": {"chunks": (1, 5, 5), "shards": (2, 10, 10)}})
    repository.create_tag("v1", first)
    repository.create_branch("trial", first)
    commit(repository, days("2020-01-04", 1), "trial", append_dim="time")
    commit(repository, days("2020-01-04", 2), append_dim="time")
    for options, steps in [("", 5), ('branch: "trial"', 4), ('tag: "v1"', 3), (f'snapshot: "{first}"', 3)]:
        assert evaluate(f'open("r", #{{{options}}}).v.shape[0]') == steps
    with serving(tmp_path) as server:
        assert evaluate(f'open("{server.url}/r").v.values()') == stored().v.values.tolist()
    assert "v1" in rhain("eval", 'open("r", #{tag: "v2"})', code=1).stderr
    days("2020-01-01", 1).to_zarr("a.zarr")
    assert "Icechunk" in rhain("eval", 'open("a.zarr", #{tag: "v1"})', code=1).stderr


def test_rhain_and_python_take_turns_and_each_write_is_one_commit():
    repository, parts = create(), [days(f"2020-01-0{day}", 2, day) for day in (1, 3, 5, 7)]
    first = commit(repository, parts[0], encoding={"v": {"chunks": (3, 20, 20)}})
    for nth in 1, 3:
        parts[nth].to_netcdf("next.nc")
        rhain("eval", 'open("next.nc").to_zarr("r", #{append_dim: "time"})')
        if nth == 1:
            commit(opened(), parts[2], append_dim="time")
    xr.testing.assert_equal(stored(), xr.concat(parts, "time"))
    assert "2 runs" in rhain("info", "r").stdout
    rhain("verify", "r")
    assert (
        "2020-01-07"
        in rhain("eval", 'open("next.nc").isel(#{time: [1, 0]}).to_zarr("r", #{append_dim: "time"})', code=1).stderr
    )
    rhain("eval", 'open("r").v.rename("w").isel(#{time: 0..1}).to_zarr("r", #{mode: "w"})')
    assert list(stored()) == ["w"] and commits() == 5
    xr.testing.assert_equal(stored(snapshot_id=first), parts[0])


def test_a_time_axis_that_must_be_encoded_again_stays_readable():
    commit(create(), days("2020-01-01", 2))
    later = days("2020-01-03T06:30", 1)
    later.to_netcdf("next.nc")
    rhain("eval", 'open("next.nc").to_zarr("r", #{append_dim: "time"})')
    xr.testing.assert_equal(stored(), xr.concat([days("2020-01-01", 2), later], "time"))


def ingest(target, *options):
    return ["ingest", "netcdf", "-i", "in", "-t", target, "--option", "update=true", *options]


@reads_format_2
def test_an_ingestion_makes_a_repository_inserts_and_replaces():
    Path("in").mkdir()
    for day, seed in (3, 0), (1, 1), (3, 2):
        days(f"2020-01-0{day}", 2, seed).to_netcdf(f"in/{day}.nc")
        rhain(*ingest("a.icechunk"))
    rhain(*ingest("a.icechunk"))
    xr.testing.assert_equal(stored("a.icechunk", "default"), xr.open_mfdataset("in/*.nc").load())
    assert commits("a.icechunk") == 3


@reads_format_2
def test_a_repository_on_s3(s3):
    days("2020-01-01", 4).to_netcdf("a.nc")
    for steps, options in ("0..2", ""), ("2..4", 'append_dim: "time"'):
        code = f'open("a.nc").isel(#{{time: {steps}}}).to_zarr("s3://work/a.icechunk", #{{{options}}})'
        rhain("eval", code, env=s3.env)
    assert evaluate('(open("s3://work/a.icechunk").v - open("a.nc").v).abs().max()', s3.env) == 0
    xr.testing.assert_equal(stored(s3.download("work", "a.icechunk", "copy")), days("2020-01-01", 4))


@pytest.mark.parametrize("target", ["r", pytest.param("new.icechunk", marks=reads_format_2)])
def test_after_a_kill_python_reads_the_old_values_or_the_new(target):
    create()
    Path("in").mkdir()
    words, before, seconds = [RHAIN, *ingest(target, "--option", 'zarr_chunk_shape={"time": 1}')], None, 0.05
    for nth, share in enumerate(np.linspace(0.1, 1.1, 21)):
        new = days("2020-01-01", 30, nth)
        new.to_netcdf("in/a.nc")
        with subprocess.Popen(words, env=BARE, stdout=subprocess.DEVNULL) as writer:
            time.sleep(share * seconds)
            writer.send_signal(signal.SIGKILL)
        assert before is None or any(stored(target, "default").equals(each) for each in (before, new))
        start = time.monotonic()
        rhain(*words[1:])
        before, seconds = new, max(seconds, time.monotonic() - start) if nth < 3 else seconds
        xr.testing.assert_equal(stored(target, "default"), new)


def test_a_changed_or_lost_chunk_is_an_error():
    days("2020-01-01", 1).to_netcdf("a.nc")
    rhain("eval", 'open("a.nc").to_zarr("a.icechunk")')
    chunk = max(Path("a.icechunk/chunks").iterdir(), key=os.path.getsize)
    chunk.write_bytes(chunk.read_bytes()[:-1] + b"?")
    assert "checksum" in rhain("eval", 'open("a.icechunk").v.max()', code=1).stderr
    rhain("verify", "a.icechunk", code=1)
    chunk.unlink()
    assert chunk.name in rhain("eval", 'open("a.icechunk").v.max()', code=1).stderr


def test_a_failed_write_leaves_no_repository():
    rhain("eval", 'apply(|x| if x > 0 { throw "no" } else { x }, sample().rain).to_zarr("a.icechunk")', code=1)
    assert not Path("a.icechunk").exists()


def test_virtual_chunks_obey_the_grants_and_must_be_unchanged(tmp_path_factory):
    target = tmp_path_factory.mktemp("elsewhere") / "cells"
    target.write_bytes(b"head" + np.arange(4.0).tobytes())
    config = icechunk.RepositoryConfig.default()
    place = icechunk.local_filesystem_store(str(target.parent))
    config.set_virtual_chunk_container(icechunk.VirtualChunkContainer(f"file://{target.parent}/", place))
    session = create(config=config).writable_session("main")
    zarr.group(session.store).create_array("v", shape=[4], dtype="f8", compressors=None, dimension_names=["x"])
    listed = pd.Timestamp(time.time() + 1, unit="s", tz="UTC").to_pydatetime()
    session.store.set_virtual_ref("v/c/0", f"file://{target}", offset=4, length=32, checksum=listed)
    session.commit("virtual")
    Path("sum.rhai").write_text('print(open("r").v.sum());')
    assert "--allow-read" in rhain("run", "sum.rhai", code=1).stderr
    assert rhain("run", "sum.rhai", "--allow-read", target.parent).stdout == "6.0\n"
    os.utime(target, (time.time() + 60,) * 2)
    assert "has changed" in rhain("eval", 'open("r").v.sum()', code=1).stderr


SOURCE = """
fn periods(start, end) { period_ids(start, min(time(end), time("2024-01-06")), "daily") }
fn fetch_period(id) {
    print(`fetch ${id}`);
    let value = time(id).day;
    field([[value, value], [0, 0]], #{dims: ["lat", "lon"], coords: #{lat: [1.5, 0.5], lon: [0.5, 1.5]}})
}
"""


def instance(more=""):
    Path("plugins/datasets").mkdir(parents=True)
    Path("plugins/source.rhai").write_text(SOURCE)
    Path("climate-service.yaml").write_text(
        f"data_dir: data\nplugins_dir: plugins\nextent: {{bbox: [0, 0, 2, 2]}}\n{more}"
    )
    Path("plugins/datasets/d.yaml").write_text(
        "- {id: d, name: D, variable: v, units: mm, period_type: daily, ingestion: {plugin: source},"
        " sync: {kind: temporal, execution: append}}"
    )


def served(name):
    (port,) = free_ports(1)
    with running([RHAIN, "serve", "--port", port], BARE, Path("server.log").absolute()):
        wait_for(lambda: listens(port))
        return xr.open_zarr(f"http://127.0.0.1:{port}/zarr/{name}").load()


def test_an_instance_keeps_and_serves_repositories():
    instance("store_format: icechunk")
    rhain("datasets", "ingest", "d", "--start", "2024-01-02", "--end", "2024-01-03")
    rhain("datasets", "sync", "d")
    rhain("datasets", "ingest", "d", "--start", "2024-01-01", "--end", "2024-01-06", "--overwrite")
    assert [path.name for path in Path("data").glob("[!.]*")] == ["d.icechunk"]
    assert served("d").v[:, 0, 0].values.tolist() == [1, 2, 3, 4, 5, 6]
    if not icechunk.__version__.startswith("1."):
        xr.testing.assert_equal(stored("data/d.icechunk"), served("d"))


@pytest.mark.parametrize("group", [None, "0"])
def test_the_folder_of_an_open_climate_service_is_taken_over(group):
    instance()
    times = pd.to_datetime(["2024-01-03", "2024-01-04", "2024-01-01", "2024-01-02"])
    cells = np.array([[[0, 0], [day.day] * 2] for day in times], "f4")
    mapping = ((), 0, {"crs_wkt": pyproj.CRS(4326).to_wkt()})
    theirs = xr.Dataset(
        {"v": (("t", "y", "x"), cells, {"units": "mm", "grid_mapping": "spatial_ref"})},
        {"t": times, "y": [0.5, 1.5], "x": [0.5, 1.5], "spatial_ref": mapping},
    )
    commit(create("data/downloads/d.icechunk"), theirs, group=group, encoding={"v": {"chunks": (1, 2, 2)}})
    assert json.loads(rhain("datasets", "show", "d").stdout)["periods"] == 4
    fetched = re.findall("fetch (.*)", rhain("datasets", "sync", "d").stderr)
    assert sorted(fetched) == ["2024-01-05", "2024-01-06"]
    assert served("d").v.sel(y=1.5, x=0.5).values.tolist() == [1, 2, 3, 4, 5, 6]
    assert commits("data/downloads/d.icechunk") == 1
