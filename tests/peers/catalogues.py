"""Made-up weather, and pipelines that run on it."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
import yaml
from conftest import rhain

RADIUS = 6371.0


def directions(lat, lon):
    lat, lon = np.broadcast_arrays(np.radians(lat), np.radians(lon))
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)


def km_between(a, b):
    return RADIUS * np.arctan2(np.linalg.norm(np.cross(a, b), axis=-1), (a * b).sum(-1))


def km_from(place, lat, lon):
    """For each cell of a grid."""
    return km_between(directions(lat[:, None], lon), directions(*place))


def save(path, times, lat, lon, **fields):
    """A field is its cells, or its cells and its units."""
    described = {name: it if isinstance(it, tuple) else (it, None) for name, it in fields.items()}
    dims = ("time", "lat", "lon")
    variables = {name: (dims, cells, {"units": units} if units else {}) for name, (cells, units) in described.items()}
    data = xr.Dataset(variables, {"time": times, "lat": lat, "lon": lon})
    data.to_netcdf(path)
    return data


def write_config(events, variables, collections=None, statics=None, **sections):
    source = {"collections": collections or {"c": {"uris": "c.nc"}}, "static_data": statics or {"cell_areas": "auto"}}
    config = {"data_source": source, "events": events, "aggregation": {"variables": variables}, **sections}
    Path("pipeline.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


def run(*flags, code=0):
    return rhain("run", "pipeline.yaml", *flags, code=code)


def table(*flags):
    run("-o", "table.csv", *flags)
    return pd.read_csv("table.csv", float_precision="round_trip")


def attribute(variable, spatial="max", temporal="max", **more):
    return {"collection": "c", "variable": variable, "spatial_func": spatial, "temporal_reducer": temporal, **more}
