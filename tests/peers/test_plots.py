"""Pictures, by their pixels and by the text of their SVG."""

import base64
import io
import re
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
import xarray as xr
from conftest import rhain
from PIL import Image

SVG = "{http://www.w3.org/2000/svg}"
MISSING = 255
MONTHS = "January February March April May June July August September October November December".split()
COLOUR_MAPS = """viridis plasma inferno magma cividis turbo cubehelix RdBu RdGy RdYlBu RdYlGn BrBG PuOr PiYG PRGn
Spectral Blues Greens Greys Oranges Purples Reds BuGn BuPu GnBu OrRd PuBu PuBuGn PuRd RdPu YlGn YlGnBu YlOrBr YlOrRd
coolwarm bwr seismic gray jet RdBu_r PuOr_r viridis_r""".split()


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Drawing:
    def __init__(self, path="out.svg"):
        self.root = ElementTree.parse(path).getroot()
        self.texts = [text.text for text in self.root.iter(f"{SVG}text")]
        self.images = list(self.root.iter(f"{SVG}image"))

    def image(self, nth=0):
        encoded = self.images[nth].get("{http://www.w3.org/1999/xlink}href").split(",")[1]
        return Image.open(io.BytesIO(base64.b64decode(encoded)))

    def colours(self, nth=0):
        return np.asarray(self.image(nth).convert("RGBA"))[..., :3].astype(int)

    def aspect(self):
        return float(self.images[0].get("width")) / float(self.images[0].get("height"))

    def height_of(self, words):
        return next(float(text.get("y")) for text in self.root.iter(f"{SVG}text") if text.text == words)

    def strokes(self, colour):
        return [path.get("d") for path in self.root.iter(f"{SVG}path") if path.get("stroke") == colour]

    def shores(self):
        """Their points, as shares of the map's width and height."""
        stretches = "".join(self.strokes("#000000")).split("M")[1:]
        steps = [np.array(re.split("[ l]", stretch), float).reshape(-1, 2) for stretch in stretches]
        size = [float(self.images[0].get(side)) for side in ["width", "height"]]
        return np.concatenate([each.cumsum(axis=0) for each in steps]) / size


def field(values, **coords):
    shape = [len(labels) for labels in coords.values()]
    return xr.DataArray(np.broadcast_to(values, shape).astype(float), coords, list(coords), "t", {"units": "K"})


def plot(data, options="", out="out.svg", code=0):
    data.to_netcdf("in.nc")
    member = ".t" if isinstance(data, xr.DataArray) else ""
    return rhain("eval", f'open("in.nc"){member}.plot("{out}", #{{{options}}})', code=code).stderr


def draw(data, options=""):
    plot(data, options)
    return Drawing()


def days(count, calendar="standard", start="2001-01-01", freq="D"):
    return xr.date_range(start, periods=count, freq=freq, calendar=calendar, use_cftime=True)


def strip(values):
    return field(values, a=[0.5, 1.5], b=np.arange(len(values)) + 0.5)


def test_colour_maps_are_matplotlibs():
    strip(np.linspace(0, 1, 11)).to_netcdf("in.nc")
    rhain("eval", "".join(f'open("in.nc").t.plot("{name}.svg", #{{cmap: "{name}"}});' for name in COLOUR_MAPS))
    for name in COLOUR_MAPS:
        row = Drawing(f"{name}.svg").colours()[0]
        found = row[((np.arange(11) + 0.5) / 11 * len(row)).astype(int)]
        expected = 255 * matplotlib.colormaps[name](np.linspace(0, 1, 11))[:, :3]
        # These two are fitted curves.
        assert np.abs(found - expected).max() < (36 if name in ["turbo", "cividis"] else 9), name


