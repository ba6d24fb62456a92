"""The manual's commands and snippets, and the outputs that it shows.

A word after a block's language says how to treat it: `file=NAME` saves it, `background` starts it as a server, and
`fails` expects an error. A block of `text` must be in what the block before it printed: always in a tutorial, and
elsewhere if it is marked `output`.
"""

import contextlib
import itertools
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from conftest import BARE, RHAIN, evaluate, free_ports, listens, rhain, running, wait_for
from instances import served

ROOT = Path(__file__).parents[2]
ENV = BARE | {"PATH": f"{Path(RHAIN).parent}:{Path(sys.executable).parent}:{BARE['PATH']}"}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WALKS = [*sorted(ROOT.glob("docs/tutorials/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
# These wait for a terminal, a cluster, the internet or files of the reader's own, so only their flags are checked.
NOT_RUN = re.compile(r"rhain (repl|serve|worker)|--backend|s3://|chirps3|districts add")


def blocks(page):
    return re.findall(r"^```(\w*) ?([^\n]*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def output_of(*words, fails=False):
    done = subprocess.run(words, env=ENV, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=200)
    assert done.returncode == int(fails), f"{words[-1]}\n{done.stdout}"
    return done.stdout


def check_shown(text, printed):
    assert [line for line in text.splitlines() if line.strip() != "..." and line not in printed] == [], printed


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", WALKS, ids=name_of)
def test_a_tutorial_runs_from_top_to_bottom(page):
    (port,), shown = free_ports(1), ""
    if page.name == "README.md":
        rhain("new", page.parent.name, ".")
    with contextlib.ExitStack() as servers:
        for language, note, text in blocks(page):
            text = text.replace("8000", str(port))
            if note.startswith("file="):
                Path(note.removeprefix("file=")).write_text(text)
            elif note == "background":
                servers.enter_context(running(shlex.split(text), ENV, Path("server.log").resolve()))
                wait_for(lambda: listens(port))
            elif language == "text":
                check_shown(text, shown)
            else:
                program = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}[language]
                shown = output_of(*program, text, fails=note == "fails")


@contextlib.contextmanager
def served_example():
    rhain("new", "service", "service")
    with contextlib.chdir("service"):
        rhain("datasets", "ingest", "rain", "--start", "2024")
        with served() as url:
            yield url


@pytest.fixture
def files():
    """What the pages' commands name."""
    rhain("new", "storms", ".")
    rhain("run", "make_data.rhai")
    evaluate("""let ds = sample().assign_coords(#{lat: [40, 50, 60]});
        ds.to_netcdf("era5/a.nc"); ds.to_netcdf("incoming/a.nc");
        dataset(#{T2M: ds.t2m, SLP: (ds.t2m * 340).assign_attrs(#{units: "Pa"})}).to_netcdf("merra/a.nc4")""")
    rhain("ingest", "netcdf", "-i", "incoming", "-t", "stored.zarr")
    Path("climate-service.yaml").write_text("data_dir: data")


@pytest.mark.parametrize("page", [page for page in PAGES if page.name != "reference.md"], ids=name_of)
def test_the_commands_and_snippets_of_a_page_work(page, files):
    for (language, note, text), (_, next_note, next_text) in itertools.pairwise([*blocks(page), ("", "", "")]):
        printed = ""
        if language == "rhai":
            name = note.removeprefix("file=") if note.startswith("file=") else "example.rhai"
            Path(name).write_text(text)
            printed = output_of("rhain", "run" if next_note == "output" else "check", name, fails=note == "fails")
        elif language in ("yaml", "json"):
            assert yaml.safe_load(text)
        elif language == "python" and "import openeo" in text:
            with served_example() as url:
                output_of(sys.executable, "-c", text.replace("http://127.0.0.1:8000", url))
        elif language == "python":
            printed = output_of(sys.executable, "-c", "import xarray\n" + text.replace("cube.zarr", "stored.zarr"))
        for line in text.replace("\\\n", " ").splitlines() if language == "sh" else []:
            if line.startswith("rhain "):
                command = f"{line.split(' #')[0]} --help" if NOT_RUN.search(line) else line
                printed += output_of("sh", "-c", command, fails=note == "fails")
        if next_note == "output":
            check_shown(next_text, printed)


def test_the_first_script_prints_what_the_readme_says():
    (_, _, script), (_, _, printed) = blocks(ROOT / "README.md")[:2]
    Path("first.rhai").write_text(script)
    assert output_of("rhain", "run", "first.rhai") == printed


def test_the_configs_of_the_event_pages_have_no_mistakes():
    whole, *_ = [text for language, _, text in blocks(ROOT / "docs/finding-events.md") if language == "yaml"]
    parts = "".join(text for language, _, text in blocks(ROOT / "docs/events.md") if language == "yaml")
    Path("hooks.rhai").write_text("fn wet(ds) { ds.rain }")
    for config in whole, parts:
        Path("pipeline.yaml").write_text(config)
        assert rhain("check", "pipeline.yaml").stderr == ""


def test_the_equivalents_of_cdo_run():
    table = (ROOT / "docs/differences.md").read_text().split("## CDO")[1]
    snippets = re.findall(r"`(ds\.[^`]+)`", table)
    assert len(snippets) > 10
    evaluate(f"let ds = sample(); let target = #{{lat: [15, 45], lon: [45, 135]}}; [{', '.join(snippets)}]")


@pytest.mark.parametrize("page", PAGES + WALKS, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings]


def test_every_page_is_in_the_contents():
    listed = re.findall(r"\]\((.*)\)", (ROOT / "docs/SUMMARY.md").read_text())
    pages = [*ROOT.glob("docs/*.md"), *ROOT.glob("docs/tutorials/*")]
    assert {str(page.relative_to(ROOT / "docs")) for page in pages} - set(listed) == {"SUMMARY.md"}
