"""Each script of the gallery draws the picture that the page shows at half size.

With RHAIN_REDRAW=1 the pictures are replaced.
"""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import rhain
from PIL import Image

DOCS = Path(__file__).parents[2] / "docs"
JOBS = re.findall(r"```rhai\n(.*?)```\n\n!\[[^]]+\]\(gallery/(.*?)\)", (DOCS / "gallery.md").read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("gallery")
    shutil.copy(DOCS / "gallery/make_data.rhai", made)
    rhain("run", "make_data.rhai", cwd=made)
    return made


@pytest.mark.parametrize(("script", "name"), JOBS, ids=[name for _, name in JOBS])
def test_a_script_draws_its_picture(folder, script, name):
    (folder / "job.rhai").write_text(script)
    assert rhain("run", "job.rhai", cwd=folder).stderr == ""
    halved = Image.open(folder / name).convert("RGB").reduce(2)
    if "RHAIN_REDRAW" in os.environ:
        halved.save(DOCS / "gallery" / name, optimize=True)
    drawn, shown = (np.asarray(picture, int) for picture in (halved, Image.open(DOCS / "gallery" / name)))
    assert drawn.shape == shown.shape
    # Another processor may round a few pixels the other way.
    assert (abs(drawn - shown).max(axis=2) > 16).mean() < 0.001


def test_every_picture_has_its_script():
    assert sorted(name for _, name in JOBS) == sorted(path.name for path in DOCS.glob("gallery/*.png"))
