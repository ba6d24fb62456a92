"""Makes coastlines.bin and borders.bin from Natural Earth's 1:10m data, which is in the public domain.

    python make_coastlines.py FOLDER

FOLDER holds the folders physical and cultural, with the shapefiles ne_10m_coastline, ne_10m_lakes and
ne_10m_admin_0_boundary_lines_land. conda-forge's cartopy_offlinedata has it as share/cartopy/shapefiles/natural_earth.
This needs numpy, pyogrio and shapely.

Each file is a run of LEB128 numbers. Each line gives its count of points, then for each point the zigzag-coded steps
east and north from the point before, or from zero. coast.rs reads it.
"""

import sys
from pathlib import Path

import numpy as np
import pyogrio.raw
import shapely

STEPS_IN_A_DEGREE = 200
TOLERANCE_DEGREES = 0.011
SMALLEST_LAKE_SQUARE_DEGREES = 0.1


def shapes(file: Path) -> np.ndarray:
    return shapely.from_wkb(pyogrio.raw.read(file)[2])


def shores(folder: Path) -> list[shapely.LineString]:
    # Lakes that touch are one body of water, with no shore between them.
    lakes = shapely.get_parts(shapely.union_all(shapely.make_valid(shapes(folder / "ne_10m_lakes.shp"))))
    large = [lake.exterior for lake in lakes if lake.area >= SMALLEST_LAKE_SQUARE_DEGREES]
    return [*shapely.get_parts(shapes(folder / "ne_10m_coastline.shp")), *large]


def leb128(number: int) -> bytes:
    rest, low = divmod(number, 128)
    return bytes([low | 128]) + leb128(rest) if rest else bytes([low])


def encoded(line: shapely.LineString) -> bytes:
    points = np.round(shapely.get_coordinates(line.simplify(TOLERANCE_DEGREES)) * STEPS_IN_A_DEGREE).astype(int)
    steps = np.diff(points, axis=0, prepend=[[0, 0]]).ravel().tolist()
    return leb128(len(points)) + b"".join(leb128(2 * step if step >= 0 else -2 * step - 1) for step in steps)


def main(folder: Path) -> None:
    borders = shapely.get_parts(shapes(folder / "cultural/ne_10m_admin_0_boundary_lines_land.shp"))
    for name, lines in [("coastlines.bin", shores(folder / "physical")), ("borders.bin", borders)]:
        Path(__file__).with_name(name).write_bytes(b"".join(map(encoded, lines)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
