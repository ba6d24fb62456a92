"""`xarray.open_dataset(uri, engine="rhain")`."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendEntrypoint

import rhain


def _are_numbers(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, int | float) for item in value)


def _with_arrays(attrs: dict[Any, Any]) -> dict[Any, Any]:
    """Lists of numbers are arrays, as xarray's own engines give them."""
    return {key: np.array(value) if _are_numbers(value) else value for key, value in attrs.items()}


def _is_duration(variable: xr.Variable) -> bool:
    is_marked = str(variable.attrs.get("dtype")).startswith("timedelta64")
    return is_marked or variable.attrs.get("standard_name") == "forecast_period"


def _with_durations(dataset: xr.Dataset, of_all_units: bool) -> xr.Dataset:
    """rhain holds a duration as a number, with its units."""
    decoded = {
        name: xr.conventions.decode_cf_variable(
            name, variable, concat_characters=False, mask_and_scale=False, decode_timedelta=True
        )
        for name, variable in dataset.variables.items()
        if variable.dtype.kind in "iuf" and (of_all_units or _is_duration(variable))
    }
    return dataset.assign({name: variable for name, variable in decoded.items() if variable.dtype.kind == "m"})


class Engine(BackendEntrypoint):
    description = "Open a file, a store, a glob or a list of them, local or remote, with rhain's readers"

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        mask_and_scale: bool = True,
        decode_times: bool = True,
        decode_timedelta: bool | None = None,
        group: str | None = None,
        valid_range: bool = True,
        credentials: dict[str, str] | str | None = None,
        filter_by_keys: dict[str, Any] | None = None,
        time_dims: Iterable[str] | None = None,
        branch: str | None = None,
        tag: str | None = None,
        snapshot: str | None = None,
    ) -> xr.Dataset:
        """The options are those of a script's `open`."""
        if not isinstance(filename_or_obj, str | os.PathLike | list | tuple):
            raise TypeError("rhain opens a path or a URI, or a list of them, and not an open file")
        if decode_times is not True:
            raise ValueError("rhain always decodes times: leave out decode_times and decode_cf, or use another engine")
        options = {
            "mask_and_scale": mask_and_scale,
            "group": group,
            "valid_range": valid_range,
            "credentials": credentials,
            "drop_variables": [drop_variables] if isinstance(drop_variables, str) else list(drop_variables or []),
            "filter_by_keys": filter_by_keys,
            "time_dims": time_dims and list(time_dims),
            "branch": branch,
            "tag": tag,
            "snapshot": snapshot,
        }
        given = {key: value for key, value in options.items() if value is not None}
        dataset: xr.Dataset = rhain.eval("open(uri, options)", uri=filename_or_obj, options=given)
        dataset.attrs = _with_arrays(dataset.attrs)
        for variable in dataset.variables.values():
            variable.attrs = _with_arrays(variable.attrs)
            # dask cannot choose chunks for objects.
            if variable.dtype == object and not isinstance(variable, xr.IndexVariable):
                values = variable.values
                variable.data = values.astype(str) if all(isinstance(it, str) for it in values.flat) else values
        return dataset if decode_timedelta is False else _with_durations(dataset, bool(decode_timedelta))
