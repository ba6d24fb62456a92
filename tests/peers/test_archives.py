"""Sound files in less usual forms, references to them, and archives that are not quite regular."""

import json
import os
import time
from pathlib import Path

import h5py
import netCDF4
import numcodecs
import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
import zarr.codecs.numcodecs
from conftest import evaluate, rhain
from kerchunk.combine import MultiZarrToZarr
from kerchunk.df import refs_to_dataframe
from kerchunk.hdf import SingleHdf5ToZarr
from web import Files, serving

CELLS = np.random.default_rng(5).integers(-500, 500, (30, 40)).cumsum(axis=1) // 64 * 8


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"])
def test_a_classic_header_may_be_long_and_its_file_not_cut(kind):
    with netCDF4.Dataset("a.nc", "w", format=kind) as file:
        file.history = "one more day\n" * 40_000
        file.createDimension("time", None)
        file.createVariable("v", "f4", ("time",))[:] = [1, 2, 3]
    assert evaluate('open("a.nc").v.values()') == [1, 2, 3]
    Path("a.nc").write_bytes(Path("a.nc").read_bytes().partition(np.array(3, ">f4").tobytes())[0])
    assert "cut short" in rhain("eval", 'open("a.nc").v.values()', code=1).stderr


@pytest.mark.parametrize("compression", ["blosc_lz4", "blosc_zstd", "blosc_zlib", "bzip2", "lzf"])
def test_hdf5_filters(compression):
    if compression == "lzf":
        with h5py.File("a.nc", "w") as file:
            file.create_dataset("v", data=CELLS, compression="lzf", shuffle=True, chunks=(16, 16))
    else:
        with netCDF4.Dataset("a.nc", "w") as file:
            dims = [file.createDimension(name, length) for name, length in zip("yx", CELLS.shape, strict=True)]
            file.createVariable("v", "i8", dims, compression=compression, chunksizes=(16, 16))[:] = CELLS
    Path("sum.rhai").write_text('print(to_json(open("a.nc").v.values()));')
    assert json.loads(rhain("run", "sum.rhai").stdout) == CELLS.tolist()


@pytest.mark.parametrize(
    "version, dtype, filters, compressor",
    [
        (2, "<i4", [numcodecs.Delta("<i4")], numcodecs.BZ2()),
        (2, ">i4", [numcodecs.Delta(">i4", "<i2")], numcodecs.LZMA()),
        (2, "<f4", [numcodecs.Delta("<f4")], numcodecs.LZMA(format=2)),
        (3, "<i8", [zarr.codecs.numcodecs.Delta(dtype="int64")], zarr.codecs.numcodecs.LZMA()),
        (3, "<f8", [zarr.codecs.numcodecs.Delta(dtype="<f8")], zarr.codecs.numcodecs.BZ2()),
    ],
)
def test_zarr_codecs(version, dtype, filters, compressor):
    group = zarr.open_group("a.zarr", zarr_format=version)
    codecs = {"filters": filters, "compressors": compressor, "fill_value": None}
    group.create_array("v", shape=CELLS.shape, dtype=dtype, chunks=(16, 16), **codecs)[:] = CELLS
    assert evaluate('open("a.zarr").v.values()') == CELLS.tolist()


def test_an_unnamed_array_of_xarray_goes_through_every_format():
    name = "__xarray_dataarray_variable__"
    xr.DataArray([1.0, 2.0]).to_zarr("a.zarr")
    rhain(
        "eval", 'open("a.zarr").to_netcdf("b.nc"); open("b.nc").to_zarr("c.zarr"); open("c.zarr").to_zarr("d.icechunk")'
    )
    assert evaluate(f'open("d.icechunk").{name}.values()') == xr.open_dataarray("c.zarr").values.tolist() == [1, 2]


@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
def test_a_group_has_the_labels_of_the_nearest_group_above(name):
    inner = xr.Dataset({"v": (("y", "x"), [[1.0, 2.0]])})
    tree = xr.DataTree.from_dict(
        {"/": xr.Dataset(coords={"x": [5, 6]}), "a": xr.Dataset(coords={"y": [7]}), "a/b": inner}
    )
    tree.to_netcdf(name) if name == "a.nc" else tree.to_zarr(name)
    assert evaluate(f'open("{name}", #{{group: "a/b"}}).v.sel(#{{x: 6, y: 7}}).item()') == 2


