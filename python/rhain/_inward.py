"""Arrays on their way to rhain: copied if they are small, and else read where they lie, or window by window."""

import functools
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rhain import _times
from rhain._native import Cells

Window = Sequence[tuple[int, int] | list[int]]

# A copy of this many is quicker than any other way, and later changes to the array cannot reach it.
MOST_COPIED_CELLS = 1 << 16
# Each read through Python takes about a millisecond, however little it gives.
LEAST_READ_CELLS = 1 << 20
PLAIN_KINDS = ("bool", "int64", "float32", "float64", "string")


def bytes_of(values: np.ndarray) -> np.ndarray:
    return values.reshape(-1).view(np.uint8)


def in_numpys_types(variable: xr.Variable) -> xr.Variable:
    """pandas has types of its own for times in a zone, and for numbers of which some may be missing."""
    if isinstance(variable.dtype, np.dtype):
        return variable
    own = pd.Series(getattr(variable._data, "array", variable._data))
    if isinstance(own.dtype, pd.DatetimeTZDtype):
        values = own.dt.tz_convert(None).to_numpy()
    elif own.dtype.kind in "biuf":
        values = own.to_numpy(float, na_value=np.nan) if own.hasnans else own.to_numpy(own.dtype.type)
    else:
        return variable
    return xr.Variable(variable.dims, values, variable.attrs, variable.encoding)


def kind_of(sample: np.ndarray, name: str) -> str:
    """What rhain holds such values as: a type, or a calendar."""
    match sample.dtype.kind:
        case "b":
            return "bool"
        case "i" | "u":
            return "int64"
        case "f" if sample.dtype.itemsize <= 8:
            return "float64" if sample.dtype.itemsize == 8 else "float32"
        case "m":
            return "float64"
        case "M" | "O" | "U" | "S" | "T":
            return _times.calendar_of(sample) or "string"
    raise TypeError(f"`{name}` holds {sample.dtype} values, which rhain has no type for")


def _text_of(value: Any, name: str) -> str:
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, str | pd.Interval):
        return str(value)
    if pd.isna(value) is True:
        return ""
    raise TypeError(f"`{name}` holds objects, such as {value!r}: give it a type with astype()")


def copied(values: np.ndarray, kind: str, name: str) -> Cells:
    if kind == "string":
        return Cells.texts([_text_of(value, name) for value in values.flat], values.shape)
    calendar = None if kind in PLAIN_KINDS else kind
    if calendar:
        values = _times.to_micros(values, calendar, name)
    elif values.dtype.kind == "m":
        values = _times.to_hours(values)
    dtype = np.dtype(kind) if values.dtype.kind == "f" else values.dtype.newbyteorder("=")
    values = np.require(values, dtype, ["C", "A"])
    return Cells.copied(bytes_of(values), dtype.name, values.shape, calendar)


@dataclass
class Loan:
    """An array in C order, of a type that rhain reads as it is."""

    values: np.ndarray
    name: str

    @staticmethod
    def of(values: np.ndarray, name: str) -> "tuple[Cells, Cells] | None":
        """The cells as they lie, and as `values` has them. None if they must be copied."""
        is_readable = values.dtype.kind in "biu" or values.dtype in (np.float32, np.float64)
        order = np.argsort([-stride for stride in values.strides], kind="stable")
        stored = values.transpose(order)
        if not (is_readable and values.dtype.isnative and stored.flags.c_contiguous and stored.flags.aligned):
            return None
        cells = Loan(stored, name).cells()
        return cells, cells.transposed(np.argsort(order).tolist())

    def cells(self) -> Cells:
        values = np.require(self.values, requirements=["C", "A"])
        return Cells.borrowed(bytes_of(values), values.dtype.name, values.shape, self, self.name)


@dataclass
class Reader:
    """A variable that is not in memory. rhain's workers call this for each window."""

    variable: xr.Variable
    kind: str
    name: str

    @functools.cached_property
    def is_on_cluster(self) -> bool:
        """Whether its chunks are held by Dask's workers, as after `persist`."""
        # Another thread may be half way through importing it.
        futures_of = getattr(sys.modules.get("distributed"), "futures_of", None)
        return bool(futures_of and self.variable.chunks is not None and futures_of(self.variable.data))

    def __call__(self, window: Window) -> Cells:
        key = tuple(slice(*positions) if isinstance(positions, tuple) else positions for positions in window)
        # rhain reads on many threads itself.
        scheduler = None if self.is_on_cluster else "synchronous"
        return copied(self.variable[key].compute(scheduler=scheduler).values, self.kind, self.name)

    def cells(self) -> Cells:
        chunks = self.variable.chunks or self._pieces()
        size = np.prod([max(lens, default=0) for lens in chunks], dtype=float)
        keeps_chunks = self.variable.chunks is not None or size <= 4 * LEAST_READ_CELLS
        return Cells.lazy(self, self.kind, chunks, keeps_chunks, self.name)

    def _pieces(self) -> list[list[int]]:
        """The file's own chunks, joined until they are worth a read."""
        stored = self.variable.encoding.get("preferred_chunks", {})
        lens = [max(1, min(int(np.max(stored.get(dim, 1))), size)) for dim, size in self.variable.sizes.items()]
        for axis, size in reversed(list(enumerate(self.variable.shape))):
            lens[axis] = max(1, min(size, lens[axis] * max(1, LEAST_READ_CELLS // int(np.prod(lens)))))
        return [[n] * (size // n) + [size % n] for n, size in zip(lens, self.variable.shape, strict=True)]
