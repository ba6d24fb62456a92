"""Web servers that behave and misbehave, and a stand-in for Earthdata."""

import base64
import contextlib
import json
import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from conftest import BARE, CASES, evaluate, free_ports, keys, listens, rhain, running, wait_for
from web import Files, serving


@pytest.fixture
def archive(tmp_path):
    cells = np.random.default_rng(3).random((40, 100, 200), "f4")
    dataset = xr.Dataset({"v": (("time", "y", "x"), cells)})
    dataset.to_netcdf("a.nc", encoding={"v": {"zlib": True, "chunksizes": (1, 50, 100)}})
    return tmp_path, float(cells[30].max())


@contextlib.contextmanager
def nginx(root):
    (port,) = free_ports(1)
    folders = "".join(f"{kind}_temp_path tmp; " for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    http = f"{folders} log_format size $body_bytes_sent; access_log sent.log size;"
    server = f"server {{ listen 127.0.0.1:{port}; root {root}; }}"
    Path("nginx.conf").write_text(f"daemon off; master_process off; pid pid; events {{}} http {{ {http} {server} }}")
    with running(["nginx", "-p", root, "-c", "nginx.conf", "-e", "stderr"], BARE, root / "nginx.log"):
        wait_for(lambda: listens(port))
        yield f"http://127.0.0.1:{port}", root / "sent.log"


def peak(server, before=""):
    return f'let v = open("{server.url}/a.nc").v; {before} v.isel(#{{time: 30}}).max()'


def test_only_the_needed_chunks_are_fetched(archive):
    with serving(archive[0]) as server:
        assert evaluate(peak(server)) == archive[1]
    assert sum(server.sent) < os.path.getsize("a.nc") / 5


def corner(url):
    return evaluate(f'open("{url}/a.nc").v.isel(#{{y: slice(0, 50), x: slice(0, 100)}}).max()')


def test_scattered_chunks_come_in_few_requests_from_a_server_that_takes_several_ranges(archive):
    with nginx(archive[0]) as (url, log):
        assert corner(url) == float(xr.load_dataset("a.nc").v[:, :50, :100].max())
        sent = list(map(int, log.read_text().split()))
    assert len(sent) < 15 and sum(sent) < os.path.getsize("a.nc") / 2


@pytest.mark.parametrize("answer", ["all", "first", "refusal"])
def test_a_server_that_takes_one_range_is_asked_for_several_only_once(archive, answer):
    tries = []

    class Single(Files):
        def do_GET(self):
            first, *others = self.headers["Range"].split(",")
            tries.extend(others[:1])
            if others and answer == "refusal":
                return self.reply(416)
            del self.headers["Range"]
            if not others or answer == "first":
                self.headers["Range"] = first
            super().do_GET()

    with serving(archive[0], Single) as server:
        assert corner(server.url) == float(xr.load_dataset("a.nc").v[:, :50, :100].max())
    assert len(tries) == 1


def test_a_server_without_ranges_sends_the_file_once(archive):
    class Plain(Files):
        def do_GET(self):
            del self.headers["Range"]
            super().do_GET()

    with serving(archive[0], Plain) as server:
        assert evaluate(peak(server, "v.sum();")) == archive[1]
    assert len(server.sent) <= 2


@pytest.mark.parametrize("fault", ["503", "cut", "silence"])
def test_faults_are_retried(archive, fault):
    seen = set()

    class Flaky(Files):
        def reply(self, status, body=b"", headers=None):
            if self.headers["Range"] in seen:
                return super().reply(status, body, headers)
            seen.add(self.headers["Range"])
            self.close_connection = True
            if fault == "503":
                return super().reply(503, headers={"Connection": "close"})
            time.sleep(fault == "silence")
            super().reply(status, body[: len(body) // 2], (headers or {}) | {"Content-Length": str(len(body))})

    with serving(archive[0], Flaky) as server:
        assert evaluate(peak(server), {"RHAIN_HTTP_TIMEOUT": "0.5"}) == archive[1]


def test_an_object_that_changes_during_a_read_is_an_error(archive):
    class Changing(Files):
        def do_GET(self):
            super().do_GET()
            os.utime("a.nc", ns=(0, time.time_ns()))

    with serving(archive[0], Changing) as server:
        assert "changed" in rhain("eval", peak(server), code=1).stderr


def test_a_zarr_store_is_read_through_its_consolidated_metadata(tmp_path):
    rhain("eval", 'sample().to_zarr("a.zarr")')
    with serving(tmp_path) as server:
        assert evaluate(f'open("{server.url}/a.zarr").rain.sum()') == 144


def test_a_chunk_that_another_program_changes_in_a_store_on_the_web_changes_saved_events(tmp_path):
    axes = {"time": np.arange("2020-01-01", "2020-01-03", dtype="M8[D]"), "lat": [0.0, 1, 2], "lon": [0.0, 1, 2]}
    cells = np.zeros((2, 3, 3))
    cells[:, 0, 0] = 1
    xr.Dataset({"v": (list(axes), cells)}, axes).to_zarr("a.zarr", zarr_format=2)
    with serving(tmp_path) as server:
        config = {
            "data_source": {"collections": {"c": {"uris": f"{server.url}/a.zarr"}}},
            "events": {"detect": {"collection": "c", "expression": "v > 0"}},
            "aggregation": {"variables": {"hours": "duration_hours"}},
        }
        Path("p.yaml").write_text(json.dumps(config))
        assert len(rhain("run", "p.yaml", "--save-events", "saved").stdout.splitlines()) == 2
        zarr.open_array("a.zarr/v")[:, 2, 2] = 1
        assert len(rhain("run", "p.yaml", "--events", "saved/events.json").stdout.splitlines()) == 3


def test_the_variables_and_index_of_a_file_share_requests(tmp_path):
    cells = np.random.default_rng(3).random((5, 150, 60, 120), "f4")
    dataset = xr.Dataset({f"v{nth}": (("time", "y", "x"), own) for nth, own in enumerate(cells)})
    dataset.to_netcdf("a.nc", encoding={name: {"zlib": True, "chunksizes": (1, 30, 30)} for name in dataset})
    with nginx(tmp_path) as (url, log):
        total = f'let d = open("{url}/a.nc").isel(#{{y: 0, x: 0}}); (d.v0 + d.v1 + d.v2 + d.v3 + d.v4).max()'
        assert evaluate(total) == pytest.approx(cells[:, :, 0, 0].sum(axis=0).max())
        # The five indexes have over a hundred nodes between them.
        assert len(log.read_text().split()) < 50


def test_a_redirect_carries_no_token_and_leaves_no_grant(archive):
    heard = {"here": set(), "there": set()}

    class Elsewhere(Files):
        def do_GET(self):
            heard["there"].add(self.headers["Authorization"])
            super().do_GET()

    class Earthdata(Files):
        def do_GET(self):
            heard["here"].add(self.headers["Authorization"])
            self.reply(307, headers={"Location": f"{elsewhere.url}/a.nc?signature=secret-word"})

    with serving(archive[0], Elsewhere) as elsewhere, serving(archive[0], Earthdata) as server:
        env = {"RHAIN_EARTHDATA_URL": server.url, "EARTHDATA_TOKEN": "secret-word"}
        Path("s.rhai").write_text(peak(server))
        refusal = rhain("run", "s.rhai", "--allow-net", server.url.removeprefix("http://"), env=env, code=1)
        assert "may not read" in refusal.stderr and not heard["there"]
        assert evaluate(peak(server), env) == archive[1]
    assert heard == {"here": {"Bearer secret-word"}, "there": {None}}


@pytest.mark.parametrize("provider", ["nsidc", "gesdisc", "lpdaac"])
@pytest.mark.parametrize("login", ["variables", "netrc"])
def test_a_provider_logs_in_and_is_refreshed_before_it_expires(s3, tmp_path, provider, login):
    asked = []

    class Earthdata(Files):
        def do_POST(self):
            asked.append(self.path)
            known = self.headers["Authorization"] == "Basic " + base64.b64encode(b"user:secret-word").decode()
            self.reply(200 if known else 401, b'{"access_token": "token-secret-word", "token_type": "Bearer"}')

        def do_GET(self):
            asked.append(self.path)
            expiration = (datetime.now(UTC) + timedelta(seconds=2)).strftime("%Y-%m-%d %H:%M:%S+00:00")
            known = self.headers["Authorization"] == "Bearer token-secret-word"
            self.reply(200 if known else 401, json.dumps(keys("archive") | {"expiration": expiration}).encode())

    spec = {"variable": "T2M", "collection": "c", "spatial_func": "max", "temporal_reducer": "max", "mask": "full"}
    source = {"collections": {"c": {"derived": {"slow": {"function": "hooks.slow"}}}}, "credentials_provider": provider}
    Path("pipeline.yaml").write_text(json.dumps({"data_source": source, "aggregation": {"variables": {"a": spec}}}))
    Path("hooks.rhai").write_text("fn slow(ds) { sleep(1.2); ds.T2M }")
    event = {"event_key": "a", "event_mask_uri": str(CASES / "events/data/storm_landfall.nc")}
    Path("events.json").write_text(json.dumps(event | {"collection_uris": {"c": "s3://sources/data/slv.*.nc4"}}))
    Path("netrc").write_text("machine urs.earthdata.nasa.gov login user password secret-word\n")
    env = (
        {"NETRC": "netrc"} if login == "netrc" else {"EARTHDATA_USERNAME": "user", "EARTHDATA_PASSWORD": "secret-word"}
    )
    with serving(tmp_path, Earthdata) as server:
        env |= s3.endpoint | {"RHAIN_EARTHDATA_URL": server.url}
        assert "\na," in rhain("run", "pipeline.yaml", "--events", "events.json", env=env).stdout
        assert (
            "EARTHDATA_TOKEN"
            in rhain("run", "pipeline.yaml", "--events", "events.json", env=s3.endpoint, code=1).stderr
        )
    assert asked[0] == "/api/users/find_or_create_token" and asked.count("/s3credentials") >= 1
    assert set(asked[1:]) == {"/s3credentials"}


@pytest.mark.parametrize("status", [403, 405, 410])
def test_only_not_found_means_an_absent_chunk(tmp_path, status):
    class Refusing(Files):
        def do_GET(self):
            return self.reply(status) if self.path.endswith("/v/c/1") else super().do_GET()

    xr.Dataset({"v": ("x", [1.0, 2.0])}).to_zarr("a.zarr", encoding={"v": {"chunks": (1,)}})
    with serving(tmp_path, Refusing) as server:
        assert str(status) in rhain("eval", f'open("{server.url}/a.zarr").v.sum()', code=1).stderr