@pytest.mark.parametrize(
    "units, calendar, stamps, expected",
    [
        ("day as %Y%m%d.%f", "360_day", [20030230.75, 20030301.0416667], ["2003-02-30T18:00", "2003-03-01T01:00"]),
        ("month as %Y%m.%f", "standard", [200302.0, 200304.5], ["2003-02-01T00:00", "2003-04-16T00:00"]),
    ],
)
def test_absolute_time(units, calendar, stamps, expected):
    axis = ("time", stamps, {"units": units, "calendar": calendar})
    xr.Dataset({"v": ("time", [1.0, 2.0])}, {"time": axis}).to_netcdf("a.nc")
    found = evaluate('open("a.nc").to_netcdf("b.nc"); open("b.nc").time.values()')
    assert [time[:16] for time in found] == expected
    assert "since" in netCDF4.Dataset("b.nc")["time"].units


@pytest.mark.parametrize(
    "dtype, profile",
    [
        *(
            (dtype, {"compress": "lzw", "predictor": nth})
            for dtype, nth in [("u1", 1), ("i2", 2), ("f4", 2), ("f8", 3)]
        ),
        ("u1", {"compress": "lzw", "photometric": "palette"}),
        ("u1", {"compress": "deflate", "photometric": "miniswhite"}),
        *(("u1", {"compress": "lzw", "nbits": bits}) for bits in (1, 2, 4)),
    ],
)
@pytest.mark.parametrize("tiled", [True, False])
def test_geotiffs_whose_tiles_overhang(dtype, profile, tiled):
    for width in range(301, 420, 17):
        cells = np.zeros((1, 300, width), dtype)
        cells[0, 20::7, 10::11] = np.random.default_rng(width).integers(0, 2 ** profile.get("nbits", 7), 1) | 1
        place = {"crs": "EPSG:4326", "transform": rasterio.transform.from_origin(0, 50, 0.1, 0.1), "tiled": tiled}
        with rasterio.open("a.tif", "w", "GTiff", width, 300, 1, dtype=cells.dtype, **place, **profile) as image:
            image.write(cells)
            image.units = ["people"]
        assert evaluate('let it = open("a.tif").band_data; [it.units, it.values()]') == ["people", cells[0].tolist()]


def month(number, **more):
    cells = {"v": (("time", "x"), [[number, 2.0]], {"units": "K"})}
    return xr.Dataset(cells | more, {"time": [pd.Timestamp(2001, number, 1)], "x": [0, 1]})


def test_an_archive_may_gain_a_variable_and_have_a_scalar_for_each_file():
    month(1, orbit=11).to_netcdf("m1.nc")
    month(2, orbit=12, quality=(("time", "x"), [[3, 4]]), land=("x", [1.0, 0.0])).to_netcdf("m2.nc")
    done = rhain(
        "eval", "--json", 'let all = open("m*.nc"); ["v", "orbit", "quality", "land"].map(|it| all[it].values())'
    )
    assert json.loads(done.stdout) == [[[1, 2], [2, 2]], [11, 12], [[None, None], [3, 4]], [1, 0]]
    assert "`quality` is not in 1 of the 2 files" in done.stderr
    assert evaluate('open("m*.nc", #{drop_variables: ["orbit", "quality", "land", "other"]}).variables') == ["v"]


def test_a_file_that_is_missing_from_one_variables_series_is_still_an_error():
    month(1).to_netcdf("v1.nc")
    month(2).to_netcdf("v2.nc")
    month(1).rename(v="w").to_netcdf("w1.nc")
    assert "w1.nc" in rhain("eval", 'open("*.nc")', code=1).stderr


@pytest.mark.parametrize("keep", ["first", "last"])
def test_drop_duplicates(keep):
    field = xr.DataArray(np.arange(6.0), {"x": [3, 1, 3, 2, 1, 3]}, name="v")
    field.to_netcdf("a.nc")
    expected = field.drop_duplicates("x", keep=keep).values.tolist()
    assert evaluate(f'open("a.nc").v.drop_duplicates("x", #{{keep: "{keep}"}}).values()') == expected


INDEXES = {
    "old tree": ("earliest", None, [b"TREE\x01"]),
    "fixed array": ("latest", None, [b"FADB"]),
    "extensible array": ("latest", (None, 2), [b"EAIB", b"EASB", b"EADB"]),
}


