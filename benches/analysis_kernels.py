"""The algorithms of kernels.rhai in numba, compiled once and cached."""

import numba
import numpy as np


@numba.njit(parallel=True, cache=True)
def bucket(rain: np.ndarray, heat: np.ndarray, state: np.ndarray) -> np.ndarray:
    """Walks the arrays in memory order, which is faster than a series at a time."""
    steps, rows, columns = rain.shape
    soil = np.empty(rain.shape, np.float32)
    for row in numba.prange(rows):
        water = state[row]
        for step in range(steps):
            for column in range(columns):
                celsius = np.float64(heat[step, row, column]) - 273.15
                demand = 0.6 * np.exp(0.062 * celsius) if celsius > 0 else 0.0
                level = water[column] + np.float64(rain[step, row, column]) * 86400 - demand * water[column] / 150
                water[column] = min(level, 150.0)
                soil[step, row, column] = water[column]
    return soil


def wetbulb_of_cell(air: float, dew: float) -> float:
    dry = air - 273.15
    damp = min(air, dew) - 273.15
    vapour = 6.112 * np.exp(17.67 * damp / (damp + 243.5))
    wet = dry
    for _ in range(20):
        saturation = 6.112 * np.exp(17.67 * wet / (wet + 243.5))
        step = (saturation - 0.665 * (dry - wet) - vapour) / (saturation * 4302.645 / (wet + 243.5) ** 2 + 0.665)
        wet -= step
        if abs(step) < 1e-4:
            break
    return wet + 273.15


# Dask gives the first its threads. The second has its own, for arrays in memory.
wetbulb = numba.vectorize(["f8(f8, f8)"], cache=True)(wetbulb_of_cell)


def parallel_wetbulb() -> np.ufunc:
    return numba.vectorize(["f8(f4, f4)"], target="parallel")(wetbulb_of_cell)


@numba.guvectorize(["f8[:], f8[:]"], "(n)->()", target="parallel", cache=True)
def sen(series: np.ndarray, out: np.ndarray) -> None:
    slopes = np.empty(series.size * (series.size - 1) // 2)
    count = 0
    for i in range(series.size):
        for j in range(i + 1, series.size):
            slopes[count] = (series[j] - series[i]) / (j - i)
            count += 1
    out[0] = np.median(slopes)


def warm() -> None:
    day = np.ones((1, 1, 1), np.float32)
    bucket(day, day, np.ones((1, 1)))
