"""xarray's objects into one call, and out of it. What rhain has no type for is remembered here, and given back."""

import copy
import datetime
import os
from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import cftime
import numpy as np
import pandas as pd
import xarray as xr
from xarray.indexes import PandasIndex, PandasMultiIndex

from rhain import _times
from rhain._inward import MOST_COPIED_CELLS, PLAIN_KINDS, Loan, Reader, copied, in_numpys_types, kind_of
from rhain._native import GIVEN_TYPE, STACKED_LEVEL, Cells, Value
from rhain._outward import Deferred, Form, Plan, computed

if TYPE_CHECKING:
    from rhain._runtime import Runtime

# Keys of xarray's `encoding`, for what rhain knows of a variable and xarray has no place for.
NOTES = "rhain"
BOUNDS = "rhain_bounds"
# xarray and rioxarray may move these from the attributes to the encoding.
REFERENCES = ("grid_mapping", "bounds", "climatology", "cell_measures")
DEEPEST = 32


class Parts(NamedTuple):
    """A variable, as `src/python/crossing.rs` takes and gives it."""

    dims: list[str]
    cells: Cells
    attrs: dict[str, Any]
    notes: dict[str, Any]
    bounds: tuple[str, Any] | None


def _named(name: Hashable) -> str:
    if not isinstance(name, str):
        raise TypeError(f"the name {name!r} is not text: rename it")
    return name


def _plain(value: Any, depth: int = 0) -> Any:
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufUO":
        value = value.tolist()
    if isinstance(value, str | float | None) or isinstance(value, int) and abs(value) < 2**63:
        return value
    if isinstance(value, list | tuple) and depth < DEEPEST:
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, dict) and depth < DEEPEST:
        return {str(key): _plain(item, depth + 1) for key, item in value.items()}
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def highest_rank(values: Iterable[Any]) -> int:
    """That of the numpy arrays among `values`, and in their lists and dicts."""
    rank, waiting, opened = 0, list(values), set()
    while waiting:
        value = waiting.pop()
        if isinstance(value, np.ndarray):
            rank = max(rank, value.ndim)
        elif isinstance(value, list | tuple | Mapping) and id(value) not in opened:
            opened.add(id(value))
            waiting += value.values() if isinstance(value, Mapping) else value
    return rank