@pytest.mark.parametrize("chunks", [300, 140_000])
@pytest.mark.parametrize("index", INDEXES)
def test_damage_to_a_chunk_index_that_hdf5_sees_is_refused(index, chunks):
    """The larger indexes have several levels, or pages."""
    version, most, signatures = INDEXES[index]
    cells = np.arange(1, 2 * chunks + 1, dtype="i4").reshape(-1, 2)
    with h5py.File("a.nc", "w", libver=version) as file:
        file.create_dataset("v", data=cells, chunks=(1, 2), maxshape=most)
    whole = Path("a.nc").read_bytes()
    assert evaluate('open("a.nc").v.sum()') == cells.sum()
    for signature in signatures:
        for start in {whole.index(signature), whole.rindex(signature)}:
            for offset in 8, 40, 57, 100:
                damaged = bytearray(whole)
                damaged[start + offset : start + offset + 8] = b"\x55" * 8
                Path("b.nc").write_bytes(damaged)
                try:
                    with h5py.File("b.nc") as file:
                        file["v"][:]
                except (OSError, RuntimeError):
                    assert "damaged" in rhain("eval", 'open("b.nc").v.sum()', code=1).stderr


def test_a_tree_of_chunks_that_grew_in_any_order_and_shrank_is_read():
    random = np.random.default_rng(2)
    with h5py.File("a.nc", "w", libver="earliest") as file:
        cells = file.create_dataset("v", (3000, 12), "i4", chunks=(1, 2), maxshape=(None, None))
        for row in random.permutation(3000)[:2500]:
            cells[row] = random.integers(1, 99, 12)
        cells.resize((2200, 6))
        cells.resize((2400, 8))
        cells[2300] = 7
        expected = cells[:]
    assert evaluate('open("a.nc").v.values()') == expected.tolist()


def references(folder):
    """kerchunk's own, to three files in which a chunk was never written."""
    each = []
    for number in 1, 2, 3:
        with netCDF4.Dataset(f"m{number}.nc", "w") as file:
            dims = [file.createDimension(*dim) for dim in (("time", 1), ("y", 30), ("x", 40))]
            file.createVariable("time", "i4", dims[:1])[:] = number
            packed = file.createVariable("v", "i2", dims, "zlib", chunksizes=(1, 15, 40), fill_value=-9999)
            packed.scale_factor = 0.5
            packed[0, :15] = CELLS[:15] * number
        each.append(SingleHdf5ToZarr(f"m{number}.nc", inline_threshold=50).translate())
    joined = json.dumps(MultiZarrToZarr(each, concat_dims=["time"]).translate())
    return json.loads(joined.replace('["m', f'["{folder}/m'))


class NoRanges(Files):
    def do_GET(self):
        del self.headers["Range"]
        super().do_GET()


@pytest.mark.parametrize("form", ["version 0", "version 1", "parquet"])
@pytest.mark.parametrize("server", [None, Files, NoRanges])
def test_references(tmp_path, form, server):
    with serving(tmp_path, server or Files) as web:
        listed = references(web.url if server else tmp_path)
        if form == "parquet":
            refs_to_dataframe(listed, "all", record_size=4)
        else:
            Path("all").write_text(json.dumps(listed["refs"] if form == "version 0" else listed))
        assert evaluate('open("all").v.values()') == evaluate('open("m*.nc").v.values()')
        Path("m2.nc").unlink()
        assert "m2.nc" in rhain("eval", 'open("all").v.max()', code=1).stderr


def test_references_on_a_server_refuse_a_file_that_came_long_after_them(tmp_path):
    with serving(tmp_path) as web:
        Path("all.json").write_text(json.dumps(references(web.url)))
        peak = f'open("{web.url}/all.json").v.max()'
        os.utime("m2.nc", (time.time() + 600,) * 2)
        assert evaluate(peak) == evaluate('open("m*.nc").v.max()')
        os.utime("m2.nc", (time.time() + 86_400,) * 2)
        assert "m2.nc has changed" in rhain("eval", peak, code=1).stderr


def test_references_reach_no_server_that_was_not_granted(tmp_path):
    with serving(tmp_path) as web:
        Path("all.json").write_text(json.dumps(references(web.url)))
        Path("peak.rhai").write_text('open("all.json").v.max()')
        assert "--allow-read" in rhain("run", "peak.rhai", code=1).stderr
        assert not web.sent
        rhain("run", "peak.rhai", "--allow-read", web.url)
