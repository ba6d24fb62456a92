"""Scripts and ingestion on a real Slurm, on the Lambda emulator, and on a function that misbehaves on purpose."""

import contextlib
import itertools
import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from conftest import BARE, RHAIN, rhain, running, slurm_workers
from web import Files, serving

OPEN = "let t = open(args.input).t;"
JOBS = {
    "climatology": 'let months = t.groupby("time.month"); (months - months.mean()).to_zarr(args.out);',
    "kernel": """
        fn leak(series) { let held = 0; let all = []; for x in series { held = 0.9 * held + x; all.push(held); } all }
        apply(leak, t.fillna(0), "time").rename("t").to_zarr(args.out);""",
    "rechunk": "t.to_zarr(args.out, #{chunks: #{time: 1096, lat: 10, lon: 12}});",
}
COPY = "(t * 2).to_zarr(args.out, #{chunks: #{time: 40}});"
CHUNKS = ["--option", 'zarr_chunk_shape={"time": 50}']
PATIENT = "slurm: {cpus: 1, retries: 10}\nlambda: {timeout: 2, retries: 10}"
KEYS = {"AWS_ACCESS_KEY_ID": "owner", "AWS_SECRET_ACCESS_KEY": "owner-secret-word"}


@pytest.fixture(autouse=True)
def record(in_empty_folder):
    """Three yearly files in `in/`, with missing cells."""
    days = pd.date_range("2000", "2002-12-31")
    values = np.random.default_rng(1).normal(280, 10, (days.size, 40, 60)).astype("f4")
    values[values > 300] = np.nan
    grid = {"time": days, "lat": np.arange(40.0), "lon": np.arange(60.0)}
    data = xr.DataArray(values, grid, name="t", attrs={"units": "K"})
    Path("in").mkdir()
    for year, part in data.groupby("time.year"):
        part.to_netcdf(f"in/{year}.nc", encoding={"t": {"zlib": True, "chunksizes": (8, 40, 60)}})
    Path("fleet.yaml").write_text(PATIENT)
    return data


def command(job, out, source="in"):
    if job == "ingestion":
        return ["ingest", "netcdf", "-i", source, "-t", out, *CHUNKS]
    Path("job.rhai").write_text(OPEN + JOBS.get(job, job))
    return ["run", "job.rhai", "--arg", f"input={source}{'' if '.' in source else '/*.nc'}", "--arg", f"out={out}"]


def tree(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def data_of(objects):
    """Every chunk and document of a store, and their checksums. Nothing else may be left in it."""
    records = {name for name in objects if name.startswith(".rhain/runs/")} | {".rhain/store.json"}
    found = {name: content for name, content in objects.items() if name not in records}
    return found | {"checksums": json.loads(objects[".rhain/store.json"])["checksums"]}


def start(words, env):
    return subprocess.Popen(
        [RHAIN, *words], env=BARE | env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )


@pytest.mark.parametrize("job", [*JOBS, "ingestion"])
def test_slurm_gives_the_local_bits_with_workers_killed(slurm, job):
    rhain(*command(job, "local.zarr"))
    driver = start([*command(job, "out.zarr"), "--backend", "slurm", "--units", "4", "--fleet", "fleet.yaml"], slurm)
    chance, seen = random.Random(job), set()
    while driver.poll() is None and len(seen) < 6:
        for worker in set(slurm_workers()) - seen:
            time.sleep(chance.uniform(0, 0.04) if seen else 0)
            with contextlib.suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)
            seen.add(worker)
    said = driver.communicate(timeout=200)[1]
    assert driver.returncode == 0 and "sent again" in said, said
    assert data_of(tree("out.zarr")) == data_of(tree("local.zarr"))
    assert not [*Path().glob(".rhain-*"), *Path().glob("*.status")]


