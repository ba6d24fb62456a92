"""The synthetic cases, credentials and writers, against SeaweedFS."""

import contextlib
import http.client
import json
import subprocess
import time
from pathlib import Path

import pytest
import xarray as xr
import yaml
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from conftest import BARE, CASES, RHAIN, evaluate, keys, rhain, wait_for
from web import Files, serving


def named(folder):
    return pytest.mark.parametrize("case", sorted(p.name for p in (CASES / folder).iterdir() if p.name != "data"))


@named("events")
def test_events_give_the_same_bits_as_from_files(s3, case):
    folder = CASES / "events" / case
    code = int((folder / "expected_error.txt").exists())
    Path("events.json").write_text((folder / "events.json").read_text().replace("../data", "s3://work/data"))
    rhain("run", folder / "pipeline.yaml", "--events", folder / "events.json", "-o", "out.csv", code=code)
    words = ["run", folder / "pipeline.yaml", "--events", "events.json", "-o", f"s3://work/{case}/out.csv"]
    rhain(*words, env=s3.env, code=code)
    expected = Path("out.csv").read_bytes() if Path("out.csv").exists() else None
    assert s3.objects("work", case).get("out.csv") == expected


@named("ingest")
def test_ingest_gives_the_expected_store(s3, case):
    folder, store = CASES / "ingest" / case, f"{case}/initial.zarr"
    s3.upload(folder, "work", case)
    for step in yaml.safe_load((folder / "case.yaml").read_text())["steps"]:
        before = s3.objects("work", store)
        words = ["-i", f"s3://work/{case}/{step['input']}", "-t", f"s3://work/{store}", *step["args"]]
        done = rhain("ingest", "netcdf", *words, env=s3.env, code=int(not step["ok"]))
        assert all(word in done.stderr for word in step["mentions"])
        assert step["ok"] or s3.objects("work", store) == before
    if (folder / "expected.nc").exists():
        found, expected = xr.open_zarr(s3.download("work", store, "copy"), group="default"), folder / "expected.nc"
        both = [
            each.drop_vars("firecube_timestamp_state", errors="ignore") for each in (found, xr.load_dataset(expected))
        ]
        xr.testing.assert_allclose(*(each.reset_coords() for each in both), rtol=1e-6)
        rhain("verify", f"s3://work/{store}", env=s3.env)


def test_each_channel_has_its_own_credentials(s3):
    case = CASES / "events/storm-attributes"
    expected = rhain("run", case / "pipeline.yaml", "--events", case / "events.json", "-o", "out.csv") and Path(
        "out.csv"
    )
    config = yaml.safe_load((case / "pipeline.yaml").read_text())
    config["output_credentials"] = keys("owner") | {"endpointUrl": s3.url}
    Path("pipeline.yaml").write_text(yaml.safe_dump(config, sort_keys=False))

    def run(bucket, code=0, env=None, **credentials):
        events = json.loads((case / "events.json").read_text().replace("../data", f"s3://{bucket}/data"))
        for event in events:
            event["collection_uris"] = json.loads(json.dumps(event["collection_uris"]).replace(bucket, "sources"))
        Path("events.json").write_text(json.dumps([event | credentials for event in events]))
        words = ["run", "pipeline.yaml", "--events", "events.json", "-o", "s3://work/channels/out.csv"]
        return rhain(*words, "--allow-env", "WORD", env=s3.endpoint | (env or {}), code=code).stderr

    run("mine", s3_credentials=keys("archive"), input_credentials=keys("me"))
    assert s3.objects("work", "channels")["out.csv"] == expected.read_bytes()
    run("public", s3_credentials=keys("archive"), input_credentials="unsigned")
    assert "mask" in run("mine", 1, s3_credentials=keys("owner"))
    assert "collection" in run("mine", 1, input_credentials=keys("owner"))

    Path("credentials").write_text("[reader]\naws_access_key_id = me\naws_secret_access_key = me-secret-word\n")
    Path("keys.rhai").write_text('fn get() { #{accessKeyId: "archive", secretAccessKey: env("WORD")} }')
    config["data_source"]["credentials_provider"] = "keys.get"
    Path("pipeline.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    run(
        "mine",
        env={"AWS_PROFILE": "reader", "AWS_SHARED_CREDENTIALS_FILE": "credentials", "WORD": "archive-secret-word"},
    )


