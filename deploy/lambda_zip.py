"""Makes the zip of the Lambda function from the wheel's command: lambda_zip.py WHEEL ZIP"""

import sys
import zipfile
from pathlib import Path


def repack(wheel: Path, target: Path) -> None:
    with zipfile.ZipFile(wheel) as source:
        (command,) = [name for name in source.namelist() if name.endswith(".data/scripts/rhain")]
        program = source.read(command)
    bootstrap = zipfile.ZipInfo("bootstrap")
    bootstrap.external_attr = 0o100755 << 16
    draft = target.with_suffix(".draft")
    with zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(bootstrap, program, zipfile.ZIP_DEFLATED)
    draft.replace(target)


if __name__ == "__main__":
    repack(*map(Path, sys.argv[1:]))