def test_an_anomaly_is_blue_white_and_red_in_a_png():
    plot(strip([-1, 0, 4]), out="out.png")
    pixels = np.asarray(Image.open("out.png")).astype(int)
    blue, white, red = pixels[len(pixels) // 2, (np.array([0.2, 0.47, 0.75]) * pixels.shape[1]).astype(int)]
    assert blue[2] > blue[0] + 20 and white.tolist() == [247] * 3 and red.tolist() == [103, 0, 31]


def test_the_scale_follows_its_options():
    ramp = strip([*np.linspace(0, 10, 200), 1000])
    assert "1000" in draw(ramp).texts and "1000" not in draw(ramp, "robust: true").texts
    assert "−2" not in draw(strip([-1, 0, 4]), "center: false").texts
    assert {"−4", "−2"} < set(draw(strip([-1, 0, 4])).texts)
    assert draw(strip([270, 273, 280]), "center: 273").colours()[0, 500].tolist() == [247] * 3
    banded = draw(ramp, "levels: [1, 2.5, 7]")
    assert len(np.unique(banded.colours()[0], axis=0)) == 4 and {"1", "2.5", "7"} < set(banded.texts)


def test_missing_cells_are_striped():
    holed = strip([0, np.nan, 1])
    drawing = draw(holed, 'cmap: "Greys"')
    assert "missing" in drawing.texts and np.asarray(drawing.image())[0, 500] == MISSING
    plot(holed, 'cmap: "Greys"', out="out.png")
    assert np.unique(np.asarray(Image.open("out.png"))[400:440, 900:940]).tolist() == [186, 232]


@pytest.mark.parametrize(
    "longitudes",
    [np.arange(160, 201), np.r_[160:180, -180:-159], np.r_[-180:-159, 160:180], np.arange(-160, -201, -1)],
)
def test_new_zealand_lies_in_one_place_in_any_convention(longitudes):
    drawing = draw(field(longitudes % 360, lat=np.arange(-30, -51, -1), lon=longitudes))
    assert {"170°E", "180°", "170°W", "40°S", "t [K]"} < set(drawing.texts)
    assert drawing.aspect() == pytest.approx(41 / 21 * np.cos(np.radians(40)), rel=0.01)
    assert (np.diff(np.asarray(drawing.image())[0].astype(int)) >= 0).all()
    places = drawing.shores() * [41, -21] + [159.5, -29.5]
    east_cape, chatham_island = [178.55, -37.7], [183.5, -43.8]
    assert all(np.hypot(*(places - place).T).min() < 0.2 for place in [east_cape, chatham_island])


def test_only_maps_have_coastlines():
    globe = field(1, lat=np.arange(-89, 90, 2), lon=np.arange(0, 360, 2))
    assert draw(globe).aspect() == 2 and draw(globe).strokes("#000000")
    assert not draw(globe, "coastlines: false").strokes("#000000")
    assert "latitude and longitude" in plot(strip([1, 2]), "coastlines: true", code=1)


def test_a_curved_grid_lies_where_its_cells_are():
    row, column = np.mgrid[:21, :21]
    places = {"lat": (("j", "i"), 30 + (row + column) / 2), "lon": (("j", "i"), (column - row) / 2 % 360)}
    diamond = xr.DataArray(row + column + 0.0, places, ("j", "i"), "t")
    drawing = draw(diamond)
    shades = np.asarray(drawing.image()).astype(int)
    assert {"5°W", "5°E", "40°N"} < set(drawing.texts) and drawing.strokes("#000000")
    assert drawing.colours()[0, 0].tolist() == [255] * 3
    assert shades[len(shades) // 4, shades.shape[1] // 2] == pytest.approx(0.76 * 252, abs=8)
    assert {"i", "j"} < set(draw(diamond, 'x: "i"').texts)


def test_the_svg_of_a_large_noisy_map_is_small():
    noise = np.random.default_rng(0).random((1800, 3600))
    plot(field(noise, lat=np.linspace(-90, 90, 1800), lon=np.arange(3600) / 10))
    assert Path("out.svg").stat().st_size < 1_000_000


def test_series_are_named_lines():
    stations = field([[1], [2]], station=["Oslo", "Lima"], time=days(400))
    for data, options, names in [
        (stations, "", ["station", "Oslo", "Lima"]),
        (stations.T, "", ["Oslo", "Lima"]),
        (stations.to_dataset("station"), "", ["Oslo", "Lima"]),
        (field([[1], [2]], quantile=[0.1, 0.9], lat=[0, 10, 20]), "", ["quantile", "0.1", "0.9"]),
        (field([[1], [2]], lat=[12.5, 47.5], time=days(9)), 'hue: "lat"', ["lat", "12.5°N", "47.5°N"]),
    ]:
        drawing = draw(data, options)
        assert not drawing.images and set(names) < set(drawing.texts)
        assert drawing.strokes("#1f77b4") and drawing.strokes("#ff7f0e")


def test_missing_values_and_missing_times_break_a_line():
    series = field(np.arange(100), time=days(100))
    assert draw(series).strokes("#1f77b4")[0].count("M") == 1
    assert draw(series.where(series != 50)).strokes("#1f77b4")[0].count("M") == 2
    assert draw(series[np.r_[:30, 60:100]]).strokes("#1f77b4")[0].count("M") == 2


def test_a_long_line_keeps_its_peak():
    values = np.zeros(500_000)
    values[123_457] = 70
    assert "70" in draw(xr.DataArray(values, dims="step", name="t")).texts
    assert Path("out.svg").stat().st_size < 100_000


def test_times_are_marked_on_round_dates():
    for times, marks in [
        (days(48, freq="h"), ["06:00", "1 Jan 2001", "2 Jan 2001"]),
        (days(6, "360_day", "2001-02-27"), ["30 Feb", "1 Mar", "2001"]),
        (days(3000, "noleap", "1851-01-01", "MS"), ["1900", "2000", "2100"]),
    ]:
        assert set(marks) < set(draw(field(1, time=times)).texts)


def test_pressure_runs_downward():
    section = field(1, plev=[1000, 800, 600, 400, 200], lat=[0, 10])
    section.plev.attrs["units"] = "hPa"
    for data in [section, section.isel(lat=0)]:
        drawing = draw(data)
        assert drawing.height_of("200") < drawing.height_of("1000")
    drawing = draw(section, "yincrease: true")
    assert drawing.height_of("200") > drawing.height_of("1000")


def test_panels_share_a_scale_and_follow_the_calendar():
    place = {"lat": [40, 50], "lon": [0, 10, 20]}
    months = draw(field(np.arange(1, 13)[:, None, None], month=np.arange(1, 13), **place), 'col: "month", col_wrap: 6')
    assert [text for text in months.texts if text in MONTHS] == MONTHS
    assert len({image.get("y") for image in months.images[:12]}) == 2 and len(months.images) == 13
    winter = draw(field([[[0]], [[1]], [[3]]], month=[12, 1, 2], **place), 'col: "month"')
    assert [text for text in winter.texts if text in MONTHS] == ["December", "January", "February"]
    assert [np.asarray(winter.image(nth))[0, 0] for nth in range(3)] == [0, 84, 252]
    seasons = draw(field([[[0]], [[2]], [[1]], [[3]]], season=["DJF", "JJA", "MAM", "SON"], **place), 'col: "season"')
    assert [text for text in seasons.texts if text.isalpha() and text.isupper()] == ["DJF", "MAM", "JJA", "SON"]
    assert [np.asarray(seasons.image(nth))[0, 0] for nth in range(4)] == [0, 84, 168, 252]
    narrow = field(np.arange(2)[:, None, None], a_long_name_for_a_period=[10, 50], lat=[-80, 80], lon=[0, 1])
    assert {"10", "50"} <= set(draw(narrow, 'col: "a_long_name_for_a_period"').texts)
    both = draw(field(np.arange(6).reshape(2, 3, 1, 1), a=["p", "q"], b=[1, 2, 3], **place), 'row: "a", col: "b"')
    assert [text for text in both.texts if text[0] in "bpq"][4:8] == ["b = 3", "p", "b = 1", "q"]
    assert np.asarray(both.image(5))[0, 0] == 252


def test_a_users_text_stays_text():
    title = '<script>"a" & b</script>'
    assert title in draw(strip([1, 2]), f"title: `{title}`").texts
    assert "</text> <b>" in draw(field(1, site=["</text>\x1b<b>", "é"], time=days(3))).texts


@pytest.mark.parametrize(
    "data, options, words",
    [
        (field(1, time=days(3), lat=[0, 1], lon=[0, 1]), "", 'col: "time"'),
        (field(1, time=days(3), lat=[0, 1], lon=[0, 1]), 'col: "month"', 'groupby("time.month")'),
        (field(1, time=days(99), lat=[0, 1], lon=[0, 1]), 'col: "time"', "99 panels"),
        (field(1, member=range(51), time=days(3)), 'hue: "member"', "add_legend: false"),
        (field(1, member=range(500), time=days(3)), 'hue: "member", add_legend: false', "500 lines"),
        (field(1, lat=[0], lon=[0]), "", "a single value"),
        (field(1, lat=[], lon=[0, 1]), "", "is empty"),
        (strip([np.nan, np.nan]), "", "nothing to plot"),
        (strip([np.inf, -np.inf]), "", "nothing to plot"),
        (strip([-1.7e308, 1.7e308]), "", "cannot run from"),
        (strip([1, 2]), "vmin: 3, vmax: 1", "cannot run from"),
        (strip([1, 2]), 'cmap: "virdis"', "viridis"),
        (strip([1, 2]), "levels: [2, 1]", "rise"),
        (strip([1, 2]), "levels: 100000", "edges"),
        (strip([1, 2]), 'x: "a", y: "a"', "only one"),
    ],
)
def test_a_refusal_says_why_and_leaves_no_file(data, options, words):
    assert words in plot(data, options, code=1)
    assert [path.name for path in Path().iterdir()] == ["in.nc"]


@pytest.mark.parametrize("values", [[0, 0], [5, 5], [1, np.inf], [-np.inf, 1], [1e-320, 0], [1, 1 + 3e-16], [0, 1e300]])
def test_odd_values_are_drawn(values):
    strip(values).to_netcdf("in.nc")
    rhain(
        "eval",
        """let t = open("in.nc").t;
        for it in [t, t.isel(#{a: 0})] {
            it.plot(); it.plot("a.png"); it.plot("a.svg", #{levels: 5, robust: true});
        }""",
    )
    assert not re.search(r'="[^",]*(NaN|inf)', Path("a.svg").read_text())


def test_the_terminal_names_lines_and_panels():
    field([[1], [2]], station=["Oslo", "Lima"], time=days(9)).to_netcdf("in.nc")
    assert "* Oslo  o Lima" in rhain("eval", 'open("in.nc").t.plot()').stdout
    assert rhain("eval", 'open("in.nc").t.plot(#{col: "station"})').stdout.count("└") == 2