def test_scripts_read_globs_and_write_every_format(s3):
    code = """
        let t = open("s3://work/data/slv.*.nc4").T2M;
        t.to_netcdf("s3://work/out/é t.nc"); t.to_zarr("s3://work/out/t.zarr"); t.mean("time").to_csv("s3://work/out/t.csv");
        [open("s3://work/out/é t.nc").T2M.sum(), open("s3://work/out/t.zarr").T2M.sum(), exists("s3://work/out/t.csv")]
    """
    total = evaluate(f'open("{CASES}/events/data/slv.*.nc4").T2M.sum()')
    assert evaluate(code, s3.env) == pytest.approx([total, total, True], rel=1e-12)


def writer(s3, source, store):
    words = ["ingest", "netcdf", "-i", source, "-t", f"s3://work/{store}", "--option", 'zarr_chunk_shape={"time":1}']
    return subprocess.Popen([RHAIN, *words], env=BARE | s3.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)


def test_of_two_racing_writers_one_wins_whole(s3):
    rhain("eval", 'sample().to_netcdf("0.nc"); (sample() + 1).to_netcdf("1.nc")')
    for round_ in range(8):
        codes = [each.wait() for each in [writer(s3, f"{n}.nc", f"race{round_}.zarr") for n in (0, 1)]]
        assert sorted(codes) == [0, 1]
        found = xr.open_zarr(s3.download("work", f"race{round_}.zarr", "copy"), group="default")
        xr.testing.assert_equal(found.load(), xr.load_dataset(f"{codes.index(0)}.nc"))


def test_a_dead_writers_lease_frees_itself(s3):
    source = f"{CASES}/events/data/flx.*.nc4"
    killed = writer(s3, source, "killed.zarr")
    wait_for(lambda: s3.client.list_objects_v2(Bucket="work", Prefix="killed.zarr/default/")["KeyCount"])
    killed.kill()
    killed.wait()
    lease = {"machine": "another", "process": 1, "until": int((time.time() + 3) * 1e6)}
    own = s3.objects("work", "killed.zarr/.rhain").get("lease.json", b"")
    words = ["ingest", "netcdf", "-i", source, "-t", "s3://work/killed.zarr", "--option", "resume_existing=true"]
    for held, wait in (json.dumps(lease).encode(), 3), (own, 0):
        s3.client.put_object(Bucket="work", Key="killed.zarr/.rhain/lease.json", Body=held)
        if wait:
            assert "another writer" in rhain(*words, env=s3.env, code=1).stderr
        time.sleep(wait)
        rhain(*words, env=s3.env)
    rhain("verify", "s3://work/killed.zarr", env=s3.env)
    total = evaluate('open("s3://work/killed.zarr", #{group: "default"}).PRECSN.sum()', s3.env)
    assert total == pytest.approx(evaluate(f'open("{source}").PRECSN.sum()'), rel=1e-12)


def test_a_server_that_ignores_conditional_puts_is_refused(s3):
    class Careless(Files):
        def forward(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            request = AWSRequest(self.command, s3.url + self.path, data=body)
            S3SigV4Auth(Credentials("owner", "owner-secret-word"), "s3", "us-east-1").add_auth(request)
            headers = {name: value for name, value in self.headers.items() if name.lower() == "range"}
            with contextlib.closing(http.client.HTTPConnection(s3.url.removeprefix("http://"))) as real:
                real.request(self.command, self.path, body, headers | dict(request.headers))
                reply = real.getresponse()
                kept = {name: value for name, value in reply.getheaders() if name != "Transfer-Encoding"}
                self.reply(reply.status, reply.read(), kept)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    write = 'sample().to_zarr("s3://work/careless.zarr")'
    with serving(Path(), Careless) as server:
        env = s3.env | {"AWS_ENDPOINT_URL_S3": server.url}
        assert "RHAIN_SOLE_WRITER" in rhain("eval", write, env=env, code=1).stderr
        assert not s3.objects("work", "careless.zarr")
        rhain("eval", write, env=env | {"RHAIN_SOLE_WRITER": "1"})
    rhain("verify", "s3://work/careless.zarr", env=s3.env)