def _may_be_coarsened(positions: np.ndarray, count: int) -> bool:
    """xarray's `coarsen` keeps the encoding, and a block of an odd width gets the label of the cell in its middle."""
    if len(positions) < 2:
        return bool(((positions > 0) & (positions < count - 1)).any())
    steps = np.abs(np.diff(positions))
    widths = [steps[0]] if (steps[:-1] == steps[0]).all() else []
    if (steps != steps[0]).any():
        # Some blocks may have been picked from the others.
        stride = np.gcd.reduce(steps)
        widths += [width for width in range(3, stride + 1) if stride % width == 0]
    return any(width > 1 and width % 2 and positions.min() >= width // 2 for width in widths)


class Crossing:
    def __init__(self, runtime: "Runtime", values: Iterable[Any] = ()) -> None:
        self.runtime = runtime
        # numpy lines arrays up by their last axes, so those of the lower ranks lack the first names.
        self.bare_rank = highest_rank(values)
        self.entered: dict[int, tuple[Any, Value]] = {}
        self.given: dict[int, tuple[Cells, xr.Variable]] = {}
        self.attrs: dict[tuple[str, str], Any] = {}
        self.time_forms: dict[str, str] = {}
        self.loans: list[Cells] = []
        self.persisted: str | None = None

    def enter(self, value: Any, name: str) -> Any:
        """What a script gets for a value that is not plain."""
        if isinstance(value, xr.DataArray | xr.Dataset):
            if id(value) not in self.entered:
                self.entered[id(value)] = value, self._labelled(value, name)
            return self.entered[id(value)][1]
        if isinstance(value, np.ma.MaskedArray):
            return self.enter(xr.Variable([f"dim_{axis}" for axis in range(value.ndim)], value).values, name)
        if isinstance(value, np.ndarray) and value.ndim:
            first = max(0, self.bare_rank - value.ndim)
            return self.enter(xr.Variable([f"dim_{first + axis}" for axis in range(value.ndim)], value), name)
        if isinstance(value, pd.DataFrame):
            return self.enter(xr.Dataset.from_dataframe(value), name)
        if isinstance(value, xr.Variable | pd.Series | pd.Index):
            return self.enter(xr.DataArray(value), name)
        if isinstance(value, np.datetime64 | datetime.date | cftime.datetime):
            return self._time(np.array([value]), name)
        if isinstance(value, np.timedelta64 | datetime.timedelta):
            return float(pd.Timedelta(value).to_numpy() / np.timedelta64(1, "h"))
        if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufUMmO":
            return value[()] if isinstance(value, np.ndarray) else value.item()
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, range):
            return list(value)
        raise TypeError(f"`{name}` holds a {type(value).__name__}, which a script cannot take")

    def _time(self, one: np.ndarray, name: str) -> Value | None:
        calendar = kind_of(one, name)
        micros = int(_times.to_micros(one, calendar, name)[0])
        return None if micros == _times.NOT_A_TIME else Value.time(micros, calendar)

    def _labelled(self, value: xr.DataArray | xr.Dataset, name: str) -> Value:
        coords = {}
        indexes = value.xindexes
        for key, coord in value.coords.variables.items():
            index = indexes.get(key)
            levels = list(index.index.names) if isinstance(index, PandasMultiIndex) else None
            if levels is None or key in levels:
                coords[_named(key)] = parts = self._parts(coord, f"{name}.{key}", is_coord=True)
                parts.notes.update({STACKED_LEVEL: levels.index(key)} if levels else {})
        if isinstance(value, xr.DataArray):
            own_name = None if value.name is None else _named(value.name)
            return Value.field(own_name, self._parts(value.variable, name), coords)
        variables = {_named(key): self._parts(value.variables[key], f"{name}.{key}") for key in value.data_vars}
        return Value.dataset(variables, coords, self._attrs(value.attrs))

    def _attrs(self, attrs: Mapping[Any, Any]) -> dict[str, Any]:
        plain = {str(key): _plain(value) for key, value in attrs.items()}
        self.attrs.update({(str(key), repr(plain[str(key)])): value for key, value in attrs.items()})
        return plain

    def _parts(self, variable: xr.Variable, name: str, is_coord: bool = False) -> Parts:
        variable = in_numpys_types(variable)
        cells = self._cells(variable, name, is_coord and variable.ndim <= 1)
        self.given[cells.id] = cells, variable
        encoding = variable.encoding
        attrs = {key: encoding[key] for key in REFERENCES if key in encoding} | self._attrs(variable.attrs)
        notes = encoding.get(NOTES, {}) | {GIVEN_TYPE: variable.dtype.str}
        if variable.dtype.kind == "m":
            attrs["units"] = "hours"
        return Parts([_named(dim) for dim in variable.dims], cells, attrs, notes, self._bounds(variable, name))

    def _bounds(self, coord: xr.Variable, name: str) -> tuple[str, Parts] | None:
        """Those that an earlier call has left on a coordinate, if they still cover its labels."""
        if BOUNDS not in coord.encoding or coord.ndim != 1:
            return None
        bounds_name, labels, bounds = coord.encoding[BOUNDS]
        positions = labels.get_indexer(coord.values) if labels.is_unique else np.array([-1])
        if (positions < 0).any() or _may_be_coarsened(positions, len(labels)):
            return None
        return bounds_name, self._parts(xr.Variable((*coord.dims, bounds.dims[-1]), bounds.values[positions]), name)

    def _cells(self, variable: xr.Variable, name: str, is_labels: bool) -> Cells:
        held = variable._data
        if isinstance(held, Deferred) and (plan := held.untouched_plan()) and not is_labels:
            self.time_forms.setdefault(plan.form.kind, plan.form.dtype)
            self.persisted = self.persisted or plan.persisted
            return plan.cells()
        if hasattr(getattr(held, "_meta", held), "units"):
            raise TypeError(f"`{name}` is a pint quantity: call .pint.dequantify() on it first")
        is_lazy = not (variable._in_memory or is_labels or variable.size == 0 or variable.ndim == 0)
        if is_lazy and variable.dtype.kind != "O":
            values = np.empty(0, variable.dtype)
        else:
            values = np.asarray(variable[(slice(1),) * variable.ndim].values if is_lazy else variable.values)
        kind = kind_of(values, name)
        if kind not in PLAIN_KINDS:
            self.time_forms.setdefault(kind, _times.form_of(values))
        if is_lazy:
            # A copy of a lazy array holds no values, and a later assignment to the original does not reach it.
            reader = Reader(variable.to_base_variable().copy(deep=True), kind, name)
            self.persisted = name if reader.is_on_cluster else self.persisted
            return reader.cells()
        if values.size > MOST_COPIED_CELLS and not is_labels and (loan := Loan.of(values, name)):
            self.loans.append(loan[0])
            return loan[1]
        return copied(values, kind, name)

    def seal(self) -> None:
        """Call this once something lazy outlives the call."""
        if self.loans:
            self.runtime._native.seal(self.loans)
            self.loans = []

    def time(self, micros: int, calendar: str) -> Any:
        one = np.array([micros])
        is_plain = self.time_forms.get(calendar) != _times.CFTIME and _times.holds("us", one, calendar)
        time = _times.from_micros(one, calendar, "us" if is_plain else _times.CFTIME)[0]
        return pd.Timestamp(time) if is_plain else time

    def field(self, name: str | None, variable: Any, coords: dict[str, Any]) -> xr.DataArray | np.ndarray:
        labels, indexes = self._coords(coords)
        values = self._variable(Parts(*variable))
        has_own_words = name or coords or values.attrs or not all(str(dim).startswith("dim_") for dim in values.dims)
        if self.bare_rank and not has_own_words:
            return values.values
        # rhain has checked that they fit, and xarray's own checks and copies would take a millisecond.
        return xr.DataArray(values, labels, name=name, indexes=indexes, fastpath=True)

    def dataset(self, variables: dict[str, Any], coords: dict[str, Any], attrs: dict[str, Any]) -> xr.Dataset:
        labels = xr.Coordinates(*self._coords(coords))
        data = {name: self._variable(Parts(*parts)) for name, parts in variables.items()}
        return xr.Dataset(data, labels, self._own_attrs(attrs))

    def column(self, cells: Cells) -> np.ndarray:
        return self._values(cells, {})

    def _coords(self, coords: dict[str, Any]) -> tuple[dict[Hashable, xr.Variable], dict[Hashable, xr.Index]]:
        labels: dict[Hashable, xr.Variable]
        labels = {name: self._variable(Parts(*parts), is_coord=True) for name, parts in coords.items()}
        indexes: dict[Hashable, xr.Index] = {}
        for dim in {variable.dims[0] for variable in labels.values() if variable.ndim == 1}:
            along = {name: variable for name, variable in labels.items() if variable.dims == (dim,)}
            places = {name: it.encoding.get(NOTES, {}).get(STACKED_LEVEL) for name, it in along.items()}
            levels = sorted((name for name in along if places[name] is not None), key=places.__getitem__)
            if dim not in along and len(levels) < 2:
                continue
            keys = {name: along[name] for name in ([dim] if dim in along else levels)}
            index = (PandasIndex if dim in along else PandasMultiIndex).from_variables(keys, options={})
            indexed = index.create_variables(keys)
            labels |= indexed
            indexes |= dict.fromkeys(indexed, index)
        return labels, indexes

    def _own_attrs(self, attrs: dict[str, Any]) -> dict[str, Any]:
        return {key: self.attrs.get((key, repr(value)), value) for key, value in attrs.items()}

    def _variable(self, parts: Parts, is_coord: bool = False) -> xr.Variable:
        dims, cells, attrs, notes, bounds = parts
        encoding: dict[str, Any] = {NOTES: notes} if notes else {}
        given = self.given[cells.id][1] if cells.id in self.given else None
        if given is not None and given.shape == tuple(cells.shape):
            encoding = given.encoding | encoding
        else:
            given = None
        # Coordinates are shared, as in xarray. Values are not: a change to a result must not reach the input.
        if given is not None and is_coord:
            data: Any = given._data
        elif given is not None and (cells.is_loaded or not given._in_memory):
            data = copy.deepcopy(given._data)
        elif cells.is_loaded:
            data = self._values(cells, notes)
        else:
            self.seal()
            form = self._lazy_form(cells.kind, notes)
            data = Deferred.of(Plan(self.runtime, cells, tuple(cells.shape), form, self.persisted))
            encoding["preferred_chunks"] = {dim: tuple(lens) for dim, lens in zip(dims, cells.chunks, strict=True)}
        if cells.kind not in PLAIN_KINDS:
            encoding |= {key: notes[key] for key in ("units", "calendar") if key in notes}
        attrs = {
            key: value for key, value in self._own_attrs(attrs).items() if key not in REFERENCES or key not in encoding
        }
        if data.dtype.kind == "m":
            attrs.pop("units", None)
        variable = xr.Variable(dims, data, attrs, encoding, fastpath=True)
        if bounds and len(dims) == 1:
            variable.encoding[BOUNDS] = bounds[0], variable.to_index(), self._variable(Parts(*bounds[1])).load()
        return variable

    def _lazy_form(self, kind: str, notes: dict[str, Any]) -> Form:
        if kind in PLAIN_KINDS:
            return _plain_form(kind, notes)
        if kind not in _times.GREGORIAN:
            return Form(kind, _times.CFTIME)
        # Values that are yet to be computed may be finer than those that were given.
        usual = self.time_forms.get(kind, "ns")
        return Form(kind, "us" if usual in ("s", "ms") else usual)

    def _values(self, cells: Cells, notes: dict[str, Any]) -> np.ndarray:
        kind, values = cells.kind, computed(self.runtime, cells)
        if kind == "string":
            return values.astype(str)
        if kind in PLAIN_KINDS:
            return _plain_form(kind, notes).of(values)
        forms = (self.time_forms.get(kind, "ns"), "us", _times.CFTIME)
        self.time_forms[kind] = next(form for form in forms if _times.holds(form, values, kind))
        return _times.from_micros(values, kind, self.time_forms[kind])


def _plain_form(kind: str, notes: dict[str, Any]) -> Form:
    """Values that no step has changed get back the type that they had in numpy, or in their file."""
    if kind == "string":
        return Form(kind, "object")
    earlier = np.dtype(notes.get(GIVEN_TYPE) or notes.get("dtype") or kind).newbyteorder("=")
    is_held_so = (
        earlier.kind in "iu" if kind == "int64" else (kind, earlier.char) in (("float32", "e"), ("float64", "m"))
    )
    return Form(kind, earlier.str if is_held_so else kind)
