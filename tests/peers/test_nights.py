"""A thousand nights of deliveries, against a model of what the store should hold."""

import random
import subprocess
import time
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr
from conftest import BARE, RHAIN, evaluate, rhain

LAT, LON = np.array([30.0, 20.0, 10.0, 0.0]), np.arange(6.0)
PIECES = {
    "all": np.s_[0:4, 0:6],
    "nw": np.s_[0:2, 0:3],
    "ne": np.s_[0:2, 3:6],
    "sw": np.s_[2:4, 0:3],
    "se": np.s_[2:4, 3:6],
}
FIRST_DAY = np.datetime64("2020-01-01")
CHUNK, LATEST, KEPT_DAYS = 32, 12, 80


class Archive:
    """The senders, and the model: of each piece, the highest version that has ever come whole."""

    def __init__(self, chance, is_tiled):
        self.chance, self.is_tiled = chance, is_tiled
        self.model, self.doubled, self.under_way = {}, set(), []

    def send(self, day, piece, version, folder="in", revision=0, is_cut=False):
        rows, columns = PIECES[piece]
        values = (np.arange(24).reshape(4, 6) + 100 * day + version / 8 + revision / 1024)[rows, columns]
        path = Path(folder, f"rain_{day}_{piece}_v{version}.nc")
        path.parent.mkdir(parents=True, exist_ok=True)
        with netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC") as file:
            for name, labels in {"time": [day], "lat": LAT[rows], "lon": LON[columns]}.items():
                file.createDimension(name, len(labels))
                file.createVariable(name, "f8", name)[:] = labels
            file["time"].units = f"days since {FIRST_DAY}"
            file.createVariable("rain", "f8", ("time", "lat", "lon"))[:] = values[None]
        if is_cut:
            path.write_bytes(path.read_bytes()[:-20])
        elif version >= self.model.get((day, piece), (0,))[0]:
            self.model[day, piece] = version, revision, values

    def deliver(self, today):
        chance = self.chance
        pieces = ["nw", "ne", "sw", "se"] if self.is_tiled and chance.random() < 0.7 else ["all"]
        for piece in pieces:
            fate = chance.choices(["on time", "late", "damaged", "lost"], [14, 3, 2, 1])[0]
            if fate in ("on time", "damaged"):
                self.send(today, piece, 2, is_cut=fate == "damaged")
            if fate in ("late", "damaged"):
                self.under_way.append((today + chance.randint(1, LATEST), today, piece))
        for _, day, piece in [each for each in self.under_way if each[0] == today]:
            self.send(day, piece, 2)
        recent = [key for key in list(self.model)[-60:] if key[0] >= today - LATEST]
        for day, piece in chance.sample(recent, min(len(recent), chance.randint(0, 2))):
            version, revision, _ = self.model[day, piece]
            event = chance.choice(["newer", "older", "doubled", "again", "corrected"])
            if event == "newer":
                self.send(day, piece, version + chance.choice([1, 8]))
            elif event == "older":
                self.send(day, piece, version - 1, revision=today)
            elif event == "doubled":
                self.doubled.add((day, piece, version))
                self.send(day, piece, version, "in/mirror", revision)
            else:
                is_corrected = event == "corrected" and (day, piece, version) not in self.doubled
                self.send(day, piece, version, revision=revision + is_corrected)
        for path in Path("in").rglob(f"rain_{today - KEPT_DAYS}_*"):
            path.unlink()

    def expected(self):
        days = sorted({day for day, _ in self.model})
        places, values = {day: at for at, day in enumerate(days)}, np.full((len(days), 4, 6), np.nan)
        for (day, piece), (*_, cells) in self.model.items():
            values[places[day]][PIECES[piece]] = cells
        return FIRST_DAY + np.array(days), values


def total_seen():
    return evaluate('open("cube.zarr", #{group: "default"}).rain.sum()')


@pytest.mark.parametrize(("is_tiled", "nights"), [(True, 1000), (False, 300)])
def test_the_store_always_equals_the_model(is_tiled, nights):
    chance = random.Random(nights)
    archive = Archive(chance, is_tiled)
    options = ["update=true", "skip_bad=true", "name_pattern=rain_{day:d}_{piece}_v{version:d}.nc"]
    options += [f'zarr_chunk_shape={{"time": {CHUNK}}}']
    options += [f'grid={{"lat": {LAT.tolist()}, "lon": {LON.tolist()}}}'] if is_tiled else []
    nightly = ["ingest", "netcdf", "-i", "in", "-t", "cube.zarr", *(f"--option={option}" for option in options)]
    archive.send(0, "all", 2)
    rhain(*nightly)
    seconds = 0.05
    for today in range(1, nights + 1):
        before = np.nansum(archive.expected()[1])
        archive.deliver(today)
        if chance.random() < 0.15:
            writer = subprocess.Popen([RHAIN, *nightly], env=BARE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
            time.sleep(chance.random() * seconds)
            writer.kill()
            writer.communicate()
            # The values are multiples of 1/1024, so their sum is exact.
            assert total_seen() in (before, np.nansum(archive.expected()[1])), today
            rhain(*nightly)
        else:
            start = time.monotonic()
            rhain(*nightly)
            seconds = time.monotonic() - start
        if today % 97 == 0:
            first = chance.randint(0, today - 2 * LATEST)
            span = f"{FIRST_DAY + first}:{FIRST_DAY + first + 2}"
            rhain("chunks", "delete", "-n", "cube.zarr", "--time-range", span, "--yes-i-really-mean-it")
            archive.model = {key: it for key, it in archive.model.items() if not first <= key[0] <= first + 2}
        days, values = archive.expected()
        if today % 61 == 0:
            Path(f"cube.zarr/default/rain/c/{(len(days) - 1) // CHUNK}/0/0").write_bytes(b"rot")
            rhain("verify", "cube.zarr", code=1)
            rhain(*nightly, "--option=repair=true")
        stored = xr.open_zarr("cube.zarr", group="default", chunks=None)
        np.testing.assert_array_equal(stored.time.values, days, f"night {today}")
        np.testing.assert_array_equal(stored.rain.values, values, f"night {today}")
    rhain("verify", "cube.zarr")
