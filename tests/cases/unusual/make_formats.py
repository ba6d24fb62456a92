"""Writes the small GRIB files, stores and references here, from which the fuzz tests start."""

import json
import sys
from pathlib import Path

import numcodecs
import numpy as np
import zarr
from kerchunk.df import refs_to_dataframe

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1] / "peers"))

from grib_messages import BOX, LAMBERT, POLAR, ROTATED, message  # noqa: E402

FEW = {"Ni": 4, "Nj": 3}


def holes(cells):
    return np.where(cells > 280, np.nan, cells)


made = {
    packing: message(grid=BOX | FEW, values=holes, packingType=f"grid_{packing}")
    for packing in ("simple", "complex_spatial_differencing", "jpeg", "ccsds")
}
# ecCodes writes no image that is larger than its values.
made["png"] = message(values=lambda cells: np.sort(cells // 25), packingType="grid_png")
made["members"] = message(grid=BOX | FEW, productDefinitionTemplateNumber=11, number=3, stepRange="6-12")
for edition in 1, 2:
    sample = f"regular_ll_sfc_grib{edition}"
    made[f"lambert{edition}"] = message(sample, LAMBERT | {"Nx": 4, "Ny": 3})
    made[f"polar{edition}"] = message(sample, POLAR | {"Nx": 4, "Ny": 3})
    made[f"rotated{edition}"] = message(sample, ROTATED | FEW, holes)
    made[f"reduced{edition}"] = message(f"reduced_gg_sfc_grib{edition}", {}, lambda cells: 0 * cells)
(HERE / "grib").mkdir(exist_ok=True)
for name, content in made.items():
    (HERE / "grib" / f"{name}.grib").write_bytes(content)

group = zarr.open_group(HERE / "codecs.zarr", mode="w", zarr_format=2)
for name, filters, compressor in [
    ("bz2", [], numcodecs.BZ2()),
    ("xz", [], numcodecs.LZMA()),
    ("lzma", [], numcodecs.LZMA(format=2)),
    ("delta", [numcodecs.Delta("<i4", "<i2")], None),
]:
    group.create_array(name, shape=(16,), dtype="i4", filters=filters, compressors=compressor)[:] = np.arange(16) // 3

array = {"zarr_format": 2, "shape": [6], "chunks": [2], "dtype": "|u1", "fill_value": 9, "order": "C"}
references = {
    ".zgroup": json.dumps({"zarr_format": 2}),
    "v/.zarray": json.dumps(array | {"compressor": None, "filters": None}),
    "v/.zattrs": json.dumps({"_ARRAY_DIMENSIONS": ["x"]}),
    "v/0": "base64:AQI=",
    "v/2": ["classic.nc3", 1, 2],
}
refs_to_dataframe({"version": 1, "refs": references}, str(HERE / "references.parq"), record_size=3)
references["v/2"][0] = "{{name}}.nc3"
(HERE / "references.json").write_text(json.dumps({"version": 1, "templates": {"name": "classic"}, "refs": references}))
