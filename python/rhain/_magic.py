"""`%%rhain`: a cell of Rhai that sees the notebook's variables, and keeps its own."""

import contextlib
import re
import symtable
from typing import Any

import xarray as xr

from rhain import _native
from rhain._crossing import Crossing
from rhain._runtime import Runtime, in_pythons_words

WORD = re.compile(r"\b[A-Za-z]\w*")


class Magic:
    def __init__(self, shell: Any, runtime: Runtime) -> None:
        self.shell = shell
        self.runtime = runtime
        self.notebook = _native.Notebook(runtime._native)
        # The notebook's objects, as a cell last named them.
        self.seen: dict[str, Any] = {}
        self.time_forms: dict[str, str] = {}
        # For each of Rhai's own variables, the rank that numpy's arrays were lined up to when it was made.
        self.ranks: dict[str, int] = {}
        shell.events.register("post_run_cell", self._forget_assigned)

    def run(self, line: str, cell: str) -> Any:
        """Runs the cell as Rhai. `%%rhain NAME` gives its value that name in Python, and does not show it."""
        target = line.strip()
        if target and not target.isidentifier():
            raise ValueError(f"%%rhain takes the name of a variable for the cell's value, and `{target}` is none")
        namespace = self.shell.user_ns
        words = set(WORD.findall(cell))
        named = {name: namespace[name] for name in words if name in namespace}
        fresh = {name: value for name, value in named.items() if self._is_newer(name, value)}
        crossing = Crossing(self.runtime, fresh.values())
        crossing.time_forms = self.time_forms
        self._line_up(crossing, words - fresh.keys())
        self.seen |= named
        try:
            with in_pythons_words():
                value = self.notebook.run(cell, fresh, crossing)
        finally:
            crossing.seal()
        if crossing.bare_rank:
            self.ranks |= {name: crossing.bare_rank for name in words if self.notebook.owns(name)}
        if not target:
            return value
        namespace[target] = value
        self.seen.pop(target, None)
        return None

    def _line_up(self, crossing: Crossing, kept: set[str]) -> None:
        """Names the axes of the cell's numpy arrays as those of the kept fields that they may meet are named."""
        ranks = {name: self.ranks[name] for name in kept if name in self.ranks and self._has_unnamed_axes(name)}
        crossing.bare_rank = max([crossing.bare_rank, *ranks.values()])
        for name in (name for name, rank in ranks.items() if rank < crossing.bare_rank):
            raise ValueError(
                f"`{name}` was made from numpy arrays of fewer axes than this cell has, so they would not line up: "
                "make it in this cell, or use DataArrays"
            )

    def _has_unnamed_axes(self, name: str) -> bool:
        with contextlib.suppress(_native.Error):
            value = self.notebook.run(name, {}, Crossing(self.runtime))
            return isinstance(value, xr.DataArray) and any(str(dim).startswith("dim_") for dim in value.dims)
        return False

    def _forget_assigned(self, result: Any) -> None:
        """`n = 5` is an assignment even if `n` was that very object before."""
        if result is None or not result.success:
            return
        with contextlib.suppress(SyntaxError):
            table = symtable.symtable(self.shell.transform_cell(result.info.raw_cell), "<cell>", "exec")
            for symbol in table.get_symbols():
                if symbol.is_assigned():
                    self.seen.pop(symbol.get_name(), None)

    def _is_newer(self, name: str, value: Any) -> bool:
        """Of two variables with one name, the one that was assigned last counts."""
        is_reassigned = name not in self.seen or self.seen[name] is not value
        return is_reassigned or not self.notebook.owns(name)
