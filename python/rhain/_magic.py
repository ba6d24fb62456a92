"""`%%rhain`: a cell of Rhai that sees the notebook's variables, and keeps its own."""

import re
from typing import Any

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

    def run(self, line: str, cell: str) -> Any:
        """Runs the cell as Rhai. `%%rhain NAME` gives its value that name in Python, and does not show it."""
        target = line.strip()
        if target and not target.isidentifier():
            raise ValueError(f"%%rhain takes the name of a variable for the cell's value, and `{target}` is none")
        namespace = self.shell.user_ns
        named = {name: namespace[name] for name in WORD.findall(cell) if name in namespace}
        fresh = {name: value for name, value in named.items() if self._is_newer(name, value)}
        crossing = Crossing(self.runtime, fresh.values())
        crossing.time_forms = self.time_forms
        self.seen |= named
        try:
            with in_pythons_words():
                value = self.notebook.run(cell, fresh, crossing)
        finally:
            crossing.seal()
        if not target:
            return value
        namespace[target] = value
        return None

    def _is_newer(self, name: str, value: Any) -> bool:
        """Of two variables with one name, the one that was assigned last counts."""
        is_reassigned = name not in self.seen or self.seen[name] is not value
        return is_reassigned or not self.notebook.owns(name)