@pytest.mark.parametrize("job", [*JOBS, "ingestion"])
def test_lambda_and_s3_give_the_local_bits_with_workers_killed(emulator, s3, job):
    (client, function), log = emulator, Path("function.log").absolute()
    s3.upload("in", "work", f"{job}/in")
    rhain(*command(job, "local.zarr"))
    words = [*command(job, f"s3://work/{job}/out.zarr", f"s3://work/{job}/in"), "--fleet", "fleet.yaml"]
    driver = start([*words, "--backend", "lambda", "--units", "6"], client | s3.env)
    chance = random.Random(job)
    # The first dies in the middle of a unit for certain, since its storage never answers.
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        endpoint = {"AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        with running([RHAIN], function | s3.env | endpoint, log):
            waiting = silent.accept()[0]
        waiting.close()
    for _ in range(3):
        with running([RHAIN], function | s3.env, log):
            time.sleep(chance.uniform(0.1, 0.3))
    with running([RHAIN], function | s3.env, log):
        said = driver.communicate(timeout=200)[1]
    assert driver.returncode == 0 and "sent again" in said, said
    assert data_of(s3.objects("work", f"{job}/out.zarr")) == data_of(tree("local.zarr"))
    assert not s3.objects("work", f"{job}/out.zarr.status")


def work(unit):
    return subprocess.run([RHAIN, "worker"], input=unit, env=BARE | KEYS, capture_output=True, timeout=200)


def on_function(words, handle=work, code=0, env=None):
    """Runs with a function that has `handle` do each unit, or lose it by giving `None`. Gives stderr and the units."""
    units = []

    class Function(Files):
        def do_POST(self):
            unit = self.rfile.read(int(self.headers["Content-Length"]))
            is_probe = json.loads(unit)["mode"] == "probe"
            units.extend([] if is_probe else [unit])
            done = work(unit) if is_probe else handle(unit)
            self.reply(200, done.stdout if done and done.stdout else b'{"errorMessage": "it died"}')

    with serving(Path(), Function) as server:
        env = KEYS | {"AWS_ENDPOINT_URL_LAMBDA": server.url} | (env or {})
        return rhain(*words, "--backend", "lambda", env=env, code=code).stderr, units


def blocks_of(units):
    return sum(json.loads(unit)["blocks"]["end"] - json.loads(unit)["blocks"]["start"] for unit in units)


@pytest.mark.parametrize(
    ("code", "out"),
    [
        ('t.resample("MS").std().to_netcdf(args.out)', "out.nc"),
        ('t.quantile(0.9, "time").to_netcdf(args.out)', "out.nc"),
        ("t.rolling(#{time: 5}).mean().area_mean().to_csv(args.out)", "out.csv"),
        ('let top = t.max(); (t / top).sum("time").to_csv(args.out)', "out.csv"),
    ],
)
def test_files_are_assembled_by_the_submitter(code, out):
    rhain(*command(code, f"local-{out}"))
    _, units = on_function([*command(code, out), "--units", "3"])
    assert len(units) >= 3
    if out.endswith(".nc"):
        assert xr.load_dataset(out).t.values.tobytes() == xr.load_dataset(f"local-{out}").t.values.tobytes()
    else:
        assert Path(out).read_bytes() == Path(f"local-{out}").read_bytes()


def test_small_work_stays_here_unless_units_are_asked_for():
    assert on_function(command("climatology", "out.zarr"))[1] == []
    assert not Path(".rhain-status").exists()
    assert len(on_function([*command(COPY, "copy.zarr"), "--units", "7"])[1]) == 7
    assert "--backend" in rhain(*command(COPY, "copy.zarr"), "--units", "7", code=2).stderr


@pytest.mark.parametrize("job", ["kernel", "rechunk"])
def test_units_that_are_asked_for_are_made_by_rechunking(job):
    words = ["explain", *command(job, "out.zarr")[1:], "--backend", "slurm", "--units", "3", "--json"]
    (entry,) = json.loads(rhain(*words).stdout)
    assert len(entry["cost"]["fleet"]) > 1 and {stage["units"] for stage in entry["cost"]["fleet"]} == {3}


def test_repeated_and_late_units_change_nothing():
    rhain(*command(COPY, "local.zarr"))
    tries = itertools.count()

    def handle(unit):
        twin = threading.Thread(target=work, args=[unit])
        twin.start()
        done = work(unit)
        twin.join()
        return done if next(tries) % 3 else None

    _, units = on_function([*command(COPY, "out.zarr"), "--units", "5"], handle)
    assert data_of(tree("out.zarr")) == data_of(tree("local.zarr"))
    rhain("eval", '(open("in/2000.nc") * NAN).to_zarr("out.zarr", #{mode: "w", chunks: #{time: 40}})')
    before = tree(".")
    assert all(b"the run has ended" in work(unit).stderr for unit in units)
    assert tree(".") == before


def two_then_none():
    tries = itertools.count()

    def handle(unit):
        return work(unit) if next(tries) < 2 else time.sleep(1)

    return handle


@pytest.mark.parametrize("job", [COPY, "ingestion"])
@pytest.mark.parametrize("is_changed", [False, True])
def test_resume_goes_on_from_what_is_done_unless_its_input_has_changed(record, job, is_changed):
    Path("fleet.yaml").write_text("lambda: {retries: 0}")
    words = [*command(job, "out.zarr"), "--units", "6", "--fleet", "fleet.yaml"]
    said, first = on_function(words, two_then_none(), code=1)
    assert "--resume" in said and not Path("out.zarr/zarr.json").exists()
    for year in ("2000", "2001", "2002") if is_changed else ():
        (record.sel(time=year) + 1).to_netcdf(f"in/{year}.nc", encoding={"t": {"chunksizes": (8, 40, 60)}})
    _, second = on_function([*words, "--resume"])
    assert len(second) == (6 if is_changed else 4) and (blocks_of(second) < blocks_of(first)) != is_changed
    rhain(*command(job, "local.zarr"))
    assert data_of(tree("out.zarr")) == data_of(tree("local.zarr"))
    assert not [*Path().glob(".rhain-*"), *Path().glob("*.status")]


def test_resume_trusts_no_chunk_that_another_write_has_discarded():
    Path("fleet.yaml").write_text("lambda: {retries: 0}")
    words = [*command(COPY, "out.zarr"), "--units", "6", "--fleet", "fleet.yaml"]
    on_function(words, two_then_none(), code=1)
    shutil.rmtree("out.zarr")
    assert len(on_function([*words, "--resume"])[1]) == 6
    rhain(*command(COPY, "local.zarr"))
    assert data_of(tree("out.zarr")) == data_of(tree("local.zarr"))


def test_resume_does_not_write_again_what_was_committed():
    code = '(t * 2).to_zarr(args.out, #{mode: "w"}); if read_text("go.txt") != "go" { throw "not yet" }'
    Path("go.txt").write_text("wait")
    words = [*command(code, "out.zarr"), "--units", "2"]
    on_function(words, code=1)
    Path("go.txt").write_text("go")
    assert on_function([*words, "--resume"])[1] == []
    assert not Path(".rhain-status").exists()


@pytest.mark.parametrize(
    "code",
    [
        't[0..9].to_zarr(args.out); open(args.out); t[9..19].to_zarr(args.out, #{append_dim: "time"});',
        '(open("own.zarr") + 1).to_zarr("own.zarr", #{mode: "w"});',
    ],
)
def test_a_resumed_script_never_reads_what_it_wrote_later(code):
    rhain("eval", 'open("in/2000.nc").to_zarr("own.zarr")')
    code = re.sub(r"t\[(\d+)\.\.(\d+)]", r"t.isel(#{time: slice(\1, \2)})", code)
    words = [*command(code + 'throw "cut short";', "out.zarr"), "--units", "2", "--allow-write", "own.zarr"]
    assert "cut short" in on_function(words, code=1)[0]
    assert "wrote after this line" in on_function([*words, "--resume"], code=1)[0]


def test_chunks_that_have_gone_are_not_committed():
    def handle(unit):
        done = work(unit)
        shutil.rmtree("out.zarr/t")
        return done

    assert "has gone" in on_function([*command(COPY, "out.zarr"), "--units", "1"], handle, code=1)[0]
    assert not Path("out.zarr").exists()


def test_two_runs_of_one_command_leave_each_other_alone(slurm):
    Path("100%j").mkdir()
    words = [*command('print(t.mean("time").max())', "none"), "--units", "2", "--status", "100%j/status"]
    others = []

    def handle(unit):
        others.append(rhain(*words, "--backend", "slurm", env=slurm))
        return work(unit)

    assert "sent again" not in on_function([*words[:-3], "1", *words[-2:]], handle)[0] + others[0].stderr
    assert not list(Path("100%j").iterdir())


@pytest.mark.parametrize("kind", ["file", "our store", "another's store"])
def test_an_input_that_has_changed_since_planning_fails_the_run(record, kind):
    source = "in" if kind == "file" else "in.zarr"
    if kind == "our store":
        rhain("eval", 'open("in/*.nc").to_zarr("in.zarr", #{chunks: #{time: 100}})')
    elif kind != "file":
        record.to_zarr(source, encoding={"t": {"chunks": (100, 40, 60)}})

    def change():
        if kind == "file":
            (record.sel(time="2001") + 1).to_netcdf("new.nc")
            Path("new.nc").replace("in/2001.nc")
        elif kind == "our store":
            rhain("eval", '(open("in/*.nc") * 2).to_zarr("in.zarr", #{mode: "w", chunks: #{time: 100}})')
        else:
            zarr.open_array("in.zarr/t", mode="r+")[500] = 0

    said, _ = on_function([*command(COPY, "out.zarr", source), "--units", "1"], lambda it: change() or work(it), 1)
    assert re.search("changed.* since", said) and "sent again" not in said
    assert not Path("out.zarr").exists()


def test_an_append_to_our_store_disturbs_no_run():
    rhain("eval", 'open("in/200[01].nc").to_zarr("in.zarr", #{chunks: #{time: 100}})')
    rhain(*command(COPY, "local.zarr", "in.zarr"))

    def handle(unit):
        rhain("eval", 'open("in/2002.nc").to_zarr("in.zarr", #{append_dim: "time"})')
        return work(unit)

    on_function([*command(COPY, "out.zarr", "in.zarr"), "--units", "1"], handle)
    assert data_of(tree("out.zarr")) == data_of(tree("local.zarr"))


def test_workers_get_the_sources_of_their_plan_and_no_script_or_secret():
    class Guarded(Files):
        def do_GET(self):
            return super().do_GET() if self.path.endswith("?token=secret-word") else self.reply(403)

        do_HEAD = do_GET

    def handle(unit):
        (order,) = Path(".rhain-status").rglob("order-*")
        assert b"2001.nc" in order.read_bytes()
        assert not any(word in order.read_bytes() for word in (b"2000.nc", b"secret-word", b"a private remark"))
        return work(unit)

    with serving(Path("in"), Guarded) as server:
        places = json.dumps([f"{server.url}/{year}.nc?token=secret-word" for year in (2000, 2001)])
        code = 'open(args.files).t.sel(#{time: "2001"}).mean("time").to_csv(args.out); // a private remark'
        Path("job.rhai").write_text(code)
        words = ["run", "job.rhai", "--arg-json", f"files={places}", "--allow-net", "127.0.0.1"]
        rhain(*words, "--arg", "out=local.csv")
        assert "sent again" not in on_function([*words, "--arg", "out=out.csv", "--units", "2"], handle)[0]
    assert Path("out.csv").read_bytes() == Path("local.csv").read_bytes()


def test_a_mistake_in_a_kernel_is_told_once_at_its_line():
    code = '\napply(|x| if x > 299 { throw "too warm" } else { x }, t).to_zarr(args.out);'
    said, _ = on_function([*command(code, "out.zarr"), "--units", "3"], code=1)
    assert "too warm" in said and "job.rhai:2" in said and "sent again" not in said
    assert not Path("out.zarr").exists()


def test_a_worker_of_another_build_is_refused_at_once():
    def handle(unit):
        return work(json.dumps(json.loads(unit) | {"build": "0.0.0"}).encode())

    said, _ = on_function([*command(COPY, "out.zarr"), "--units", "2"], handle, code=2)
    assert "same source" in said and "sent again" not in said


@pytest.mark.parametrize("suffix", ["zarr", "icechunk"])
@pytest.mark.parametrize("flags", [[], ["--write-mode", "staged"], ["--option", "zarr_sharding=true"]])
def test_a_backfill_appends_replaces_and_inserts(record, suffix, flags):
    Path("in").rename("all")
    Path("in").mkdir()
    for years, shift in (["2000"], 0), (["2002"], 0), (["2000", "2001"], 1):
        for year in years:
            (record.sel(time=year) + shift).to_netcdf(f"in/{year}.nc")
        rhain(*command("ingestion", "local.zarr"), "--option", "update=true")
        words = [*command("ingestion", f"out.{suffix}"), "--option", "update=true", "--units", "2", *flags]
        assert on_function(words)[1]
    rhain("verify", f"out.{suffix}")
    rhain("eval", f'open("out.{suffix}", #{{group: "default"}}).to_netcdf("out.nc")')
    xr.testing.assert_equal(xr.load_dataset("out.nc"), xr.open_zarr("local.zarr", group="default").load())


def test_detection_is_spread_and_tracks_cross_units(slurm):
    rhain("new", "storms", "storms")
    rhain("run", "make_data.rhai", cwd="storms")
    rhain("run", "storms/pipeline.yaml", "-o", "local.csv")
    _, units = on_function(["run", "storms/pipeline.yaml", "-o", "out.csv", "--units", "9"])
    assert sum(json.loads(unit)["mode"] == "process_blocks" for unit in units) >= 9
    assert Path("out.csv").read_bytes() == Path("local.csv").read_bytes()
    code = 'import rhain; rhain.aggregate("storms/pipeline.yaml", backend="slurm", output="python.csv")'
    subprocess.run([sys.executable, "-c", code], env=slurm, check=True)
    assert Path("python.csv").read_bytes() == Path("local.csv").read_bytes()


def test_explain_tells_units_bytes_and_requests_and_sends_nothing(record):
    before = set(Path().iterdir()) | {Path("job.rhai")}
    words = ["explain", *command(COPY, "out.zarr")[1:], "--backend", "slurm", "--units", "5"]
    ((traffic,),) = (entry["cost"]["fleet"] for entry in json.loads(rhain(*words, "--json").stdout))
    assert traffic["units"] == 5 and traffic["written_bytes"] == record.nbytes
    assert record.nbytes <= traffic["input_bytes"] < 1.1 * record.nbytes and traffic["requests"] > 1096 / 8
    assert "5 units" in rhain(*words).stdout
    assert set(Path().iterdir()) == before
