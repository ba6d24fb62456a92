"""Times label() beside scipy, and a whole catalogue; then has zagg compute its attributes from the saved masks.

Usage: catalogue.py [RHAIN]
"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import peers
import xarray as xr
import yaml
from compare import DATA, HERE, measure, prepare
from scipy import ndimage

RHAIN = Path(sys.argv[1] if len(sys.argv) > 1 else HERE.parent / "target/release/rhain").resolve()


def median(*words: str | Path) -> list[float]:
    runs = [measure(lambda _: [RHAIN, *words], Path("nothing"))[:2] for _ in range(3)]
    return [statistics.median(each) for each in zip(*runs, strict=True)]


def label(scratch: Path) -> None:
    """scipy gets its mask in memory. rhain reads it from a file, and paints its labels only when they are used."""
    smooth = xr.open_mfdataset(sorted(DATA.glob("slv/*.nc4"))).TQV > 30
    noise = smooth.copy(data=np.random.default_rng(1).integers(0, 10, smooth.shape, "i1") < 3)
    print(f"{'mask':10}{'steps':>7}{'objects':>11}{'scipy s':>9}{'rhain s':>9}{'+ max() s':>11}{'rhain MB':>10}")
    for name, whole in {"weather": smooth.load(), "noise": noise}.items():
        for steps in whole.sizes["time"] // 8, whole.sizes["time"]:
            mask, path = whole[:steps], scratch / "mask.nc"
            mask.rename("m").to_netcdf(path)
            start = time.perf_counter()
            count = ndimage.label(mask.values)[1]
            theirs = time.perf_counter() - start
            labels = f'label(open("{path}").m, #{{wrap: false}})'
            ours, (used, peak) = median("eval", f"{labels};")[0], median("eval", f"assert({labels}.max() == {count})")
            print(f"{name:10}{steps:7}{count:11}{theirs:9.2f}{ours:9.2f}{used:11.2f}{peak:10.0f}")


def for_zagg(config: dict[str, Any]) -> dict[str, Any]:
    """zagg knows no defaults, and no attribute without a variable."""
    defaults, variables = config["aggregation"]["defaults"], config["aggregation"]["variables"]
    spelt_out = {name: defaults | spec for name, spec in variables.items() if isinstance(spec, dict)}
    source = config["data_source"] | {"reader": "xarray_s3"}
    output = {"format": "csv", "store": "unused.csv"}
    return {
        "pipeline": {"type": "temporal"},
        "data_source": source,
        "aggregation": {"variables": spelt_out},
        "output": output,
    }


def catalogue(scratch: Path) -> None:
    config = Path(shutil.copy(HERE / "catalogue.yaml", DATA))
    seconds, peak = median("run", config, "--output", scratch / "right.csv")
    flags: list[str | Path] = ["--compat", "zagg", "--output", scratch / "ours.csv", "--save-events", scratch]
    subprocess.run([RHAIN, "run", config, *flags], check=True)
    peers.CONFIG = scratch / "zagg.yaml"
    peers.CONFIG.write_text(yaml.safe_dump(for_zagg(yaml.safe_load(config.read_text()))))
    start = time.perf_counter()
    peers.zagg(scratch, scratch / "theirs.csv")
    theirs = time.perf_counter() - start
    ours, expected = (pd.read_csv(scratch / f"{name}.csv", index_col="event_key") for name in ("ours", "theirs"))
    np.testing.assert_allclose(ours.loc[expected.index, expected.columns], expected, rtol=1e-5)
    events = json.loads((scratch / "events.json").read_text())
    print(f"{len(events)} events found and measured in {seconds:.2f} s and {peak:.0f} MB")
    print(f"zagg gives the same {len(expected.columns)} attributes from the saved masks, in {theirs:.1f} s")


if __name__ == "__main__":
    prepare()
    with tempfile.TemporaryDirectory() as folder:
        label(Path(folder))
        catalogue(Path(folder))
