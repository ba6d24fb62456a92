"""Makes `names.tsv.zst` from ecCodes' definitions: `python make_names.py .../share/eccodes/definitions`.

A line has a place, the coded keys that a field must have, and what ecCodes then calls it. The place is
`CONCEPT/EDITION/OWNER/PARAMETER`. Lines are sorted by it, and those of one place keep ecCodes' order.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import numcodecs

CENTRES = {
    "ammc": [1], "kwbc": [7], "rjtd": [34], "sbsj": [46], "egrr": [74], "edzw": [78], "cnmc": [80], "eswi": [82],
    "lfpw": [84, 85], "efkl": [86], "enmi": [88], "ekmi": [94], "ecmf": [98], "lowm": [224], "eidb": [233],
}  # fmt: skip
PROJECTS = ["tigge", "s2s", "uerra"]
PARAMETER = {1: ["table2Version", "indicatorOfParameter"], 2: ["discipline", "parameterCategory", "parameterNumber"]}
PARTS = ["paramId", "shortName", "units", "name"]
# The concept, and the files whose entries it joins.
CONCEPTS = {
    "parameter": [f"{part}.def" for part in PARTS],
    "parameter33": [f"{part}.lte33.def" for part in PARTS],
    "legacy": [f"{part}.legacy.def" for part in PARTS],
    "cfVarName": ["cfVarName.def"],
    "cfName": ["cfName.def"],
    "typeOfLevel": ["typeOfLevel.def"],
    "stepType": ["stepType.def"],
}

Keys = tuple[tuple[str, str], ...]


def entries(path: Path) -> Iterator[tuple[Keys, str]]:
    if path.name == "typeOfLevel.def" and not path.exists():
        path = path.with_name("typeOfLevelConcept.def")
    text = re.sub(r"(?m)^\s*#.*$", "", path.read_text(errors="replace")) if path.exists() else ""
    for _, value, body in re.findall(r"""(['"])(.*?)\1\s*=\s*\{(.*?)\}""", text, re.S):
        yield tuple(re.findall(r"(\w+)\s*=\s*([^;]*?)\s*;", body.replace("missing()", "missing"))), value.strip()


def lines(folder: Path, edition: int, owner: str) -> Iterator[tuple[str, str]]:
    for concept, files in CONCEPTS.items():
        others = [{frozenset(keys): value for keys, value in entries(folder / name)} for name in files[1:]]
        for keys, value in entries(folder / files[0]):
            rest = dict(keys)
            parameter = ".".join(rest.pop(key) for key in PARAMETER[edition] if key in rest)
            values = [value, *(other.get(frozenset(keys), "") for other in others)]
            conditions = ",".join(f"{key}={wanted}" for key, wanted in rest.items())
            yield f"{concept}/{edition}/{owner}/{parameter}", "\t".join([conditions, *values])


def main(definitions: Path) -> None:
    found = []
    for edition in (1, 2):
        folder = definitions / f"grib{edition}"
        found += list(lines(folder, edition, "wmo"))
        owners = {name: [str(number) for number in numbers] for name, numbers in CENTRES.items()}
        for name, aliases in (owners | {project: [project] for project in PROJECTS}).items():
            for owner in aliases:
                found += lines(folder / "localConcepts" / name, edition, owner)
    text = "".join(f"{place}\t{rest}\n" for place, rest in sorted(found, key=lambda line: line[0]))
    Path(__file__).with_name("names.tsv.zst").write_bytes(numcodecs.Zstd(level=19).encode(text.encode()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
