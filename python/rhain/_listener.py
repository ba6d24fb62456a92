"""Where a call's output goes. These run on the caller's thread, so a notebook shows it under the right cell."""

import sys
import warnings
from pathlib import Path


class Warning(UserWarning):
    """What the command would print as a warning."""


def printed(line: str) -> None:
    print(line)


def logged(line: str) -> None:
    print(line, file=sys.stderr)


def warned(text: str) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and Path(frame.f_code.co_filename).parent == Path(__file__).parent:
        frame, level = frame.f_back, level + 1
    warnings.warn(text, Warning, stacklevel=level)


def sees_pictures() -> bool:
    """Whether this is a notebook's kernel, and not a terminal."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def drawn(png: bytes) -> None:
    from IPython.display import Image, display

    display(Image(png, retina=True))
