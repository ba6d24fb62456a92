"""Times detection and tracking beside tobac, on the same fields, and checks that both see the same objects.

Usage: detection.py [RHAIN] [STEPS]
"""

import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
import yaml
from scipy import ndimage

HERE = Path(__file__).resolve().parent
LAT, LON = np.arange(-60, 60, 0.5), np.arange(0, 300, 0.5)
STEPS_PER_FILE = 40
THRESHOLD = 2.0
LEAST_CELLS = 20
CELL_METRES = 55_000
STEP_SECONDS = 3 * 3600
RUNS = 3


def make_fields(folder: Path, steps: int) -> None:
    """Smooth noise with a spread of 1, which changes slowly and drifts east."""
    noise = np.random.default_rng(1).standard_normal((steps, LAT.size, LON.size), "f4")
    cells = ndimage.gaussian_filter(noise, (4, 7, 7), mode="wrap")
    cells /= cells.std()
    drifting = np.stack([np.roll(one, step, 1) for step, one in enumerate(cells)])
    times = pd.date_range("2020-01-01", periods=steps, freq=f"{STEP_SECONDS}s")
    field = xr.DataArray(drifting, {"time": times, "lat": LAT, "lon": LON}, name="q")
    for first in range(0, steps, STEPS_PER_FILE):
        encoding: Any = {"q": {"zlib": True, "complevel": 1, "chunksizes": (1, LAT.size, LON.size)}}
        field[first : first + STEPS_PER_FILE].to_netcdf(folder / f"q{first:06}.nc", encoding=encoding)


def by_tobac(folder: Path, way: str) -> None:
    """Finds and links features. For objects it also gives each its cells, as rhain does."""
    import tobac
    import trackpy

    trackpy.quiet()
    field = xr.concat([xr.load_dataarray(path) for path in sorted(folder.glob("q*.nc"))], "time")
    least = LEAST_CELLS if way == "objects" else 0
    position = "center" if way == "objects" else "extreme"
    features = tobac.feature_detection_multithreshold(
        field, CELL_METRES, [THRESHOLD], sigma_threshold=0, n_min_threshold=least, position_threshold=position
    )
    if way == "objects":
        _, features = tobac.segmentation_2D(features, field, CELL_METRES, threshold=THRESHOLD)
    tracks = tobac.linking_trackpy(features, None, STEP_SECONDS, CELL_METRES, v_max=30, method_linking="predict")
    tracks.to_csv(folder / "tobac.csv")


def write_config(folder: Path, way: str) -> Path:
    # tobac joins cells across corners, and keeps objects with more than the least number of cells.
    objects = {"expression": f"q >= {THRESHOLD}", "diagonal": True, "min_cells": LEAST_CELLS + 1, "follow": "largest"}
    points = {"maximum": "q", "merge_km": 500, "filter": "hooks.is_high", "max_range_km": 324, "radius_km": 100}
    events = {"detect": objects} if way == "objects" else {"cyclones": points}
    config = {
        "data_source": {"collections": {"c": {"uris": "q*.nc"}}},
        "events": {key: {"collection": "c", **options} for key, options in events.items()},
        "aggregation": {"variables": {"lat": "centroid_lat", "lon": "centroid_lon", "truncated": "truncated"}},
    }
    (folder / "hooks.rhai").write_text(f"fn is_high(point) {{ point.value >= {THRESHOLD} }}")
    (folder / "pipeline.yaml").write_text(yaml.safe_dump(config))
    return folder / "pipeline.yaml"


def median(*words: str | Path) -> list[float]:
    """Seconds, and the peak memory in MB."""
    # Imported here, so that tobac's process does not pay for it.
    from compare import measure

    runs = [measure(lambda _: list(words), Path("nothing"))[:2] for _ in range(RUNS)]
    return [statistics.median(each) for each in zip(*runs, strict=True)]


def compare_on(folder: Path, rhain: Path, steps: int) -> None:
    make_fields(folder, steps)
    for way in "objects", "points":
        ours = median(rhain, "run", write_config(folder, way), "-o", folder / "rhain.csv")
        theirs = median(sys.executable, __file__, "--tobac", folder, way)
        rows, features = pd.read_csv(folder / "rhain.csv"), pd.read_csv(folder / "tobac.csv")
        seen = rows.timesteps_processed.sum()
        # Points differ by design: tobac has one for each object, and rhain one for each peak.
        assert way == "points" or seen == len(features), f"rhain saw {seen} objects, and tobac {len(features)}"
        for name, count, tracks, (seconds, megabytes) in [
            ("rhain", seen, len(rows), ours),
            ("tobac", len(features), features.cell.nunique(), theirs),
        ]:
            print(f"{steps:6} {way:8}{name:6}{count:9}{tracks:8}{seconds:9.2f}{megabytes:7.0f}", flush=True)


def main() -> None:
    if sys.argv[1:2] == ["--tobac"]:
        by_tobac(Path(sys.argv[2]), sys.argv[3])
        return
    rhain = Path(sys.argv[1] if len(sys.argv) > 1 else HERE.parent / "target/release/rhain").resolve()
    most = int(sys.argv[2]) if len(sys.argv) > 2 else 960
    print(f"{'steps':>6} {'':14}{'features':>9}{'tracks':>8}{'seconds':>9}{'MB':>7}")
    for steps in most // 4, most:
        with tempfile.TemporaryDirectory() as folder:
            compare_on(Path(folder), rhain, steps)


if __name__ == "__main__":
    main()
