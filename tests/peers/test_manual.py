"""The manual's commands and snippets."""

import contextlib
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from conftest import BARE, RHAIN, evaluate, free_ports, listens, rhain, running, wait_for

ROOT = Path(__file__).parents[2]
ENV = BARE | {"PATH": f"{Path(RHAIN).parent}:{BARE['PATH']}"}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WALKS = [*sorted(ROOT.glob("docs/tutorials/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
# These wait for a terminal, a cluster, the internet or files of the reader's own, so only their flags are checked.
NOT_RUN = re.compile(r"rhain (repl|serve|worker)|--backend|s3://|chirps3")


def blocks(page):
    return re.findall(r"^```(\w*) ?([^\n]*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def output_of(*words):
    done = subprocess.run(words, env=ENV, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=200)
    assert done.returncode == 0, f"{words[-1]}\n{done.stdout}"
    return done.stdout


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
                assert all(line in shown for line in text.splitlines()), shown
            else:
                # The shell does not stop when a command after `!` succeeds.
                script = re.sub(r"^! (.*)", r"if \1; then exit 1; fi", text, flags=re.MULTILINE)
                shown = output_of(*{"sh": ["sh", "-ec", script], "python": [sys.executable, "-c", text]}[language])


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
    for language, _, text in blocks(page):
        if language == "rhai":
            Path("anomaly.rhai").write_text(text)
            rhain("check", "anomaly.rhai")
        elif language in ("yaml", "json"):
            assert yaml.safe_load(text)
        elif language == "python":
            output_of(sys.executable, "-c", "import xarray\n" + text.replace("cube.zarr", "stored.zarr"))
        for line in text.replace("\\\n", " ").splitlines() if language == "sh" else []:
            if line.startswith("rhain "):
                output_of("sh", "-c", f"{line.split(' #')[0]} --help" if NOT_RUN.search(line) else line)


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
