"""Arrays on their way from rhain. One that is still to be computed is a lazy array, which pickles as its plan."""

import uuid
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing

from rhain import _times
from rhain._inward import MOST_COPIED_CELLS, PLAIN_KINDS, Loan, Reader, Window, bytes_of, copied
from rhain._native import Cells, Error

if TYPE_CHECKING:
    from rhain._runtime import Runtime


@dataclass(frozen=True)
class Form:
    """How numpy is to hold cells of a `kind`. `dtype` is its name for that, or for times a form of `_times`."""

    kind: str
    dtype: str

    @property
    def is_time(self) -> bool:
        return self.kind not in PLAIN_KINDS

    def numpy_type(self) -> np.dtype:
        if self.is_time:
            return np.dtype(object if self.dtype == _times.CFTIME else f"M8[{self.dtype}]")
        return np.dtype(self.dtype)

    def of(self, computed: np.ndarray) -> np.ndarray:
        if self.is_time:
            return _times.from_micros(computed, self.kind, self.dtype)
        if self.numpy_type().kind == "m":
            return _times.from_hours(computed, self.dtype)
        values = computed.astype(self.dtype, copy=False)
        if self.kind == "int64" and values is not computed and not np.array_equal(values, computed):
            raise Error(
                f"a value does not fit in {self.dtype}, the type that it was given in: use astype() in the script"
            )
        return values


def computed(runtime: "Runtime", cells: Cells, window: Window | None = None) -> np.ndarray:
    """The cells as rhain holds them, with times as microseconds."""
    positions = [(0, size) for size in cells.shape] if window is None else window
    shape = [len(range(*along) if isinstance(along, tuple) else along) for along in positions]
    if cells.kind == "string":
        return np.array(runtime._native.texts(cells, positions), object).reshape(shape)
    values = np.empty(shape, cells.kind if cells.kind in PLAIN_KINDS else np.int64)
    if window is None and cells.is_loaded:
        cells.copy_into(bytes_of(values), values.dtype.name)
    elif values.size:
        runtime._native.fill(cells, positions, bytes_of(values), values.dtype.name)
    return values


@dataclass
class Computed:
    """A part of a plan that cannot travel as a plan, such as the call of a function that is not compiled."""

    values: np.ndarray
    kind: str

    def cells(self) -> Cells:
        if self.kind not in PLAIN_KINDS:
            return Cells.copied(bytes_of(self.values), "int64", self.values.shape, self.kind)
        if self.kind == "string" or self.values.size <= MOST_COPIED_CELLS:
            return copied(self.values, self.kind, "a result")
        return Loan(self.values, "a result").cells()


Packed = tuple[bytes, list[Loan | Reader | Computed]]


class Plan(BackendArray):
    """A lazy field's values. One that has been unpickled opens its files when it is first read."""

    def __init__(
        self, runtime: "Runtime", plan: Cells | Packed, shape: tuple[int, ...], form: Form, persisted: str | None = None
    ) -> None:
        # The name of an input that Dask's workers hold.
        self.persisted = persisted
        self.runtime = runtime
        self.plan = plan
        self.shape = shape
        self.form = form
        self.dtype = form.numpy_type()

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker that waited for others in the middle of its task could wait for ever.
        if self.persisted:
            raise Error(
                f"`{self.persisted}` is held by Dask's workers, so a result of it cannot be sent to them: "
                "load the result, or give rhain the input as it was before persist()"
            )
        return Plan, (self.runtime, self._packed(), self.shape, self.form)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Plan":
        return self

    def _packed(self) -> Packed:
        plan = self.plan
        if not isinstance(plan, Cells):
            return plan
        steps, parts = self.runtime._native.dump(plan)
        return steps, [Computed(computed(self.runtime, it), it.kind) if isinstance(it, Cells) else it for it in parts]

    def cells(self) -> Cells:
        plan = self.plan
        # A forked child makes the plan anew, since its parent's threads may have been at work on it.
        if not isinstance(plan, Cells) or plan.is_inherited:
            steps, parts = self._packed()
            sources = [part.cells() for part in parts]
            self.runtime._native.seal(sources)
            plan = self.plan = self.runtime._native.load(steps, sources)
        return plan

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        picks = [
            range(size)[along] if not isinstance(along, np.ndarray) else along
            for along, size in zip(key, self.shape, strict=True)
        ]
        values = self.form.of(computed(self.runtime, self.cells(), [_positions(pick) for pick in picks]))
        return values.reshape([len(pick) for pick in picks if not isinstance(pick, int)])


def _positions(pick: int | range | np.ndarray) -> tuple[int, int] | list[int]:
    if isinstance(pick, int):
        return pick, pick + 1
    if isinstance(pick, range) and pick.step == 1 and pick:
        return pick.start, pick.stop
    return np.asarray(pick, np.int64).tolist()


class Deferred(indexing.MemoryCachedArray):
    """A plan, wrapped as `open_dataset` wraps a file's array: it is kept once it is read, and may be assigned to."""

    plan: Plan | None = None

    @staticmethod
    def of(plan: Plan) -> "Deferred":
        whole = Deferred(indexing.CopyOnWriteArray(indexing.LazilyIndexedArray(plan)))  # type: ignore[arg-type]
        whole.plan = plan
        return whole

    def untouched_plan(self) -> Plan | None:
        """None for a selection, and for values that have been read or assigned to."""
        inner = self.array
        is_lazy = isinstance(inner, indexing.CopyOnWriteArray) and isinstance(inner.array, indexing.LazilyIndexedArray)
        return self.plan if is_lazy else None

    def __dask_tokenize__(self) -> str:
        # dask would pickle it to find its name, and that may compute a part of it.
        return uuid.uuid4().hex
