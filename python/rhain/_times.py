"""Times, which rhain holds as microseconds since 1970 in a calendar, and durations, which it holds as hours."""

import datetime
from typing import Any

import cftime
import numpy as np

from rhain import _listener
from rhain._native import Error

NOT_A_TIME = np.iinfo(np.int64).min
GREGORIAN = ("standard", "proleptic_gregorian")
# The name of a unit of numpy's, or this.
CFTIME = "cftime"
FIRST_GREGORIAN = np.datetime64("1582-10-15", "us").astype(np.int64)
MICROSECONDS_PER_HOUR = 3.6e9


def _units(calendar: str) -> str:
    """rhain's Julian days count from the day that is 1970-01-01 to everyone else."""
    return f"microseconds since {'1969-12-19' if calendar == 'julian' else '1970-01-01'}"


def calendar_of(values: np.ndarray) -> str | None:
    """None if these are not times."""
    if values.dtype.kind == "M":
        return "proleptic_gregorian"
    if values.dtype.kind != "O":
        return None
    first = next((value for value in values.flat if isinstance(value, cftime.datetime | datetime.date | str)), None)
    if isinstance(first, cftime.datetime):
        return str(first.calendar)
    return "proleptic_gregorian" if isinstance(first, datetime.date) else None


def _are_cftimes(values: np.ndarray) -> np.ndarray:
    return np.array([isinstance(value, cftime.datetime) for value in values.flat], bool).reshape(values.shape)


def form_of(values: np.ndarray) -> str:
    if values.dtype.kind == "M":
        unit = np.datetime_data(values.dtype)[0]
        return unit if unit in ("ns", "us", "ms") else "s"
    return CFTIME if _are_cftimes(values).any() else "us"


def to_micros(values: np.ndarray, calendar: str, name: str) -> np.ndarray:
    if values.dtype.kind == "O" and (present := _are_cftimes(values)).any():
        if {value.calendar for value in values[present]} != {calendar}:
            raise ValueError(f"`{name}` has times of several calendars")
        micros = np.full(values.shape, NOT_A_TIME)
        micros[present] = cftime.date2num(values[present], _units(calendar), calendar)
        return micros
    if values.dtype.kind == "O":
        return np.array([_in_utc(value) for value in values.flat], "M8[us]").reshape(values.shape).view(np.int64)
    if np.datetime_data(values.dtype)[0] == "ns":
        counts = values.astype("M8[ns]", copy=False).view(np.int64)
        if ((counts % 1000 != 0) & (counts != NOT_A_TIME)).any():
            _listener.warned(f"the times in `{name}` are rounded to microseconds")
            values = values + np.timedelta64(500, "ns")
    return np.asarray(values).astype("M8[us]").view(np.int64)


def _in_utc(value: Any) -> Any:
    if value is None or value != value:
        return None
    return value.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(value, "tzinfo", None) else value


def holds(form: str, micros: np.ndarray, calendar: str) -> bool:
    if form == CFTIME:
        return True
    present = micros[micros != NOT_A_TIME]
    if calendar not in GREGORIAN or calendar == "standard" and (present < FIRST_GREGORIAN).any():
        return False
    if form == "ns":
        return bool((np.abs(present) <= np.iinfo(np.int64).max // 1000).all())
    return not (present % {"us": 1, "ms": 10**3, "s": 10**6}[form]).any()


def from_micros(micros: np.ndarray, calendar: str, form: str) -> np.ndarray:
    if not holds(form, micros, calendar):
        raise Error(f"a time does not fit in datetime64[{form}]: call load() on the field, in the script")
    if form != CFTIME:
        return micros.view("M8[us]").astype(f"M8[{form}]")
    present = micros != NOT_A_TIME
    times = np.full(micros.shape, np.nan, object)
    times[present] = cftime.num2date(micros[present], _units(calendar), calendar)
    return times


def to_hours(durations: np.ndarray) -> np.ndarray:
    return np.asarray(durations / np.timedelta64(1, "h"))


def from_hours(hours: np.ndarray, dtype: str) -> np.ndarray:
    is_missing = np.isnan(hours)
    micros = np.round(np.where(is_missing, 0, hours) * MICROSECONDS_PER_HOUR).astype(np.int64)
    return np.where(is_missing, NOT_A_TIME, micros).view("m8[us]").astype(dtype)
