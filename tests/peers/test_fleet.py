"""A pipeline with scripted hooks on a real Slurm and on the Lambda emulator.

RHAIN_FLEET_CASE names another folder of pipeline.yaml, hooks.rhai and events.json to use.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
import urllib.request
import zipfile
from pathlib import Path

import pytest
import yaml
from conftest import BARE, CASES, RHAIN, keys, rhain, running, slurm_workers, wait_for
from web import Files, serving

RUN = ["run", "pipeline.yaml", "--events", "events.json"]
FLEET = """
slurm: {partition: short, time: "5:00", memory: 500MB, cpus: 1, events_per_unit: 2}
lambda: {events_per_unit: 2, timeout: 10, concurrency: 2}
"""


@pytest.fixture
def table():
    """Lays out the case with six events, and gives the table of a local run."""
    if case := os.environ.get("RHAIN_FLEET_CASE"):
        folder, config, hooks = Path(case), Path(case, "pipeline.yaml").read_text(), Path(case, "hooks.rhai")
    else:
        folder, benches = CASES / "events/storm-attributes", CASES.parents[1] / "benches"
        config, hooks = (benches / "scripted.yaml").read_text().replace("VFLXQV", "PRECLAND"), benches / "hooks.rhai"
    absolute = re.sub(
        r'"([^"]+\.nc4?)"', lambda path: f'"{(folder / path[1]).resolve()}"', (folder / "events.json").read_text()
    )
    events = json.loads(absolute)
    if not case:
        granules = {name: f"{CASES}/events/data/{name}.*.nc4" for name in ("slv", "flx")}
        events = [event | {"collection_uris": granules} for event in events]
    Path("events.json").write_text(json.dumps([events[n % len(events)] | {"event_key": f"e{n}"} for n in range(6)]))
    Path("pipeline.yaml").write_text(config + FLEET)
    shutil.copyfile(hooks, "hooks.rhai")
    rhain(*RUN, "-o", "local.csv")
    return Path("local.csv").read_bytes()


def slow_down(seconds):
    """A worker then lingers before each unit, while it loads the scripts."""
    Path("hooks.rhai").write_text(Path("hooks.rhai").read_text() + f"\nsleep({seconds});")


def start(env, *words):
    return subprocess.Popen([RHAIN, *RUN, *words], env=BARE | env, stderr=subprocess.PIPE, text=True)


def queue(slurm, *flags):
    return subprocess.check_output(["squeue", "--noheader", *flags], env=slurm, text=True).split()


def test_squeue_says_that_it_has_forgotten_a_job_in_the_words_that_rhain_knows(slurm):
    asked = subprocess.run(["squeue", "--array", "--jobs", "999999"], env=slurm, capture_output=True, text=True)
    assert asked.returncode == 1 and "Invalid job id" in asked.stderr


def test_slurm_gives_the_same_bits_with_a_worker_killed(slurm, table):
    slow_down(1.5)
    driver = start(slurm, "--backend", "slurm", "-o", "out.csv")
    victim = wait_for(slurm_workers)[0]
    assert set(queue(slurm, "--format=%P,%l,%m")) == {"short,5:00,500M"}
    os.kill(victim, signal.SIGKILL)
    assert "sent again" in driver.communicate(timeout=120)[1] and driver.returncode == 0
    assert Path("out.csv").read_bytes() == table
    assert "submitted" not in rhain(*RUN, "--backend", "slurm", "-o", "out.csv", "--resume", env=slurm).stderr


def test_a_unit_reduces_the_whole_record_and_a_corrected_granule_is_redone(slurm):
    rhain("new", "storms", ".")
    rhain("run", "make_data.rhai")
    config = yaml.safe_load(Path("pipeline.yaml").read_text()) | yaml.safe_load(FLEET)
    config["data_source"]["collections"]["slv"]["derived"] = {"odd": 'IVT - IVT.mean("time")'}
    spec = {"variable": "odd", "collection": "slv", "spatial_func": "max", "temporal_reducer": "max", "mask": "full"}
    config["aggregation"]["variables"]["odd"] = spec
    Path("pipeline.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    granule = min(Path("data").glob("slv.*"))
    tables = []
    for resume in [], ["--resume"]:
        rhain("run", "pipeline.yaml", "-o", "local.csv")
        rhain("run", "pipeline.yaml", "-o", "out.csv", "--backend", "slurm", *resume, env=slurm)
        tables.append(Path("out.csv").read_bytes())
        assert tables[-1] == Path("local.csv").read_bytes()
        rhain("eval", f'(open("{granule}") * 1.01).to_netcdf("corrected.nc")')
        Path("corrected.nc").replace(granule)
    assert tables[0] != tables[1]


def test_workers_keep_a_cyclones_points_and_units_and_can_be_stopped_by_a_failure(slurm):
    rhain("new", "cyclones", ".")
    rhain("run", "make_data.rhai")
    config = Path("pipeline.yaml")
    config.write_text(config.read_text() + FLEET)
    rhain("run", config, "-o", "local.parquet")
    rhain("run", config, "-o", "out.parquet", "--backend", "slurm", env=slurm)
    assert Path("out.parquet").read_bytes() == Path("local.parquet").read_bytes()
    Path("broken.rhai").write_text('fn peak(steps) { throw "no peak" }')
    config.write_text(config.read_text().replace("temporal_reducer: min", "temporal_reducer: broken.peak"))
    for flags in [], ["--fail-fast"]:
        said = rhain("run", config, "-o", "no.csv", "--backend", "slurm", *flags, env=slurm, code=1).stderr
        assert (said.count("--> "), "--fail-fast has stopped" in said) == (1, bool(flags)), said


def test_slurm_within_the_sites_limits_and_past_the_users_filters(slurm, table):
    """The cluster's arrays hold four tasks."""
    config = yaml.safe_load(Path("pipeline.yaml").read_text())
    config["slurm"] = {"time": "1h30min", "memory": "0.5GB", "events_per_unit": 1}
    Path("pipeline.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    slow_down(1)
    filters = {"SQUEUE_STATES": "SUSPENDED", "SQUEUE_PARTITION": "other"}
    driver = start(slurm | filters, "--backend", "slurm", "-o", "out.csv")
    assert set(wait_for(lambda: queue(slurm, "--format=%l,%m"))) == {"1:30:00,512M"}
    assert "sent again" not in driver.communicate(timeout=120)[1] and driver.returncode == 0
    assert Path("out.csv").read_bytes() == table


def test_ctrl_c_cancels_the_slurm_jobs(slurm, table):
    slow_down(4)
    driver = start(slurm, "--backend", "slurm", "-o", "out.csv")
    wait_for(slurm_workers)
    driver.send_signal(signal.SIGINT)
    assert "cancelled" in driver.communicate(timeout=30)[1] and driver.returncode == 1
    wait_for(lambda: not queue(slurm), 20)
    assert not Path("out.csv").exists() and not list(Path().glob("out.csv.status/results/*"))


def test_a_shipped_script_gets_no_grant_and_no_key_reaches_a_file(slurm, s3):
    spec = {"variable": "T2M", "collection": "c", "spatial_func": "max", "temporal_reducer": "hooks.f", "mask": "full"}
    config = {"data_source": {"collections": ["c"]}, "aggregation": {"variables": {"a": spec}}}
    Path("pipeline.yaml").write_text(json.dumps(config | {"output_credentials": keys("owner")}))
    event = {"event_key": "a", "event_mask_uri": "s3://mine/data/storm_landfall.nc", "input_credentials": keys("me")}
    event |= {"collection_uris": {"c": "s3://sources/data/slv.*.nc4"}, "s3_credentials": keys("archive")}
    Path("events.json").write_text(json.dumps([event]))
    Path("hooks.rhai").write_text('fn f(steps) { sleep(1); read_text("events.json") }')
    driver = start(slurm | s3.endpoint, "--backend", "slurm", "-o", "s3://work/fleet/out.csv", "--allow-read", ".")
    wait_for(slurm_workers)
    assert all(b"secret-word" not in path.read_bytes() for path in Path().glob(".rhain-slurm-*/*"))
    assert re.search("may not read.*hooks.rhai:1", driver.communicate(timeout=120)[1], re.DOTALL)


@pytest.mark.parametrize("output", ["out.csv", "s3://work/lambda/out.csv"])
def test_lambda_gives_the_same_bits_with_a_worker_killed(emulator, s3, table, output):
    (client, function), log = emulator, Path("function.log").absolute()
    # This makes each unit too large for an asynchronous invocation, so that it goes through storage.
    Path("hooks.rhai").write_text(Path("hooks.rhai").read_text() + f'\nprint("loaded"); // {"x" * 300_000}')
    slow_down(1)
    with running([RHAIN], function | s3.env, log):
        driver = start(client | s3.env, "--backend", "lambda", "-o", output)
        wait_for(lambda: "loaded" in log.read_text())
    with running([RHAIN], function | s3.env, log):
        assert "sent again" in driver.communicate(timeout=120)[1] and driver.returncode == 0
    assert (Path(output).read_bytes() if output == "out.csv" else s3.objects("work", "lambda")["out.csv"]) == table
    assert not s3.objects("work", "lambda/out.csv.status/units")


def on_lambda(handler, s3, output, code=0):
    with serving(Path(), handler) as server:
        env = s3.env | {"AWS_ENDPOINT_URL_LAMBDA": server.url}
        return rhain(*RUN, "--backend", "lambda", "-o", output, env=env, code=code).stderr


def test_throttling_loses_no_unit(s3, table):
    """The quota is 0 for the first seconds, longer than a request's own retries, and then 1."""
    slot, opens = threading.Lock(), time.monotonic() + 5

    class Function(Files):
        def do_POST(self):
            unit = self.rfile.read(int(self.headers["Content-Length"]))
            if time.monotonic() < opens or not slot.acquire(blocking=False):
                return self.reply(429, b'{"message": "Rate Exceeded."}')
            Path("unit.json").write_bytes(unit)
            answer = rhain("worker", "unit.json").stdout.encode()
            slot.release()
            self.reply(200, answer)

    Path("pipeline.yaml").write_text(Path("pipeline.yaml").read_text().replace("concurrency: 2", "retries: 0"))
    assert "sent again" not in on_lambda(Function, s3, "out.csv")
    assert Path("out.csv").read_bytes() == table


@pytest.mark.parametrize("output", ["out.csv", "s3://work/broken/out.csv"])
def test_a_function_that_cannot_start_is_told_at_once(s3, table, output):
    class Function(Files):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            if self.headers["x-amz-invocation-type"] == "Event":
                return self.reply(202)
            failure = {"errorType": "Runtime.ExitError", "errorMessage": "Runtime exited with error: exit status 1"}
            self.reply(200, json.dumps(failure).encode(), {"X-Amz-Function-Error": "Unhandled"})

    said = on_lambda(Function, s3, output, code=1)
    assert "cannot start (Runtime.ExitError)" in said and "sent again" not in said


def test_the_zip_runs_as_a_function_on_an_older_glibc(emulator, table):
    (client, function), root = emulator, CASES.parents[1]
    (wheel,) = root.glob("dist/*.whl")
    subprocess.run([sys.executable, root / "deploy/lambda_zip.py", wheel, "rhain.zip"], check=True)
    with zipfile.ZipFile("rhain.zip") as archive:
        assert [(it.filename, it.external_attr >> 16 & 0o777) for it in archive.infolist()] == [("bootstrap", 0o755)]
        archive.extractall()
    glibc = Path(sys.prefix).parent / "glibc"
    (system,) = glibc.glob("*/sysroot/lib64")
    words = [system / "ld-linux-x86-64.so.2", "--library-path", f"{system}:{glibc}/lib", Path("bootstrap").absolute()]
    keys = {"AWS_ACCESS_KEY_ID": "owner", "AWS_SECRET_ACCESS_KEY": "owner-secret-word"}
    with running(words, function, Path("function.log").absolute()):
        rhain(*RUN, "--backend", "lambda", "-o", "out.csv", env=client | keys)
    assert Path("out.csv").read_bytes() == table


def test_the_function_answers_zaggs_payload(emulator, s3):
    (client, function), case = emulator, CASES / "events/storm-attributes"
    event = json.loads((case / "events.json").read_text().replace("../data", "s3://work/data"))[0]
    event |= {"mode": "process_event", "config": yaml.safe_load((case / "pipeline.yaml").read_text())}
    event |= {"return_results": True, "result_url": "s3://work/zagg/a.json"}
    url = f"{client['AWS_ENDPOINT_URL_LAMBDA']}/2015-03-31/functions/rhain/invocations"
    with running([RHAIN], function | s3.env, Path("function.log").absolute()):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        response = json.load(direct.open(url, json.dumps(event).encode(), timeout=60))
    assert response["statusCode"] == 200 and response == json.loads(s3.objects("work", "zagg")["a.json"])
    names, row = (line.split(",") for line in (case / "expected.csv").read_text().splitlines()[:2])
    expected = {name: float(cell or "nan") for name, cell in zip(names[2:], row[2:], strict=True)}
    assert json.loads(response["body"])["results"] == pytest.approx(expected, rel=1e-5, nan_ok=True)
