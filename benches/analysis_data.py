"""Synthetic inputs in the layouts that users get: a CMIP daily record, and districts."""

import json
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import shapely
from scipy import ndimage, spatial

LAT = np.linspace(-89.0625, 89.0625, 96)
LON = np.arange(192) * 1.875
YEARS = range(1991, 2011, 5)
UNITS = {"tasmax": "K", "tasmin": "K", "pr": "kg m-2 s-1"}
NAMES = {"tasmax": "air_temperature", "tasmin": "air_temperature", "pr": "precipitation_flux"}
METHODS = {"tasmax": "time: maximum", "tasmin": "time: minimum", "pr": "time: mean"}


def weather(random: np.random.Generator, steps: int) -> np.ndarray:
    noise = ndimage.gaussian_filter(random.standard_normal((steps, LAT.size, LON.size), "f4"), (1, 2, 2), mode="wrap")
    return noise / noise.std()


def write(path: Path, name: str, days: pd.DatetimeIndex, values: np.ndarray) -> None:
    with netCDF4.Dataset(path, "w") as file:
        for dim, size in ("time", None), ("lat", LAT.size), ("lon", LON.size):
            file.createDimension(dim, size)
        axes = {
            "time": ((days - pd.Timestamp("1850")).days + 0.5, "days since 1850-01-01", "time"),
            "lat": (LAT, "degrees_north", "latitude"),
            "lon": (LON, "degrees_east", "longitude"),
        }
        for dim, (labels, units, standard_name) in axes.items():
            axis = file.createVariable(dim, "f8", dim)
            axis.setncatts({"units": units, "standard_name": standard_name})
            axis[:] = labels
        dims = ("time", "lat", "lon")
        variable = file.createVariable(
            name, "f4", dims, zlib=True, complevel=1, shuffle=True, chunksizes=(1, 96, 192), fill_value=1e20
        )
        variable.setncatts({"units": UNITS[name], "standard_name": NAMES[name], "cell_methods": METHODS[name]})
        variable[:] = values


def record(folder: Path) -> None:
    """Twenty years of three daily variables, five years a file, one map a chunk."""
    random = np.random.default_rng(1)
    sine = np.sin(np.radians(LAT))[:, None].astype("f4")
    for year in YEARS:
        days = pd.date_range(f"{year}-01-01", f"{year + 4}-12-31")
        season = -np.cos(2 * np.pi * days.dayofyear.values / 365.25).astype("f4")[:, None, None]
        tasmax = 303 - 40 * sine**2 + 14 * sine * season + 3 * weather(random, days.size)
        wet = weather(random, days.size)
        fields = {"tasmax": tasmax, "tasmin": tasmax - 8 + 1.5 * wet, "pr": np.maximum(wet, 0) ** 2 * 6 / 86400}
        for name, values in fields.items():
            write(folder / f"{name}_{year}.nc", name, days, values)


def districts(folder: Path) -> None:
    """A few hundred ragged polygons that tile part of the globe."""
    random = np.random.default_rng(3)
    cells = spatial.Voronoi(random.uniform([-10, -70], [190, 70], (500, 2)))
    frame = shapely.box(5, -55, 175, 55)
    shapes = [shapely.Polygon(cells.vertices[r]) & frame for r in cells.regions if r and -1 not in r]
    shapes = [
        shapely.transform(s.segmentize(0.2), lambda p: p + 0.1 * np.sin(5 * p[:, ::-1])) for s in shapes if s.area
    ]
    features = [
        {"type": "Feature", "id": f"d{n}", "properties": {}, "geometry": shape.__geo_interface__}
        for n, shape in enumerate(shapes)
        if shape.is_valid
    ]
    (folder / "districts.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def prepare(folder: Path) -> None:
    for make in record, districts:
        done = folder / f".{make.__name__}"
        if not done.exists():
            folder.mkdir(parents=True, exist_ok=True)
            make(folder)
            done.touch()


def hourly_grib(folder: Path) -> Path:
    """Four days of hourly quarter-degree fields, in the packing of ECMWF's open data."""
    import eccodes

    path = folder / "hourly.grib2"
    if path.exists():
        return path
    message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
    keys = {"Ni": 1440, "Nj": 721, "iDirectionIncrementInDegrees": 0.25, "jDirectionIncrementInDegrees": 0.25}
    keys |= {"latitudeOfFirstGridPointInDegrees": 90, "latitudeOfLastGridPointInDegrees": -90}
    keys |= {"longitudeOfFirstGridPointInDegrees": 0, "longitudeOfLastGridPointInDegrees": 359.75}
    for key, value in (keys | {"paramId": 167}).items():
        eccodes.codes_set(message, key, value)
    random = np.random.default_rng(2)
    climate = 300 - 40 * np.sin(np.radians(np.linspace(90, -90, 721)))[:, None] ** 2
    eccodes.codes_set_values(message, np.repeat(climate, 1440))
    eccodes.codes_set(message, "packingType", "grid_ccsds")
    eccodes.codes_set(message, "bitsPerValue", 16)
    with path.with_suffix(".part").open("wb") as file:
        for hour in range(96):
            noise = ndimage.gaussian_filter(random.standard_normal((721, 1440), "f4"), 2, mode="wrap")
            eccodes.codes_set(message, "dataDate", 20200101 + hour // 24)
            eccodes.codes_set(message, "dataTime", hour % 24 * 100)
            eccodes.codes_set_values(message, (climate + 3 * noise / noise.std()).ravel())
            eccodes.codes_write(message, file)
    return path.with_suffix(".part").rename(path)
