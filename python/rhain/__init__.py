"""Rhai scripts on gridded climate data, with xarray objects going in and coming out."""

from typing import Any

from rhain import _program  # noqa: F401  It makes `rhain._native` importable.
from rhain._listener import Warning
from rhain._native import VERSION as __version__
from rhain._native import Error
from rhain._runtime import Runtime, shared_runtime

__all__ = ["Error", "Runtime", "Warning", "__version__", "aggregate", "eval", "ingest", "run"]

_usual = shared_runtime(())
eval = _usual.eval
run = _usual.run
aggregate = _usual.aggregate
ingest = _usual.ingest


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext rhain` calls."""
    from rhain._magic import Magic

    shell.register_magic_function(Magic(shell, _usual).run, "cell", "rhain")
