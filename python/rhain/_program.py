"""Loads the installed `rhain` command as the module `rhain._native`, so that the wheel holds the engine once."""

import importlib.machinery
import importlib.metadata
import importlib.util
import os
import sys
from pathlib import Path

NAME = "rhain._native"


def find() -> Path:
    """The installer has recorded where it put the command. With `--target`, pip then moves it beside the package."""
    site = Path(__file__).parent.parent
    installs = importlib.metadata.distributions(name="rhain", path=[str(site)])
    recorded = [
        Path(str(file.locate())) for install in installs for file in install.files or [] if file.name == "rhain"
    ]
    for place in [site / "bin" / "rhain", *recorded]:
        if place.is_file():
            return place
    raise ImportError(f"the rhain command that belongs to {site / 'rhain'} is gone: install the wheel again")


def load() -> None:
    loader = importlib.machinery.ExtensionFileLoader(NAME, str(find()))
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(NAME, loader, origin=loader.path))
    loader.exec_module(module)
    sys.modules[NAME] = module
    module.set_program(os.path.abspath(loader.path))
    os.register_at_fork(after_in_child=module.after_fork)


load()
