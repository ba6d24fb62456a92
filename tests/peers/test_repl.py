"""The REPL through a real pseudo-terminal."""

import time
from pathlib import Path

import numpy as np
import pexpect
import pytest
from conftest import BARE, CASES, RHAIN, rhain
from PIL import Image


class Terminal:
    def __init__(self, *words):
        env = BARE | {"HOME": str(Path.cwd()), "TERM": "xterm"}
        self.process = pexpect.spawn(
            RHAIN, ["repl", *words], env=env, encoding="utf-8", timeout=30, dimensions=(50, 200)
        )
        self.greeting = self.answer()

    def answer(self):
        """All that is shown until line editing is switched on again."""
        self.process.expect_exact("\x1b[?2004h")
        return self.process.before.split("\x1b[?2004l")[-1].strip()

    def enter(self, keys):
        self.process.send(keys + "\r")
        return self.answer()


@pytest.fixture
def terminal():
    rhain("eval", 'sample().to_netcdf("weather.nc")')
    opened = Terminal("weather.nc")
    yield opened
    opened.process.close()


def test_variables_functions_and_imports_last(terminal):
    assert "t2m (time, lat, lon)" in terminal.greeting
    assert terminal.enter("fn twice(x) {\r2 * x\r}") == ""
    terminal.enter('import "wind" as wind')
    assert "did you mean `t2m`" in terminal.enter("ds.t2")
    assert terminal.enter("wind::speed(3, twice(2)) + ds.rain.max()") == "10.0"
    assert "2 * x" in terminal.enter('twice("a")')


def test_tab_completes_functions_variables_members_and_paths(terminal):
    terminal.enter("let temperature = ds.t2\t")
    assert terminal.enter("temper\t.area_m\t().shape") == "[8]"
    terminal.enter('let again = open("wea\t")')
    assert terminal.enter('again["ra\t"].units') == "mm"


def test_help_knows_the_names_of_xarray_and_cdo(terminal):
    assert terminal.enter("help fldmean").startswith("area_mean(")
    assert terminal.enter("?open_mfdataset").startswith("open(")
    assert "indices::frost_days" in terminal.enter("help below freezing")


def test_ctrl_c_stops_a_computation_and_keeps_the_variables(terminal):
    terminal.enter('let x = arange(3e5); let big = field(x, #{dims: ["a"]}) * field(x, #{dims: ["b"]});')
    assert "300000" in terminal.enter("big")
    for endless in "big.sum()", "loop {}", "apply(|v| loop {}, x).max()":
        terminal.process.send(endless + "\r")
        time.sleep(0.5)
        terminal.process.sendintr()
        assert "interrupted" in terminal.answer()
    assert terminal.enter("x.max()") == "299999.0"


def test_a_kernel_sees_earlier_lines(terminal):
    for line in 'import "thermo" as thermo;', "const K = 2;", "fn scaled(x) { K * x }":
        terminal.enter(line)
    assert terminal.enter("apply(|x| scaled(x) + round(thermo::EPSILON), 3).item()") == "7.0"


def test_save_load_and_history(terminal):
    for line in "fn f() { 1 }", "oops", "fn f() { 2 }", "let total = f() * ds.rain.sum()", "print(total)":
        terminal.enter(line)
    assert "saved 4 inputs" in terminal.enter(":save work.rhai")
    assert rhain("run", "work.rhai").stdout == "288.0\n"
    terminal.process.sendeof()
    terminal.process.expect(pexpect.EOF)
    later = Terminal()
    assert "exists" in later.enter("\x1b[A")
    later.enter(":load work.rhai")
    assert later.enter("total / 2") == "144.0"


def test_plots_show_north_at_the_top(terminal):
    drawn = terminal.enter('ds.t2m.mean("time").plot()')
    assert "▀" in drawn and "t2m [K]" in drawn and drawn.index("60 │") < drawn.index(" 0 │")
    terminal.enter('ds.t2m.mean("time").sortby("lat", false).plot("map.png")')
    green = np.asarray(Image.open("map.png"))[:, 400:800, 1].mean(axis=1)
    assert green[len(green) * 4 // 5] - green[len(green) // 5] > 150


def test_a_pipeline_shows_a_bar_on_a_terminal():
    case = CASES / "events/storm-attributes"
    words = ["run", str(case / "pipeline.yaml"), "--events", str(case / "events.json"), "-o", "out.csv"]
    assert " events, " in pexpect.spawn(RHAIN, words, env=BARE | {"TERM": "xterm"}, encoding="utf-8").read()
    assert " events, " not in rhain(*words).stderr


def test_a_long_computation_shows_a_bar_and_a_short_one_none():
    def shown(size):
        code = f'let x = arange({size}); (field(x, #{{dims: ["a"]}}) * field(x, #{{dims: ["b"]}})).sum()'
        return pexpect.spawn(RHAIN, ["eval", code], env=BARE | {"TERM": "xterm"}, encoding="utf-8")

    assert "blocks" not in shown(10).read()
    with shown(3e5) as long:
        long.expect("blocks of stage")
