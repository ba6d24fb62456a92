"""Builds the one file of the wheel that is both the `rhain` command and Python's extension module.

It is a shared library with the two things that make a program: an entry point, and the name of the dynamic linker.
Python's symbols are made weak, so that it starts without them.
"""

import json
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

WEAK = 2


def dynamic_linker() -> str:
    with open("/bin/sh", "rb") as program:
        (segment,) = ELFFile(program).iter_segments("PT_INTERP")
        return str(segment.data().rstrip(b"\0"), "utf-8")


def link_arguments(scratch: Path, sysroot: str | None) -> list[str]:
    older = [f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-L{sysroot}/usr/lib64"] if sysroot else []
    start = subprocess.check_output(["cc", *older, "-print-file-name=Scrt1.o"], text=True).strip()
    source = scratch / "linker.c"
    source.write_text(
        f'const char rhain_linker[] __attribute__((section(".interp"))) = {json.dumps(dynamic_linker())};\n'
    )
    return [*older, start, str(source), "-Wl,--entry=_start", "-Wl,--undefined=rhain_linker"]


def build(root: str, link: list[str]) -> Path:
    command = ["cargo", "rustc", "--release", "--locked", "--package", "rhain-python"]
    command += ["--message-format=json-render-diagnostics", "--", "-Cstrip=symbols"]
    command += [f"-Clink-arg={argument}" for argument in link]
    messages = map(json.loads, subprocess.check_output(command, cwd=root, text=True).splitlines())
    (library,) = [
        it for it in messages if it["reason"] == "compiler-artifact" and it["target"]["name"] == "rhain_python"
    ]
    return Path(library["filenames"][0])


def with_weak_python(library: Path) -> bytearray:
    content = bytearray(library.read_bytes())
    with library.open("rb") as file:
        table: Any = ELFFile(file).get_section_by_name(".dynsym")
        for nth, symbol in enumerate(table.iter_symbols()):
            if symbol["st_shndx"] == "SHN_UNDEF" and symbol.name.startswith(("Py", "_Py")):
                # In a 64-bit table, this byte has the binding in its high half.
                place = table["sh_offset"] + nth * table["sh_entsize"] + 4
                content[place] = WEAK << 4 | content[place] & 0xF
    return content


class Hook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sys.platform != "linux" or sys.maxsize < 2**32:
            raise SystemExit("the wheel can be built on 64-bit Linux only")
        sysroot = os.environ.get("RHAIN_GLIBC_2_28")
        self.scratch = tempfile.TemporaryDirectory()
        program = Path(self.scratch.name) / "rhain"
        program.write_bytes(with_weak_python(build(self.root, link_arguments(program.parent, sysroot))))
        program.chmod(0o755)
        build_data["shared_scripts"] = {str(program): "rhain"}
        build_data["pure_python"] = False
        build_data["tag"] = f"cp311-abi3-{'manylinux_2_28' if sysroot else 'linux'}_{platform.machine()}"
