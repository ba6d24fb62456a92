"""The data and the peers of grids.py, which runs this in conda-forge's Python: grid_peers.py NAME DATA [OUT]"""

import os
import sys
from pathlib import Path

ALBERS = 5070
# West, south, east and north of the projected grids, in metres.
EXTENT = (-3.5e6, 0.0, 3.5e6, 5e6)


def make_data(data: Path) -> None:
    import geopandas as gpd
    import numpy as np
    import pandas as pd
    import pyproj
    import shapely
    import xarray as xr

    def maps(count: int, smooth: np.ndarray) -> np.ndarray:
        return np.stack(
            [(smooth * np.cos(step / 9) + rng.random(smooth.shape) / 10).astype("f4") for step in range(count)]
        )

    def save(name: str, dims: tuple[str, str], values: np.ndarray, coords: dict, **more: tuple) -> None:
        attrs = {"grid_mapping": "crs"} if "crs" in more else {}
        days = pd.date_range("2001-01-01", periods=len(values))
        dataset = xr.Dataset({"v": (("time", *dims), values, attrs), **more}, {"time": days, **coords})
        dataset.to_netcdf(data / name, encoding={"v": {"chunksizes": (1, *(min(n, 1000) for n in values.shape[1:]))}})

    data.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    north, east = {"units": "degrees_north", "bounds": "lat_bnds"}, {"units": "degrees_east", "bounds": "lon_bnds"}
    pole = "+proj=ob_tran +o_proj=longlat +o_lat_p=72 +lon_0=140 +R=6371229"
    turn = pyproj.Transformer.from_crs(pole, "+proj=longlat +R=6371229", always_xy=True).transform
    xs, ys = np.linspace(0, 360, 601), np.linspace(-90, 90, 401)
    lon, lat = turn(*np.meshgrid(xs[1:] - 0.3, ys[1:] - 0.225))
    corners = [np.stack([at[:-1, :-1], at[:-1, 1:], at[1:, 1:], at[1:, :-1]], -1) for at in turn(*np.meshgrid(xs, ys))]
    coords: dict = {"lat": (("j", "i"), lat, north), "lon": (("j", "i"), lon, east)}
    bounds = {f"{name}_bnds": (("j", "i", "n"), at) for name, at in zip(("lon", "lat"), corners, strict=True)}
    save("ocean.nc", ("j", "i"), maps(500, np.sin(np.radians(3 * lon)) * np.cos(np.radians(lat))), coords, **bounds)

    lat, lon = np.arange(-89.5, 90), np.arange(0.5, 360)
    coords = {"lat": ("lat", lat, {"units": "degrees_north"}), "lon": ("lon", lon, {"units": "degrees_east"})}
    save("degree.nc", ("lat", "lon"), maps(4, np.outer(lat, lon)), coords)

    frame = shapely.box(*EXTENT)
    seeds = shapely.multipoints(rng.uniform(EXTENT[:2], EXTENT[2:], (10_000, 2)))
    cells = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(seeds, extend_to=frame)), frame)
    ragged = shapely.transform(shapely.segmentize(cells, 3000), lambda at: at + 900 * np.sin(at[:, ::-1] / 4000))
    gpd.GeoSeries(shapely.make_valid(ragged, method="structure"), crs=ALBERS).to_file(data / "districts.gpkg")
    for name, step, count in ("albers.nc", 5e3, 365), ("continent.nc", 1e3, 4):
        x, y = np.arange(EXTENT[0] + step / 2, EXTENT[2], step), np.arange(EXTENT[3] - step / 2, EXTENT[1], -step)
        coords = {a: (a, at, {"standard_name": f"projection_{a}_coordinate"}) for a, at in (("x", x), ("y", y))}
        values = maps(count, np.outer(np.sin(y / 4e5), np.cos(x / 3e5)))
        save(name, ("y", "x"), values, coords, crs=((), 0, pyproj.CRS(ALBERS).to_cf()))


def cdo(data: Path, out: str) -> None:
    program = Path(sys.executable).with_name("cdo")
    threads = str(os.cpu_count())
    os.execv(program, ["cdo", "-s", "-P", threads, f"remapcon,{data}/degree.nc", f"{data}/ocean.nc", out])


def xesmf(data: Path, out: str) -> None:
    os.environ.setdefault("ESMFMKFILE", f"{sys.prefix}/lib/esmf.mk")
    import xarray as xr
    import xesmf

    ocean = xr.open_dataset(data / "ocean.nc")
    regridder = xesmf.Regridder(ocean, xr.open_dataset(data / "degree.nc"), "conservative", ignore_degenerate=True)
    regridder(ocean.v).to_dataset(name="v").to_netcdf(out)


def extractrs(data: Path, out: str) -> None:
    import extractrs  # noqa: F401
    import geopandas as gpd
    import rioxarray  # noqa: F401
    import xarray as xr

    maps = xr.open_dataset(data / "albers.nc", decode_coords="all")
    means = maps.extrs.zonal_stats(gpd.read_file(data / "districts.gpkg"), stat="mean").v
    xr.Dataset({"v": (("time", "zone"), means.transpose("time", ...).values)}).to_netcdf(out)


def exactextract(data: Path, out: str) -> None:
    """Its shares once and then a sparse product, which is far quicker than asking it for each step."""
    import geopandas as gpd
    import numpy as np
    import rioxarray  # noqa: F401
    import scipy.sparse
    import xarray as xr
    from exactextract import exact_extract

    maps = xr.open_dataset(data / "albers.nc", decode_coords="all").v
    found = exact_extract(
        maps[0].load(), gpd.read_file(data / "districts.gpkg"), ["cell_id", "coverage"], output="pandas"
    )
    ends = np.cumsum([0, *map(len, found.coverage)])
    shares = np.concatenate([each / each.sum() for each in found.coverage]).astype("f4")
    matrix = scipy.sparse.csr_array((shares, np.concatenate(found.cell_id), ends), (len(found), maps[0].size))
    means = [matrix @ step.ravel() for start in range(0, len(maps), 20) for step in maps[start : start + 20].values]
    xr.Dataset({"v": (("time", "zone"), np.stack(means))}).to_netcdf(out)


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
