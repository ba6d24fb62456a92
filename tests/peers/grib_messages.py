"""GRIB messages, written by ecCodes."""

import eccodes
import numpy as np

BOX = {
    "Ni": 12, "Nj": 7, "iDirectionIncrementInDegrees": 2.5, "jDirectionIncrementInDegrees": 2.5,
    "latitudeOfFirstGridPointInDegrees": 60, "latitudeOfLastGridPointInDegrees": 45,
    "longitudeOfFirstGridPointInDegrees": 350, "longitudeOfLastGridPointInDegrees": 17.5,
}  # fmt: skip
PLANE = {
    "Nx": 12, "Ny": 7, "DxInMetres": 40_000, "DyInMetres": 30_000, "jScansPositively": 1,
    "latitudeOfFirstGridPointInDegrees": 41, "longitudeOfFirstGridPointInDegrees": 250,
}  # fmt: skip
LAMBERT = {"gridType": "lambert", **PLANE, "LoVInDegrees": 262.5, "Latin1InDegrees": 33, "Latin2InDegrees": 45}
POLAR = {"gridType": "polar_stereographic", **PLANE, "orientationOfTheGridInDegrees": 255}
ROTATED = {
    "gridType": "rotated_ll",
    **BOX,
    "latitudeOfSouthernPoleInDegrees": -40,
    "longitudeOfSouthernPoleInDegrees": 10,
}


def message(sample="regular_ll_sfc_grib2", grid=BOX, values=None, seed=0, repacked=None, **keys):
    handle = eccodes.codes_grib_new_from_samples(sample)
    packing = keys.pop("packingType", None)
    for key, value in [*grid.items(), *keys.items()]:
        eccodes.codes_set(handle, key, value)
    count = eccodes.codes_get(handle, "Nx") * eccodes.codes_get(handle, "Ny") if grid else None
    cells = 250 + 50 * np.random.default_rng(seed).random(count or eccodes.codes_get_size(handle, "values"))
    cells = cells if values is None else values(cells)
    if "bitsPerValue" not in keys:
        eccodes.codes_set(handle, "bitsPerValue", 16)
    if np.isnan(cells).any():
        eccodes.codes_set(handle, "bitmapPresent", 1)
    eccodes.codes_set_values(handle, np.nan_to_num(cells, nan=9999))
    if packing:
        eccodes.codes_set(handle, "packingType", packing)
    for key, value in (repacked or {}).items():
        eccodes.codes_set(handle, key, value)
    if repacked:
        eccodes.codes_set_values(handle, cells)
    try:
        return eccodes.codes_get_message(handle)
    finally:
        eccodes.codes_release(handle)
