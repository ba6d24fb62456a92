"""Times rhain at one and at ten times each benchmark's size, with 256 open files allowed.

Usage: scale.py [RHAIN]     (ten times the inputs take 35 GB, under $RHAIN_CACHE)
"""

import json
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import analysis_data
import netCDF4
import numpy as np
import peers
import xarray as xr
from compare import DATA, HERE, measure
from web import Nginx

RHAIN = Path(sys.argv[1] if len(sys.argv) > 1 else HERE.parent / "target/release/rhain").resolve()
SPOTS = 10
RECORD_DAYS = 7305
SMALL_EVENTS = """
data_source: {collections: {c: {uris: "days/{time:%Y%m%d}.nc"}}, static_data: {cell_areas: auto}}
events: {detect: {collection: c, expression: v > 1}}
aggregation:
  defaults: {collection: c, variable: v, mask: full}
  variables:
    peak: {spatial_func: max, temporal_reducer: max}
    total: {spatial_func: weighted_sum, temporal_reducer: sum}
"""


def archive(times: int) -> Path:
    folder = DATA if times == 1 else DATA.with_name(f"archive-{times}")
    if not (folder / "events.json").exists():
        subprocess.run([sys.executable, HERE / "make_data.py", folder, "--days", str(48 * times)], check=True)
    (folder / "ingest").mkdir(exist_ok=True)
    for path in sorted(folder.glob("slv/*.nc4"))[: peers.DAYS * times]:
        if not (folder / "ingest" / path.name).exists():
            (folder / "ingest" / path.name).hardlink_to(path)
    return folder


def small_events(days: int) -> Path:
    """Daily files of four steps, each with ten events of 3 by 3 cells that last two steps, and those events saved."""
    folder = DATA.with_name(f"days-{days}")
    if (folder / "saved/events.json").exists():
        return folder
    (folder / "days").mkdir(parents=True, exist_ok=True)
    values = np.random.default_rng(1).random((4, 40, 60), "f4")
    for spot in range(SPOTS):
        values[1:3, 3 * spot : 3 * spot + 3, 5 * spot : 5 * spot + 3] += 2
    grid = {"time": np.arange(4) * 6, "lat": np.arange(40.0), "lon": np.arange(60.0)}
    xr.DataArray(values, grid, name="v").to_netcdf(folder / "first.nc", encoding={"v": {"zlib": True}})
    for day in np.datetime64("1990-01-01") + np.arange(days):
        path = shutil.copyfile(folder / "first.nc", folder / f"days/{str(day).replace('-', '')}.nc")
        with netCDF4.Dataset(path, "a") as file:
            file["time"].units = f"hours since {day}"
    (folder / "pipeline.yaml").write_text(SMALL_EVENTS)
    flags: list[str | Path] = ["--save-events", folder / "saved", "--output", folder / "table.csv"]
    subprocess.run([RHAIN, "run", folder / "pipeline.yaml", *flags], check=True)
    assert len(json.loads((folder / "saved/events.json").read_text())) == SPOTS * days
    return folder


def longer_record(times: int) -> Path:
    """The files of the analyses, repeated for further years."""
    first = DATA.with_name("analysis")
    analysis_data.prepare(first)
    folder = first if times == 1 else DATA.with_name(f"analysis-{times}")
    folder.mkdir(exist_ok=True)
    for nth in range(times if times > 1 else 0):
        for path in first.glob("*.nc"):
            if not (copy := folder / f"{nth}-{path.name}").exists():
                with netCDF4.Dataset(shutil.copyfile(path, copy), "a") as file:
                    for name in {"time", "time_bnds"} & set(file.variables):
                        file[name][:] = file[name][:] + nth * RECORD_DAYS
    return folder


def workloads(times: int) -> dict[str, list[str | Path]]:
    """`{}` stands for a folder to write to."""
    data, small = archive(times), small_events(1000 * times)
    catalogue = shutil.copy(HERE / "catalogue.yaml", data)
    served = f"{Nginx(data).url}/events.json"
    record = ["--arg", f"files={longer_record(times)}/*.nc", "--arg", "out={}/t.nc"]
    record += ["--arg", f"districts={DATA.with_name('analysis')}/districts.geojson"]
    analyses: dict[str, list[str | Path]] = {
        name: ["run", HERE / f"{name}.rhai", *record] for name in ["extremes", "regrid", "zonal", "bucket", "wetbulb"]
    }
    return analyses | {
        "storms": ["run", HERE / "storms.yaml", "--events", data / "events.json", "-o", "{}/t.csv"],
        "storms, from nginx": ["run", HERE / "storms.yaml", "--events", served, "-o", "{}/t.csv"],
        "daily": ["run", HERE / "daily.rhai", "--arg", f"files={data}/ingest/*.nc4", "--arg", "out={}/t.nc"],
        "ingest": ["ingest", "netcdf", "-i", data / "ingest", "-t", "{}/t.zarr"],
        "catalogue": ["run", catalogue, "-o", "{}/t.csv"],
        "small events, listed": [
            "run",
            small / "pipeline.yaml",
            "--events",
            small / "saved/events.json",
            "-o",
            "{}/t.csv",
        ],
        "small events, detected": ["run", small / "pipeline.yaml", "-o", "{}/t.csv"],
    }


def median(words: list[str | Path], count: int) -> list[float]:
    runs = []
    for _ in range(count):
        with tempfile.TemporaryDirectory() as out:
            runs.append(measure(lambda out: [RHAIN, *(str(word).format(out) for word in words)], Path(out))[:2])
    return [statistics.median(each) for each in zip(*runs, strict=True)]


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    once, tenfold = workloads(1), workloads(10)
    print(f"{'':24}{'seconds':>9}{'at 10x':>9}{'peak MB':>9}{'at 10x':>9}")
    for name in once:
        (seconds, peak), (more_seconds, more_peak) = median(once[name], 3), median(tenfold[name], 1)
        print(f"{name:24}{seconds:9.2f}{more_seconds:9.2f}{peak:9.0f}{more_peak:9.0f}", flush=True)
