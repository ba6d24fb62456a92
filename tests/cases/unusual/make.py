"""Writes the files in this folder."""

import zlib
from pathlib import Path

import h5py
import netCDF4
import numcodecs
import numpy as np
import rasterio
import zarr
from h5py import h5a, h5d, h5p, h5s, h5t

HERE = Path(__file__).parent


def create(name, **options):
    return h5py.File(HERE / f"{name}.h5", "w", **options)


def integer(base, precision, offset):
    kind = base.copy()
    kind.set_precision(precision)
    kind.set_offset(offset)
    kind.set_pad(h5t.PAD_ONE, h5t.PAD_ONE)
    return kind


def short_float():
    kind = h5t.IEEE_F32BE.copy()
    kind.set_fields(26, 20, 6, 7, 13)
    kind.set_offset(7)
    kind.set_precision(20)
    kind.set_size(4)
    kind.set_ebias(31)
    return kind


def put(file, name, kind, values, filters=(), fill=None):
    values, plist = np.array(values), h5p.create(h5p.DATASET_CREATE)
    if filters:
        plist.set_chunk((2,))
    for number in filters:
        plist.set_filter(number, 0, (1,) if number == h5py.h5z.FILTER_DEFLATE else None)
    dataset = h5d.create(file.id, name.encode(), kind, h5s.create_simple(values.shape), plist)
    dataset.write(h5s.ALL, h5s.ALL, values)
    if fill is not None:
        h5a.create(dataset, b"_FillValue", kind, h5s.create(h5s.SCALAR)).write(np.array(fill))


with create("numbers", libver="latest") as file:
    whole, floats = [-2048, -1, 0, 5, 2047], [-1.5, 0.0, 2.0**-35, 1024.25, np.inf]
    put(file, "shifted", integer(h5t.STD_I16LE, 12, 3), whole)
    put(file, "narrow", integer(h5t.STD_I32BE, 12, 0), whole, [h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE])
    put(file, "nbit", integer(h5t.STD_I32LE, 12, 9), whole, [h5py.h5z.FILTER_NBIT])
    put(file, "nbit_whole", h5t.STD_I32LE, whole, [h5py.h5z.FILTER_NBIT])
    put(file, "unsigned", integer(h5t.STD_U16LE, 10, 2), [0, 1, 2, 512, 1023], fill=1023)
    put(file, "short_float", short_float(), floats)
    put(file, "nbit_float", short_float(), floats, [h5py.h5z.FILTER_NBIT])
    file["scaled"] = np.arange(5, dtype="i2")
    file["scaled"].attrs.update(scale_factor=np.float16(0.5), add_offset=np.longdouble(10.25))
    file["half"] = np.arange(5, dtype="f2")

for name, link in [("hard_circle", lambda file: file["/"]), ("soft_circle", lambda _: h5py.SoftLink("/a"))]:
    with create(name, libver="latest") as file:
        file.create_group("a/b")["up"] = link(file)

with create("virtual", libver="latest") as file:
    layout = h5py.VirtualLayout((2,), "f8")
    layout[:] = h5py.VirtualSource("other.h5", "v", (2,))
    file.create_virtual_dataset("v", layout)

# Only one of two dimensions has a scale, which is beyond the parser.
with create("no_scales", libver="latest") as file:
    values = file.create_dataset("v", data=np.arange(6.0).reshape(2, 3))
    file["x"] = np.arange(3.0)
    file["x"].make_scale()
    values.dims[1].attach_scale(file["x"])

with create("deep", libver="latest") as file:
    file.create_group("/".join("g" * 33))

for name, levels in [("shared", 2), ("doubling", 30)]:
    with create(name, libver="latest") as group:
        for _ in range(levels):
            group["b"] = group.create_group("a")
            group = group["a"]

with create("huge", libver="latest") as file:
    file.create_dataset("axis/x", (2**40,), "f8", chunks=(2**20,)).make_scale("x")
    file.create_dataset("crumbs/x", (10**8,), "f4", chunks=(1,)).make_scale("x")
    file.create_dataset("product/v", (2**30, 2**30), "f4", chunks=(1, 1))
    file.create_dataset("strings/v", (1000,), "S100000000", chunks=(1,))
    bomb = file.create_dataset("bomb/v", (4,), "f4", chunks=(4,), compression="gzip")
    bomb.id.write_direct_chunk((0,), zlib.compress(bytes(1 << 20)))

# HDF5's oldest format has no checksums, so a change to it reaches further into the parser.
with create("unchecked") as file:
    file.create_dataset("v", data=np.arange(12.0).reshape(3, 4), chunks=(2, 2), compression="gzip", shuffle=True)
    put(file, "w", short_float(), [1.0, 2.0], fill=2.0)

with netCDF4.Dataset(HERE / "classic.nc3", "w", format="NETCDF3_CLASSIC") as file:
    file.createDimension("time", None)
    file.createDimension("x", 3)
    for name, kind in [("v", "i2"), ("w", "f8")]:
        file.createVariable(name, kind, ("time", "x"), fill_value=9)[:] = np.arange(6).reshape(2, 3)

for name, count, kind, options in [
    ("tiles", 1, "float32", {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "deflate", "predictor": 3}),
    ("strips", 1, "int16", {"blockysize": 8, "compress": "lzw", "predictor": 2, "nodata": -1}),
    ("bands", 3, "uint8", {"interleave": "band", "compress": "zstd", "bigtiff": "yes"}),
]:
    place = {"crs": "EPSG:4326", "transform": rasterio.Affine(0.5, 0, 30, 0, -0.5, 10)}
    with rasterio.open(HERE / f"{name}.tif", "w", "GTiff", 18, 17, count, dtype=kind, **place, **options) as file:
        file.write(np.ones((count, 17, 18), kind))

group = zarr.open_group(HERE / "numcodecs.zarr", mode="w", zarr_format=2)
for name, filters, compressor in [
    ("lz4", [], numcodecs.LZ4()),
    ("bitround", [numcodecs.BitRound(3)], numcodecs.GZip()),
    ("quantize", [numcodecs.Quantize(1, "<f4")], numcodecs.Zstd()),
]:
    array = group.create_array(name, shape=(3,), dtype="f4", fill_value=None, filters=filters, compressors=compressor)
    array[:] = [1.0, 2.5, 100.3]
