"""Instances whose source is a folder of files, their server, and a stand-in for DHIS2."""

import contextlib
import json
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pandas as pd
import shapely
import xarray as xr
import yaml
from conftest import BARE, RHAIN, free_ports, listens, rhain, running, wait_for
from web import Files

TOKEN = "a-long-enough-secret-word"
DHIS2_ENV = {"DHIS2_TOKEN": "d2pat_secret-word"}
LAT, LON = np.arange(-15.875, -14, 0.25), np.arange(33.125, 35, 0.25)
SHAPES = {"westUID0001": shapely.box(33, -16, 34, -14), "eastUID0002": shapely.box(34, -16, 35, -14)}
SOURCE = """
fn whole(params) { cached("file", || open(`source/${params.name}.nc`)) }
fn periods(start, end, params) { whole(params).time.values().map(|time| period_id(time, params.period)) }
fn fetch_period(id, bbox, params) { whole(params).sel(#{time: period_start(id, params.period)}) }
const COMMIT_BATCH_SIZE = 1000;
"""


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else yaml.safe_dump(content))


def instance(**config):
    base = {"name": "Test service", "data_dir": "data", "plugins_dir": "plugins", "permissions": {"read": ["source"]}}
    write("climate-service.yaml", base | {"extent": {"bbox": [33, -16, 35, -14]}} | config)
    write("plugins/files.rhai", SOURCE)


def template(id, period="daily", **keys):
    entry = {"id": id, "name": id.title(), "variable": id, "period_type": period}
    entry["sync"] = {"kind": "temporal", "execution": "append"}
    entry["ingestion"] = {"plugin": "files", "params": {"name": id, "period": period}}
    write(f"plugins/datasets/{id}.yaml", [entry | keys])


def random_field(times, seed=1, units="mm"):
    values = np.random.default_rng(seed).gamma(1, 5, (len(times), len(LAT), len(LON)))
    return xr.DataArray(values, {"time": times, "y": LAT, "x": LON}, attrs={"units": units})


def offer(id, data):
    Path("source").mkdir(exist_ok=True)
    (data if isinstance(data, xr.Dataset) else data.to_dataset(name=id)).to_netcdf(f"source/{id}.nc")
    return data


def fetched(id, data, period="daily", **keys):
    template(id, period, **keys)
    offer(id, data)
    rhain("datasets", "ingest", id, "--start", "1980")
    return data


def days(start, end):
    return pd.date_range(start, end)


def stored(id):
    return xr.open_zarr(f"data/{id}.zarr").load()


def districts():
    features = [
        {"type": "Feature", "id": id, "properties": {"name": id[:4].title()}, "geometry": shape.__geo_interface__}
        for id, shape in SHAPES.items()
    ]
    write("districts.geojson", json.dumps({"type": "FeatureCollection", "features": features}))
    return json.loads(Path("districts.geojson").read_text())


def process(id, env=None, code=0, **args):
    flags = [word for key, value in args.items() for word in ("--arg-json", f"{key}={json.dumps(value)}")]
    return rhain("process", "run", id, *flags, env=env, code=code)


@contextlib.contextmanager
def served(*flags, env=None, port=None):
    port = port or free_ports(1)[0]
    log = Path("server.log").resolve()
    with running([RHAIN, "serve", "--port", port, *flags], BARE | (env or {}), log):
        wait_for(lambda: listens(port))
        yield f"http://127.0.0.1:{port}"
    assert "secret-word" not in log.read_text()


class Dhis2(Files):
    """Answers as DHIS2 2.38 and later do. It knows one data element, and keeps what it is sent in `values.json`."""

    def answer(self, status, body):
        self.reply(status, json.dumps(body).encode(), {"Content-Type": "application/json"})

    def admits(self):
        given = self.headers["Authorization"]
        if given != f"ApiToken {DHIS2_ENV['DHIS2_TOKEN']}":
            self.answer(401, {"httpStatusCode": 401, "message": f"Unknown {given}"})
        return given == f"ApiToken {DHIS2_ENV['DHIS2_TOKEN']}"

    def do_GET(self):
        address = urlsplit(self.path)
        assert address.path == "/dhis/api/organisationUnits.json"
        units = [{"id": id, "name": id[:4].title(), "geometry": it.__geo_interface__} for id, it in SHAPES.items()]
        if self.admits():
            units.append({"id": "lakeUID0003", "name": "Lakeside"})
            self.answer(200, {"organisationUnits": units if parse_qs(address.query)["level"] == ["2"] else []})

    def do_POST(self):
        values = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["dataValues"]
        if not self.admits():
            return
        good = [value for value in values if value["dataElement"] == "BXgDHhPdFVU"]
        if parse_qs(urlsplit(self.path).query)["dryRun"] == ["false"]:
            (self.server.root / "values.json").write_text(json.dumps(good))
        counts = {"imported": len(good), "updated": 0, "ignored": len(values) - len(good), "deleted": 0}
        conflicts = [{"value": f"Data element not found: {it['dataElement']}"} for it in values if it not in good]
        summary = {"status": "WARNING" if conflicts else "SUCCESS", "importCount": counts, "conflicts": conflicts}
        self.answer(409 if conflicts else 200, {"status": summary["status"], "response": summary})


def connections(server):
    return [{"id": "national", "url": f"{server.url}/dhis", "token_env": "DHIS2_TOKEN"}]
